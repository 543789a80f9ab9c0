"""Compiled programs on disk, so that a later process need not compile them again."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
import pickle
import re
import sys
from collections.abc import Callable
from compression import zstd
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
import psutil

from jaxssl.atomic import atomic_path
from jaxssl.numerics import internals, programs
from jaxssl.numerics.programs import Program, Signature

_MAX_BYTES = 2**28
_LIBRARIES = ("jax", "jaxlib", "optax", "chex", "numpy")
_OWN_MODULES = ("jaxssl.", "jaxlib.", "builtins", "copyreg")


def use_cache(folder: str | os.PathLike[str] | None = None) -> Path | None:
    """Keep this process's compiled fits and sweeps on disk, and use those that earlier processes kept.

    A program is found by all that it was made from: its code, its shapes and settings, the libraries'
    versions, and the processor. An entry that is missing, damaged or can't be written is compiled again.
    The folder holds at most 256 MiB, and the entries that were used least recently go first.

    Args:
        folder: Where to keep the programs. By default it is in the user's cache, where the commands look too.

    Returns:
        The folder of the programs. It is None, and nothing is kept, if the folder can't be written or is open
        to other users, who could plant machine code there. Nothing is kept with several devices, either.

    >>> from jaxssl import use_cache
    >>> folder = use_cache()  # doctest: +SKIP
    """
    path = Path(folder or platformdirs.user_cache_path("jaxssl")).expanduser().absolute() / "compiled"
    programs.store = ProgramFolder(path) if _make_private(path) else None
    return path if programs.store else None


@dataclasses.dataclass(frozen=True)
class ProgramFolder:
    """One file for each program.

    A program that runs only jaxssl's code is found by its signature, without tracing. Other code may have
    changed in any way, so a program that has some is traced, and found by the text of its computation.
    """

    folder: Path

    def program(self, signature: Signature, trace: Callable[[], Program]) -> Program:
        if jax.device_count() > 1:
            return trace()
        name = _name(signature)
        if name and (found := self._load(name)):
            return found
        program = trace()

        @functools.cache
        def machine_code() -> Callable:
            lowered = program.run.lower(*signature.types)  # type: ignore[attr-defined]
            text = lowered.as_text()
            if "callback" in text:  # it names Python objects of this process
                return program.run
            constants = [
                hashlib.sha256(np.asarray(each).tobytes()).digest()
                for each in internals.hoisted_constants(lowered)
            ]
            key = name or repr((text, constants, signature.types, lowered.out_info, signature.context))
            if not name and (found := self._load(key)):
                return found.run
            compiled = lowered.compile()
            self._save(key, compiled, program.structure if name else None, program.peak_bytes)
            return compiled

        return program._replace(run=lambda *leaves: machine_code()(*leaves))

    def _load(self, key: str) -> Program | None:
        with contextlib.suppress(Exception):  # whatever is wrong with an entry, compiling mends it
            path = self._path(key)
            code, structure, peak_bytes = pickle.loads(zstd.decompress(path.read_bytes()))
            os.utime(path)
            return Program(internals.deserialize(code), structure, peak_bytes)
        return None

    def _save(self, key: str, compiled: jax.stages.Compiled, structure: Any, peak_bytes: int) -> None:
        with contextlib.suppress(Exception):  # a fit must not fail for want of a cache
            entry = pickle.dumps((internals.serialize(compiled), structure, peak_bytes))
            with atomic_path(self._path(key)) as scratch:
                scratch.write_bytes(
                    zstd.compress(entry, options={zstd.CompressionParameter.checksum_flag: 1})
                )
            total = 0
            for path in sorted(self.folder.iterdir(), key=os.path.getmtime, reverse=True):
                total += path.stat().st_size
                if total > _MAX_BYTES:
                    path.unlink()

    def _path(self, key: str) -> Path:
        flags = os.environ.get("XLA_FLAGS")
        return (
            self.folder
            / hashlib.sha256(repr((_versions(), flags, key)).encode() + internals.hardware()).hexdigest()
        )


def _name(signature: Signature) -> str | None:
    """A text that decides the program, if all the code that it runs is in jaxssl's files as they are now."""
    try:
        _OwnCodeOnly(io.BytesIO()).dump((signature.function, signature.statics, signature.structure))
    except pickle.PicklingError, TypeError, AttributeError:
        return None
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    if max(map(os.path.getmtime, sources)) > psutil.Process().create_time():
        return None  # an edited file may differ from the module that was imported from it
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    return digest + re.sub(r" at 0x[0-9a-f]+", "", repr(signature))


class _OwnCodeOnly(pickle.Pickler):
    """Visits every object in a value, and refuses a function or a class from outside jaxssl."""

    def reducer_override(self, value: Any) -> Any:
        if callable(value) and not getattr(value, "__module__", "").startswith(_OWN_MODULES):
            raise pickle.PicklingError(value)
        return NotImplemented


@functools.cache
def _versions() -> tuple[str, ...]:
    return sys.version, *map(version, _LIBRARIES)


def _make_private(folder: Path) -> bool:
    """The cache holds machine code, so nobody else may write to it, nor read what shapes it was built for."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    exposed = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return not exposed and os.access(folder, os.W_OK)
