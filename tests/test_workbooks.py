"""Workbooks: what is carried over, formulas with no value, and the cost of reading."""

import io
import re
import tracemalloc
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from jaxssl.tables.cells import TableError
from jaxssl.tables.formats import read_table, write_table
from jaxssl.tables.labeling import read_problem

SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["mass", "width", "kind"], [1.5, 2, "a"], [7.5, 9, "b"], [2.5, 4, None], [6.5, 7, None]]
ADDED = {"predicted": ["=a", " <é> & 東", True, 3], "confidence": [1.0, 1.0, 0.75, 0.5]}
DROPDOWN = (
    '<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}" xmlns:x14="urn:x14" xmlns:xm="urn:xm">'
    '<x14:dataValidations><x14:dataValidation type="list"><x14:formula1><xm:f>Lists!A1:A2</xm:f>'
    "</x14:formula1><xm:sqref>C2:C5</xm:sqref></x14:dataValidation></x14:dataValidations></ext></extLst>"
)
EMPTY_VALUE = r"</f><v ?(/>|></v>)"


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    return book


@pytest.fixture
def read(book, tmp_path):
    """Save the book, with substitutions in its XML that make it what another program would write."""

    def read(*changes, name="in.xlsx"):
        book.save(raw := io.BytesIO())
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, xml in members(raw).items():
                for old, new in changes:
                    xml = re.sub(old, new, xml)
                archive.writestr(member, xml)
        return read_table(tmp_path / name, ["kind"])

    return read


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def assert_written(path):
    rows = openpyxl.load_workbook(path, read_only=True, data_only=True).worksheets[0].iter_rows(max_row=5)
    added = [("predicted", "confidence"), *zip(*ADDED.values(), strict=True)]
    assert [[cell.value for cell in row[:5]] for row in rows] == [
        [*row, *more] for row, more in zip(ROWS, added, strict=True)
    ]


@pytest.mark.filterwarnings("ignore:Data Validation extension")
def test_formulas_dropdowns_and_rich_text_are_carried_over(book, read, tmp_path):
    book.active["A2"] = "=3/2"
    book.active["C1"] = CellRichText("ki", TextBlock(InlineFont(b=True), "nd"))
    book.create_sheet("Lists")["A1"] = "=Sheet!A2"
    table = read((EMPTY_VALUE, "</f><v>1.5</v>"), ("</worksheet>", DROPDOWN + "</worksheet>"))
    write_table(tmp_path / "out.xlsx", table, ADDED)
    assert_written(tmp_path / "out.xlsx")
    sheet, lists = openpyxl.load_workbook(tmp_path / "out.xlsx", read_only=True)
    assert (sheet["A2"].value, lists["A1"].value, sheet["D2"].data_type) == ("=3/2", "=Sheet!A2", "s")
    xml = members(tmp_path / "out.xlsx")[SHEET]
    assert DROPDOWN in xml and "<rPr><b" in xml


@pytest.mark.parametrize("kind", ["filter", "table"])
def test_a_range_that_sorts_the_rows_takes_in_the_new_columns(book, read, tmp_path, kind):
    whole = book.active.dimensions
    if kind == "table":
        book.active.add_table(Table(displayName="fruit", ref=whole))
    else:
        book.active.auto_filter.ref = whole
    write_table(tmp_path / "out.xlsx", read(), ADDED)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    ranged = sheet.tables["fruit"] if kind == "table" else sheet.auto_filter
    assert ranged.ref == sheet.dimensions != whole
    if kind == "table":
        assert (
            ranged.column_names == [cell.value for cell in sheet[1]] and ranged.autoFilter.ref == ranged.ref
        )
        assert len({column.id for column in ranged.tableColumns}) == sheet.max_column


def test_every_other_part_and_the_macros_are_copied(book, read, tmp_path):
    (chart := BarChart()).add_data(Reference(book.active, 1, 1, 1, 5))
    book.active.add_chart(chart)
    book.create_sheet("Hidden").sheet_state = "hidden"
    table = read(
        ("<c:chartSpace|<chartSpace", r"<!-- a part that openpyxl would write anew -->\g<0>"), name="in.xlsm"
    )
    write_table(tmp_path / "out.xlsm", table, ADDED)
    assert members(tmp_path / "out.xlsm") | {SHEET: ""} == members(tmp_path / "in.xlsm") | {SHEET: ""}
    with pytest.raises(TableError, match=r"macros.*\.xlsm"):
        write_table(tmp_path / "out.xlsx", table, ADDED)


