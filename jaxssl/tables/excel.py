"""Excel workbooks. Writing to the workbook that was read keeps its formats and its other sheets."""

import datetime
import math
import re
import warnings
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.worksheet.worksheet import Worksheet

from jaxssl.tables.cells import Sheet, TableError, as_text, notes

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS, _MAX_EXACT_INTEGER = 2**20, 2**14, 2**15 - 1, 10**15


def read(path: Path) -> list[Sheet]:
    """Every visible sheet, with each formula replaced by its saved value."""
    book = _open(path, data_only=False)
    formulas = [cell for sheet in book for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
    if formulas:
        # openpyxl keeps a formula or its value, never both, and other programs read only the values.
        values = _open(path, data_only=True)
        for cell in formulas:
            saved = values[cell.parent.title][cell.coordinate]
            never_calculated = saved.value is None and saved.data_type == "n"
            _put(cell, getattr(cell.value, "text", cell.value) if never_calculated else saved.value)
        notes.info("Formulas are replaced by their saved values, or kept as text if never calculated.")
    return [Sheet(_rows(sheet), sheet, sheet.title) for sheet in book if sheet.sheet_state == "visible"]


def write(path: Path, rows: list[list[Any]], source: Sheet, *, width: int) -> None:
    """Write `rows`, whose first `width` columns are the source's."""
    if len(rows) > _MAX_ROWS or max(map(len, rows)) > _MAX_COLUMNS:
        raise TableError(f"Excel holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. Write .csv instead.")
    in_place = isinstance(source.origin, Worksheet)
    sheet = source.origin if in_place else openpyxl.Workbook().active
    if in_place and len(rows) > len(source.rows):  # a header was added
        sheet.insert_rows(1)
        for column, name in enumerate(rows[0], 1):
            _put(sheet.cell(1, column), name)
    first = width if in_place else 0
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row[first:], first + 1):
            _put(sheet.cell(number, column), value)
    sheet.parent.save(path)


def _open(path: Path, *, data_only: bool) -> openpyxl.Workbook:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            return openpyxl.load_workbook(file, data_only=data_only)
        except Exception as error:  # zip, XML and lookup errors all mean the same here
            raise TableError(
                f"{path} is damaged, locked by a password, or not a workbook ({error})."
            ) from error


def _rows(sheet: Worksheet) -> list[list[Any]]:
    rows = [[_as_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    # Formatting alone can stretch a sheet far past its last value.
    ends = [column for row in rows for column, cell in enumerate(row, 1) if cell != ""]
    width = max(ends + [merged.max_col for merged in sheet.merged_cells.ranges], default=0)
    return [row[:width] for row in rows]


def _as_shown(cell: Cell) -> Any:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _put(cell: Cell, value: Any) -> None:
    if _is_native(value):
        cell.value = value
        return
    text = as_text(value)
    if len(text) > _MAX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text):
        raise TableError(
            f"Cell {cell.coordinate} has a control character or too much text for Excel. Write .csv instead."
        )
    cell.value = text or None
    if text:
        cell.data_type = "s"  # or openpyxl would take "=..." for a formula


def _is_native(value: Any) -> bool:
    """Whether Excel has a type that holds this value unchanged."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return getattr(value, "tzinfo", None) is None
    if isinstance(value, int):
        return abs(value) < _MAX_EXACT_INTEGER
    return value is None or (isinstance(value, float) and math.isfinite(value))
