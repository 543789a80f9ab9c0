"""Sweeping an estimator by mapping its `fit_*` function over the grid, so that cells share work."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxssl.estimators.base import Estimator, method_arguments, model_status, parameters
from jaxssl.estimators.coding import Targets, label_sizes, make_labels
from jaxssl.estimators.inputs import Table, as_rows, check_table, warn_unreached
from jaxssl.estimators.resources import in_float64
from jaxssl.estimators.settings import checked, checked_settings
from jaxssl.numerics.compiled import keyword_only
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status
from jaxssl.sweeps.axes import Along, along
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.grid import Grid, grids
from jaxssl.sweeps.job import Job
from jaxssl.sweeps.scoring import cell_errors, left_out_errors, testable_labels

_FEW_LABELS = 128
# The parts of a model that leaving a label out does not learn again.
_FIXED_PARTS = ("scaler", "layer", "landmarks", "width", "graph")


def is_its_function(estimator: Any) -> bool:
    """Whether a fit and its predictions are surely those of `estimator.method`: no subclass changes them."""
    if not isinstance(estimator, Estimator):
        return False
    kinds = type(estimator).__mro__
    ours = [kind for kind in kinds if kind.__module__.startswith("jaxssl.")]
    inherited = {base for kind in ours for base in kind.__mro__}
    harmless = {"method", "__init__", *estimator.get_params(deep=False)}
    return not any(
        name not in harmless
        and (callable(value) or hasattr(value, "__get__"))
        and any(hasattr(base, name) for base in ours)
        for kind in set(kinds) - inherited
        for name, value in vars(kind).items()
        if not name.startswith(("__", "set_"))
    )


def sweep_function(job: Job, cells: Cells, memory_budget: int) -> None:
    kind, X = type(job.estimator), check_table(job.X)
    traced = {"random_state", *parameters(kind.method)} - set(keyword_only(kind.method))
    settings = checked_settings(job.estimator) | {
        name: (along if name in traced else Along)(name, [checked(kind, name, value) for value in values])
        for name, values in job.axes.items()
    }
    planned = []
    for members in _groups(job):
        data, sizes = _data(job, X, members)
        arrays = data | {"settings": {name: value for name, value in settings.items() if name in traced}}
        statics = {name: value for name, value in settings.items() if name not in traced}
        statics["the cell"] = kind.method, job.task, tuple(sizes.items())
        with in_float64():
            for grid in grids(
                _cell, arrays, statics, memory_budget=memory_budget, one_by_one=kind.one_by_one
            ):
                job.estimator._require_memory(grid.peak_bytes, X)
                planned.append((grid, members, data["labeled"].values, sizes.get("n_classes") == 1))
    with in_float64():
        for each in planned:
            _fill(job, cells, *each)


def _fill(
    job: Job, cells: Cells, grid: Grid, members: np.ndarray, labeled: np.ndarray, one_class: bool
) -> None:
    layout, unwarned = ["split", *job.axes], job.task != "embedding" and not grid.axes_of("graph")
    # A graph or a metric that was learned from the labels has seen the label that is left out.
    names = ["errors"] if "split" in grid.axes_of("fixed") else ["errors", "left_out"]
    for block in grid.blocks():
        positions: list = [members[block["split"]], *(block[axis] for axis in job.axes)]
        if cells.finished(positions):
            continue
        errors = {key: value for name in names for key, value in grid.evaluate(name, block, layout).items()}
        if one_class:
            errors["status"] = np.full_like(errors["status"], Status.REFUSED)
        cells.store(positions, errors)
        if unwarned and (graph := grid.evaluate("graph", block, [])) is not None:
            warn_unreached(graph, labeled, " of some split")
        unwarned = False


def _cell(data: dict[str, Any], **statics: Any) -> dict[str, Any]:
    """One cell of the sweep: fit the method on a split's labels, and score it."""
    method, task, sizes = statics.pop("the cell")
    labels = make_labels(data["y"], data["labeled"], **dict(sizes))
    values = {"path": True, "leave_one_out": True} | data["settings"] | statics
    values |= {"X": data["X"], "labels": labels, "graph": data["graph"]}
    model = method(**method_arguments(method, values))
    fitted, left_out = getattr(model, "fitted", None), getattr(model, "left_out", None)
    outputs = model(data["X"]) if fitted is None else fitted
    if data["held_out"] is not None:
        outputs = jnp.concatenate([outputs, model(data["held_out"])])
    tested = testable_labels(data["X"], labels, task=task) if left_out is not None else labels.present
    return {
        "errors": cell_errors(outputs, model_status(model), labels, data["truth"], data["scored"], task=task),
        "left_out": {} if left_out is None else left_out_errors(left_out, labels, tested, task=task),
        "fixed": [getattr(model, name, None) for name in _FIXED_PARTS if left_out is not None],
        "graph": getattr(model, "graph", None),
    }


def _groups(job: Job) -> list[np.ndarray]:
    """The splits that share work: those with the same rows in the fit and the same labeled classes."""
    groups: dict[tuple, list[int]] = {}
    for split, (training, labeled) in enumerate(zip(job.splits.training, job.splits.labeled, strict=True)):
        classes = () if job.targets.classes is None else tuple(np.unique(job.targets.values[labeled]))
        # A solver that takes one cell at a time shares little, and would pay for the largest set's padding.
        size = (max(int(labeled.sum()), _FEW_LABELS) - 1).bit_length() if job.estimator.one_by_one else 0
        groups.setdefault((training.tobytes(), classes, size), []).append(split)
    return [np.array(members) for members in groups.values()]


def _data(job: Job, X: Table, members: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays that these splits' cells read, with the fit's rows first, and the labels' sizes."""
    training, sparse = job.splits.training[members[0]], job.estimator.takes_sparse
    order, n = np.argsort(~training, kind="stable"), int(training.sum())
    masks, truth, classes = job.splits.labeled[members][:, order[:n]], job.targets.values[order], None
    if job.targets.classes is not None:
        # As in a single fit, only classes with a label exist. Rows of the others can only be wrong.
        classes = np.unique(truth[:n][masks[0]])
        truth = np.where(np.isin(truth, classes), np.searchsorted(classes, truth), -1)
    return {
        "X": as_rows(X if training.all() else X[order[:n]], keep_sparse=sparse),
        "held_out": None if training.all() else as_rows(X[order[n:]], keep_sparse=sparse),
        "graph": None if job.graph is None else SparseMatrix.from_scipy(job.graph_of(order[:n])),
        "y": truth[:n],
        "labeled": Along("split", masks),
        "truth": truth,
        "scored": {name: Along("split", mask[members][:, order]) for name, mask in job.scored.items()},
    }, label_sizes(Targets(truth[:n], masks.any(0), classes), masks, by_class=job.estimator.takes_triplets)
