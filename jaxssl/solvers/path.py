"""Every lam, C and labeled set from one factorization.

With HᵀLH = V diag(s) Vᵀ and Z = HV, SS-ELM is ridge regression on the labeled rows of Z, in which
direction j has the prior variance 1/(1 + lam·s_j). So `factorize` serves every lam and labeled set,
`ridge_path` then serves every C, and each further C costs a product with a small matrix.

>>> import jax, jaxssl
>>> X, y = jnp.array([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]), jnp.array([0, 0, 0, 1, 1, 1])
>>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
>>> spectrum = factorize(H, jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 2))))
>>> Z, labels = H @ spectrum.vectors, jaxssl.class_labels(y, jnp.arange(6) % 3 != 1, n_classes=2, size=4)
>>> path = ridge_path(Z[labels.rows], labels, 1.0 * spectrum.values)
>>> (Z @ path_solution(path, 10.0).coef).argmax(1)
Array([0, 0, 0, 1, 1, 1], dtype=int32)
>>> leave_one_out(path, 10.0).argmax(1)
Array([0, 0, 1, 1], dtype=int32)
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from jaxssl.features.hidden import MEMORY_BUDGET, Features, LazyFeatures, outputs
from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import AnyLaplacian
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, long_product, matmul, not_differentiable
from jaxssl.numerics.records import brief
from jaxssl.solvers.gram import roughness
from jaxssl.solvers.left_out import Fit, Targets, held_out
from jaxssl.solvers.ridge import Solution, checked

# Up to this many labels per output, it is cheaper to evaluate the path's directions than β for each C.
_LABELS_PER_OUTPUT = 32
_ONLY_IN_C = (
    "The path can be differentiated in C only. fit_sselm and fit_laprls with path=False have the rest."
)


@brief
class Spectrum(NamedTuple):
    """HᵀLH = V diag(values) Vᵀ, on a space that holds the rows of H. `factorize` makes it.

    Attributes:
        values: How rough on the graph each direction's outputs are, in ascending order.
        vectors: V, with one direction in each column.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Spectrum
    >>> Spectrum(jnp.array([0.0, 2.0]), jnp.eye(2)).values.tolist()
    [0.0, 2.0]
    """

    values: Float[Array, "r"]
    vectors: Float[Array, "h r"]


@brief
class RidgePath(NamedTuple):
    """For any C, β = directions·diag(1/(values + 1/C))·loadingsᵀ·W^½·Y. `ridge_path` makes it.

    Attributes:
        directions: The directions in which β can lie.
        values: The eigenvalues of the labeled rows' weighted kernel matrix.
        loadings: How much each label bears on each direction.
        labels: The labels, with the weights W and the targets Y.
        label_trace: The trace of the labels' term, for the test of conditioning.
        penalty: The penalty on each feature, for the same test.

    >>> import jax.numpy as jnp
    >>> from jaxssl import real_labels, ridge_path
    >>> Z = jnp.array([[1.0], [2.0]])
    >>> labels = real_labels(2 * Z, jnp.ones(2, bool))
    >>> ridge_path(Z, labels).values.tolist()
    [5.0]
    """

    directions: Float[Array, "r m"]
    values: Float[Array, "m"]
    loadings: Float[Array, "l m"]
    labels: Labels
    label_trace: Float[Array, ""]
    penalty: Float[Array, "r"]


@jit
def factorize(
    H: Features, laplacian: AnyLaplacian, *, laplacian_power: int = 1, memory_budget: int = MEMORY_BUDGET
) -> Spectrum:
    """Diagonalize HᵀLᵖH. Costs O(nh·min(n, h)): with many more units than rows it works in the rows' span.

    Args:
        H: The features of all rows, n×h: an array or `LazyFeatures`.
        laplacian: L, from `graph_laplacian`, or any symmetric positive semidefinite array, n×n.
        laplacian_power: The power p of the Laplacian.
        memory_budget: The most bytes of H to store at once. Beyond that, H is recomputed in pieces.

    >>> import jax.numpy as jnp
    >>> from jaxssl import edge_graph, factorize, graph_laplacian
    >>> L = graph_laplacian(edge_graph(jnp.array([0]), jnp.array([1]), jnp.ones(1), 2))
    >>> factorize(jnp.eye(2), L).values.round(3).tolist()
    [0.0, 2.0]
    """
    n, h = H.shape
    gram = functools.partial(
        roughness, laplacian=laplacian, power=laplacian_power, memory_budget=memory_budget
    )
    # Nearer to square, the QR factorization costs more than it saves.
    if 3 * n < 2 * h:
        span, triangle = lapack.qr(H[jnp.arange(n)].T)
        values, vectors = lapack.eigh(gram(triangle.T), symmetrize_input=False)
        vectors = matmul(span, vectors)
    else:
        values, vectors = lapack.eigh(gram(H), symmetrize_input=False)
    return Spectrum(jnp.maximum(values, 0), vectors)


@jit
def ridge_path(Z: Float[Array, "l r"], labels: Labels, penalty: Float[Array, "r"] | float = 0.0) -> RidgePath:
    """Prepare, for every C, the minimizer of ½ Σ (1 + penalty_j)‖β_j‖² + (C/2) Σ w_i ‖y_i − z_i β‖².

    Costs O(lr·min(l, r)). Differentiate the path in C only; `solve_sselm` gives the other derivatives.

    Args:
        Z: The features of `labels.rows`. For SS-ELM they are rotated by a `Spectrum`'s vectors.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        penalty: For SS-ELM, lam times the `Spectrum`'s values.

    >>> import jax.numpy as jnp
    >>> from jaxssl import path_solution, real_labels, ridge_path
    >>> Z = jnp.array([[1.0], [2.0]])
    >>> labels = real_labels(2 * Z, jnp.ones(2, bool))
    >>> path_solution(ridge_path(Z, labels), 1e4).coef.round(2).tolist()
    [[2.0]]
    """
    chex.assert_equal_shape_prefix([Z, labels.rows], 1)
    Z, penalty = not_differentiable((Z, jnp.zeros(Z.shape[1], Z.dtype) + penalty), _ONLY_IN_C)
    spread = 1 / jnp.sqrt(1 + penalty)
    weighted = jnp.sqrt(labels.weights)[:, None] * Z
    A = weighted * spread
    if len(A) <= A.shape[1]:
        values, loadings = lapack.eigh(matmul(A, A.T))
        directions = matmul(loadings.T, A).T
    else:
        values, directions = lapack.eigh(matmul(A.T, A))
        loadings = matmul(A, directions)
    traces = (weighted**2).sum(), penalty
    return RidgePath(spread[:, None] * directions, jnp.maximum(values, 0), loadings, labels, *traces)


@jit
def path_weights(path: RidgePath, C: Number) -> Solution:
    """Return the weight of each of the path's directions at one C."""
    targets = jnp.sqrt(path.labels.weights)[:, None] * path.labels.targets
    weights = matmul(path.loadings.T, targets) / (path.values + 1 / C)[:, None]

    def error() -> Array:
        """Each eigendecomposition loses the digits that lie between its largest and its least value."""
        least = path.values[jnp.maximum(len(path.values) - path.labels.present.sum(), 0)]
        spans = path.values[-1] / (least + 1 / C) + path.penalty.max() / (1 + path.penalty.min())
        return jnp.finfo(weights.dtype).eps * spans / 16

    return checked(weights, C * path.label_trace + path.penalty.sum(), error)


