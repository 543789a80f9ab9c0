"""The few things that are asked of a table of rows, whether it is dense or sparse."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.sparse import SparseMatrix

Rows = Float[Array, "n d"] | SparseMatrix


def take(X: Rows, rows: Int[Array, "b"]) -> Float[Array, "b d"]:
    return X.dense_rows(rows) if isinstance(X, SparseMatrix) else jnp.asarray(X)[rows]


def times(X: Rows, B: Float[Array, "d m"], rows: Int[Array, "b"] | None = None) -> Float[Array, "b m"]:
    """Return `X[rows] @ B`; by default, for all rows."""
    if isinstance(X, SparseMatrix):
        return X.times(B, rows)
    return matmul(X if rows is None else take(X, rows), B)


def column_means(X: Rows) -> Float[Array, "d"]:
    return X.column_sums() / len(X) if isinstance(X, SparseMatrix) else jnp.mean(X, 0)


def column_variances(X: Rows) -> Float[Array, "d"]:
    mean = column_means(X)
    if not isinstance(X, SparseMatrix):
        return jnp.mean((X - mean) ** 2, 0)
    stored = X.values != 0
    zeros = len(X) - X.with_values(stored.astype(X.dtype)).column_sums()
    squares = X.with_values(stored * (X.values - mean[X.columns]) ** 2).column_sums()
    return (squares + zeros * mean**2) / len(X)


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
