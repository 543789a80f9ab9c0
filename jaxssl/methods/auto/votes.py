"""Asking the labels directly: a row's own copies, and a vote of its nearest labels where there are many."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.folds import MAX_CENTERS, NEAR_COPY, Folds
from jaxssl.methods.auto.views import (
    STANDARDIZED,
    Sample,
    View,
    project,
    rows_at_once,
    scaled_times,
    variance_over,
)
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import smallest, squared_distances
from jaxssl.numerics.linalg import matmul, scattered
from jaxssl.numerics.rows import Rows

_VOTERS = (1, 3, 10, 30)
_MODEL_WORTH = 1.5  # beside the labels of a row's copies, the model counts as this many
_FAR = 1e30  # finite, since the selection takes differences


class Votes(NamedTuple):
    """Every label, in one view. Scores are the sum of the votes of each size, each times its `coef`."""

    view: Int[Array, ""]
    points: Float[Array, "all q"]
    classes: Int[Array, "all"]
    worth: Float[Array, "all"]
    coef: Float[Array, "sizes"]


class Copies(NamedTuple):
    """Every labeled row's fingerprint, sorted by its first number, and how often it was given each class."""

    fingerprints: Float[Array, "all 4"]
    counts: Float[Array, "all c"]


class VotingRound(NamedTuple):
    scores: Float[Array, "runs sizes m+l c"]
    prior: Float[Array, ""]
    votes: Votes


@jit
def voting_round(X: Rows, sample: Sample, folds: Folds) -> VotingRound:
    """Vote in the view that suits the nearest label best. No row hears itself or its copies."""
    labels, m = folds.labels, len(sample.rows)

    def agreement(Z: Array) -> Array:
        nearest = _stretched(Z, Z, (folds.fold[:, None] != folds.fold) & (folds.worth[-1] > 0)).argmin(1)
        return matmul(folds.weights[-1], folds.targets * folds.targets[nearest]).sum()

    view = jax.lax.map(agreement, folds.coordinates[:, m:]).argmax()
    points = map_blocks(
        lambda block: project(sample.views, X, labels.rows[block])[view],
        len(labels.rows),
        rows_at_once(X, 1000),
    )
    votes = Votes(view, points, labels.classes, labels.worth, jnp.ones(len(_VOTERS), points.dtype))
    Z = folds.coordinates[view]
    tallies = map_blocks(
        lambda block: _tally(votes, Z[block], folds.shares > 0, held_out=True),
        len(Z),
        block_size(len(points)),
    )
    tallies = tallies.swapaxes(0, 1)
    unit = jax.lax.rsqrt(
        jax.vmap(variance_over, (0, None))(tallies[:, :m], sample.real) + jnp.finfo(Z.dtype).eps
    )
    scores = jnp.broadcast_to(unit[:, None, None] * tallies, (len(folds.worth), *tallies.shape))
    needed = (labels.worth > 0).sum() > MAX_CENTERS
    return VotingRound(scores, jnp.where(needed, 0, -jnp.inf).astype(unit.dtype), votes._replace(coef=unit))


def vote_scores(votes: Votes, Z: Float[Array, "views b q"], exists: Bool[Array, "c"]) -> Float[Array, "b c"]:
    """Costs O(q) for each pair of a row and a label."""
    return matmul(votes.coef, _tally(votes, Z[votes.view], exists, held_out=False))


def remember(views: View, X: Rows, rows: Int[Array, "k"], counts: Float[Array, "k c"]) -> Copies:
    prints = jnp.where(counts.any(1, keepdims=True), _fingerprints(views, X, rows), _FAR)
    order = jnp.argsort(prints[:, 0])
    return Copies(prints[order], counts[order])


def recall(
    copies: Copies, views: View, X: Rows, rows: Int[Array, "b"], chances: Float[Array, "b c"]
) -> tuple[Float[Array, "b c"], Bool[Array, "b"]]:
    """Move the chances of X[rows] toward the labels of their copies, and say which rows have such copies.

    The members are judged on rows that they have not seen. In a table of categories most rows have been seen.
    """
    prints = _fingerprints(views, X, rows)
    rounding = 1e3 * jnp.finfo(prints.dtype).eps * (X.shape[1] ** 0.5 + jnp.abs(prints))
    at = jnp.searchsorted(copies.fingerprints[:, 0], (prints - rounding)[:, 0])
    found = (jnp.abs(copies.fingerprints[at] - prints) <= rounding).all(1)
    votes = found[:, None] * copies.counts[at] + _MODEL_WORTH * chances
    return votes / votes.sum(1, keepdims=True), found


def _fingerprints(views: View, X: Rows, rows: Array) -> Float[Array, "b 4"]:
    scaler = jax.tree.map(lambda a: a[STANDARDIZED], views.scaler)
    return scaled_times(X, rows, scaler, scattered(X.shape[1], 4, scaler.factor.dtype))


def _tally(votes: Votes, Z: Array, exists: Array, *, held_out: bool) -> Float[Array, "b sizes c"]:
    squared, tiny = _stretched(Z, votes.points, votes.worth > 0), jnp.finfo(Z.dtype).eps
    nearest = smallest(squared, max(_VOTERS))
    found = jnp.take_along_axis(squared, nearest, 1)
    last = found.max(1, keepdims=True)
    heard = found > NEAR_COPY**2 * last if held_out else jnp.ones(found.shape, bool)
    farthest = jnp.sort(jnp.where(heard, found, last), 1)[:, jnp.array(_VOTERS) - 1, None]
    weights = jnp.exp(-3 * found[:, None] / (farthest + tiny)) * (heard * votes.worth[nearest])[:, None]
    shares = matmul(weights, jax.nn.one_hot(votes.classes[nearest], len(exists), dtype=Z.dtype))
    return shares / (shares.sum(2, keepdims=True) + tiny) - exists / exists.sum().astype(Z.dtype)


def _stretched(A: Array, B: Array, allowed: Array) -> Float[Array, "a b"]:
    """Squared distances, in which the earlier of two equally near labels is nearer, whatever the rounding."""
    stretch = 1 + 1e-11 * jnp.arange(len(B), dtype=A.dtype)
    return jnp.where(allowed, squared_distances(A, B) * stretch, _FAR)
