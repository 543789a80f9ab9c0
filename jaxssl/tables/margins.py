"""The rows under a header that are not data: units at the top, and totals and notes at the bottom."""

import re
from typing import Any

import numpy as np

from jaxssl.tables.cells import as_text, fold, is_blank, listing, notes
from jaxssl.tables.numbers import is_limit, is_missing, looks_numeric, parse

_MOST_MARGIN_ROWS, _SAMPLED_ROWS, _SUMMED_COLUMNS = 20, 50, 5
_SUMMARY = re.compile(r"((grand |sub-? ?)?totals?|sum|average|avg|mean|median|count|min|max)( ?\(.*\))?:?")
_REMARK = re.compile(r"[#*†©]|[^\W\d][\w ]*:(\s|$)")

Row = list[Any]


def data_rows(rows: list[Row], header: int | None, positions: list[int]) -> list[int]:
    """Those of the `positions` whose rows are data. The others are reported."""
    kept = [i for i in positions if header is None or rows[i] != rows[header]]
    body, margin = [rows[i] for i in kept], {"repeats of the header": sorted(set(positions) - set(kept))}
    for _ in range(_MOST_MARGIN_ROWS):
        if len(body) < 3:
            break
        if _is_note(body[-1], body[:-1]):
            end, reason = -1, "notes"
        elif _is_summary(body[-1], body[:-1]):
            end, reason = -1, "totals"
        elif _is_summary(body[-2], body[:-2]):  # a sum, and a mean under it
            end, reason = -2, "totals"
        elif header is not None and _is_words(body[0], body[1:]):
            end, reason = 0, "units or descriptions"
        else:
            break
        del body[end]
        margin.setdefault(reason, []).append(kept.pop(end))
    for reason, found in margin.items():
        if found:
            notes.info(
                f"Rows of {reason}, kept but not read as data: {listing(i + 1 for i in sorted(found))}."
            )
    return kept


def _is_note(row: Row, others: list[Row]) -> bool:
    """A line such as "Source: ...", or text on its own that is no value of its column."""
    (column, first), *rest = _cells(row)
    if not isinstance(first, str) or looks_numeric(first):
        return False
    if _REMARK.match(first.lstrip()) and len(rest) < max(2, len(others[0]) / 2):
        return not any(_REMARK.match(as_text(cell).lstrip()) for cell in _column(others[:2], column))
    # In a text file, a sentence is cut at its commas.
    is_prose = " " in first.strip() and all(as_text(cell).startswith(" ") for _, cell in rest)
    is_spaced = any(as_text(cell).startswith(" ") for cell in others[0])
    is_line = len(row) == 1 or (is_prose and len(others[0]) > 2 and not is_spaced)
    return _is_words(row, others) or (is_line and _is_wording(first) and not _recurs(row, others))


def _is_words(row: Row, others: list[Row]) -> bool:
    """Whether the row has mostly words where the others have numbers, and shares no text with them."""
    if all(not as_text(cell).strip("-–—: ") for cell in row):
        return True
    texts = [(column, as_text(cell)) for column, cell in _cells(row) if not looks_numeric(cell)]
    n_words = sum(_is_wording(text) and _is_numeric(others, column) for column, text in texts)
    return n_words > len(_cells(row)) - len(texts) and not _recurs(row, others)


def _is_wording(text: str) -> bool:
    """Not a gap, nor a mark such as "T", nor what may be a mistyped number."""
    return not (
        is_missing(text) or is_limit(text) or re.fullmatch(r"(?i)[-+]?(inf\w*|[\d.,olI]*\d\S*)", text.strip())
    )


def _is_summary(row: Row, others: list[Row]) -> bool:
    """Whether the row is called "Total" or the like, or holds the sums or means of the other rows."""
    if _SUMMARY.fullmatch(fold(_cells(row)[0][1])):
        return not _recurs(row, others)
    numbers = [
        (column, cell) for column, cell in _cells(row) if looks_numeric(cell) and _is_numeric(others, column)
    ]
    if not (numbers := numbers[:_SUMMED_COLUMNS]) or _recurs(row, others):
        return False
    sums, means = np.sum([_sums_up(cell, _column(others, column)) for column, cell in numbers], axis=0)
    return bool(sums >= len(numbers) / 2 or means == len(numbers) > 1)


def _sums_up(cell: Any, above: list[Any]) -> tuple[bool, bool]:
    """Whether the cell is the sum of those above, and whether it is their mean, beyond likely chance."""
    for decimal in ".,":
        if (own := parse(cell, decimal)) is None:
            continue
        values = np.array([number.value for each in above if (number := parse(each, decimal))])
        values = values[np.isfinite(values)]
        if np.count_nonzero(values) >= 3 and own.value not in values:
            is_sum = abs(own.value - values.sum()) < 1e-3 * abs(own.value)
            is_mean = abs(own.value - values.mean()) < 1e-2 * values.std()
            if is_sum or is_mean:
                stands_out = own.value % 1 > 0 or abs(own.value) > abs(values).max()
                return bool(is_sum and stands_out), bool(is_mean)
        if not any(mark in as_text(each) for each in above[:_SAMPLED_ROWS] for mark in ".,"):
            break
    return False, False


def _recurs(row: Row, others: list[Row]) -> bool:
    """Whether some text of the row, such as a label or a category, stands elsewhere in its column."""
    return any(
        fold(cell) in map(fold, dict.fromkeys(map(as_text, _column(others, column))))
        for column, cell in _cells(row)
        if not looks_numeric(cell) and not is_missing(cell)
    )


def _is_numeric(rows: list[Row], column: int) -> bool:
    sample = _column(rows[:: len(rows) // _SAMPLED_ROWS + 1], column)
    numeric = [looks_numeric(cell) for cell in sample if not is_missing(cell)]
    return sum(numeric) > 2 / 3 * len(numeric)


def _cells(row: Row) -> list[tuple[int, Any]]:
    return [(column, cell) for column, cell in enumerate(row) if not is_blank(cell)]


def _column(rows: list[Row], column: int) -> list[Any]:
    return [row[column] for row in rows if column < len(row)]
