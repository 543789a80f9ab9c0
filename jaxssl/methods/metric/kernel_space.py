"""What Kernel-A and Kernel-β share: the leading eigenvectors of an RBF kernel, extended to new rows."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.stages import Stages, reading
from jaxssl.features.kernels import KernelMap, dual_weights, fit_kernel_map, kernel_features, kernel_sums
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler
from jaxssl.methods.common import SCALING
from jaxssl.methods.kernel_machine import KernelMachine, kernel_machine
from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import block_size, sum_blocks
from jaxssl.numerics.linalg import join_tiles, matmul, upper_tiles
from jaxssl.numerics.status import Status, flag, flag_not_finite
from jaxssl.solvers.ridge import Solution


def principal_axes(kernel: KernelMap, Z: Float[Array, "n d"], *, n_components: int) -> Float[Array, "m r"]:
    """The leading axes of the kernel's features. Those that rounding hides are zero."""

    def gram(rows: Array, real: Array) -> list:
        H = kernel_features(kernel, Z[rows]) * real[:, None]
        return upper_tiles(H, H)

    values, vectors = lapack.eigh(join_tiles(sum_blocks(gram, len(Z), block_size(4 * len(kernel.root)))))
    visible = values > jnp.finfo(Z.dtype).eps ** 0.5 * values[-1]
    axes = (vectors * visible)[:, ::-1][:, :n_components]
    # An axis's sign is arbitrary; the landmarks' skew along it doesn't depend on the order of the rows.
    along = matmul(kernel.root, axes)
    return axes * jnp.where((along**3).sum(0) < 0, -1, 1)


def kernel_coordinates(
    kernel: KernelMap, Z: Float[Array, "n d"], axes: Float[Array, "m r"]
) -> Float[Array, "n r"]:
    """The rows along `axes`. Along the principal ones, column r is √l_r·v_r, for K = Σ l_r v_r v_rᵀ."""
    return kernel_sums(Z, kernel.landmarks, kernel.width, dual_weights(kernel, axes))


def kernel_metric(
    scaler: Scaler, kernel: KernelMap, axes: Float[Array, "m r"], A: Float[Array, "r r"], labels: Labels
) -> KernelMachine:
    no_pair = flag(labels.targets.sum(0).max() < 2, Status.NO_TRIPLETS)
    solution = Solution(matmul(axes, A), jnp.maximum(no_pair, flag_not_finite(A)))
    return kernel_machine(scaler, kernel, solution, jnp.zeros(A.shape[1], A.dtype))


KERNEL_SPACE: Stages = {
    **SCALING,
    "kernel": reading(fit_kernel_map, X="Z"),
    "axes": principal_axes,
    "coordinates": kernel_coordinates,
    "model": kernel_metric,
}
