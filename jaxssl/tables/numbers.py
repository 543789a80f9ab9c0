"""Numbers as people type them: 1,234.5 or 1.234,5, with or without a unit."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any, NamedTuple

from jaxssl.tables.cells import as_text

_BLANK_MARKS = {"", "?", "-", "--", "–", "—", "."}
_BLANK_WORDS = {"na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "unknown"}
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
_MISSING = _BLANK_MARKS | _BLANK_WORDS | _SPREADSHEET_ERRORS


def _grammar(point: str, comma: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{comma} '’]\d{{3}})+|\d+)"
    number = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"([-+]?)([$€£¥₹]?) ?([-+]?)({number}) ?([%$€£¥₹]|°?[^\W\d_][^\d\s]{{0,7}}|°)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


class Quantity(NamedTuple):
    value: float
    unit: str = ""


def is_missing(cell: Any) -> bool:
    """Whether the cell, in a column of numbers, says that there is no value."""
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return isinstance(cell, float) and math.isnan(cell)


def parse(cell: Any, decimal: str) -> Quantity | None:
    """The cell's number under this decimal mark, or None.

    >>> parse("−1.234,5 kg", ","), parse("1,5", ".")
    (Quantity(value=-1234.5, unit='kg'), None)
    """
    if not isinstance(cell, str):
        is_number = isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)
        return Quantity(float(cell)) if is_number else None
    if decimal == "." and "_" not in cell:
        try:
            return Quantity(float(cell))
        except ValueError:
            pass
    match = _GRAMMARS[decimal].fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-").strip())
    if match is None or (match[1] and match[3]):
        return None
    digits = re.sub(rf"[^-+\deE{decimal}]", "", match[4]).replace(",", ".")
    return Quantity(float(match[1] + match[3] + digits), match[2] + (match[5] or ""))


def looks_numeric(cell: Any) -> bool:
    """Whether the cell is a number under either decimal mark, or nearly one, as in "(12.5)" and "<3"."""
    bare = as_text(cell).strip().lstrip("(<>≤≥~≈").rstrip(")-")
    return any(parse(bare, decimal) is not None for decimal in _GRAMMARS)
