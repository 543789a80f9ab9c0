"""Stratified folds of the labels. Every step runs once for each fold, and a last time with all labels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.numerics.rows import Rows, copy_groups, row_keys

N_FOLDS = 5
MAX_CENTERS = 400
MAX_FITTED = 2500


class Distinct(NamedTuple):
    """All labels, in an order that takes the classes in turn, padding last. Copies of a row count once."""

    rows: Int[Array, "all"]
    classes: Int[Array, "all"]
    worth: Float[Array, "all"]
    """One, but zero on padding. Copies that disagree share it, with one entry for each of their classes."""
    group_of_row: Int[Array, "n"]
    """A number that labeled rows share with their labeled copies; -1 on unlabeled rows."""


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

    @property
    def tested(self) -> Bool[Array, "l"]:
        return self.fold < N_FOLDS

    @property
    def centers(self) -> Bool[Array, "r"]:
        """Kernels are centered on the first r entries; this says which of them are not padding."""
        return self.worth[-1, :MAX_CENTERS] > 0

    def held_out(self, outputs: Float[Array, "runs rows c"]) -> Float[Array, "l c"]:
        """Pick each labeled row's output from the run that lacked it. The labeled rows are the last."""
        return outputs[self.fold, jnp.arange(-len(self.fold), 0)]


def make_folds(X: Rows, labels: Labels, mask: Bool[Array, "n"] | None = None) -> Folds:
    """Deal each class's labels to the folds by the rows' content, so that their order doesn't matter."""
    size, c = labels.targets.shape
    by_key = jnp.argsort(jnp.where(labels.present, row_keys(X)[labels.rows], jnp.inf))
    rows, targets, present = labels.rows[by_key], labels.targets[by_key].astype(X.dtype), labels.present[by_key]
    classes, group, entries = targets.argmax(1), copy_groups(X, rows, present), jnp.arange(size)

    counts = jax.ops.segment_sum(targets, group, size)
    first = present & (jnp.full((size, c), size).at[group, classes].min(entries)[group, classes] == entries)
    worth = jnp.where(first, counts[group, classes] / counts.sum(1)[group], 0)
    rank = jnp.where(first, jnp.cumsum(first[:, None] * targets, 0)[entries, classes].astype(int) - 1, size)
    fold = jax.ops.segment_min(rank, group, size)[group] % N_FOLDS
    group_of_row = jnp.full(len(X), -1).at[rows].max(jnp.where(present, group, -1))

    turn = jnp.argsort(rank * c + classes)
    distinct = Distinct(jnp.where(first, rows, rows[0])[turn], classes[turn], worth[turn], group_of_row)
    totals = jax.ops.segment_sum(worth, classes, c)
    group, fold, classes, worth = (a[turn[:MAX_FITTED]] for a in (group, fold, classes, worth))
    targets = (worth > 0)[:, None] * jax.nn.one_hot(classes, c, dtype=X.dtype)

    runs = jnp.arange(N_FOLDS + 1)[:, None]
    in_one_fold = ((fold == runs)[:, :, None] & (targets > 0)).any(1).sum(0) == 1
    needed = jax.ops.segment_max(in_one_fold[classes] & (worth > 0), group, size)[group]
    fold = jnp.where(needed | (worth == 0), N_FOLDS, fold)
    worth *= (fold != runs) | (fold == N_FOLDS)
    weights = worth / jnp.maximum((worth[:, :, None] * targets).sum(1), jnp.finfo(X.dtype).eps)[:, classes]
    weights *= worth.sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    return Folds(distinct.rows[:MAX_FITTED], targets, fold, worth, weights, totals / totals.sum(), distinct)
