"""An estimator together with the way that it reads a table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxssl.tables.cells import fold, listing, notes
from jaxssl.tables.columns import Column
from jaxssl.tables.layout import Table

_ANSWERS = ("predicted", "confidence", "predicted_low", "predicted_high", "unfamiliar", "label_next")
# A user's own column may well be called "confidence", so only these show that a table is an output.
_TELLTALE = re.compile(r"(?:predicted|predicted_low|predicted_high|label_next)(_\d+|)")


class TableModel(NamedTuple):
    """What `jaxssl label --save` writes."""

    estimator: Any
    columns: tuple[Column, ...]
    classes: tuple[Any, ...] | None  # the label of each class number; None for regression
    widths: tuple[int, ...]  # the widths of a table with no header that keep every column's number
    encoder: Any


def feature_names(table: Table, target: str, ignore: Sequence[str]) -> list[str]:
    """Every column but the target, the ignored ones, earlier answers, and empty ones with no name."""
    skipped = {column for name in (target, *ignore) for column in table.find(name)}
    empty = np.flatnonzero((table.cells == "").all(axis=0)).tolist()
    skipped.update(filter(table.is_unnamed, empty))
    names = [name for column, name in enumerate(table.names) if column not in skipped]
    # Old answers repeat the given labels, which would flatter every estimate of the error.
    suffixes = {match[1] for name in table.names if (match := _TELLTALE.fullmatch(fold(name)))}
    old = {stem + suffix for stem in _ANSWERS for suffix in suffixes}
    if left_out := [name for name in names if fold(name) in old]:
        notes.info(f"Left out {listing(left_out)}: added by an earlier run.")
    return [name for name in names if fold(name) not in old]


def answer_columns(
    table: Table, rows: np.ndarray, answers: Mapping[str, Sequence[Any]]
) -> dict[str, list[Any]]:
    """The columns to add, filled in on `rows` (a mask), under names that the table does not use."""
    taken = {fold(name) for name in table.names}
    suffixes = ["", *(f"_{number}" for number in range(2, len(taken) + 2))]
    suffix = next(each for each in suffixes if taken.isdisjoint(stem + each for stem in _ANSWERS))
    if not rows.all():
        notes.info(f"No prediction for rows with no values: {listing(table.row_numbers[~rows].tolist())}.")

    def spread(values: Sequence[Any]) -> list[Any]:
        remaining = iter(values)
        return [next(remaining) if kept else "" for kept in rows]

    return {stem + suffix: spread(values) for stem, values in answers.items()}
