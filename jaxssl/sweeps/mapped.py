"""Sweeping an estimator by mapping its `fit_*` function over the grid, so that cells share work."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.base import clone

from jaxssl.estimators.base import Estimator, apply_model, fitted_model, model_status, parameters
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import Table, check_table, warn_unreached
from jaxssl.estimators.kinds import MetricGraphClassifier
from jaxssl.estimators.padding import LabelSizes, Padding
from jaxssl.estimators.resources import SHORT_TABLE, few_blas_threads, in_float64
from jaxssl.estimators.settings import checked
from jaxssl.methods.models import ELMModel, KernelMachine
from jaxssl.numerics.compiled import keyword_only
from jaxssl.numerics.own_code import with_snapshots
from jaxssl.numerics.sizes import standard_rows
from jaxssl.numerics.status import Status
from jaxssl.solvers.left_out import HeldOut
from jaxssl.sweeps.axes import Along, along
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.grid import Grid, grids
from jaxssl.sweeps.job import Job, settle
from jaxssl.sweeps.scores import Score
from jaxssl.sweeps.scoring import all_scores, answers_of, cell_errors, left_out_errors, testable_labels

_METRIC = "metric__"
# The parts of a model that leaving a label out does not learn again.
_FIXED_PARTS = ("scaler", "layer", "landmarks", "width", "graph")


class _Wanted(NamedTuple):
    """What a cell gives beside its errors."""

    scores: tuple[Score, ...]
    parts: tuple[str, ...]
    predictions: bool
    n_classes: int


def can_be_mapped(job: Job) -> bool:
    metrics = job.axes.get("metric", [getattr(job.estimator, "metric", None)]) if _takes_metric(job) else []
    # New rows' probabilities are calibrated by a second fit, which only the estimator makes.
    if job.needs_probabilities and job.graph is not None and not job.splits.training.all():
        return False
    return all(map(_is_its_function, [job.estimator, *filter(None, metrics)]))


def _is_its_function(estimator: Any) -> bool:
    """Whether a fit and its predictions are surely those of `estimator.method`: no subclass changes them."""
    if not isinstance(estimator, Estimator):
        return False
    kinds = type(estimator).__mro__
    ours = [kind for kind in kinds if _is_ours(kind)]
    inherited = {base for kind in ours for base in kind.__mro__}
    harmless = {"method", "__init__", *estimator.get_params(deep=False)}
    return not any(
        name not in harmless
        and (callable(value) or hasattr(value, "__get__"))
        and any(hasattr(base, name) for base in ours)
        and value is not Estimator._fit_with_graph
        for kind in set(kinds) - inherited
        for name, value in vars(kind).items()
        if not name.startswith(("__", "set_"))
    )


def sweep_function(job: Job, cells: Cells, memory_budget: int) -> None:
    X, planned = check_table(job.X), []
    for part, at in _by_metric(job):
        learners = _learners(part)
        with in_float64():
            traced, statics = _settings(part, learners, jax.ShapeDtypeStruct(X.shape, float))
        # A step that depends on the axes of such a learner alone may hold its loop.
        one_by_one = {
            axis
            for prefix, learner in learners.items()
            if learner.one_by_one
            for axis in ("split", *(name for name in part.axes if name.startswith(prefix)))
        }
        for members in _groups(part, learners):
            data, sizes = _data(part, X, members, learners)
            methods = tuple(
                (prefix, type(learner).method, sizes[prefix]) for prefix, learner in learners.items()
            )
            n_classes = 0 if job.targets.classes is None else len(job.targets.classes)
            wanted = _Wanted(job.scores, job.parts, job.return_predictions, n_classes)
            arrays, fixed = data | {"settings": traced}, statics | {"the cell": (job.task, methods, wanted)}
            with in_float64():
                for grid in grids(_cell, arrays, fixed, memory_budget=memory_budget, one_by_one=one_by_one):
                    job.estimator._require_memory(grid.peak_bytes, X)
                    planned.append((grid, members, at))
    # A long table's one large factorization is most of a sweep, and gains from every thread.
    with (
        in_float64(),
        few_blas_threads(X.shape[0]) if X.shape[0] <= SHORT_TABLE else contextlib.nullcontext(),
    ):
        for each in planned:
            _fill(job, cells, *each)


def _takes_metric(job: Job) -> bool:
    return isinstance(job.estimator, MetricGraphClassifier)


def _by_metric(job: Job) -> list[tuple[Job, dict[str, range]]]:
    """Each metric learner has settings of its own, so an axis of them is taken one at a time."""
    if not _takes_metric(job) or "metric" not in job.axes:
        return [(job, {})]
    parts = []
    for i, metric in enumerate(job.axes["metric"]):
        estimator = clone(
            clone(job.estimator).set_params(metric=checked(type(job.estimator), "metric", metric))
        )
        axes = {name: values for name, values in job.axes.items() if name != "metric"}
        settle(estimator, axes, job.targets, job.splits.labeled)
        parts.append((dataclasses.replace(job, estimator=estimator, axes=axes), {"metric": range(i, i + 1)}))
    return parts


def _learners(job: Job) -> dict[str, Any]:
    """The estimators that a cell fits, in their order, by the prefix of their settings' names."""
    metric = job.estimator.metric if _takes_metric(job) else None
    return ({} if metric is None else {_METRIC: metric}) | {"": job.estimator}


