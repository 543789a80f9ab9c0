"""Sweeping any scikit-learn estimator by a plain loop."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.inputs import round_up
from jaxssl.numerics.status import Status
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.job import Job
from jaxssl.sweeps.scoring import embedding_classes, error

_PROBE_ROWS = 100


def sweep_loop(job: Job, cells: Cells, use_unlabeled: bool | None) -> None:
    if use_unlabeled is None:
        use_unlabeled = _takes_unlabeled(job)
    failures: list[Exception] = []
    for split, *point in np.ndindex(job.shape):
        positions = [[i] for i in (split, *point)]
        if cells.finished(positions):
            continue
        settings = {name: values[i] for (name, values), i in zip(job.axes.items(), point, strict=True)}
        rows = job.splits.training[split] if use_unlabeled else job.splits.labeled[split]
        try:
            errors = _errors(job, clone(job.estimator).set_params(**clone(settings, safe=False)), split, rows)
        except Exception as failure:  # someone else's code may raise anything, and the other cells go on
            failures.append(failure)
            errors = {f"{name}_error": np.nan for name in job.scored(split)} | {
                "status": np.int32(Status.REFUSED)
            }
        cells.store(positions, errors)
    if len(failures) == np.prod(job.shape):
        raise failures[0]
    if failures:
        warnings.warn(f"{len(failures)} cells failed. The first: {failures[0]!r}", stacklevel=3)


def _fit(job: Job, estimator: Any, split: int, rows: np.ndarray) -> Any:
    values, hidden = job.targets.values.copy(), ~job.splits.labeled[split]
    values[hidden] = np.nan if job.task == "regression" else -1
    y = values[rows, 0] if values.shape[1:] == (1,) else values[rows]
    return estimator.fit(job.X[rows], y, **({} if job.graph is None else {"graph": job.graph_of(rows)}))


def _errors(job: Job, estimator: Any, split: int, rows: np.ndarray) -> dict[str, Any]:
    model, truth = _fit(job, estimator, split, rows), job.targets.values
    if job.task == "embedding":
        outputs = np.asarray(model.transform(job.X), float)
        labeled = job.splits.labeled[split]
        predicted = embedding_classes(
            outputs, truth, labeled, n_classes=int(truth.max()) + 1, size=round_up(labeled.sum())
        )
    else:
        outputs = predicted = np.array(model.predict(job.X)).reshape(truth.shape)
        if hasattr(model, "transduction_"):
            predicted[rows] = np.reshape(model.transduction_, truth[rows].shape)
    errors = {f"{name}_error": error(predicted, truth, mask) for name, mask in job.scored(split).items()}
    return errors | {"status": np.int32(Status.OK if np.isfinite(outputs).all() else Status.NOT_FINITE)}


def _takes_unlabeled(job: Job) -> bool:
    """Whether the estimator knows that -1 or NaN marks an unlabeled row. scikit-learn has no tag for it."""
    last = job.estimator[-1] if isinstance(job.estimator, Pipeline) else job.estimator
    if isinstance(last, Estimator) or type(last).__module__.startswith("sklearn.semi_supervised"):
        return True
    if job.task == "embedding":
        return not get_tags(last).target_tags.required
    unlabeled = job.splits.unlabeled[0]
    rows = job.splits.labeled[0] | (unlabeled & (np.cumsum(unlabeled) <= _PROBE_ROWS))
    probe = clone(job.estimator).set_params(
        **clone({name: values[0] for name, values in job.axes.items()}, safe=False)
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            _fit(job, probe, 0, rows)
            if job.task == "regression":
                return bool(np.isfinite(probe.predict(job.X[rows])).all())
            return -1 not in (probe.classes_ if hasattr(probe, "classes_") else probe.predict(job.X[rows]))
    except ValueError:
        return False
