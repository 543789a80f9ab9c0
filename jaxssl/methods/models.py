"""The three kinds of fitted model. Each is a pytree of arrays, and is called on new rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.hidden import MEMORY_BUDGET, Layer, Weights, features, outputs
from jaxssl.features.kernels import KernelMap, dual_weights, kernel_sums
from jaxssl.features.scaling import Scaler, Standardize, fit_scaler, require_columns, scale
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul, principal_axes, reciprocal, root
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, column_variances
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import flag_not_finite
from jaxssl.solvers.hinge import MetricSolution
from jaxssl.solvers.left_out import HeldOut

_BY_PRODUCTS = ("fitted", "held_out", "graph", "summary", "solution")


@brief
class ELMModel(NamedTuple):
    """A hidden layer and its output weights. `model(X)` gives Hβ + intercept, rows × outputs.

    Attributes:
        scaler: The `Scaler` that new rows pass through first.
        layer: The `HiddenLayer`.
        coef: β, hidden units × outputs. After a fit with `path=True`, matrices whose product is β.
        intercept: What is added to each output.
        status: A `Status` code, which says how the computation ended.
        fitted: The outputs on the rows of the fit, where the fit computes them anyway.
        held_out: What `leave_one_out` asked for. `model.left_out` is the output on each of `labels.rows` from
            a fit without that label.
        graph: The graph of the fit, if it used one.
        summary: For plain ELM, what a later batch needs of the labeled rows so far. For SS-ELM at its
            defaults, the C and lam that it chose, and whether it propagated the features.

    >>> import jax, jax.numpy as jnp, jaxssl
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> jaxssl.fit_elm(jax.random.key(0), X, labels, n_hidden=20)(X).shape
    (4, 2)
    """

    scaler: Scaler
    layer: Layer
    coef: Weights
    intercept: Float[Array, "c"]
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None
    held_out: HeldOut | None = None
    graph: SparseMatrix | None = None
    summary: Any = None

    @property
    def left_out(self) -> Float[Array, "l c"] | None:
        return self.held_out and self.held_out.by_label

    def __call__(self, X: Rows) -> Float[Array, "n c"]:
        # Fits along one path can share H, so for them it is stored.
        budget = MEMORY_BUDGET if isinstance(self.coef, tuple) else 0
        return outputs(features(self.layer, scale(self.scaler, X), budget), self.coef, self.intercept)


@brief
class KernelMachine(NamedTuple):
    """A kernel model. `model(X)` gives Σ_j k(x, landmark_j)·dual_coef_j + intercept for each scaled row x.

    Attributes:
        scaler: The `Scaler` that new rows pass through first.
        landmarks: The scaled rows that the kernel is centered on.
        width: The kernel's width.
        dual_coef: The weights, landmarks × outputs. After a fit with `path=True`, their factors.
        intercept: What is added to each output.
        status: A `Status` code, which says how the computation ended.
        fitted: The outputs on the rows of the fit, where the fit computes them anyway.
        held_out: What `leave_one_out` asked for. `model.left_out` is the output on each of `labels.rows` from
            a fit without that label.
        graph: The graph of the fit, if it used one.

    >>> import jax.numpy as jnp, jaxssl
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> jaxssl.fit_laprls(X, labels, n_neighbors=1)(X).shape
    (4, 2)
    """

    scaler: Scaler
    landmarks: Float[Array, "m d"]
    width: Float[Array, ""]
    dual_coef: Weights
    intercept: Float[Array, "c"]
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None
    held_out: HeldOut | None = None
    graph: SparseMatrix | None = None

    @property
    def left_out(self) -> Float[Array, "l c"] | None:
        return self.held_out and self.held_out.by_label

    def __call__(self, X: Rows) -> Float[Array, "n c"]:
        first, *rest = self.dual_coef if isinstance(self.dual_coef, tuple) else (self.dual_coef,)
        sums = kernel_sums(scale(self.scaler, X), self.landmarks, self.width, first)
        return outputs(sums, tuple(rest), self.intercept) if rest else sums + self.intercept


def kernel_machine(scaler: Scaler, kernel: KernelMap, coef: Weights, *others: Any) -> KernelMachine:
    """Make a model of weights on the kernel's features, and of the `others`, from its intercept on."""
    dual = (
        (dual_weights(kernel, coef[0]), *coef[1:]) if isinstance(coef, tuple) else dual_weights(kernel, coef)
    )
    return KernelMachine(scaler, kernel.landmarks, kernel.width, dual, *others)


