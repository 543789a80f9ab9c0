"""NumPy functions as steps of a compiled program on a CPU, through XLA's foreign function interface.

Unlike `jax.pure_callback`, such a step copies no array, and is known by its name, so that a program with one
can be kept on disk. The structures are the leading fields of those in jaxlib's `xla/ffi/api/c_api.h`.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

API_VERSION = (0, 6)
LEAST_SIZE = 256
CORES = os.process_cpu_count() or 1
_METADATA_REQUEST, _UNKNOWN_ERROR = 1, 2
_DTYPES: dict[int, Any] = {4: ctypes.c_int32, 11: ctypes.c_float, 12: ctypes.c_double}
_all_cores = threading.Lock()
_handlers: list[Callable] = []  # XLA holds only their addresses


def _struct(**fields: Any) -> Any:
    """Every structure of the interface starts with its size and a list of extensions."""
    head = {"size": c_size_t, "extension": c_void_p}
    return type("Struct", (ctypes.Structure,), {"_fields_": list((head | fields).items())})


_Version = _struct(major=c_int, minor=c_int)
_Error = _struct(message=c_char_p, code=c_int)
_Api = _struct(version=_Version, internal=c_void_p, create_error=ctypes.CFUNCTYPE(c_void_p, POINTER(_Error)))
_Buffer = _struct(dtype=c_int, data=c_void_p, rank=c_int64, shape=POINTER(c_int64))
_Buffers = _struct(count=c_int64, kinds=c_void_p, items=POINTER(POINTER(_Buffer)))
_Frame = _struct(api=POINTER(_Api), context=c_void_p, stage=c_int, arguments=_Buffers, results=_Buffers)


class _Metadata(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("version", _Version))


class _Extension(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("kind", c_int), ("next", c_void_p), ("metadata", POINTER(_Metadata)))


def suits_host(first: jax.Array, *others: jax.Array) -> bool:
    """Whether a matrix is large enough to gain from NumPy. Several devices would each wait for one call."""
    alike = first.dtype in (np.float32, np.float64) and all(each.dtype == first.dtype for each in others)
    return alike and first.ndim == 2 and min(first.shape) >= LEAST_SIZE and jax.device_count() == 1


def where_cpu(fast: Callable, plain: Callable) -> Callable:
    """`fast` on a CPU. Other devices, and all derivatives, use the same function in `plain` JAX."""
    either = jax.custom_jvp(lambda *arrays: jax.lax.platform_dependent(*arrays, cpu=fast, default=plain))
    either.defjvp(functools.partial(jax.jvp, plain))
    return either


def on_host(routine: Callable[..., None]) -> Callable[..., Any]:
    """Turn `routine(*arguments, *results)`, which fills its results, into `call(types, *arguments)`."""

    @ctypes.CFUNCTYPE(c_void_p, POINTER(_Frame))
    def handler(pointer: Any) -> int | None:
        frame = pointer.contents
        if (
            frame.extension
            and (request := _Extension.from_address(frame.extension)).kind == _METADATA_REQUEST
        ):
            version = request.metadata.contents.version
            version.major, version.minor = API_VERSION
            return None
        try:
            with np.errstate(all="ignore"):
                routine(*_arrays(frame.arguments), *_arrays(frame.results))
        except BaseException as error:  # ctypes would only print it, and the program would go on
            report = _Error(ctypes.sizeof(_Error), None, repr(error).encode(), _UNKNOWN_ERROR)
            return frame.api.contents.create_error(report)
        return None

    _handlers.append(handler)
    name = f"jaxssl{routine.__name__}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")

    @functools.wraps(routine)
    def call(types: Any, *arguments: jax.Array, vmap_method: str = "sequential") -> Any:
        return jax.ffi.ffi_call(name, types, vmap_method=vmap_method)(*arguments)

    return call


@functools.cache
def blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def on_all_cores(task: Callable[[int], None], items: range) -> None:
    """Share out calls to BLAS among threads that end with the work.

    BLAS's own threads would go on spinning on the cores that XLA needs next, and a `ThreadPoolExecutor`
    refuses work once the main thread has ended.
    """
    remaining, errors = iter(items), []

    def work() -> None:
        try:
            with np.errstate(all="ignore"):
                for item in remaining:
                    task(item)
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(target=work) for _ in items[1:CORES]]
    with _all_cores, blas_libraries().limit(limits=1):
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


def _arrays(buffers: Any) -> list[np.ndarray]:
    contents = [item.contents for item in buffers.items[: buffers.count]]
    return [
        np.ctypeslib.as_array(ctypes.cast(each.data, POINTER(_DTYPES[each.dtype])), each.shape[: each.rank])
        for each in contents
    ]
