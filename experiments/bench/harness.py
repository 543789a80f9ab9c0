"""Timing a piece of work in a process of its own, so that "cold" means what a user's first call costs.

A case is a function that takes arrays, does its imports, and returns the work as a function of no arguments.
The work returns a number to report beside the time, such as its error. Peers run in their own environment,
so this module, and the top of any module with a case, may import only NumPy.
"""

import importlib
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).parents[2]
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
# Where these are set, they hold NumPy to slower kernels, or have Python compile its sources on every import.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")

Work = Callable[[], Any]


class Timing(NamedTuple):
    cold: float
    """Seconds for the first call after the imports, compilation included."""
    warm: float
    """Seconds for the fastest later call; the first call's if there is no other."""
    gigabytes: float
    """The process's peak resident memory."""
    value: Any

    def scaled(self, factor: float) -> "Timing":
        return self._replace(cold=self.cold * factor, warm=self.warm * factor)


class Comparison(NamedTuple):
    work: str
    ours: Timing
    peer_name: str = ""
    peer: Timing | None = None
    note: str = ""


def measure(case: Callable[..., Work], *, repeats: int = 2, peer: bool = False, **arguments: Any) -> Timing:
    """Time `case(**arguments)()` once cold, then `repeats` times warm; a `peer` in its own environment."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arguments.npz"), **arguments)
        # A module that was started with -m goes by another name.
        module = sys.modules[case.__module__].__spec__.name
        python = PEERS_PYTHON if peer else sys.executable
        quiet = ["-W", "ignore::FutureWarning"] if peer else []  # of their calls into scikit-learn
        command = [python, *quiet, "-m", __name__, module, case.__name__, folder, str(repeats)]
        subprocess.run(command, cwd=ROOT, env=usual_environment(), check=True, stdout=subprocess.DEVNULL)
        return Timing(*json.loads(Path(folder, "timing.json").read_text()))


def usual_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _HANDICAPS}


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def machine() -> str:
    return f"{os.cpu_count()} cores, Python {platform.python_version()}, JAX {version('jax')}"


def _peak_gigabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the parent's memory too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def _run(module: str, name: str, folder: str, repeats: str) -> None:
    with np.load(Path(folder, "arguments.npz")) as saved:
        arguments = {key: array if array.ndim else array.item() for key, array in saved.items()}
    work = getattr(importlib.import_module(module), name)(**arguments)
    times = []
    for _ in range(1 + int(repeats)):
        start = time.perf_counter()
        value = work()
        times.append(time.perf_counter() - start)
    timing = Timing(times[0], min(times[1:] or times), _peak_gigabytes(), np.asarray(value).tolist())
    Path(folder, "timing.json").write_text(json.dumps(timing))


if __name__ == "__main__":
    _run(*sys.argv[1:])
