"""`jax.jit`, with the convention that keyword-only parameters are static."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, Literal, cast, get_args, get_origin

import jax

from jaxssl.numerics.internals import Tracer

_first_process = functools.cache(os.getpid)


def jit[Function: Callable](function: Function, *, static: tuple[str, ...] = ()) -> Function:
    """Compile `function`, whose keyword-only parameters are static, as are those named in `static`."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check_choices(function, kwargs)
        if jax.sharding.get_abstract_mesh().explicit_axes:
            return _with_auto_axes(function, *jax.tree.flatten((args, kwargs)))
        return function(*args, **kwargs)

    compiled = jax.jit(checked, static_argnames=(*static, *keyword_only(function)))

    @functools.wraps(function)  # a plain function can be pickled by its name
    def call(*args: Any, **kwargs: Any) -> Any:
        require_same_process()
        return compiled(*args, **kwargs)

    return cast(Function, call)


def require_same_process() -> None:
    """A forked process has none of the threads that JAX started, and would wait for them forever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had used jaxssl, and JAX can't run in such a copy. Start "
            'workers with "spawn", as in multiprocessing.get_context("spawn"), or use jaxssl.sweep.'
        )


def is_concrete(tree: Any) -> bool:
    """Whether the arrays' values are known, so that a check can raise."""
    return not any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


@functools.cache
def keyword_only(function: Callable) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY)


def check_choices(function: Callable, settings: dict[str, Any]) -> None:
    """Refuse a value that is not among those of its parameter's `Literal` annotation."""
    for name, kind in getattr(function, "__annotations__", {}).items():
        choices = _choices(kind)
        if choices and name in settings and settings[name] not in choices and not callable(settings[name]):
            raise ValueError(f"{name} must be one of {choices}; got {settings[name]!r}.")


def _choices(kind: Any) -> tuple:
    """The values of an annotation that is a `Literal`, alone or beside `Callable`."""
    literal = get_args(kind)[0] if Callable in get_args(kind) else kind
    return get_args(literal) if get_origin(literal) is Literal else ()


def _with_auto_axes(function: Callable, leaves: list, structure: Any) -> Any:
    """`jax.make_mesh` asks each operation to name its layout. jaxssl leaves that to the compiler."""

    def call(arrays: dict[int, Any]) -> Any:
        args, kwargs = jax.tree.unflatten(structure, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])
        return function(*args, **kwargs)

    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, Tracer)}
    return jax.sharding.auto_axes(call, out_sharding=jax.P())(arrays)
