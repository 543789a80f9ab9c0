"""The two rounds: members on fixed kernels, then members in metrics learned from the first round's labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxssl.methods.auto.bases import Kernels
from jaxssl.methods.auto.calibration import calibrate, probabilities
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.members import fit_members, held_out_evidence, reciprocal_spread
from jaxssl.methods.auto.metrics import MetricFit, fit_metrics
from jaxssl.methods.auto.views import STANDARDIZED
from jaxssl.numerics.compiled import jit

_RIDGES, _RIDGE_PRIOR = (0.003, 0.05, 1.0), (0.0, -0.5, 0.5)
_MARGINAL_WEIGHT = 1.25
# Log prior weights. Columns: the linear, exponential and graph kernels, each plain and then smoother.
_KERNEL_PRIOR = np.array(
    [
        [-2.0, 2.2, -1.0, 0.3, -0.5, -0.3],  # columns as given
        [-0.7, 2.0, 2.3, 0.0, -0.5, 1.0],  # standardized
        [-1.0, -3.0, -1.0, -1.0, 0.7, 0.2],  # whitened among neighbors
    ]
)
# These take nothing from unlabeled rows but the scales, and the principal axes of a wide table.
_SUPERVISED = np.outer([True, True, False], [True, False, True, False, False, False])
_ROUND_PRIOR = (0.0, -1.0, -1.0)  # the first round, and the two metrics
_SOFT_LABEL_SHARPNESS = 1.5


class FirstRound(NamedTuple):
    """The weighted mean of the members, with the last run's coefficients on each kernel's features."""

    scores: Float[Array, "runs m+l c"]
    supervised_scores: Float[Array, "runs m+l c"]
    coef: Float[Array, "kernels r c"]
    intercept: Float[Array, "c"]


class SecondRound(NamedTuple):
    """The final scores. The last run's are `first_weight` times the first round's, plus the metrics'."""

    scores: Float[Array, "runs m+l c"]
    first_weight: Float[Array, ""]
    metrics: MetricFit


@jit
def first_round(kernels: Kernels, folds: Folds) -> FirstRound:
    """Fit every kernel with every ridge, and weigh by prior, held-out evidence and marginal likelihood."""
    features = kernels.features.reshape(-1, *kernels.features.shape[2:])
    ridges = jnp.array(_RIDGES, features.dtype)

    def fit(features: Array) -> tuple[Array, Array, Array]:
        members = jax.lax.map(lambda run: fit_members(features, folds.targets, run, ridges), folds.weights)
        evidence = held_out_evidence(members.labeled_scores, folds) + _MARGINAL_WEIGHT * members.marginal
        return members.coef, members.intercept, evidence

    coef, intercept, evidence = jax.lax.map(fit, features)  # kernels × runs × ridges × ...
    priors = np.stack([_KERNEL_PRIOR, np.where(_SUPERVISED, _KERNEL_PRIOR, -np.inf)])
    weights = jax.nn.softmax(
        evidence + (priors.reshape(2, -1, 1, 1) + _RIDGE_PRIOR).astype(features.dtype), (1, 3)
    )
    coef, intercept = (weights[..., None, None] * coef).sum(3), (weights[..., None] * intercept).sum((1, 3))
    scores = jnp.einsum("knr,pkfrc->pfnc", features, coef, precision="highest") + intercept[:, :, None]
    return FirstRound(scores[0], scores[1], coef[0, :, -1], intercept[0, -1])


@jit
def second_round(kernels: Kernels, first: FirstRound, folds: Folds) -> SecondRound:
    """Learn metrics from soft labels, and let held-out labels decide how much they count.

    Each run learns its own, so a held-out label never shapes the metric that it judges.
    """
    on_sample = first.scores[:, : -len(folds.rows)]
    calibration = calibrate(first.scores, folds)
    sharper = calibration._replace(slope=_SOFT_LABEL_SHARPNESS * calibration.slope)
    metrics, learned = jax.lax.map(
        lambda run: fit_metrics(kernels.rows[STANDARDIZED], run[0], folds.targets, run[1], folds.centers),
        (jax.vmap(probabilities)(sharper, on_sample), folds.weights),
    )
    unit = jax.vmap(reciprocal_spread)(on_sample)
    candidates = jnp.concatenate([(unit[:, None, None] * first.scores)[:, None], learned], 1)
    weights = jax.nn.softmax(held_out_evidence(candidates, folds) + jnp.array(_ROUND_PRIOR, unit.dtype))

    last, shares = jax.tree.map(lambda a: a[-1], metrics), weights[-1, 1:, None]
    last = last._replace(coef=shares[..., None] * last.coef, intercept=shares * last.intercept)
    return SecondRound((weights[..., None, None] * candidates).sum(1), weights[-1, 0] * unit[-1], last)