def _settings(
    job: Job, learners: dict[str, Any], X: jax.ShapeDtypeStruct
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the traced settings and the static ones. Those that vary are `Along` their axis."""
    traced: dict[str, Any] = {}
    statics: dict[str, Any] = {}
    for prefix, learner in learners.items():
        kind = type(learner)
        varying = [name.removeprefix(prefix) for name in job.axes if name.startswith(prefix)]
        for name, value in with_snapshots(learner._method_settings(varying), X).items():
            static, key = name in keyword_only(kind.method), prefix + name
            if key in job.axes:
                value = (Along if static else along)(
                    key,
                    [with_snapshots({name: checked(kind, name, each)}, X)[name] for each in job.axes[key]],
                )
            (statics if static else traced)[key] = value
    if len(learners) > 1:
        del traced["metric"]
    return traced, statics


def _fill(job: Job, cells: Cells, grid: Grid, members: np.ndarray, at: dict[str, range]) -> None:
    layout, unwarned = ["split", *job.axes], job.task != "embedding" and not grid.axes_of("graph")
    labeled = job.splits.labeled[members]
    one_class = job.targets.classes is not None and len(np.unique(job.targets.values[labeled[0]])) == 1
    # A graph or a metric that was learned from the labels has seen the label that is left out.
    names = ["errors"] if "split" in grid.axes_of("fixed") else ["errors", "left_out"]
    for block in grid.blocks():
        block = block | at
        positions: list = [members[block["split"]], *(block[axis] for axis in job.axes)]
        if cells.finished(positions):
            continue
        errors = {key: value for name in names for key, value in grid.evaluate(name, block, layout).items()}
        if one_class:
            errors["status"] = np.full_like(errors["status"], Status.REFUSED)
        cells.store(positions, errors)
        if unwarned and (graph := grid.evaluate("graph", block, [])) is not None:
            warn_unreached(graph, labeled[:, job.splits.training[members[0]]], " of some split")
        unwarned = False


def _cell(data: dict[str, Any], **statics: Any) -> dict[str, Any]:
    """One cell of the sweep: fit any metric and then the method on a split's labels, and score it."""
    task, methods, wanted = statics.pop("the cell")
    status: Any = 0
    learned: dict[str, Any] = {}
    for prefix, method, sizes in methods:
        labels, on_path = (
            sizes.labels(data["y"], data["labeled"]),
            dict.fromkeys(["path", "leave_one_out"], True),
        )
        values = on_path if _is_ours(method) or on_path.keys() <= set(parameters(method)) else {}
        given = data["settings"] | statics
        values |= {
            name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)
        }
        values |= {name: data[name] for name in ("X", "mask", "graph")} | {"labels": labels} | learned
        model = fitted_model(method, values)
        status, learned = jnp.maximum(status, model_status(model)), {"metric": model}
    # Only of our own models is it known which parts a label could have leaked into.
    left_out = model.left_out if isinstance(model, ELMModel | KernelMachine) else None
    fitted = getattr(model, "fitted", None)
    outputs = apply_model(model, data["X"]) if fitted is None else fitted
    if data["held_out"] is not None:
        outputs = jnp.concatenate([outputs, apply_model(model, data["held_out"])])
    tested = (
        labels.present if left_out is None else testable_labels(data["X"], labels, data["mask"], task=task)
    )
    errors = cell_errors(outputs, status, labels, data["truth"], data["scored"], task=task)
    of_left_out = {} if left_out is None else left_out_errors(left_out, labels, tested, task=task)
    if wanted.scores or wanted.predictions:
        held_out = getattr(model, "held_out", None)
        read = functools.partial(
            answers_of,
            labels=labels,
            held_out=held_out if isinstance(held_out, HeldOut) else None,
            classes=data["classes"],
            task=task,
            n_classes=wanted.n_classes,
        )
        answers, y = read(outputs), data["all truth"]
        errors |= all_scores(
            y, answers, {part: data["scored"][part] for part in wanted.parts}, scores=wanted.scores
        )
        if left_out is not None:
            of_left_out |= all_scores(y[labels.rows], read(left_out), {"loo": tested}, scores=wanted.scores)
        if wanted.predictions:
            errors["prediction"] = answers.predicted[data["places"]]
        if wanted.predictions and any(score.needs_probabilities for score in wanted.scores):
            errors["probability"] = answers.probabilities[data["places"]]
    return {
        "errors": errors,
        "left_out": of_left_out,
        "fixed": [getattr(model, name, None) for name in _FIXED_PARTS if left_out is not None],
        "graph": getattr(model, "graph", None),
    }


