"""What all estimators share. A subclass names its `fit_*` function, and lists its settings as fields."""

import contextlib
import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, cast, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.coding import Targets, label_sizes, make_labels, read_targets, require_two_classes
from jaxssl.estimators.inputs import Table, as_rows, check_graph, check_rows, warn_unreached
from jaxssl.estimators.resources import all_devices, in_float64, require_memory, to_numpy
from jaxssl.estimators.settings import checked_settings, with_all_settings
from jaxssl.methods.models import without_by_products
from jaxssl.numerics.blocks import ROWS
from jaxssl.numerics.compiled import jit, peak_bytes, size_in_bytes
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status, flag_not_finite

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
    """A scikit-learn estimator around a `fit_*` function. It computes in float64 and keeps NumPy arrays."""

    method: ClassVar[Callable]
    """Of `key`, `X`, `labels`, `graph` and the settings, it is given those that its parameters name."""
    takes_sparse: ClassVar[bool] = False
    """Whether `X` may be a `SparseMatrix`. Otherwise sparse input is made dense."""
    takes_triplets: ClassVar[bool] = False
    """Whether the labels should carry `largest_class`, which makes `label_triplets` cheaper."""
    one_by_one: ClassVar[bool] = False
    """Whether a sweep takes one cell at a time. Under vmap, a loop would wait for its slowest cell."""
    least_label_capacity: ClassVar[int] = 0
    """Pad the labels to at least this many, so that fits with fewer share compiled code."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        doc, own_init = cls.__doc__, "__init__" in vars(cls)
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        names = [field.name for field in dataclasses.fields(cast(Any, cls))]
        if not own_init:
            cls.__init__.__annotations__ = {}  # they hold the settings' rules, which would swamp `help`
        if hasattr(cls, "method"):
            cls.__doc__ = with_all_settings(doc or "", cls.method.__doc__ or "", names)
        if "method" in vars(cls) and (unused := set(names) - {"random_state", *parameters(cls.method)}):
            raise TypeError(
                f"{cls.__name__} has the setting {unused.pop()!r}, which its method does not take."
            )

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

    def _fit(self, X: Table, targets: Targets | None, method: Callable | None = None, **given: Any) -> Any:
        """Set `model_`, and return the whole model. What is `given` goes to the method too."""
        method = _compiled(method or type(self).method)
        values = checked_settings(self) | {"X": as_rows(X, keep_sparse=self.takes_sparse)} | given
        if given.get("graph") is not None:
            values["graph"] = SparseMatrix.from_scipy(check_graph(given["graph"], X.shape[0]))
        with in_float64(all_devices(ROWS) if X.shape[0] >= _ROWS_WORTH_SHARING else None):
            if targets is not None:
                masks = targets.labeled[None]
                sizes = label_sizes(targets, masks, self.least_label_capacity, self.takes_triplets)
                values["labels"] = make_labels(targets.values, targets.labeled, **sizes)
            arguments = method_arguments(method, values)
            traced = method.trace(**arguments).jaxpr.jaxpr
            self._require_memory(size_in_bytes(arguments) + peak_bytes(traced), X)
            model = to_numpy(method(**arguments | {"X": jax.device_put(values["X"])}))
            self._report(Status(int(model_status(model))))

        self.model_ = without_by_products(model)
        # Centering would fill sparse rows in, so only a model that was fitted without it can take them.
        self.fitted_sparse_ = isinstance(values["X"], SparseMatrix)
        if targets is not None and getattr(model, "fitted", None) is not None:
            self._transduce(model.fitted, targets)
            if getattr(model, "graph", None) is not None:
                warn_unreached(model.graph, targets.labeled[None])
        return model

    def _transduce(self, outputs: np.ndarray, targets: Targets) -> None:
        """Keep what a subclass wants of the outputs on the rows of the fit."""

    def _settled(self, name: str, value: Any, targets: Targets, masks: np.ndarray) -> Any:
        """The one value that a setting such as "auto" has in a sweep over these labeled sets."""
        return value

    def _require_memory(self, needed: int, X: Table) -> None:
        sizes = " or ".join(name for name in _SIZE_SETTINGS if hasattr(self, name))
        advice = f"Lower {sizes}, or use fewer rows or columns." if sizes else "Use fewer rows or columns."
        require_memory(needed, f"{self!r} on {X.shape[0]:,}×{X.shape[1]:,}", advice)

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
        """Return `function(model_, X)`, by default `model_(X)`, for the user's rows."""
        check_is_fitted(self)
        return self._apply(check_rows(self, X, reset=False), function)

    def _apply(self, X: Table, function: Callable | None = None) -> np.ndarray:
        """Work in blocks of a few standard sizes, which bounds both memory and compilation."""
        apply, blocks = _compiled(function or apply_model), []
        size = min(2 ** (X.shape[0] - 1).bit_length(), _PREDICTION_ROWS)
        with in_float64():
            for start in range(0, X.shape[0], size):
                rows = X[np.minimum(np.arange(start, start + size), X.shape[0] - 1)]
                blocks.append(np.asarray(apply(self.model_, as_rows(rows, keep_sparse=self.fitted_sparse_))))
        return np.concatenate(blocks)[: X.shape[0]]


@functools.cache
def parameters(method: Callable) -> tuple[str, ...]:
    return tuple(inspect.signature(method).parameters)


def method_arguments(method: Callable, values: dict[str, Any]) -> dict[str, Any]:
    """Those of `values` that the method takes, with a random key made from `random_state`."""
    if "key" in parameters(method):
        values = values | {"key": _key(values.get("random_state", 0))}
    return {name: values[name] for name in parameters(method) if name in values}


def model_status(model: Any) -> Any:
    """A user's model need not have a status."""
    return model.status if hasattr(model, "status") else flag_not_finite(model)


@functools.cache
def _compiled(function: Any) -> Any:
    return function if hasattr(function, "trace") else jit(function)


@jit
def _key(seed: Any) -> jax.Array:
    return jax.random.key(seed)


def apply_model(model: Any, X: Any) -> Any:
    """A user's model may give one flat output."""
    outputs = model(X)
    return outputs[:, None] if outputs.ndim == 1 else outputs