@pytest.mark.parametrize(
    "changes",
    [
        [(r'(<row|<c) r="\w+"', r"\1")],
        [
            (r"<worksheet xmlns=", "<worksheet xmlns:x="),
            (r"(?s)<worksheet.*", lambda xml: re.sub("</?", r"\g<0>x:", xml[0])),
        ],
        [(r'(<row r="(\d)")(.*?)</row>', r'\1 spans="1:7"\3<c r="D\2" s="0"/><c r="G\2" s="0"></c></row>')],
    ],
    ids=["no addresses", "prefixes", "formatted cells in the way"],
)
def test_cells_are_added_to_sheets_from_other_writers(read, tmp_path, changes):
    write_table(tmp_path / "out.xlsx", read(*changes), ADDED)
    assert_written(tmp_path / "out.xlsx")
    assert members(tmp_path / "out.xlsx")[SHEET].count('r="D2"') == 1


def test_what_a_workbook_with_no_header_loses_is_named(book, tmp_path, caplog):
    book.active.delete_rows(1)
    book.save(tmp_path / "in.xlsx")
    with caplog.at_level("INFO", "jaxssl"):
        write_table(tmp_path / "out.xlsx", read_table(tmp_path / "in.xlsx", ["3"]), ADDED)
    assert "formulas and other sheets" in caplog.text
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["D1"].value == "predicted"


@pytest.mark.parametrize(
    ("cells", "changes"),
    [
        (["C2", "C3", "C4", "C5"], []),
        (["A2", "A3", "A4", "A5"], [(EMPTY_VALUE, "</f><v>0</v>")]),
        (["B3"], [(EMPTY_VALUE, "</f>"), (' fullCalcOnLoad="1"', "")]),
        (["C2", "C3"], [(EMPTY_VALUE, "</f>"), ("><f>", ' t="str"><f>')]),
    ],
    ids=["no value", "zeros", "one cell", "text with no value"],
)
def test_a_formula_that_was_never_calculated_is_refused(book, read, cells, changes):
    for cell in cells:
        book.active[cell] = "=IF(1,2,3)"
    with pytest.raises(TableError, match=rf"Row {cells[0][1]}, .* Open .* and save it"):
        read_problem(read(*changes), "kind")


def test_formulas_that_give_zero_or_nothing_or_are_not_needed_are_no_fault(book, read):
    book.active["A4"], book.active["C4"], book.active["B2"] = "=0", '=""', "=1+1"
    book.active.append(["Total", "=SUM(B2:B5)"])
    saved = [
        ("<f>0" + EMPTY_VALUE, "<f>0</f><v>0</v>"),
        ('><f>""', ' t="str"><f>""'),
        (' fullCalcOnLoad="1"', ""),
    ]
    problem = read_problem(read(*saved), "kind", ignore=["width"])
    assert (problem.X.ravel().tolist(), problem.y.tolist()) == ([1.5, 7.5, 0, 6.5], [0, 1, -1, -1])


@pytest.mark.parametrize("far", ["a bold cell", "a merged range", "a value on another sheet"])
def test_memory_follows_the_filled_cells(book, read, tmp_path, far):
    changes = []
    if far == "a bold cell":
        book.active["Z20000"].font = Font(bold=True)
    elif far == "a merged range":
        changes = [("</sheetData>", '</sheetData><mergeCells><mergeCell ref="A9:Z5000"/></mergeCells>')]
    else:
        book.create_sheet("Notes")["XFD30"] = "x"
    tracemalloc.start()
    try:
        write_table(tmp_path / "out.xlsx", read(*changes), ADDED)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    assert_written(tmp_path / "out.xlsx")


def test_a_stray_value_far_to_the_right_is_refused(book, read):
    for row in range(700):
        book.active.append([row, row])
    book.active["XFD2"] = "x"
    with pytest.raises(TableError, match=r"The limit is .* stray cells"):
        read()


def test_a_table_that_unpacks_past_the_limit_is_refused(book, tmp_path):
    book.save(tmp_path / "in.xlsx")
    with zipfile.ZipFile(tmp_path / "in.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/media/image1.png", bytes(17 * 10**6))
    pq.write_table(
        pa.table({"kind": pa.nulls(10**6), **{f"x{n}": pa.nulls(10**6) for n in range(16)}}),
        tmp_path / "in.pq",
    )
    for name in ("in.xlsx", "in.pq"):
        with pytest.raises(ValueError, match=r"unpacks to 17 MB\. The limit is 100 times"):
            read_table(tmp_path / name, ["kind"])
