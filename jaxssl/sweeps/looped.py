"""Sweeping any scikit-learn estimator by a plain loop, on the user's own X and labels."""

import dataclasses
import numbers
import warnings
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.padding import LabelSizes
from jaxssl.estimators.resources import in_float64
from jaxssl.numerics import programs
from jaxssl.numerics.status import Status
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.job import Job
from jaxssl.sweeps.scores import Answers
from jaxssl.sweeps.scoring import all_scores, error, nearest_label

_PROBE_ROWS = 100


def sweep_loop(job: Job, cells: Cells, use_unlabeled: bool | None) -> None:
    labelings: dict[tuple, tuple[Any, bool]] = {}
    failures: list[Exception] = []
    for split, *point in np.ndindex(job.shape):
        positions = [[i] for i in (split, *point)]
        if cells.finished(positions):
            continue
        settings = {name: values[i] for (name, values), i in zip(job.axes.items(), point, strict=True)}
        # A setting that is no number may be a pipeline's step, and change what the estimator understands.
        kind = tuple(
            i
            for i, value in zip(point, settings.values(), strict=True)
            if not isinstance(value, numbers.Real)
        )
        try:
            cell = dataclasses.replace(
                job, estimator=clone(job.estimator).set_params(**clone(settings, safe=False))
            )
            names, with_unlabeled = labelings[kind] = labelings.get(kind) or _labeling(cell, use_unlabeled)
            rows = job.splits.training[split] if with_unlabeled else job.splits.labeled[split]
            errors = _errors(job, _fit(cell, split, rows, names), split, rows, names)
        except Exception as failure:  # someone else's code may raise anything, and the other cells go on
            failures.append(failure)
            errors = {f"{name}_error": np.nan for name in job.scored} | {"status": np.int32(Status.REFUSED)}
        cells.store(
            positions, {name: np.asarray(each)[(None,) * len(positions)] for name, each in errors.items()}
        )
    if len(failures) == np.prod(job.shape):
        raise failures[0]
    if failures:
        warnings.warn(f"{len(failures)} cells failed. The first: {failures[0]!r}", stacklevel=3)


def _fit(job: Job, split: int, rows: np.ndarray, names: Any) -> Any:
    """Fit on these rows, with the classes called `names`."""
    values, hidden = job.targets.values[rows], ~job.splits.labeled[split, rows]
    if job.task == "regression":
        y = np.where(hidden[:, None], np.nan, values).squeeze(1 if values.shape[1] == 1 else ())
    elif hidden.any():
        y = np.append(names, np.array([-1], np.int8 if names.dtype.kind in "biuf" else object))[
            np.where(hidden, -1, values)
        ]
    else:
        y = names[values]
    if names is not None and _holds_minus_one(names) and _is_ours(job):
        y = np.ma.array(y, mask=hidden)
    X = _safe_indexing(_columns(job, rows), np.flatnonzero(rows))
    return clone(job.estimator).fit(X, y, **({} if job.graph is None else {"graph": job.graph_of(rows)}))


def _errors(job: Job, model: Any, split: int, rows: np.ndarray, names: Any) -> dict[str, Any]:
    truth: Any
    outputs: Any
    predicted: Any
    truth, labeled, X = job.targets.values, job.splits.labeled[split], _columns(job, rows)
    if job.task == "embedding":
        embedding = model.transform(X)
        outputs = np.asarray(embedding.toarray() if scipy.sparse.issparse(embedding) else embedding, float)
        with in_float64():
            predicted = programs.run(
                nearest_label, outputs, LabelSizes.of(job.targets, labeled[None]).labels(truth, labeled)
            )
    else:

        def read(answers: Any) -> np.ndarray:
            if job.task == "regression":
                return np.array(answers, float).reshape(-1, truth.shape[1])
            codes = {name: code for code, name in enumerate(names.tolist())}
            return np.array([codes.get(answer, -1) for answer in np.ravel(answers).tolist()])

        outputs = predicted = read(model.predict(X))
        if _keeps_own_transduction(model):
            spread = read(model.transduction_)
            if len(spread) == rows.sum():  # self-training leaves the rows that it doubts unlabeled
                predicted[rows] = (
                    spread if job.task == "regression" else np.where(spread < 0, predicted[rows], spread)
                )
    with in_float64():
        errors = {f"{name}_error": error(predicted, truth, mask[split]) for name, mask in job.scored.items()}
        if job.scores or job.return_predictions:
            errors |= _scores(job, _answers(job, model, X, np.asarray(predicted), names), split)
    return errors | {"status": np.int32(Status.OK if np.isfinite(outputs).all() else Status.NOT_FINITE)}


