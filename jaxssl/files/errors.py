"""What goes wrong when a file is read."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

_ANY_FILE_BYTES, _MAX_GROWTH = 16 * 10**6, 100


class FileFormatError(ValueError):
    """The file is damaged, is not of the kind asked for, unpacks past the limit, or needs a newer jaxssl.

    >>> from jaxssl import FileFormatError
    >>> issubclass(FileFormatError, ValueError)
    True
    """


@contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[BinaryIO]:
    """Open a file, and turn the many errors of zip, JSON and array readers into one."""
    with open(path, "rb") as file:
        try:
            yield file
        except FileFormatError, ImportError:
            raise
        except Exception as error:
            raise FileFormatError(f"{path} is damaged or is not a jaxssl {kind} ({error}).") from error


def check_format(path: str | os.PathLike[str], found: int, supported: int) -> None:
    if found > supported:
        raise FileFormatError(
            f"{path} was written by a newer jaxssl, in format {found}; this one reads up to {supported}. "
            "Upgrade jaxssl."
        )


def check_unpacked_size(path: str | os.PathLike[str], size: int) -> None:
    if size > max(_ANY_FILE_BYTES, _MAX_GROWTH * os.path.getsize(path)):
        raise FileFormatError(
            f"{path} unpacks to {size / 1e6:,.0f} MB. The limit is {_MAX_GROWTH} times the file's size, or "
            f"{_ANY_FILE_BYTES / 1e6:.0f} MB if that is more. If you trust it, save it without compression, "
            "or a table as .csv."
        )


def check_archive(path: str | os.PathLike[str], archive: zipfile.ZipFile) -> None:
    """Refuse a zip file that unpacks past the limit, before any of it is unpacked."""
    check_unpacked_size(path, sum(member.file_size for member in archive.infolist()))
    # Only for these does zipfile stop at the size that a member declares.
    if {member.compress_type for member in archive.infolist()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is compressed by another method than deflate")
