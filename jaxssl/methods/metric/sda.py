"""Semi-supervised discriminant analysis (Cai, He and Han 2007)."""

import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler
from jaxssl.graphs.laplacian import Laplacian
from jaxssl.graphs.scatter import graph_scatter
from jaxssl.methods.common import GRAPH
from jaxssl.methods.metric.linear import METRIC_SCALING, LinearMetric, apply_metric, fix_signs
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import flag_not_finite


def solve_sda(
    X: Float[Array, "n d"],
    labels: Labels,
    laplacian: Laplacian,
    alpha: ScalarLike = 0.1,
    beta: ScalarLike = 0.1,
) -> Float[Array, "r d"]:
    """Return the leading solutions of S_b a = η (Xᵀ(J + βL)X + αI) a, as rows of unit length.

    X must be centered. J marks the labeled rows, and S_b = Σ n_c m_c m_cᵀ over their class means. There is
    one row for each class, at most d; a row with η = 0 would be arbitrary, and is zero. Costs O(nd² + d³).

    >>> from jaxssl import class_labels, edge_graph, graph_laplacian
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> laplacian = graph_laplacian(edge_graph(jnp.array([0, 2]), jnp.array([1, 3]), jnp.ones(2), 4))
    >>> abs(solve_sda(X, labels, laplacian)).round(3).tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    points = X[labels.rows] * labels.present[:, None]
    root = matmul(points.T, labels.targets * jnp.sqrt(labels.weights)[:, None])  # S_b = root·rootᵀ
    identity = jnp.eye(X.shape[1], dtype=X.dtype)
    total = matmul(points.T, points) + beta * graph_scatter(X, laplacian) + alpha * identity
    solved = lapack.solve(total, root)
    values, mixes = lapack.eigh(matmul(root.T, solved))
    vectors = matmul(solved, mixes)
    informative = values > jnp.finfo(X.dtype).eps ** 0.5 * values[-1]
    vectors = jnp.where(informative, vectors / jnp.linalg.norm(vectors, axis=0), 0)
    return fix_signs(vectors).T[::-1][: X.shape[1]]


def _model(scaler: Scaler, directions: Float[Array, "r d"]) -> LinearMetric:
    components = directions * scaler.factor
    return LinearMetric(
        scaler.center, components, matmul(components.T, components), flag_not_finite(components)
    )


SDA = Method(
    stages={**METRIC_SCALING, **GRAPH, "directions": reading(solve_sda, X="Z"), "model": _model},
    apply=apply_metric,
)
