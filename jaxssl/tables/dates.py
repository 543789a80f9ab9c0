"""A column of dates as people type them, and whether the day or the month comes first."""

import contextlib
import re
from collections import Counter
from typing import Literal

import numpy as np

from jaxssl.frames.frame import as_dates
from jaxssl.tables.cells import as_text, fold
from jaxssl.tables.layout import Table

DateOrder = Literal["day-first", "month-first"]

_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|mar|apr|may|june?|july?|aug|sept?|oct|nov|dec)"
# With a short year, only slashes or a month's name make a date: 10-10-10 is also a fertilizer.
_DATE = re.compile(
    rf"({_YEAR}[-/.]{_DAY}[-/.]{_DAY}|{_DAY}[-/. ]+({_DAY}|[^\W\d]{{3,9}})[-/. ]+{_YEAR}|{_DAY}/{_DAY}/\d\d"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/. ]*\d\d|[^\W\d]{{3,9}}\.? {_DAY}, {_YEAR})(,?[ t]\d\d?:\d\d.*)?"
)
_TWO_NUMBERS = re.compile(r"(\d\d?)([-/. ])+(\d\d?)[-/. ]+\d\d")


def holds_dates(counts: Counter[str]) -> bool:
    """Whether these folded texts are mostly dates."""
    return sum(count for text, count in counts.items() if _DATE.fullmatch(text)) > counts.total() / 2


def date_order(table: Table, name: str, default: DateOrder | None) -> DateOrder | None:
    """The order that the column's dates need, or else the `default`. Refuses to guess."""
    rows: dict[str, int] = {}
    for row, cell in enumerate(table.column(name)):
        if (match := _TWO_NUMBERS.match(as_text(cell).strip())) and int(match[1]) != int(match[3]):
            first, second = int(match[1]), int(match[3])
            either = "dotted" if match[2] == "." else "open"
            rows.setdefault("day-first" if first > 12 else "month-first" if second > 12 else either, row)
    if "day-first" in rows and "month-first" in rows:
        problem = f"has the month first, but row {table.row_numbers[rows['day-first']]} has the day first."
        raise table.fault(
            name, rows["month-first"], f"{problem} Correct one, or name the column in --ignore."
        )
    if "day-first" in rows or "month-first" in rows:
        return "day-first" if "day-first" in rows else "month-first"
    if default is None and "open" in rows:
        raise table.fault(
            name,
            rows["open"],
            "could have the day or the month first. Add --dates day-first or --dates month-first.",
        )
    return default or ("day-first" if "dotted" in rows else None)


def read_dates(table: Table, name: str, order: DateOrder | None) -> np.ndarray:
    """The column's dates, with NaT for any other cell."""
    from dateutil import parser

    texts, places = np.unique(np.array(list(map(as_text, table.column(name))), object), return_inverse=True)
    dates = as_dates(texts)
    for place in np.flatnonzero(np.isnan(dates)):
        if _DATE.fullmatch(text := fold(texts[place])):
            day_first = order == "day-first" if _TWO_NUMBERS.match(text) else not text[:4].isdecimal()
            with contextlib.suppress(ValueError, OverflowError):
                dates[place] = parser.parse(text, dayfirst=day_first, ignoretz=True)
    return dates[places]
