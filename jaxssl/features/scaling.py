"""Removing the origin and the units of a table."""

import functools
from typing import NamedTuple, overload

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.numerics.rows import Rows, column_means, column_variances
from jaxssl.numerics.sparse import SparseMatrix


class Scaler(NamedTuple):
    """The map x ↦ (x − center)·factor."""

    center: Float[Array, "d"]
    factor: Float[Array, "d"]


@functools.partial(jax.jit, static_argnames=("standardize",))
def fit_scaler(X: Rows, *, standardize: bool = True) -> Scaler:
    """Give every column variance one or, without `standardize`, give the columns a mean variance of one.

    Standardizing gives a constant column the factor zero, since its units can't be known. Sparse rows are
    not centered, so that they stay sparse; the other building blocks don't depend on the origin.

    >>> fit_scaler(jnp.array([[0.0, 5.0], [4.0, 5.0]])).factor
    Array([0.5, 0. ], dtype=float32)
    """
    X = X if isinstance(X, SparseMatrix) else X.astype(jnp.result_type(X, float))
    # Measured in units of each column's largest value, no square overflows or vanishes.
    if isinstance(X, SparseMatrix):
        largest = jnp.zeros(X.shape[1], X.dtype).at[X.columns].max(jnp.abs(X.values))
    else:
        largest = jnp.maximum(X.max(0), -X.min(0))
    unit = _reciprocal(largest)
    mean, spread = column_means(X, unit), jnp.sqrt(column_variances(X, unit))
    spread = jnp.where(spread > 64 * jnp.finfo(X.dtype).eps, spread * largest, 0)
    if not standardize:
        overall = spread.max() * jnp.sqrt(jnp.mean((spread * _reciprocal(spread.max())) ** 2))
        spread = jnp.full_like(spread, overall)
    return Scaler(
        jnp.zeros_like(mean) if isinstance(X, SparseMatrix) else mean * largest, _reciprocal(spread)
    )


@overload
def scale(scaler: Scaler, X: Float[Array, "n d"]) -> Float[Array, "n d"]: ...
@overload
def scale(scaler: Scaler, X: SparseMatrix) -> SparseMatrix: ...
def scale(scaler: Scaler, X: Rows) -> Rows:
    """Apply `scaler` to the rows. For sparse rows its center must be zero."""
    if isinstance(X, SparseMatrix):
        return X.with_values(X.values * scaler.factor[X.columns])
    return (X - scaler.center) * scaler.factor


def _reciprocal(x: Array) -> Array:
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)
