"""Which rows to label next."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.views import STANDARDIZED, View, distances, project_all
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import row_keys

N_ADVISED = 20
_MAX_CANDIDATES = 2000


@jit
def rows_to_label(
    views: View, X: Float[Array, "n d"], labels: Labels, predictions: tuple[Float[Array, "n c"], Array]
) -> Int[Array, "k"]:
    """Pick, greedily, the rows that bring the doubtful rows nearest to a label; -1 once none would.

    Doubt alone would pick outliers, and many rows from one spot. Costs O(k·m² + m·l) for m candidates.
    """
    n, m = len(X), min(len(X), _MAX_CANDIDATES)
    candidates = jnp.argsort(row_keys(X))[np.arange(m) * n // m]
    Z = project_all(views, X[jnp.concatenate([candidates, labels.rows])])[STANDARDIZED]
    D = distances(Z[:m], Z, False)
    top = jax.lax.top_k(predictions[0][candidates], 2)[0]
    doubt = 1 - (top[:, 0] - top[:, 1])

    def pick(to_label: Array, _: None) -> tuple[Array, Array]:
        gains = matmul(jnp.maximum(to_label - D[:, :m], 0), doubt)
        best = gains.argmax()
        return jnp.minimum(to_label, D[best, :m]), jnp.where(gains[best] > 0, candidates[best], -1)

    return jax.lax.scan(pick, D[:, m:].min(1, where=labels.present, initial=jnp.inf), length=N_ADVISED)[1]
