"""Neighbor graphs and their Laplacians. A graph is its symmetric affinity matrix W, stored sparse."""

import functools
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxssl.graphs.neighbors import Neighbors, NeighborSearch, nearest_neighbors
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import is_concrete, jit
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, real_edges
from jaxssl.numerics.sparse import SparseMatrix, from_entries

Weighting = Literal["binary", "heat", "local"]


@brief
class Laplacian(NamedTuple):
    """The graph Laplacian L = diag(diagonal) − affinity, which `apply_laplacian` multiplies by.

    Attributes:
        diagonal: The rows' degrees or, if L is normalized, one for each row that has an edge.
        affinity: The weights of the edges, normalized if L is.

    >>> import jax.numpy as jnp
    >>> from jaxssl import edge_graph, graph_laplacian
    >>> path = edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.ones(2), 3)
    >>> graph_laplacian(path).diagonal.tolist()
    [1.0, 1.0, 1.0]
    """

    diagonal: Float[Array, "n"]
    affinity: SparseMatrix


AnyLaplacian = Laplacian | Float[Array, "n n"]


def local_weights(distances: Float[Array, "n k"], farthest: Float[Array, "n 1"]) -> Float[Array, "n k"]:
    """Return exp(−4d²/d_k²), where d_k is each row's distance to its `farthest` neighbor."""
    return jnp.exp(-4 * (distances / jnp.where(farthest > 0, farthest, 1)) ** 2)


@jit
def neighbor_graph(
    neighbors: Neighbors, sigma: Number | None = None, *, weighting: Weighting = "local"
) -> SparseMatrix:
    """Join each row to its neighbors. Where two rows list each other, the larger weight holds.

    Args:
        neighbors: From `nearest_neighbors`.
        sigma: The σ of "heat" weights. By default it is the mean length of an edge.
        weighting: An edge of length d weighs one ("binary"), exp(−d²/2σ²) ("heat"), or exp(−4d²/d_k²)
            ("local"), where d_k is the row's distance to its farthest neighbor.

    >>> import jax.numpy as jnp
    >>> from jaxssl import nearest_neighbors, neighbor_graph
    >>> X = jnp.array([[0.0], [1.0], [3.0]])
    >>> neighbor_graph(nearest_neighbors(X, 1), weighting="binary").row_sums()
    Array([1., 2., 1.], dtype=float32)
    """
    indices, distances = neighbors
    chex.assert_equal_shape([indices, distances])
    n, k = indices.shape
    tiny = jnp.finfo(distances.dtype).tiny ** 0.25  # also the least weight, so that no row is cut off
    listed = indices >= 0
    farthest = {
        "binary": jnp.inf,
        "heat": 8**0.5 * (distances.mean(where=listed) if sigma is None else sigma),
        "local": distances.max(1, keepdims=True),
    }[weighting]
    weights = jnp.maximum(local_weights(distances, jnp.asarray(farthest, distances.dtype)), tiny)

    rows = jnp.broadcast_to(jnp.arange(n, dtype=indices.dtype)[:, None], (n, k))
    returned = jax.lax.fori_loop(
        0, k, lambda j, back: jnp.where(indices[indices, j] == rows, weights[indices, j], back), 0 * weights
    )
    heads = jnp.where(listed, jnp.stack([rows, jnp.where(returned > 0, n, indices)]), n)
    tails, values = jnp.stack([indices, rows]), jnp.stack([jnp.maximum(weights, returned), weights])
    return from_entries(heads.ravel(), jnp.maximum(tails, 0).ravel(), values.ravel(), n)


def graph_of_rows(
    Z: Rows,
    embedding: Array | None,
    mask: Mask,
    n_neighbors: int,
    weighting: Weighting,
    search: NeighborSearch,
) -> SparseMatrix:
    """The neighbor graph of the scaled rows Z, or of their `embedding` in a learned metric if given."""
    neighbors = nearest_neighbors(
        Z if embedding is None else embedding, n_neighbors, mask, neighbor_search=search
    )
    return neighbor_graph(neighbors, weighting=weighting)


