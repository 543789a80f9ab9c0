"""The fitted model, with all members merged, and what it knows of its own accuracy."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.advice import rows_to_label
from jaxssl.methods.auto.bases import Bases, Kernels, Landmarks, bases
from jaxssl.methods.auto.calibration import Calibration, calibrate, probabilities
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.members import FirstRound, evidence
from jaxssl.methods.auto.metrics import MetricFit, Ranks, SecondRound, metric_scores
from jaxssl.methods.auto.views import STANDARDIZED, Sample, View, project, rows_at_once
from jaxssl.methods.auto.votes import Votes, VotingRound, vote_scores
from jaxssl.numerics.blocks import map_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows
from jaxssl.numerics.status import flag_not_finite


class AutoModel(NamedTuple):
    """One set of coefficients for each view and each learned metric."""

    views: View
    landmarks: Landmarks
    coef: Bases
    intercept: Float[Array, "c"]
    metrics: MetricFit
    calibration: Calibration
    reach: Float[Array, "views m"]
    status: Int[Array, ""]
    ranks: Ranks | None = None
    votes: Votes | None = None


class Mixture(NamedTuple):
    """The weights of the first round, of each metric and of any votes; and the calibrated result."""

    weights: Float[Array, "members"]
    calibration: Calibration
    held_out: Float[Array, "2 l c"]
    """Each labeled row's probabilities from the run that lacked it: by all members, and by supervised ones."""
    on_sample: Float[Array, "2 m c"]
    shares: Float[Array, "c"]
    """Each class's estimated share of the table."""


def mix(sample: Sample, folds: Folds, first: FirstRound, second: SecondRound, voting: VotingRound | None) -> Mixture:
    """Weigh the rounds against each other, and calibrate their mean."""
    later, priors = second.scores, jnp.pad(second.priors, ((0, 0), (0, 0), (1, 0)))
    if voting is not None:
        later = jnp.concatenate([later, voting.scores], 1)
        priors = jnp.concatenate([priors, jnp.full((*priors.shape[:2], voting.scores.shape[1]), voting.prior)], 2)

    def calibrated_mean(given: tuple[Array, Array]) -> tuple[Array, Calibration, Array, Array, Array]:
        first_scores, prior = given
        members = jnp.concatenate([first_scores[:, None], later], 1)
        weights = jax.nn.softmax(prior + evidence(members, folds))
        scores = (weights[..., None, None] * members).sum(1)
        calibration, shares = calibrate(scores, sample.real, folds)
        chances = jax.vmap(probabilities)(calibration, scores)
        return weights, calibration, folds.held_out(chances), chances[-1, : len(sample.rows)], shares[-1]

    weights, calibration, held_out, on_sample, shares = jax.lax.map(calibrated_mean, (first.scores, priors))
    return Mixture(weights[0, -1], jax.tree.map(lambda a: a[0, -1], calibration), held_out, on_sample, shares[0])


def merge(
    sample: Sample, kernels: Kernels, first: FirstRound, second: SecondRound, voting: VotingRound | None, mixture: Mixture
) -> AutoModel:
    """Scores are linear in the bases, so all members of a basis merge into one matrix."""
    of_first, of_metrics, of_votes = jnp.split(mixture.weights, [1, 1 + len(second.metrics.width)])
    by_basis = jnp.split(of_first * first.coef, [2, 3], 1)
    coef = Bases(*(matmul(maps, part).sum(1) for maps, part in zip(kernels.maps, by_basis, strict=True)))
    metrics = second.metrics._replace(
        coef=of_metrics[:, None, None] * second.metrics.coef, intercept=of_metrics[:, None] * second.metrics.intercept
    )
    votes = None if voting is None else voting.votes._replace(coef=of_votes * voting.votes.coef)
    status = flag_not_finite(mixture.on_sample)
    return AutoModel(
        sample.views, kernels.landmarks, coef, of_first * first.intercept, metrics, mixture.calibration, kernels.reach, status, second.ranks, votes
    )


class Checks(NamedTuple):
    """What a report is made from."""

    folds: Folds
    mixture: Mixture
    sample: Int[Array, "m"]
    """The rows of the sample, with -1 for padding."""
    reached: Bool[Array, "m"]
    advice: Int[Array, "k"]


def check(sample: Sample, folds: Folds, kernels: Kernels, mixture: Mixture) -> Checks:
    advice = rows_to_label(sample, folds, mixture.on_sample[0])
    return Checks(folds, mixture, jnp.where(sample.real, sample.rows, -1), kernels.reached.any(0), advice)


def predict(model: AutoModel, X: Rows) -> tuple[Float[Array, "n c"], Bool[Array, "n"]]:
    """Return each row's class probabilities, and whether a path of near neighbors joins it to a label.

    Costs O(nq(d + m)) for m landmarks in q columns; with votes, m includes the labels.
    """
    chex.assert_equal(X.shape[1], model.views.scaler.factor.shape[1])

    def in_view(view: tuple[Array, Landmarks, Bases, Array]) -> tuple[Array, Array]:
        Z, landmarks, coef, reach = view
        values = bases(landmarks, Z)
        return jnp.stack(list(map(matmul, values, coef))).sum(0), matmul(values.graph, reach) > 0

    def in_block(rows: Array) -> tuple[Array, Array]:
        Z = project(model.views, X, rows)
        fixed, reached = jax.lax.map(in_view, (Z, model.landmarks, model.coef, model.reach))
        scores = fixed.sum(0) + model.intercept + metric_scores(model.metrics, model.ranks, Z[STANDARDIZED], X, rows)
        if model.votes is not None:
            scores += vote_scores(model.votes, Z, len(model.intercept))
        return probabilities(model.calibration, scores), reached.any(0)

    n_points = max(model.reach.shape[1], 0 if model.votes is None else len(model.votes.points) // 4)
    return map_blocks(in_block, len(X), rows_at_once(X, n_points if model.views.span else 4 * n_points))
