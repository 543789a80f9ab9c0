"""Exact nearest neighbors, in blocks."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.graphs.candidates import nearest_groups
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import inner, matmul
from jaxssl.numerics.rows import Rows, column_means, radius, row_keys, squared_distances_to, take, times
from jaxssl.numerics.selection import smallest
from jaxssl.numerics.sparse import SparseMatrix

# Squared distances that differ by less than this share are tied, and the rows' content decides.
_TIE = 1e-8
_FAR = 1e30  # finite, since the selection takes differences
_MOST_ROWS_IN_ONE_PASS = 6000


class Neighbors(NamedTuple):
    """Each row's nearest other rows, nearest first."""

    indices: Int[Array, "n k"]
    distances: Float[Array, "n k"]


@functools.partial(jax.jit, static_argnames=("n_neighbors",))
def nearest_neighbors(X: Rows, n_neighbors: int) -> Neighbors:
    """Find each row's `n_neighbors` nearest other rows, or all n − 1 if there are fewer.

    Ties are broken by the rows' content, so the order of the rows, a shift and a uniform scale change
    nothing. Costs O(n²d) time and O(nk) memory. `n_neighbors` is static.

    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0], [10.0]]), 1).indices.ravel()
    Array([1, 0, 1, 2], dtype=int32)
    """
    n, d = X.shape
    k = min(n_neighbors, n - 1)
    if k < 1:
        raise ValueError(f"Neighbors need at least 2 rows and n_neighbors >= 1; got n_samples={n}.")
    X = X if isinstance(X, SparseMatrix) else jnp.asarray(X, jnp.result_type(X, float))
    stretch = 1 + _TIE * row_keys(X)
    search = _search_all(X, stretch, k)
    if isinstance(X, SparseMatrix):
        return map_blocks(search, n, block_size(max(n, d)))
    if n <= _MOST_ROWS_IN_ONE_PASS:
        indices = map_blocks(lambda rows: search(rows).indices, n, _queries_at_once(n))
    else:
        indices = _search_in_two_passes(X, stretch, k, search)
    squared = map_blocks(lambda rows: _direct(X, rows, indices[rows]), n, block_size(k * d))
    return Neighbors(indices, jnp.sqrt(squared))


def nearest_to(
    X: Float[Array, "n d"],
    rows: Int[Array, "m"],
    k: int,
    allowed: Callable[[Int[Array, "b"]], Bool[Array, "b n"]] | None = None,
) -> Neighbors:
    """Find the k nearest other rows to each of `rows` of a centered X, with the ties of `nearest_neighbors`.

    Where `allowed(rows)` admits fewer than k, the rest have the index -1.
    """
    unit, stretch = radius(X), 1 + _TIE * row_keys(X)

    def search(block: Array) -> Neighbors:
        excluded = rows[block, None] == jnp.arange(len(X))
        if allowed is not None:
            excluded |= ~allowed(rows[block])
        squared = squared_distances(X[rows[block]], X)
        indices = smallest(jnp.where(excluded, _FAR, squared * stretch / unit**2), k)
        found = jnp.sqrt(jnp.take_along_axis(squared, indices, 1))
        if allowed is not None:
            indices = jnp.where(jnp.take_along_axis(excluded, indices, 1), -1, indices)
        return Neighbors(indices, found)

    return map_blocks(search, len(rows), _queries_at_once(len(X)))


def _queries_at_once(n: int) -> int:
    """A block's distances are read several times, so they should stay in cache; a product wants 64 rows."""
    return max(block_size(8 * n), min(block_size(n), 64))


def _search_all(X: Rows, stretch: Float[Array, "n"], k: int) -> Callable[[Array], Neighbors]:
    """Return a function that compares a block of rows with all rows, at the precision of X."""
    center, unit = column_means(X), radius(X)
    lengths = squared_distances_to(X, center)

    def search(rows: Array) -> Neighbors:
        queries = take(X, rows) - center
        products = times(X, queries.T).T if isinstance(X, SparseMatrix) else inner(queries, X)
        squared = lengths[rows, None] + lengths - 2 * (products - matmul(queries, center)[:, None])
        itself = rows[:, None] == jnp.arange(len(X))
        indices = smallest(jnp.where(itself, jnp.inf, squared * stretch / unit**2), k)
        found = jnp.take_along_axis(squared, indices, 1)
        rounding = 64 * jnp.finfo(X.dtype).eps * (lengths[rows, None] + matmul(center, center))
        return Neighbors(indices, jnp.sqrt(jnp.where(found > rounding, found, 0)))

    return search


def _search_in_two_passes(X: Array, stretch: Array, k: int, search_all: Callable) -> Int[Array, "n k"]:
    """Rank the float32 pass's candidates, then search again for the rows where its rounding may matter."""
    (n, d), unit = X.shape, radius(X)
    # One group holds the row itself, and two more leave a margin that proves the result.
    candidates, beyond = nearest_groups((X - column_means(X)) / unit, k + 3)

    def rank(rows: Array) -> tuple[Array, Array]:
        others = jnp.minimum(candidates[rows], n - 1)
        squared = _direct(X, rows, others) * stretch[others] / unit**2
        squared = jnp.where((candidates[rows] == rows[:, None]) | (candidates[rows] >= n), jnp.inf, squared)
        nearest = smallest(squared, k)
        farthest = jnp.take_along_axis(squared, nearest, 1).max(1)
        return jnp.take_along_axis(others, nearest, 1), farthest >= beyond[rows]

    indices, doubtful = map_blocks(rank, n, block_size(8 * candidates.shape[1] * d))
    size = min(block_size(n), n)
    (again,) = jnp.nonzero(doubtful, size=n)

    def redo(block: Array, indices: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(again, block * size, size)
        return indices.at[rows].set(search_all(rows).indices)

    return jax.lax.fori_loop(0, -(-doubtful.sum() // size), redo, indices)


def _direct(X: Float[Array, "n d"], rows: Int[Array, "b"], others: Int[Array, "b m"]) -> Float[Array, "b m"]:
    """Squared distances from differences, free of the cancellation in a matrix product."""
    return ((X[rows][:, None] - X[others]) ** 2).sum(2)
