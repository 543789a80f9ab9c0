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
_PARTS = 3  # a first label speaks for at most one of so many parts of the table
_CLOSE = 1 / 60  # the share of the rows that it serves about equally well
_MOST_CANDIDATES = 640


@jit
def first_rows(sample: Sample, *, count: int) -> Int[Array, "count"]:
    """The rows that, one after another, bring all others nearest to a label; -1 once none would.

    A row's cost adds its distance from the label and its rank among the label's neighbors. By distances
    alone, a row at the center would be near to all others, and a tight family would count for too much.
    """
    Z, m, n = sample.coordinates[STANDARDIZED], len(sample.rows), sample.real.sum()
    D = distances(Z, Z)
    nearest = jax.lax.top_k(jnp.where(sample.real, -D, -jnp.inf).astype(jnp.float32), m // _PARTS + 1)[1]
    ranks = jnp.full((m, m), m).at[jnp.arange(m)[:, None], nearest].set(jnp.arange(nearest.shape[1]))
    costs = D + jnp.log(jnp.minimum(ranks, n // _PARTS + 1) + _CLOSE * n)
    return _cover(sample.rows, costs, jnp.full(m, costs.max()), sample.real * 1.0, sample.distinct, count)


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
