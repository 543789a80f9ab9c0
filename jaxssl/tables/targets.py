"""The target column: which rows are labeled, and with what."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from jaxssl.frames.roles import PLACEHOLDER
from jaxssl.tables.cells import (
    TableError,
    as_text,
    case_may_matter,
    fold,
    is_doubled,
    is_error,
    listing,
    notes,
    tidy,
)
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import parse
from jaxssl.tables.quantities import read_numbers

_UNLABELED = {"", "?", "nan", "<na>", "#n/a", "unlabeled", "unlabelled"}
# R and databases write these for an empty cell. Beside really empty cells, someone typed them as a label.
_EXPORTED_BLANKS = {"na", "n/a", "null"}
_MANY_CLASSES = 10


def read_classes(
    table: Table, name: str, unlabeled: Collection[str], *, as_typed: bool = False
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each row's class number, -1 where unlabeled, and each class in its commonest spelling.

    If `as_typed`, the user has said that the values are classes, and their case tells them apart.
    """
    cells = _target(table, name, unlabeled)
    keys = [fold(cell) for cell in cells]
    markers = _UNLABELED | set(map(fold, unlabeled))
    if markers.isdisjoint(keys) and not unlabeled:
        markers |= _EXPORTED_BLANKS
    if used := sorted(markers.intersection(keys) - {"", "nan"}):
        notes.info(f"Read as unlabeled: {listing(used)}.")
    cased = _cased(
        name, {tidy(cell) for key, cell in zip(keys, cells, strict=True) if key not in markers}, as_typed
    )
    keys = [tidy(cell) if key in cased else key for key, cell in zip(keys, cells, strict=True)]

    spellings: dict[str, Counter[Any]] = {key: Counter() for key in sorted(set(keys) - markers)}
    for key, cell in zip(keys, cells, strict=True):
        if key in spellings:
            spellings[key][cell.strip() if isinstance(cell, str) else _plain(cell)] += 1
    classes = tuple(counts.most_common(1)[0][0] for counts in spellings.values())
    for counts in spellings.values():
        if len(counts) > 1:
            notes.info(f"Read as one class: {listing(counts)}.")
    numbers = {key: number for number, key in enumerate(spellings)}
    y = np.array([numbers.get(key, -1) for key in keys])

    if not classes:
        return y, classes
    if len(classes) == 1:
        raise TableError(
            f"Column {name!r} has only the class {classes[0]!r}. "
            "Label a few rows of each of two or more classes."
        )
    if not as_typed:
        _question_numbers(name, list(spellings), n_labeled=int((y >= 0).sum()))
    sizes = np.bincount(y[y >= 0])
    if "" not in unlabeled:
        _question_placeholders(name, classes, sizes / len(y), all_labeled=bool((y >= 0).all()))
    counted = [f"{label!r} ({size})" for label, size in zip(classes, sizes, strict=True)]
    notes.info(f"{len(classes)} classes, with their numbers of labels: {listing(counted, 12, spell=str)}.")
    return y, classes


def read_quantities(table: Table, name: str, unlabeled: Collection[str], decimal: str) -> np.ndarray:
    """Each row's numeric target, NaN where unlabeled."""
    _target(table, name, unlabeled)
    marks = _UNLABELED | set(map(fold, unlabeled))
    y, _ = read_numbers(table, name, decimal, marks=marks, limits=False, remedy="pass it to --unlabeled")
    if 0 < (n_labeled := np.isfinite(y).sum()) < 3:
        raise TableError(f"Column {name!r} has {n_labeled} numbers. Regression needs at least 3.")
    if "" not in unlabeled:
        values, counts = np.unique(y[np.isfinite(y)], return_counts=True)
        if n_labeled == len(y) and counts.max() > len(y) / 2:
            raise _may_be_unlabeled(name, f"{values[counts.argmax()]:.15g}")
    return y


def _target(table: Table, name: str, unlabeled: Collection[str]) -> np.ndarray:
    """The target's cells. #N/A is what a lookup gives for a row with no label; other errors are faults."""
    cells = table.column(name)
    for row in np.flatnonzero(list(map(is_error, cells))).tolist():
        if fold(cells[row]) not in {*_UNLABELED, *map(fold, unlabeled)}:
            raise table.fault(
                name,
                row,
                "is a spreadsheet error, not a label. Open the file, correct or empty the cell, and save it.",
            )
    return cells


def _cased(name: str, texts: set[str], as_typed: bool) -> set[str]:
    """The folded labels whose spellings are classes of their own."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for text in sorted(texts):
        spellings[text.casefold()].append(text)
    if as_typed:
        return set(spellings)
    cased = {key for key in spellings if case_may_matter(spellings[key])}
    if len(spellings) > 1 and (doubtful := sorted(key for key in cased if not is_doubled(key))):
        raise TableError(
            f"In column {name!r}, {listing(spellings[doubtful[0]])} may be one class or several. "
            f"Spell them alike, or add --categories {shlex.quote(name)} to keep them apart."
        )
    return cased


def _question_placeholders(
    name: str, classes: Sequence[Any], shares: np.ndarray, *, all_labeled: bool
) -> None:
    """Refuse a class that likely means "no label yet", and point out one that might."""
    for label, share in zip(classes, shares, strict=True):
        key = fold(label)
        # Of two classes, "-" and -1 are the usual names for the negative one.
        if len(classes) == 2 and key in ("-", "-1"):
            likely, possible = False, True
        elif possible := key == "-1" or bool(PLACEHOLDER.fullmatch(key)):
            likely = share > 1 / 2 or (all_labeled and not key.lstrip("-").isdecimal())
        else:
            likely = all_labeled and share > 2 / 3 and len(classes) > 2
        if likely:
            raise _may_be_unlabeled(name, as_text(label))
        if possible:
            notes.info(f"{label!r} is read as a class. If it means unlabeled, add {_option(as_text(label))}.")
    if all_labeled:
        notes.info("Every row has a label. If one of the classes means unlabeled, pass it to --unlabeled.")


def _may_be_unlabeled(name: str, value: str) -> TableError:
    return TableError(
        f"In column {name!r}, {value!r} may stand for rows that have no label yet. If it does, add "
        f"{_option(value)}; if it is a label, add --unlabeled= with no value."
    )


def _option(value: str) -> str:
    return f"--unlabeled={shlex.quote(value)}"


def _plain(cell: Any) -> Any:
    return cell if isinstance(cell, int | float) else as_text(cell)


def _question_numbers(name: str, keys: list[str], n_labeled: int) -> None:
    """Refuse classes that look like measurements, and point out those that might be."""
    values = np.array([number.value for key in keys if (number := parse(key, ".") or parse(key, ","))])
    if len(values) < len(keys):
        return
    seldom_repeat, many = len(values) > n_labeled / 2, len(values) > _MANY_CLASSES
    fractional, scattered = np.any(values % 1 != 0), np.ptp(values) >= 1.5 * len(values)
    advice = f"Column {name!r} holds {len(values)} different numbers. Add --regression to predict a quantity"
    if (fractional and (seldom_repeat or many)) or (seldom_repeat and many and scattered):
        raise TableError(f"{advice}; if they are classes, add --categories {shlex.quote(name)}.")
    if many or fractional:
        notes.info(f"{advice}; for now each is a class.")
