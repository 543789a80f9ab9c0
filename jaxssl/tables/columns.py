"""The columns that a model learns from, and the matrix made of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxssl.tables.cells import (
    TableError,
    as_text,
    case_may_matter,
    fold,
    is_doubled,
    listing,
    notes,
    tidy,
)
from jaxssl.tables.kinds import FEW_VALUES, MAX_LEVELS, holds_dates
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import is_missing
from jaxssl.tables.quantities import read_numbers

_DATE_NAME = re.compile(r"(?i)(\b|_)date(\b|_)|^day$")


class NumberColumn(NamedTuple):
    name: str
    unit: str
    median: float  # stands in for a missing value
    marks: tuple[str, ...] = ()  # folded texts, such as "t" for a trace, each with a feature of its own


class CategoryColumn(NamedTuple):
    name: str
    categories: tuple[str, ...]  # folded, unless case tells them apart; a missing value is ""


Column = NumberColumn | CategoryColumn


def choose_columns(
    table: Table,
    names: Sequence[str],
    labeled: np.ndarray,
    *,
    numeric: Mapping[str, tuple[str, ...]],
    categorical: Collection[str],
    decimal: str,
) -> list[Column]:
    """Describe the columns that can tell rows apart, and report the rest.

    `numeric` holds the marks of each column of numbers, and `categorical` the columns that the user named.
    """
    columns: list[Column] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for name in names:
        found: Column | str
        if _follows_labels(table.column(name), labeled):
            found = "it is filled in only where the label is, and so may give the label away"
        elif name in numeric:
            found = _as_numbers(table, name, numeric[name], decimal)
        else:
            found = _as_categories(table, name, chosen=name in categorical)
        if isinstance(found, str):
            left_out[found].append(name)
        else:
            columns.append(found)

    reasons = [f"Left out {listing(names)}: {reason}." for reason, names in left_out.items()]
    if not columns:
        raise TableError(" ".join(["No column is left to learn from.", *reasons]))
    for reason in reasons:
        notes.info(reason)
    if categories := [column.name for column in columns if isinstance(column, CategoryColumn)]:
        notes.info(f"Read as categories: {listing(categories)}.")
    # In order of name, so that moving a column changes no result.
    return sorted(columns, key=lambda column: (fold(column.name), column.name))


def feature_matrix(table: Table, columns: Sequence[Column], decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows as numbers, with categories one-hot, and a mask of the rows that have any value at all."""
    blocks, has_value, gaps = [], np.zeros(len(table.cells), bool), {}
    only_categories = all(isinstance(column, CategoryColumn) for column in columns)
    for column in columns:
        cells = table.column(column.name)
        if isinstance(column, NumberColumn):
            values, _ = read_numbers(
                table, column.name, decimal, column.unit, column.marks, remedy="leave out its row"
            )
            blocks.append(np.where(np.isnan(values), column.median, values)[:, None])
            if column.marks:
                blocks.append(_categories(cells)[:, None] == np.array(column.marks, object))
            filled = ~np.isnan(values) | (blocks[-1].any(axis=1) if column.marks else False)
        else:
            found = _categories(cells, {fold(each) for each in column.categories if each != each.casefold()})
            blocks.append(found[:, None] == np.array(column.categories, object))
            filled = found != ""
            if unknown := sorted(set(found) - {"", *column.categories}):
                notes.info(
                    f"Column {column.name!r} has new or rare values, which count as none: {listing(unknown)}."
                )
        has_value |= filled | only_categories
        if not filled.all():
            gaps[column.name] = int((~filled).sum())
    if gaps:
        counts = [f"{name!r} ({gaps[name]})" for name in sorted(gaps, key=lambda name: -gaps[name])]
        notes.info(
            f"Missing values in the {len(has_value)} rows: {listing(counts, spell=str)}. "
            "A missing number gets the median of the column that the model learned from."
        )
    return np.hstack(blocks, dtype=np.float64), has_value


