"""Reading and writing a table in the format that its file name asks for."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxssl.atomic import atomic_path, writable_target
from jaxssl.extras import install_hint
from jaxssl.tables import delimited
from jaxssl.tables.cells import TableError, fold
from jaxssl.tables.layout import Table, find_table

_EXTRAS = {".xlsx": "excel", ".xlsm": "excel", ".parquet": "parquet", ".pq": "parquet"}
_WRITABLE = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".pq", ".tab", ".txt", ".data", ".dat", "")
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip")


def read_table(
    path: Path, names: Collection[str], *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read the table whose header holds the column `names`; numbers stand for columns if it has no header."""
    if path.suffix.lower() in _UNREADABLE:
        raise TableError(f"Can't read {path.suffix} files. Save the table as .csv, .tsv, .xlsx or .parquet.")
    module = _optional_format(path)
    words = {fold(name) for name in names if not name.strip().isdecimal()}
    sheets = module.read(path) if module else delimited.read(path, words, encoding)
    if sheet is not None:
        sheets = [each for each in sheets if fold(each.name) == fold(sheet)]
        if not sheets:
            raise TableError(f"{path} has no visible sheet called {sheet!r}.")
    return find_table(path, sheets, words, [fold(name) for name in names])


def check_output(path: Path, source: Path) -> None:
    """Refuse a path to which `write_table` could not write the table from `source`, before any work."""
    if path.suffix.lower() not in _WRITABLE:
        raise TableError(f"Can't write {path.suffix} files. Name the output .csv, .tsv, .xlsx or .parquet.")
    if path.suffix.lower() == ".xlsm" != source.suffix.lower():
        raise TableError(f"{source} has no macros. Name the output .xlsx.")
    if (source.suffix.lower(), path.suffix.lower()) == (".xlsm", ".xlsx"):
        raise TableError(f"An .xlsx file can't keep the macros of {source}. Name the output .xlsm.")
    _optional_format(path)
    writable_target(path)


def write_table(
    path: Path,
    table: Table,
    added: Mapping[str, Sequence[Any]],
    *,
    decimal: str = ".",
    check: Callable[[Path], None] = lambda new: None,
) -> None:
    """Write every row of the table's file, with the `added` columns on the right.

    `check` sees the finished file, and can keep it from replacing `path` by raising an error.
    """
    check_output(path, table.path)
    width, rows = len(table.names), list(table.sheet.rows)
    for position, *cells in zip(table.positions, *added.values(), strict=True):
        rows[position] = [*(rows[position] + [""] * width)[:width], *cells]
    if table.header is None:
        rows.insert(0, [*table.names, *added])
    else:
        rows[table.header] = [*(rows[table.header] + [""] * width)[:width], *added]

    module = _optional_format(path)
    with atomic_path(path) as scratch:
        if module is None:
            delimited.write(scratch, rows, table.sheet, separator=_separator(path, table), decimal=decimal)
        elif _EXTRAS[path.suffix.lower()] == "excel":
            module.write(scratch, rows, table)
        else:
            module.write(scratch, [*table.names, *added], rows[(table.header or 0) + 1 :], table.sheet)
        check(scratch)


def _separator(path: Path, table: Table) -> str:
    suffix = path.suffix.lower()
    if suffix in (".tsv", ".tab"):
        return "\t"
    if suffix == ".csv" != table.path.suffix.lower() and table.separator != ";":
        return ","
    return table.separator or ","


def _optional_format(path: Path) -> ModuleType | None:
    """The module for Excel or Parquet, named after the extra that it needs; None for text."""
    extra = _EXTRAS.get(path.suffix.lower())
    try:
        return importlib.import_module(f"jaxssl.tables.{extra}") if extra else None
    except ModuleNotFoundError as error:
        raise TableError(f"{path.suffix} files need {error.name}. {install_hint(str(extra))}") from error
