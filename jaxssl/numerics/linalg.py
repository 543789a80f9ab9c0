"""Dense linear algebra at full precision."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TILE = 500


def matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` without the reduced precision that a GPU uses by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Return `a @ b.T` at full precision, with no transposed copy. This is the layout that XLA does fastest."""
    return jnp.inner(a, b, precision=jax.lax.Precision.HIGHEST)


def symmetrize(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    return (A + A.T) / 2


def upper_product(A: Float[Array, "n h"], B: Float[Array, "n h"]) -> Float[Array, "h h"]:
    """Return AᵀB, known to be symmetric, with only its upper triangle sure to be filled.

    XLA has no symmetric product, so this skips the tiles below the diagonal. Finish with `mirror_upper`.
    """
    h = A.shape[1]
    tiles = round(h / _TILE)
    # XLA multiplies twice as fast when the summed axis is the last, but would fold these transposes back.
    left, right = jax.lax.optimization_barrier((A.T, B.T))
    if tiles < 2:
        return matmul(left, right.T)
    width = -(-h // tiles)

    def fill(product: Array, corner: Array) -> tuple[Array, None]:
        a = jax.lax.dynamic_slice_in_dim(left, corner[0], width)
        b = jax.lax.dynamic_slice_in_dim(right, corner[1], width)
        return jax.lax.dynamic_update_slice(product, matmul(a, b.T), tuple(corner)), None

    corners = width * np.transpose(np.triu_indices(tiles))
    return jax.lax.scan(fill, jnp.zeros((h, h), jnp.result_type(A, B)), corners)[0]


def mirror_upper(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    return jnp.triu(A) + jnp.triu(A, 1).T


def project_psd(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """Return the positive semidefinite matrix nearest to `A` in the Frobenius norm. Costs O(d³).

    >>> project_psd(jnp.diag(jnp.array([2.0, -1.0]))).diagonal()
    Array([2., 0.], dtype=float32)
    """
    chex.assert_shape(A, (len(A), len(A)))
    values, vectors = jnp.linalg.eigh(A)
    return symmetrize(matmul(vectors * jnp.maximum(values, 0), vectors.T))
