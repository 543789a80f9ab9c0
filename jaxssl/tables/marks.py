"""What a column's cells are meant as: numbers, perhaps with marks among them, or codes."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jaxssl.frames.roles import FEW_VALUES, ID_NAME, MAX_LEVELS
from jaxssl.tables.cells import as_text, fold
from jaxssl.tables.numbers import is_limit, is_missing, looks_numeric, parse

_SAMPLED_VALUES = 500
# Digits with letters or joined by a dash, but not with a word or a unit, as in "about 12", "12 kg" and "5K".
_CODE = re.compile(r"(?!.*[a-z]{2}(?![a-z]*[-_]?\d))(?!\d+ ?[ghklmsyKM]$)(?=.*\d)(?=.*([^\W\d]|\d[-/]\d))")
_PLAIN, _SLIP = re.compile(r"-?\d+(\.\d+)?"), re.compile(r"[-+]?[\d.,OoIl]+")


def count_texts(cells: Iterable[Any]) -> Counter[str]:
    """How often each text occurs, leaving out those that stand for no number."""
    counts = Counter(as_text(cell).strip() for cell in cells)
    for text in [text for text in counts if not text[:1].isdigit() and is_missing(text)]:
        del counts[text]
    return counts


def holds_numbers(name: str, counts: Counter[str]) -> bool:
    """Whether the column is meant as numbers, even if some cells then prove not to be."""
    if not counts or (ID_NAME.search(name) and all(re.fullmatch(r"\w+(\.0)?", text) for text in counts)):
        return False
    if all(map(str.isdecimal, counts)) and any(text.startswith("0") and len(text) > 1 for text in counts):
        return False  # codes such as 00017
    sample = list(counts.items())[:: len(counts) // _SAMPLED_VALUES + 1]
    votes = [(1 if looks_numeric(text) else -1, count) for text, count in sample]
    # One mark, such as "ND", may fill most cells of a column of measurements.
    by_cell, by_value = sum(vote * count for vote, count in votes), sum(vote for vote, _ in votes)
    return (by_cell >= 0 or by_value > FEW_VALUES) and not _are_levels(counts) and not _are_codes(counts)


def find_marks(counts: Counter[str]) -> tuple[str, ...]:
    """The texts, folded, that stand in a column of numbers on purpose: limits, and words that recur."""
    words: Counter[str] = Counter()
    for text, count in counts.items():
        if not _PLAIN.fullmatch(text) and (is_limit(text) or not any(map(str.isdigit, text))):
            words[fold(text)] += count
    return tuple(sorted(word for word, count in words.most_common(MAX_LEVELS) if count > 1 or is_limit(word)))


def _are_levels(counts: Counter[str]) -> bool:
    """A few recurring values that only partly read as numbers, such as 1, 2, "3+" or "1st", "2nd"."""
    if len(counts) > FEW_VALUES:
        return False
    units = {text: _unit(text) for text in counts}
    if None not in units.values() and len(set(units.values())) == 1:
        return False
    words = [counts[text] for text in counts if units[text] != ""]
    return sum(words) >= 3 * len(words) and not any(map(_is_slip, counts))


def _are_codes(counts: Counter[str]) -> bool:
    """Whether cells such as "12B" or "PC 17599" recur among the numbers, and are no slips or units."""
    units = {text: _unit(text) for text in counts}
    whole = all(text.isalnum() for text, unit in units.items() if unit == "")
    if None not in units.values() and len(set(units.values())) == 1:
        return False
    odd = [
        text
        for text, unit in units.items()
        if unit != "" and any(map(str.isdigit, text)) and not is_limit(text)
    ]
    codes = sum(
        counts[text]
        for text in odd
        if _CODE.match(text) and not _is_slip(text) and (text[0].isalpha() or (whole and "." not in text))
    )
    return codes > max(1, sum(counts[text] for text in odd) / 2)


def _is_slip(text: str) -> bool:
    """A number with O for 0, l for 1, or a doubled mark."""
    return bool(_SLIP.fullmatch(text)) and any(map(str.isdigit, text)) and _unit(text) != ""


def _unit(text: str) -> str | None:
    """The unit of a number, which may be "", or None for other text."""
    return "" if _PLAIN.fullmatch(text) else getattr(parse(text, ".") or parse(text, ","), "unit", None)
