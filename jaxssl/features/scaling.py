"""Removing the origin and the units of a table."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import reciprocal, root
from jaxssl.numerics.rows import Mask, Rows, cleared, column_densities, column_means, column_variances
from jaxssl.numerics.sparse import SparseMatrix

Standardize = Literal["auto", True, False]
_LEAST_DENSITY = 0.1


class Scaler(NamedTuple):
    """The map x ↦ (x − center)·factor, which `fit_scaler` makes and `scale` applies.

    Attributes:
        center: What is taken from each column.
        factor: What each column is then multiplied by.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Scaler, scale
    >>> scale(Scaler(jnp.ones(2), jnp.full(2, 0.5)), jnp.array([[3.0, 5.0]])).tolist()
    [[1.0, 2.0]]
    """

    center: Float[Array, "d"]
    factor: Float[Array, "d"]


@jit
def fit_scaler(X: Rows, mask: Mask = None, *, standardize: Standardize = "auto") -> Scaler:
    """Find the center of each column, and the factor that removes its unit.

    Sparse rows are not centered, so that they stay sparse; the other building blocks don't depend on the
    origin. Standardizing gives a constant column the factor zero, since its unit can't be known.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        mask: True on the real rows. The others are padding, and change no result.
        standardize: True gives every column variance one, and False gives the columns a mean variance of one.
            "auto" is like True, but a column in which a share p < 10% is not zero gets the variance p/10%.
            Otherwise the rarest words or pixels would decide every distance.

    >>> import jax.numpy as jnp
    >>> from jaxssl import fit_scaler
    >>> fit_scaler(jnp.array([[0.0, 5.0], [4.0, 5.0]])).factor
    Array([0.5, 0. ], dtype=float32)
    """
    X = cleared(X if isinstance(X, SparseMatrix) else X.astype(jnp.result_type(X, float)), mask)
    # Measured in units of each column's largest value, no square overflows or vanishes.
    if isinstance(X, SparseMatrix):
        largest = jnp.zeros(X.shape[1], X.dtype).at[X.columns].max(jnp.abs(X.values))
    else:
        largest = jnp.maximum(X.max(0), -X.min(0))
    largest = jax.lax.stop_gradient(largest)
    unit = reciprocal(largest)
    mean, spread = column_means(X, mask, unit), root(column_variances(X, mask, unit))
    spread = jnp.where(spread > 64 * jnp.finfo(X.dtype).eps, spread * largest, 0)
    if not standardize:
        overall = spread.max() * root(jnp.mean((spread * reciprocal(spread.max())) ** 2))
        spread = jnp.full_like(spread, overall)
    factor = reciprocal(spread)
    if standardize == "auto":
        factor *= jnp.sqrt(jnp.minimum(column_densities(X, mask) / _LEAST_DENSITY, 1))
    return Scaler(jnp.zeros_like(mean) if isinstance(X, SparseMatrix) else mean * largest, factor)


@jit
def scale(scaler: Scaler, X: Rows, mask: Mask = None) -> Any:
    """Apply a scaler to rows, which come back dense or sparse as they were.

    Args:
        scaler: From `fit_scaler`. For sparse rows its center must be zero.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        mask: True on the real rows. The others may hold anything, and come back as zeros.

    >>> import jax.numpy as jnp
    >>> from jaxssl import fit_scaler, scale
    >>> X = jnp.array([[0.0, 5.0], [4.0, 5.0]])
    >>> scale(fit_scaler(X), X).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """
    if isinstance(X, SparseMatrix):
        return cleared(X.with_values(X.values * scaler.factor[X.columns]), mask)
    return cleared(X - scaler.center, mask) * scaler.factor
