"""The semi-supervised extreme learning machine (Huang, Song, Gupta and Wu 2014).

H holds random hidden features of all rows, and L is the Laplacian of their neighbor graph. The outputs Hβ
should fit the labels Y and change little along the graph's edges:

    minimize  ½‖β‖² + ½‖Λ^½(Y − Hβ)‖² + (lam/2) tr(βᵀHᵀLᵖHβ)

Λ is diagonal. It is zero on unlabeled rows, and elsewhere C times the label's weight. The minimum is at

    β = (I + HᵀΛH + lam HᵀLᵖH)⁻¹ HᵀΛY,   or, with fewer rows than units,   β = Hᵀ (I + (Λ + lam Lᵖ) HHᵀ)⁻¹ ΛY

`_solve` computes these two. With few labels, the first is cheaper as ELM on whitened features.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxssl.features.hidden import MEMORY_BUDGET, Activation, Features, features, hidden_layer, outputs
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import (
    AnyLaplacian,
    Laplacian,
    Weighting,
    apply_laplacian,
    graph_laplacian,
    neighbor_graph,
)
from jaxssl.graphs.neighbors import NeighborSearch, nearest_neighbors
from jaxssl.methods.checks import fit_function
from jaxssl.methods.elm import solve_elm
from jaxssl.methods.models import ELMModel
from jaxssl.methods.sselm_defaults import USUAL_C, USUAL_LAM, choose_fit
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.solvers.gram import label_moments, roughness
from jaxssl.solvers.left_out import Fit, Targets, prepare_targets, read_solution
from jaxssl.solvers.path import factorize, solve_on_path
from jaxssl.solvers.ridge import Solution, checked, solve_in_features, solve_in_rows

_UNITS_PER_LABEL = 4


@fit_function
def fit_sselm(
    key: PRNGKeyArray,
    X: Rows,
    labels: Labels,
    C: Number | None = None,
    lam: Number | None = None,
    weight_scale: Number = 1.0,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    feature_map: Callable | None = None,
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
    leave_one_out: bool | int = False,
) -> ELMModel:
    """Fit SS-ELM: minimize ½‖β‖² + (C/2) Σ_labeled w_i ‖y_i − h_i β‖² + (lam/2) tr(βᵀHᵀLᵖHβ).

    It can be differentiated in C, lam, the weight scale and X. Costs O(nh·min(n, h)) after the neighbor
    search. The defaults are `SSELMClassifier`'s; for real targets, start from `SSELMRegressor`'s.

    If none of C, lam and a metric is given, the labels choose, by leaving each out in turn, between C = 10⁴
    with lam = 100 and a fit that ignores the graph. With a `graph` of your own, they may also choose to learn
    from features that are propagated over it.

    Args:
        key: A JAX random key, which decides the hidden layer.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of the labels, divided among the labels of each class. If only lam is given, it is 10⁴.
        lam: The weight of smoothness on the graph. Zero gives ELM. If only C is given, it is 100.
        weight_scale: How fast the hidden features vary, relative to the spread of the rows.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        n_hidden: The number of hidden units, h.
        activation: The kind of unit: "sigmoid", "gaussian", "tanh", "relu", "fourier", "broad" for the broad
            learning system's layer, or any JAX function of one number.
        feature_map: A JAX function from scaled rows to their features, to use in place of the hidden layer.
            It may be a pytree, such as a `Partial` or an equinox module, and `grad` reaches its arrays.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        fit_intercept: Whether to fit the targets less their mean, so that their origin does not matter.
        memory_budget: The most bytes of H to store at once. Beyond that, H is recomputed in pieces.
        path: Whether to solve by eigendecompositions. One fit is then slower, but under `vmap` all values of
            C and lam and all sets of labels share the h×h one, which is the expensive one. Only C can then
            be differentiated.
        leave_one_out: Whether the model's `left_out` holds each labeled row's output from a fit without its
            label. A number asks that for at most so many labels, which is cheaper.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_sselm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_sselm(jax.random.key(0), X, labels, n_hidden=20, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    # 1. Scale the columns.
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    # 2. The graph W joins each row to its nearest neighbors, in the learned metric if there is one.
    W = graph
    if W is None:
        points = Z if metric is None else metric(X)
        neighbors = nearest_neighbors(points, n_neighbors, mask, neighbor_search=neighbor_search)
        W = neighbor_graph(neighbors, weighting=weighting)
    # 3. The graph's Laplacian: L = D − W, or D^-½ (D − W) D^-½.
    L = graph_laplacian(W, mask, normalize_laplacian=normalize_laplacian)
    # 4. Random hidden features: H = g(ZA + b).
    layer = hidden_layer(key, Z, weight_scale, mask, n_hidden, activation, feature_map)
    H = features(layer, Z, memory_budget)
    # 5. Y and the labels' weights. Z tells which rows are copies, to be left out together.
    targets = prepare_targets(Z, labels, mask, fit_intercept=fit_intercept, leave_one_out=leave_one_out)
    # 6. The closed form, β = (I + HᵀΛH + lam HᵀLᵖH)⁻¹ HᵀΛY. With no settings, the labels choose C and lam.
    solve = functools.partial(closed_form, H, L, laplacian_power=laplacian_power, memory_budget=memory_budget)
    if C is None and lam is None and metric is None:
        fit = choose_fit(solve, H, layer, Z, targets, graph, mask, leave_one_out)
    else:
        fit = solve(targets, USUAL_C if C is None else C, USUAL_LAM if lam is None else lam, path)
    return ELMModel(
        scaler=scaler,
        layer=layer,
        coef=fit.coef,
        intercept=targets.mean,
        status=fit.status,
        fitted=fit.fitted,
        held_out=fit.held_out,  # what `leave_one_out` asked for
        graph=W,
        summary=fit.choice,  # the C and lam that were chosen, if any
    )


def closed_form(
    H: Features, L: Laplacian, targets: Targets, C: Number, lam: Number, path: bool = False, **sizes: Any
) -> Fit:
    """Find β and the outputs Hβ, by `solve_sselm` or, with the same result, on the path of a sweep.

    `sizes` are the keyword settings of both.
    """
    if path:
        return solve_on_path(H, targets, C, factorize(H, L, **sizes), lam)
    fit = read_solution(H, targets, solve_sselm(H, L, targets.labels, C, lam, **sizes))
    return fit._replace(fitted=outputs(H, fit.coef, targets.mean))


def solve_sselm(
    H: Features,
    laplacian: AnyLaplacian,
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
        laplacian: L, from `graph_laplacian`, or any symmetric positive semidefinite array, n×n.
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
    # HᵀLᵖH needs no labels, so as a block of its own it is shared by fits that differ only in those.
    few_rows = H.shape[1] > H.shape[0]
    rough = None if few_rows else roughness(H, laplacian, power=laplacian_power, memory_budget=memory_budget)
    if rough is not None and H.dtype == jnp.float64 and _UNITS_PER_LABEL * len(labels.rows) <= len(rough):
        return _solve_for_few_labels(H, *_whitening(rough, lam), labels, C)
    return _solve(H, laplacian, rough, labels, C, lam, power=laplacian_power)


@jit
def _whitening(rough: Array, lam: Number) -> tuple[Array, Array]:
    """R, for which RRᵀ = I + lam HᵀLᵖH, and the trace of the second term. Neither needs the labels."""
    identity = jnp.eye(len(rough), dtype=rough.dtype)
    return lapack.cholesky(identity + lam * rough, symmetrize_input=False), lam * jnp.trace(rough)


@jit
def _solve_for_few_labels(H: Features, R: Array, trace: Array, labels: Labels, C: Number) -> Solution:
    """In the features HR⁻ᵀ the graph's term is gone, and what is left is ELM."""
    labeled = H[labels.rows]
    whitened = lapack.solve_lower(R, labeled.T).T
    coef = solve_elm(whitened, labels._replace(rows=jnp.arange(len(labeled))), C).coef
    trace += C * (labels.weights[:, None] * labeled**2).sum()
    return checked(lapack.solve_lower(R, coef, transposed=True), trace)


@jit
def _solve(
    H: Features, L: AnyLaplacian, rough: Array | None, labels: Labels, C: Number, lam: Number, *, power: int
) -> Solution:
    def on_all_rows(values: Array) -> Array:
        return jnp.zeros((H.shape[0], values.shape[1]), H.dtype).at[labels.rows].add(C * values)

    def weigh(F: Array) -> Array:
        """Multiply by Λ + lam Lᵖ."""
        return on_all_rows(labels.weights[:, None]) * F + lam * apply_laplacian(L, F, power=power)

    if rough is None:
        # β = Hᵀ (I + (Λ + lam Lᵖ) HHᵀ)⁻¹ ΛY
        stored = H[jnp.arange(H.shape[0])]
        return solve_in_rows(stored, weigh(stored), on_all_rows(labels.weighted_targets))
    # β = (I + HᵀΛH + lam HᵀLᵖH)⁻¹ HᵀΛY
    fit, cross = label_moments(H, labels)
    parts = None if H.dtype == jnp.float64 else (H, weigh, on_all_rows(labels.weighted_targets))
    return solve_in_features(C * fit + lam * rough, C * cross, parts)
