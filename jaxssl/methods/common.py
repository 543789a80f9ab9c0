"""Stages that many methods share."""

from jaxssl.core.stages import Stages
from jaxssl.features.scaling import fit_scaler, scale
from jaxssl.graphs.laplacian import graph_laplacian, neighbor_graph
from jaxssl.graphs.neighbors import Neighbors, nearest_neighbors
from jaxssl.numerics.rows import Rows


def find_neighbors(Z: Rows, *, n_neighbors: int) -> Neighbors:
    """The neighbor stage. On large inputs, estimators run an approximate search in its place."""
    return nearest_neighbors(Z, n_neighbors)


SCALING: Stages = {"scaler": fit_scaler, "Z": scale}
GRAPH: Stages = {"neighbors": find_neighbors, "graph": neighbor_graph, "laplacian": graph_laplacian}
