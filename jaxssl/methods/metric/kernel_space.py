"""What Kernel-A and Kernel-β share: the leading eigenvectors of an RBF kernel, extended to new rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.core.kernels import KernelMap, fit_kernel_map, kernel_features
from jaxssl.core.labels import Labels
from jaxssl.core.scaling import Scaler, scale
from jaxssl.core.stages import Stages, reading
from jaxssl.methods.common import SCALING
from jaxssl.numerics.blocks import block_size, map_blocks, sum_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import Status, flag, flag_not_finite


class KernelMetric(NamedTuple):
    """The embedding x ↦ kernel_features(scale(x))·projection."""

    scaler: Scaler
    kernel: KernelMap
    projection: Float[Array, "m r"]
    status: Int[Array, ""]


def principal_axes(kernel: KernelMap, Z: Float[Array, "n d"], *, n_components: int) -> Float[Array, "m r"]:
    """The leading axes of the kernel's features. Those that rounding hides are zero."""

    def gram(rows: Array, real: Array) -> Array:
        H = kernel_features(kernel, Z[rows]) * real[:, None]
        return matmul(H.T, H)

    values, vectors = jnp.linalg.eigh(sum_blocks(gram, len(Z), block_size(len(kernel.landmarks))))
    visible = values > jnp.finfo(Z.dtype).eps ** 0.5 * values[-1]
    axes = (vectors * visible)[:, ::-1][:, :n_components]
    # An axis's sign is arbitrary; the landmarks' skew along it doesn't depend on the order of the rows.
    along = matmul(kernel.root, axes)
    return axes * jnp.where((along**3).sum(0) < 0, -1, 1)


def kernel_coordinates(
    kernel: KernelMap, Z: Float[Array, "n d"], axes: Float[Array, "m r"]
) -> Float[Array, "n r"]:
    """The rows along `axes`. Along the principal ones, column r is √l_r·v_r, for K = Σ l_r v_r v_rᵀ."""
    return map_blocks(
        lambda rows: matmul(kernel_features(kernel, Z[rows]), axes), len(Z), block_size(len(axes))
    )


def kernel_metric(
    scaler: Scaler, kernel: KernelMap, axes: Float[Array, "m r"], A: Float[Array, "r r"], labels: Labels
) -> KernelMetric:
    no_pair = flag(labels.targets.sum(0).max() < 2, Status.NO_TRIPLETS)
    return KernelMetric(scaler, kernel, matmul(axes, A), jnp.maximum(no_pair, flag_not_finite(A)))


def apply_kernel_metric(model: KernelMetric, X: Float[Array, "n d"]) -> Float[Array, "n r"]:
    return matmul(kernel_features(model.kernel, scale(model.scaler, X)), model.projection)


KERNEL_SPACE: Stages = {
    **SCALING,
    "kernel": reading(fit_kernel_map, X="Z"),
    "axes": principal_axes,
    "coordinates": kernel_coordinates,
    "model": kernel_metric,
}
