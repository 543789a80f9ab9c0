"""The Laplacian SVM (Belkin, Niyogi and Sindhwani 2006): LapRLS with a squared hinge.

    minimize  ½‖f‖² + (C/2) Σ_labeled w_i [1 − y_i f(x_i)]₊² + (lam/2) fᵀLᵖf

Each class is set against the rest, with y = ±1.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.features.hidden import outputs
from jaxssl.features.kernels import fit_kernel_map, kernel_features
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import AnyLaplacian, Weighting, graph_laplacian, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import KernelMachine, kernel_machine
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status, flag
from jaxssl.solvers.left_out import prepare_targets
from jaxssl.solvers.path import RidgePath, factorize, path_weights, ridge_path, solve_on_path
from jaxssl.solvers.ridge import Solution

_MAX_STEPS = 200


@fit_function
def fit_lapsvm(
    X: Rows,
    labels: Labels,
    C: Number = 1e5,
    lam: Number = 1e3,
    kernel_width: Number = 1.0,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    *,
    n_landmarks: int = 1000,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "local",
    normalize_laplacian: bool = True,
    laplacian_power: int = 1,
    neighbor_search: NeighborSearch = "auto",
    path: bool = False,
) -> KernelMachine:
    """Fit the Laplacian SVM with an RBF kernel: `fit_laprls`, with the loss [1 − y·f(x)]₊² for y = ±1.

    The paper's hinge is not squared, and has a bias. Beyond LapRLS, it costs O(l·min(l, m)²) for each class
    and Newton step.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.
        lam: The weight of smoothness on the graph.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        path: Whether to keep the weights as factors. One fit is then slower, but under `vmap` all values of C
            and lam and all labels share more of their work.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_lapsvm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_lapsvm(X, labels, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    kernel = fit_kernel_map(Z, kernel_width, mask, n_landmarks=n_landmarks)
    H = kernel_features(kernel, Z)
    graph = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    L = graph_laplacian(graph, mask, normalize_laplacian=normalize_laplacian)
    targets = prepare_targets(Z, labels, mask)
    if path:
        spectrum = factorize(H, L, laplacian_power=laplacian_power)
        coef, status, fitted, *_ = solve_on_path(H, targets, C, spectrum, lam, hinge_weights)
    else:
        coef, status = solve_lapsvm(H, L, targets.labels, C, lam, laplacian_power=laplacian_power)
        fitted = outputs(H, coef, targets.mean)
    return kernel_machine(scaler, kernel, coef, targets.mean, status, fitted, None, graph)


@jit
def solve_lapsvm(
    H: Float[Array, "n h"],
    laplacian: AnyLaplacian,
    labels: Labels,
    C: Number,
    lam: Number,
    *,
    laplacian_power: int = 1,
) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ w_i [1 − y_i h_i β]₊² + (lam/2) βᵀHᵀLᵖHβ for each class against the rest.

    It departs from Belkin et al. in squaring the hinge, weighting the classes as SS-ELM does, and having
    no bias. It costs one `factorize`, then O(l·min(l, h)²) for each class and Newton step.

    Args:
        H: The features of all rows, n×h.
        laplacian: L, from `graph_laplacian`, or as an array.
        labels: The labeled rows, from `class_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.
        lam: The weight of smoothness on the graph.
        laplacian_power: The power p of the Laplacian.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, graph_laplacian, nearest_neighbors, neighbor_graph, solve_lapsvm
    >>> X, y = jnp.array([[-9.0], [-8.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> L = graph_laplacian(neighbor_graph(nearest_neighbors(X, 1)))
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> (X @ solve_lapsvm(X, L, labels, C=10.0, lam=1.0).coef).argmax(1)
    Array([0, 0, 1, 1], dtype=int32)
    """
    values, vectors = factorize(H, laplacian, laplacian_power=laplacian_power)
    path = ridge_path(matmul(H[labels.rows], vectors), labels, lam * values)
    weights, status = hinge_weights(path, C)
    return Solution(matmul(vectors, matmul(path.directions, weights)), status)


@jit
def hinge_weights(path: RidgePath, C: Number) -> Solution:
    """Return `path_weights` for a squared hinge on targets of ±1, in place of the squared error."""
    # In both of the path's forms, A·Aᵀ is the weighted kernel matrix of the labeled rows.
    square = len(path.loadings) <= len(path.directions)
    A = path.loadings * jnp.sqrt(path.values) if square else path.loadings
    signs, root = 2 * path.labels.targets - 1, jnp.sqrt(path.labels.weights)
    margins, done = jax.lax.map(lambda y: _newton(y[:, None] * A, root, C), signs.T)
    # The optimum is also a ridge fit, in which each row beyond the margin has its own output as its target.
    targets = signs * jnp.maximum(margins / jnp.where(root > 0, root, 1), 1).T
    weights, status = path_weights(path._replace(labels=path.labels._replace(targets=targets)), C)
    return Solution(weights, jnp.maximum(status, flag(~done.all(), Status.NOT_CONVERGED)))


def _newton(
    A: Float[Array, "l m"], b: Float[Array, "l"], C: Number
) -> tuple[Float[Array, "l"], Bool[Array, ""]]:
    """Minimize ‖u‖²/C + ‖[b − Au]₊‖². Return Au, and whether the optimum was reached."""
    eps = jnp.finfo(A.dtype).eps

    def step(state: tuple) -> tuple:
        count, u, _ = state
        slack = b - matmul(A, u)
        inside = A.T * (slack > 0)
        factor = lapack.cholesky(
            matmul(inside, inside.T) + jnp.eye(len(u), dtype=A.dtype) / C, symmetrize_input=False
        )
        direction = lapack.cholesky_solve(factor, matmul(inside, b)) - u
        gain = matmul(A, direction)
        at_zero, curvature = matmul(u, direction) / C, matmul(direction, direction) / C

        def halve(i: Array, size: Array) -> Array:
            shorter = size - 0.5 ** (i + 1).astype(A.dtype)
            slope = at_zero + shorter * curvature - (gain * jnp.maximum(slack - shorter * gain, 0)).sum()
            return jnp.where(slope > 0, shorter, size)

        # Bisection from above ends just past the line's minimum, so a row that stops the step joins the next.
        size = jax.lax.fori_loop(0, 32, halve, jnp.ones((), A.dtype))
        crossed = jnp.where(slack > 0, gain - slack, slack - gain) > 64 * eps * (b + jnp.abs(slack))
        return count + 1, u + jnp.where(crossed.any(), size, 1) * direction, ~crossed.any()

    start = 0, jnp.zeros(A.shape[1], A.dtype), jnp.array(False)
    _, u, done = jax.lax.while_loop(lambda state: (state[0] < _MAX_STEPS) & ~state[2], step, start)
    return matmul(A, u), done
