"""Euclidean distances between sets of rows, and picking the smallest."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.linalg import matmul

_GROUP = 16


def squared_distances(A: Float[Array, "n d"], B: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Return all squared distances by one matrix product. Center the rows first: rounding grows with ‖a‖²."""
    return jnp.maximum((A * A).sum(1)[:, None] + (B * B).sum(1) - 2 * matmul(A, B.T), 0)


def smallest(values: Float[Array, "b m"], k: int) -> Int[Array, "b k"]:
    """The positions of each row's k smallest values."""
    b, m = values.shape
    if m > 4 * _GROUP * k:  # they lie in the k groups with the smallest minima
        groups = -(-m // _GROUP)
        values = jnp.pad(values, ((0, 0), (0, groups * _GROUP - m)), constant_values=jnp.inf)
        best = smallest(values.reshape(b, _GROUP, groups).min(1), k)
        members = (best[:, :, None] + groups * jnp.arange(_GROUP, dtype=best.dtype)).reshape(b, -1)
        return jnp.take_along_axis(members, smallest(jnp.take_along_axis(values, members, 1), k), 1)
    # XLA selects fast only in float32. Measured from the k-th value, float32 keeps the digits that matter.
    kth = -jax.lax.top_k(-values.astype(jnp.float32), k)[0].min(1, keepdims=True)
    return jax.lax.top_k((kth - values).astype(jnp.float32), k)[1]
