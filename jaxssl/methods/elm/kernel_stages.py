"""Stages that put kernel features in place of a random hidden layer."""

from jaxtyping import Array, Float

from jaxssl.core.stages import Stages, reading
from jaxssl.features.kernels import fit_kernel_map, kernel_features
from jaxssl.features.scaling import scale
from jaxssl.methods.common import SCALING
from jaxssl.methods.elm.hidden import intercept, prepared_labels
from jaxssl.methods.kernel_machine import kernel_machine
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.ridge import Solution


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
