"""The graph convolutional network (Kipf and Welling 2017).

    P = softmax(Â relu(ÂXW₀) W₁),    Â = D^-½ (W + I) D^-½
    minimize  −mean_labeled log P_iy + (weight_decay/2) ‖W₀‖²

D holds the row sums of W + I. Adam takes steps on the whole graph, with dropout before each layer.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Weighting, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.graphs.propagation import convolution
from jaxssl.methods.checks import fit_function
from jaxssl.methods.stored import StoredScores
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, reciprocal
from jaxssl.numerics.rows import Mask, Rows, column_means, radius, real_edges, row_keys, times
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
        standardize: True gives every column variance one. "auto" does too, but does not magnify columns that
            are mostly zero. False keeps the columns' relative scales, which suits pixels and embeddings.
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
    graph = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    documents, settings = scaler.unit_rows, (dropout, weight_decay, learning_rate, n_steps)
    inputs, mean, ranks = _inputs(Z, documents, mask)
    P, status = _train(key, inputs, mean, ranks, documents, graph, labels, mask, *settings, n_hidden=n_hidden)
    return StoredScores(scaler, Z, mask, P, status, P, graph)


@jit
def _inputs(
    Z: Rows, documents: Bool[Array, ""] | None, mask: Mask
) -> tuple[Rows, Float[Array, "d"], Int[Array, "n"]]:
    """The network's rows, their mean, and ranks that name the rows by their content, for the dropout."""
    sums = Z.with_values(abs(Z.values)).row_sums() if isinstance(Z, SparseMatrix) else abs(Z).sum(1)
    factors = reciprocal(jnp.where(False if documents is None else documents, sums, radius(Z, mask)))
    X = _scaled_entries(Z, lambda rows, _: factors[rows])
    keys = jnp.where(True if mask is None else mask, row_keys(Z, mask), 2)
    return X, column_means(X, mask), jnp.searchsorted(jnp.sort(keys), keys)


@jit
def _train(
    key: PRNGKeyArray,
    X: Rows,
    mean: Float[Array, "d"],
    ranks: Int[Array, "n"],
    documents: Bool[Array, ""] | None,
    W: SparseMatrix,
    labels: Labels,
    mask: Mask,
    dropout: Number,
    weight_decay: Number,
    learning_rate: Number,
    n_steps: int,
    *,
    n_hidden: int,
) -> tuple[Float[Array, "n c"], Int[Array, ""]]:
    seeds, optimizer = jax.random.bits(key, (4,), jnp.uint32), optax.adam(learning_rate)
    convolve = convolution(real_edges(W, mask))

    def drop(F: Rows, rate: Number, *draw: Array) -> Rows:
        rate = jnp.asarray(rate, X.dtype)
        return _scaled_entries(F, lambda i, j: (_uniform(*draw, ranks[i], j) >= rate) / (1 - rate))

    def logits(weights: tuple, rate: Number, step: Array) -> Array:
        W0, bias, W1 = weights
        # Only in documents does zero mean that something is absent. Other rows lose their origin instead.
        kept = X if documents is None else drop(X, rate * documents, seeds[2], step)
        offset = jnp.where(False if documents is None else documents, 0, bias - matmul(mean, W0))
        hidden = jax.nn.relu(convolve(times(kept, W0) + offset))
        return convolve(times(drop(hidden, rate, seeds[3], step), W1))

    def loss(weights: tuple, step: Array) -> Array:
        losses = optax.softmax_cross_entropy(logits(weights, dropout, step)[labels.rows], labels.targets)
        return losses.sum() / labels.present.sum() + weight_decay / 2 * (weights[0] ** 2).sum()

    def descend(step: Array, state: tuple) -> tuple:
        updates, moments = optimizer.update(jax.grad(loss)(state[0], step), state[1])
        return optax.apply_updates(state[0], updates), moments

    def glorot(seed: Array, inputs: int, outputs: int) -> Array:
        draws = _uniform(seed, jnp.arange(inputs)[:, None], jnp.arange(outputs)).astype(X.dtype)
        return (2 * draws - 1) * (6 / (inputs + outputs)) ** 0.5

    d, c = X.shape[1], labels.targets.shape[1]
    weights = glorot(seeds[0], d, n_hidden), jnp.zeros(n_hidden, X.dtype), glorot(seeds[1], n_hidden, c)
    weights, _ = jax.lax.fori_loop(0, n_steps, descend, (weights, optimizer.init(weights)))
    P = jax.nn.softmax(logits(weights, 0.0, jnp.array(0)))
    return P, flag_not_finite(P)


def _scaled_entries(X: Rows, factor: Callable[[Array, Array], Array]) -> Rows:
    """Multiply each entry by `factor(row, column)`."""
    if isinstance(X, SparseMatrix):
        return X.with_values(X.values * factor(X.entry_rows, X.columns))
    return X * factor(jnp.arange(len(X))[:, None], jnp.arange(X.shape[1]))


def _uniform(*counters: Array) -> Array:
    """Hash integers to [0, 1). Unlike a stream of draws, that depends on no array's shape or order."""
    bits = jnp.uint32(0)
    for counter in counters:
        bits = (bits + counter.astype(jnp.uint32)) * jnp.uint32(2654435761)
        bits = (bits ^ (bits >> 15)) * jnp.uint32(2246822519)
        bits ^= bits >> 13
    return (bits >> 8).astype(jnp.float32) / 2**24
