"""The semi-supervised extreme learning machine: ELM with outputs that are smooth on a neighbor graph."""

from jaxssl.core.stages import Method, reading
from jaxssl.methods.common import GRAPH
from jaxssl.methods.elm.hidden import HIDDEN, apply_elm, model_outputs
from jaxssl.methods.elm.path_stages import GRAPH_PATH
from jaxssl.solvers.ridge import solve_sselm

SSELM = Method(
    stages={**HIDDEN, **GRAPH, "solution": reading(solve_sselm, labels="prepared"), "fitted": model_outputs},
    apply=apply_elm,
    sweep_stages=GRAPH_PATH,
    sparse=True,
)
