"""The graph convolutional network (Kipf and Welling 2017).

    P = softmax(Â relu(ÂXW₀) W₁),    Â = D^-½ (W + I) D^-½
    minimize  −mean_labeled log P_iy + (weight_decay/2) ‖W₀‖²

D holds the row sums of W + I. Adam takes steps on the whole graph, with dropout before each layer.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Weighting, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.graphs.propagation import convolution
from jaxssl.methods.checks import fit_function
from jaxssl.methods.networks import Nodes, as_nodes, glorot, train
from jaxssl.methods.stored import StoredScores
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.rows import Mask, Rows, real_edges
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import flag_not_finite


@fit_function
def fit_gcn(
    key: PRNGKeyArray,
    X: Rows,
    labels: Labels,
    dropout: Number = 0.5,
    weight_decay: Number = 5e-4,
    learning_rate: Number = 0.01,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    *,
    n_hidden: int = 16,
    n_steps: int = 200,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "binary",
    neighbor_search: NeighborSearch = "auto",
) -> StoredScores:
    """Train softmax(Â relu(ÂXW₀) W₁) on the labels' cross-entropy. The scores are its probabilities.

    Rows that `fit_scaler` reads as documents are scaled to sum to one. Other rows are centered, get a bias,
    and have no dropout on the input. Each step costs O(h) for each edge and each stored entry of X.

    Args:
        key: A JAX random key, which decides the first weights and the dropout.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        dropout: The share of each layer's inputs that a step sets to zero.
        weight_decay: The weight of ½‖W₀‖².
        learning_rate: Adam's step size.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        n_hidden: The number of hidden units, h.
        n_steps: How many steps Adam takes.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_gcn
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_gcn(jax.random.key(0), X, labels, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    W = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    nodes = as_nodes(Z, scaler.unit_rows, mask)
    settings = dropout, weight_decay, learning_rate
    P = _train(key, nodes, W, mask, labels, *settings, n_steps=n_steps, n_hidden=n_hidden)
    return StoredScores(scaler, Z, mask, P, flag_not_finite(P), fitted=P, graph=W)


@jit
def _train(
    key: PRNGKeyArray,
    nodes: Nodes,
    W: SparseMatrix,
    mask: Mask,
    labels: Labels,
    dropout: Number,
    weight_decay: Number,
    learning_rate: Number,
    *,
    n_steps: int,
    n_hidden: int,
) -> Float[Array, "n c"]:
    W = real_edges(W, mask)
    seeds = jax.random.bits(key, (4,), jnp.uint32)
    convolve = convolution(W)

    def logits(weights: tuple, rate: Number, step: Array) -> Array:
        W0, bias, W1 = weights
        hidden = jax.nn.relu(convolve(nodes.first_layer(W0, bias, rate, seeds[2], step)))
        return convolve(matmul(nodes.dropout(hidden, rate, seeds[3], step), W1))

    def penalty(weights: tuple) -> Array:
        return weight_decay / 2 * (weights[0] ** 2).sum()

    dtype = nodes.X.dtype
    W0 = glorot(seeds[0], nodes.X.shape[1], n_hidden, dtype)
    W1 = glorot(seeds[1], n_hidden, labels.targets.shape[1], dtype)
    return train(
        logits, penalty, (W0, jnp.zeros(n_hidden, dtype), W1), labels, dropout, learning_rate, n_steps
    )
