"""Running one program: compiled, vmapped over some axes, and perhaps shared among devices."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxssl.core.stages import Program
from jaxssl.numerics.memory import peak_bytes


class Batching(NamedTuple):
    """How a program is mapped. An input has one leading dimension for each level that lists it."""

    levels: tuple[frozenset[str], ...] = ()
    """The inputs that vary at each level of vmap, outermost first."""
    mesh: Mesh | None = None
    shared_level: int = 0
    """The level that the devices of `mesh` divide among themselves."""


def launch(program: Program, statics: tuple, batching: Batching, arrays: dict[str, Any]) -> dict[str, Any]:
    if program.on_host:
        return program.run(to_numpy(arrays), statics, on_host=True)
    if batching.levels:
        return _mapped(program, statics, batching, arrays)
    return _single(program, statics, arrays)


def footprint(program: Program, statics: tuple, shapes: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Return the shapes of one cell's results, and an estimate of the bytes needed to compute them."""
    traced = _single.trace(program, statics, shapes)
    return traced.out_info, _peak_bytes(traced.jaxpr)


def to_numpy(tree: Any) -> Any:
    """Fetch arrays, also those that lie partly in other processes."""

    def fetch(array: Any) -> np.ndarray:
        if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
            array = jax.device_put(array, jax.NamedSharding(array.sharding.mesh, PartitionSpec()))  # type: ignore[attr-defined]
        return np.asarray(array)

    return jax.tree.map(fetch, tree)


@functools.lru_cache(maxsize=256)
def _peak_bytes(closed: Any) -> int:
    return peak_bytes(closed.jaxpr)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _single(program: Program, statics: tuple, arrays: dict[str, Any]) -> dict[str, Any]:
    return program.run(arrays, statics)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _mapped(program: Program, statics: tuple, batching: Batching, arrays: dict[str, Any]) -> dict[str, Any]:
    levels, mesh, shared = batching
    function: Any = functools.partial(_single, program, statics)
    for varying in reversed(levels):
        function = jax.vmap(function, in_axes=({name: 0 if name in varying else None for name in arrays},))
    if mesh is None:
        return function(arrays)

    def divided_at(dimension: int) -> PartitionSpec:
        return PartitionSpec(*[None] * dimension, mesh.axis_names[0])

    in_specs = {
        name: divided_at(sum(name in level for level in levels[:shared]))
        if name in levels[shared]
        else PartitionSpec()
        for name in arrays
    }
    return jax.shard_map(
        function, mesh=mesh, in_specs=(in_specs,), out_specs=divided_at(shared), check_vma=False
    )(arrays)
