"""The semi-supervised extreme learning machine (Huang, Song, Gupta and Wu 2014).

H holds random hidden features of all rows, and L is the Laplacian of their neighbor graph. The outputs Hβ
should fit the labels Y and change little along the graph's edges:

    minimize  ½‖β‖² + ½‖Λ^½(Y − Hβ)‖² + (lam/2) tr(βᵀHᵀLᵖHβ)

Λ is diagonal. It is zero on unlabeled rows, and elsewhere C times the label's weight.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxssl.features.hidden import (
    MEMORY_BUDGET,
    Activation,
    Features,
    Weights,
    features,
    outputs,
    random_layer,
)
from jaxssl.features.labels import Labels, center_labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Laplacian, Weighting, apply_laplacian, graph_laplacian, neighbor_graph
from jaxssl.graphs.neighbors import NeighborSearch, nearest_neighbors
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import ELMModel
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.solvers.gram import label_moments, roughness
from jaxssl.solvers.left_out import by_hat_matrix, left_out
from jaxssl.solvers.path import factorize, solve_on_path
from jaxssl.solvers.ridge import Solution, solve_in_features, solve_in_rows


@fit_function
def fit_sselm(
    key: PRNGKeyArray,
    X: Rows,
    labels: Labels,
    C: Number = 1e4,
    lam: Number = 100.0,
    weight_scale: Number = 1.0,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    *,
    n_hidden: int = 1000,
    activation: Activation = "sigmoid",
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "local",
    normalize_laplacian: bool = True,
    laplacian_power: int = 1,
    neighbor_search: NeighborSearch = "auto",
    fit_intercept: bool = False,
    memory_budget: int = MEMORY_BUDGET,
    path: bool = False,
    leave_one_out: bool = False,
) -> ELMModel:
    """Fit SS-ELM: minimize ½‖β‖² + (C/2) Σ_labeled w_i ‖y_i − h_i β‖² + (lam/2) tr(βᵀHᵀLᵖHβ).

    It can be differentiated in C, lam, the weight scale and X. Costs O(nh·min(n, h)) after the neighbor
    search. The defaults are `SSELMClassifier`'s; for real targets, start from `SSELMRegressor`'s.

    Args:
        key: A JAX random key, which decides the hidden layer.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.
        lam: The weight of smoothness on the graph. Zero gives ELM.
        weight_scale: How fast the hidden features vary, relative to the spread of the rows.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        n_hidden: The number of hidden units, h.
        activation: The kind of unit: "sigmoid", "gaussian", "tanh", "relu" or "fourier".
        standardize: True gives every column variance one. "auto" does too, but does not magnify columns that
            are mostly zero. False keeps the columns' relative scales, which suits pixels and embeddings.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        fit_intercept: Whether to fit the targets less their mean, so that their origin does not matter.
        memory_budget: The most bytes of H to store at once. Beyond that, H is recomputed in pieces.
        path: Whether to solve by eigendecompositions. One fit is then slower, but under `vmap` all values of
            C and lam and all labels share the dearest one. Only C can then be differentiated.
        leave_one_out: Whether the model's `left_out` holds each labeled row's output from a fit without its
            label.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_sselm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_sselm(jax.random.key(0), X, labels, n_hidden=20, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    layer = random_layer(key, Z, weight_scale, mask, n_hidden=n_hidden, activation=activation)
    H = features(layer, Z, memory_budget)
    if graph is None:
        neighbors = nearest_neighbors(Z, n_neighbors, mask, neighbor_search=neighbor_search)
        graph = neighbor_graph(neighbors, weighting=weighting)
    L = graph_laplacian(graph, mask, normalize_laplacian=normalize_laplacian)
    labels, mean = center_labels(labels, fit_intercept=fit_intercept)
    coef, status, fitted, predict_without = smooth_weights(
        H, L, labels, mean, C, lam, path, laplacian_power=laplacian_power, memory_budget=memory_budget
    )
    model = ELMModel(scaler, layer, coef, mean, status, fitted, graph=graph)
    if leave_one_out:
        return model._replace(left_out=left_out(predict_without, Z, labels, mean, mask, fit_intercept))
    return model


@jit
def solve_sselm(
    H: Features,
    laplacian: Laplacian,
    labels: Labels,
    C: Number,
    lam: Number,
    *,
    laplacian_power: int = 1,
    memory_budget: int = MEMORY_BUDGET,
) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ_labeled w_i ‖y_i − h_i β‖² + (lam/2) tr(βᵀHᵀLᵖHβ), for any features H.

    It works in the smaller of h and n, at a cost of O(nh·min(n, h)), and can be differentiated. The paper
    chooses between its two forms by the number of labels. For many settings, see `factorize`.

    Args:
        H: The features of all rows, n×h: an array or `LazyFeatures`.
        laplacian: L, from `graph_laplacian`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.
        lam: The weight of smoothness on the graph.
        laplacian_power: The power p of the Laplacian.
        memory_budget: The most bytes of H to store at once. Beyond that, H is recomputed in pieces.

    >>> import jax, jax.numpy as jnp, jaxssl
    >>> from jaxssl import solve_sselm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
    >>> L = jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 1)))
    >>> (H @ solve_sselm(H, L, labels, C=10.0, lam=1.0).coef).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    n, h = H.shape
    weights = C * jnp.zeros((n, 1), H.dtype).at[labels.rows, 0].add(labels.weights)  # the diagonal of Λ
    targets = C * labels.weights[:, None] * labels.targets
    weighted_Y = jnp.zeros((n, targets.shape[1]), H.dtype).at[labels.rows].add(targets)

    def weigh(F: Array) -> Array:
        return weights * F + lam * apply_laplacian(laplacian, F, power=laplacian_power)

    if h > n:
        # β = Hᵀ (I + (Λ + lam Lᵖ) HHᵀ)⁻¹ ΛY
        stored = H[jnp.arange(n)]
        return solve_in_rows(stored, weigh(stored), weighted_Y)
    # β = (I + HᵀΛH + lam HᵀLᵖH)⁻¹ HᵀΛY
    fit, cross = label_moments(H, labels)
    rough = roughness(H, laplacian, power=laplacian_power, memory_budget=memory_budget)
    return solve_in_features(C * fit + lam * rough, C * cross, (H, weigh, weighted_Y))


def smooth_weights(
    H: Features, L: Laplacian, labels: Labels, mean: Array, C: Number, lam: Number, path: bool, **sizes: Any
) -> tuple[Weights, Int[Array, ""], Float[Array, "n c"], Callable[[Labels], Array]]:
    """Return β, its status, the outputs Hβ + mean, and a function that predicts each label without itself.

    The direct solve and the path give the same numbers. `sizes` are the keyword settings of both.
    """
    if path:
        return solve_on_path(H, labels, mean, C, factorize(H, L, **sizes), lam)
    solve: Callable = functools.partial(solve_sselm, H, L, C=C, lam=lam, **sizes)
    coef, status = solve(labels)
    return coef, status, outputs(H, coef, mean), functools.partial(by_hat_matrix, H, solve)
