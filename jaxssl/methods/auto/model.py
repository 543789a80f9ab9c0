"""The fitted model, with all members merged, and what it knows of its own accuracy."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.bases import Bases, Kernels, Landmarks, bases
from jaxssl.methods.auto.calibration import calibrate_runs
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.members import FirstRound, evidence
from jaxssl.methods.auto.metrics import MetricFit, Ranks, SecondRound, metric_scores
from jaxssl.methods.auto.views import STANDARDIZED, Sample, View, project, rows_at_once
from jaxssl.methods.auto.votes import Copies, Votes, VotingRound, recall, remember, vote_scores
from jaxssl.numerics.blocks import map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Rows
from jaxssl.numerics.status import flag_not_finite
from jaxssl.solvers.calibration import Calibration

_BALANCING = 0.8  # not quite one, since calibration already makes some allowance for rare classes


class Summary(NamedTuple):
    """What a fit found out about itself, from which `AutoClassifier` makes its report."""

    folds: Folds
    held_out: Float[Array, "2 l c"]
    """Each label's probabilities from the run that lacked it: by all members, and by the supervised ones."""
    on_sample: Float[Array, "2 m c"]
    shares: Float[Array, "c"]
    """Each class's estimated share of the table."""
    sample: Int[Array, "m"]
    """The rows of the sample, with -1 for padding."""
    has_copy: Bool[Array, "m"]
    reached: Bool[Array, "m"]
    advice: Int[Array, "k"]
    unfamiliarity: Float[Array, "m"]
    apart: Bool[Array, "m"] | bool = False
    """The rows that a user's graph does not serve as it does the labels."""


@brief
class AutoModel(NamedTuple):
    """One set of coefficients for each view and each learned metric. `model(X)` gives probabilities."""

    views: View
    landmarks: Landmarks
    coef: Bases
    intercept: Float[Array, "c"]
    metrics: MetricFit
    calibration: Calibration
    reach: Float[Array, "views m"]
    status: Int[Array, ""]
    ranks: tuple | None = None
    votes: tuple | None = None
    copies: tuple | None = None
    """The last three hold the fields of `Ranks`, `Votes` and `Copies`."""
    fitted: Float[Array, "n c"] | None = None
    summary: Summary | None = None

    def __call__(self, X: Rows) -> Float[Array, "n c"]:
        return predict(self, X)[0]


class Mixture(NamedTuple):
    """The weights of the first round, of each metric and of any votes; and the calibrated result."""

    weights: Float[Array, "members"]
    calibration: Calibration
    held_out: Float[Array, "2 l c"]
    on_sample: Float[Array, "2 m c"]
    shares: Float[Array, "c"]


@jit
def mix(
    sample: Sample,
    folds: Folds,
    first: FirstRound,
    second: SecondRound,
    voting: VotingRound | None,
    *,
    balanced: bool,
) -> Mixture:
    """Weigh the rounds against each other, and calibrate their mean."""
    later, priors = second.scores, jnp.pad(second.priors, ((0, 0), (0, 0), (1, 0)))
    if voting is not None:
        later = jnp.concatenate([later, voting.scores], 1)
        priors = jnp.concatenate(
            [priors, jnp.full((*priors.shape[:2], voting.scores.shape[1]), voting.prior)], 2
        )

    def calibrated_mean(given: tuple[Array, Array]) -> tuple[Array, Calibration, Array, Array, Array]:
        first_scores, prior = given
        members = jnp.concatenate([first_scores[:, None], later], 1)
        weights = jax.nn.softmax(prior + evidence(members, folds))
        scores = (weights[..., None, None] * members).sum(1)
        calibration, shares = calibrate_runs(scores, sample.real, folds)
        if balanced:
            offsets = calibration.offsets - _BALANCING * jnp.log(jnp.where(shares > 0, shares, 1))
            calibration, shares = calibration._replace(offsets=offsets), jnp.sign(shares) / folds.n_classes
        chances = jax.vmap(Calibration.__call__)(calibration, scores)
        return weights, calibration, folds.held_out(chances), chances[-1, : len(sample.rows)], shares[-1]

    weights, calibration, held_out, on_sample, shares = jax.lax.map(calibrated_mean, (first.scores, priors))
    return Mixture(
        weights[0, -1], jax.tree.map(lambda a: a[0, -1], calibration), held_out, on_sample, shares[0]
    )


