"""Loops over blocks of rows: they bound memory, and they are what several devices share.

Under `jax.set_mesh` with an axis named `ROWS`, each device takes its own part of the rows.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, Int

ROWS = "rows"
BLOCK_ELEMENTS = 2**22


def block_size(width: int) -> int:
    """How many rows of `width` numbers make a block that stays near the processor's cache."""
    return max(BLOCK_ELEMENTS // max(width, 1), 8)


def map_blocks(function: Callable[[Int[Array, "b"]], Any], n: int, size: int) -> Any:
    """Call `function(rows)` on the indices 0..n-1, about `size` at a time, and join the results."""
    if n <= size:
        return function(jnp.arange(n))
    rows, _ = _blocks(n, size)
    stacked = _shared(lambda rows: jax.lax.map(function, rows), PartitionSpec(ROWS))(rows)
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:n], stacked)


def sum_blocks(function: Callable[[Int[Array, "b"], Bool[Array, "b"]], Any], n: int, size: int) -> Any:
    """Sum `function(rows, real)` over blocks of the indices 0..n-1. `real` is False on padding."""
    if n <= size:
        return function(jnp.arange(n), jnp.ones(n, bool))
    several = _devices() > 1

    def total(rows: Array, real: Array) -> Any:
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows[0], real[0]))
        result, _ = jax.lax.scan(
            lambda so_far, block: (jax.tree.map(jnp.add, so_far, function(*block)), None), zero, (rows, real)
        )
        return jax.lax.psum(result, ROWS) if several else result

    return _shared(total, PartitionSpec())(*_blocks(n, size))


def _devices() -> int:
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[ROWS] if ROWS in mesh.auto_axes else 1


def _blocks(n: int, size: int) -> tuple[Int[Array, "blocks b"], Bool[Array, "blocks b"]]:
    """Blocks of equal size, equally many for each device; the padding repeats the last row."""
    count = -(-n // (size * _devices())) * _devices()
    rows = jnp.arange(count * -(-n // count)).reshape(count, -1)
    return jnp.minimum(rows, n - 1), rows < n


def _shared(function: Callable, out_specs: PartitionSpec) -> Callable:
    if _devices() == 1:
        return function
    return jax.shard_map(function, in_specs=PartitionSpec(ROWS), out_specs=out_specs, check_vma=False)
