"""The few things that are asked of a table of rows, whether it is dense or sparse.

A `mask` is True on the real rows. The others are padding, and count for nothing.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxssl.numerics.blocks import block_size, sum_blocks
from jaxssl.numerics.linalg import matmul, reciprocal, root, scattered
from jaxssl.numerics.sparse import SparseMatrix

Rows = Float[Array, "n d"] | SparseMatrix
Mask = Bool[Array, "n"] | None


def take(X: Rows, rows: Int[Array, "b"]) -> Float[Array, "b d"]:
    return X.dense_rows(rows) if isinstance(X, SparseMatrix) else jnp.asarray(X)[rows]


def times(X: Rows, B: Float[Array, "d m"], rows: Int[Array, "b"] | None = None) -> Float[Array, "b m"]:
    """Return `X[rows] @ B`; by default, for all rows."""
    if isinstance(X, SparseMatrix):
        return X.times(B, rows)
    return matmul(X if rows is None else take(X, rows), B)


def count(X: Rows, mask: Mask) -> Array | int:
    return len(X) if mask is None else mask.sum().astype(X.dtype)


def cleared(X: Any, mask: Mask) -> Any:
    """X with zeros in its padding."""
    if mask is None:
        return X
    if isinstance(X, SparseMatrix):
        return X.with_values(jnp.where(mask[X.entry_rows], X.values, 0))
    return jnp.where(mask[:, None], X, 0)


def real_edges(graph: SparseMatrix, mask: Mask) -> SparseMatrix:
    """The graph without the edges that touch its padding."""
    if mask is None:
        return graph
    return graph.with_values(graph.values * (mask[graph.entry_rows] & mask[graph.columns]))


def column_means(X: Rows, mask: Mask = None, factor: Float[ArrayLike, "#d"] = 1.0) -> Float[Array, "d"]:
    """The means of the columns, each multiplied by its `factor` before it is summed."""
    if isinstance(X, SparseMatrix):
        return cleared(X, mask).column_sums() / count(X, mask) * factor
    return _mean_of(lambda block: block * factor, X, mask)


def column_variances(X: Rows, mask: Mask = None, factor: Float[ArrayLike, "#d"] = 1.0) -> Float[Array, "d"]:
    mean = column_means(X, mask, factor)
    if not isinstance(X, SparseMatrix):
        return _mean_of(lambda block: (block * factor - mean) ** 2, X, mask)
    values = cleared(X, mask).values * jnp.broadcast_to(factor, mean.shape)[X.columns]
    squares = X.with_values((values != 0) * (values - mean[X.columns]) ** 2).column_sums()
    return squares / count(X, mask) + (1 - column_densities(X, mask)) * mean**2


def column_densities(X: Rows, mask: Mask = None) -> Float[Array, "d"]:
    """The share of each column that is not zero."""
    if isinstance(X, SparseMatrix):
        return column_means(X.with_values((X.values != 0).astype(X.dtype)), mask)
    return _mean_of(lambda block: (block != 0).astype(X.dtype), X, mask)


def _mean_of(function: Callable[[Array], Array], X: Float[Array, "n d"], mask: Mask) -> Float[Array, "d"]:
    """XLA would store all of `function(X)` before it summed it."""
    size = block_size(8 * X.shape[1])
    if len(X) <= 8 * size:
        return cleared(function(X), mask).sum(0) / count(X, mask)

    def total(rows: Array, real: Array) -> Array:
        return matmul((real if mask is None else real & mask[rows]).astype(X.dtype), function(take(X, rows)))

    return sum_blocks(total, len(X), size) / count(X, mask)


def squared_distances_to(X: Rows, point: Float[Array, "d"]) -> Float[Array, "n"]:
    if not isinstance(X, SparseMatrix):
        return ((X - point) ** 2).sum(1)
    return X.with_values(X.values * (X.values - 2 * point[X.columns])).row_sums() + (point**2).sum()


def radius(X: Rows, mask: Mask = None) -> Float[Array, ""]:
    """The root mean square distance of the rows from their mean; one if they all coincide."""
    total = column_variances(X, mask).sum()
    return jnp.sqrt(jnp.where(total > 0, total, 1))


def row_keys(X: Rows, mask: Mask = None) -> Float[Array, "n"]:
    """Numbers in [-1, 1] that look random but depend on a row's content alone.

    Choices made by them don't change with the order of the rows, a shift or a uniform scale.
    """
    direction = 100 * jnp.sin(jnp.arange(1, X.shape[1] + 1, dtype=X.dtype) ** 2) / radius(X, mask)
    return jnp.sin(times(X, direction[:, None])[:, 0] - matmul(column_means(X, mask), direction) + 1)


def copy_groups(
    X: Rows, rows: Int[Array, "l"], present: Bool[Array, "l"], mask: Mask = None
) -> Int[Array, "l"]:
    """Name each of `rows` by the position of its first copy among them. Padding is nobody's copy.

    Copies are equal, or a hundred times nearer than as many rows spread along a line would be. A few random
    projections stand in for the columns, and sorting by the first makes copies adjacent: O(ld + l log l).
    """
    spread = root(column_variances(X, mask))
    sketch = times(X, scattered(X.shape[1], 8, X.dtype) * reciprocal(spread)[:, None], rows)
    order = jnp.argsort(jnp.where(present, sketch[:, 0], jnp.inf))
    gaps = (jnp.diff(sketch[order], axis=0) ** 2).mean(1)
    apart = (gaps > (0.01 / present.sum()) ** 2 * (spread > 0).sum() / 3) | ~present[order[1:]]
    group = jnp.cumsum(jnp.append(0, apart))
    return jnp.zeros_like(order).at[order].set(jax.ops.segment_min(order, group, len(rows))[group])


def evenly(
    among: Bool[Array, "n"], most: int, start: Array | int = 0
) -> tuple[Int[Array, "m"], Bool[Array, "m"]]:
    """Return up to `most` evenly spaced positions where `among` is True, and which of them aren't padding."""
    (positions,) = jnp.nonzero(among, size=len(among))
    count, size = among.sum(), min(most, len(among))
    return positions[spaced(count, size, start)], jnp.arange(size) < count


def spaced(count: Array, size: int, start: Array | int = 0) -> Int[Array, "size"]:
    """Evenly spaced numbers below `count`; or all of them and then zeros, if there are too few."""
    place = jnp.arange(size)
    thinned = start + place * (count // size) + place * (count % size) // size
    return jnp.where(count > size, thinned, place * (place < count))
