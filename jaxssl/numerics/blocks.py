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
_ACCELERATOR_FACTOR = 16


def block_size(width: int) -> int:
    """How many rows of `width` numbers make a block that stays near the processor's cache."""
    return max(BLOCK_ELEMENTS // max(width, 1), 8)


def on_accelerator() -> bool:
    """There, no cache rewards small blocks, and each turn of a data-dependent loop waits for the host."""
    return jax.default_backend() != "cpu"


def map_blocks(function: Callable[[Int[Array, "b"]], Any], n: int, size: int) -> Any:
    """Call `function(rows)` on the indices 0..n-1, about `size` at a time, and join the results."""
    size *= _ACCELERATOR_FACTOR if on_accelerator() else 1
    if n <= size:
        return function(jnp.arange(n))

    def fill(start: Array, share: int) -> Any:
        blocks, b = _even_blocks(share, size)
        shapes = jax.eval_shape(function, jnp.arange(b))

        def write(block: Array, results: Any) -> Any:
            at = jnp.minimum(block * b, share - b)  # the last block overlaps, so nothing is padded and cut
            part = function(jnp.minimum(start + at + jnp.arange(b), n - 1))
            return jax.tree.map(
                lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, at, 0), results, part
            )

        return jax.lax.fori_loop(
            0, blocks, write, jax.tree.map(lambda a: jnp.zeros((share, *a.shape[1:]), a.dtype), shapes)
        )

    return _on_each_device(fill, lambda parts: parts.reshape(-1, *parts.shape[2:])[:n], n)


def sum_blocks(function: Callable[[Int[Array, "b"], Bool[Array, "b"]], Any], n: int, size: int) -> Any:
    """Sum `function(rows, real)` over blocks of the indices 0..n-1. `real` is False on padding."""
    size *= _ACCELERATOR_FACTOR if on_accelerator() else 1
    if n <= size:
        return function(jnp.arange(n), jnp.ones(n, bool))

    def total(start: Array, share: int) -> Any:
        blocks, b = _even_blocks(share, size)

        def add(block: Array, so_far: Any) -> Any:
            rows = start + block * b + jnp.arange(b)
            return jax.tree.map(
                jnp.add, so_far, function(jnp.minimum(rows, n - 1), rows < jnp.minimum(start + share, n))
            )

        shapes = jax.eval_shape(function, jnp.arange(b), jnp.ones(b, bool))
        return jax.lax.fori_loop(0, blocks, add, jax.tree.map(jnp.zeros_like, shapes))

    return _on_each_device(total, lambda parts: parts.sum(0), n)


def _even_blocks(n: int, size: int) -> tuple[int, int]:
    blocks = -(-n // size)
    return blocks, -(-n // blocks)


def _on_each_device(function: Callable[[Array, int], Any], join: Callable[[Array], Array], n: int) -> Any:
    """Run `function(start, share)` on each device's share of n rows, and `join` the stacked results.

    This is a sharded vmap, since under `shard_map` a function can't index the arrays that it closes over.
    """
    mesh = jax.sharding.get_abstract_mesh()
    if ROWS not in mesh.auto_axes:
        return function(jnp.array(0), n)
    share = -(-n // mesh.shape[ROWS])
    starts = jax.lax.with_sharding_constraint(share * jnp.arange(mesh.shape[ROWS]), PartitionSpec(ROWS))
    with jax.sharding.use_abstract_mesh(
        jax.sharding.AbstractMesh((), ())
    ):  # inner loops stay on their device
        results = jax.vmap(lambda start: function(start, share))(starts)
    results = jax.lax.with_sharding_constraint(results, PartitionSpec(ROWS))
    return jax.lax.with_sharding_constraint(jax.tree.map(join, results), PartitionSpec())
