"""Poisson learning (Calder, Cook, Thorpe and Slepčev 2020): labels are sources and sinks on the graph.

    (D − W + εD) u = Σ_labeled (y_j − ȳ) δ_j,    Σ_i d_i u_i = 0

y is one-hot, ȳ is the mean label, and D holds the degrees d. Each connected part is a problem of its own.
The paper has no leak ε, but ends its iteration early, to much the same effect.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Laplacian, Weighting, apply_laplacian, graph_laplacian, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.checks import fit_function
from jaxssl.methods.stored import StoredScores
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, reciprocal
from jaxssl.numerics.rows import Mask, Rows, column_means, times
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import Status, flag, flag_not_finite

_MAX_STEPS = 10_000


@fit_function
def fit_poisson(
    X: Rows,
    labels: Labels,
    leak: Number = 0.01,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    *,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "local",
    normalize_laplacian: bool = True,
    laplacian_power: int = 1,
    neighbor_search: NeighborSearch = "auto",
) -> StoredScores:
    """Solve (D − W + εD) u = Σ_labeled (y_j − ȳ) δ_j, by conjugate gradients.

    A part of the graph whose labels are all of one class scores one for that class, and in a part with no
    label, the nearest class mean does. After the neighbor search, a step costs O(1) for each edge and class.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        leak: ε, about the share of a random walk that ends at each step. Zero gives the exact Poisson
            equation, in which a thin bridge between two clusters can decide all their labels.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether u = D^-½ L⁻ᵖ D^-½ b with the normalized L, as in the paper, rather than
            (D − W)⁻ᵖ b. With p = 1 that only decides whether u's mean of zero is weighted by the degrees.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_poisson
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_poisson(X, labels, n_neighbors=2)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    graph = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    L = graph_laplacian(graph, mask, normalize_laplacian=False)
    parts = _parts(L.affinity)
    u, status = _solve(L, parts, labels, leak, by_degree=normalize_laplacian, power=laplacian_power)
    u = _where_unreached(u, Z, parts, labels)
    return StoredScores(scaler, Z, mask, u, status, u, graph)


@jit
def _parts(W: SparseMatrix) -> Int[Array, "n"]:
    """Name each row's connected part by its first row. Whole groups merge at once, so rounds are few."""
    heads = W.entry_rows
    tails = jnp.where(W.values > 0, W.columns, heads)

    def merge(parts: Array) -> Array:
        parts = parts.at[parts[heads]].min(parts[tails]).at[parts[tails]].min(parts[heads])
        return parts[parts]

    return jax.lax.while_loop(lambda parts: (parts[heads] != parts[tails]).any(), merge, jnp.arange(len(W)))


@jit
def _solve(
    L: Laplacian, parts: Int[Array, "n"], labels: Labels, leak: Number, *, by_degree: bool, power: int
) -> tuple[Float[Array, "n c"], Int[Array, ""]]:
    degree = L.diagonal[:, None]
    mass = degree if by_degree else jnp.sign(degree)
    tolerance = max(1e-9, 100 * float(jnp.finfo(degree.dtype).eps))

    def part_sums(F: Array) -> Array:
        return jax.ops.segment_sum(F, parts, len(F))[parts]

    def regularized(u: Array) -> Array:
        return apply_laplacian(L, u) + jnp.maximum(leak, tolerance) * degree * u  # L alone is singular

    def invert(_: Array, state: tuple) -> tuple:
        b, _, status = state
        u, _ = jax.scipy.sparse.linalg.cg(
            regularized, b, tol=tolerance, maxiter=_MAX_STEPS, M=lambda r: r * reciprocal(degree)
        )
        unsolved = ((regularized(u) - b) ** 2).sum() > tolerance * (b**2).sum()
        u -= part_sums(mass * u) * reciprocal(part_sums(mass))
        return mass * u, u, jnp.maximum(status, flag(unsolved, Status.NOT_CONVERGED))

    Y = jnp.zeros((len(degree), labels.targets.shape[1]), degree.dtype).at[labels.rows].add(labels.targets)
    counts = part_sums(Y)
    source = Y - Y.sum(1, keepdims=True) * counts / jnp.maximum(counts.sum(1, keepdims=True), 1)
    _, u, status = jax.lax.fori_loop(0, power, invert, (source, source, jnp.int32(Status.OK)))
    only_class = (counts > 0) & (counts == counts.sum(1, keepdims=True))
    return u + only_class, jnp.maximum(status, flag_not_finite((u, source)))


@jit
def _where_unreached(u: Float[Array, "n c"], Z: Rows, parts: Int[Array, "n"], labels: Labels) -> Array:
    members = jnp.zeros(u.shape, bool).at[labels.rows].max(labels.targets > 0)
    means = jax.lax.map(lambda rows: column_means(Z, rows), members.T)
    nearness = jnp.where(members.any(0), 2 * times(Z, means.T) - (means**2).sum(1), -jnp.inf)
    reached = jnp.zeros(len(u), bool).at[parts].max(members.any(1))[parts]
    return jnp.where(reached[:, None], u, jax.nn.one_hot(nearness.argmax(1), u.shape[1], dtype=u.dtype))