@jit
def path_solution(path: RidgePath, C: Number) -> Solution:
    """Return β at one C, for the features that `ridge_path` was given.

    Args:
        path: From `ridge_path`.
        C: The weight of the labels.

    >>> import jax.numpy as jnp
    >>> from jaxssl import path_solution, real_labels, ridge_path
    >>> Z = jnp.array([[1.0], [2.0]])
    >>> labels = real_labels(2 * Z, jnp.ones(2, bool))
    >>> path_solution(ridge_path(Z, labels), 1e4).coef.round(2).tolist()
    [[2.0]]
    """
    weights, status = path_weights(path, C)
    return Solution(matmul(path.directions, weights), status)


@jit
def leave_one_out(path: RidgePath, C: Number) -> Float[Array, "l c"]:
    """Predict each labeled row without its label. The row stays in the graph, and the other weights stay.

    It can't tell that two rows are copies. `fit_sselm(..., leave_one_out=True)` leaves copies out together.

    Args:
        path: From `ridge_path`.
        C: The weight of the labels.

    >>> import jax.numpy as jnp
    >>> from jaxssl import leave_one_out, real_labels, ridge_path
    >>> Z = jnp.array([[1.0], [2.0]])
    >>> labels = real_labels(2 * Z, jnp.ones(2, bool))
    >>> leave_one_out(ridge_path(Z, labels), 1e4).round(2).tolist()
    [[2.0], [4.0]]
    """
    root = jnp.sqrt(path.labels.weights)[:, None]
    smoothed = matmul(path.loadings, path_weights(path, C).coef)
    leverage = matmul(path.loadings**2, 1 / (path.values + 1 / C))[:, None]
    if len(path.loadings) <= len(path.directions):
        # With square loadings these are C times the residual and C times one less the leverage.
        residual, remainder = smoothed, leverage
    else:
        residual, remainder = root * path.labels.targets - smoothed, 1 - leverage
    return jnp.where(root > 0, path.labels.targets - residual / jnp.where(root > 0, root * remainder, 1), 0)


def solve_on_path(
    H: Features,
    targets: Targets,
    C: Number,
    spectrum: Spectrum | None = None,
    lam: Number = 0.0,
    weights_at: Callable[[RidgePath, Number], Solution] = path_weights,
) -> Fit:
    """Fit the targets, with β kept in factors.

    This is not compiled as one, so that a sweep can run each line once for each value that it depends on.
    """
    rotation, penalty = ((), 0.0) if spectrum is None else ((spectrum.vectors,), lam * spectrum.values)
    Z, pending = (
        (H, rotation) if isinstance(H, LazyFeatures) else (functools.reduce(long_product, rotation, H), ())
    )
    labeled = functools.reduce(matmul, pending, Z[targets.labels.rows])
    path = ridge_path(labeled, targets.without_probes, penalty)
    weights, status = weights_at(path, C)
    few = len(weights) <= _LABELS_PER_OUTPUT * weights.shape[1]
    factors = (path.directions, weights) if few else (matmul(path.directions, weights),)
    fit = Fit((*rotation, *factors), status, outputs(Z, (*pending, *factors), targets.mean))
    if targets.merged is None or targets.labels.probes is None:
        return fit
    values, loadings = _reweighted(labeled, path._replace(directions=path.directions[:0]), targets.merged)
    without = leave_one_out(path._replace(values=values, loadings=loadings, labels=targets.merged), C)
    return fit._replace(held_out=held_out(targets, without[targets.labels.probes[0]]))


@jit
@sequential_vmap  # under plain vmap, `cond` would run both branches
def _reweighted(labeled: Array, path: RidgePath, labels: Labels) -> tuple[Array, Array]:
    """The path's values and loadings under other weights, which cost nothing unless some weight differs."""
    same = (labels.weights == path.labels.weights).all()
    return jax.lax.cond(same, lambda: path[1:3], lambda: ridge_path(labeled, labels, path.penalty)[1:3])
