"""Removing the origin and the units of a table."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import reciprocal, root
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import (
    Mask,
    Rows,
    cleared,
    column_densities,
    column_means,
    column_variances,
    count,
    squared_distances_to,
)
from jaxssl.numerics.sparse import SparseMatrix

Standardize = Literal["auto", True, False]
_LEAST_DENSITY = 0.1
_LEAST_WORDS = 100
_LEAST_COMPONENTS = 8  # fewer columns could be in order by chance
_LONE_WORD = 0.6  # the weight of a word that is in one document only, and so can join none


@brief
class Scaler(NamedTuple):
    """The map x ↦ (x − center)·factor, which `fit_scaler` makes and `scale` applies.

    Attributes:
        center: What is taken from each column.
        factor: What each column is then multiplied by.
        unit_rows: Whether each row is then scaled to length one, as documents are. None means no.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Scaler, scale
    >>> scale(Scaler(jnp.ones(2), jnp.full(2, 0.5)), jnp.array([[3.0, 5.0]])).tolist()
    [[1.0, 2.0]]
    """

    center: Float[Array, "d"]
    factor: Float[Array, "d"]
    unit_rows: Bool[Array, ""] | None = None


@jit
def fit_scaler(
    X: Rows, mask: Mask = None, *, standardize: Standardize = True, components: bool = True
) -> Scaler:
    """Find the center of each column, and the factor that removes its unit.

    Sparse rows are not centered, so that they stay sparse; the other building blocks don't depend on the
    origin. Standardizing gives a constant column the factor zero, since its unit can't be known.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        mask: True on the real rows. The others are padding, and change no result.
        standardize: True gives every column variance one, and False gives the columns a mean variance of one.
            "auto" is like True, but keeps the rarest words or pixels from deciding every distance: a column
            in which a share p < 10% is not zero gets the variance p/10%. And it reads 100 or more columns
            that are mostly zero as documents: each column is weighted by its rarity, and each row scaled to
            length one. Principal components, and TF-IDF rows of length one, keep their relative scales.
        components: Whether "auto" looks for principal components.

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
        real = True if mask is None else mask[:, None]
        low, high = X.min(0, where=real, initial=jnp.inf), X.max(0, where=real, initial=-jnp.inf)
        largest = jnp.maximum(high, -low)
    largest = jax.lax.stop_gradient(largest)
    unit = reciprocal(largest)
    mean, spread = column_means(X, mask, unit), root(column_variances(X, mask, unit))
    # A column is constant if it varies by no more than rounding. Its range tells that most exactly.
    extent = spread / 2 if isinstance(X, SparseMatrix) else high * unit - low * unit
    spread = jnp.where(extent > 32 * jnp.finfo(X.dtype).eps, spread * largest, 0)
    if not standardize:
        overall = spread.max() * root(jnp.mean((spread * reciprocal(spread.max())) ** 2))
        spread = jnp.full_like(spread, overall)
    scaler = Scaler(
        jnp.zeros_like(mean) if isinstance(X, SparseMatrix) else mean * largest, reciprocal(spread)
    )
    if standardize != "auto":
        return scaler
    density = column_densities(X, mask)
    factor = scaler.factor * jnp.sqrt(jnp.minimum(density / _LEAST_DENSITY, 1))
    if components and X.shape[1] >= _LEAST_COMPONENTS and not isinstance(X, SparseMatrix):
        standardized = cleared(X - scaler.center, mask) * scaler.factor
        factor = jnp.where(_are_components(standardized, spread, mask), _component_factors(spread), factor)
    if X.shape[1] < _LEAST_WORDS:
        return scaler._replace(factor=factor)
    # A table of measurements and one-hot categories is mostly zero too, but its full columns hold more of it.
    counts = (density.mean() < _LEAST_DENSITY) & (density.sum(where=density > 0.9) < density.sum() / 4)
    sizes = root(((spread * unit) ** 2 + mean**2) * reciprocal(density)) * largest
    # TF-IDF has weighted its words already, and a second weighting would let the rarest decide.
    weighted = (density.mean() < 0.5) & _have_length_one(X)
    alone = density * count(X, mask) < 1.5
    words = jnp.where(
        weighted, jnp.where(alone, _LONE_WORD, 1), _word_weights(density, count(X, mask), sizes)
    )
    documents = counts | weighted
    return Scaler(scaler.center * ~documents, jnp.where(documents, words, factor), documents)


def _are_components(Z: Float[Array, "n d"], spread: Float[Array, "d"], mask: Mask) -> Bool[Array, ""]:
    """Whether the columns are uncorrelated and in order of falling spread, as principal components are.

    Both tests are loose, since the rows may be only some of those that the components were found on.
    """
    n = count(Z, mask)
    correlations = (Z[:, 1:] * Z[:, :-1]).sum(0) / n
    uncorrelated = (correlations**2).mean() < 0.02 + 3 / n
    varies = spread > 0
    # The first column is left out, since an SVD without centering spends it on the mean.
    rises = spread[2:] > 1.15 * jax.lax.cummin(spread[1:-1])
    falls = spread[1] > 1.2 * spread.min(where=varies, initial=jnp.inf)
    return uncorrelated & falls & (10 * rises.sum() < varies.sum()) & (varies.sum() >= _LEAST_COMPONENTS)


def _component_factors(spread: Float[Array, "d"]) -> Float[Array, "d"]:
    """Keep the components' relative spreads, up to twice the fifth one's, at a mean variance of one.

    Components of columns in mixed units begin with a few huge ones, which would hide all the others.
    """
    limit = jnp.maximum(spread, 2 * spread[4])
    return (spread > 0) * reciprocal(limit * root(((spread * reciprocal(limit)) ** 2).mean()))


def _have_length_one(X: Rows) -> Bool[Array, ""]:
    """Whether all rows do, apart from empty ones."""
    squared = squared_distances_to(X, jnp.zeros(X.shape[1], X.dtype))
    return ((jnp.abs(squared - 1) < 1e-2) | (squared == 0)).all()


def _word_weights(density: Array, n: Array | int, sizes: Array) -> Float[Array, "d"]:
    """Inverse document frequencies, lowered for words too rare to join documents.

    `sizes` holds each column's typical entry. One far above the others' is in another unit, and is cut down.
    """
    rarity, documents = 1 - jnp.log(jnp.maximum(density, 1 / n)), n * density
    usual = jnp.nanmedian(jnp.where(sizes > 0, sizes, jnp.nan))
    return rarity * jnp.maximum(documents - 1, 0) / (documents + 2) / jnp.maximum(usual, sizes / 5)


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
    require_columns(X, len(scaler.factor))
    if isinstance(X, SparseMatrix):
        Z: Any = cleared(X.with_values(X.values * scaler.factor[X.columns]), mask)
        return Z.with_values(Z.values * _row_factors(scaler, Z)[Z.entry_rows])
    Z = cleared(X - scaler.center, mask) * scaler.factor
    return Z if scaler.unit_rows is None else Z * _row_factors(scaler, Z)[:, None]


def require_columns(X: Rows, count: int) -> None:
    if X.shape[-1] != count:  # a single column would be broadcast
        raise ValueError(f"X has {X.shape[-1]} columns, but the fit had {count}.")


def _row_factors(scaler: Scaler, Z: Rows) -> Float[Array, "n"]:
    lengths = root(squared_distances_to(Z, jnp.zeros_like(scaler.factor)))
    return jnp.where(False if scaler.unit_rows is None else scaler.unit_rows, reciprocal(lengths), 1)
