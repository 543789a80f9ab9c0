"""Dense linear algebra at full precision."""

import functools
import math
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import sum_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.host import CORES, on_all_cores, on_host, suits_host, where_cpu

Number = Float[Array, ""] | float

_STRIP = 128
ROWS_PER_PRODUCT = 1024


def matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` without the reduced precision that a GPU uses by default."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Float[Array, "n d"], b: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Return `a @ b.T` at full precision, with no transposed copy. XLA is fastest in this layout."""
    return jnp.inner(a, b, precision=jax.lax.Precision.HIGHEST)


def long_product(A: Float[Array, "n d"], B: Float[Array, "d m"]) -> Float[Array, "n m"]:
    """Return AB for a large A, at BLAS's speed on a CPU. Under vmap, all the Bs make one wide product."""

    def fast(A: Array, B: Array) -> Array:
        shape = jax.ShapeDtypeStruct((B.shape[1], len(A)), A.dtype)
        return _inner(shape, B.T, A, vmap_method="expand_dims").T

    return where_cpu(fast, matmul)(A, B) if suits_host(A, B) else matmul(A, B)


@on_host
def _inner(a: np.ndarray, b: np.ndarray, product: np.ndarray) -> None:
    if b.size == math.prod(b.shape[-2:]):
        a, b, product = (each.reshape(-1, each.shape[-1]) for each in (a, b, product))

    def fill(start: int) -> None:
        part = slice(start, start + width)
        np.matmul(a, b[..., part, :].mT, out=product[..., part])

    width = max(math.ceil(b.shape[-2] / CORES), _STRIP)
    on_all_cores(fill, range(0, b.shape[-2], width))


def symmetrize(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    return (A + A.T) / 2


def symmetric_product(A: Float[Array, "n h"], B: Float[Array, "n h"]) -> Float[Array, "h h"]:
    """Return AᵀB, which is known to be symmetric. On a CPU, BLAS computes little more than half of it."""

    def plain(A: Array, B: Array) -> Array:
        return matmul(A.T, B)

    fast = functools.partial(_symmetric_product, jax.ShapeDtypeStruct((A.shape[1],) * 2, A.dtype))
    return where_cpu(fast, plain)(A, B) if suits_host(A, B) else plain(A, B)


@on_host
def _symmetric_product(A: np.ndarray, B: np.ndarray, product: np.ndarray) -> None:
    def fill(start: int) -> None:
        strip, below = slice(start, start + _STRIP), slice(start + _STRIP, None)
        np.matmul(A[:, strip].T, B[:, start:], out=product[strip, start:])
        product[strip, strip] = np.triu(product[strip, strip]) + np.triu(product[strip, strip], 1).T
        product[below, strip] = product[strip, below].T

    on_all_cores(fill, range(0, len(product), _STRIP))


def gram(
    rows_of: Callable[[Array], Array], n: int, mask: Bool[Array, "n"] | None = None
) -> Float[Array, "h h"]:
    """Return HᵀH over the real rows of an H that `rows_of(indices)` gives a block at a time."""

    def product(rows: Array, real: Array) -> Array:
        block = rows_of(rows) * (real if mask is None else real & mask[rows])[:, None]
        return symmetric_product(block, block)

    return sum_blocks(product, n, ROWS_PER_PRODUCT)


def root(x: Array) -> Array:
    """The square root of the positive part of x. At zero its derivative is zero, not infinite."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def reciprocal(x: Array) -> Array:
    """1/x where x is positive, and zero elsewhere."""
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def not_differentiable(tree: Any, reason: str) -> Any:
    """Return `tree`, but refuse to differentiate through it, where the derivative would be wrong."""
    return tree


@not_differentiable.defjvp
def _refuse(reason: str, *_: tuple) -> tuple:
    raise TypeError(reason)


def scattered(rows: int, columns: int, dtype: jnp.dtype) -> Float[Array, "rows columns"]:
    """A fixed matrix of numbers in [-1, 1] that look random and are the same in float32 and float64.

    More rows extend it, so padding changes none of its numbers.
    """
    index = jnp.arange(1, rows * columns + 1, dtype=jnp.uint32).reshape(rows, columns)
    mixed = index * jnp.uint32(2654435761)
    return ((mixed ^ (mixed >> 15)) * jnp.uint32(2246822519) >> 8).astype(dtype) / 2**23 - 1


def principal_axes(
    A: Float[Array, "d d"], count: int, probes: Float[Array, "d count"] | None = None
) -> tuple[Float[Array, "count"], Float[Array, "d count"]]:
    """Return the `count` largest eigenvalues of a symmetric A, and eigenvectors that rounding did not choose.

    A vector's sign is arbitrary, and so are the vectors of equal eigenvalues. Each is therefore taken as the
    projection of a fixed probe on its eigenspace, made orthogonal to the vectors before it.
    """
    values, vectors = (part[..., ::-1] for part in lapack.eigh(A))
    leading, eps = values[:count], jnp.finfo(A.dtype).eps
    probes = scattered(len(A), len(leading), A.dtype) if probes is None else probes[:, : len(leading)]
    equal = jnp.abs(values[:, None] - leading) <= eps**0.5 * jnp.abs(leading) + 8 * eps * values[0]
    mixes, triangle = lapack.qr(jnp.where(equal, matmul(vectors.T, probes), 0))
    return leading, matmul(vectors, jnp.where(jnp.diag(triangle) < 0, -mixes, mixes))


@jit
def project_psd(A: Float[Array, "d d"]) -> Float[Array, "d d"]:
    """Return the positive semidefinite matrix nearest to `A` in the Frobenius norm. Costs O(d³).

    It can be differentiated, also where eigenvalues are equal.

    Args:
        A: A square matrix. Only its symmetric part matters.

    >>> import jax.numpy as jnp
    >>> from jaxssl import project_psd
    >>> project_psd(jnp.diag(jnp.array([2.0, -1.0]))).diagonal()
    Array([2., 0.], dtype=float32)
    """
    chex.assert_shape(A, (len(A), len(A)))
    return _positive_part(A.astype(jnp.result_type(A, float)))


def _rebuilt(values: Array, vectors: Array) -> Array:
    return symmetrize(matmul(vectors * jnp.maximum(values, 0), vectors.T))


@jax.custom_jvp
def _positive_part(A: Array) -> Array:
    return _rebuilt(*lapack.eigh(A))


@_positive_part.defjvp
def _positive_part_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """In the eigenbasis, entry (i, j) is scaled by (λ_i⁺ − λ_j⁺)/(λ_i − λ_j), written to avoid 0/0."""
    values, vectors = lapack.eigh(*primals)
    positive, size = jnp.maximum(values, 0), jnp.abs(values)
    slopes = (positive[:, None] + positive) * reciprocal(size[:, None] + size)
    change = slopes * matmul(matmul(vectors.T, symmetrize(*tangents)), vectors)
    return _rebuilt(values, vectors), matmul(matmul(vectors, change), vectors.T)
