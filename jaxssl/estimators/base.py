"""What all estimators share. A subclass names its `fit_*` function, and lists its settings as fields."""

import contextlib
import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Self, cast, dataclass_transform

import jax
import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.coding import Targets, read_targets, require_two_classes, weighted
from jaxssl.estimators.inputs import (
    Table,
    check_graph,
    check_rows,
    require_same_order,
    rows_or_edges,
    warn_unreached,
)
from jaxssl.estimators.padding import LabelSizes, Padding
from jaxssl.estimators.resources import all_devices, few_blas_threads, in_float64, require_memory, to_numpy
from jaxssl.estimators.reuse import WarmFit, forget
from jaxssl.estimators.settings import OWN_SETTINGS, adopt_defaults, checked_settings, with_all_settings
from jaxssl.methods.models import without_by_products
from jaxssl.numerics import programs
from jaxssl.numerics.blocks import ROWS
from jaxssl.numerics.compiled import keyword_only
from jaxssl.numerics.memory import size_in_bytes
from jaxssl.numerics.own_code import with_snapshots
from jaxssl.numerics.programs import Program
from jaxssl.numerics.records import with_named_status
from jaxssl.numerics.sizes import standard_rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status, flag_not_finite
from jaxssl.progress import progress

_FEW_ROWS, _PREDICTION_ROWS = 8, 4096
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
    pads_columns: ClassVar[bool] = False
    """Whether constant columns and classes with no label change no result, so that both can be padded."""
    _inferred: ClassVar[frozenset[str]] = frozenset()
    """The settings that only the method's signature lists."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        doc, own_init = cls.__doc__, "__init__" in vars(cls)
        if "method" in vars(cls) and not cls.__module__.startswith("jaxssl."):
            cls._inferred = adopt_defaults(cls, cls.method)
            _require_known_parameters(cls)
            if "graph" in parameters(cls.method) and cls.fit is Estimator.fit:
                cls.fit = Estimator._fit_with_graph  # type: ignore[method-assign]
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)
        names = [field.name for field in dataclasses.fields(cast(Any, cls))]
        if not own_init:
            cls.__init__.__annotations__ = {}  # they hold the settings' rules, which would swamp `help`
        if hasattr(cls, "method"):
            cls.__doc__ = with_all_settings(doc or "", cls.method.__doc__ or "", names)
        if "method" in vars(cls) and (unused := set(names) - {*OWN_SETTINGS, *parameters(cls.method)}):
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

    def _fit_with_graph(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row; for classes, so do -1, None and "".

        `graph` is an n×n affinity matrix, to use in place of the neighbor graph: dense, SciPy sparse, or from
        `neighbor_graph` or `edge_graph`. With one, X may be None.
        """
        require_same_order(X, graph=graph)
        with self._fitting():
            self._fit(*self._read(rows_or_edges(X, graph), y), graph=graph)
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
        require_same_order(X, y=y)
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
        method: Callable | None = None,
        *,
        graph: Any = None,
        sample_weight: Any = None,
        dropped: np.ndarray | None = None,
        **given: Any,
    ) -> Any:
        """Set `model_`, and return the whole model. What is `given` goes to the method too.

        The rows in `dropped` count as padding.
        """
        if not hasattr(self, "method"):
            raise TypeError(f"{type(self).__name__} needs a line `method = your_function` in its class.")
        method, (n, _) = method or type(self).method, X.shape
        values = self._method_settings() | given
        padding = self._padding(X, method)
        graph = None if graph is None else check_graph(graph, n)
        data = {
            "X": padding.table(X, keep_sparse=self.takes_sparse),
            "mask": padding.mask if dropped is None else padding.values(~np.isin(np.arange(n), dropped)),
            "graph": padding.graph(graph),
        }
        mesh = all_devices(ROWS) if n >= _ROWS_WORTH_SHARING else None
        if targets is not None:
            targets, weights = weighted(targets, sample_weight)
            columns = [
                None if each is None else padding.values(each)
                for each in (targets.values, targets.labeled, weights)
            ]
        with in_float64(mesh), few_blas_threads(n), progress(type(self).__name__):
            if targets is not None:
                values["labels"] = LabelSizes.of(targets, targets.labeled[None], self).labels(*columns)
            model = self._run(method, values | data, X)
            self._report(Status(int(model_status(model))))

        self.model_, self.fitted_columns_ = with_named_status(without_by_products(model)), padding.n_columns
        # Centering would fill sparse rows in, so only a model that was fitted without it can take them.
        self.fitted_sparse_ = isinstance(data["X"], SparseMatrix)
        if targets is not None and getattr(model, "fitted", None) is not None:
            self._transduce(model.fitted[:n], targets)
            if getattr(model, "graph", None) is not None:
                warn_unreached(model.graph, targets.labeled[None])
        return model

    def _method_settings(self, varying: Collection[str] = ()) -> dict[str, Any]:
        """An inferred setting at its default is left out, so that the method may use it in plain Python."""
        return {
            name: value
            for name, value in checked_settings(self).items()
            if name not in self._inferred or name in varying or not _is_default(self, name)
        }

    def _run(self, method: Callable, values: dict[str, Any], X: Table) -> Any:
        """Run the method as one compiled program, unless that would need more memory than is free."""
        taken = {
            name: value for name, value in values.items() if name in (*parameters(method), "random_state")
        }
        taken = with_snapshots(taken, taken["X"])
        settings = tuple((name, taken.pop(name)) for name in keyword_only(method) if name in taken)
        statics = {"method": method, "settings": settings, "keep": self._wanted}
        program: Program | WarmFit
        if getattr(self, "warm_start", False):
            program = WarmFit(self, _fit_model, taken, statics)
        else:
            forget(self)
            program = programs.prepare(_fit_model, (taken,), {}, statics)
        self._require_memory(size_in_bytes(taken) + program.peak_bytes, X)
        return to_numpy(program(taken))

    @staticmethod
    def _wanted(model: Any) -> Any:
        """The model without the parts that this estimator never reads, which are then not compiled."""
        return model

    def _padding(self, X: Table, method: Callable) -> Padding:
        return Padding.of(X.shape, rows="mask" in parameters(method), columns=self.pads_columns)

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

    def _outputs(self, X: Any, function: Callable | None = None, model: Any = None) -> np.ndarray:
        """Return `function(model, X)`, by default `model_(X)`, for the user's rows."""
        check_is_fitted(self)
        return self._apply(check_rows(self, X, reset=False), function, model)

    def _apply(self, X: Table, function: Callable | None = None, model: Any = None) -> np.ndarray:
        """Work in blocks of a few standard sizes, which bounds both memory and compilation."""
        apply, (n, d), blocks = function or apply_model, X.shape, []
        size = _FEW_ROWS if n <= _FEW_ROWS else min(standard_rows(n), _PREDICTION_ROWS)
        padding = Padding(size, size, getattr(self, "fitted_columns_", d))  # files in format 1 lack it
        with in_float64(), progress(type(self).__name__, n) as task:
            for task.done in range(0, n, size):
                rows = padding.table(X[task.done : task.done + size], keep_sparse=self.fitted_sparse_)
                blocks.append(np.asarray(programs.run(apply, model or self.model_, rows)))
        return np.concatenate(blocks)[:n]


