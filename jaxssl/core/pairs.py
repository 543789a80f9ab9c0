"""Squared Mahalanobis distances of listed pairs of rows, and their adjoint, the pairs' scatter."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.linalg import matmul, symmetrize

# A matrix product yields about this many distances in the time that gathering rows yields one.
_PRODUCT_GAIN = 16


def pair_distances(
    X: Float[Array, "n d"], M: Float[Array, "d d"], anchors: Int[Array, "a"], others: Int[Array, "a p"]
) -> Float[Array, "a p"]:
    """Return (x − x')ᵀM(x − x') between each anchor and its `others`, for a symmetric M.

    Center X first: rounding grows with ‖x‖². Costs O(nd² + apd).

    >>> X = jnp.array([[0.0, 0.0], [1.0, 2.0]])
    >>> pair_distances(X, jnp.eye(2), jnp.array([0]), jnp.array([[0, 1]]))
    Array([[0., 5.]], dtype=float32)
    """
    chex.assert_shape(M, (X.shape[1], X.shape[1]))
    chex.assert_equal_shape_prefix([anchors, others], 1)
    mapped = matmul(X, M)
    lengths = (mapped * X).sum(1)
    if len(X) ** 2 <= _PRODUCT_GAIN * others.size:
        return _at(lengths[:, None] + lengths - 2 * matmul(mapped, X.T), (anchors[:, None], others))
    products = (_at(mapped, anchors)[:, None] * _at(X, others)).sum(2)
    return _at(lengths, anchors)[:, None] + _at(lengths, others) - 2 * products


def pair_scatter(
    X: Float[Array, "n d"], weights: Float[Array, "a p"], anchors: Int[Array, "a"], others: Int[Array, "a p"]
) -> Float[Array, "d d"]:
    """Return Σ w (x − x')(x − x')ᵀ over the same pairs, at the same cost: no outer product is formed.

    >>> X = jnp.array([[0.0, 0.0], [1.0, 2.0]])
    >>> pair_scatter(X, jnp.ones((1, 1)), jnp.array([0]), jnp.array([[1]])).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    like = jax.ShapeDtypeStruct((X.shape[1], X.shape[1]), X.dtype)
    adjoint = jax.linear_transpose(lambda M: pair_distances(X, M, anchors, others), like)
    return symmetrize(adjoint(weights.astype(X.dtype))[0])


def _at(array: Array, index: Array | tuple[Array, Array]) -> Array:
    """Index without the checks, which would cost a small problem more than its arithmetic."""
    return jnp.asarray(array).at[index].get(mode="clip", wrap_negative_indices=False)
