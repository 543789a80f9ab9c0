"""One cell as text, and the rows of cells that a file holds."""

import datetime
import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

# Every choice made on the user's behalf is reported here; the commands print it.
notes = logging.getLogger("jaxssl.tables")

# Such as #REF!, #DIV/0! and #¡VALOR!; LibreOffice's Err:502; and the #### of a column that was too narrow.
_ERROR_VALUE = re.compile(r"#[¡¿]?[A-ZÀ-ÞΑ-ΩЁ-Я][A-ZÀ-ÞΑ-ΩЁ-Я/_0]+[!?]|#(N/A|NV|N/D|N/B|Н/Д)|Err:\d{3}|#{4,}")
_CELLS_OF_ANY_TABLE, _CELLS_FOR_EACH_VALUE = 10**7, 100


class TableError(ValueError):
    """A table can't be read or written as asked. The message names the place and the remedy."""


class Uncalculated(str):
    """Stands for a formula whose value the file does not hold."""


class Sheet(NamedTuple):
    """Every row of a file as typed, titles and empty rows included. An empty cell is ""."""

    rows: list[list[Any]]
    origin: Any  # what the format needs in order to write the same file again
    name: str = ""
    has_schema: bool = False  # the first row holds the column names, and is not a row of the file
    is_grid: bool = False  # every cell has an address, so a row may end at its last value


def as_text(cell: Any) -> str:
    """A cell as a text file would hold it."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() and cell.tzinfo is None:
        return cell.date().isoformat()
    return str(cell)


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_error(cell: Any) -> bool:
    """Whether the cell is what a spreadsheet shows for a formula that failed."""
    return isinstance(cell, str) and bool(_ERROR_VALUE.fullmatch(cell.strip()))


def check_area(n_cells: int, n_values: int) -> None:
    if n_cells > _CELLS_OF_ANY_TABLE + _CELLS_FOR_EACH_VALUE * n_values:
        raise TableError(
            f"The table spans {n_cells:,} cells and fills {n_values:,}. The limit is {_CELLS_OF_ANY_TABLE:,} "
            f"and {_CELLS_FOR_EACH_VALUE} more for each value. Delete any stray cells far to its right."
        )


def fold(cell: Any) -> str:
    """The form in which two spellings of one name or label are equal.

    >>> fold(" Dark  Red."), fold("+1.0"), fold(1)
    ('dark red', '1', '1')
    """
    return tidy(cell).casefold()


def tidy(cell: Any) -> str:
    """As `fold`, but keeping the case."""
    text = " ".join(unicodedata.normalize("NFKC", as_text(cell)).replace("−", "-").split())
    if whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]00?)?", text):
        return whole[1]
    return text.rstrip(".") or text


def case_may_matter(spellings: Collection[str]) -> bool:
    """Whether texts that differ only in case may be different codes, rather than one word typed loosely.

    >>> [case_may_matter(each) for each in (["Pear", "PEAR"], ["mW", "MW"], ["AABBCC", "aabbcc"])]
    [False, True, True]
    """
    key = fold(next(iter(spellings)))
    is_word = (len(set(filter(str.isalpha, key))) > 2 or key in ("no", "ok")) and not is_doubled(key)
    irregular = [text for text in spellings if text not in (key, key.upper(), key.title(), key.capitalize())]
    return len(spellings) > 1 and (not is_word or len(irregular) > 1)


def is_doubled(key: str) -> bool:
    """Whether every letter is repeated, as in genotypes and credit ratings, where case always matters."""
    return bool(re.fullmatch(r"(([^\W\d])/?\2++[\W\d]*)+", key))


def listing(items: Iterable[Any], limit: int = 8, spell: Callable[[Any], str] = repr) -> str:
    """The first few items, quoted so that they fit on one line of a message."""
    shown = [spell(item) for item in items]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")
