"""Dense linear algebra at full precision."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` without the reduced precision that a GPU uses by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def symmetrize(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    return (A + A.T) / 2


def project_psd(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """Return the positive semidefinite matrix nearest to `A` in the Frobenius norm. Costs O(d³).

    >>> project_psd(jnp.diag(jnp.array([2.0, -1.0]))).diagonal()
    Array([2., 0.], dtype=float32)
    """
    chex.assert_shape(A, (len(A), len(A)))
    values, vectors = jnp.linalg.eigh(A)
    return symmetrize(matmul(vectors * jnp.maximum(values, 0), vectors.T))
