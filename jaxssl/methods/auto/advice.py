"""Which rows deserve a look: those to label first or next, and those that are unlike every label."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.folds import NEAR_COPY, Folds
from jaxssl.methods.auto.views import STANDARDIZED, Sample, distances, neighborhood
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import evenly

N_ADVISED = 20
_NEIGHBORS = 10
_MOST_CANDIDATES = 640


@jit
def first_rows(sample: Sample, *, count: int) -> Int[Array, "count"]:
    """The rows that, one after another, bring all others nearest to a label; -1 once none would."""
    D = distances(sample.coordinates[STANDARDIZED], sample.coordinates[STANDARDIZED])
    return _cover(
        sample.rows, D, jnp.full(len(D), D.max() + 1), sample.real.astype(D.dtype), sample.distinct, count
    )


@jit
def spacing(sample: Sample) -> Float[Array, "m 1"]:
    return _spacing(sample, sample.coordinates[STANDARDIZED])


def _spacing(sample: Sample, Z: Float[Array, "k q"]) -> Float[Array, "k 1"]:
    """How far from each of these rows its neighbors in the sample are. Its copies count among them."""
    D = distances(Z, sample.coordinates[STANDARDIZED])
    return neighborhood(jnp.where(sample.real, D, jnp.inf), _NEIGHBORS, _NEIGHBORS)


@jit
def advise(
    sample: Sample, spaces: Float[Array, "m 1"], folds: Folds, chances: Float[Array, "m c"]
) -> tuple[Int[Array, "k"], Float[Array, "m"]]:
    """Return the rows to label next, and how unfamiliar each row of the sample is.

    The former bring the doubtful rows nearest to a label. Doubt alone would pick outliers, and many rows from
    one spot. The latter is how much farther a row's nearest label is than its neighbors are, which is large
    in a cluster with no label. It is in standard deviations of the same figure among the labeled rows.
    """
    Z, m, worth = folds.coordinates[STANDARDIZED], len(sample.rows), folds.worth[-1]
    D, top = distances(Z, Z[m:]), jax.lax.top_k(chances, 2)[0]
    doubt, to_label = folds.unlabeled * (1 - (top[:, 0] - top[:, 1])), D[:m].min(1)
    some, real = evenly(folds.unlabeled, _MOST_CANDIDATES)
    advice = _cover(
        sample.rows[some], distances(Z[some], Z[some]), to_label[some], real * doubt[some], real, N_ADVISED
    )

    around = _spacing(sample, Z[m:])
    usual = D[m:].min(1, where=D[m:] > NEAR_COPY * around, initial=D.max()) - around[:, 0]
    mean, least = jnp.average(usual, weights=worth), 0.02 * jnp.average(around[:, 0], weights=worth)
    spread = jnp.sqrt(jnp.average((usual - mean) ** 2, weights=worth)) + least
    return advice, jnp.where(folds.unlabeled, (to_label - spaces[:, 0] - mean) / spread, 0)


def _cover(
    rows: Int[Array, "m"],
    D: Float[Array, "m m"],
    to_label: Float[Array, "m"],
    weights: Float[Array, "m"],
    allowed: Bool[Array, "m"],
    count: int,
) -> Int[Array, "count"]:
    """Greedily lower the weighted sum of the distances to a label. Costs O(count·m²)."""

    def pick(to_label: Array, _: None) -> tuple[Array, Array]:
        gains = allowed * matmul(jnp.maximum(to_label - D, 0), weights)
        best = (gains >= gains.max() * (1 - 1e-6)).argmax()  # the first of those that tie but for rounding
        return jnp.minimum(to_label, D[best]), jnp.where(gains[best] > 0, rows[best], -1)

    return jax.lax.scan(pick, to_label, length=count)[1]
