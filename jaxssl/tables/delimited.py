"""CSV, TSV and their relatives."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxssl.tables.cells import Sheet, TableError, as_text, fold, notes

# On a tie the earlier wins: commas also occur inside numbers and text.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
# What a spreadsheet would run: text that starts with = + - or @, unless it is a number.
FORMULA = re.compile(r"\s*(=|[-+@](?![\d.,]*([eE][-+]?\d+)?%?\s*$))")


class Dialect(NamedTuple):
    separator: str = ","
    line_end: str = "\r\n"
    encoding: str = "utf-8"


def read(path: Path, names: Collection[str]) -> list[Sheet]:
    """Split at the separator that yields one of the expected column `names`, and the most even rows."""
    try:
        marked = path.read_bytes().decode("utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(f"Line {line} of {path} is not UTF-8 text. Save the table as CSV UTF-8.") from error
    text = marked.removeprefix("\ufeff")
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    file = io.StringIO(text, newline="")

    def records(spaced: bool, separator: str, strict: bool = False) -> Iterator[list[str]]:
        file.seek(0)
        return csv.reader(file, delimiter=separator, skipinitialspace=spaced, strict=strict)

    def fit(style: tuple[bool, str]) -> tuple[bool, int]:
        sample = [row for row in itertools.islice(records(*style), _SAMPLE_ROWS) if len(row) > 1]
        named = any(fold(cell) in names for row in sample[:20] for cell in row)
        return named, max(Counter(map(len, sample)).values(), default=0)

    spaced, separator = max(itertools.product((False, True), _SEPARATORS), key=fit)
    rows: list[list[Any]] = []
    try:
        for row in records(spaced, separator, strict=True):
            rows.append(row)
    except csv.Error as error:
        raise TableError(f"Row {len(rows) + 1} of {path} has a stray or unclosed quote ({error}).") from error
    dialect = Dialect(separator, "\r\n" if "\r" in text else "\n", "utf-8" if text == marked else "utf-8-sig")
    return [Sheet(rows, dialect)]


def write(path: Path, rows: list[list[Any]], source: Sheet, *, separator: str, decimal: str) -> None:
    """Write `rows`, with no formula that the source did not hold as one already."""
    is_text = isinstance(source.origin, Dialect)
    dialect = source.origin if is_text else Dialect()
    formulas = {cell for row in rows for cell in row if isinstance(cell, str) and FORMULA.match(cell)}
    if formulas and is_text:
        formulas -= {cell for row in source.rows for cell in row}
    if formulas:
        notes.info("Text that a spreadsheet would run as a formula is written with ' in front.")

    def spell(cell: Any) -> str:
        if isinstance(cell, str):
            return f"'{cell}" if cell in formulas else cell
        return as_text(cell).replace(".", decimal) if isinstance(cell, float) else as_text(cell)

    with path.open("w", encoding=dialect.encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=dialect.line_end)
        writer.writerows(map(spell, row) for row in rows)
