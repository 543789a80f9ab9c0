"""Write a file whole or not at all."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_CLOCK_SLACK = 2  # seconds; some file systems keep no finer times


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write, which replaces `path` once the block ends without an error.

    A reader, or a process killed at any moment, sees the old file or the new one. The scratch path has the
    same suffix, for writers that go by it. Links are followed and permissions are kept.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_path(Path(folder, "note.txt")) as scratch:
    ...         _ = scratch.write_text("whole")
    ...     Path(folder, "note.txt").read_text()
    'whole'
    """
    target = writable_target(path)
    # Beside the target, since on Windows a file made in a private folder stays private when it is moved.
    prefix = f".jaxssl-{zlib.crc32(os.fsencode(target.name)):08x}-"
    _remove_abandoned(target.parent, prefix)
    scratch = target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}{Path(path).suffix}")
    try:
        scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or scratch) == str(scratch):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def writable_target(path: str | os.PathLike[str]) -> Path:
    """The file that writing to `path` would replace, or an OSError that says why it can't be written."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Can't write {path}: it is not a regular file.")
    # Renaming would replace a read-only file, so ask about the file as well as its folder.
    if not all(os.access(part, os.W_OK) for part in (target, target.parent) if part.exists()):
        raise PermissionError(f"Can't write {path}: it or its folder is read-only.")
    return target


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Delete the scratch files of killed writers: their process id is free, or a later process has it."""
    for scratch in folder.glob(f"{prefix}*"):
        with suppress(OSError, ValueError, psutil.Error):
            pid = int(scratch.name.split("-")[2])
            started = psutil.Process(pid).create_time() if psutil.pid_exists(pid) else float("inf")
            if started > scratch.stat().st_mtime + _CLOCK_SLACK:
                scratch.unlink()
