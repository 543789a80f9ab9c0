"""One `jax.jit` around a whole fit, with compiler options that suit its size.

On a small table, compiling is nearly all of a first fit, and optimizing the machine code would take far
longer than it saves. So a function is traced first, which also tells how much memory it will need.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxssl.numerics.compiled import keyword_only, require_same_process
from jaxssl.numerics.memory import peak_bytes, written_bytes

# Level 1 gives these loops the speed of the higher levels. Each further part of a program takes memory maps.
OPTIMIZED = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": 2,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
QUICK_TO_COMPILE = OPTIMIZED | {"xla_backend_optimization_level": 0}
_MOST_BYTES_UNOPTIMIZED = 2**30
_MAP_LIMIT = Path("/proc/sys/vm/max_map_count")
_USABLE_MAPS = 0.7
_CROWDED_MAPS = 0.5


class Program(NamedTuple):
    """A function of the leaves of some arguments, which compiles on its first call."""

    run: Callable
    """From the leaves of the arguments to those of the result."""
    structure: Any
    """The pytree structure of the result."""
    peak_bytes: int
    """An estimate of the most memory that it needs, apart from its arguments."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run it on arguments like those that it was prepared for, less the static ones."""
        # JAX remembers a NumPy array in the precision that some earlier trace gave it, but not a new view.
        leaves = [a.view() if isinstance(a, np.ndarray) else a for a in jax.tree.leaves((args, kwargs))]
        with _collector_paused():
            return jax.tree.unflatten(self.structure, self.run(*leaves))


class Signature(NamedTuple):
    """What a program is made from."""

    function: Callable
    statics: tuple[tuple[str, Any], ...]
    structure: Any
    types: tuple
    runs: int
    context: tuple


class Store(Hashable, Protocol):
    """Keeps programs from one process to the next."""

    def program(self, signature: Signature, trace: Callable[[], Program]) -> Program: ...


store: Store | None = None


def run(function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` as one compiled program. Its keyword-only parameters are static."""
    statics = {name: kwargs.pop(name) for name in keyword_only(function) if name in kwargs}
    return prepare(function, args, kwargs, statics)(*args, **kwargs)


def prepare(function: Callable, args: tuple, kwargs: dict, statics: dict, *, runs: int = 1) -> Program:
    """Trace `function(*args, **kwargs, **statics)`, unless that was done before. It will run `runs` times."""
    require_same_process()
    leaves, structure = jax.tree.flatten((args, kwargs))
    types = tuple(map(jax.typeof, leaves))
    context = tuple(jax.config.values.items()), jax.sharding.get_abstract_mesh()
    return _program(
        Signature(function, tuple(sorted(statics.items())), structure, types, runs, context), store
    )


@functools.lru_cache(maxsize=512)
def _program(signature: Signature, store: Store | None) -> Program:
    _make_room_for_code()
    with _collector_paused():
        return store.program(signature, lambda: _traced(signature)) if store else _traced(signature)


def _traced(signature: Signature) -> Program:
    structures = {}

    def flat(*leaves: Any) -> Any:
        args, kwargs = jax.tree.unflatten(signature.structure, leaves)
        results, structures[0] = jax.tree.flatten(
            signature.function(*args, **kwargs, **dict(signature.statics))
        )
        return results

    flat.__name__ = getattr(signature.function, "__name__", "function")
    jaxpr = jax.jit(flat).trace(*signature.types).jaxpr
    quick = signature.runs * written_bytes(jaxpr) <= _MOST_BYTES_UNOPTIMIZED
    options = (QUICK_TO_COMPILE if quick else OPTIMIZED) if jax.default_backend() == "cpu" else None
    return Program(
        jax.jit(flat, compiler_options=options, keep_unused=True), structures[0], peak_bytes(jaxpr)
    )


def _make_room_for_code() -> None:
    """Each compiled kernel takes memory maps, and at Linux's limit on those XLA crashes the process."""
    if _share_of_maps() > _USABLE_MAPS:
        forget_all()
        if _share_of_maps() > _CROWDED_MAPS:  # the rest is code that `jax.jit` itself keeps
            jax.clear_caches()
            gc.collect()


def _share_of_maps() -> float:
    if not _MAP_LIMIT.exists():
        return 0
    return Path("/proc/self/maps").read_bytes().count(b"\n") / int(_MAP_LIMIT.read_text())


def forget_all() -> None:
    """Free the machine code of every program. The user's own compiled functions stay."""
    _program.cache_clear()
    gc.collect()


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing and lowering make many objects and no garbage, and each full collection takes 0.1 s."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
