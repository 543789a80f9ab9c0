"""Where the table lies in its file: which sheet, which row is the header, which rows are data."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxssl.tables.cells import (
    Sheet,
    TableError,
    Uncalculated,
    as_text,
    check_area,
    fold,
    is_blank,
    listing,
    notes,
)
from jaxssl.tables.margins import data_rows
from jaxssl.tables.numbers import is_missing, looks_numeric

_SEARCHED_ROWS = 100


class Table(NamedTuple):
    """The data rows of a sheet, under their column names."""

    path: Path
    sheet: Sheet
    header: int | None  # position in the sheet
    names: list[str]  # a column with no name goes by its number, from 1
    positions: list[int]  # of the data rows in the sheet
    cells: np.ndarray  # data rows × columns, of objects
    places: dict[str, list[int]]  # the columns, by folded name

    @property
    def separator(self) -> str | None:
        return getattr(self.sheet.origin, "separator", None)

    @property
    def row_numbers(self) -> np.ndarray:
        """The data rows' numbers as a spreadsheet shows them."""
        return np.array(self.positions) + (not self.sheet.has_schema)

    def is_unnamed(self, column: int) -> bool:
        """Whether there is a header, and it leaves out this column's name."""
        return self.header is not None and all(
            map(is_blank, self.sheet.rows[self.header][column : column + 1])
        )

    def find(self, name: str) -> list[int]:
        """The columns of this name: the exact spelling if there is one, else in any case and spacing."""
        if not (found := self.places.get(fold(name))):
            raise _no_such_column(self.path, name, self.names, has_header=self.header is not None)
        return [column for column in found if self.names[column] == name.strip()] or found

    def column(self, name: str) -> np.ndarray:
        """The cells of the one column of this name."""
        first, *others = self.find(name)
        if others:
            raise TableError(f"Columns {first + 1} and {others[0] + 1} are both called {name!r}. Rename one.")
        cells = self.cells[:, first]
        if self.sheet.is_grid and Uncalculated in (types := list(map(type, cells))):
            raise TableError(
                f"Row {self.row_numbers[types.index(Uncalculated)]}, column {name!r} is a formula with no "
                f"calculated value. Open {self.path} in a spreadsheet, recalculate, and save it."
            )
        return cells

    def fault(self, name: str, row: int, problem: str) -> TableError:
        """An error about one cell."""
        return TableError(
            f"Row {self.row_numbers[row]}, column {name!r}: {self.column(name)[row]!r} {problem}"
        )


