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
    if _looks_like_a_quantity(list(spellings), n_labeled=int((y >= 0).sum())):
        raise TableError(
            f"Column {name!r} holds {len(classes)} different numbers. Add --regression to predict a "
            "quantity; if they are classes, give them names."
        )
    if "-1" in numbers:
        if (y >= 0).all() and len(classes) > 2 and np.mean(y == numbers["-1"]) > 0.5:
            raise TableError(
                f"Most of column {name!r} is -1 and no cell is empty. If -1 means unlabeled, add "
                "--unlabeled=-1; if it is a class, empty the cells to be labeled."
            )
        notes.info("-1 is read as a class. If it means unlabeled, add --unlabeled=-1.")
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


def _looks_like_a_quantity(keys: list[str], n_labeled: int) -> bool:
    parsed = [parse(key, ".") or parse(key, ",") for key in keys]
    values = np.array([number.value for number in parsed if number])
    if len(values) < len(keys):
        return False
    seldom_repeat, many = len(values) > n_labeled / 2, len(values) > _MANY_CLASSES
    if np.any(values != np.round(values)):
        return seldom_repeat or many
    return seldom_repeat and many and bool(np.ptp(values) >= 1.5 * len(values))
