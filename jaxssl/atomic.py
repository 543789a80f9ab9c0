"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write, which replaces `path` once the block ends without an error.

    A reader, or a process killed at any moment, sees the old file or the new one. The scratch path has the
    same name, so writers that go by the suffix work. Links are followed and permissions are kept.

    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_path(Path(folder, "note.txt")) as scratch:
    ...         _ = scratch.write_text("whole")
    ...     Path(folder, "note.txt").read_text()
    'whole'
    """
    target = writable_target(path)
    with tempfile.TemporaryDirectory(prefix=".jaxssl-", dir=target.parent) as folder:
        scratch = Path(folder, Path(path).name)
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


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