def find_table(path: Path, sheets: list[Sheet], words: Collection[str], names: list[str]) -> Table:
    """The table under the row that holds most of the column names `words`, or else the first full row."""
    scored = [(_best_header(sheet, words), sheet) for sheet in sheets]
    (score, start), sheet = max(scored, key=lambda each: each[0][0], default=(((0, 0), 0), Sheet([], None)))
    if not any(_filled(row) for row in sheet.rows):
        raise TableError(f"{path} is empty.")
    if score[1] < 2:
        raise TableError(f"{path} has one column. Separate columns with commas, semicolons, tabs or bars.")
    if len(rivals := [each.name for (other, _), each in scored if other == score]) > 1:
        raise TableError(f"Sheets {listing(rivals)} could each be the table. Choose one with --sheet.")
    if len(sheets) > 1:
        notes.info(f"Reading sheet {sheet.name!r}.")

    header: int | None = start
    if sheet.has_schema:
        header = start = 0
    elif not score[0]:
        start = next(i for i, row in enumerate(sheet.rows) if _filled(row) > max(1, score[1] // 2))
        header = start if _is_header(sheet.rows[start : start + _SEARCHED_ROWS], names) else None
    if any(_filled(row) for row in sheet.rows[:start]):
        notes.info(f"The table starts in row {start + 1}; what is above it is not read as data.")
    positions = [
        i for i in range(start + (header is not None), len(sheet.rows)) if _has_content(sheet.rows[i])
    ]
    if not (positions := data_rows(sheet.rows, header, positions)):
        raise TableError(f"{path} has a header but no rows.")

    rows = [sheet.rows[i] for i in positions]
    if sheet.is_grid:
        width = max(map(len, [sheet.rows[start], *rows]))
        check_area(len(rows) * width, sum(len(row) - row.count("") for row in rows))
    else:
        width = len(sheet.rows[start]) if header is not None else max(map(len, rows[:2]))
        _check_lengths({i + 1: sheet.rows[i] for i in positions}, width)
        check_area(len(rows) * width, sum(map(len, rows)))
    cells = np.full((len(rows), width), "", object)
    for number, row in enumerate(rows):
        cells[number, : len(row)] = np.fromiter(row[:width], object)
    if header is None:
        notes.info(f"There is no header, so the columns are called 1 to {width}.")
    titles = ([] if header is None else sheet.rows[header]) + [""] * width
    titles = [as_text(title).strip() for title in titles[:width]]
    prefix = "column " if any(map(str.isdecimal, titles)) else ""
    own_names = [title or f"{prefix}{number}" for number, title in enumerate(titles, 1)]
    places: dict[str, list[int]] = {}
    for column, name in enumerate(own_names):
        places.setdefault(fold(name), []).append(column)
    return Table(path, sheet, header, own_names, positions, cells, places)


def _filled(row: list[Any]) -> int:
    return sum(not is_blank(cell) for cell in row)


def _has_content(row: list[Any]) -> bool:
    return not all(map(is_blank, row))


def _best_header(sheet: Sheet, words: Collection[str]) -> tuple[tuple[int, int], int]:
    """The most expected names in a row, the most cells in such a row, and the place of the header."""
    rows = sheet.rows[:_SEARCHED_ROWS]
    scores = [
        (len({fold(cell) for cell in row} & set(words)) if _filled(row) > 1 else 0, _filled(row))
        for row in rows
    ]
    best = max(scores, default=(0, 0))
    if not best[0]:
        return best, 0
    # A data row may hold a column's name too, and be fuller, since an index leaves the first names empty.
    spans = {
        i: filled + next(column for column, cell in enumerate(rows[i]) if not is_blank(cell))
        for i, (named, filled) in enumerate(scores)
        if named == best[0]
    }
    first = next(i for i, span in spans.items() if span > max(spans.values()) / 2)
    names_groups = spans.get(first + 1, 0) > spans[first] and not any(map(looks_numeric, rows[first + 1]))
    return best, first + names_groups


def _is_header(rows: list[list[Any]], names: list[str]) -> bool:
    """Whether the first row names the columns, when none of the expected names can tell."""
    top = [fold(cell) for cell in rows[0]]
    counting = any(top == [str(i + first) for i in range(len(top))] for first in (0, 1))
    if counting or any(name in top and not 0 < int(name) <= len(top) for name in names if name.isdecimal()):
        return True
    recurs, over_numbers = False, []
    for column, title in enumerate(top):
        below = [row[column] for row in rows[1:] if column < len(row) and not is_missing(row[column])]
        if below and all(map(looks_numeric, below)) and not is_missing(title):
            over_numbers.append(title)
        recurs |= title in map(fold, below)
    if over_numbers:
        return sum(map(looks_numeric, over_numbers)) <= len(over_numbers) / 2
    return not recurs and not any(map(looks_numeric, top))


def _check_lengths(rows: dict[int, list[Any]], width: int) -> None:
    """Refuse a row that lost or gained a separator, since its cells would land in the wrong columns."""
    uneven = [number for number, row in rows.items() if len(row) != width]
    if not uneven:
        return
    lengths = {len(row) for row in rows.values()}
    if len(lengths) == 1 and min(lengths) > width and not any(_filled(row[width:]) for row in rows.values()):
        return  # a separator closes every row
    if len(uneven) > 1 and max(lengths) == width and not any(is_blank(row[-1]) for row in rows.values()):
        notes.info(f"{len(uneven)} rows end early; their last cells are read as empty.")
        return
    raise TableError(
        f"Row {uneven[0]} does not have the table's {width} cells, but {len(rows[uneven[0]])}. "
        "Delete it if it is not data, or look for a missing separator or one in unquoted text."
    )


def _no_such_column(path: Path, name: str, names: list[str], *, has_header: bool) -> TableError:
    if not has_header:
        hint = f"It has no header, so its columns are called 1 to {len(names)}."
    elif close := difflib.get_close_matches(name, names, n=1):
        hint = f"Did you mean {close[0]!r}?"
    else:
        hint = f"It has {listing(names, 20)}."
    return TableError(f"{path} has no column {name!r}. {hint}")
