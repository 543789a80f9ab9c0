"""A user's function, as it computes right now.

JAX recognizes a function by its identity. It would go on using the weights and globals that the function read
when it was first compiled. So each fit traces the function anew, and takes its arrays out of it.
"""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxssl.numerics.compiled import is_concrete
from jaxssl.numerics.internals import Jaxpr, eval_jaxpr, hoisted_constants, part_of


@dataclasses.dataclass(frozen=True)
class Code:
    """The traced steps of a function. Two are equal if they come from one source and compute the same."""

    source: Any = dataclasses.field(repr=False)
    digest: str
    jaxpr: Jaxpr = dataclasses.field(compare=False, repr=False)
    function: Callable | None = dataclasses.field(compare=False, repr=False)
    example: jax.ShapeDtypeStruct = dataclasses.field(compare=False, repr=False)

    def __reduce__(self) -> tuple:
        return _trace_again, (self.function, self.example.shape, self.example.dtype)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A function of one row or one number, and the arrays that it reads. It is mapped over many."""

    arrays: tuple
    code: Code = jax.tree.static()

    def __call__(self, values: jax.Array) -> jax.Array:
        example = self.code.example

        def one(value: jax.Array) -> jax.Array:
            (result,) = eval_jaxpr(self.code.jaxpr, [], *self.arrays, value.reshape(example.shape))
            return result.reshape(-1) if example.shape else result

        signature = "(d)->(h)" if example.shape else "()->()"
        return jnp.vectorize(one, signature=signature)(values.astype(example.dtype))


def snapshot(function: Callable, example: jax.ShapeDtypeStruct) -> Snapshot:
    """Trace `function` for an argument like `example`."""
    traced = jax.make_jaxpr(lambda value: function(value))(example)  # a new lambda is in none of JAX's caches
    # The arrays that it closed over become its first inputs.
    jaxpr = part_of(traced, [*traced.constvars, *traced.invars], traced.eqns, traced.outvars)
    # JAX may share a NumPy array's memory, and the user may later change it.
    arrays = tuple(np.array(each) if isinstance(each, np.ndarray) else each for each in traced.consts)
    types = [jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype) for each in jaxpr.invars]  # type: ignore[attr-defined]
    lowered = jax.jit(lambda *inputs: eval_jaxpr(jaxpr, [], *inputs)).lower(*types)
    digest = hashlib.sha256(lowered.as_text().encode())
    for constant in hoisted_constants(lowered):
        digest.update(np.asarray(constant).tobytes())
    # That text leaves out custom derivatives and callbacks, so the function's source counts too.
    source = getattr(getattr(function, "func", function), "__code__", type(function))
    kept = function if is_concrete(arrays) else None
    return Snapshot(arrays, Code(source, digest.hexdigest(), jaxpr, kept, example))


def with_snapshots(settings: dict[str, Any], X: Any) -> dict[str, Any]:
    """Replace a `feature_map` or an `activation` of the user's own by its snapshot."""
    dtype = jnp.result_type(jax.dtypes.canonicalize_dtype(X.dtype), float)
    changed: dict[str, Callable] = {}
    if _is_live(settings.get("feature_map")):
        changed["feature_map"] = _feature_map(settings["feature_map"], X.shape[1], dtype)
    if _is_live(settings.get("activation")):
        changed["activation"] = _activation(settings["activation"], dtype)
    return settings | changed


def _is_live(value: Any) -> bool:
    return callable(value) and not isinstance(value, Snapshot | _Frozen)


def _feature_map(function: Callable, n_columns: int, dtype: Any) -> Snapshot:
    try:
        taken = snapshot(function, jax.ShapeDtypeStruct((1, n_columns), dtype))
    except (TypeError, ValueError) as error:
        try:  # equinox's layers take one row at a time
            return snapshot(function, jax.ShapeDtypeStruct((n_columns,), dtype))
        except TypeError, ValueError:
            raise error from None
    shapes = [each.aval.shape for each in taken.code.jaxpr.outvars]  # type: ignore[attr-defined]
    if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][0] != 1:
        raise ValueError(
            f"feature_map must return rows × features, but for 1 row it gave the shapes {shapes}."
        )
    return taken


@dataclasses.dataclass(frozen=True)
class _Frozen:
    """A snapshot that can be a static argument, since it is compared by the values of its arrays."""

    code: Code
    values: tuple[bytes, ...]
    taken: Snapshot = dataclasses.field(compare=False, repr=False)

    def __call__(self, values: jax.Array) -> jax.Array:
        return self.taken(values).astype(values.dtype)


def _activation(function: Callable, dtype: Any) -> Callable:
    taken = snapshot(function, jax.ShapeDtypeStruct((), dtype))
    if not is_concrete(taken):  # it reads a value of the present trace, and so is a new function anyway
        return function
    return _Frozen(taken.code, tuple(np.asarray(each).tobytes() for each in taken.arrays), taken)


def _trace_again(function: Callable, shape: tuple[int, ...], dtype: np.dtype) -> Code:
    with jax.enable_x64(dtype == np.float64):
        return snapshot(function, jax.ShapeDtypeStruct(shape, dtype)).code
