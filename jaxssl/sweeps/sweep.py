"""An estimator's errors over splits and a grid of settings."""

import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxssl.estimators.encoded import needs_encoding
from jaxssl.numerics.status import Status, usable
from jaxssl.sweeps.axes import coordinate
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.grid import CHUNK_BUDGET
from jaxssl.sweeps.job import Job, checked_job
from jaxssl.sweeps.looped import sweep_loop
from jaxssl.sweeps.mapped import can_be_mapped, sweep_function
from jaxssl.sweeps.splits import Splits

_VERSIONS = {name: version(name) for name in ("jaxssl", "jax", "jaxlib", "optax", "numpy", "scikit-learn")}


def sweep(
    estimator: Any,
    X: Any,
    y: Any,
    splits: Splits,
    grid: Mapping[str, Any] | None = None,
    *,
    graph: Any = None,
    memory_budget: int = CHUNK_BUDGET,
    checkpoint: str | os.PathLike | None = None,
    progress: bool = True,
    use_unlabeled: bool | None = None,
) -> xr.Dataset:
    """Fit `estimator` on each split with each combination of `grid`, and return the errors.

    Every cell equals the single fit on that split's rows. For jaxssl's estimators, and for yours that name a
    `method`, each step of the work runs once for each distinct value that it depends on. Any other
    scikit-learn estimator, and a subclass that overrides a method, is swept by a plain loop.

    Args:
        estimator: Any scikit-learn estimator or pipeline. It is cloned, and stays unfitted.
        X: All rows, in any form that the estimator takes.
        y: The true labels. A fit sees only those of its split's labeled rows.
        splits: Which rows are labeled or held out, as `few_label_splits` draws them.
        grid: Lists of values, by the name of their setting.
        graph: An n×n affinity matrix to use in place of the neighbor graph.
        memory_budget: The working memory, in bytes, of a chunk of vmapped cells.
        checkpoint: A file in which finished cells are kept. The same call goes on from there.
        progress: Whether work that lasts over two seconds shows a bar.
        use_unlabeled: Whether an estimator from elsewhere gets the unlabeled rows, marked -1 or NaN. By
            default it does if a small trial fit shows that it understands the mark.

    Returns:
        A Dataset over `split` and the grid's keys, after `per_class` or `n_labeled` if the splits were drawn
        for a list of counts. `unlabeled_error`, `validation_error` and `test_error` are fractions, or the
        RMSE for regression; a metric is scored by 1-NN from the labeled rows. Least-squares methods add the
        leave-one-out `loo_error`, and the RMSE of those outputs, `loo_residual`. `ok` is False where a cell
        failed, and `status` says why. The errors of such a cell are NaN.

    >>> from jaxssl import ELMClassifier, datasets, few_label_splits, sweep
    >>> X, y = datasets.load("iris")
    >>> splits = few_label_splits(y, per_class=3, n_splits=4)
    >>> result = sweep(ELMClassifier(n_hidden=50), X, y, splits, {"C": [0.1, 10]})
    >>> dict(result["unlabeled_error"].sizes)
    {'split': 4, 'C': 2}
    """
    job = checked_job(estimator, X, y, splits, grid or {}, graph)
    identity = job, use_unlabeled, _VERSIONS["jaxssl"], _VERSIONS["jax"]
    with Cells(job.shape, progress=progress, checkpoint=checkpoint, identity=identity) as cells:
        raw = needs_encoding(job.estimator, job.X, splits.training, splits.labeled)
        if can_be_mapped(job) and not raw:
            sweep_function(job, cells, memory_budget)
        else:
            sweep_loop(job, cells, use_unlabeled)
    return _dataset(job, cells.arrays)


def _dataset(job: Job, arrays: dict[str, np.ndarray]) -> xr.Dataset:
    counts = job.splits.counts or {}
    dimensions, shape = (*counts, "split", *job.axes), (*map(len, counts.values()), -1, *job.shape[1:])
    arrays = {name: array.reshape(shape) for name, array in arrays.items()}
    ok = usable(arrays["status"])
    errors = {
        name: (dimensions, np.where(ok, array, np.nan)) for name, array in arrays.items() if name != "status"
    }
    codes = {
        "flag_values": [int(status) for status in Status],
        "flag_meanings": " ".join(Status.__members__).lower(),
    }
    settings = {
        name: value for name, value in job.estimator.get_params(deep=False).items() if name not in job.axes
    }
    return xr.Dataset(
        errors | {"ok": (dimensions, ok), "status": (dimensions, arrays["status"], codes)},
        {name: np.array(values) for name, values in counts.items()}
        | {"split": np.arange(ok.shape[len(counts)])}
        | {name: coordinate(name, values) for name, values in job.axes.items()},
        {
            "estimator": type(job.estimator).__name__,
            "settings": json.dumps(
                settings, default=lambda value: value.item() if isinstance(value, np.generic) else repr(value)
            ),
            "task": job.task,
            "splits": job.splits.digest,
            "versions": json.dumps(_VERSIONS),
            "dtype": "float64",
            "device": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
        },
    )
