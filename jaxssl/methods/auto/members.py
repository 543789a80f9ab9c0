"""A member is a ridge fit on the labeled rows. Members are weighed by their evidence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.calibration import log_likelihoods
from jaxssl.methods.auto.folds import Folds
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.path import path_solution, ridge_path

_SHARPNESS = 2.1


class Member(NamedTuple):
    """Scores are features·coef + intercept. Their variances over the sample sum to one."""

    coef: Float[Array, "r c"]
    intercept: Float[Array, "c"]
    labeled_scores: Float[Array, "l c"]
    marginal: Float[Array, ""]
    """The log marginal likelihood as a Gaussian process, over the root of the number of targets."""


def fit_members(
    features: Float[Array, "m+l r"],
    targets: Float[Array, "l c"],
    weights: Float[Array, "l"],
    ridges: Float[Array, "k"],
) -> Member:
    """Minimize Σ w_i ‖y_i − φ_i β − b‖² + ridge·‖β‖² for each of the `ridges`, from one factorization."""
    (l, c), count = targets.shape, weights.sum()
    origin, mean = matmul(weights, features[-l:]) / count, matmul(weights, targets) / count
    labeled, centered = features[-l:] - origin, targets - mean
    path = ridge_path(labeled, Labels(jnp.arange(l), centered, weights))

    def member(ridge: Array) -> Member:
        coef = path_solution(path, 1 / ridge).coef
        scores = matmul(features - origin, coef)
        misfit = matmul(weights, centered * (centered - scores[-l:])).sum()
        marginal = -((count - 1) * jnp.log(misfit) + jnp.log1p(path.values / ridge).sum()) / 2
        unit = reciprocal_spread(scores[:-l])
        return Member(
            unit * coef,
            -unit * matmul(origin, coef),
            unit * scores[-l:],
            marginal * jnp.sqrt((c - 1) / count),
        )

    return jax.vmap(member)(ridges)


def reciprocal_spread(scores: Float[Array, "m c"]) -> Float[Array, ""]:
    return jax.lax.rsqrt(scores.var(0).sum() + jnp.finfo(scores.dtype).eps)


def held_out_evidence(scores: Float[Array, "runs k rows c"], folds: Folds) -> Float[Array, "runs k"]:
    """How well k members predict labels that they did not see. Each run asks only the labels that it has.

    Dividing the log-likelihood by the root of their number keeps more members in play than Bayes's rule.
    """
    by_slope = jax.vmap(lambda member: log_likelihoods(folds.held_out(member), folds), 1, 1)(scores)
    return _SHARPNESS * jax.nn.logsumexp(by_slope, 2) / jnp.sqrt(folds.weights.sum(1, keepdims=True))
