"""What all estimators share. A subclass lists its settings as annotated fields, and names its `Method`."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxssl.core.grid import Grid
from jaxssl.core.launch import Batching, launch
from jaxssl.core.stages import Method, Program, plan
from jaxssl.estimators.coding import Targets, read_targets, require_two_classes
from jaxssl.estimators.inputs import Table, as_rows, as_sparse_matrix, check_graph, check_rows
from jaxssl.estimators.problem import (
    complete_stages,
    count_unreached,
    graph_parts,
    label_values,
    spreads_labels,
    warn_unreached,
)
from jaxssl.estimators.resources import all_devices, require_memory
from jaxssl.estimators.settings import checked, checked_settings
from jaxssl.numerics.blocks import ROWS
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status

_PREDICTION_ROWS = 4096
_ROWS_WORTH_SHARING = 4096
_SIZE_SETTINGS = ("n_hidden", "n_landmarks", "n_neighbors", "memory_budget")

STATUS_MESSAGES = {
    Status.NOT_CONVERGED: "ran out of steps before it converged. Allow it more steps.",
    Status.COLLAPSED: "collapsed to zero: the penalties outweigh the labels. Lower them.",
    Status.ILL_CONDITIONED: "is too ill-conditioned to solve in float64. Lower C or the graph's weight.",
    Status.NO_TRIPLETS: "has no triplet to learn from: some class needs at least two labeled rows.",
    Status.NOT_FINITE: "gave NaN or infinity. Try less extreme settings.",
}


@dataclass_transform(kw_only_default=True, eq_default=False)
class Estimator(BaseEstimator):
    """A scikit-learn estimator around a `Method`. It computes in float64 and keeps NumPy arrays."""

    method: ClassVar[Method]
    least_label_capacity: ClassVar[int] = 0
    """Pad the labels to at least this many, so that fits with fewer share compiled code."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row; for classes, so do -1, None and ""."""
        with self._fitting():
            self._fit(*self._read(X, y))
        return self

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _read(self, X: Any, y: Any) -> tuple[Table, Targets | None]:
        X = check_rows(self, X, reset=True)
        if not self.__sklearn_tags__().target_tags.required:
            return X, None
        targets = read_targets(y, X.shape[0], regression=is_regressor(self))
        if targets.classes is None:
            self.flat_output_ = np.asarray(y).ndim == 1
        else:
            require_two_classes(targets.classes)
            self.classes_ = targets.classes
        return X, targets

    def _fit(
        self,
        X: Table,
        targets: Targets | None,
        *,
        graph: Any = None,
        also: Collection[str] = (),
        **given: Any,
    ) -> dict[str, Any]:
        """Set `model_`, and return the stages named in `also`. A `given` value replaces its stage."""
        values = checked_settings(self) | {"X": as_rows(X, keep_sparse=self.method.sparse)} | given
        if targets is not None:
            values |= label_values(targets, targets.labeled[None], self.least_label_capacity)
            values["labeled"] = targets.labeled
        if graph is not None:
            values["graph"] = as_sparse_matrix(check_graph(graph, X.shape[0]))
        searches = [values.get("neighbor_search", "auto")]
        stages = complete_stages(self.method.stages, values["X"], searches, regression=is_regressor(self))
        wanted = [
            "model",
            *also,
            *(["fitted"] if "fitted" in stages else []),
            *(["graph"] if spreads_labels(self.method) else []),
        ]

        mesh = all_devices(ROWS) if X.shape[0] >= _ROWS_WORTH_SHARING else None
        with jax.enable_x64(), jax.set_mesh(mesh) if mesh else contextlib.nullcontext():
            grid = Grid(stages, values, wanted)
            self._require_memory(grid, X)
            results = grid.evaluate({})

        self._report(Status(int(results["model"].status)))
        self.model_ = results["model"]
        # Centering would fill sparse rows in, so only a model that was fitted without it can take them.
        self.fitted_sparse_ = isinstance(values["X"], SparseMatrix)
        if targets is not None and spreads_labels(self.method):
            warn_unreached(count_unreached(graph_parts(results["graph"]), targets.labeled))
        if targets is not None and "fitted" in results:
            self._transduce(results["fitted"], targets)
        return results

    def _transduce(self, outputs: np.ndarray, targets: Targets) -> None:
        """Keep what a subclass wants of the outputs on the rows of the fit."""

    def _require_memory(self, grid: Grid, X: Table) -> None:
        sizes = " or ".join(name for name in _SIZE_SETTINGS if hasattr(self, name))
        advice = f"Lower {sizes}, or use fewer rows or columns." if sizes else "Use fewer rows or columns."
        require_memory(grid.peak_bytes, f"{self!r} on {X.shape[0]:,}×{X.shape[1]:,}", advice)

    def _report(self, status: Status) -> None:
        if status == Status.OK:
            return
        message = f"{self!r} {STATUS_MESSAGES[status]}"
        if status > Status.COLLAPSED:
            raise ValueError(message)
        warnings.warn(
            message, ConvergenceWarning if status == Status.NOT_CONVERGED else UserWarning, stacklevel=4
        )

    def _outputs(self, X: Any, function: Callable | None = None) -> np.ndarray:
        """Return `function(model_, X)`, by default the method's `apply`, for the user's rows."""
        check_is_fitted(self)
        return self._apply(check_rows(self, X, reset=False), function or self.method.apply)

    def _apply(self, X: Table, function: Callable) -> np.ndarray:
        """Work in blocks of a few standard sizes, which bounds both memory and compilation."""
        program = _applying(function, tuple(self.__dataclass_fields__))
        statics = tuple(checked(type(self), name, getattr(self, name)) for name in program.statics)
        size = min(2 ** (X.shape[0] - 1).bit_length(), _PREDICTION_ROWS)
        blocks = []
        with jax.enable_x64():
            for start in range(0, X.shape[0], size):
                rows = np.minimum(np.arange(start, start + size), X.shape[0] - 1)
                arrays = {"model": self.model_, "X": as_rows(X[rows], keep_sparse=self.fitted_sparse_)}
                blocks.append(np.asarray(launch(program, statics, Batching(), arrays)["outputs"]))
        return np.concatenate(blocks)[: X.shape[0]]


@functools.cache
def _applying(function: Callable, settings: tuple[str, ...]) -> Program:
    return plan({"outputs": function}, dict.fromkeys(["model", "X", *settings], frozenset()), ["outputs"])[0]
