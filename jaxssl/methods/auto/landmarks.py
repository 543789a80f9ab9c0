"""The few thousand points that stand for a table of any length."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.kernels import choose_landmarks
from jaxssl.methods.auto.views import STANDARDIZED, View, project_all
from jaxssl.numerics.blocks import block_size, sum_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances

MAX_LANDMARKS = 2500
_LLOYD_STEPS = 2


@jit
def sample_rows(X: Float[Array, "n d"]) -> Float[Array, "m d"]:
    return choose_landmarks(X, n_landmarks=MAX_LANDMARKS)


@jit
def place_landmarks(
    views: View, sample: Float[Array, "m d"], X: Float[Array, "n d"]
) -> Float[Array, "views m q"]:
    """Return the rows themselves or, if there are more than `sample`, k-means centers that start from it.

    Centers average away the noise of single rows, so every row has its say in the graph. Costs O(nq(d + m)).
    """
    start, m = project_all(views, sample), len(sample)
    if len(X) == m:
        return start

    def move(_: Array, centers: Array) -> Array:
        def totals(rows: Array, real: Array) -> tuple[Array, Array]:
            Z = project_all(views, X[rows])
            nearest = jnp.where(real, squared_distances(Z[STANDARDIZED], centers[STANDARDIZED]).argmin(1), m)
            sums = jnp.zeros_like(centers).at[:, nearest].add(Z, mode="drop")
            return sums, jnp.zeros((m, 1), Z.dtype).at[nearest].add(1, mode="drop")

        sums, counts = sum_blocks(totals, len(X), block_size(max(m, X.shape[1])))
        return jnp.where(counts > 0, sums / jnp.maximum(counts, 1), centers)

    return jax.lax.fori_loop(0, _LLOYD_STEPS, move, start)
