"""The second round: two metrics learned from soft labels, with an exponential kernel in each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.methods.auto.bases import center, whiten
from jaxssl.methods.auto.members import fit_members
from jaxssl.methods.auto.views import distances, inverse_root, relative
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import radius

_LABELED_SHARE = 0.2
_RIDGE = 0.05


class MetricFit(NamedTuple):
    """Scores are exp(−distance(z·transform, centers)/width)·coef + intercept."""

    transform: Float[Array, "q q"]
    manhattan: Bool[Array, ""]
    centers: Float[Array, "r q"]
    width: Float[Array, ""]
    coef: Float[Array, "r c"]
    intercept: Float[Array, "c"]


def fit_metrics(
    Z: Float[Array, "m+l q"],
    soft: Float[Array, "m c"],
    targets: Float[Array, "l c"],
    weights: Float[Array, "l"],
    centers: Bool[Array, "r"],
) -> tuple[MetricFit, Float[Array, "2 m+l c"]]:
    """Learn both metrics and fit the labels in each. Returns the fits, stacked, and their scores on `Z`."""
    m = len(soft)
    given = weights[:, None] * targets / weights.sum()
    transforms = _transforms(Z, jnp.concatenate([(1 - _LABELED_SHARE) * soft / m, _LABELED_SHARE * given]))

    def fit(metric: tuple[Array, Array]) -> tuple[MetricFit, Array]:
        transform, manhattan = metric
        transform /= radius(matmul(Z, transform))
        moved = matmul(Z, transform)
        points = moved[m : m + len(centers)]
        D = distances(moved, points, manhattan)
        width = D[:m].mean(where=centers) + jnp.finfo(D.dtype).eps
        K = jnp.exp(-D / width)
        differences = center(jnp.eye(len(centers), dtype=K.dtype), centers)
        gram = matmul(differences, matmul(K[m : m + len(centers)], differences))
        to_features = whiten(differences, gram, centers)
        member = fit_members(matmul(K, to_features), targets, weights, jnp.array([_RIDGE], K.dtype))
        coef, intercept = matmul(to_features, member.coef[0]), member.intercept[0]
        return MetricFit(transform, manhattan, points, width, coef, intercept), matmul(K, coef) + intercept

    return jax.lax.map(fit, (transforms, jnp.array([False, True])))


def metric_scores(fit: MetricFit, Z: Float[Array, "n q"]) -> Float[Array, "n c"]:
    D = distances(matmul(Z, fit.transform), fit.centers, fit.manhattan)
    return matmul(jnp.exp(-D / fit.width), fit.coef) + fit.intercept


def _transforms(Z: Float[Array, "n q"], membership: Float[Array, "n c"]) -> Float[Array, "2 q q"]:
    """Fisher's criterion, shrunk: over all directions, and column by column. `membership` sums to one."""
    shares, mass = membership.sum(0), membership.sum(1)
    Z = Z - matmul(mass, Z)
    means = matmul(membership.T, Z) / shares[:, None]
    total, between = matmul(Z.T * mass, Z), matmul(means.T * shares, means)
    within = total - between

    whitener = inverse_root(within, 0.03 + Z.shape[1] / len(Z))
    separations, directions = lapack.eigh(matmul(whitener, matmul(between, whitener)))
    discriminant = matmul(whitener, directions * jnp.sqrt(relative(separations) + 0.3))
    noise = jnp.diag(within) + 0.05 * jnp.diag(total) + jnp.finfo(Z.dtype).eps
    return jnp.stack([discriminant, jnp.diag(relative(jnp.diag(between) / noise) + 0.1)])
