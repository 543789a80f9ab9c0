"""Triplets (i, j, k), each asking that row i be nearer to row j than to row k, and their hinge loss."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxssl.features.labels import Labels, class_capacity
from jaxssl.features.pairs import Pairs, differences
from jaxssl.graphs.pairs import pair_distances, pair_scatter
from jaxssl.numerics.compiled import is_concrete, jit
from jaxssl.numerics.records import brief

_MOST_PAIRS_MET = 512


@brief
class Triplets(NamedTuple):
    """Each anchor with every one of its `near` and every one of its `far`. Entries of -1 are padding.

    Attributes:
        rows: The rows of X that take part. The other fields hold positions in this list.
        near: For each anchor, the rows that should be near it.
        far: For each anchor, the rows that should be farther.
        anchors: The anchors. By default, each of `rows` is one in turn.

    >>> from jaxssl import listed_triplets
    >>> int(listed_triplets([[7, 2, 40], [2, 7, 40]]).size)
    2
    """

    rows: Int[Array, "l"]
    near: Int[Array, "a p"]
    far: Int[Array, "a q"]
    anchors: Int[Array, "a"] | None = None

    @property
    def size(self) -> Int[Array, ""]:
        return ((self.near >= 0).sum(1) * (self.far >= 0).sum(1)).sum()


def label_triplets(labels: Labels, *, largest_class: int | None = None) -> Triplets:
    """Return every (i, j, k) of labeled rows with i ≠ j and y_i = y_j ≠ y_k.

    A row that is alone in its class appears only as k. The arrays hold l² × `largest_class` triplets.

    Args:
        labels: The labeled rows, from `class_labels`.
        largest_class: At least the most labels in one class; `class_labels` finds it unless its input is
            traced. Too small a value raises a ValueError or, for traced labels, gives no triplets at all, so
            that a fit ends with the status NO_TRIPLETS.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, label_triplets
    >>> int(label_triplets(class_labels(jnp.array([0, 0, 1]), jnp.ones(3, bool), n_classes=2)).size)
    2
    """
    if is_concrete(labels.targets):
        largest = int(np.nan_to_num(np.asarray(labels.targets)).sum(0).max())
        if largest_class is not None and largest_class < largest:
            raise ValueError(
                f"A class has {largest} labels, but largest_class={largest_class}. Leave it out."
            )
        largest_class = largest_class or class_capacity(largest)
    return _all_triplets(labels, largest_class=largest_class or labels.largest_class or len(labels.rows))


@jit
def _all_triplets(labels: Labels, *, largest_class: int) -> Triplets:
    classes, positions = labels.classes, jnp.arange(len(labels.rows))
    both = labels.present[:, None] & labels.present
    same = classes[:, None] == classes
    mates = both & same & (positions[:, None] != positions)
    slots = jnp.arange(max(largest_class - 1, 1))
    found = (jnp.cumsum(mates, 1)[:, None] <= slots[:, None]).sum(2)  # where each row's next mate stands
    near = jnp.where((found < len(positions)) & (mates.sum(1).max() <= len(slots)), found, -1)
    return Triplets(labels.rows, near, jnp.where(both & ~same, positions, -1))


def listed_triplets(triplets: Int[ArrayLike, "t 3"]) -> Triplets:
    """Pack your own triplets. The shapes depend on the values, so call it outside `jit`.

    Args:
        triplets: Positions (i, j, k) in X, each asking that row i be nearer to row j than to row k.

    >>> from jaxssl import listed_triplets
    >>> listed_triplets([[7, 2, 40]]).rows.tolist()
    [2, 7, 40]
    """
    chex.assert_shape(np.asarray(triplets), (None, 3))
    rows, positions = np.unique(triplets, return_inverse=True)
    return Triplets(rows, positions[:, 1:2], positions[:, 2:], positions[:, 0])  # type: ignore[arg-type]


@jit
def pair_triplets(X: Float[Array, "n d"], pairs: Pairs) -> tuple[Float[Array, "m d"], Triplets]:
    """Pose [1 + D_ij − D_kl]₊, for similar (i, j) and dissimilar (k, l), as triplets on other points.

    D_ij is the distance of x_i − x_j from the origin. So the points are the origin, which anchors every
    triplet, and the pairs' differences. A similar pair meets every dissimilar one, or 512 of them in turn.
    """
    similar, dissimilar = pairs
    points = jnp.vstack([jnp.zeros_like(X[:1]), differences(X, similar), differences(X, dissimilar)])
    near = jnp.where(similar[:, :1] >= 0, 1 + jnp.arange(len(similar))[:, None], -1)
    real, slots = dissimilar[:, 0] >= 0, jnp.arange(min(len(dissimilar), _MOST_PAIRS_MET))
    turns = (jnp.arange(len(similar))[:, None] * _MOST_PAIRS_MET + slots) % jnp.maximum(real.sum(), 1)
    met = jnp.flatnonzero(real, size=len(real))[turns]
    far = jnp.where((slots < real.sum()) & (near >= 0), 1 + len(similar) + met, -1)
    return points, Triplets(jnp.arange(len(points)), near, far, jnp.zeros(len(similar), int))


@jit
def triplet_loss(X: Float[Array, "n d"], M: Float[Array, "d d"], triplets: Triplets) -> Float[Array, ""]:
    """Return the mean of [1 + D_ij − D_ik]₊ over the triplets, with D_ij = (x_i − x_j)ᵀM(x_i − x_j).

    It is differentiable in X and M. Costs O(ld² + l²d), and one addition for each triplet.

    Args:
        X: The rows, n×d.
        M: A symmetric matrix, d×d.
        triplets: From `label_triplets` or `listed_triplets`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import listed_triplets, triplet_loss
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
    return jax.nn.relu(1 + excess).sum((-3, -2, -1)) / jnp.maximum(triplets.size, 1)


def triplet_scatter(
    points: Float[Array, "l d"], to_near: Float[Array, "a p"], to_far: Float[Array, "a q"], triplets: Triplets
) -> Float[Array, "d d"]:
    """Return the scatter of the pairs (i, j) and (i, k) under these weights, which must be 0 on padding."""
    _, near, far, anchors = triplets
    return pair_scatter(points, jnp.hstack([to_near, to_far]), jnp.hstack([near, far]), anchors)
