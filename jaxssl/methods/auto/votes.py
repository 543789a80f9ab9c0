"""For tables with more labels than the kernels have centers: a vote among each row's nearest labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.methods.auto.folds import MAX_CENTERS, NEAR_COPY, Folds
from jaxssl.methods.auto.members import reciprocal_spread
from jaxssl.methods.auto.views import Sample, project, rows_at_once
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows
from jaxssl.numerics.selection import smallest

_VOTERS = (1, 3, 10, 30)
_FAR = 1e30  # finite, since the selection takes differences


class Votes(NamedTuple):
    """Every label, in one view. Scores are the sum of the votes of each size, each times its `coef`."""

    view: Int[Array, ""]
    points: Float[Array, "all q"]
    classes: Int[Array, "all"]
    worth: Float[Array, "all"]
    coef: Float[Array, "sizes"]


class VotingRound(NamedTuple):
    scores: Float[Array, "runs sizes m+l c"]
    prior: Float[Array, ""]
    votes: Votes


def voting_round(X: Rows, sample: Sample, folds: Folds) -> VotingRound | None:
    """Vote in the view that suits the nearest label best. No row hears itself or its copies."""
    if len(folds.labels.rows) <= MAX_CENTERS:
        return None
    labels, m, c = folds.labels, len(sample.rows), folds.targets.shape[1]

    def agreement(Z: Array) -> Array:
        nearest = _stretched(Z, Z, (folds.fold[:, None] != folds.fold) & (folds.worth[-1] > 0)).argmin(1)
        return matmul(folds.weights[-1], folds.targets * folds.targets[nearest]).sum()

    view = jax.lax.map(agreement, folds.coordinates[:, m:]).argmax()
    points = map_blocks(
        lambda block: project(sample.views, X, labels.rows[block])[view], len(labels.rows), rows_at_once(X, 1000)
    )
    votes = Votes(view, points, labels.classes, labels.worth, jnp.ones(len(_VOTERS), points.dtype))
    Z = folds.coordinates[view]
    tallies = map_blocks(lambda block: _tally(votes, Z[block], c, held_out=True), len(Z), block_size(len(points)))
    tallies = tallies.swapaxes(0, 1)
    unit = jax.vmap(reciprocal_spread, (0, None))(tallies[:, :m], sample.real)
    scores = jnp.broadcast_to(unit[:, None, None] * tallies, (len(folds.worth), *tallies.shape))
    needed = (labels.worth > 0).sum() > MAX_CENTERS
    return VotingRound(
        scores, jnp.where(needed, 0, -jnp.inf).astype(unit.dtype), votes._replace(coef=unit)
    )


def vote_scores(votes: Votes, Z: Float[Array, "views b q"], n_classes: int) -> Float[Array, "b c"]:
    """Costs O(q) for each pair of a row and a label."""
    return matmul(votes.coef, _tally(votes, Z[votes.view], n_classes, held_out=False))


def _tally(votes: Votes, Z: Array, n_classes: int, *, held_out: bool) -> Float[Array, "b sizes c"]:
    squared, tiny = _stretched(Z, votes.points, votes.worth > 0), jnp.finfo(Z.dtype).eps
    nearest = smallest(squared, max(_VOTERS))
    found = jnp.take_along_axis(squared, nearest, 1)
    last = found.max(1, keepdims=True)
    heard = found > NEAR_COPY**2 * last if held_out else jnp.ones(found.shape, bool)
    farthest = jnp.sort(jnp.where(heard, found, last), 1)[:, jnp.array(_VOTERS) - 1, None]
    weights = jnp.exp(-3 * found[:, None] / (farthest + tiny)) * (heard * votes.worth[nearest])[:, None]
    shares = matmul(weights, jax.nn.one_hot(votes.classes[nearest], n_classes, dtype=Z.dtype))
    return shares / (shares.sum(2, keepdims=True) + tiny) - 1 / n_classes


def _stretched(A: Array, B: Array, allowed: Array) -> Float[Array, "a b"]:
    """Squared distances, in which the earlier of two equally near labels is nearer, whatever the rounding."""
    stretch = 1 + 1e-11 * jnp.arange(len(B), dtype=A.dtype)
    return jnp.where(allowed, squared_distances(A, B) * stretch, _FAR)
