"""Dense linear algebra at full precision."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxssl.numerics import lapack

_TILE = 500
_MOST_TILES = 6


def matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` without the reduced precision that a GPU uses by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Return `a @ b.T` at full precision, with no transposed copy. XLA is fastest in this layout."""
    return jnp.inner(a, b, precision=jax.lax.Precision.HIGHEST)


def symmetrize(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    return (A + A.T) / 2


def upper_tiles(A: Float[Array, "n h"], B: Float[Array, "n h"]) -> list[list[Array]]:
    """Return the tiles of AᵀB, known to be symmetric, from the diagonal rightward. See `join_tiles`.

    XLA has no symmetric product of its own.
    """
    h = A.shape[1]
    edges = np.linspace(0, h, np.clip(round(h / _TILE), 1, _MOST_TILES) + 1).astype(int)

    def strips(M: Array) -> list[Array]:
        # XLA would fold these transposes back into a product that is half as fast.
        return jax.lax.optimization_barrier([M[:, start:stop].T for start, stop in itertools.pairwise(edges)])

    left = strips(A)
    right = left if B is A else strips(B)
    return [[inner(a, b) for b in right[i:]] for i, a in enumerate(left)]


def join_tiles(upper: list[list[Array]]) -> Float[Array, "h h"]:
    return jnp.block([[upper[j][i - j].T for j in range(i)] + row for i, row in enumerate(upper)])


def project_psd(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """Return the positive semidefinite matrix nearest to `A` in the Frobenius norm. Costs O(d³).

    >>> project_psd(jnp.diag(jnp.array([2.0, -1.0]))).diagonal()
    Array([2., 0.], dtype=float32)
    """
    chex.assert_shape(A, (len(A), len(A)))
    values, vectors = lapack.eigh(A)
    return symmetrize(matmul(vectors * jnp.maximum(values, 0), vectors.T))
