"""One cell as text, and the rows of cells that a file holds."""

import datetime
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# Every choice made on the user's behalf is reported here; the commands print it.
notes = logging.getLogger("jaxssl.tables")


class TableError(ValueError):
    """A table can't be read or written as asked. The message names the place and the remedy."""


class Sheet(NamedTuple):
    """Every row of a file as typed, titles and empty rows included. An empty cell is ""."""

    rows: list[list[Any]]
    origin: Any  # what the format needs in order to write the same file again
    name: str = ""
    has_schema: bool = False  # the first row holds the column names, and is not a row of the file


def as_text(cell: Any) -> str:
    """A cell as a text file would hold it."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() and cell.tzinfo is None:
        return cell.date().isoformat()
    return str(cell)


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def fold(cell: Any) -> str:
    """The form in which two spellings of one name or label are equal.

    >>> fold(" Dark  Red."), fold("+1.0"), fold(1)
    ('dark red', '1', '1')
    """
    text = " ".join(unicodedata.normalize("NFKC", as_text(cell)).casefold().replace("−", "-").split())
    if whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]00?)?", text):
        return whole[1]
    return text.rstrip(".") or text


def listing(items: Iterable[Any], limit: int = 8, spell: Callable[[Any], str] = repr) -> str:
    """The first few items, quoted so that they fit on one line of a message."""
    shown = [spell(item) for item in items]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit} more" if len(shown) > limit else "")
