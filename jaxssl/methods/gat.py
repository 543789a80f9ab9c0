"""The graph attention network (Veličković, Cucurull, Casanova, Romero, Liò and Bengio 2018).

Each head of a layer gives row i the output Σ_j α_ij Wx_j, over its edges and a loop to itself:

    α_ij = softmax_j LeakyReLU(aᵀ[Wx_i, Wx_j])

The first layer joins several heads and applies ELU. The second has one head, whose outputs are the logits.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.graphs.laplacian import Weighting, graph_of_rows
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.methods.checks import fit_function
from jaxssl.methods.networks import Nodes, as_nodes, glorot, kept, train
from jaxssl.methods.stored import StoredScores
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.rows import Mask, Rows, real_edges
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import flag_not_finite


@fit_function
def fit_gat(
    key: PRNGKeyArray,
    X: Rows,
    labels: Labels,
    dropout: Number = 0.6,
    weight_decay: Number = 5e-4,
    learning_rate: Number = 0.005,
    graph: SparseMatrix | None = None,
    mask: Mask = None,
    metric: Callable | None = None,
    *,
    n_hidden: int = 8,
    n_heads: int = 8,
    n_steps: int = 200,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    weighting: Weighting = "binary",
    neighbor_search: NeighborSearch = "auto",
) -> StoredScores:
    """Train two layers of attention over the graph's edges on the labels. The scores are its probabilities.

    The rows are scaled as for `fit_gcn`. An edge's weight multiplies its share of the attention. The paper
    stops early by validation labels, and this takes all `n_steps`. A step costs O(h) for each edge and head.

    Args:
        key: A JAX random key, which decides the first weights and the dropout.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        dropout: The share of each layer's inputs, and of the α, that a step sets to zero.
        weight_decay: The weight of half the sum of all squared parameters.
        learning_rate: Adam's step size.
        graph: An affinity matrix from `neighbor_graph` or `edge_graph`, to use in place of the neighbor
            graph.
        mask: True on the real rows. The others are padding, and change no result.
        metric: A learned metric in which to seek the neighbors. The function takes a model, as from
            `fit_rs3ml`; the estimator takes a learner, such as `RS3ML()`, and fits it first.
        n_hidden: The number of hidden units in each head, h.
        n_heads: The number of heads in the first layer.
        n_steps: How many steps Adam takes.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The weights of the edges: "binary", "heat" or "local"; see `neighbor_graph`.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_gat
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_gat(jax.random.key(0), X, labels, n_neighbors=1)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    W = graph or graph_of_rows(Z, metric and metric(X), mask, n_neighbors, weighting, neighbor_search)
    nodes = as_nodes(Z, scaler.unit_rows, mask)
    settings = dropout, weight_decay, learning_rate
    P = _train(key, nodes, W, mask, labels, *settings, n_steps=n_steps, n_hidden=n_hidden, n_heads=n_heads)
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
    n_heads: int,
) -> Float[Array, "n c"]:
    W = real_edges(W, mask)
    seeds = jax.random.bits(key, (8,), jnp.uint32)
    (n, d), c, dtype = nodes.X.shape, labels.targets.shape[1], nodes.X.dtype
    i = jnp.append(W.entry_rows, jnp.arange(n))
    j = jnp.append(W.columns, jnp.arange(n))
    log_weights = jnp.log(jnp.append(W.values, jnp.ones(n))).astype(dtype)[:, None]  # −∞ on padding

    def attend(
        F: Float[Array, "n heads h"], a: Float[Array, "2 heads h"], rate: Number, *draw: Array
    ) -> Array:
        own, other = (F * a[:, None]).sum(3)
        e = jax.nn.leaky_relu(own[i] + other[j], 0.2) + log_weights
        shares = jnp.exp(e - jax.ops.segment_max(jax.lax.stop_gradient(e), i, n)[i])
        total = jax.ops.segment_sum(shares, i, n)
        shares *= kept(rate, dtype, *draw, nodes.ranks[i, None], nodes.ranks[j, None], jnp.arange(F.shape[1]))
        return (jax.ops.segment_sum(shares[..., None] * F[j], i, n) / total[..., None]).reshape(n, -1)

    def logits(weights: tuple, rate: Number, step: Array) -> Array:
        W0, bias, a0, W1, a1 = weights
        first = nodes.first_layer(W0, bias, rate, seeds[4], step).reshape(n, n_heads, n_hidden)
        hidden = jax.nn.elu(attend(first, a0, rate, seeds[5], step))
        second = matmul(nodes.dropout(hidden, rate, seeds[6], step), W1)
        return attend(second[:, None], a1, rate, seeds[7], step)

    def penalty(weights: tuple) -> Array:
        return weight_decay / 2 * optax.tree.norm(weights, squared=True)

    width = n_heads * n_hidden
    weights = (
        glorot(seeds[0], d, width, dtype),
        jnp.zeros(width, dtype),
        glorot(seeds[1], 2 * n_heads, n_hidden, dtype).reshape(2, n_heads, n_hidden),
        glorot(seeds[2], width, c, dtype),
        glorot(seeds[3], 2, c, dtype).reshape(2, 1, c),
    )
    return train(logits, penalty, weights, labels, dropout, learning_rate, n_steps)
