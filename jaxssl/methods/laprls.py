"""Laplacian regularized least squares (Belkin, Niyogi and Sindhwani 2006).

    minimize  ½‖f‖² + (C/2) Σ_labeled w_i ‖y_i − f(x_i)‖² + (lam/2) fᵀLᵖf

‖f‖ is the norm of an RBF kernel K. With features H for which HHᵀ = K, and f = Hβ, this is SS-ELM's objective.
"""

from collections.abc import Callable

from jaxssl.features.kernels import fit_kernel_map, kernel_features
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Weighting, graph_laplacian, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import KernelMachine, kernel_machine
from jaxssl.methods.sselm import closed_form
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.solvers.left_out import prepare_targets


@fit_function
def fit_laprls(
    X: Rows,
    labels: Labels,
    C: Number = 1e5,
    lam: Number = 1e3,
    kernel_width: Number = 1.0,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    *,
    n_landmarks: int = 1000,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "local",
    normalize_laplacian: bool = True,
    laplacian_power: int = 1,
    neighbor_search: NeighborSearch = "auto",
    path: bool = False,
    leave_one_out: bool | int = False,
) -> KernelMachine:
    """Fit LapRLS: minimize ½‖f‖² + (C/2) Σ_labeled w_i ‖y_i − f(x_i)‖² + (lam/2) fᵀLᵖf with an RBF kernel.

    The weights w give each class the same total, as in SS-ELM. Costs O(nm²) for m landmarks, after the
    neighbor search.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.
        lam: The weight of smoothness on the graph.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether L is D^-½ (D − W) D^-½ rather than D − W.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
        path: Whether to solve by eigendecompositions. One fit is then slower, but under `vmap` all values of
            C and lam and all labels share the dearest one. Only C can then be differentiated.
        leave_one_out: Whether the model's `left_out` holds each labeled row's output from a fit without its
            label. A number asks that for at most so many labels, which is cheaper.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_laprls
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_laprls(X, labels, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    kernel = fit_kernel_map(Z, kernel_width, mask, n_landmarks=n_landmarks)
    H = kernel_features(kernel, Z)
    graph = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    L = graph_laplacian(graph, mask, normalize_laplacian=normalize_laplacian)
    targets = prepare_targets(Z, labels, mask, leave_one_out=leave_one_out)
    fit = closed_form(H, L, targets, C, lam, path, laplacian_power=laplacian_power)
    return kernel_machine(scaler, kernel, fit.coef, targets.mean, fit.status, fit.fitted, fit.held_out, graph)
