"""Kernel-β and Kernel-A (Yeung and Chang 2007; reconstructions).

Both take the leading eigenvectors of an RBF kernel on all rows, K = Σ l_r v_r v_rᵀ, and learn a linear map A
of the coordinates V whose column r is √l_r·v_r. New rows are placed by the Nyström extension.

    Kernel-β   A is diagonal, and gives v_r the weight β_r ∝ 1/mean_similar (v_r[i] − v_r[j])²
    Kernel-A   minimize  mean_similar q_ij(A)² + ρ·mean_neighbors (q_ij(A) − q_ij(I))²

The similar pairs are labeled rows of one class, and q_ij(A) = ‖(V_i − V_j)A‖.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.kernels import KernelMap, dual_weights, fit_kernel_map, kernel_features, kernel_sums
from jaxssl.features.labels import Labels, label_scatters
from jaxssl.features.scaling import Scaler, Standardize, fit_scaler, scale
from jaxssl.graphs.neighbors import Neighbors, NeighborSearch, nearest_neighbors
from jaxssl.graphs.pairs import pair_distances, pair_scatter
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import KernelMachine, kernel_machine
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, gram, matmul, principal_axes, reciprocal, root, scattered
from jaxssl.numerics.rows import Mask, cleared, column_means, column_variances, count, radius
from jaxssl.numerics.status import Status, flag, flag_not_finite


@fit_function
def fit_kernel_beta(
    X: Float[Array, "n d"],
    labels: Labels,
    kernel_width: Number = 1.0,
    mask: Mask = None,
    *,
    n_components: int = 10,
    n_landmarks: int = 1000,
    standardize: Standardize = "auto",
) -> KernelMachine:
    """Fit Kernel-β: give each leading eigenvector of an RBF kernel a new weight β_r.

    β minimizes the mean squared distance of labeled pairs of one class, subject to Σβ_r = Σ√l_r. Costs
    O(nm²) for m landmarks.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        mask: True on the real rows. The others are padding, and change no result.
        n_components: How many of the kernel's leading eigenvectors to keep.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_kernel_beta
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> fit_kernel_beta(X, labels, n_components=2)(X).shape
    (4, 2)
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    kernel = fit_kernel_map(Z, kernel_width, mask, n_landmarks=n_landmarks)
    axes, V = _leading_eigenvectors(kernel, Z, mask, n_components=n_components)
    return _model(scaler, kernel, axes, _beta_map(V, labels, mask), labels)


@fit_function
def fit_kernel_a(
    X: Float[Array, "n d"],
    labels: Labels,
    rho: Number = 10.0,
    kernel_width: Number = 3.0,
    mask: Mask = None,
    *,
    n_components: int = 10,
    n_steps: int = 30,
    n_neighbors: int = 6,
    n_landmarks: int = 1000,
    neighbor_search: NeighborSearch = "auto",
    standardize: Standardize = "auto",
) -> KernelMachine:
    """Fit Kernel-A: map a kernel's leading eigenvectors so that classmates meet and neighbors stay as far.

    The objective's exact form is our choice, and it is not convex. From A = I, each step of iterative
    majorization lowers it, at a cost of O(nr² + nkr) for r eigenvectors and k neighbors.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`.
        rho: The weight ρ of keeping each row's distances to its neighbors.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        mask: True on the real rows. The others are padding, and change no result.
        n_components: How many of the kernel's leading eigenvectors to keep.
        n_steps: The number of steps.
        n_neighbors: How many neighbors each row keeps its distances to.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_kernel_a
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> fit_kernel_a(X, labels, n_components=2)(X).shape
    (4, 2)
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    kernel = fit_kernel_map(Z, kernel_width, mask, n_landmarks=n_landmarks)
    axes, V = _leading_eigenvectors(kernel, Z, mask, n_components=n_components)
    neighbors = nearest_neighbors(Z, n_neighbors, mask, neighbor_search=neighbor_search)
    return _model(scaler, kernel, axes, _majorize(V, labels, neighbors, rho, mask, n_steps=n_steps), labels)


@jit
def _leading_eigenvectors(
    kernel: KernelMap, Z: Array, mask: Mask, *, n_components: int
) -> tuple[Array, Array]:
    """Return the leading axes of the kernel's features, and V. Axes that rounding hides are zero."""
    # Each probe is a wave over the rows' content, so it does not depend on their order.
    phases = matmul(Z, 10 * scattered(Z.shape[1], n_components, Z.dtype)) / radius(Z, mask)
    sums = kernel_sums(kernel.landmarks, Z, kernel.width, cleared(jnp.sin(phases + 1), mask))
    scatter = gram(lambda rows: kernel_features(kernel, Z[rows]), len(Z), mask)
    values, axes = principal_axes(scatter, n_components, lapack.solve_lower(kernel.root, sums))
    axes *= values > jnp.finfo(Z.dtype).eps ** 0.5 * values[0]
    return axes, cleared(kernel_sums(Z, kernel.landmarks, kernel.width, dual_weights(kernel, axes)), mask)


@jit
def _beta_map(V: Float[Array, "n r"], labels: Labels, mask: Mask) -> Float[Array, "r r"]:
    roots = root((V**2).sum(0))
    spread = jnp.diag(label_scatters(V * reciprocal(roots), labels)[0])
    beta = (roots > 0) / (spread + jnp.finfo(V.dtype).eps / count(V, mask))
    return jnp.diag(beta / beta.sum() * roots.sum() * reciprocal(roots))


@jit
def _majorize(
    V: Float[Array, "n r"], labels: Labels, neighbors: Neighbors, rho: Number, mask: Mask, *, n_steps: int
) -> Float[Array, "r r"]:
    V, pairs, listed = V - column_means(V, mask), neighbors.indices, neighbors.indices >= 0
    weight, identity, eps = rho / listed.sum(), jnp.eye(V.shape[1], dtype=V.dtype), jnp.finfo(V.dtype).eps

    def lengths(A: Array) -> Array:
        return root(listed * pair_distances(V, matmul(A, A.T), pairs))

    original = lengths(identity)
    quadratic = label_scatters(V, labels)[0] + weight * pair_scatter(V, listed, pairs)
    # The objective says nothing of a direction in which no pair differs, so a slight pull holds A there.
    hold = eps**0.5 * (jnp.trace(quadratic) + column_variances(V, mask).sum() + eps)
    inverse = jnp.linalg.inv(quadratic + hold * identity)

    def step(_: Array, A: Array) -> Array:
        now = lengths(A)
        ratios = original * reciprocal(now * (now > hold))
        return matmul(inverse, matmul(weight * pair_scatter(V, ratios, pairs) + hold * identity, A))

    return jax.lax.fori_loop(0, n_steps, step, identity)


@jit
def _model(scaler: Scaler, kernel: KernelMap, axes: Array, A: Array, labels: Labels) -> KernelMachine:
    status = jnp.maximum(flag(labels.targets.sum(0).max() < 2, Status.NO_TRIPLETS), flag_not_finite(A))
    return kernel_machine(scaler, kernel, matmul(axes, A), jnp.zeros(A.shape[1], A.dtype), status)
