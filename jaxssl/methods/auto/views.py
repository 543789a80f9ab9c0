"""Three views of a table, and the few thousand rows that stand for it in each. Nothing here reads a label."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxssl.features.scaling import Scaler, fit_scaler
from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import block_size, map_blocks, sum_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul, reciprocal, scattered
from jaxssl.numerics.rows import Mask, Rows, column_means, row_keys, spaced, take
from jaxssl.numerics.sparse import SparseMatrix

N_VIEWS, STANDARDIZED, WHITENED = 3, 1, 2
"""The positions of those views. The first has the columns as given."""
MAX_COLUMNS = 128
MAX_LANDMARKS = 2560
_POWER_STEPS = 4
_LLOYD_STEPS = 2
_AXES_AT_ONCE = 16
_MANHATTAN_ROWS = 256
_WHITENING_NEIGHBORS = 5
_WHITENING_SHRINKAGE = 0.1
_TIE = 1e-6


class View(NamedTuple):
    """The maps x ↦ scale(x)·projection, stacked, and the distance to use after each."""

    scaler: Scaler
    projection: Float[Array, "views d q"] | Float[Array, "views m q"]
    manhattan: Bool[Array, "views"]
    span: tuple[Array, Array, Array] | None = None
    """The arrays of m sparse rows. If given, each axis is a sum of these rows, which is far smaller than d
    numbers, and `projection` holds the weights of that sum."""


class Sample(NamedTuple):
    """Up to `MAX_LANDMARKS` rows, in an order that depends on their content alone, padding last."""

    rows: Int[Array, "m"]
    real: Bool[Array, "m"]
    distinct: Bool[Array, "m"]
    """Real, and no copy of an earlier row. Copies would otherwise be each other's only neighbors."""
    views: View
    coordinates: Float[Array, "views m q"]
    centers: Float[Array, "views m q"] | None
    """In a longer table, k-means centers that start from these rows stand in for them in the graph."""
    limits: Float[Array, "2 d"]
    """Each column's least and greatest value."""
    variety: Float[Array, "d"]
    """The share of rows that differ from the column's more common limit."""
    keys: Float[Array, "n"]
    """For every row of the table, a number that looks random but depends on its content alone."""
    width: Float[Array, ""]
    """How many of the q coordinates count. Constant columns don't, so that padding changes no result."""


@jit
def survey(X: Rows, mask: Mask = None) -> Sample:
    """Draw the sample and fit the views. Each centers the rows, at radius one, in at most `MAX_COLUMNS`."""
    n = len(X)
    is_real = jnp.ones(n, bool) if mask is None else jnp.asarray(mask)
    m = min(max(n, MAX_COLUMNS), MAX_LANDMARKS)
    count, keys = is_real.sum(), row_keys(X, mask)
    rows, real = jnp.argsort(jnp.where(is_real, keys, jnp.inf))[spaced(count, m)], jnp.arange(m) < count

    limits, variety = _limits(X, is_real)
    scaler = fit_scaler(X, mask, standardize=True)
    standardized = scaler.factor
    center = column_means(X, mask) if isinstance(X, SparseMatrix) else scaler.center
    given = jnp.full_like(standardized, reciprocal(reciprocal(standardized).max()))
    # A rare category has a tiny variance. Measured among the rows that have it, it is not blown up.
    factors = jnp.stack([given, standardized * jnp.sqrt(jnp.minimum(2 * variety, 1)), standardized])
    scalers = Scaler(jnp.broadcast_to(center, factors.shape), factors)
    views = _fit_axes(_keep_rows(X, rows, real), real, scalers)

    Z = project(views, X, rows)
    width = jnp.clip((standardized > 0).sum(), 1, MAX_COLUMNS).astype(Z.dtype)
    whitener, distinct = _whiten_among_neighbors(Z[WHITENED] / radius(Z[WHITENED], real), real, width)
    turns = jnp.stack([jnp.eye(len(whitener), dtype=Z.dtype)] * 2 + [whitener])
    turns /= jax.vmap(radius, (0, None))(matmul(Z, turns), real)[:, None, None]
    views, Z = views._replace(projection=matmul(views.projection, turns)), matmul(Z, turns)
    centers = _k_means(views, X, is_real, Z, distinct) if n > m else None
    return Sample(rows, real, distinct, views, Z, centers, limits, variety, keys, width)


def project(views: View, X: Rows, rows: Int[Array, "b"]) -> Float[Array, "views b q"]:
    def in_view(view: tuple[Scaler, Array]) -> Array:
        if views.span is None:
            return scaled_times(X, rows, *view)
        return _times_sums(X, rows, SparseMatrix(*views.span, X.shape[1]), *view)

    return jax.lax.map(in_view, (views.scaler, views.projection))


def distances(
    A: Float[Array, "n q"], B: Float[Array, "m q"], manhattan: Bool[ArrayLike, ""] = False
) -> Float[Array, "n m"]:
    """Return Manhattan or Euclidean distances between rows that are centered, with a radius near one."""

    def euclidean() -> Array:
        squared = squared_distances(A, B)
        return jnp.sqrt(jnp.where(squared > 256 * jnp.finfo(A.dtype).eps, squared, 0))

    def by_column() -> Array:
        return map_blocks(lambda rows: jnp.abs(A[rows, None] - B).sum(2), len(A), _MANHATTAN_ROWS)

    return euclidean() if manhattan is False else jax.lax.cond(manhattan, by_column, euclidean)


