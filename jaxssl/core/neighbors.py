"""Exact nearest neighbors, in blocks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows, column_means, radius, row_keys, squared_distances_to, take, times
from jaxssl.numerics.sparse import SparseMatrix

# Squared distances that differ by less than this share are tied, and the rows' content decides.
_TIE = 1e-8


class Neighbors(NamedTuple):
    """Each row's nearest other rows, nearest first."""

    indices: Int[Array, "n k"]
    distances: Float[Array, "n k"]


def nearest_neighbors(X: Rows, n_neighbors: int) -> Neighbors:
    """Find each row's `n_neighbors` nearest other rows, or all n − 1 if there are fewer.

    Ties are broken by the rows' content, so the order of the rows, a shift and a uniform scale change
    nothing. Costs O(n²d) time and O(nk) memory. Under jit, `n_neighbors` is static.

    >>> nearest_neighbors(jnp.array([[0.0], [1.0], [3.0], [10.0]]), 1).indices.ravel()
    Array([1, 0, 1, 2], dtype=int32)
    """
    n, d = X.shape
    k = min(n_neighbors, n - 1)
    if k < 1:
        raise ValueError(f"Neighbors need at least 2 rows and n_neighbors >= 1; got n_samples={n}.")
    center, unit, stretch = column_means(X), radius(X), 1 + _TIE * row_keys(X)
    lengths = squared_distances_to(X, center)

    def search(rows: Array) -> Neighbors:
        queries = take(X, rows) - center
        products = times(X, queries.T).T if isinstance(X, SparseMatrix) else matmul(queries, X.T)
        squared = lengths[rows, None] + lengths - 2 * (products - matmul(queries, center)[:, None])
        itself = rows[:, None] == jnp.arange(n)
        indices = _smallest(jnp.where(itself, jnp.inf, squared * stretch / unit**2), k)
        if not isinstance(X, SparseMatrix):
            return Neighbors(indices, jnp.sqrt(_direct(X, rows, indices)))
        found = jnp.take_along_axis(squared, indices, 1)
        rounding = 64 * jnp.finfo(X.dtype).eps * (lengths[rows, None] + matmul(center, center))
        return Neighbors(indices, jnp.sqrt(jnp.where(found > rounding, found, 0)))

    width = max(n, d) if isinstance(X, SparseMatrix) else max(n, k * d)
    return map_blocks(search, n, block_size(width))


def _direct(X: Float[Array, "n d"], rows: Int[Array, "b"], others: Int[Array, "b m"]) -> Float[Array, "b m"]:
    """Squared distances from differences, free of the cancellation in a matrix product."""
    return ((take(X, rows)[:, None] - take(X, others)) ** 2).sum(2)


def _smallest(values: Float[Array, "b m"], k: int) -> Int[Array, "b k"]:
    """XLA selects fast only in float32. Measured from the k-th value, float32 keeps every digit that matters."""
    kth = -jax.lax.top_k(-values.astype(jnp.float32), k)[0].min(1, keepdims=True)
    return jax.lax.top_k((kth - values).astype(jnp.float32), k)[1]
