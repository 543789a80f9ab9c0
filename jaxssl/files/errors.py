"""What goes wrong when a file is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


class FileFormatError(ValueError):
    """The file is damaged, is not of the kind asked for, or needs a newer jaxssl."""


@contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[BinaryIO]:
    """Open a file, and turn the many errors of zip, JSON and array readers into one."""
    with open(path, "rb") as file:
        try:
            yield file
        except (FileFormatError, ImportError):
            raise
        except Exception as error:
            raise FileFormatError(f"{path} is damaged or is not a jaxssl {kind} ({error}).") from error


def check_format(path: str | os.PathLike[str], found: int, supported: int) -> None:
    if found > supported:
        raise FileFormatError(
            f"{path} was written by a newer jaxssl, in format {found}; this one reads up to {supported}. "
            "Upgrade jaxssl."
        )
