"""`jax.jit` with a short first call, and the memory that a traced function needs.

On small tables, compiling is nearly all of a first fit. So each building block is a program of its own, which
methods share; a small one skips the optimization of its machine code; and a fit's blocks compile together.
"""

import functools
import gc
import inspect
import itertools
import math
import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import jax
from jax.extend import core

Function = TypeVar("Function", bound=Callable)

# JAX 0.10's older code generator compiles in half the time, and its code is as fast. Later ones lack it.
_OPTIMIZED: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
QUICK_TO_COMPILE = _OPTIMIZED | {"xla_backend_optimization_level": 0}
_SMALL_BYTES = 2**21
_MAP_LIMIT, _USABLE_MAPS, _PROGRAMS_PER_CHECK = Path("/proc/sys/vm/max_map_count"), 0.7, 8

_compilers, _programs_made = ThreadPoolExecutor(thread_name_prefix="jaxssl-compile"), itertools.count(1)
_watching: ContextVar[dict[Any, list]] = ContextVar("watching")  # the blocks that a traced function calls
_first_process = functools.cache(os.getpid)
with jax.core.eval_context():
    _NOT_TRACING = core.find_top_trace(())


def jit(function: Function, *, static: tuple[str, ...] = (), reused: bool = False) -> Function:
    """Compile `function`, whose keyword-only parameters are static, as are those named in `static`.

    A `reused` function runs so often that its machine code is optimized however small its arrays are.
    """

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _check_choices(function, kwargs)
        if jax.sharding.get_abstract_mesh().explicit_axes:
            return _with_auto_axes(function, *jax.tree.flatten((args, kwargs)))
        return function(*args, **kwargs)

    nested, optimized, quick = (
        jax.jit(checked, static_argnames=(*static, *keyword_only(function)), compiler_options=options)
        for options in (None, _OPTIMIZED, QUICK_TO_COMPILE)
    )
    # JAX returns the same jaxpr for the same shapes and configuration, which makes it the key.
    programs: weakref.WeakKeyDictionary[Any, tuple[Callable, Future]] = weakref.WeakKeyDictionary()

    def prepare(*args: Any, **kwargs: Any) -> tuple[Callable, Future]:
        require_same_process()
        jaxpr = nested.trace(*args, **kwargs).jaxpr
        if jaxpr not in programs:
            _make_room_for_code()
            small = max(peak_bytes(jaxpr.jaxpr), size_in_bytes(jaxpr.in_avals)) <= _SMALL_BYTES
            program = quick if small and not reused and jax.default_backend() == "cpu" else optimized
            lowered = program.trace(*args, **kwargs).lower()
            # Only JAX's own cache keeps the code, so that clearing that cache frees it.
            programs[jaxpr] = program, _compilers.submit(lambda: bool(lowered.compile()))
        return programs[jaxpr]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        trace = core.find_top_trace(())
        if (calls := _watching.get({}).get(trace)) is not None:
            calls.append((prepare, *jax.tree.map(_shape, (args, kwargs))))
        if trace is not _NOT_TRACING:
            return nested(*args, **kwargs)
        program, compiling = prepare(*args, **kwargs)
        compiling.result()
        return program(*args, **kwargs)

    vars(call).update(trace=nested.trace, prepare=prepare)
    return cast(Function, call)


def in_blocks(function: Function) -> Function:
    """Mark a function that only calls `jit` blocks in turn. A first call then compiles them on all cores."""

    @functools.wraps(function)
    def watch(*args: Any, **kwargs: Any) -> Any:
        _check_choices(function, kwargs)
        _watching.get()[core.find_top_trace(())] = []
        return function(*args, **kwargs)

    traced = jax.jit(watch, static_argnames=keyword_only(function))

    def trace(*args: Any, **kwargs: Any) -> Any:
        context = copy_context()
        context.run(_watching.set, {})
        result = context.run(traced.trace, *args, **kwargs)
        if jax.sharding.get_abstract_mesh().empty:
            for prepare, shapes, named_shapes in itertools.chain(*context[_watching].values()):
                prepare(*shapes, **named_shapes)
        return result

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if core.find_top_trace(()) is _NOT_TRACING:
            trace(*args, **kwargs)
        return function(*args, **kwargs)

    vars(call).update(trace=trace)
    return cast(Function, call)


@functools.cache
def keyword_only(function: Callable) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)


def require_same_process() -> None:
    """A forked process has none of the threads that JAX started, and would wait for them forever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had used jaxssl, and JAX can't run in such a copy. Start "
            'workers with "spawn", as in multiprocessing.get_context("spawn"), or use jaxssl.sweep.'
        )


def size_in_bytes(tree: Any) -> int:
    """The bytes in a tree of arrays, or of their shapes."""
    leaves = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


@functools.lru_cache(maxsize=256)
def peak_bytes(jaxpr: core.Jaxpr) -> int:
    """Estimate the most bytes alive at once, inputs aside. Fusion makes the true figure somewhat lower."""
    last_use = {id(v): i for i, equation in enumerate(jaxpr.eqns) for v in equation.invars}
    last_use |= {id(v): len(jaxpr.eqns) for v in jaxpr.outvars}
    freed = [0] * (len(jaxpr.eqns) + 1)
    alive = peak = 0
    for i, equation in enumerate(jaxpr.eqns):
        inner = max(map(peak_bytes, core.jaxprs_in_params(equation.params)), default=0)
        made = [size_in_bytes(v.aval) for v in equation.outvars]
        peak = max(peak, alive + max(inner, sum(made)))
        for v, size in zip(equation.outvars, made, strict=True):
            freed[last_use.get(id(v), i)] += size
        alive += sum(made) - freed[i]
    return peak


def _check_choices(function: Callable, settings: dict[str, Any]) -> None:
    for name, kind in getattr(function, "__annotations__", {}).items():
        if name in settings and get_origin(kind) is Literal and settings[name] not in get_args(kind):
            raise ValueError(f"{name} must be one of {get_args(kind)}; got {settings[name]!r}.")


def _with_auto_axes(function: Callable, leaves: list, structure: Any) -> Any:
    """`jax.make_mesh` asks each operation to name its layout. The blocks leave that to the compiler."""

    def call(arrays: dict[int, Any]) -> Any:
        args, kwargs = jax.tree.unflatten(structure, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])
        return function(*args, **kwargs)

    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)}
    return jax.sharding.auto_axes(call, out_sharding=jax.P())(arrays)


def _shape(leaf: Any) -> Any:
    if not isinstance(leaf, jax.core.Tracer):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)


def _make_room_for_code() -> None:
    """Each compiled kernel takes memory maps, and at Linux's limit on those XLA crashes the process."""
    if next(_programs_made) % _PROGRAMS_PER_CHECK or not _MAP_LIMIT.exists():
        return
    if Path("/proc/self/maps").read_bytes().count(b"\n") > _USABLE_MAPS * int(_MAP_LIMIT.read_text()):
        jax.clear_caches()
        gc.collect()
