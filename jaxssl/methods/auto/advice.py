"""Which rows deserve a look: those to label first or next, and those that are unlike every label."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.folds import NEAR_COPY, Folds
from jaxssl.methods.auto.views import STANDARDIZED, Sample, distances, neighborhood
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul

N_ADVISED = 20
_NEIGHBORS = 10


@jit
def first_rows(sample: Sample, *, count: int) -> Int[Array, "count"]:
    """The rows that, one after another, bring all others nearest to a label; -1 once none would."""
    D = distances(sample.coordinates[STANDARDIZED], sample.coordinates[STANDARDIZED])
    return _cover(
        sample, D, jnp.full(len(D), D.max() + 1), sample.real.astype(D.dtype), sample.distinct, count
    )


@jit
def advise(
    sample: Sample, folds: Folds, chances: Float[Array, "m c"]
) -> tuple[Int[Array, "k"], Float[Array, "m"]]:
    """Return the rows to label next, and how unfamiliar each row of the sample is.

    The former bring the doubtful rows nearest to a label. Doubt alone would pick outliers, and many rows from
    one spot. The latter is how much farther a row's nearest label is than its neighbors are, which is large
    in a cluster with no label. It is in standard deviations of the same figure among the labeled rows.
    """
    Z, m, worth = folds.coordinates[STANDARDIZED], len(sample.rows), folds.worth[-1]
    D = distances(Z, Z)
    top = jax.lax.top_k(chances, 2)[0]
    doubt = folds.unlabeled * (1 - (top[:, 0] - top[:, 1]))
    to_label = D[:m, m:].min(1)
    advice = _cover(sample, D[:m, :m], to_label, doubt, folds.unlabeled, N_ADVISED)

    around = neighborhood(jnp.where(sample.distinct, D[:, :m], jnp.inf), _NEIGHBORS, _NEIGHBORS)
    to_other = D[m:, m:].min(1, where=D[m:, m:] > NEAR_COPY * around[m:], initial=D.max())
    usual = to_other - around[m:, 0]
    mean = jnp.average(usual, weights=worth)
    spread = jnp.sqrt(jnp.average((usual - mean) ** 2, weights=worth)) + 0.02 * jnp.average(
        around[m:, 0], weights=worth
    )
    return advice, jnp.where(folds.unlabeled, (to_label - around[:m, 0] - mean) / spread, 0)


def _cover(
    sample: Sample,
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
        return jnp.minimum(to_label, D[best]), jnp.where(gains[best] > 0, sample.rows[best], -1)

    return jax.lax.scan(pick, to_label, length=count)[1]
