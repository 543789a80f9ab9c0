"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani 2006): SS-ELM on kernel features."""

from jaxssl.core.stages import Method
from jaxssl.methods.common import GRAPH
from jaxssl.methods.elm.kernel_stages import KERNEL
from jaxssl.methods.elm.path_stages import GRAPH_PATH
from jaxssl.methods.kernel_machine import apply_kernel_machine
from jaxssl.solvers.ridge import solve_sselm

LAPRLS = Method(
    stages={**KERNEL, **GRAPH, "solution": solve_sselm},
    apply=apply_kernel_machine,
    sweep_stages=GRAPH_PATH,
    sparse=True,
)
