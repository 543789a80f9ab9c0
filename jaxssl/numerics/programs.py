"""The compiled programs of this process, one for each function and signature of its arguments.

On small tables, compiling is nearly all of a first fit. So programs compile in background threads, a small
one skips the optimization of its machine code, and a `Store` can keep them for later processes.
"""

import functools
import gc
import itertools
import os
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from jaxssl.numerics.memory import has_open_loop, peak_bytes, size_in_bytes

# Programs already compile side by side, so cutting one into parts only adds work. Level 1 of optimization
# gives these loops the speed of the higher ones. JAX 0.10's older code generator, which later versions lack,
# takes half the time.
_OPTIMIZED: dict[str, Any] = {"xla_cpu_parallel_codegen_split_count": 1, "xla_backend_optimization_level": 1}
_OPTIMIZED |= {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
QUICK_TO_COMPILE = _OPTIMIZED | {"xla_backend_optimization_level": 0}
_SMALL_BYTES, _SMALL_BYTES_IN_A_LOOP = 2**24, 2**21
_MAP_LIMIT, _USABLE_MAPS, _PROGRAMS_PER_CHECK = Path("/proc/sys/vm/max_map_count"), 0.7, 8


class Signature(NamedTuple):
    """All that a program depends on."""

    function: Callable
    statics: tuple[tuple[int | str, Hashable], ...]
    structure: Any
    types: tuple
    x64: bool
    mesh: Any


class Store(Protocol):
    """Keeps what is known of a signature from one process to the next."""

    def load(self, kind: str, signature: Signature) -> Any | None: ...

    def save(self, kind: str, signature: Signature, value: Any) -> None: ...


store: Store | None = None

_compilers, _programs_made = ThreadPoolExecutor(thread_name_prefix="jaxssl-compile"), itertools.count(1)
_first_process = functools.cache(os.getpid)
# The least recently used comes first. The reference dies if the user clears JAX's caches.
_programs: dict[Signature, tuple[Future, Callable]] = {}


def program(signature: Signature, flat: Callable, leaves: list, *, reused: bool) -> Future:
    """Start to compile `flat(*leaves)`, unless that was done before. The result is the compiled function."""
    require_same_process()
    future, is_valid = _programs.pop(signature, (None, lambda: None))
    if future is None or not is_valid():
        _make_room_for_code()
        future, is_valid = _load(signature) or _compile(signature, flat, leaves, reused)
    _programs[signature] = future, is_valid
    return future


def require_same_process() -> None:
    """A forked process has none of the threads that JAX started, and would wait for them forever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had used jaxssl, and JAX can't run in such a copy. Start "
            'workers with "spawn", as in multiprocessing.get_context("spawn"), or use jaxssl.sweep.'
        )


def _compile(signature: Signature, flat: Callable, leaves: list, reused: bool) -> tuple[Future, Callable]:
    jaxpr = jax.jit(flat).trace(*leaves).jaxpr
    limit = _SMALL_BYTES_IN_A_LOOP if has_open_loop(jaxpr.jaxpr) else _SMALL_BYTES
    quick = not reused and max(peak_bytes(jaxpr.jaxpr), size_in_bytes(jaxpr.in_avals)) <= limit
    options = (QUICK_TO_COMPILE if quick else _OPTIMIZED) if jax.default_backend() == "cpu" else None
    function = jax.jit(flat, compiler_options=options)  # only this holds the code, so dropping it frees that
    lowered, keeper = function.trace(*leaves).lower(), store

    def finish() -> Callable:
        compiled = lowered.compile()
        if keeper and signature.mesh.empty and "callback" not in str(jaxpr.effects):
            keeper.save("program", signature, serialize(compiled))
        return function

    return _compilers.submit(finish), weakref.ref(jaxpr)


def _load(signature: Signature) -> tuple[Future, Callable] | None:
    if not store or (saved := store.load("program", signature)) is None:
        return None
    _link_lapack()
    return _compilers.submit(deserialize_and_load, *saved), lambda: True


@functools.cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines when it first lowers a call to one, which a stored program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), "float32"))


def _make_room_for_code() -> None:
    """Each compiled kernel takes memory maps, and at Linux's limit on those XLA crashes the process."""
    if next(_programs_made) % _PROGRAMS_PER_CHECK or not _MAP_LIMIT.exists():
        return
    if Path("/proc/self/maps").read_bytes().count(b"\n") > _USABLE_MAPS * int(_MAP_LIMIT.read_text()):
        for signature in list(_programs)[: len(_programs) // 2]:
            del _programs[signature]
        gc.collect()
