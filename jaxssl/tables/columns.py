"""How each column's cells are read, and the typed columns that the encoder is given."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from jaxssl.frames.frame import Frame
from jaxssl.frames.roles import FOLLOWS_LABELS, NUMBERS_ROWS, Kind, follows_labels, is_prose
from jaxssl.tables.cells import as_text, case_may_matter, fold, is_doubled, listing, notes, tidy
from jaxssl.tables.dates import DateOrder, date_order, holds_dates, read_dates
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import is_missing
from jaxssl.tables.quantities import read_numbers


class NumberColumn(NamedTuple):
    name: str
    unit: str
    marks: tuple[str, ...] = ()  # folded texts, such as "t" for a trace, each with a feature of its own


class CategoryColumn(NamedTuple):
    name: str
    cased: tuple[str, ...] = ()  # the texts whose case tells categories apart; the others are folded


class DateColumn(NamedTuple):
    name: str
    order: DateOrder | None


class TextColumn(NamedTuple):
    name: str


Column = NumberColumn | CategoryColumn | DateColumn | TextColumn


def describe_column(
    table: Table,
    name: str,
    labeled: np.ndarray,
    *,
    chosen: Kind | None,
    marks: tuple[str, ...] | None,
    decimal: str,
    dates: DateOrder | None,
) -> Column | str:
    """How to read the column, or the reason not to. `marks` is None unless it holds numbers."""
    if follows_labels(_numbered(table.column(name)), labeled):
        return FOLLOWS_LABELS
    if chosen == "text":
        return TextColumn(name)
    if marks is not None:
        values, unit = read_numbers(table, name, decimal, marks=marks)
        distinct = np.unique(values[np.isfinite(values)])
        is_index = name == table.names[0] and table.is_unnamed(0)
        if is_index and len(distinct) == len(values) and (distinct % 1 == 0).all():
            return NUMBERS_ROWS
        if len(distinct) > 1:  # else a constant, or a tick and nothing
            if marks:
                notes.info(f"Column {name!r} is read as numbers, with a level for each of {listing(marks)}.")
            return NumberColumn(name, unit, marks)
    return _describe_words(table, name, as_typed=chosen == "category", dates=dates)


def typed_frame(table: Table, columns: Sequence[Column], decimal: str, dates: DateOrder | None) -> Frame:
    typed = {}
    for column in columns:
        name, cells = column.name, table.column(column.name)
        match column:
            case NumberColumn(unit=unit, marks=marks):
                typed[name], _ = read_numbers(table, name, decimal, unit, marks, remedy="leave out its row")
                found = _categories(cells) if marks else None
                typed |= {mark_name(name, mark): np.asarray(found == mark, float) for mark in marks}
            case CategoryColumn(cased=cased):
                typed[name] = _categories(cells, set(map(fold, cased)))
            case DateColumn(order=order):
                typed[name] = read_dates(table, name, date_order(table, name, dates or order))
            case TextColumn():
                typed[name] = np.array(["" if is_missing(cell) else as_text(cell) for cell in cells], object)
    return Frame(typed, coded=frozenset(each.name for each in columns if isinstance(each, CategoryColumn)))


def mark_name(name: str, mark: str) -> str:
    """What the encoder calls the 0/1 column of a mark. Saved models hold these names."""
    return f"{name} = {mark}"


def _describe_words(table: Table, name: str, *, as_typed: bool, dates: DateOrder | None) -> Column | str:
    cells = table.column(name)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in Counter(map(as_text, cells)).items():
        spellings[fold(text)][tidy(text)] += count
    filled = Counter({key: counts.total() for key, counts in spellings.items() if not is_missing(key)})
    if not as_typed and len(filled) > 1 and holds_dates(filled):
        order = date_order(table, name, dates)
        if np.isfinite(read_dates(table, name, order)).sum() <= filled.total() / 2:
            return "its dates can't be read (write them as 2024-12-31)"
        return DateColumn(name, order)
    if not as_typed and is_prose(filled):
        return TextColumn(name)
    varied = {key: counts for key, counts in spellings.items() if len(counts) > 1}
    # A spelling that occurs once could teach nothing as a category of its own.
    cased = {
        key
        for key, counts in varied.items()
        if as_typed or (case_may_matter(counts) and (is_doubled(key) or sorted(counts.values())[-2] > 1))
    }
    if merged := [tuple(varied[key]) for key in varied if key not in cased]:
        notes.info(
            f"In column {name!r}, each of {listing(merged, 3)} is one value. --categories keeps them apart."
        )
    return CategoryColumn(name, tuple(sorted(cased)))


def _categories(cells: np.ndarray, cased: Collection[str] = ()) -> np.ndarray:
    """Each cell's category: its folded text, but in its own case if that text is among the `cased`."""

    def category(text: str) -> str:
        # "none", "NA" and "-" mean no value among numbers, but here they may be real categories.
        key = fold(text)
        return "" if key in ("?", "nan") else tidy(text) if key in cased else key

    texts = list(map(as_text, cells))
    found = {text: category(text) for text in set(texts)}
    return np.array([found[text] for text in texts], object)


def _numbered(cells: np.ndarray) -> np.ndarray:
    """A number for each different cell, and NaN for any way to write a gap."""
    texts = list(map(as_text, cells))
    numbers = {
        text: np.nan if not text[:1].isdigit() and is_missing(text) else number
        for number, text in enumerate(set(texts))
    }
    return np.array([numbers[text] for text in texts], float)
