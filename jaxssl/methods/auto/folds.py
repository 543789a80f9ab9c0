"""Stratified folds of the labels. Every step runs once for each fold, and a last time with all labels."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.rows import row_keys

N_FOLDS = 5
MAX_CENTERS = 400


class Folds(NamedTuple):
    """Labels in an order that takes the classes in turn, padding last."""

    rows: Int[Array, "l"]
    targets: Float[Array, "l c"]
    fold: Int[Array, "l"]
    """The run that lacks each label. A class's only label is in every run, and names the last."""
    weights: Float[Array, "runs l"]
    """Each run's weights: the same total for each class, a mean of one, and zero on what it lacks."""

    @property
    def tested(self) -> Bool[Array, "l"]:
        return self.fold < N_FOLDS

    @property
    def centers(self) -> Bool[Array, "r"]:
        """Kernels are centered on the first r entries; this says which of them are not padding."""
        return self.weights[-1, :MAX_CENTERS] > 0

    def held_out(self, outputs: Float[Array, "runs rows c"]) -> Float[Array, "l c"]:
        """Pick each labeled row's output from the run that lacked it. The labeled rows are the last."""
        return outputs[self.fold, jnp.arange(-len(self.fold), 0)]


@jit
def make_folds(X: Float[Array, "n d"], labels: Labels) -> Folds:
    """Deal each class's labels to the folds by the rows' content, so that their order doesn't matter."""
    by_key = jnp.argsort(row_keys(X)[labels.rows])
    targets = labels.targets[by_key].astype(X.dtype)
    rank = ((jnp.cumsum(targets, 0) - 1) * targets).sum(1).astype(int)
    turn = jnp.argsort(jnp.where(labels.present[by_key], rank, len(rank)))
    targets, rank = targets[turn], rank[turn]
    fold = jnp.where((targets * targets.sum(0)).sum(1) > 1, rank % N_FOLDS, N_FOLDS)

    runs = jnp.arange(N_FOLDS + 1)[:, None]
    kept = ((fold != runs) | (fold == N_FOLDS))[:, :, None] * targets
    weights = (kept / jnp.maximum(kept.sum(1, keepdims=True), 1)).sum(2)
    weights *= kept.sum((1, 2))[:, None] / weights.sum(1, keepdims=True)
    return Folds(labels.rows[by_key][turn], targets, fold, weights)
