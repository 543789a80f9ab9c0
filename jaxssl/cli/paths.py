"""Keeping a command's outputs off its inputs, and off files that hold the user's own work."""

import hashlib
import itertools
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from jaxssl.atomic import writable_target
from jaxssl.files.errors import FileFormatError
from jaxssl.tables.formats import check_output, write_table
from jaxssl.tables.labeling import Answers
from jaxssl.tables.layout import Table
from jaxssl.tables.table_model import TableModel


class Output:
    """Where a table is written. It replaces only an earlier output that nobody has changed.

    The files alone can't tell a label typed into the output from one since corrected in the input. So each
    output leaves a receipt, named after the checksum of its bytes, which holds the path of its input.
    """

    def __init__(self, path: Path, source: Path) -> None:
        check_output(path, source)
        self.path, self.source = path, source
        self.receipts = platformdirs.user_state_path("jaxssl") / "outputs"
        # With no receipts at all, as in a new container, only the finished output shows a repeated run.
        if os.path.isdir(self.receipts) and os.access(self.receipts, os.W_OK):
            self._refuse_a_loss()

    def write(self, table: Table, answers: Answers) -> None:
        write_table(self.path, table, answers.columns, decimal=answers.decimal, check=self._refuse_a_loss)
        with suppress(OSError):  # without a receipt, the next run errs on the side of refusing
            self.receipts.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._receipt(self.path).write_bytes(os.fsencode(self.source.absolute()))

    def _receipt(self, output: Path) -> Path:
        with output.open("rb") as file:
            return self.receipts / hashlib.file_digest(file, "sha256").hexdigest()

    def _refuse_a_loss(self, new: Path | None = None) -> None:
        if _is_free(self.path):
            return
        receipt = self._receipt(self.path)
        if new and self._receipt(new) == receipt:
            return
        with suppress(OSError):
            # The labels in the old output must live on in the table that it was made from.
            source = Path(os.fsdecode(receipt.read_bytes()))
            if source.name == self.source.name or (source.is_file() and not source.samefile(self.path)):
                return
        raise ValueError(
            f"{self.path} may hold work that is in no other file: it is not an unchanged output of jaxssl. "
            "Give another --output, or delete it. To use labels typed into it, give it as the table."
        )


def check_model_path(path: Path) -> None:
    """Refuse to replace anything but an earlier model of a table."""
    writable_target(path)
    if _is_free(path):
        return
    from jaxssl.files import archive

    with suppress(FileFormatError):
        if isinstance(archive.load(path), TableModel):
            return
    raise ValueError(
        f"{path} exists and is not a model from jaxssl label. Give --save another name, or delete it."
    )


def _is_free(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def check_distinct(**paths: Path | None) -> None:
    """Refuse two roles for one file, however it is reached: by another spelling, a link or a hard link."""
    given = {role: path for role, path in paths.items() if path is not None}
    for (role, path), (other_role, other) in itertools.combinations(given.items(), 2):
        linked = path.exists() and other.exists() and path.samefile(other)
        if linked or os.path.realpath(path) == os.path.realpath(other):
            raise ValueError(
                f"The {other_role} {other} is the same file as the {role}. Give it another name."
            )
