"""Sorting rows of numbers, and searching them."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxssl.numerics.host import LEAST_SIZE, on_host, where_cpu


def sorted_rows(A: Float[Array, "m n"]) -> Float[Array, "m n"]:
    """On a CPU, NumPy's vectorized sort is many times as fast as XLA's."""

    def fast(A: Array) -> Array:
        return _sort(jax.ShapeDtypeStruct(A.shape, A.dtype), A, vmap_method="expand_dims")

    return (
        where_cpu(fast, jnp.sort)(A) if A.shape[1] >= LEAST_SIZE and jax.device_count() == 1 else jnp.sort(A)
    )


@on_host
def _sort(A: np.ndarray, result: np.ndarray) -> None:
    result[:] = A
    result.sort()


def count_below(
    ordered: Float[Array, "m n"], rows: Int[Array, "k"], values: Float[Array, "k"], below: Callable
) -> Int[Array, "k"]:
    """For each value, count the entries e in its own row of `ordered` for which `below(e, value)` holds."""
    n = ordered.shape[1]

    def bisect(step: Array, count: Array) -> Array:
        more = count + (1 << (n.bit_length() - 1 - step))
        entries = ordered.ravel().at[rows * n + more - 1].get(mode="clip", wrap_negative_indices=False)
        return jnp.where((more <= n) & below(entries, values), more, count)

    return jax.lax.fori_loop(0, n.bit_length(), bisect, jnp.zeros(len(values), int))