def _scores(job: Job, answers: Answers, split: int) -> dict[str, Any]:
    scored = {part: job.scored[part][split] for part in job.parts}
    found = programs.run(all_scores, job.targets.values, answers, scored, scores=job.scores)
    if job.return_predictions:
        found["prediction"] = answers.predicted
    if job.return_predictions and job.needs_probabilities:
        found["probability"] = answers.probabilities
    return found


def _answers(job: Job, model: Any, X: Any, predicted: Any, names: Any) -> Answers:
    """The outputs are the model's probabilities, or else its decision function, or else its classes."""
    if names is None:
        return Answers(predicted, predicted, predicted)
    outputs: Any = (predicted[:, None] == np.arange(len(names))).astype(float)
    chances = outputs
    if job.task == "embedding" or not (job.needs_probabilities or any(each.is_own for each in job.scores)):
        return Answers(predicted, outputs, chances)
    columns = [names.tolist().index(name) for name in model.classes_.tolist()]
    if hasattr(model, "predict_proba"):
        outputs[:, columns] = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        margins = model.decision_function(X)
        margins = np.column_stack([-margins / 2, margins / 2]) if margins.ndim == 1 else margins
        outputs = np.full_like(chances, min(margins.min(), 0))
        outputs[:, columns] = margins
        chances[:, columns] = scipy.special.softmax(margins, 1)
    return Answers(predicted, outputs, chances)


def _keeps_own_transduction(model: Any) -> bool:
    """A subclass's own way to predict outranks the `transduction_` that it inherits."""
    defined = [
        name
        for kind in type(model).__mro__
        for name in vars(kind)
        if name.startswith(("predict", "decision"))
    ]
    return hasattr(model, "transduction_") and len(set(defined)) == len(defined)


def _columns(job: Job, rows: np.ndarray) -> Any:
    """X; or, if it is a precomputed kernel, its columns for the rows of the fit."""
    pairwise = get_tags(job.estimator).input_tags.pairwise
    return _safe_indexing(job.X, np.flatnonzero(rows), axis=1) if pairwise else job.X


def _labeling(job: Job, use_unlabeled: bool | None) -> tuple[Any, bool]:
    """Return what to call the classes, and whether the estimator is given the unlabeled rows.

    The classes keep the user's names, unless the estimator can't take those beside -1, the mark of an
    unlabeled row. scikit-learn has no tag for either question, so a small trial fit answers them.
    """
    own, last = job.targets.classes, _last_step(job)
    if use_unlabeled is False or _is_ours(job):
        return own, use_unlabeled is not False
    if job.task == "embedding" and use_unlabeled is None:
        return own, not get_tags(last).target_tags.required
    expected = bool(use_unlabeled) or type(last).__module__.startswith("sklearn.semi_supervised")
    choices: list = [own] if own is None else [own, np.arange(len(own))][_holds_minus_one(own) :]
    if expected and (own is None or choices[0].dtype.kind in "biuf"):
        return choices[0], True
    for names in choices:
        if _takes_unlabeled(job, names, expected):
            return names, True
    return choices[-1] if expected else own, expected


def _takes_unlabeled(job: Job, names: Any, expected: bool) -> bool:
    split = int(job.splits.labeled.sum(1).argmax())  # too few labels could make any fit fail
    unlabeled = job.splits.unlabeled[split]
    rows = job.splits.labeled[split] | (unlabeled & (np.cumsum(unlabeled) <= _PROBE_ROWS))
    try:
        with warnings.catch_warnings(action="ignore"):
            probe = _fit(job, split, rows, names)
            if expected or (hasattr(probe, "classes_") and names is not None):
                return expected or not _holds_minus_one(probe.classes_)
            answers = probe.predict(_safe_indexing(_columns(job, rows), np.flatnonzero(rows)))
            return bool(np.isfinite(answers).all()) if names is None else not _holds_minus_one(answers)
    except ValueError, TypeError:
        return False


def _holds_minus_one(labels: Any) -> bool:
    return not {-1, "-1"}.isdisjoint(np.ravel(labels).tolist())


def _last_step(job: Job) -> Any:
    return job.estimator[-1] if isinstance(job.estimator, Pipeline) else job.estimator


def _is_ours(job: Job) -> bool:
    return isinstance(_last_step(job), Estimator)
