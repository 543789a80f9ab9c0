"""Passing a table's columns through the encoder, and telling the user what became of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxssl.frames.codes import CategoryCode
from jaxssl.frames.frame import Frame, gaps
from jaxssl.frames.roles import SELDOM_REPEATS, Kind
from jaxssl.tables.cells import TableError, fold, listing, notes
from jaxssl.tables.columns import CategoryColumn, Column, TextColumn, mark_name, typed_frame
from jaxssl.tables.dates import DateOrder
from jaxssl.tables.layout import Table

if TYPE_CHECKING:
    from jaxssl.estimators.encoder import TableEncoder

_PLURALS = {"category": "categories", "date": "dates", "text": "text"}


class Features(NamedTuple):
    X: np.ndarray
    has_value: np.ndarray  # a mask of the rows that have any value at all
    columns: tuple[Column, ...]
    encoder: "TableEncoder"


def learn_features(
    table: Table,
    described: Mapping[str, Column | str],
    chosen: Mapping[str, Kind],
    *,
    decimal: str,
    text_model: str | None,
) -> Features:
    """Fit the encoder. `described` holds each column's reading, or the reason to leave it out."""
    left_out = {name: reason for name, reason in described.items() if isinstance(reason, str)}
    # In order of name, so that moving a column changes no result.
    columns = [each for each in described.values() if not isinstance(each, str)]
    columns.sort(key=lambda column: (fold(column.name), column.name))
    if not columns:
        raise _nothing_left(left_out)
    frame = typed_frame(table, columns, decimal, None)
    kinds: dict[str, Kind] = {each.name: "text" for each in columns if isinstance(each, TextColumn)}
    kinds |= {name: kind for name, kind in chosen.items() if name in frame.columns}

    # Imported only now, so that a fault in a cell is reported at once.
    from jaxssl.estimators.encoder import NoColumnsError, TableEncoder

    try:
        encoder = TableEncoder(kinds=kinds, text_model=text_model or "auto").fit(frame)
    except NoColumnsError as error:
        raise _nothing_left(left_out | error.args[1]) from None
    for sentence in _reasons(left_out | encoder.left_out_):
        notes.info(sentence)
    for kind, plural in _PLURALS.items():
        if names := [name for name in encoder.kinds_ if encoder.kinds_[name] == kind]:
            notes.info(f"Read as {plural}: {listing(names)}.")
    used = tuple(each for each in columns if any(name in encoder.kinds_ for name in _names(each)))
    return _features(frame, used, encoder)


def apply_features(
    table: Table, columns: Sequence[Column], encoder: "TableEncoder", decimal: str, dates: DateOrder | None
) -> Features:
    return _features(typed_frame(table, columns, decimal, dates), tuple(columns), encoder)


def _features(frame: Frame, columns: tuple[Column, ...], encoder: "TableEncoder") -> Features:
    X = encoder.transform(frame)
    # Where there are only categories, a row of gaps is a combination like any other.
    has_value, counts = np.full(len(X), all(isinstance(each, CategoryColumn) for each in columns)), {}
    for column in columns:
        name, code = column.name, encoder.codes_.get(column.name)
        filled = ~gaps(frame.columns[name])
        for mark in _names(column)[1:]:
            filled |= frame.columns[mark] == 1
        has_value |= filled
        if not filled.all():
            counts[name] = int((~filled).sum())
        if isinstance(code, CategoryCode) and (unknown := set(frame.columns[name]) - {"", *code.known}):
            notes.info(
                f"Column {name!r} has new or rare values, which count as none: {listing(sorted(unknown))}."
            )
    if counts:
        listed = [f"{name!r} ({counts[name]})" for name in sorted(counts, key=lambda name: -counts[name])]
        notes.info(
            f"Missing values in the {len(X)} rows: {listing(listed, spell=str)}. "
            "A missing number gets the median of the column that the model learned from."
        )
    return Features(X, has_value, columns, encoder)


def _names(column: Column) -> list[str]:
    """What the encoder is given for this column: itself, and then its marks."""
    return [column.name, *(mark_name(column.name, mark) for mark in getattr(column, "marks", ()))]


def _reasons(left_out: Mapping[str, str]) -> list[str]:
    names = defaultdict(list)
    for name, reason in left_out.items():
        names[reason + " (--categories or --text keeps it)" * (reason == SELDOM_REPEATS)].append(name)
    return [f"Left out {listing(each)}: {reason}." for reason, each in names.items()]


def _nothing_left(left_out: Mapping[str, str]) -> TableError:
    return TableError(" ".join(["No column is left to learn from.", *_reasons(left_out)]))
