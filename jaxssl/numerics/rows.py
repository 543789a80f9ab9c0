"""The few things that are asked of a table of rows, whether it is dense or sparse."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxssl.numerics.blocks import block_size, sum_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.sparse import SparseMatrix

Rows = Float[Array, "n d"] | SparseMatrix
_COPY_DISTANCE = 1e-3


def take(X: Rows, rows: Int[Array, "b"]) -> Float[Array, "b d"]:
    return X.dense_rows(rows) if isinstance(X, SparseMatrix) else jnp.asarray(X)[rows]


def times(X: Rows, B: Float[Array, "d m"], rows: Int[Array, "b"] | None = None) -> Float[Array, "b m"]:
    """Return `X[rows] @ B`; by default, for all rows."""
    if isinstance(X, SparseMatrix):
        return X.times(B, rows)
    return matmul(X if rows is None else take(X, rows), B)


def column_means(X: Rows, factor: Float[ArrayLike, "#d"] = 1.0) -> Float[Array, "d"]:
    """The means of the columns, each multiplied by its `factor` before it is summed."""
    if isinstance(X, SparseMatrix):
        return X.column_sums() / len(X) * factor
    return _mean_of(lambda block: block * factor, X)


def column_variances(X: Rows, factor: Float[ArrayLike, "#d"] = 1.0) -> Float[Array, "d"]:
    mean = column_means(X, factor)
    if not isinstance(X, SparseMatrix):
        return _mean_of(lambda block: (block * factor - mean) ** 2, X)
    stored, values = X.values != 0, X.values * jnp.broadcast_to(factor, mean.shape)[X.columns]
    zeros = len(X) - X.with_values(stored.astype(X.dtype)).column_sums()
    squares = X.with_values(stored * (values - mean[X.columns]) ** 2).column_sums()
    return (squares + zeros * mean**2) / len(X)


def _mean_of(function: Callable[[Array], Array], X: Float[Array, "n d"]) -> Float[Array, "d"]:
    """XLA would store all of `function(X)` before it summed it."""
    size = block_size(8 * X.shape[1])
    if len(X) <= 8 * size:
        return function(X).mean(0)
    return sum_blocks(
        lambda rows, real: matmul(real.astype(X.dtype), function(take(X, rows))), len(X), size
    ) / len(X)


def squared_distances_to(X: Rows, point: Float[Array, "d"]) -> Float[Array, "n"]:
    if not isinstance(X, SparseMatrix):
        return ((X - point) ** 2).sum(1)
    return X.with_values(X.values * (X.values - 2 * point[X.columns])).row_sums() + (point**2).sum()


def radius(X: Rows) -> Float[Array, ""]:
    """The root mean square distance of the rows from their mean; one if they all coincide."""
    total = column_variances(X).sum()
    return jnp.sqrt(jnp.where(total > 0, total, 1))


def row_keys(X: Rows) -> Float[Array, "n"]:
    """Numbers in [-1, 1] that look random but depend on a row's content alone.

    Choices made by them don't change with the order of the rows, a shift or a uniform scale.
    """
    direction = 100 * jnp.sin(jnp.arange(1, X.shape[1] + 1, dtype=X.dtype) ** 2) / radius(X)
    return jnp.sin(times(X, direction[:, None])[:, 0] - matmul(column_means(X), direction) + 1)


def copy_groups(X: Rows, rows: Int[Array, "l"], present: Bool[Array, "l"]) -> Int[Array, "l"]:
    """Name each of `rows` by the position of its first copy among them. Padding is nobody's copy.

    Copies are equal, or differ by under a thousandth of the columns' spread. A few random projections stand
    in for the columns, and sorting by the first makes copies adjacent, so this costs O(ld + l log l).
    """
    (_, d), l = X.shape, len(rows)
    spread = jnp.sqrt(column_variances(X))
    directions = jnp.sin(jnp.arange(1, 8 * d + 1, dtype=X.dtype) ** 2).reshape(d, 8)
    sketch = times(X, directions / jnp.where(spread > 0, spread, jnp.inf)[:, None], rows)
    order = jnp.argsort(jnp.where(present, sketch[:, 0], jnp.inf))
    gaps = (jnp.diff(sketch[order], axis=0) ** 2).mean(1)
    apart = (gaps > _COPY_DISTANCE**2 * (spread > 0).sum() / 2) | ~present[order[1:]]
    group = jnp.cumsum(jnp.append(0, apart))
    return jnp.zeros_like(order).at[order].set(jax.ops.segment_min(order, group, l)[group])