@brief
class LinearMetric(NamedTuple):
    """The distance (x − x')ᵀM(x − x'). `model(X)` gives coordinates in which it is Euclidean.

    Attributes:
        center: The mean of the fit's rows, which is taken from new rows.
        components: L with M = LᵀL, the most important row first.
        matrix: M, in the units of your columns. `model.M` is the same.
        status: A `Status` code, which says how the computation ended.
        solution: For RS3ML and LMNN, the solver's `MetricSolution`, with its objective and lower bound.

    >>> import jax.numpy as jnp, jaxssl
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = jaxssl.class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> metric = jaxssl.fit_lrml(X, labels)
    >>> metric.M.shape, metric(X).shape
    ((2, 2), (4, 2))
    """

    center: Float[Array, "d"]
    components: Float[Array, "r d"]
    matrix: Float[Array, "d d"]
    status: Int[Array, ""]
    solution: MetricSolution | None = None

    @property
    def M(self) -> Float[Array, "d d"]:
        return self.matrix

    def __call__(self, X: Float[Array, "n d"]) -> Float[Array, "n r"]:
        require_columns(X, len(self.center))
        return _embed(X, self.center, self.components)


@jit
def _embed(X: Float[Array, "n d"], center: Array, components: Array) -> Float[Array, "n r"]:
    return matmul(X - center, components.T)


@jit
def metric_scaler(X: Float[Array, "n d"], mask: Mask, *, standardize: Standardize) -> Scaler:
    """Without `standardize` only the origin is removed, so that objectives are in the user's units."""
    center, factor, _ = fit_scaler(X, mask)
    if standardize == "auto":  # a linear metric can't scale each row, and needs the columns centered
        # M learns a scale for each column, so principal components need not keep theirs.
        factor = fit_scaler(X, mask, standardize="auto", components=False).factor
    return Scaler(center, factor if standardize else jnp.sign(factor))


@jit
def linear_metric(
    scaler: Scaler, Z: Float[Array, "n d"], mask: Mask, M: Float[Array, "d d"], status: Array | int = 0
) -> LinearMetric:
    """Make a model of M, which was learned on the scaled rows Z."""
    spread = root(column_variances(Z, mask))  # in these units no column's share of M is lost to rounding
    components = (
        _factor(M * jnp.outer(spread, spread)) * (jnp.diag(M) > 0) * scaler.factor * reciprocal(spread)
    )
    matrix = M * jnp.outer(scaler.factor, scaler.factor)
    return LinearMetric(scaler.center, components, matrix, jnp.maximum(status, flag_not_finite(M)))


@jax.custom_jvp
def _factor(M: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """Return L with LᵀL = M, whose rows are M's scaled eigenvectors."""
    values, axes = principal_axes(M, len(M))
    return (axes * root(jnp.where(values > len(M) * jnp.finfo(M.dtype).eps * values[0], values, 0))).T


@_factor.defjvp
def _factor_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Eigenvectors have no derivative where M has several zero eigenvalues, but distances do.

    So L moves in the way that changes LᵀL as M changes, and is not turned to keep its rows orthogonal.
    """
    L = _factor(*primals)
    inverse = L * reciprocal((L**2).sum(1, keepdims=True))
    change = matmul(inverse, *tangents)
    return L, change - matmul(matmul(change, inverse.T), L) / 2


def without_by_products(model: Any) -> Any:
    """Drop what a model knows of its fit but does not need in order to be applied."""
    unneeded = [name for name in _BY_PRODUCTS if name in getattr(model, "_field_defaults", ())]
    return model._replace(**dict.fromkeys(unneeded)) if unneeded else model