def _require_known_parameters(kind: type[Estimator]) -> None:
    known = {
        "key",
        "X",
        "labels",
        "graph",
        "mask",
        "path",
        "leave_one_out",
        *inspect.get_annotations(kind),
        *getattr(kind, "__dataclass_fields__", ()),
    }
    for name, parameter in inspect.signature(kind.method).parameters.items():
        if (
            parameter.default is parameter.empty
            and name not in known
            and parameter.kind < parameter.VAR_KEYWORD
        ):
            raise TypeError(
                f"The method of {kind.__name__} has the parameter {name!r}, which nothing would fill. "
                "The rows must be called X and the labels `labels`, and a setting needs a default."
            )


def _is_default(estimator: Estimator, name: str) -> bool:
    value = getattr(estimator, name)
    default = inspect.signature(type(estimator).method).parameters[name].default
    return type(value) is type(default) and value == default


def _fit_model(values: dict[str, Any], *, method: Callable, settings: tuple, keep: Callable) -> Any:
    return keep(fitted_model(method, values | dict(settings)))


def fitted_model(method: Callable, values: dict[str, Any]) -> Any:
    """Call a method, which may be a user's, with those of `values` that it takes."""
    model = method(**method_arguments(method, values))
    if not callable(model) or any(map(callable, jax.tree.leaves(model))):
        raise TypeError(
            f"A method must return a callable pytree of arrays; got a {type(model).__name__}. "
            "Return jax.tree_util.Partial(function, *arrays), where function(*arrays, X) gives the outputs."
        )
    return model


@functools.cache
def parameters(method: Callable) -> tuple[str, ...]:
    return tuple(inspect.signature(method).parameters)


def method_arguments(method: Callable, values: dict[str, Any]) -> dict[str, Any]:
    """Those of `values` that the method takes, with a random key made from `random_state`."""
    if "key" in parameters(method):
        values = values | {"key": jax.random.key(values.get("random_state", 0))}
    return {name: values[name] for name in parameters(method) if name in values}


def model_status(model: Any) -> Any:
    """A user's model need not have a status."""
    return model.status if hasattr(model, "status") else flag_not_finite(model)


def apply_model(model: Any, X: Any) -> Any:
    """A user's model may give one flat output."""
    outputs = model(X)
    return outputs[:, None] if outputs.ndim == 1 else outputs
