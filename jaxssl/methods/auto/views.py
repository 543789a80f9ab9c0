"""Three views of a table: its columns as given, standardized, and whitened among neighbors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxssl.features.scaling import Scaler, fit_scaler, scale
from jaxssl.graphs.scatter import neighbor_scatter
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import radius

STANDARDIZED = 1
"""The position of that view."""
MAX_COLUMNS = 128
_POWER_STEPS = 4
_MANHATTAN_ROWS = 256
_WHITENING_NEIGHBORS = 5
_WHITENING_SHRINKAGE = 0.1


class View(NamedTuple):
    """The map x ↦ scale(x)·projection, and the distance to use after it."""

    scaler: Scaler
    projection: Float[Array, "d q"]
    manhattan: Bool[Array, ""]


@jit
def fit_views(X: Float[Array, "m d"]) -> View:
    """Return the three views, stacked. Each centers the rows, at radius one, in at most `MAX_COLUMNS`.

    Standardized columns are compared one by one, by Manhattan distance, unless principal axes replaced them.
    """
    scalers = jax.tree.map(lambda *parts: jnp.stack(parts), fit_scaler(X, standardize=False), fit_scaler(X))
    narrow = X.shape[1] <= MAX_COLUMNS
    if narrow:
        axes = jnp.stack([jnp.eye(X.shape[1], dtype=X.dtype)] * 2)
    else:
        axes = jax.lax.map(lambda scaler: _principal_axes(scale(scaler, X)), scalers)

    sources = jnp.array([0, STANDARDIZED, STANDARDIZED])
    scalers, axes = jax.tree.map(lambda a: a[sources], (scalers, axes))
    views = View(scalers, axes, (sources == STANDARDIZED) & narrow)
    Z = project_all(views, X)
    # This is the unlabeled term of RS3ML: directions in which neighbors differ should count for less.
    scatter = neighbor_scatter(
        Z[STANDARDIZED], n_neighbors=_WHITENING_NEIGHBORS, use_similarity=False, use_density=False
    )
    whitener = inverse_root(scatter, _WHITENING_SHRINKAGE)
    radii = jax.vmap(radius)(Z.at[-1].set(matmul(Z[-1], whitener)))
    projections = views.projection.at[-1].set(matmul(views.projection[-1], whitener))
    return views._replace(projection=projections / radii[:, None, None])


def project_all(views: View, X: Float[Array, "n d"]) -> Float[Array, "views n q"]:
    return jax.vmap(lambda view: matmul(scale(view.scaler, X), view.projection))(views)


def distances(
    A: Float[Array, "n q"], B: Float[Array, "m q"], manhattan: Bool[ArrayLike, ""]
) -> Float[Array, "n m"]:
    """Return Manhattan or Euclidean distances between rows that are centered, with a radius near one."""

    def euclidean() -> Array:
        squared = squared_distances(A, B)
        return jnp.sqrt(jnp.where(squared > 256 * jnp.finfo(A.dtype).eps, squared, 0))

    def by_column() -> Array:
        return jax.lax.map(lambda row: jnp.abs(row - B).sum(1), A, batch_size=_MANHATTAN_ROWS)

    return jax.lax.cond(manhattan, by_column, euclidean)


def inverse_root(scatter: Float[Array, "q q"], shrinkage: float) -> Float[Array, "q q"]:
    """Return (S/s + shrinkage·I)^-½, with s the mean of the diagonal of S."""
    values, vectors = lapack.eigh(scatter)
    return matmul(vectors * jax.lax.rsqrt(relative(values) + shrinkage), vectors.T)


def relative(values: Float[Array, "q"]) -> Float[Array, "q"]:
    """Divide variances by their mean. If that is only rounding, they come out near zero."""
    values = jnp.maximum(values, 0)
    return values / (values.mean() + 1e3 * jnp.finfo(values.dtype).eps / len(values))


def _principal_axes(Z: Float[Array, "m d"]) -> Float[Array, "d q"]:
    """Subspace iteration (Halko, Martinsson and Tropp 2011), which needs no d×d matrix."""
    start = jax.random.uniform(jax.random.key(0), (Z.shape[1], MAX_COLUMNS), jnp.float32, -1, 1).astype(
        Z.dtype
    )
    basis = jax.lax.fori_loop(0, _POWER_STEPS, lambda _, Q: lapack.qr(matmul(matmul(Z, Q).T, Z).T)[0], start)
    inside = matmul(Z, basis)
    return matmul(basis, lapack.eigh(matmul(inside.T, inside))[1])
