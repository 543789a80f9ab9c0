"""The memory and the devices that a job may use."""

import pathlib

import jax
import psutil
from jax.sharding import Mesh

_CONTAINER_LIMIT = pathlib.Path("/sys/fs/cgroup/memory.max")


def free_memory() -> int:
    """The bytes that a job can still have: on the accelerator if there is one, else in main memory."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    free = psutil.virtual_memory().available
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        return min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def require_memory(needed: int, job: str, advice: str) -> None:
    if needed > (free := free_memory()):
        raise MemoryError(
            f"{job} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {advice}"
        )


def all_devices(axis: str) -> Mesh | None:
    """A mesh of every visible device, those of other processes included; None if there is only one."""
    return Mesh(jax.devices(), (axis,)) if jax.device_count() > 1 else None
