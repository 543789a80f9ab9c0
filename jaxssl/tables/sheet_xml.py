"""Adding cells to a worksheet's XML and to its tables, and leaving the rest of their bytes alone."""

import re
from collections.abc import Mapping
from typing import Any
from xml.sax.saxutils import escape

from openpyxl.utils import column_index_from_string, get_column_letter

from jaxssl.tables.cells import TableError

# Patterns are enough, since "<" is escaped in all text. XML writers would rename prefixes that Excel needs.
_ELEMENT = r"(?s)<(?P<prefix>(?:\w+:)?){0}\b(?P<attributes>[^>]*?)(?:/>|>(?P<body>.*?)</(?P=prefix){0}>)"
_ROW, _CELL = re.compile(_ELEMENT.format("row")), re.compile(_ELEMENT.format("c"))
_TABLE_COLUMNS = re.compile(_ELEMENT.format("tableColumns"))
_ADDRESS = re.compile(r"""\sr\s*=\s*["']([A-Z]*)(\d+)""")
_DIMENSION = re.compile(r'(<(?:\w+:)?dimension ref=")([A-Z]+\d+):([A-Z]+)')

Cells = Mapping[int, str | float]


def add_cells(sheet: bytes, added: Mapping[int, Cells]) -> bytes:
    """Put values, given by row and column number, into rows that exist. They replace any empty cell."""
    pending, number = dict(added), 0

    def extended(row: re.Match[str]) -> str:
        nonlocal number
        address = _ADDRESS.search(row["attributes"])
        number = int(address[2]) if address else number + 1
        if not (cells := pending.pop(number, None)):
            return row[0]
        attributes = re.sub(r'\sspans="[^"]*"', "", row["attributes"])  # an optional hint, now too narrow
        return f"<{row['prefix']}row{attributes}>{_spliced(row, number, cells)}</{row['prefix']}row>"

    # Latin-1 gives each byte back as it was.
    xml = _ROW.sub(extended, sheet.decode("latin-1"))
    if pending:
        raise TableError(
            "Can't add cells to this workbook. Open and save it in a spreadsheet, or write .csv."
        )
    last = max(column for cells in added.values() for column in cells)
    xml = _DIMENSION.sub(
        lambda old: f"{old[1]}{old[2]}:{get_column_letter(max(last, column_index_from_string(old[3])))}",
        xml,
        1,
    )
    return xml.encode("latin-1")


def widen_range(xml: bytes, header: int, names: Mapping[int, Any]) -> bytes:
    """Extend a filter, or a table, that ends just before the added columns, whose `names` are in this row.

    A spreadsheet sorts only what is in the range, which would part the rows from their answers.
    """
    text, old, new = xml.decode("latin-1"), *map(get_column_letter, (min(names) - 1, max(names)))
    if re.search(r'tableType="(queryTable|xml)"', text):  # its columns are tied to an outside source
        return xml
    ends = rf'(<(?:\w+:)?(?:autoFilter|table)\b[^>]*?\sref="[A-Z]+{header}:){old}(\d+")'
    text, widened = re.subn(ends, rf"\g<1>{new}\2", text)

    def longer(columns: re.Match[str]) -> str:
        prefix, ids = columns["prefix"], list(map(int, re.findall(r'\sid="(\d+)"', columns["body"])))
        added = "".join(
            f'<{prefix}tableColumn id="{number}" name="{name}"/>'
            for number, name in enumerate(names.values(), max(ids) + 1)
        )
        count = len(ids) + len(names)
        return f'<{prefix}tableColumns count="{count}">{columns["body"]}{added}</{prefix}tableColumns>'

    return (_TABLE_COLUMNS.sub(longer, text) if widened else text).encode("latin-1")


def _spliced(row: re.Match[str], number: int, cells: Cells) -> str:
    """The row's contents, with `cells`, which are neighbors, in their place in the order of columns."""
    body, start, end, column = row["body"], 0, 0, 0
    for cell in _CELL.finditer(body):
        address = _ADDRESS.search(cell["attributes"])
        column = column_index_from_string(address[1]) if address else column + 1
        if column > max(cells):
            break
        start, end = cell.end() if column < min(cells) else start, cell.end()
    new = (_cell(row["prefix"], f"{get_column_letter(place)}{number}", cells[place]) for place in cells)
    return body[:start] + "".join(new) + body[end:]


def _cell(prefix: str, address: str, value: str | float) -> str:
    if isinstance(value, str):
        text = escape(value).encode("ascii", "xmlcharrefreplace").decode()
        kind, contents = "inlineStr", f'<is><t xml:space="preserve">{text}</t></is>'
    else:
        kind, contents = ("b", f"<v>{value:d}</v>") if isinstance(value, bool) else ("n", f"<v>{value}</v>")
    return re.sub("</?", rf"\g<0>{prefix}", f'<c r="{address}" t="{kind}">{contents}</c>')
