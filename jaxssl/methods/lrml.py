"""Laplacian regularized metric learning (Hoi, Liu and Chang 2008; a reconstruction).

    minimize  ⟨B, M⟩ − log det M,    B = XᵀLX/n + γ_s·C_s − γ_d·C_d + εI

The minimum is at M = B⁻¹. C_s and C_d are the mean scatters of labeled pairs of one class and of two.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels, label_scatters
from jaxssl.features.pairs import Pairs, mean_scatter
from jaxssl.features.scaling import Standardize, scale
from jaxssl.graphs.laplacian import Weighting, graph_laplacian, neighbor_graph
from jaxssl.graphs.neighbors import NeighborSearch, nearest_neighbors
from jaxssl.graphs.scatter import graph_scatter
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import LinearMetric, linear_metric, metric_scaler
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, symmetrize
from jaxssl.numerics.rows import Mask, count


@fit_function
def fit_lrml(
    X: Float[Array, "n d"],
    labels: Labels | Pairs,
    gamma_similar: Number = 1.0,
    gamma_dissimilar: Number = 0.1,
    ridge: Number = 0.3,
    mask: Mask = None,
    *,
    n_neighbors: int = 6,
    weighting: Weighting = "binary",
    normalize_laplacian: bool = True,
    neighbor_search: NeighborSearch = "auto",
    standardize: Standardize = "auto",
) -> LinearMetric:
    """Fit LRML: M = B⁻¹, for B = XᵀLX/n + γ_s·C_s − γ_d·C_d + εI.

    ε lifts the least eigenvalue to zero, if it is negative, and then adds the ridge. It and the means in C_s
    and C_d are our choices. Costs O(nd² + d³) after the neighbor search.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`; or similar and dissimilar `Pairs`.
        gamma_similar: The weight γ_s, beside the graph's, of labeled pairs of one class.
        gamma_dissimilar: The weight γ_d of labeled pairs of different classes.
        ridge: In units of the eigenvalues' mean size. The larger it is, the nearer M is to a multiple of I.
        mask: True on the real rows. The others are padding, and change no result.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        standardize: True poses the objective for columns of variance one, and False in your own units. "auto"
            is like True, but does not magnify columns that are mostly zero.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_lrml
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> M = fit_lrml(X, labels).M
    >>> bool(M[0, 0] > 2 * M[1, 1])
    True
    """
    scaler = metric_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    neighbors = nearest_neighbors(Z, n_neighbors, mask, neighbor_search=neighbor_search)
    L = graph_laplacian(
        neighbor_graph(neighbors, weighting=weighting), normalize_laplacian=normalize_laplacian
    )
    M = _invert(Z, labels, graph_scatter(Z, L), gamma_similar, gamma_dissimilar, ridge, mask)
    return linear_metric(scaler, Z, mask, M)


@jit
def _invert(
    Z: Array,
    labels: Labels | Pairs,
    rough: Array,
    gamma_s: Number,
    gamma_d: Number,
    ridge: Number,
    mask: Mask,
) -> Array:
    if isinstance(labels, Pairs):
        similar, dissimilar = (mean_scatter(Z, pairs) for pairs in labels)
    else:
        similar, dissimilar = label_scatters(Z, labels)
    values, vectors = lapack.eigh(rough / count(Z, mask) + gamma_s * similar - gamma_d * dissimilar)
    size = jnp.abs(values).mean()
    lifted = values - jnp.minimum(values[0], 0) + ridge * jnp.where(size > 0, size, 1)
    return symmetrize(matmul(vectors / lifted, vectors.T))
