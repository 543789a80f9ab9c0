"""The unsupervised extreme learning machine (Huang, Song, Gupta and Wu 2014): a smooth embedding.

    (I + lam HᵀLᵖH) v = γ HᵀH v

The v with the smallest γ gives nearly constant outputs, and is dropped. The next ones give the embedding HV.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxssl.features.hidden import MEMORY_BUDGET, Activation, Features, features, outputs, random_layer
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Weighting, graph_laplacian, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import ELMModel
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, gram, matmul, principal_axes, reciprocal, root, scattered
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.solvers.path import Spectrum, factorize
from jaxssl.solvers.ridge import Solution, checked


@fit_function
def fit_uselm(
    key: PRNGKeyArray,
    X: Rows,
    lam: Number = 1.0,
    weight_scale: Number = 1.0,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    *,
    n_clusters: int = 8,
    n_components: int | None = None,
    n_hidden: int = 1000,
    activation: Activation = "sigmoid",
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "local",
    normalize_laplacian: bool = True,
    laplacian_power: int = 1,
    neighbor_search: NeighborSearch = "auto",
    memory_budget: int = MEMORY_BUDGET,
) -> ELMModel:
    """Fit US-ELM: embed rows as Hβ, where β minimizes ‖β‖² + lam·tr(βᵀHᵀLᵖHβ) with orthonormal outputs.

    Costs O(nh² + h³) after the neighbor search. The estimator `USELM` then runs k-means in the embedding.

    Args:
        key: A JAX random key, which decides the hidden layer.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        lam: The weight of smoothness on the graph.
        weight_scale: How fast the hidden features vary, relative to the spread of the rows.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        n_clusters: How many clusters the embedding should tell apart.
        n_components: The width of the embedding. By default it is one less than `n_clusters`.
        n_hidden: The number of hidden units, h.
        activation: The kind of unit: "sigmoid", "gaussian", "tanh", "relu", "fourier", "broad" for the broad
            learning system's layer, or any JAX function of one number.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        memory_budget: The most bytes of H to store at once. Beyond that, H is recomputed in pieces.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import fit_uselm
    >>> X = jnp.array([[0.0], [1.0], [8.0], [9.0]])
    >>> side = fit_uselm(jax.random.key(0), X, n_clusters=2, n_hidden=20, n_neighbors=1)(X)[:, 0] > 0
    >>> (side == side[0]).tolist()
    [True, True, False, False]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    layer = random_layer(key, Z, weight_scale, mask, n_hidden=n_hidden, activation=activation)
    H = features(layer, Z, memory_budget)
    if graph is None:
        graph = graph_of_rows(Z, None, mask, n_neighbors, weighting, neighbor_search)
    L = graph_laplacian(graph, mask, normalize_laplacian=normalize_laplacian)
    spectrum = factorize(H, L, laplacian_power=laplacian_power, memory_budget=memory_budget)
    coef, status = solve_uselm(H, spectrum, lam, mask, n_components=n_components or max(n_clusters - 1, 1))
    zero: Any = np.zeros(coef.shape[1], coef.dtype)
    return ELMModel(scaler, layer, coef, zero, status, outputs(H, coef, zero), graph=graph)


@jit
def solve_uselm(
    H: Features, spectrum: Spectrum, lam: Number, mask: Mask = None, *, n_components: int
) -> Solution:
    """Solve (I + lam HᵀLH) v = γ HᵀH v, for the `n_components` smallest γ after the first, with ‖Hv‖ = 1.

    HᵀH may be singular, so this solves for 1/γ; a direction that H lacks comes back as zeros. The embedding
    is `H @ coef`. Costs O(nh² + h³).

    Args:
        H: The features of all rows, n×h: an array or `LazyFeatures`.
        spectrum: From `factorize(H, L)`.
        lam: The weight of smoothness on the graph.
        mask: True on the real rows. The others are padding, and change no result.
        n_components: The width of the embedding.

    >>> import jax, jax.numpy as jnp, jaxssl
    >>> from jaxssl import factorize, solve_uselm
    >>> X = jnp.array([[0.0], [1.0], [8.0], [9.0]])
    >>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
    >>> L = jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 1)))
    >>> side = (H @ solve_uselm(H, factorize(H, L), lam=1.0, n_components=1).coef)[:, 0] > 0
    >>> (side == side[0]).tolist()
    [True, True, False, False]
    """
    whitening = spectrum.vectors / jnp.sqrt(1 + lam * spectrum.values)
    whitened = matmul(whitening.T, matmul(gram(H.__getitem__, H.shape[0], mask), whitening))
    probes = matmul(whitening.T, scattered(len(whitening), n_components + 1, H.dtype))
    inverse_gamma, vectors = principal_axes(whitened, n_components + 1, probes)
    present = inverse_gamma > len(vectors) * jnp.finfo(H.dtype).eps * inverse_gamma[0]
    coef = (matmul(whitening, vectors) * root(reciprocal(present * inverse_gamma)))[:, 1:]
    coef = jnp.pad(coef, ((0, 0), (0, n_components - coef.shape[1])))
    return checked(
        coef, lam * spectrum.values.sum(), lambda: lam * spectrum.values[-1] * jnp.finfo(H.dtype).eps
    )
