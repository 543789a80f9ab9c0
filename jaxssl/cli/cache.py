"""A compilation cache for the commands, so that a second run on a table skips most of the wait."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import platformdirs

_MAX_BYTES = 2**28


def keep_compilations() -> None:
    """Point JAX at a private folder in the user's cache, unless the user has chosen one or there is none."""
    if not jax.config.values["jax_compilation_cache_dir"] and (folder := private_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        warnings.showwarning = partial(_empty_if_damaged, folder, warnings.showwarning)


def _empty_if_damaged(folder: Path, show: Callable[..., None], message: Warning | str, *details: Any) -> None:
    """JAX never replaces an entry that a kill or a full disk cut short; it only warns of it, on every run."""
    if "persistent compilation cache" not in str(message):
        return show(message, *details)
    for entry in folder.glob("[!.]*"):  # all but the lock
        with suppress(OSError):
            entry.unlink()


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
