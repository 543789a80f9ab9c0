"""The target column: which rows are labeled, and with what."""

from collections import Counter
from typing import Any

import numpy as np

from jaxssl.tables.cells import TableError, as_text, fold, listing, notes
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import parse
from jaxssl.tables.quantities import read_numbers

_UNLABELED = {"", "?", "nan", "<na>", "#n/a"}
# R and databases write these for an empty cell. Beside really empty cells, someone typed them as a label.
_EXPORTED_BLANKS = {"na", "n/a", "null"}
_MANY_CLASSES = 10


def read_classes(table: Table, name: str, unlabeled: str | None) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each row's class number, -1 where unlabeled, and each class in its commonest spelling."""
    cells = table.column(name)
    keys = [fold(cell) for cell in cells]
    markers = _UNLABELED | ({fold(unlabeled)} if unlabeled is not None else set())
    if markers.isdisjoint(keys):
        markers = markers | _EXPORTED_BLANKS
    if used := sorted(markers.intersection(keys) - {"", "nan"}):
        notes.info(f"Read as unlabeled: {listing(used)}.")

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

    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labels"
        raise TableError(f"Column {name!r} has {found}. Label a few rows of each of two or more classes.")
    _question_numbers(name, list(spellings), n_labeled=int((y >= 0).sum()))
    if "-1" in numbers:
        if (y >= 0).all() and len(classes) > 2 and np.mean(y == numbers["-1"]) > 0.5:
            raise TableError(
                f"Most of column {name!r} is -1 and no cell is empty. If -1 means unlabeled, add "
                "--unlabeled=-1; if it is a class, empty the cells to be labeled."
            )
        notes.info("-1 is read as a class. If it means unlabeled, add --unlabeled=-1.")
    sizes = [f"{label!r} ({size})" for label, size in zip(classes, np.bincount(y[y >= 0]), strict=True)]
    notes.info(f"{len(classes)} classes, with their numbers of labels: {listing(sizes, 12, spell=str)}.")
    return y, classes


def read_quantities(table: Table, name: str, unlabeled: str | None, decimal: str) -> np.ndarray:
    """Each row's numeric target, NaN where unlabeled."""
    if unlabeled is not None:
        marked = np.array([fold(cell) == fold(unlabeled) for cell in table.column(name)])
        table = table._replace(cells=np.where(marked[:, None], "", table.cells))
    y, _ = read_numbers(table, name, decimal)
    if (n_labeled := np.isfinite(y).sum()) < 3:
        raise TableError(f"Column {name!r} has {n_labeled} numbers. Regression needs at least 3.")
    return y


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
        raise TableError(f"{advice}; if they are classes, give them names.")
    if many or fractional:
        notes.info(f"{advice}; for now each is a class.")
