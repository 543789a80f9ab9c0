"""Numbers as people type them: 1,234.5 or 1.234,5, with or without a unit."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any, NamedTuple

from jaxssl.tables.cells import as_text, is_error

_BLANK_MARKS = {"", "?", "-", "--", "–", "—", "."}
_BLANK_WORDS = {"na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "unknown"}
_MISSING = _BLANK_MARKS | _BLANK_WORDS | {"#n/a"}
# Negatives as (12), $(12) or 12.50-. A whole number before a minus is more often a grade.
_ACCOUNTING = re.compile(r"([$€£¥₹]?) *\((.+)\)|(.+[.,]\d+)-")
_LIMIT = re.compile(r"(?i)t|tr|trace|n\.?d|bdl|<\s?[a-z]{2,3}|[<>≤≥]=? ?-?[\d.,]+ ?\D{0,8}|\d+\+")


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
        return cell.strip().lower() in _MISSING or is_error(cell)
    return isinstance(cell, float) and math.isnan(cell)


def is_limit(cell: Any) -> bool:
    """Whether the cell says that a value is beyond what was measured, as "T" for a trace and "<0.5" do."""
    return isinstance(cell, str) and bool(_LIMIT.fullmatch(cell.strip().rstrip(".")))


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
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip()
    if owed := _ACCOUNTING.fullmatch(text):
        text = "-" + "".join(owed.groups(""))
    match = _GRAMMARS[decimal].fullmatch(text)
    if match is None or (match[1] and match[3]):
        return None
    digits = re.sub(rf"[^-+\deE{decimal}]", "", match[4]).replace(",", ".")
    return Quantity(float(match[1] + match[3] + digits), match[2] + (match[5] or ""))


def looks_numeric(cell: Any) -> bool:
    """Whether the cell is a number under either decimal mark, or nearly one, as in "12-" and "<3"."""
    bare = as_text(cell).strip().lstrip("(<>≤≥~≈").rstrip(")-")
    return any(parse(bare, decimal) is not None for decimal in _GRAMMARS)
