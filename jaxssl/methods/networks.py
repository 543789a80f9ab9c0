"""What the graph networks share: their input, their random numbers, and their training loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, reciprocal
from jaxssl.numerics.rows import Mask, Rows, column_means, radius, row_keys, times
from jaxssl.numerics.sparse import SparseMatrix


class Nodes(NamedTuple):
    """A network's input. Documents sum to one; other rows have a root mean square length of one."""

    X: Rows
    mean: Float[Array, "d"]
    ranks: Int[Array, "n"]
    """Numbers that name the rows by their content, so that the dropout does not depend on their order."""
    documents: Bool[Array, ""] | None

    def dropout(self, F: Rows, rate: Number, *draw: Array) -> Any:
        """Set the share `rate` of F's entries to zero, and scale up the others. `draw` names the pattern."""
        return _scaled_entries(F, lambda i, j: kept(rate, F.dtype, *draw, self.ranks[i], j))

    def first_layer(self, W: Array, bias: Array, rate: Number, *draw: Array) -> Float[Array, "n h"]:
        """Return XW. Documents get dropout, since zero means absent there. Other rows are centered."""
        if self.documents is None:
            return times(self.X, W) + bias - matmul(self.mean, W)
        offset = jnp.where(self.documents, 0, bias - matmul(self.mean, W))
        return times(self.dropout(self.X, rate * self.documents, *draw), W) + offset


@jit
def as_nodes(Z: Rows, documents: Bool[Array, ""] | None, mask: Mask) -> Nodes:
    sums = Z.with_values(abs(Z.values)).row_sums() if isinstance(Z, SparseMatrix) else abs(Z).sum(1)
    factors = reciprocal(jnp.where(False if documents is None else documents, sums, radius(Z, mask)))
    X = _scaled_entries(Z, lambda rows, _: factors[rows])
    keys = jnp.where(True if mask is None else mask, row_keys(Z, mask), 2)
    return Nodes(X, column_means(X, mask), jnp.searchsorted(jnp.sort(keys), keys), documents)


def train(
    logits: Callable[[Any, Number, Array], Float[Array, "n c"]],
    penalty: Callable[[Any], Array],
    weights: Any,
    labels: Labels,
    dropout: Number,
    learning_rate: Number,
    n_steps: int,
) -> Float[Array, "n c"]:
    """Minimize the labels' cross-entropy plus `penalty(weights)` with Adam.

    The network is `logits(weights, dropout, step)`. Returns the probabilities of all rows.
    """
    optimizer = optax.adam(learning_rate)

    def loss(weights: Any, step: Array) -> Array:
        losses = optax.softmax_cross_entropy(logits(weights, dropout, step)[labels.rows], labels.targets)
        return losses.sum() / labels.present.sum() + penalty(weights)

    def descend(step: Array, state: tuple) -> tuple:
        weights, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(weights, step), moments)
        return optax.apply_updates(weights, updates), moments

    weights, _ = jax.lax.fori_loop(0, n_steps, descend, (weights, optimizer.init(weights)))
    return jax.nn.softmax(logits(weights, 0.0, jnp.array(0)))


def glorot(seed: Array, inputs: int, outputs: int, dtype: jnp.dtype) -> Float[Array, "inputs outputs"]:
    draws = _uniform(seed, jnp.arange(inputs)[:, None], jnp.arange(outputs)).astype(dtype)
    return (2 * draws - 1) * (6 / (inputs + outputs)) ** 0.5


def kept(rate: Number, dtype: jnp.dtype, *counters: Array) -> Array:
    """Dropout's factor for each combination of the counters: zero, or 1/(1 − rate)."""
    rate = jnp.asarray(rate, dtype)
    return (_uniform(*counters) >= rate) / (1 - rate)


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
