"""An estimator's errors over splits and a grid of settings."""

import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxssl.estimators.encoded import needs_encoding
from jaxssl.estimators.resources import in_float64, require_memory
from jaxssl.numerics.status import Status, usable
from jaxssl.sweeps.axes import coordinate
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.grid import CHUNK_BUDGET
from jaxssl.sweeps.job import Job, checked_job
from jaxssl.sweeps.looped import sweep_loop
from jaxssl.sweeps.mapped import can_be_mapped, sweep_function
from jaxssl.sweeps.scores import checked_scores, log_loss, which_is_better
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
    scoring: str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable] | None = None,
    return_predictions: bool = False,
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
        scoring: Scores to take beside the errors, alone, in a list, or in a dict by name. Each is a JAX
            function `f(y, outputs, mask)` or one of scikit-learn's names: "accuracy", "balanced_accuracy",
            "f1_macro", "log_loss", "roc_auc", "mean_absolute_error", "mean_squared_error" and "r2". A loss
            may have the prefix "neg_", which negates it.
        return_predictions: Whether the result holds each cell's `prediction` for every row. With "log_loss"
            or "roc_auc", it also holds the `probability` of every class.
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
        failed, and `status` says why. The errors of such a cell are NaN. Each score has variables like the
        errors', such as `test_f1_macro`.

    >>> from jaxssl import ELMClassifier, datasets, few_label_splits, sweep
    >>> X, y = datasets.load("iris")
    >>> splits = few_label_splits(y, per_class=3, n_splits=4)
    >>> result = sweep(ELMClassifier(n_hidden=50), X, y, splits, {"C": [0.1, 10]})
    >>> dict(result["unlabeled_error"].sizes)
    {'split': 4, 'C': 2}
    """
    job = checked_job(estimator, X, y, splits, grid or {}, graph)
    job = _with_scores(job, scoring, return_predictions)
    identity = job, use_unlabeled, _VERSIONS["jaxssl"], _VERSIONS["jax"]
    with Cells(job.shape, progress=progress, checkpoint=checkpoint, identity=identity) as cells:
        raw = needs_encoding(job.estimator, job.X, splits.training, splits.labeled)
        if can_be_mapped(job) and not raw:
            sweep_function(job, cells, memory_budget)
        else:
            sweep_loop(job, cells, use_unlabeled)
    return _dataset(job, cells.arrays)


def _with_scores(job: Job, scoring: Any, return_predictions: bool) -> Job:
    scores = checked_scores(scoring, regression=job.task == "regression")
    job = dataclasses.replace(job, scores=scores, return_predictions=bool(return_predictions))
    name = type(job.estimator).__name__
    if job.needs_probabilities and job.task == "embedding":
        raise ValueError(f"{name} is scored by 1-NN, which gives no probabilities for log_loss or roc_auc.")
    if any(score.function is log_loss for score in scores) and not hasattr(job.estimator, "predict_proba"):
        raise ValueError(f"{name} has no predict_proba, so it has no log_loss.")
    if return_predictions:
        width = 1 + job.needs_probabilities * np.size(job.targets.classes)  # type: ignore[arg-type]
        needed = 3 * 8 * math.prod(job.shape) * job.targets.values.size * width
        require_memory(needed, "return_predictions", "Sweep fewer cells at a time.", in_numpy=True)
    return job


def _predictions(job: Job, arrays: dict[str, np.ndarray], ok: xr.DataArray) -> dict[str, xr.DataArray]:
    """Take the variables over rows out of `arrays`. Those of a failed cell are NaN."""
    if "prediction" not in arrays:
        return {}
    predicted, classes = arrays.pop("prediction"), job.targets.classes
    dimensions = (*ok.dims, "row")
    if classes is None:
        flat = predicted.shape[-1] == 1
        found = xr.DataArray(
            predicted[..., 0] if flat else predicted, dims=dimensions + ("output",) * (not flat)
        )
        return {"prediction": found.where(ok)}
    answered = ok & xr.DataArray(predicted >= 0, dims=dimensions)
    found = xr.DataArray(classes[predicted], dims=dimensions)
    variables = {"prediction": found if answered.all() else found.astype(object).where(answered)}
    if "probability" in arrays:
        chances = xr.DataArray(arrays.pop("probability"), {"class": classes}, (*dimensions, "class"))
        variables["probability"] = chances.where(ok)
    return variables


def _scores(job: Job, arrays: dict[str, np.ndarray], ok: xr.DataArray) -> dict[str, xr.DataArray]:
    """Take the scores out of `arrays`. Like an error, a score is NaN for a part that has no rows."""
    values, known, classes = job.targets
    variables = {}
    for score in job.scores:
        with in_float64():
            better = which_is_better(score, values, known, None if classes is None else len(classes))
        for part in (*job.scored, *["loo"] * ("loo_error" in arrays)):
            name = f"{part}_{score.name}"
            variables[name] = ok.copy(data=np.where(ok, arrays.pop(name, np.nan), np.nan))
            variables[name].attrs["better"] = better
    return variables


def _dataset(job: Job, arrays: dict[str, np.ndarray]) -> xr.Dataset:
    counts = job.splits.counts or {}
    dimensions, shape = (*counts, "split", *job.axes), (*map(len, counts.values()), -1, *job.shape[1:])
    arrays = {name: array.reshape(*shape, *array.shape[len(job.shape) :]) for name, array in arrays.items()}
    ok = usable(arrays["status"])
    mask = xr.DataArray(ok, dims=dimensions)
    asked_for = _scores(job, arrays, mask) | _predictions(job, arrays, mask)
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
        errors | asked_for | {"ok": (dimensions, ok), "status": (dimensions, arrays["status"], codes)},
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
