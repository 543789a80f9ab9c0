"""What each column is (numbers, categories, or no feature at all), and the matrix made of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxssl.tables.cells import TableError, as_text, fold, listing, notes
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import is_missing, looks_numeric, parse
from jaxssl.tables.quantities import read_numbers

_MAX_CATEGORIES = 100
_FEW_VALUES = 12
_SAMPLED_VALUES = 500
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|zip)$|^(index|unnamed: 0|__index_level_\d+__)$)|[a-z](Id|ID)$")

_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+(\d\d?|[^\W\d]{3,9})[-/. ]+\d\d|[^\W\d]{3,9} \d\d?, \d{4}"
)


class NumberColumn(NamedTuple):
    name: str
    unit: str
    median: float  # stands in for a missing value


class CategoryColumn(NamedTuple):
    name: str
    categories: tuple[str, ...]  # folded; a missing value is ""


Column = NumberColumn | CategoryColumn


def split_by_kind(table: Table, names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The names of the columns that hold numbers, and of the others."""
    kinds = {name: _holds_numbers(name, table.column(name)) for name in names}
    return [name for name in kinds if kinds[name]], [name for name in kinds if not kinds[name]]


def choose_columns(table: Table, numeric: Sequence[str], others: Sequence[str], decimal: str) -> list[Column]:
    """Describe the columns that can tell rows apart, and report the rest."""
    columns: list[Column] = []
    left_out: dict[str, list[str]] = {}
    n_missing = 0
    for name in numeric:
        values, unit = read_numbers(table, name, decimal)
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) == len(values) > _FEW_VALUES and np.all(np.diff(distinct) == 1):
            left_out.setdefault("it numbers the rows", []).append(name)
        elif len(distinct) == 1 and np.isnan(values).any():  # a tick or nothing
            others = [*others, name]
        else:
            columns.append(NumberColumn(name, unit, float(np.nanmedian(values))))
            n_missing += int(np.isnan(values).sum())
    for name in others:
        counts = Counter(_categories(table.column(name)))
        n_filled = counts.total() - counts[""]
        if len(counts) == 1:
            left_out.setdefault("it is the same in every row", []).append(name)
        elif sum(count for category, count in counts.items() if _DATE.match(category)) > n_filled / 2:
            left_out.setdefault("it holds dates", []).append(name)
        elif len(counts.keys() - {""}) > max(2, n_filled / 2):
            left_out.setdefault("its values seldom repeat, as in ids and free text", []).append(name)
        else:
            ranked = sorted(counts, key=lambda category: (-counts[category], category))
            columns.append(CategoryColumn(name, tuple(sorted(ranked[:_MAX_CATEGORIES]))))

    reasons = [f"Left out {listing(names)}: {reason}." for reason, names in left_out.items()]
    if not columns:
        raise TableError(" ".join(["No column is left to learn from.", *reasons]))
    for reason in reasons:
        notes.info(reason)
    if categorical := [column.name for column in columns if isinstance(column, CategoryColumn)]:
        notes.info(f"Read as categories: {listing(categorical)}.")
    if n_missing:
        notes.info(f"Missing numbers, each replaced by its column's median: {n_missing}.")
    # In order of name, so that moving a column changes no result.
    return sorted(columns, key=lambda column: (fold(column.name), column.name))


def feature_matrix(table: Table, columns: Sequence[Column], decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows as numbers, with categories one-hot, and a mask of the rows that have any value at all."""
    blocks, has_value = [], np.zeros(len(table.cells), bool)
    for column in columns:
        if isinstance(column, NumberColumn):
            values, _ = read_numbers(table, column.name, decimal, unit=column.unit)
            has_value |= ~np.isnan(values)
            blocks.append(np.where(np.isnan(values), column.median, values)[:, None])
            continue
        found = np.array(_categories(table.column(column.name)), object)
        blocks.append(found[:, None] == np.array(column.categories, object))
        has_value |= (found != "") | all(isinstance(each, CategoryColumn) for each in columns)
        if unknown := sorted(set(found) - {"", *column.categories}):
            notes.info(
                f"Column {column.name!r} has new or rare values, which count as none: {listing(unknown)}."
            )
    return np.hstack(blocks, dtype=np.float64), has_value


def _categories(cells: np.ndarray) -> list[str]:
    texts = [as_text(cell) for cell in cells]
    folded = {text: fold(text) for text in set(texts)}
    # "none", "NA" and "-" mean no value among numbers, but here they may be real categories.
    return ["" if folded[text] in ("?", "nan") else folded[text] for text in texts]


def _holds_numbers(name: str, cells: np.ndarray) -> bool:
    """Whether the column is meant as numbers, even if some cells then prove not to be."""
    counts = Counter(as_text(cell).strip() for cell in cells if not is_missing(cell))
    if not counts or (_ID_NAME.search(name) and all(re.fullmatch(r"\w+(\.0)?", text) for text in counts)):
        return False
    if all(map(str.isdecimal, counts)) and any(text.startswith("0") and len(text) > 1 for text in counts):
        return False  # codes such as 00017
    sample = list(counts.items())[:: len(counts) // _SAMPLED_VALUES + 1]
    numeric = sum(count if looks_numeric(text) else -count for text, count in sample) >= 0
    return numeric and not _are_levels(counts)


def _are_levels(counts: Counter[str]) -> bool:
    """A few recurring values that only partly read as numbers, such as 1, 2, "3+" or "1st", "2nd"."""
    if len(counts) > _FEW_VALUES:
        return False
    units = {text: getattr(parse(text, ".") or parse(text, ","), "unit", None) for text in counts}
    if None not in units.values() and len(set(units.values())) == 1:
        return False
    words = [counts[text] for text in counts if units[text] != ""]
    return sum(words) >= 3 * len(words)
