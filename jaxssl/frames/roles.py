"""What a column is for: numbers, categories, dates or text, or the reason to leave it out."""

import re
from collections import Counter
from typing import Literal

import numpy as np

from jaxssl.frames.frame import as_dates, as_numbers, as_strings, gaps

Kind = Literal["number", "category", "date", "text"]

FEW_VALUES, MAX_LEVELS = 12, 100
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|zip)$|^(index|unnamed: 0|__index_level_\d+__)$)|[a-z](Id|ID)$")
# Labels, in lower case, that people type for "no label yet".
PLACEHOLDER = re.compile(
    r"\W*(unknown|unk|none|null|nil|n[./]?a|missing|blank|empty|pending|tb[acd]|to ?do|\\n|-?99+"
    r"|(un|not[ _]|no[ _])(label|class|assign|categor|defin|review|set|yet).*)\W*|[-–—_.?*/]+"
)
FOLLOWS_LABELS = "it is filled in only where the label is, and so may give the label away"
NUMBERS_ROWS = "it numbers the rows"
SELDOM_REPEATS = "its values seldom repeat, as in ids and names"

_SAMPLED_VALUES = 500
# Chinese, Japanese and Thai put no spaces between words, so two of their characters count as one.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}|(?<!\S)[^\w\s]*[^\W\d_]{2}[^\s\d\u3040-\u9fff]*"
)


def kind_of(values: np.ndarray, *, coded: bool) -> Kind:
    """The kind that the values suggest. If `coded`, they are neither numbers nor dates."""
    if values.dtype != object:
        return "date" if values.dtype.kind == "M" else "number"
    strings = as_strings(values)
    counts = Counter(strings[strings != ""])
    if counts and not coded:
        distinct = dict(zip(strings, values, strict=True))
        sample = np.fromiter(map(distinct.get, sorted(counts)[:: len(counts) // _SAMPLED_VALUES + 1]), object)
        # Among many different values, a stray word such as "n/a" does not change the kind.
        needed = 0.8 if len(sample) > FEW_VALUES else 1
        padded = any(text.startswith("0") and len(text) > 1 and text.isdecimal() for text in counts)
        if np.mean(~np.isnan(as_numbers(sample))) >= needed and not padded:
            return "number"
        if np.isfinite(as_dates(sample)).mean() >= needed:
            return "date"
    return "text" if is_prose(counts) else "category"


def is_prose(counts: Counter[str]) -> bool:
    """Whether these strings are free text: too varied to be categories, and with words to learn from."""
    sample = sorted(counts)[:: len(counts) // _SAMPLED_VALUES + 1]
    words = sum(len(_WORD.findall(text)) for text in sample) / max(len(sample), 1)
    varied = _seldom_repeat(counts) or len(counts) > MAX_LEVELS
    # Payees such as "TESCO STORES 4821" differ in their numbers, but their words repeat.
    stems = Counter(tuple(filter(str.isalpha, text.split())) for text in sample)
    recurring = 2 < len(stems) <= len(sample) / 2 and stems[()] < len(sample) / 2
    return ((words > 2 or recurring) and varied) or (words > 5 and len(counts) > FEW_VALUES)


def why_useless(name: str, values: np.ndarray, kind: Kind, *, chosen: bool) -> str | None:
    """The reason to leave out a column of this kind, if any. One that the user has `chosen` is no id."""
    missing = gaps(values)
    if missing.all():
        return "it has no values"
    if not missing.any() and (values == values[0]).all():
        return "it is the same in every row"
    if not chosen and kind == "category" and _seldom_repeat(Counter(values[~missing])):
        return SELDOM_REPEATS
    if not chosen and kind == "number" and len(values) > FEW_VALUES and (values == np.floor(values)).all():
        steps = np.diff(np.sort(values))
        if (steps == 1).all() or (steps.all() and ID_NAME.search(name)):
            return NUMBERS_ROWS
    return None


def follows_labels(values: np.ndarray, labeled: np.ndarray) -> bool:
    """Whether the unlabeled rows have a gap, or one default value, where the labeled rows have values."""
    others, n_labeled = values[~labeled], int(labeled.sum())
    if not len(others) or not n_labeled:
        return False
    theirs = 1 - np.count_nonzero(gaps(others)) / len(others)
    if theirs > 0.5:
        default = len(others) >= max(20, n_labeled) and (others == others[0]).all()
        return bool(default and np.mean(values[labeled] != others[0]) > 1 / 3)
    ours = 1 - gaps(values[labeled]).mean()
    # A tick for a rare class is commoner among the labeled rows too, but is on half of them at most.
    mostly = ours > 0.5 and theirs < ours / 5 and (1 - ours) ** len(others) < 0.01
    return bool(mostly or (theirs == 0 < ours and len(others) >= 10))


def _seldom_repeat(counts: Counter[str]) -> bool:
    return len(counts) > max(2, counts.total() / 2)
