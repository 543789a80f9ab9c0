"""Nearest neighbors, in blocks."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.graphs.approximate import approximate_neighbors, is_approximate
from jaxssl.graphs.candidates import nearest_groups
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import smallest
from jaxssl.numerics.linalg import inner, matmul, root
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import (
    Mask,
    Rows,
    cleared,
    column_means,
    radius,
    row_keys,
    squared_distances_to,
    take,
    times,
)
from jaxssl.numerics.sparse import SparseMatrix

NeighborSearch = Literal["auto", "exact", "approximate"]

# Squared distances that differ by less than this share are tied, and the rows' content decides.
_TIE = 1e-8
_FAR = 1e30  # finite, since the selection takes differences
_MOST_ROWS_IN_ONE_PASS = 6000


@brief
class Neighbors(NamedTuple):
    """Each row's nearest other rows, nearest first.

    Attributes:
        indices: The neighbors' positions in X, and -1 where a mask leaves a row too few.
        distances: The Euclidean distance to each, and zero where there is none.

    >>> import jax.numpy as jnp
    >>> from jaxssl import nearest_neighbors
    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0], [10.0]]), 1).distances.ravel().tolist()
    [1.0, 1.0, 2.0, 7.0]
    """

    indices: Int[Array, "n k"]
    distances: Float[Array, "n k"]


@functools.partial(jit, static=("n_neighbors",))
def nearest_neighbors(
    X: Rows, n_neighbors: int, mask: Mask = None, *, neighbor_search: NeighborSearch = "exact"
) -> Neighbors:
    """Find each row's nearest other rows.

    Ties are broken by the rows' content, so the order of the rows, a shift and a uniform scale change
    nothing. An exact search costs O(n²d) time and O(nk) memory. The distances can be differentiated.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        n_neighbors: How many to find; all n − 1 if there are fewer. It is static.
        mask: True on the real rows. The others are padding, and change no result.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.

    >>> import jax.numpy as jnp
    >>> from jaxssl import nearest_neighbors
    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0], [10.0]]), 1).indices.ravel()
    Array([1, 0, 1, 2], dtype=int32)
    """
    n, d = X.shape
    k = neighbor_count(n, n_neighbors)
    X = cleared(X if isinstance(X, SparseMatrix) else jnp.asarray(X, jnp.result_type(X, float)), mask)
    approximate = is_approximate(X, k, neighbor_search)
    if isinstance(X, SparseMatrix):
        return nearest_to(X, jnp.arange(n), k, mask)
    if approximate:
        indices = approximate_neighbors(jax.lax.stop_gradient(X), k, mask)
    elif n <= _MOST_ROWS_IN_ONE_PASS:
        indices = nearest_to(jax.lax.stop_gradient(X), jnp.arange(n), k, mask).indices
    else:
        indices = _search_in_two_passes(jax.lax.stop_gradient(X), k, mask)
    squared = map_blocks(lambda rows: _direct(X, rows, indices[rows]), n, block_size(k * d))
    return Neighbors(indices, root((indices >= 0) * squared))


def neighbor_count(n: int, n_neighbors: int) -> int:
    if min(n_neighbors, n - 1) < 1:
        raise ValueError(f"Neighbors need at least 2 rows and n_neighbors >= 1; got n_samples={n}.")
    return min(n_neighbors, n - 1)


def nearest_to(
    X: Rows,
    rows: Int[Array, "m"],
    k: int,
    mask: Mask = None,
    allowed: Callable[[Int[Array, "b"]], Bool[Array, "b n"]] | None = None,
) -> Neighbors:
    """Find the k nearest other rows to each of `rows`, among those that `allowed(rows)` admits."""
    search = _dense_search(X, k, mask, allowed)
    return map_blocks(lambda block: search(rows[block]), len(rows), _queries_at_once(X))


def _queries_at_once(X: Rows) -> int:
    """A block's distances are read several times, so they should stay in cache; a product wants 64 rows."""
    if isinstance(X, SparseMatrix):
        return block_size(max(X.shape))
    return max(block_size(8 * len(X)), min(block_size(len(X)), 64))


def _stretch(X: Rows, mask: Mask) -> Float[Array, "n"]:
    """The factor that frees squared distances to each row of their unit, and breaks their ties."""
    return (1 + _TIE * row_keys(X, mask)) / radius(X, mask) ** 2


def _dense_search(
    X: Rows, k: int, mask: Mask, allowed: Callable | None = None
) -> Callable[[Array], Neighbors]:
    """Return a function that compares a block of rows with all rows, at the precision of X."""
    center, stretch = column_means(X, mask), _stretch(X, mask)
    lengths = squared_distances_to(X, center)

    def search(rows: Array) -> Neighbors:
        queries = take(X, rows) - center
        products = times(X, queries.T).T if isinstance(X, SparseMatrix) else inner(queries, X)
        squared = lengths[rows, None] + lengths - 2 * (products - matmul(queries, center)[:, None])
        excluded = rows[:, None] == jnp.arange(len(X))
        if mask is not None:
            excluded |= ~(mask[rows, None] & mask)
        if allowed is not None:
            excluded |= ~allowed(rows)
        indices = smallest(jax.lax.stop_gradient(jnp.where(excluded, _FAR, squared * stretch)), k)
        found = jnp.take_along_axis(squared, indices, 1)
        if mask is not None or allowed is not None:
            indices = jnp.where(jnp.take_along_axis(excluded, indices, 1), -1, indices)
        rounding = 64 * jnp.finfo(X.dtype).eps * (lengths[rows, None] + matmul(center, center))
        return Neighbors(indices, root(jnp.where((found > rounding) & (indices >= 0), found, 0)))

    return search


def _search_in_two_passes(X: Array, k: int, mask: Mask) -> Int[Array, "n k"]:
    """Rank the float32 pass's candidates, then search again for the rows where its rounding may matter."""
    (n, d), stretch = X.shape, _stretch(X, mask)
    real = jnp.ones(n, bool) if mask is None else mask
    # One group holds the row itself, and two more leave a margin that proves the result.
    candidates, beyond = nearest_groups((X - column_means(X, mask)) / radius(X, mask), k + 3, real)

    def rank(rows: Array) -> tuple[Array, Array]:
        others = jnp.minimum(candidates[rows], n - 1)
        excluded = (candidates[rows] == rows[:, None]) | (candidates[rows] >= n) | ~real[others]
        squared = jnp.where(excluded, jnp.inf, _direct(X, rows, others) * stretch[others])
        nearest = smallest(squared, k)
        farthest = jnp.take_along_axis(squared, nearest, 1).max(1)
        return jnp.take_along_axis(others, nearest, 1), real[rows] & ~(farthest < beyond[rows])

    indices, doubtful = map_blocks(rank, n, block_size(8 * candidates.shape[1] * d))
    size, search = min(block_size(n), n), _dense_search(X, k, mask)
    (again,) = jnp.nonzero(doubtful, size=n)

    def redo(block: Array, indices: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(again, block * size, size)
        return indices.at[rows].set(search(rows).indices)

    return jnp.where(real[:, None], jax.lax.fori_loop(0, -(-doubtful.sum() // size), redo, indices), -1)


def _direct(X: Float[Array, "n d"], rows: Int[Array, "b"], others: Int[Array, "b m"]) -> Float[Array, "b m"]:
    """Squared distances from differences, free of the cancellation in a matrix product."""
    return ((X[rows][:, None] - X[others]) ** 2).sum(2)
