"""Triplets (i, j, k), each asking that row i be nearer to row j than to row k, and their hinge loss."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.graphs.pairs import pair_distances, pair_scatter


class Triplets(NamedTuple):
    """Each anchor with every one of its `near` and every one of its `far`. Entries of -1 are padding."""

    rows: Int[Array, "l"]
    """The rows of X that take part. The other fields hold positions in this list."""
    near: Int[Array, "a p"]
    far: Int[Array, "a q"]
    anchors: Int[Array, "a"] | None = None
    """By default, each of `rows` in turn."""

    @property
    def size(self) -> Int[Array, ""]:
        return ((self.near >= 0).sum(1) * (self.far >= 0).sum(1)).sum()


@functools.partial(jax.jit, static_argnames="largest_class")
def label_triplets(labels: Labels, *, largest_class: int | None = None) -> Triplets:
    """Return every (i, j, k) of labeled rows with i ≠ j and y_i = y_j ≠ y_k.

    A row that is alone in its class appears only as k. `largest_class` must be at least the most labels in
    one class; giving it saves work.

    >>> from jaxssl.features.labels import class_labels
    >>> int(label_triplets(class_labels(jnp.array([0, 0, 1]), jnp.ones(3, bool), n_classes=2)).size)
    2
    """
    classes, positions = labels.classes, jnp.arange(len(labels.rows))
    both = labels.present[:, None] & labels.present
    same = classes[:, None] == classes
    mates = both & same & (positions[:, None] != positions)
    slots = jnp.arange(max((largest_class or len(positions)) - 1, 1))
    found = (jnp.cumsum(mates, 1)[:, None] <= slots[:, None]).sum(2)  # where each row's next mate stands
    near = jnp.where(found < len(positions), found, -1)
    return Triplets(labels.rows, near, jnp.where(both & ~same, positions, -1))


def listed_triplets(triplets: Int[ArrayLike, "t 3"]) -> Triplets:
    """Pack your own triplets, given as rows of X. The shapes depend on the values: call it outside jit.

    >>> listed_triplets([[7, 2, 40]]).rows.tolist()
    [2, 7, 40]
    """
    chex.assert_shape(np.asarray(triplets), (None, 3))
    rows, positions = np.unique(triplets, return_inverse=True)
    return Triplets(rows, positions[:, 1:2], positions[:, 2:], positions[:, 0])  # type: ignore[arg-type]


@jax.jit
def triplet_loss(X: Float[Array, "n d"], M: Float[Array, "d d"], triplets: Triplets) -> Float[Array, ""]:
    """Return the mean of [1 + D_ij − D_ik]₊ over the triplets, with D_ij = (x_i − x_j)ᵀM(x_i − x_j).

    It is differentiable in X and M. Costs O(ld² + l²d), and one addition for each triplet.

    >>> X = jnp.array([[0.0], [1.0], [0.5]])
    >>> float(triplet_loss(X, jnp.eye(1), listed_triplets([[0, 1, 2]])))
    1.75
    """
    return mean_hinge(excesses(taking_part(X, triplets), M, triplets), triplets)


def taking_part(X: Float[Array, "n d"], triplets: Triplets) -> Float[Array, "l d"]:
    """The triplets' rows of X, centered, as `excesses` and `triplet_scatter` take them."""
    points = jnp.asarray(X)[triplets.rows]
    return points - points.mean(0)


def excesses(
    points: Float[Array, "l d"], M: Float[Array, "d d"], triplets: Triplets
) -> Float[Array, "a p q"]:
    """Return D_ij − D_ik for each triplet, and −∞ on padding."""
    _, near, far, anchors = triplets
    distances = pair_distances(points, M, jnp.hstack([near, far]), anchors)
    to_near = jnp.where(near >= 0, distances[:, : near.shape[1]], -jnp.inf)
    to_far = jnp.where(far >= 0, distances[:, near.shape[1] :], jnp.inf)
    return to_near[:, :, None] - to_far[:, None]


def mean_hinge(excess: Float[Array, "... a p q"], triplets: Triplets) -> Float[Array, "..."]:
    return jnp.maximum(1 + excess, 0).sum((-3, -2, -1)) / jnp.maximum(triplets.size, 1)


def triplet_scatter(
    points: Float[Array, "l d"], to_near: Float[Array, "a p"], to_far: Float[Array, "a q"], triplets: Triplets
) -> Float[Array, "d d"]:
    """Return the scatter of the pairs (i, j) and (i, k) under these weights, which must be 0 on padding."""
    _, near, far, anchors = triplets
    return pair_scatter(points, jnp.hstack([to_near, to_far]), jnp.hstack([near, far]), anchors)
