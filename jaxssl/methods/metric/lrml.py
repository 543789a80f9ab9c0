"""Laplacian regularized metric learning (Hoi, Liu and Chang 2008; a reconstruction)."""

import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler
from jaxssl.graphs.laplacian import Laplacian
from jaxssl.graphs.scatter import graph_scatter, label_scatters
from jaxssl.methods.common import GRAPH
from jaxssl.methods.metric.linear import METRIC_SCALING, LinearMetric, apply_metric, linear_metric
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul, symmetrize
from jaxssl.numerics.status import Status


def solve_lrml(
    X: Float[Array, "n d"],
    labels: Labels,
    laplacian: Laplacian,
    gamma_similar: ScalarLike = 1.0,
    gamma_dissimilar: ScalarLike = 0.1,
    ridge: ScalarLike = 0.3,
) -> Float[Array, "d d"]:
    """Minimize ⟨B, M⟩ − log det M, which gives M = B⁻¹, for B = XᵀLX/n + γ_s·C_s − γ_d·C_d + εI.

    C_s and C_d are the mean scatters of labeled pairs of the same and of different classes. ε lifts the
    least eigenvalue to zero, if it is negative, and adds `ridge` times the eigenvalues' mean size. The means
    and ε are our choices. Costs O(nd² + d³).

    >>> from jaxssl import class_labels, edge_graph, graph_laplacian
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> laplacian = graph_laplacian(edge_graph(jnp.array([0, 2]), jnp.array([1, 3]), jnp.ones(2), 4))
    >>> M = solve_lrml(X, labels, laplacian)
    >>> bool(M[0, 0] > 5 * M[1, 1])
    True
    """
    similar, dissimilar = label_scatters(X, labels)
    B = graph_scatter(X, laplacian) / len(X) + gamma_similar * similar - gamma_dissimilar * dissimilar
    values, vectors = lapack.eigh(B)
    size = jnp.abs(values).mean()
    lifted = values - jnp.minimum(values[0], 0) + ridge * jnp.where(size > 0, size, 1)
    return symmetrize(matmul(vectors / lifted, vectors.T))


def _model(scaler: Scaler, Z: Float[Array, "n d"], M: Float[Array, "d d"]) -> LinearMetric:
    return linear_metric(scaler, Z, M, Status.OK)


LRML = Method(
    stages={**METRIC_SCALING, **GRAPH, "M": reading(solve_lrml, X="Z"), "model": _model},
    apply=apply_metric,
)
