"""CSV, TSV and their relatives."""

import codecs
import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

from jaxssl.tables.cells import Sheet, TableError, as_text, fold, notes

# On a tie the earlier wins: commas also occur inside numbers and text.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
# What Excel writes, the strictest first. Other code pages can't be told from cp1252 by a few names.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# What a spreadsheet would run: text that starts with = + - or @, unless it is a number.
FORMULA = re.compile(r"\s*(=|[-+@](?![\d.,]*([eE][-+]?\d+)?%?\s*$))")


class Dialect(NamedTuple):
    separator: str = ","
    line_end: str = "\r\n"
    encoding: str = "utf-8"


def read(path: Path, names: Collection[str], encoding: str | None) -> list[Sheet]:
    """Split at the separator that yields one of the expected column `names`, and the most even rows."""
    text, encoding = _decode(path, encoding)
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
    dialect = Dialect(separator, "\r\n" if "\r" in text else "\n", encoding)
    return [Sheet(rows, dialect)]


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """The file's text, and the codec that writes it back with its byte order mark."""
    data = path.read_bytes()
    if encoding is None:
        # The library's ranking is made for prose: on tables it can put cp1252 before valid UTF-8.
        matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
        if not matches:
            raise TableError(f"{path} is not text in UTF-8, UTF-16 or cp1252. Name its --encoding.")
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
        if encoding == "cp1252":
            notes.info("Read as cp1252, the Western European encoding. For another one, add --encoding.")
    try:
        text = data.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise TableError(f"Can't read {path} with --encoding {encoding}: {error}.") from error
    return text.removeprefix("\ufeff"), "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else encoding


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
        try:
            writer.writerows(map(spell, row) for row in rows)
        except UnicodeEncodeError as error:
            raise TableError(
                f"A label has {error.object[error.start]!r}, which the table's encoding, {dialect.encoding}, "
                "lacks. Save the table as CSV UTF-8, or name the output .xlsx."
            ) from error