def edge_graph(
    heads: Int[Array, "e"], tails: Int[Array, "e"], weights: Float[Array, "e"], n: int
) -> SparseMatrix:
    """Build a graph from your own edges, each listed once.

    Args:
        heads: The row at one end of each edge.
        tails: The row at its other end.
        weights: The weight of each edge, which must not be negative.
        n: The number of rows. It is static.

    >>> import jax.numpy as jnp
    >>> from jaxssl import edge_graph
    >>> edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.array([1.0, 0.5]), 3).row_sums()
    Array([1. , 1.5, 0.5], dtype=float32)
    """
    chex.assert_equal_shape([heads, tails, weights])
    if is_concrete((heads, tails)) and (strays := np.setdiff1d([heads, tails], np.arange(n))).size:
        raise ValueError(f"An edge ends at row {strays[0]}, but the {n} rows are numbered 0 to {n - 1}.")
    return _edge_graph(heads, tails, weights, n=n)


@jit
def _edge_graph(heads: Array, tails: Array, weights: Array, *, n: int) -> SparseMatrix:
    return from_entries(jnp.append(heads, tails), jnp.append(tails, heads), jnp.append(weights, weights), n)


@jit
def graph_laplacian(graph: SparseMatrix, mask: Mask = None, *, normalize_laplacian: bool = True) -> Laplacian:
    """Return the Laplacian of the affinities W, where D holds their row sums. A row without edges gets zeros.

    Args:
        graph: W, from `neighbor_graph` or `edge_graph`.
        mask: True on the real rows. Edges to the others are left out.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.

    >>> import jax.numpy as jnp
    >>> from jaxssl import edge_graph, graph_laplacian
    >>> path = edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.ones(2), 3)
    >>> graph_laplacian(path, normalize_laplacian=False).diagonal.tolist()
    [1.0, 2.0, 1.0]
    """
    graph = real_edges(graph, mask)
    degree = graph.row_sums()
    if not normalize_laplacian:
        return Laplacian(degree, graph)
    root = jax.lax.rsqrt(jnp.where(degree > 0, degree, 1))
    affinity = graph.with_values(graph.values * root[graph.entry_rows] * root[graph.columns])
    return Laplacian((degree > 0).astype(degree.dtype), affinity)


@jit
def apply_laplacian(
    laplacian: AnyLaplacian, F: Float[Array, "n m"], *, power: int = 1
) -> Float[Array, "n m"]:
    """Return LᵖF by repeated products, at a cost of p·m for each edge. Lᵖ is never formed.

    Args:
        laplacian: L, from `graph_laplacian`, or as an array.
        F: One row of values for each row of the graph.
        power: The power p.

    >>> import jax.numpy as jnp
    >>> from jaxssl import apply_laplacian, edge_graph, graph_laplacian
    >>> path = edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.ones(2), 3)
    >>> apply_laplacian(graph_laplacian(path, normalize_laplacian=False), jnp.eye(3))[1]
    Array([-1.,  2., -1.], dtype=float32)
    """
    diagonal = laplacian.diagonal if isinstance(laplacian, Laplacian) else jnp.diag(laplacian)
    chex.assert_shape(F, (len(diagonal), None))

    def multiply(_: Array, F: Array) -> Array:
        return map_blocks(functools.partial(laplacian_rows, laplacian, F), len(F), block_size(4 * F.shape[1]))

    return jax.lax.fori_loop(0, power, multiply, F.astype(jnp.result_type(F, diagonal))) if power else F


def laplacian_rows(
    laplacian: AnyLaplacian, F: Float[Array, "n m"], rows: Int[Array, "b"]
) -> Float[Array, "b m"]:
    """Return these rows of LF."""
    if not isinstance(laplacian, Laplacian):
        return matmul(laplacian[rows], F)
    return laplacian.diagonal[rows, None] * F[rows] - laplacian.affinity.times(F, rows)
