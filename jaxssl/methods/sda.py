"""Semi-supervised discriminant analysis (Cai, He and Han 2007).

    S_b a = η (Xᵀ(J + βL)X + αI) a

X is centered, J marks the labeled rows, and S_b = Σ n_c m_c m_cᵀ over the means of the labeled classes.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler, Standardize, scale
from jaxssl.graphs.laplacian import Weighting, graph_laplacian, neighbor_graph
from jaxssl.graphs.neighbors import NeighborSearch, nearest_neighbors
from jaxssl.graphs.scatter import graph_scatter
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import LinearMetric, metric_scaler
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, principal_axes, reciprocal, root, scattered
from jaxssl.numerics.rows import Mask
from jaxssl.numerics.status import flag_not_finite


@fit_function
def fit_sda(
    X: Float[Array, "n d"],
    labels: Labels,
    alpha: Number = 0.1,
    beta: Number = 0.1,
    mask: Mask = None,
    *,
    n_neighbors: int = 5,
    weighting: Weighting = "binary",
    normalize_laplacian: bool = False,
    neighbor_search: NeighborSearch = "auto",
    standardize: Standardize = "auto",
) -> LinearMetric:
    """Fit SDA: the components are the leading solutions of S_b a = η (Xᵀ(J + βL)X + αI) a, at unit length.

    There is one for each class, at most d. One with η = 0 would be arbitrary, and is zero. Costs
    O(nd² + d³) after the neighbor search.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`.
        alpha: The ridge α.
        beta: The weight β of smoothness on the graph.
        mask: True on the real rows. The others are padding, and change no result.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        standardize: True poses the objective for columns of variance one, and False in your own units. "auto"
            is like True, but does not magnify columns that are mostly zero.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_sda
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> abs(fit_sda(X, labels).components).round(3).tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    scaler = metric_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    neighbors = nearest_neighbors(Z, n_neighbors, mask, neighbor_search=neighbor_search)
    L = graph_laplacian(
        neighbor_graph(neighbors, weighting=weighting), normalize_laplacian=normalize_laplacian
    )
    return _discriminants(scaler, Z, labels, graph_scatter(Z, L), alpha, beta)


@jit
def _discriminants(
    scaler: Scaler, Z: Array, labels: Labels, rough: Array, alpha: Number, beta: Number
) -> LinearMetric:
    points, d = Z[labels.rows] * labels.present[:, None], Z.shape[1]
    half = matmul(points.T, labels.targets * jnp.sqrt(labels.weights)[:, None])  # S_b = half·halfᵀ
    solved = jnp.linalg.solve(
        matmul(points.T, points) + beta * rough + alpha * jnp.eye(d, dtype=Z.dtype), half
    )
    values, mixes = principal_axes(
        matmul(half.T, solved), d, matmul(solved.T, scattered(d, half.shape[1], Z.dtype))
    )
    vectors = matmul(solved, mixes) * (values > jnp.finfo(Z.dtype).eps ** 0.5 * values[0])
    components = (vectors * reciprocal(root((vectors**2).sum(0)))).T * scaler.factor
    return LinearMetric(scaler.center, components, matmul(components.T, components), flag_not_finite(solved))
