"""Stages that put kernel features in place of a random hidden layer."""

from typing import NamedTuple

from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxssl.core.kernels import KernelMap, fit_kernel_map, kernel_features, rbf_kernel
from jaxssl.core.ridge import Solution
from jaxssl.core.scaling import Scaler, scale
from jaxssl.core.stages import Stages, reading
from jaxssl.methods.common import SCALING
from jaxssl.methods.elm.hidden import intercept, prepared_labels
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows, take


class KernelMachine(NamedTuple):
    """f(x) = Σ_j k(x, landmark_j)·dual_coef_j + intercept, for a scaled row x."""

    scaler: Scaler
    landmarks: Float[Array, "m d"]
    width: Float[Array, ""]
    dual_coef: Float[Array, "m c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]


def kernel_machine(scaler: Scaler, kernel: KernelMap, solution: Solution, intercept: Array) -> KernelMachine:
    """Fold the whitening into the weights, so that a new row costs O(md) and not O(m²)."""
    dual_coef = solve_triangular(kernel.root, solution.coef, trans="T", lower=True)
    return KernelMachine(scaler, kernel.landmarks, kernel.width, dual_coef, intercept, solution.status)


def apply_kernel_machine(model: KernelMachine, X: Rows) -> Float[Array, "n c"]:
    Z = scale(model.scaler, X)

    def scores(rows: Array) -> Array:
        return matmul(rbf_kernel(take(Z, rows), model.landmarks, model.width), model.dual_coef)

    return map_blocks(scores, len(Z), block_size(max(model.landmarks.shape))) + model.intercept


def fitted_scores(H: Float[Array, "n m"], solution: Solution, intercept: Array) -> Float[Array, "n c"]:
    return matmul(H, solution.coef) + intercept


KERNEL: Stages = {
    **SCALING,
    "kernel": reading(fit_kernel_map, X="Z"),
    "H": reading(kernel_features, X="Z"),
    "scaled_queries": reading(scale, X="queries"),
    "query_features": reading(kernel_features, X="scaled_queries"),
    "intercept": intercept,
    "prepared": prepared_labels,
    "model": kernel_machine,
    "fitted": fitted_scores,
}
