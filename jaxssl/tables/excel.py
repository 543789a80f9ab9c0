"""Excel workbooks. A workbook that was read is written again as a copy, with cells added to one sheet."""

import datetime
import io
import math
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from jaxssl.files.errors import FileFormatError, check_archive
from jaxssl.tables.cells import Sheet, TableError, Uncalculated, as_text, check_area, notes
from jaxssl.tables.layout import Table
from jaxssl.tables.sheet_xml import add_cells, widen_range

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS, _MAX_EXACT_INTEGER = 2**20, 2**14, 2**15 - 1, 10**15


class Origin(NamedTuple):
    workbook: bytes
    member: str  # the sheet's name in the zip file


class _Parser(WorkSheetParser):
    """openpyxl's public readers give a formula or its value, never both, and fill in every empty cell."""

    def parse_cell(self, element: Any) -> tuple[dict[str, Any], str | None]:
        cell, formula = super().parse_cell(element), element.findtext(FORMULA_TAG)
        if cell["data_type"] == "str" and element.find(VALUE_TAG) is not None:
            cell["value"] = ""  # a formula that gave empty text
        return cell, formula


def read(path: Path) -> list[Sheet]:
    """Every visible sheet, with each formula's saved value."""
    data = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            check_archive(path, archive)
            # openpyxl reports this flag as set wherever it is absent.
            parts = [archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")]
            stale = any(re.search(rb"fullCalcOnLoad=.(1|true)", part) for part in parts)
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
            return [
                Sheet(_rows(sheet, stale), Origin(data, sheet._worksheet_path), sheet.title, is_grid=True)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            ]
    except TableError, FileFormatError, MemoryError:
        raise
    except Exception as error:  # zip, XML and lookup errors all mean the same here
        raise TableError(f"{path} is damaged, locked by a password, or not a workbook ({error}).") from error


def write(path: Path, rows: list[list[Any]], table: Table) -> None:
    """Write `rows`, which are those of the table's sheet with columns added."""
    if len(rows) > _MAX_ROWS or max(map(len, rows)) > _MAX_COLUMNS:
        raise TableError(f"Excel holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. Write .csv instead.")
    origin, width = table.sheet.origin, len(table.names)
    if isinstance(origin, Origin) and table.header is not None:
        added = {i + 1: dict(_cells(rows[i], i + 1, width)) for i in (table.header, *table.positions)}
        # Saving through openpyxl would drop the formulas' values, shapes, and some dropdowns.
        with zipfile.ZipFile(io.BytesIO(origin.workbook)) as old, zipfile.ZipFile(path, "w") as new:
            ranged = {origin.member, *_table_parts(old, origin.member)}
            for member in old.infolist():
                part = old.read(member)
                if member.filename in ranged:
                    part = widen_range(part, table.header + 1, added[table.header + 1])
                new.writestr(member, add_cells(part, added) if member.filename == origin.member else part)
        return
    if isinstance(origin, Origin):
        if path.suffix.lower() == ".xlsm":
            raise TableError(f"{table.path} needs a header row for its macros to be kept. Add one.")
        notes.info(
            "The output has only this sheet's values. A header row would keep formulas and other sheets."
        )
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        for column, value in _cells(row, number):
            cell = book.active.cell(number, column, value)
            if isinstance(value, str):
                cell.data_type = "s"  # or openpyxl would take "=..." for a formula
    book.save(saved := io.BytesIO())  # openpyxl leaves a file open if the disk is full
    path.write_bytes(saved.getvalue())


def _table_parts(archive: zipfile.ZipFile, sheet: str) -> list[str]:
    if (links := get_rels_path(sheet)) not in archive.namelist():
        return []
    return [link.target for link in get_dependents(archive, links) if link.Type.endswith("/table")]


def _rows(sheet: Any, stale: bool) -> list[list[Any]]:
    """The sheet's rows, each up to its last value. `stale` is the workbook's request to be recalculated."""
    book = sheet.parent
    found: dict[int, dict[int, Any]] = defaultdict(dict)
    formulas: dict[int, dict[int, str]] = defaultdict(dict)
    with sheet._get_source() as xml:
        parser = _Parser(
            xml, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
        )
        for row, cells in parser.parse():
            for cell, formula in cells:
                if formula is not None:
                    formulas[cell["column"]][row] = formula
                if formula is not None or cell["value"] not in (None, ""):
                    found[row][cell["column"]] = _as_shown(ReadOnlyCell(sheet, **cell))
    for column, texts in formulas.items():
        # Such writers save 0 for every formula, which a date's format shows as midnight.
        placeholders = stale and all(found[row][column] in (0, datetime.time()) for row in texts)
        for row, text in texts.items():
            if placeholders or found[row][column] is None:
                found[row][column] = Uncalculated(f"={text}")
    if max(found, default=0) > _MAX_ROWS:
        raise ValueError("it has too many rows")
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else []:
        left, top, right, bottom = range_boundaries(merged.ref)
        for row in filter(found.__contains__, range(top, bottom + 1)):
            found[row].setdefault(left, found.get(top, {}).get(left, ""))
            found[row].setdefault(right, "")  # so that no column is added inside the range

    check_area(sum(map(max, found.values())), sum(map(len, found.values())))
    rows: list[list[Any]] = [[]] * max(found, default=0)
    for row, values in found.items():
        rows[row - 1] = [values.get(column, "") for column in range(1, max(values) + 1)]
    return rows


def _as_shown(cell: ReadOnlyCell) -> Any:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _cells(row: list[Any], number: int, skipped: int = 0) -> Iterator[tuple[int, Any]]:
    """The column number and value of each filled cell after the first `skipped`, as Excel can hold it."""
    for column, value in enumerate(row[skipped:], skipped + 1):
        if _is_native(value):
            yield column, value
        elif len(text := as_text(value)) > _MAX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
            raise TableError(
                f"Cell {get_column_letter(column)}{number} has a control character or too much text for "
                "Excel. Write .csv instead."
            )
        elif text:
            yield column, text


def _is_native(value: Any) -> bool:
    """Whether Excel has a type that holds this value unchanged."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    if isinstance(value, int):
        return abs(value) < _MAX_EXACT_INTEGER
    return isinstance(value, float) and math.isfinite(value)
