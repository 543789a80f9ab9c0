"""Sweeping a method by its stages, so that cells share work."""

from typing import Any

import numpy as np
from jaxtyping import Array

from jaxssl.core.grid import Along, Grid
from jaxssl.core.stages import Method, Stage, Stages, reading
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import as_rows, as_sparse_matrix
from jaxssl.estimators.problem import (
    complete_stages,
    count_unreached,
    graph_parts,
    label_values,
    spreads_labels,
    warn_unreached,
)
from jaxssl.estimators.resources import all_devices
from jaxssl.estimators.settings import checked, checked_settings
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status
from jaxssl.sweeps.axes import DEVICE_AXIS, along
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.job import Job
from jaxssl.sweeps.scoring import cell_errors

_FEW_LABELS = 128


def sweep_stages(job: Job, cells: Cells, memory_budget: int) -> None:
    estimator, method = job.estimator, job.estimator.method
    points = {
        name: [checked(type(estimator), name, value) for value in values] for name, values in job.axes.items()
    }
    settings = checked_settings(estimator) | {name: along(name, values) for name, values in points.items()}
    searches = points.get("neighbor_search", [settings.get("neighbor_search", "auto")])
    unreached = 0
    for members in _groups(job):
        values: dict[str, Any] = settings | _data(job, members)
        stages = complete_stages(
            _with_scoring(method), values["X"], searches, regression=job.task == "regression"
        )
        wanted = ["errors", *(["parts"] if spreads_labels(method) else [])]
        grid = Grid(
            stages,
            values,
            wanted,
            memory_budget=memory_budget,
            one_by_one=method.one_by_one,
            mesh=all_devices(DEVICE_AXIS),
        )
        estimator._require_memory(grid, job.X)
        layout = [list(grid.sizes).index(axis) for axis in ("split", *job.axes)]
        for block in grid.blocks():
            positions: list = [members[block["split"]], *(block[axis] for axis in job.axes)]
            if cells.finished(positions):
                continue
            results = grid.evaluate(block)
            errors = {name: array.transpose(layout) for name, array in results["errors"].items()}
            if "n_classes" in values and values["n_classes"] < 2:
                errors["status"] = np.full_like(errors["status"], Status.REFUSED)
            cells.store(positions, errors)
            if "parts" in results:
                parts = results["parts"][(0,) * len(layout)]  # a block has one graph
                masks = values["labeled"].values[block["split"]]
                unreached = max(unreached, *(count_unreached(parts, mask) for mask in masks))
    warn_unreached(unreached, " of some split")


def _groups(job: Job) -> list[np.ndarray]:
    """The splits that share work: those with the same rows in the fit and the same labeled classes."""
    groups: dict[tuple, list[int]] = {}
    for split, (training, labeled) in enumerate(zip(job.splits.training, job.splits.labeled, strict=True)):
        classes = () if job.targets.classes is None else tuple(np.unique(job.targets.values[labeled]))
        groups.setdefault((training.tobytes(), classes, _size_class(job, labeled)), []).append(split)
    return [np.array(members) for members in groups.values()]


def _size_class(job: Job, labeled: np.ndarray) -> tuple[int, ...]:
    """Large labeled sets of unlike sizes go apart: a method may choose its algorithm by the padded size."""
    if job.estimator.method.sweep_stages or labeled.sum() <= _FEW_LABELS:
        return ()
    sizes = label_values(job.targets, labeled[None])
    return sizes["label_capacity"], sizes.get("largest_class", 0)


def _data(job: Job, members: np.ndarray) -> dict[str, Any]:
    """The fit's rows as `X`, and all rows as `queries`, with those first. No stage of the fit reads these."""
    training = job.splits.training[members[0]]
    order, n = np.argsort(~training, kind="stable"), int(training.sum())
    masks, truth, classes = job.splits.labeled[members][:, order[:n]], job.targets.values[order], None
    if job.targets.classes is not None:
        # As in a single fit, only classes with a label exist. Rows of the others can only be wrong.
        classes = np.unique(truth[:n][masks[0]])
        truth = np.where(np.isin(truth, classes), np.searchsorted(classes, truth), -1)

    sparse = job.estimator.method.sparse
    data = label_values(Targets(truth[:n], masks.any(0), classes), masks) | {
        "X": as_rows(job.X if training.all() else job.X[order[:n]], keep_sparse=sparse),
        "labeled": Along("split", masks),
        "scored": Along("split", {name: mask[:, order] for name, mask in job.scored(members).items()}),
        "truth": truth,
        "task": job.task,
    }
    if not training.all():
        data["queries"] = as_rows(job.X[order], keep_sparse=sparse)
    return data if job.graph is None else data | {"graph": as_sparse_matrix(job.graph_of(order[:n]))}


def _with_scoring(method: Method) -> Stages:
    outputs: Stages = {"outputs": reading(method.apply, X="queries"), "status": _model_status}
    if "fitted" in method.stages:
        outputs = {**outputs, "applied": outputs["outputs"], "outputs": _prefer_fitted}
    scoring: Stages = {
        "queries": _same_rows,
        "errors": cell_errors,
        "parts": Stage(_one_per_row, host=graph_parts),
    }
    return {**method.stages, **outputs, **method.sweep_stages, **scoring}


def _same_rows(X: Any) -> Any:
    """With no rows held out, the compiler sees that work on the queries repeats work on X."""
    return X


def _model_status(model: Any) -> Array:
    return model.status


def _prefer_fitted(fitted: Array, applied: Array) -> Array:
    return fitted if len(fitted) == len(applied) else applied.at[: len(fitted)].set(fitted)


def _one_per_row(graph: SparseMatrix) -> Array:
    return graph.pointers[1:]