def neighborhood(D: Float[Array, "n m"], k: Int[ArrayLike, ""], most: int) -> Float[Array, "n 1"]:
    """The distance within which each row has k + 1 points, and all that tie with the last; k ≤ `most`."""
    nearest = -jax.lax.top_k(-D.astype(jnp.float32), min(most + 1, D.shape[1]))[0]
    counted = (jnp.arange(nearest.shape[1]) <= k) & jnp.isfinite(nearest)
    return nearest.max(1, keepdims=True, where=counted, initial=0).astype(D.dtype) * (1 + _TIE)


def mean_over(A: Float[Array, "m k"], real: Bool[Array, "m"]) -> Float[Array, "k"]:
    return matmul(real.astype(A.dtype), A) / real.sum()


def variance_over(A: Float[Array, "m k"], real: Bool[Array, "m"]) -> Float[Array, ""]:
    """The sum of the columns' variances among the `real` rows."""
    return mean_over((A - mean_over(A, real)) ** 2, real).sum()


def radius(Z: Float[Array, "m q"], real: Bool[Array, "m"]) -> Float[Array, ""]:
    variance = variance_over(Z, real)
    return jnp.sqrt(jnp.where(variance > 0, variance, 1))


def inverse_root(
    scatter: Float[Array, "q q"], shrinkage: Float[ArrayLike, ""], width: Array
) -> Float[Array, "q q"]:
    """Return (S/s + shrinkage·I)^-½, with s the mean of the diagonal of S."""
    values, vectors = lapack.eigh(scatter)
    return matmul(vectors * jax.lax.rsqrt(relative(values, width) + shrinkage), vectors.T)


def relative(values: Float[Array, "q"], width: Array) -> Float[Array, "q"]:
    """Divide variances by their mean over `width` axes. If that is only rounding, they come out near zero."""
    values = jnp.maximum(values, 0)
    return width * values / (values.sum() + 1e3 * jnp.finfo(values.dtype).eps)


def _limits(X: Rows, mask: Array) -> tuple[Float[Array, "2 d"], Float[Array, "d"]]:
    if isinstance(X, SparseMatrix):
        d, stored = X.shape[1], mask[X.entry_rows] & (X.values != 0)
        columns = jnp.where(stored, X.columns, d)
        zeros = mask.sum() - jax.ops.segment_sum(stored.astype(int), columns, d)
        low, high = jax.ops.segment_min(X.values, columns, d), jax.ops.segment_max(X.values, columns, d)
        limits = jnp.where(
            zeros > 0, jnp.stack([jnp.minimum(low, 0), jnp.maximum(high, 0)]), jnp.stack([low, high])
        )
        at_limit = jax.ops.segment_sum((limits[:, X.columns] == X.values).T.astype(int), columns, d).T
        at_limit += zeros * (limits == 0)
    else:
        real = mask[:, None]
        limits = jnp.stack([X.min(0, where=real, initial=jnp.inf), X.max(0, where=real, initial=-jnp.inf)])
        at_limit = jnp.stack([(real & (limit == X)).sum(0, dtype=jnp.int32) for limit in limits])
    return limits, ((mask.sum() - at_limit.max(0)) / mask.sum()).astype(limits.dtype)


