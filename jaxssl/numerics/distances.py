"""Euclidean distances between sets of rows."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.numerics.linalg import matmul


def squared_distances(A: Float[Array, "n d"], B: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Return all squared distances by one matrix product. Center the rows first: rounding grows with ‖a‖²."""
    return jnp.maximum((A * A).sum(1)[:, None] + (B * B).sum(1) - 2 * matmul(A, B.T), 0)
