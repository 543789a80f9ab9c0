"""The two decorators that compile jaxssl's functions.

Each building block is a program of its own, which methods share. A method calls its blocks in turn.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

import jax
from jax.extend import core

from jaxssl.numerics import programs
from jaxssl.numerics.memory import peak_bytes
from jaxssl.numerics.programs import Signature

Function = TypeVar("Function", bound=Callable)
Hook = Callable[[Signature, list, Callable[[], Any]], Any]
"""Stands around a block. It gets the signature, the arguments' leaves, and a function that runs the block."""

_hooks: ContextVar[tuple[Hook, ...]] = ContextVar("hooks", default=())
_planning: ContextVar[Any] = ContextVar("planning", default=None)  # the trace of the function being planned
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

    names = (*static, *keyword_only(function))
    nested = jax.jit(checked, static_argnames=names)
    places = {*names, *(i for i, name in enumerate(inspect.signature(function).parameters) if name in static)}

    def start(*args: Any, **kwargs: Any) -> tuple[Signature, list, Any]:
        signature, leaves = _signature(function, places, args, kwargs)
        flat = functools.partial(_call_flat, nested, signature)
        vars(flat).update(__name__=function.__name__)
        return signature, leaves, programs.program(signature, flat, leaves, reused=reused)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        trace = core.find_top_trace(())
        if trace is _planning.get() and jax.sharding.get_abstract_mesh().empty:
            shapes, named_shapes = jax.tree.map(_shape, (args, kwargs))
            with jax.core.eval_context():  # it compiles while the later blocks are still being traced
                start(*shapes, **named_shapes)
        if trace is not _NOT_TRACING:
            return nested(*args, **kwargs)
        signature, leaves, compiling = start(*args, **kwargs)
        run: Callable = lambda: compiling.result()(*leaves)  # noqa: E731
        for hook in _hooks.get():
            run = functools.partial(hook, signature, leaves, run)
        return run()

    def plan(*args: Any, **kwargs: Any) -> int:
        return peak_bytes(nested.trace(*args, **kwargs).jaxpr.jaxpr)

    vars(call).update(trace=nested.trace, prepare=start, plan=plan)
    return cast(Function, call)


def in_blocks(function: Function) -> Function:
    """Mark a function that only calls `jit` blocks in turn. A first call then compiles them on all cores.

    `function.plan(*args)` starts that, and returns an estimate of the bytes that the call will need.
    """

    @functools.wraps(function)
    def watch(*args: Any, **kwargs: Any) -> Any:
        _check_choices(function, kwargs)
        _planning.set(core.find_top_trace(()))
        return function(*args, **kwargs)

    names = keyword_only(function)
    traced = jax.jit(watch, static_argnames=names)

    def plan(*args: Any, **kwargs: Any) -> int:
        signature, store = _signature(function, set(names), args, kwargs)[0], programs.store
        if store and (needed := store.load("memory", signature)) is not None:
            return needed
        needed = peak_bytes(copy_context().run(traced.trace, *args, **kwargs).jaxpr.jaxpr)
        if store:
            store.save("memory", signature, needed)
        return needed

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if core.find_top_trace(()) is _NOT_TRACING:
            plan(*args, **kwargs)
        return function(*args, **kwargs)

    vars(call).update(plan=plan)
    return cast(Function, call)


@contextlib.contextmanager
def around_blocks(hook: Hook) -> Iterator[None]:
    token = _hooks.set((*_hooks.get(), hook))
    try:
        yield
    finally:
        _hooks.reset(token)


def is_concrete(tree: Any) -> bool:
    """Whether the arrays' values are known, so that a check can raise."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@functools.cache
def keyword_only(function: Callable) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)


def _signature(function: Callable, static: set, args: tuple, kwargs: dict) -> tuple[Signature, list]:
    """`static` holds the names and the positions of the static arguments."""
    given = [*enumerate(args), *sorted(kwargs.items())]
    leaves, structure = jax.tree.flatten({str(key): value for key, value in given if key not in static})
    statics = tuple((key, value) for key, value in given if key in static)
    settings = jax.enable_x64.value, jax.sharding.get_abstract_mesh()
    return Signature(function, statics, structure, tuple(map(jax.typeof, leaves)), *settings), leaves


def _call_flat(function: Callable, signature: Signature, *leaves: Any) -> Any:
    given = jax.tree.unflatten(signature.structure, leaves) | {str(k): v for k, v in signature.statics}
    args = [given.pop(str(i)) for i in range(sum(map(str.isdigit, given)))]
    return function(*args, **given)


def _check_choices(function: Callable, settings: dict[str, Any]) -> None:
    for name, kind in getattr(function, "__annotations__", {}).items():
        choices = get_args(literal_part(kind))
        if choices and name in settings and settings[name] not in choices and not callable(settings[name]):
            raise ValueError(f"{name} must be one of {choices}; got {settings[name]!r}.")


def literal_part(kind: Any) -> Any:
    """The `Literal` that an annotation is, or that it allows beside a function; otherwise None."""
    parts = get_args(kind) if Callable in get_args(kind) and type(None) not in get_args(kind) else (kind,)
    return parts[0] if get_origin(parts[0]) is Literal else None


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