def _keep_rows(X: Rows, rows: Array, real: Array) -> Rows:
    """Return X[rows], sparse if X is, with room for rows four times as full as the average."""
    if not isinstance(X, SparseMatrix):
        return take(X, rows)
    room = min(len(X.values), 4 * len(X.values) * len(rows) // len(X))
    pointers = jnp.minimum(jnp.cumsum(jnp.append(0, real * jnp.diff(X.pointers)[rows])), room)
    entries = jnp.arange(room)
    row = SparseMatrix(pointers, entries, entries, X.n_columns).entry_rows
    source = X.pointers[rows[row]] + entries - pointers[row]
    values = jnp.where(entries < pointers[-1], X.values[source], 0)
    return SparseMatrix(pointers, X.columns[source], values, X.n_columns)


def _fit_axes(sample: Rows, real: Array, scalers: Scaler) -> View:
    """Keep the columns of a narrow table, to be compared one by one. A wide one gets its principal axes."""
    d = sample.shape[1]
    if d <= MAX_COLUMNS:
        return View(scalers, jnp.stack([jnp.eye(d, dtype=sample.dtype)] * 3), jnp.arange(3) == STANDARDIZED)
    weights = jax.lax.map(lambda scaler: _principal_weights(sample, real, scaler), scalers)
    if isinstance(sample, SparseMatrix) and d * MAX_COLUMNS > len(sample.values):
        return View(scalers, weights, jnp.zeros(3, bool), (sample.pointers, sample.columns, sample.values))
    return View(
        scalers, jax.lax.map(lambda view: sums_of_rows(sample, *view), (scalers, weights)), jnp.zeros(3, bool)
    )


def _principal_weights(sample: Rows, real: Array, scaler: Scaler) -> Float[Array, "m q"]:
    """The leading axes as sums of rows, by subspace iteration (Halko, Martinsson and Tropp 2011).

    Among axes of equal variance the fixed start decides which are kept, and in what order; rounding doesn't.
    """
    rows, eps = jnp.arange(len(sample)), jnp.finfo(sample.dtype).eps
    ramp = jnp.arange(1, MAX_COLUMNS + 1, dtype=sample.dtype)
    start = real[:, None] * scattered(len(rows), MAX_COLUMNS, sample.dtype)

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        basis = real[:, None] * lapack.qr(state[1])[0]
        return basis, real[:, None] * _times_sums(sample, rows, sample, scaler, basis)

    basis, image = jax.lax.fori_loop(0, _POWER_STEPS, step, (start, start))
    inside = matmul(basis.T, image)
    variances, directions = lapack.eigh(inside * (1 + eps**0.5 * jnp.diag(ramp)))
    kept = variances > eps ** (2 / 3) * variances[-1]  # beyond the table's rank there is only rounding
    return matmul(basis, directions * kept * jax.lax.rsqrt(jnp.where(kept, variances, 1)))


def scaled_times(X: Rows, rows: Array, scaler: Scaler, B: Float[Array, "d k"]) -> Float[Array, "b k"]:
    if isinstance(X, SparseMatrix):
        return X.times(scaler.factor[:, None] * B, rows) - matmul(scaler.center * scaler.factor, B)
    return matmul((take(X, rows) - scaler.center) * scaler.factor, B)


def sums_of_rows(sample: Rows, scaler: Scaler, weights: Float[Array, "m k"]) -> Float[Array, "d k"]:
    """Return scale(sample)ᵀ·weights."""
    if not isinstance(sample, SparseMatrix):
        return matmul(weights.T, (sample - scaler.center) * scaler.factor).T
    terms = sample.values[:, None] * weights[sample.entry_rows]
    sums = jax.ops.segment_sum(terms, sample.columns, sample.n_columns)
    return scaler.factor[:, None] * (sums - jnp.outer(scaler.center, weights.sum(0)))


def _times_sums(X: Rows, rows: Array, sample: Rows, scaler: Scaler, weights: Array) -> Float[Array, "b q"]:
    """Return scale(X[rows])·scale(sample)ᵀ·weights. A sparse sample's axes are formed a few at a time."""

    def product(weights: Array) -> Array:
        return scaled_times(X, rows, scaler, sums_of_rows(sample, scaler, weights))

    if not isinstance(sample, SparseMatrix):
        return product(weights)
    parts = jax.lax.map(product, weights.reshape(len(weights), -1, _AXES_AT_ONCE).swapaxes(0, 1))
    return parts.swapaxes(0, 1).reshape(len(rows), -1)


def _whiten_among_neighbors(
    Z: Array, real: Array, width: Array
) -> tuple[Float[Array, "q q"], Bool[Array, "m"]]:
    """RS3ML's unlabeled term: directions in which neighbors differ count for less. Also finds the copies."""
    D = distances(Z, Z)
    distinct = real & ~jnp.tril(D == 0, -1).any(1)
    D = jnp.where(distinct, D, jnp.inf)
    links = ((neighborhood(D, _WHITENING_NEIGHBORS, _WHITENING_NEIGHBORS) >= D) & distinct[:, None]).astype(
        Z.dtype
    )
    links /= jnp.maximum(links.sum(1, keepdims=True), 1) * distinct.sum()
    across = matmul(Z.T, matmul(links, Z))
    scatter = matmul(Z.T * (links.sum(0) + links.sum(1)), Z) - across - across.T
    return inverse_root(scatter, _WHITENING_SHRINKAGE, width), distinct


def _k_means(views: View, X: Rows, mask: Array, start: Array, distinct: Array) -> Float[Array, "views m q"]:
    """Centers average away the noise of single rows, so every row has its say. Costs O(nq(d + m))."""
    m = len(distinct)

    def move(_: Array, centers: Array) -> Array:
        def totals(rows: Array, inside: Array) -> tuple[Array, Array]:
            Z = project(views, X, rows)
            D = jnp.where(distinct, squared_distances(Z[STANDARDIZED], centers[STANDARDIZED]), jnp.inf)
            nearest = jnp.where(inside & mask[rows], D.argmin(1), m)
            sums = jnp.zeros_like(centers).at[:, nearest].add(Z, mode="drop")
            return sums, jnp.zeros((m, 1), Z.dtype).at[nearest].add(1, mode="drop")

        sums, counts = sum_blocks(totals, len(X), rows_at_once(X, m))
        return jnp.where(counts > 0, sums / jnp.maximum(counts, 1), centers)

    return jax.lax.fori_loop(0, _LLOYD_STEPS, move, start)


def rows_at_once(X: Rows, width: int) -> int:
    """How many rows to project and compare with `width` points at a time."""
    return block_size(width if isinstance(X, SparseMatrix) else max(width, X.shape[1]))
