"""Stratified folds of the labels. Every step runs once for each fold, and a last time with all labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.views import STANDARDIZED, Sample, distances, neighborhood, project
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Mask, Rows, copy_groups

N_FOLDS = 5
MAX_CENTERS = 400
MAX_FITTED = 2500
NEAR_COPY = 0.05
"""Rows are near copies if they are this share of the usual distance between neighbors apart, or less."""
_NEIGHBORS = 20
_LARGE_PRIME = 7919


class Distinct(NamedTuple):
    """All labels, in an order that takes the classes in turn, padding last. Copies of a row count once."""

    rows: Int[Array, "all"]
    classes: Int[Array, "all"]
    worth: Float[Array, "all"]
    """One, but zero on padding. Copies that disagree share it, with one entry for each of their classes."""
    counts: Float[Array, "all c"]
    """How often the row and its copies were given each class."""


class Folds(NamedTuple):
    """The first `MAX_FITTED` of the distinct labels, dealt to folds."""

    rows: Int[Array, "l"]
    targets: Float[Array, "l c"]
    fold: Int[Array, "l"]
    """The run that lacks each label. A class's only label is in every run, and names the last."""
    worth: Float[Array, "runs l"]
    """Each label's worth in each run, and zero where the run lacks it."""
    weights: Float[Array, "runs l"]
    """The same, rescaled so that every class has the same total."""
    shares: Float[Array, "c"]
    """Each class's share of all labels."""
    labels: Distinct
    unlabeled: Bool[Array, "m"]
    """Which rows of the sample have no label."""
    coordinates: Float[Array, "views m+l q"]
    """Those of the sample, and then of `rows`."""

    @property
    def tested(self) -> Bool[Array, "l"]:
        return self.fold < N_FOLDS

    @property
    def n_classes(self) -> Float[Array, ""]:
        """A class with no label does not exist, so that padding changes no result."""
        return (self.shares > 0).sum().astype(self.shares.dtype)

    @property
    def absent(self) -> Float[Array, "c"]:
        """Added to scores, this rules out the classes that don't exist."""
        return jnp.where(self.shares > 0, 0, -jnp.inf).astype(self.shares.dtype)

    @property
    def test_weights(self) -> Float[Array, "runs l"]:
        """What a held-out label says about a member. If only one class can be tested it says nothing, since a
        member that never names the others would win."""
        tested_classes = (self.tested[:, None] * self.targets).any(0).sum()
        return (
            self.weights
            * self.tested
            * jnp.maximum(tested_classes - 1, 0)
            / jnp.maximum(self.n_classes - 1, 1)
        )

    @property
    def centers(self) -> Bool[Array, "r"]:
        """Kernels are centered on the first r entries; this says which of them are not padding."""
        return self.worth[-1, :MAX_CENTERS] > 0

    def held_out(self, outputs: Float[Array, "runs rows c"]) -> Float[Array, "l c"]:
        """Pick each labeled row's output from the run that lacked it. The labeled rows are the last."""
        return outputs[self.fold, jnp.arange(-len(self.fold), 0)]


@jit
def make_folds(X: Rows, labels: Labels, sample: Sample, mask: Mask = None) -> Folds:
    """Deal each class's labels to the folds by the rows' content, so that their order doesn't matter."""
    c, distinct = labels.targets.shape[1], _distinct(X, labels, sample.keys, mask)
    rows, classes, worth, _ = (a[:MAX_FITTED] for a in distinct)
    entries, runs = jnp.arange(len(rows)), jnp.arange(N_FOLDS + 1)[:, None]
    targets = (worth > 0)[:, None] * jax.nn.one_hot(classes, c, dtype=X.dtype)
    Z = jnp.concatenate([sample.coordinates, project(sample.views, X, rows)], 1)

    leader = _near_copies(Z[STANDARDIZED], sample.distinct)
    worth /= jnp.maximum(jax.ops.segment_sum(worth, leader, len(rows))[leader], 1)
    rank = jnp.cumsum((leader == entries)[:, None] * targets, 0)[entries, classes].astype(int) - 1
    fold = rank[leader] % N_FOLDS
    in_one_fold = ((fold == runs)[:, :, None] & (targets > 0)).any(1).sum(0) == 1
    needed = jax.ops.segment_max(in_one_fold[classes] & (worth > 0), leader, len(rows))[leader]
    fold = jnp.where(needed | (worth == 0), N_FOLDS, fold)

    worth *= (fold != runs) | (fold == N_FOLDS)
    weights = worth / jnp.maximum(matmul(worth, targets), jnp.finfo(X.dtype).eps)[:, classes]
    weights *= worth.sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    shares = jax.ops.segment_sum(distinct.worth, distinct.classes, c) / distinct.worth.sum()
    unlabeled = sample.real & ~jnp.zeros(len(X), bool).at[labels.rows].max(labels.present)[sample.rows]
    return Folds(rows, targets, fold, worth, weights, shares, distinct, unlabeled, Z)


def _distinct(X: Rows, labels: Labels, keys: Float[Array, "n"], mask: Mask) -> Distinct:
    size, c = labels.targets.shape
    by_key = jnp.argsort(jnp.where(labels.present, keys[labels.rows], jnp.inf))
    rows, targets, present = (
        labels.rows[by_key],
        labels.targets[by_key].astype(X.dtype),
        labels.present[by_key],
    )
    classes, group, entries = targets.argmax(1), copy_groups(X, rows, present, mask), jnp.arange(size)
    counts = jax.ops.segment_sum(targets, group, size)
    first = present & (jnp.full((size, c), size).at[group, classes].min(entries)[group, classes] == entries)
    worth = jnp.where(first, counts[group, classes] / counts.sum(1)[group], 0)
    rank = jnp.cumsum(first[:, None] * targets, 0)[entries, classes].astype(int)
    # Rows with neighboring keys lie in thin slices of the table. If only some are fitted, they must not.
    sizes = jnp.maximum(jax.ops.segment_sum(first.astype(int), classes, c), 1)
    rank = jnp.where(sizes.sum() > MAX_FITTED, rank * _LARGE_PRIME % sizes[classes], rank)
    turn = jnp.argsort(jnp.where(first, rank, size + 1) * c + classes)
    return Distinct(
        jnp.where(first, rows, rows[0])[turn],
        classes[turn],
        worth[turn],
        (first[:, None] * counts[group])[turn],
    )


def _near_copies(Z: Float[Array, "m+l q"], distinct: Bool[Array, "m"]) -> Int[Array, "l"]:
    """Name each labeled row by the first that is far nearer to it than its neighbors in the table are."""
    m = len(distinct)
    D = distances(Z[m:], Z)
    k = jnp.minimum(_NEIGHBORS, distinct.sum() // 4)
    return (
        D[:, m:] <= NEAR_COPY * neighborhood(jnp.where(distinct, D[:, :m], jnp.inf), k, _NEIGHBORS)
    ).argmax(1)
