"""Squared Mahalanobis distances of listed pairs of rows, and their adjoint, the pairs' scatter.

A pair is an anchor with one of its `others`. Without `anchors`, each row of X is one in turn.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.linalg import inner, matmul, symmetrize

# A matrix product yields about this many distances in the time that gathering rows yields one.
_PRODUCT_GAIN = 16
# Checking indices would cost a small problem more than its arithmetic. Padding reads row 0, and weighs 0.
_UNCHECKED: dict[str, Any] = {"mode": "clip", "wrap_negative_indices": False}


def pair_distances(
    X: Float[Array, "n d"],
    M: Float[Array, "d d"],
    others: Int[Array, "a p"],
    anchors: Int[Array, "a"] | None = None,
) -> Float[Array, "a p"]:
    """Return (x − x')ᵀM(x − x') for each pair, for a symmetric M.

    Center X first: rounding grows with ‖x‖². Costs O(nd² + apd).

    >>> X = jnp.array([[0.0, 0.0], [1.0, 2.0]])
    >>> pair_distances(X, jnp.eye(2), jnp.array([[1], [1]])).tolist()
    [[5.0], [0.0]]
    """
    chex.assert_shape(M, (X.shape[1], X.shape[1]))
    mapped = inner(X, M)
    lengths = (mapped * X).sum(1)
    if _is_dense(X, others):
        return _entries(lengths[:, None] + lengths - 2 * inner(mapped, X), others, anchors).get(**_UNCHECKED)
    own = _rows(mapped, anchors)
    products = jax.lax.map(lambda column: (own * _rows(X, column)).sum(1), others.T).T  # no a×p×d array
    return _rows(lengths, anchors)[:, None] + _rows(lengths, others) - 2 * products


def pair_scatter(
    X: Float[Array, "n d"],
    weights: Float[Array, "a p"],
    others: Int[Array, "a p"],
    anchors: Int[Array, "a"] | None = None,
) -> Float[Array, "d d"]:
    """Return Σ w (x − x')(x − x')ᵀ over the pairs, at the same cost: no outer product is formed.

    >>> X = jnp.array([[0.0, 0.0], [1.0, 2.0]])
    >>> pair_scatter(X, jnp.ones((2, 1)), jnp.array([[1], [1]])).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    chex.assert_equal_shape([weights, others])
    weights, n = weights.astype(X.dtype), len(X)
    if _is_dense(X, others):
        W = _entries(jnp.zeros((n, n), X.dtype), others, anchors).add(weights, **_UNCHECKED)
        return symmetrize(matmul(X.T, (W + W.T).sum(1)[:, None] * X - 2 * matmul(W, X)))

    def subtract(pulls: Array, slot: tuple[Array, Array]) -> tuple[Array, None]:
        return pulls - 2 * slot[0][:, None] * _rows(X, slot[1]), None

    own = weights.sum(1)[:, None] * _rows(X, anchors)
    pulls = jax.lax.scan(subtract, own, (weights.T, others.T), unroll=4)[0]
    received = jnp.zeros(n, X.dtype).at[others].add(weights, **_UNCHECKED)[:, None] * X
    return symmetrize(matmul(X.T, received + pulls if anchors is None else received.at[anchors].add(pulls)))


def _is_dense(X: Array, others: Array) -> bool:
    return len(X) ** 2 <= _PRODUCT_GAIN * others.size


def _rows(array: Array, rows: Array | None) -> Array:
    return array if rows is None else jnp.asarray(array).at[rows].get(**_UNCHECKED)


def _entries(square: Array, others: Array, anchors: Array | None) -> Any:
    return square.at[(jnp.arange(len(square)) if anchors is None else anchors)[:, None], others]
