"""The Gaussian (RBF) kernel, and features whose inner products reproduce it."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows, radius, row_keys, take


class KernelMap(NamedTuple):
    """Whitened Nyström features: H = K(X, landmarks) · root⁻ᵀ."""

    landmarks: Float[Array, "m d"]
    width: Float[Array, ""]
    root: Float[Array, "m m"]
    """The lower Cholesky factor of the landmarks' kernel matrix."""


def rbf_kernel(A: Float[Array, "n d"], B: Float[Array, "m d"], width: Scalar | float) -> Float[Array, "n m"]:
    """Return exp(−‖a − b‖²/width²) for every pair of rows. Costs O(n·m·d).

    >>> rbf_kernel(jnp.array([[0.0], [2.0]]), jnp.array([[0.0]]), 2.0)[:, 0]
    Array([1.        , 0.36787945], dtype=float32)
    """
    chex.assert_equal_shape_suffix([A, B], 1)
    center = B.mean(0)
    return jnp.exp(-squared_distances((A - center) / width, (B - center) / width))


def choose_landmarks(X: Rows, *, n_landmarks: int) -> Float[Array, "m d"]:
    """Return all rows, or a sample of `n_landmarks` that does not depend on their order, origin or scale.

    >>> X = jnp.arange(6.0)[:, None] ** 2
    >>> bool((choose_landmarks(X, n_landmarks=2) == choose_landmarks(X[::-1], n_landmarks=2)).all())
    True
    """
    n = len(X)
    if n <= n_landmarks:
        return take(X, jnp.arange(n))
    # Equal rows have equal keys, so even spacing wastes fewer landmarks on them than a prefix would.
    return take(X, jnp.argsort(row_keys(X))[np.arange(n_landmarks) * n // n_landmarks])


@functools.partial(jax.jit, static_argnames="n_landmarks")
def fit_kernel_map(X: Rows, kernel_width: Scalar | float = 1.0, *, n_landmarks: int) -> KernelMap:
    """Prepare features H with HHᵀ ≈ K (Williams and Seeger 2001); equal to K if every row is a landmark.

    `kernel_width` is in units of the rows' root mean square distance from their mean, so 1 gives
    scikit-learn's `gamma="scale"` on centered columns. Costs O(m³ + m²d) for m landmarks.

    >>> X = jnp.array([[0.0], [1.0], [3.0]])
    >>> kernel = fit_kernel_map(X, n_landmarks=3)
    >>> H = kernel_features(kernel, X)
    >>> bool(jnp.allclose(H @ H.T, rbf_kernel(X, X, kernel.width), atol=1e-4))
    True
    """
    landmarks = choose_landmarks(X, n_landmarks=n_landmarks)
    width = kernel_width * radius(X)
    m = len(landmarks)
    # Close or equal landmarks make the matrix singular; this ridge is just above its rounding error.
    ridge = 10 * m * jnp.finfo(X.dtype).eps * jnp.eye(m, dtype=X.dtype)
    return KernelMap(landmarks, width, lapack.cholesky(rbf_kernel(landmarks, landmarks, width) + ridge))


@jax.jit
def kernel_features(kernel: KernelMap, X: Rows) -> Float[Array, "n m"]:
    """Return the features of any rows. Costs O(n·m² + n·m·d)."""

    def features(rows: Array) -> Array:
        values = rbf_kernel(take(X, rows), kernel.landmarks, kernel.width)
        return lapack.solve_triangular(kernel.root, values.T, lower=True).T

    return map_blocks(features, len(X), block_size(max(kernel.landmarks.shape)))


def dual_weights(kernel: KernelMap, coef: Float[Array, "m c"]) -> Float[Array, "m c"]:
    """Turn weights on the features into weights on the landmarks, with which a row costs O(md), not O(m²)."""
    return lapack.solve_triangular(kernel.root, coef, trans="T", lower=True)


def kernel_sums(
    X: Rows, landmarks: Float[Array, "m d"], width: Scalar, weights: Float[Array, "m c"]
) -> Float[Array, "n c"]:
    """Return K(X, landmarks)·weights, in blocks of rows."""

    def sums(rows: Array) -> Array:
        return matmul(rbf_kernel(take(X, rows), landmarks, width), weights)

    return map_blocks(sums, len(X), block_size(max(landmarks.shape)))
