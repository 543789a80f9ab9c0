"""The fitted model of every kernel method."""

from typing import NamedTuple

from jaxtyping import Array, Float, Int

from jaxssl.features.kernels import (
    KernelMap,
    dual_weights,
    kernel_sums,
)
from jaxssl.features.scaling import Scaler, scale
from jaxssl.numerics.rows import Rows
from jaxssl.solvers.ridge import Solution


class KernelMachine(NamedTuple):
    """f(x) = Σ_j k(x, landmark_j)·dual_coef_j + intercept, for a scaled row x."""

    scaler: Scaler
    landmarks: Float[Array, "m d"]
    width: Float[Array, ""]
    dual_coef: Float[Array, "m c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]


def kernel_machine(scaler: Scaler, kernel: KernelMap, solution: Solution, intercept: Array) -> KernelMachine:
    dual_coef = dual_weights(kernel, solution.coef)
    return KernelMachine(scaler, kernel.landmarks, kernel.width, dual_coef, intercept, solution.status)


def apply_kernel_machine(model: KernelMachine, X: Rows) -> Float[Array, "n c"]:
    return (
        kernel_sums(scale(model.scaler, X), model.landmarks, model.width, model.dual_coef) + model.intercept
    )
