"""What the methods that learn a matrix M share: scaling, and the model that holds M in the user's units."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.core.hinge_problem import MetricSolution
from jaxssl.core.stages import Stages
from jaxssl.features.scaling import Scaler, fit_scaler, scale
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import flag_not_finite


class LinearMetric(NamedTuple):
    """The distance (x − x')ᵀ·matrix·(x − x'), which is Euclidean after x ↦ components·(x − center)."""

    center: Float[Array, "d"]
    components: Float[Array, "r d"]
    matrix: Float[Array, "d d"]
    status: Int[Array, ""]


def metric_scaler(X: Float[Array, "n d"], *, standardize: bool = True) -> Scaler:
    """Without `standardize` only the origin is removed, so that objectives are in the user's units."""
    scaler = fit_scaler(X)
    return scaler if standardize else scaler._replace(factor=(scaler.factor > 0).astype(X.dtype))


def linear_metric(
    scaler: Scaler, Z: Float[Array, "n d"], M: Float[Array, "d d"], status: Int[Array, ""] | int
) -> LinearMetric:
    """Factor M, learned on the scaled rows Z. The most important components come first."""
    spread = Z.std(0)  # in these units no column's share of M is lost to rounding
    values, vectors = lapack.eigh(M * jnp.outer(spread, spread))
    lengths = jnp.sqrt(jnp.where(values > len(M) * jnp.finfo(M.dtype).eps * values[-1], values, 0))
    used = (spread > 0) & (jnp.diag(M) > 0)
    components = (fix_signs(vectors) * lengths).T[::-1] * jnp.where(used, scaler.factor / spread, 0)
    matrix = M * jnp.outer(scaler.factor, scaler.factor)
    return LinearMetric(scaler.center, components, matrix, jnp.maximum(status, flag_not_finite(M)))


def fix_signs(vectors: Float[Array, "d r"]) -> Float[Array, "d r"]:
    """Give eigenvectors the sign that points along a fixed direction, so that rounding can't flip them."""
    direction = jnp.sin(jnp.arange(1, len(vectors) + 1, dtype=vectors.dtype))
    return jnp.where(matmul(direction, vectors) < 0, -vectors, vectors)


def solved_metric(scaler: Scaler, Z: Float[Array, "n d"], solution: MetricSolution) -> LinearMetric:
    return linear_metric(scaler, Z, solution.M, solution.status)


def apply_metric(model: LinearMetric, X: Float[Array, "n d"]) -> Float[Array, "n r"]:
    return matmul(X - model.center, model.components.T)


METRIC_SCALING: Stages = {"scaler": metric_scaler, "Z": scale}
