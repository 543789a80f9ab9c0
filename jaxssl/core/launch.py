"""Running one program: compiled, vmapped over some axes, and perhaps shared among devices."""

import functools
import gc
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxssl.core.stages import Program
from jaxssl.numerics.memory import peak_bytes, size_in_bytes

# JAX 0.10's older code generator compiles in half the time, and its code is as fast. Later ones lack it.
_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
# On small arrays, optimizing the machine code takes far longer than it will ever save.
_SMALL_BYTES = 2**21
QUICK_TO_COMPILE = _OPTIONS | {"xla_backend_optimization_level": 0}
_MAP_LIMIT, _USABLE_MAPS, _PROGRAMS_PER_CHECK = Path("/proc/sys/vm/max_map_count"), 0.7, 8

_compilers = ThreadPoolExecutor(thread_name_prefix="jaxssl-compile")


class Batching(NamedTuple):
    """How a program is mapped. An input has one leading dimension for each level that lists it."""

    levels: tuple[frozenset[str], ...] = ()
    """The inputs that vary at each level of vmap, outermost first."""
    in_turn: int = 0
    """How many of the outermost levels run one cell after another, in a compiled loop."""
    mesh: Mesh | None = None
    shared_level: int = 0
    """The level that the devices of `mesh` divide among themselves."""


def launch(program: Program, statics: tuple, batching: Batching, arrays: dict[str, Any]) -> dict[str, Any]:
    if program.on_host:
        return program.run(to_numpy(arrays), statics, on_host=True)
    if batching.levels or not jax.sharding.get_abstract_mesh().empty:
        return _mapped(program, statics, batching, arrays)
    return cell(program, statics, arrays).compile().result()(arrays)


class Cell:
    """A program traced for one cell of given shapes."""

    def __init__(self, traced: jax.stages.Traced) -> None:
        self._traced = traced
        self._compiled: Future | None = None
        self.shapes = traced.out_info
        self.peak_bytes = peak_bytes(traced.jaxpr.jaxpr)
        self._touched_bytes = max(self.peak_bytes, size_in_bytes(traced.jaxpr.in_avals))

    def compile(self) -> Future:
        """Compile in another thread, so that the programs of a first fit compile on all cores."""
        if self._compiled is None:
            small = jax.default_backend() == "cpu" and self._touched_bytes <= _SMALL_BYTES
            self._compiled = _compilers.submit(
                self._traced.lower().compile, QUICK_TO_COMPILE if small else _OPTIONS
            )
        return self._compiled


def cell(program: Program, statics: tuple, shapes: dict[str, Any]) -> Cell:
    traced = _single.trace(program, statics, shapes)
    slot = _slot(traced.jaxpr)
    if not slot:
        _make_room_for_code()
        slot.append(Cell(traced))
    return slot[0]


def to_numpy(tree: Any) -> Any:
    """Fetch arrays, also those that lie partly in other processes."""

    def fetch(array: Any) -> np.ndarray:
        if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
            array = jax.device_put(array, jax.NamedSharding(array.sharding.mesh, PartitionSpec()))  # type: ignore[attr-defined]
        return np.asarray(array)

    return jax.tree.map(fetch, tree)


def _make_room_for_code() -> None:
    """Each compiled kernel takes memory maps, and at Linux's limit on those XLA crashes the process."""
    if _slot.cache_info().misses % _PROGRAMS_PER_CHECK or not _MAP_LIMIT.exists():
        return
    if Path("/proc/self/maps").read_bytes().count(b"\n") > _USABLE_MAPS * int(_MAP_LIMIT.read_text()):
        _slot.cache_clear()
        jax.clear_caches()
        gc.collect()


@functools.lru_cache(maxsize=1024)
def _slot(jaxpr: Any) -> list[Cell]:
    """JAX returns the same jaxpr for the same program, shapes and configuration, which makes it the key."""
    return []


@functools.partial(jax.jit, static_argnums=(0, 1))
def _single(program: Program, statics: tuple, arrays: dict[str, Any]) -> dict[str, Any]:
    return program.run(arrays, statics)


@functools.partial(jax.jit, static_argnums=(0, 1, 2), compiler_options=_OPTIONS)
def _mapped(program: Program, statics: tuple, batching: Batching, arrays: dict[str, Any]) -> dict[str, Any]:
    levels, in_turn, mesh, shared = batching
    function: Any = functools.partial(_single, program, statics)
    for varying in reversed(levels[in_turn:]):
        function = jax.vmap(function, in_axes=({name: 0 if name in varying else None for name in arrays},))
    for varying in reversed(levels[:in_turn]):
        function = functools.partial(_in_turn, function, varying)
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


def _in_turn(function: Callable, varying: frozenset[str], arrays: dict[str, Any]) -> dict[str, Any]:
    return jax.lax.map(lambda cell: function(arrays | cell), {name: arrays[name] for name in varying})