@jit
def merge(
    X: Rows,
    sample: Sample,
    folds: Folds,
    views: list[Kernels],
    first: FirstRound,
    second: SecondRound,
    voting: VotingRound | None,
    mixture: Mixture,
    advice: tuple[Array, Array],
) -> AutoModel:
    """Scores are linear in the bases, so all members of a basis merge into one matrix."""
    kernels = jax.tree.map(lambda *each: jnp.stack(each), *views)
    of_first, of_metrics, of_votes = jnp.split(mixture.weights, [1, 1 + len(second.metrics.width)])
    by_basis = jnp.split(of_first * first.coef, [2, 3], 1)
    coef = Bases(*(matmul(maps, part).sum(1) for maps, part in zip(kernels.maps, by_basis, strict=True)))
    metrics = second.metrics._replace(
        coef=of_metrics[:, None, None] * second.metrics.coef,
        intercept=of_metrics[:, None] * second.metrics.intercept,
    )
    votes = None if voting is None else tuple(voting.votes._replace(coef=of_votes * voting.votes.coef))

    copies = remember(sample.views, X, folds.labels.rows, folds.labels.counts)
    on_sample, has_copy = jax.vmap(lambda chances: recall(copies, sample.views, X, sample.rows, chances))(
        mixture.on_sample
    )
    rows, fitted = jnp.where(sample.real, sample.rows, -1), None
    # Then the sample is the whole table, and was scored just as new rows are.
    if sample.centers is None and voting is None:
        fitted = jnp.zeros((len(X), len(first.intercept)), on_sample.dtype)
        fitted = fitted.at[sample.rows].add(sample.real[:, None] * on_sample[0])
    reached = kernels.reached.any(0)
    summary = Summary(
        folds._replace(coordinates=folds.coordinates[:0, :0, :0]),
        mixture.held_out,
        on_sample,
        mixture.shares,
        rows,
        has_copy[0],
        reached,
        *advice,
    )
    return AutoModel(
        views=sample.views,
        landmarks=kernels.landmarks,
        coef=coef,
        intercept=of_first * first.intercept,
        metrics=metrics,
        calibration=mixture.calibration,
        reach=kernels.reach,
        status=flag_not_finite(on_sample),
        ranks=tuple(second.ranks),
        votes=votes,
        copies=tuple(copies),
        fitted=fitted,
        summary=summary,
    )


@jit
def predict(model: AutoModel, X: Rows) -> tuple[Float[Array, "n c"], Bool[Array, "n"]]:
    """Return each row's class probabilities, and whether a path of near neighbors joins it to a label.

    Costs O(nq(d + m)) for m landmarks in q columns; with votes, m includes the labels.
    """
    chex.assert_equal(X.shape[1], model.views.scaler.factor.shape[1])

    ranks = Ranks(*model.ranks) if model.ranks else None
    votes = Votes(*model.votes) if model.votes else None

    def in_view(view: tuple[Array, Landmarks, Bases, Array]) -> tuple[Array, Array]:
        Z, landmarks, coef, reach = view
        values = bases(landmarks, Z)
        return jnp.stack(list(map(matmul, values, coef, strict=True))).sum(0), matmul(values.graph, reach) > 0

    def in_block(rows: Array) -> tuple[Array, Array]:
        Z = project(model.views, X, rows)
        fixed, reached = jax.lax.map(in_view, (Z, model.landmarks, model.coef, model.reach))
        scores = fixed.sum(0) + model.intercept
        scores += metric_scores(model.metrics, ranks, Z[STANDARDIZED], X, rows)
        if votes:
            scores += vote_scores(votes, Z, model.calibration.offsets > -jnp.inf)
        chances = model.calibration(scores)
        if model.copies:
            chances = recall(Copies(*model.copies), model.views, X, rows, chances)[0]
        return chances, reached.any(0)

    # A sparse model forms its axes anew for each block, so its blocks are larger.
    width = model.reach.shape[1] * (1 if model.views.span else 4)
    return map_blocks(in_block, len(X), rows_at_once(X, max(width, len(votes.points) if votes else 0)))
