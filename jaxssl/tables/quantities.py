"""A column of numbers: its decimal mark, its unit and its values."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from jaxssl.tables.cells import fold
from jaxssl.tables.layout import Table
from jaxssl.tables.numbers import is_limit, is_missing, parse


def decimal_mark(table: Table, names: Iterable[str]) -> str:
    """The mark that most numbers in these columns need. Refuses a table that reads well both ways."""
    votes: Counter[str] = Counter()
    doubtful = None
    # Semicolons come from places that write 1.234 for a thousand and more; elsewhere a point is a point.
    marks = ",." if table.separator == ";" else ","
    texts = {name: [cell if isinstance(cell, str) else "" for cell in table.column(name)] for name in names}
    if not any(mark in "".join(column) for column in texts.values() for mark in marks):
        return "."
    for name, column in texts.items():
        for row, text in enumerate(column):
            point, comma = parse(text, "."), parse(text, ",")
            if point and comma:
                if not doubtful and point != comma and any(mark in text for mark in marks):
                    doubtful = name, row
            elif (point or comma) and not is_missing(text):
                votes["." if point else ","] += 1
        if votes.total() > 100:
            break
    if votes:
        return votes.most_common(1)[0][0]
    if doubtful and table.separator != ",":
        raise table.fault(
            *doubtful, "could have a decimal or a thousands mark. Add --decimal . or --decimal ,"
        )
    return "."


def read_numbers(
    table: Table,
    name: str,
    decimal: str,
    unit: str | None = None,
    marks: Collection[str] = (),
    *,
    limits: bool = True,
    remedy: str = "name the column in --categories or --ignore",
) -> tuple[np.ndarray, str]:
    """The column's values, and the unit that they all share.

    Gaps and the folded texts in `marks` are NaN. With `limits`, so is "T", and "<0.5" is 0.5.
    """
    cells = table.column(name)
    if decimal == "." and not unit and not marks:
        # Most columns are plain, and NumPy reads those much faster.
        with contextlib.suppress(ValueError, TypeError):
            plain = np.where(cells == "", np.nan, cells).astype(float)
            if not np.isinf(plain).any() and "_" not in "".join(map(str, cells)):
                return plain, ""
    values, parsed = np.full(len(cells), np.nan), {}
    for row, cell in enumerate(cells):
        if limits and is_limit(cell):
            if bound := parse(cell.strip().lstrip("<>≤≥=").rstrip("+"), decimal):
                values[row] = bound.value
        elif not (is_missing(cell) or (marks and fold(cell) in marks)):
            parsed[row] = parse(cell, decimal)
    if unit is None:
        units = Counter(number.unit for number in parsed.values() if number)
        unit = units.most_common(1)[0][0] if units else ""
    for row, number in parsed.items():
        if number is None and parse(cells[row], "," if decimal == "." else "."):
            raise table.fault(name, row, f"does not use the decimal mark {decimal!r} of the other numbers.")
        if number is None or not abs(number.value) < np.inf:
            raise table.fault(name, row, f"is not a finite number. Correct or empty it, or {remedy}.")
        if number.unit != unit and number != (0, ""):
            expected = f"in {unit!r}" if unit else "a plain number"
            raise table.fault(
                name, row, f"is not {expected}, as this column's values are. Correct it, or {remedy}."
            )
        values[row] = number.value
    return values, unit