def _groups(job: Job, learners: dict[str, Any]) -> list[np.ndarray]:
    """The splits that share work: those with the same rows in the fit and the same labeled classes."""
    groups: dict[tuple, list[int]] = {}
    for split, (training, labeled) in enumerate(zip(job.splits.training, job.splits.labeled, strict=True)):
        classes = () if job.targets.classes is None else tuple(np.unique(job.targets.values[labeled]))
        sizes = [
            LabelSizes.of(job.targets, labeled[None], each).size
            for each in learners.values()
            if _keeps_size(each)
        ]
        groups.setdefault((training.tobytes(), classes, *sizes), []).append(split)
    return [np.array(members) for members in groups.values()]


def _keeps_size(learner: Any) -> bool:
    """Whether the labels must be padded just as in a single fit, since that could change a result."""
    return learner.one_by_one or not _is_ours(type(learner).method)


def _is_ours(defined: Any) -> bool:
    return getattr(defined, "__module__", "").startswith("jaxssl.")


def _data(
    job: Job, X: Table, members: np.ndarray, learners: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, LabelSizes]]:
    """The arrays that these splits' cells read, and the sizes of each learner's labels."""
    training, sparse = job.splits.training[members[0]], job.estimator.takes_sparse and len(learners) == 1
    inside, outside = np.flatnonzero(training), np.flatnonzero(~training)
    masks, truth, classes = job.splits.labeled[members][:, inside], job.targets.values, None
    if job.targets.classes is not None:
        # As in a single fit, only classes with a label exist. Rows of the others can only be wrong.
        classes = np.unique(truth[inside][masks[0]])
        truth = np.where(np.isin(truth, classes), np.searchsorted(classes, truth), -1)
    rows = X[inside] if len(outside) else X
    padding = job.estimator._padding(rows, type(job.estimator).method)
    others = Padding(len(outside), standard_rows(len(outside)) if len(outside) else 0, padding.n_columns)

    def in_order(values: np.ndarray, axis: int = 0) -> np.ndarray:
        parts = (
            padding.values(values.take(inside, axis), axis),
            others.values(values.take(outside, axis), axis),
        )
        return np.concatenate(parts, axis)

    targets = Targets(truth[inside], masks.any(0), classes)
    sizes = {
        prefix: LabelSizes.of(
            targets, masks, each if _keeps_size(each) else None, exact=not _keeps_size(each)
        )
        for prefix, each in learners.items()
    }
    return {
        "X": padding.table(rows, keep_sparse=sparse),
        "mask": padding.mask,
        "held_out": others.table(X[outside], keep_sparse=sparse) if len(outside) else None,
        "graph": None if job.graph is None else padding.graph(job.graph_of(inside)),
        "y": padding.values(truth[inside]),
        "labeled": Along("split", padding.values(masks, 1)),
        "truth": in_order(truth),
        "all truth": in_order(job.targets.values),
        "classes": classes,
        "places": np.where(training, np.cumsum(training) - 1, padding.n_rows + np.cumsum(~training) - 1),
        "scored": {name: Along("split", in_order(mask[members], 1)) for name, mask in job.scored.items()},
    }, sizes
