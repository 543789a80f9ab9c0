"""A few triplets for each labeled row, for when there are too many to take them all.

Every choice rests on the rows' content, so their order, a shift and a uniform scale change nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.graphs.neighbors import nearest_to
from jaxssl.graphs.pairs import pair_distances
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.rows import Mask, row_keys
from jaxssl.solvers.triplets import Triplets

_TARGETS, _IMPOSTORS, _POOL = 4, 8, 96
_ROUNDS, _MEMORY = 5, 0.2
_GOLDEN = (5**0.5 - 1) / 2


class SortedLabels(NamedTuple):
    """The labeled rows, class by class and within a class in a random-looking order. Padding comes last."""

    rows: Int[Array, "l"]
    classes: Int[Array, "l"]
    starts: Int[Array, "l"]
    """Where each row's class begins."""
    sizes: Int[Array, "l"]
    """The size of each row's class; zero on padding."""

    def classmates(self, count: int) -> Int[Array, "l count"]:
        """The rows that follow each row in its class."""
        ahead, sizes = jnp.arange(1, count + 1), self.sizes[:, None]
        within = (jnp.arange(len(self.rows))[:, None] - self.starts[:, None] + ahead) % jnp.maximum(sizes, 1)
        return jnp.where(ahead < sizes, self.starts[:, None] + within, -1)

    def targets(self, points: Float[Array, "l d"], count: int) -> Int[Array, "l count"]:
        """Each row's nearest classmates, among these centered points."""

        def same_class(block: Array) -> Array:
            return (self.classes[block, None] == self.classes) & (self.classes >= 0)

        return nearest_to(points, jnp.arange(len(points)), count, allowed=same_class).indices

    def impostors(self, count: int, draw: Number = 0) -> Int[Array, "l count"]:
        """An evenly spaced sample of the rows of other classes, or all of them. It differs with `draw`."""
        present = self.sizes > 0
        total, slots = present.sum(), jnp.arange(count)
        others = jnp.where(present, total - self.sizes, 0)[:, None]
        offsets = (_GOLDEN * jnp.arange(len(self.rows)) + 2**0.5 * draw) % 1
        spaced = ((offsets[:, None] + slots) * jnp.maximum(others / count, 1)).astype(int)
        return jnp.where(slots < others, ((self.starts + self.sizes)[:, None] + spaced) % total, -1)


def sort_labels(X: Float[Array, "n d"], labels: Labels, mask: Mask = None) -> SortedLabels:
    counts = labels.targets.sum(0).astype(int)
    order = jnp.argsort(
        jnp.where(labels.present, 3 * labels.classes + row_keys(X, mask)[labels.rows], jnp.inf)
    )
    classes = labels.classes[order]
    sizes = jnp.where(classes >= 0, counts[classes], 0)
    return SortedLabels(labels.rows[order], classes, (counts.cumsum() - counts)[classes], sizes)


def mine_triplets(
    X: Float[Array, "n d"], labels: Labels, pilot: Callable[[Triplets], Array], mask: Mask
) -> Triplets:
    """Give each labeled row 4 near classmates and 8 near rows of other classes, under a learned metric.

    `pilot(triplets)` returns a rough M. The first pilot sees random classmates, which find the directions
    that part the classes' means. The second also sees Euclidean neighbors, which find those that part their
    clusters. Later ones choose by a running mean of the pilots' metrics: the nearest classmates, and the
    nearest of 96 sampled impostors. X must be centered. Each of the five rounds costs O(l²d) and a pilot.
    """
    ordered = sort_labels(X, labels, mask)
    points = X[ordered.rows]
    identity = jnp.eye(X.shape[1], dtype=X.dtype)

    def refine(index: Array, state: tuple[Array, Triplets]) -> tuple[Array, Triplets]:
        M, triplets = state
        rough = pilot(triplets)
        M = _MEMORY * M + (1 - _MEMORY) * rough / jnp.where(jnp.trace(rough) > 0, jnp.trace(rough), 1)
        near = ordered.targets(matmul(points, lapack.cholesky(M)), _TARGETS)
        pool = ordered.impostors(_POOL, index + 1)
        distances = jnp.where(pool >= 0, pair_distances(points, M, pool), jnp.inf)
        far = jnp.take_along_axis(pool, jax.lax.top_k(-distances.astype(jnp.float32), _IMPOSTORS)[1], 1)
        near = jnp.where(index == 0, jnp.hstack([near[:, : _TARGETS // 2], euclidean]), near)
        far = jnp.where(index == 0, ordered.impostors(_IMPOSTORS, 1), far)
        return M, triplets._replace(near=near.astype(int), far=far)

    euclidean = ordered.targets(points, _TARGETS // 2)
    first = Triplets(ordered.rows, ordered.classmates(_TARGETS), ordered.impostors(_IMPOSTORS))
    return jax.lax.fori_loop(0, _ROUNDS, refine, (identity / len(identity), first))[1]
