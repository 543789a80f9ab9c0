"""Neighbor graphs and their Laplacians. A graph is its symmetric affinity matrix W, stored sparse."""

import functools
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Scalar

from jaxssl.graphs.neighbors import Neighbors
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.sparse import SparseMatrix, from_entries

Weighting = Literal["binary", "heat", "local"]


class Laplacian(NamedTuple):
    """L = diag(diagonal) − affinity."""

    diagonal: Float[Array, "n"]
    affinity: SparseMatrix


@functools.partial(jax.jit, static_argnames=("weighting",))
def neighbor_graph(
    neighbors: Neighbors, sigma: Scalar | float | None = None, *, weighting: Weighting = "local"
) -> SparseMatrix:
    """Join each row to its neighbors. Where two rows list each other, the larger weight holds.

    Weights are one ("binary"); exp(−d²/2σ²), with σ by default the mean edge length ("heat"); or
    exp(−4d²/d_k²), with d_k the row's distance to its farthest neighbor ("local").

    >>> from jaxssl import nearest_neighbors
    >>> X = jnp.array([[0.0], [1.0], [3.0]])
    >>> neighbor_graph(nearest_neighbors(X, 1), weighting="binary").row_sums()
    Array([1., 2., 1.], dtype=float32)
    """
    indices, distances = neighbors
    chex.assert_equal_shape([indices, distances])
    n, k = indices.shape
    tiny = jnp.finfo(distances.dtype).tiny ** 0.25  # also the least weight, so that no row is cut off
    width = {
        "binary": jnp.inf,
        "heat": 2**0.5 * (distances.mean() if sigma is None else sigma),
        "local": distances.max(1, keepdims=True) / 2,
    }[weighting]
    weights = jnp.maximum(jnp.exp(-((distances / jnp.where(width > 0, width, 1)) ** 2)), tiny)

    rows = jnp.broadcast_to(jnp.arange(n, dtype=indices.dtype)[:, None], (n, k))
    returned = jax.lax.fori_loop(
        0, k, lambda j, back: jnp.where(indices[indices, j] == rows, weights[indices, j], back), 0 * weights
    )
    heads = jnp.stack([rows, jnp.where(returned > 0, n, indices)])
    tails, values = jnp.stack([indices, rows]), jnp.stack([jnp.maximum(weights, returned), weights])
    return from_entries(heads.ravel(), tails.ravel(), values.ravel(), n)


@functools.partial(jax.jit, static_argnames=("n",))
def edge_graph(
    heads: Int[Array, "e"], tails: Int[Array, "e"], weights: Float[Array, "e"], n: int
) -> SparseMatrix:
    """Build a graph on `n` rows from your own edges, each listed once, with weights that aren't negative.

    >>> edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.array([1.0, 0.5]), 3).row_sums()
    Array([1. , 1.5, 0.5], dtype=float32)
    """
    chex.assert_equal_shape([heads, tails, weights])
    return from_entries(jnp.append(heads, tails), jnp.append(tails, heads), jnp.append(weights, weights), n)


@functools.partial(jax.jit, static_argnames=("normalize_laplacian",))
def graph_laplacian(graph: SparseMatrix, *, normalize_laplacian: bool = True) -> Laplacian:
    """Return D − W or, normalized, D^-½ (D − W) D^-½. A row without edges gets zeros."""
    degree = graph.row_sums()
    if not normalize_laplacian:
        return Laplacian(degree, graph)
    root = jax.lax.rsqrt(jnp.where(degree > 0, degree, 1))
    affinity = graph.with_values(graph.values * root[graph.entry_rows] * root[graph.columns])
    return Laplacian((degree > 0).astype(degree.dtype), affinity)


@functools.partial(jax.jit, static_argnames=("power",))
def apply_laplacian(laplacian: Laplacian, F: Float[Array, "n m"], *, power: int = 1) -> Float[Array, "n m"]:
    """Return LᵖF by repeated products, at a cost of p·m for each edge. Lᵖ is never formed.

    >>> path = edge_graph(jnp.array([0, 1]), jnp.array([1, 2]), jnp.ones(2), 3)
    >>> apply_laplacian(graph_laplacian(path, normalize_laplacian=False), jnp.eye(3))[1]
    Array([-1.,  2., -1.], dtype=float32)
    """
    chex.assert_shape(F, (len(laplacian.diagonal), None))

    def multiply(_: Array, F: Array) -> Array:
        return map_blocks(functools.partial(laplacian_rows, laplacian, F), len(F), block_size(4 * F.shape[1]))

    return (
        jax.lax.fori_loop(0, power, multiply, F.astype(jnp.result_type(F, laplacian.diagonal)))
        if power
        else F
    )


def laplacian_rows(
    laplacian: Laplacian, F: Float[Array, "n m"], rows: Int[Array, "b"]
) -> Float[Array, "b m"]:
    """Return these rows of LF."""
    return laplacian.diagonal[rows, None] * F[rows] - laplacian.affinity.times(F, rows)