def _as_numbers(table: Table, name: str, marks: tuple[str, ...], decimal: str) -> Column | str:
    """The column, or the reason to leave it out."""
    values, unit = read_numbers(table, name, decimal, marks=marks)
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) == len(values) and (distinct % 1 == 0).all():
        is_index = table.is_unnamed(0) and name == table.names[0]
        if is_index or (len(values) > FEW_VALUES and np.all(np.diff(distinct) == 1)):
            return "it numbers the rows"
    if len(distinct) <= 1:  # a constant, or a tick and nothing
        return _as_categories(table, name, chosen=False)
    if marks:
        notes.info(f"Column {name!r} is read as numbers, with a level for each of {listing(marks)}.")
    if _DATE_NAME.search(name) and not marks and distinct[0] > 20_000 and distinct[-1] < 80_000:
        return "it holds dates, as a spreadsheet's day numbers"
    return NumberColumn(name, unit, float(np.nanmedian(values)), marks)


def _as_categories(table: Table, name: str, *, chosen: bool) -> Column | str:
    """The column, or the reason to leave it out. A column that the user has `chosen` is taken as typed."""
    cells = table.column(name)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in Counter(map(as_text, cells)).items():
        spellings[fold(text)][tidy(text)] += count
    varied = {key: counts for key, counts in spellings.items() if len(counts) > 1}
    # A spelling that occurs once could teach nothing as a category of its own.
    cased = {
        key
        for key, counts in varied.items()
        if chosen or (case_may_matter(counts) and (is_doubled(key) or sorted(counts.values())[-2] > 1))
    }
    counts = Counter(_categories(cells, cased))
    filled = counts - Counter({"": counts[""]})
    if len(counts) == 1:
        return "it is the same in every row" if filled else "it has no values"
    if not chosen and holds_dates(filled):
        return "it holds dates (--categories keeps it)"
    if not chosen and len(filled) > max(2, filled.total() / 2):
        return "its values seldom repeat, as in ids and free text (--categories keeps it)"
    if merged := [tuple(varied[key]) for key in varied if key not in cased]:
        notes.info(
            f"In column {name!r}, each of {listing(merged, 3)} is one value. --categories keeps them apart."
        )
    ranked = sorted(counts, key=lambda category: (-counts[category], category))
    return CategoryColumn(name, tuple(sorted(ranked[:MAX_LEVELS])))


def _categories(cells: np.ndarray, cased: Collection[str] = ()) -> np.ndarray:
    """Each cell's category: its folded text, but in its own case if that text is among the `cased`."""

    def category(text: str) -> str:
        # "none", "NA" and "-" mean no value among numbers, but here they may be real categories.
        key = fold(text)
        return "" if key in ("?", "nan") else tidy(text) if key in cased else key

    texts = list(map(as_text, cells))
    found = {text: category(text) for text in set(texts)}
    return np.array([found[text] for text in texts], object)


def _follows_labels(cells: np.ndarray, labeled: np.ndarray) -> bool:
    """Whether the unlabeled rows have a gap, or one default value, where the labeled rows have values."""
    given, others = Counter(map(as_text, cells[labeled])), Counter(map(as_text, cells[~labeled]))
    if not others or len(others) > others.total() / 5 + FEW_VALUES:
        return False
    gaps = set(filter(is_missing, {*given, *others}))
    commonest = others.most_common(1)[0][0]
    usual = gaps if commonest in gaps else {commonest}
    ours, theirs = (1 - sum(counts[text] for text in usual) / counts.total() for counts in (given, others))
    n_unlabeled = others.total()
    if commonest not in gaps:
        return bool(theirs == 0 and ours > 1 / 3 and n_unlabeled >= max(20, labeled.sum()))
    # A tick for a rare class is commoner among the labeled rows too, but is on half of them at most.
    mostly = ours > 0.5 and theirs < ours / 5 and (1 - ours) ** n_unlabeled < 0.01
    return bool(mostly or (theirs == 0 < ours and n_unlabeled >= 10))
