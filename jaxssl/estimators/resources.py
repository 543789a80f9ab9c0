"""The memory and the devices that a job may use."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import jax
import numpy as np
import psutil
from jax.sharding import Mesh, PartitionSpec

from jaxssl.numerics.compiled import require_same_process
from jaxssl.numerics.host import blas_libraries

SHORT_TABLE = 1024
_OWN_GROUPS, _GROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups of version 2 and 1: the file of the limit, and the line of memory.stat that can't be reclaimed.
_GROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_memory() -> int:
    """The bytes that a job can still have: on the accelerator if there is one, else in main memory."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return free_main_memory()


def free_main_memory() -> int:
    return min([psutil.virtual_memory().available, *_free_in_groups()])


def _free_in_groups() -> Iterator[int]:
    """What is left under the limit of each cgroup that holds this process, and of each group above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for controller in _GROUP_FILES.keys() & controllers.split(","):
            (limit_file, in_use), group = _GROUP_FILES[controller], PurePosixPath(path.lstrip("/"))
            for folder in (_GROUP_ROOT / controllers / each for each in (group, *group.parents)):
                with contextlib.suppress(OSError, ValueError):  # no such group here, or no limit
                    limit, words = (
                        int((folder / limit_file).read_text()),
                        (folder / "memory.stat").read_text().split(),
                    )
                    yield limit - int(words[words.index(in_use) + 1])


def require_memory(needed: int, job: str, advice: str, *, in_numpy: bool = False) -> None:
    if needed > (free := free_main_memory() if in_numpy else free_memory()):
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {advice}"
        )


def all_devices(axis: str) -> Mesh | None:
    """A mesh of every visible device, those of other processes included; None if there is only one."""
    return Mesh(jax.devices(), (axis,)) if jax.device_count() > 1 else None


@contextlib.contextmanager
def in_float64(mesh: Mesh | None = None) -> Iterator[None]:
    """The setting of every fit and sweep, whatever precision and mesh the caller has chosen."""
    require_same_process()
    with jax.enable_x64(), jax.set_mesh(mesh):
        yield


def few_blas_threads(n_rows: int) -> contextlib.AbstractContextManager:
    """After each factorization, BLAS's idle threads spin for a while on the cores that XLA then needs."""
    return blas_libraries().limit(limits=1 if n_rows <= SHORT_TABLE else max(_usual_threads() // 2, 1))


@functools.cache
def _usual_threads() -> int:
    return min((library["num_threads"] for library in blas_libraries().info()), default=1)


def to_numpy(tree: Any) -> Any:
    """Fetch arrays, also those that lie partly in other processes."""

    def fetch(array: Any) -> np.ndarray:
        if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
            array = jax.device_put(array, jax.NamedSharding(array.sharding.mesh, PartitionSpec()))  # type: ignore[attr-defined]
        return np.asarray(array)

    return jax.tree.map(fetch, tree)
