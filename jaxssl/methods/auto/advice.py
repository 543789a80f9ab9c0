"""Which rows to label next."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import STANDARDIZED, Sample, distances
from jaxssl.numerics.linalg import matmul

N_ADVISED = 20


def rows_to_label(sample: Sample, folds: Folds, chances: Float[Array, "m c"]) -> Int[Array, "k"]:
    """Pick, greedily, the rows that bring the doubtful rows nearest to a label; -1 once none would.

    Doubt alone would pick outliers, and many rows from one spot. Costs O(k·m² + m·l).
    """
    Z, m = folds.coordinates[STANDARDIZED], len(sample.rows)
    D = distances(Z[:m], Z)
    unlabeled = folds.unlabeled
    top = jax.lax.top_k(chances, 2)[0]
    doubt = unlabeled * (1 - (top[:, 0] - top[:, 1]))

    def pick(to_label: Array, _: None) -> tuple[Array, Array]:
        gains = unlabeled * matmul(jnp.maximum(to_label - D[:, :m], 0), doubt)
        best = gains.argmax()
        return jnp.minimum(to_label, D[best, :m]), jnp.where(gains[best] > 0, sample.rows[best], -1)

    return jax.lax.scan(pick, D[:, m:].min(1), length=N_ADVISED)[1]
