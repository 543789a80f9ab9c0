"""The Gaussian (RBF) kernel, and features whose inner products reproduce it."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, radius, row_keys, take


@brief
class KernelMap(NamedTuple):
    """Whitened Nyström features, H = K(X, landmarks)·root⁻ᵀ, which `kernel_features` evaluates.

    Attributes:
        landmarks: The rows that the kernel is centered on.
        width: The kernel's width, in the units of the rows.
        root: The lower Cholesky factor of the landmarks' kernel matrix.

    >>> import jax.numpy as jnp
    >>> from jaxssl import fit_kernel_map
    >>> fit_kernel_map(jnp.array([[0.0], [1.0], [3.0]]), n_landmarks=3).root.shape
    (3, 3)
    """

    landmarks: Float[Array, "m d"]
    width: Float[Array, ""]
    root: Float[Array, "m m"]


def rbf_kernel(A: Float[Array, "n d"], B: Float[Array, "m d"], width: Number) -> Float[Array, "n m"]:
    """Return exp(−‖a − b‖²/width²) for every pair of rows. Costs O(n·m·d).

    Args:
        A: The first rows, n×d.
        B: The second rows, m×d.
        width: The distance at which the kernel falls to 1/e.

    >>> import jax.numpy as jnp
    >>> from jaxssl import rbf_kernel
    >>> rbf_kernel(jnp.array([[0.0], [2.0]]), jnp.array([[0.0]]), 2.0)[:, 0]
    Array([1.        , 0.36787945], dtype=float32)
    """
    chex.assert_equal_shape_suffix([A, B], 1)
    center = B.mean(0)
    return jnp.exp(-squared_distances((A - center) / width, (B - center) / width))


def choose_landmarks(X: Rows, mask: Mask = None, *, n_landmarks: int) -> Float[Array, "m d"]:
    """Return all rows, or a sample of `n_landmarks` that does not depend on their order, origin or scale.

    Where a `mask` leaves too few real rows, some repeat, which adds nothing to the features' span.

    >>> X = jnp.arange(6.0)[:, None] ** 2
    >>> bool((choose_landmarks(X, n_landmarks=2) == choose_landmarks(X[::-1], n_landmarks=2)).all())
    True
    """
    m = min(len(X), n_landmarks)
    if mask is None and len(X) == m:
        return take(X, jnp.arange(m))
    real = jnp.ones(len(X), bool) if mask is None else mask
    # Equal rows have equal keys, so even spacing wastes fewer landmarks on them than a prefix would.
    order, (step, rest) = jnp.argsort(jnp.where(real, row_keys(X, mask), 2)), divmod(real.sum(), m)
    return take(X, order[jnp.arange(m) * step + jnp.arange(m) * rest // m])


@jit
def fit_kernel_map(X: Rows, kernel_width: Number = 1.0, mask: Mask = None, *, n_landmarks: int) -> KernelMap:
    """Prepare features H with HHᵀ ≈ K (Williams and Seeger 2001); equal to K if every row is a landmark.

    A `kernel_width` of 1 gives scikit-learn's `gamma="scale"` on centered columns. Costs O(m³ + m²d).

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        mask: True on the real rows. The others are padding, and change no result.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.

    >>> import jax.numpy as jnp
    >>> from jaxssl import fit_kernel_map, kernel_features, rbf_kernel
    >>> X = jnp.array([[0.0], [1.0], [3.0]])
    >>> kernel = fit_kernel_map(X, n_landmarks=3)
    >>> H = kernel_features(kernel, X)
    >>> bool(jnp.allclose(H @ H.T, rbf_kernel(X, X, kernel.width), atol=1e-4))
    True
    """
    landmarks = choose_landmarks(X, mask, n_landmarks=n_landmarks)
    width = kernel_width * radius(X, mask)
    K = rbf_kernel(landmarks, landmarks, width)
    return KernelMap(landmarks, width, lapack.cholesky(K + _ridge(jax.lax.stop_gradient(K))))


def _ridge(K: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """Close or equal landmarks make K singular, so it gets a ridge above its rounding error.

    In float32 a ridge that is always safe would change the model, so a smaller one is tried first.
    """
    rounding = len(K) * jnp.finfo(K.dtype).eps * jnp.eye(len(K), dtype=K.dtype)
    if K.dtype == jnp.float64:
        return 10 * rounding
    return jnp.where(jnp.isfinite(lapack.cholesky(K + rounding / 8)).all(), rounding / 4, 10 * rounding)


@jit
def kernel_features(kernel: KernelMap, X: Rows) -> Float[Array, "n m"]:
    """Return the features of any rows. Costs O(n·m² + n·m·d).

    Args:
        kernel: The map, from `fit_kernel_map`.
        X: The rows, n×d, as an array or a `SparseMatrix`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import fit_kernel_map, kernel_features
    >>> X = jnp.array([[0.0], [1.0], [3.0]])
    >>> kernel_features(fit_kernel_map(X, n_landmarks=3), X).shape
    (3, 3)
    """

    def features(rows: Array) -> Array:
        values = rbf_kernel(take(X, rows), kernel.landmarks, kernel.width)
        return lapack.solve_lower(kernel.root, values.T).T

    return map_blocks(features, len(X), block_size(max(kernel.landmarks.shape)))


@jit
def dual_weights(kernel: KernelMap, coef: Float[Array, "m c"]) -> Float[Array, "m c"]:
    """Turn weights on the features into weights on the landmarks, with which a row costs O(md), not O(m²)."""
    return lapack.solve_lower(kernel.root, coef, transposed=True)


@jit
def kernel_sums(
    X: Rows, landmarks: Float[Array, "m d"], width: Array, weights: Float[Array, "m c"]
) -> Float[Array, "n c"]:
    """Return K(X, landmarks)·weights, in blocks of rows."""

    def sums(rows: Array) -> Array:
        return matmul(rbf_kernel(take(X, rows), landmarks, width), weights)

    return map_blocks(sums, len(X), block_size(max(landmarks.shape)))
