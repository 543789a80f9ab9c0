"""The commands' store of compiled programs, with which a later run neither traces nor compiles them."""

import hashlib
import os
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import platformdirs

import jaxssl
from jaxssl.atomic import atomic_path
from jaxssl.numerics import programs

_MAX_BYTES = 2**28


def keep_compilations() -> None:
    """Keep programs in a private folder in the user's cache, if there is one, and only one device."""
    if jax.device_count() == 1 and (folder := private_folder()):
        programs.store = ProgramFolder(folder)


class ProgramFolder:
    """One file for each entry. Any that is missing, damaged or can't be written is simply compiled again."""

    def __init__(self, folder: Path) -> None:
        sources = sorted(Path(jaxssl.__file__).parent.rglob("*.py"))
        self._folder, self._context = (
            folder,
            (
                zlib.crc32(b"".join(map(Path.read_bytes, sources))),
                jax.__version__,
                jaxlib.__version__,
                jax.devices()[0].device_kind,
                np.show_config(mode="dicts").get("SIMD Extensions"),
                sorted(item for item in os.environ.items() if item[0].startswith(("XLA_", "JAX_"))),
            ),
        )

    def load(self, kind: str, signature: programs.Signature) -> Any | None:
        with suppress(OSError, zlib.error):
            path = self._path(kind, signature)
            value = pickle.loads(zlib.decompress(path.read_bytes()))
            os.utime(path)
            return value
        return None

    def save(self, kind: str, signature: programs.Signature, value: Any) -> None:
        with suppress(OSError):
            with atomic_path(self._path(kind, signature)) as scratch:
                scratch.write_bytes(zlib.compress(pickle.dumps(value), 1))
            total = 0
            for path in sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True):
                total += path.stat().st_size
                if total > _MAX_BYTES:
                    path.unlink()

    def _path(self, kind: str, signature: programs.Signature) -> Path:
        function, *rest = signature
        key = repr((self._context, kind, function.__module__, function.__qualname__, rest))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


def private_folder() -> Path | None:
    """The cache holds machine code, so nobody else may write to it, nor read what shapes it was built for."""
    folder = platformdirs.user_cache_path("jaxssl") / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    exposed = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return None if exposed or not os.access(folder, os.W_OK) else folder
