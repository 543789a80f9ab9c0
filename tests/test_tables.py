"""Reading tables as people write them, and writing them back as typed."""

import csv
import datetime
import re
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jaxssl.tables.cells import TableError
from jaxssl.tables.formats import read_table, write_table
from jaxssl.tables.labeling import read_problem
from jaxssl.tables.matrix import apply_features
from jaxssl.tables.numbers import parse
from jaxssl.tables.table_model import answer_columns

CLEAN = """id,mass,color,note,kind
00017,1.5,red,=1+1,apple
00018,-2.25,green,"soft, ripe",pear
00019,1200.50,red,from José,apple
00020,,green,bruised,
00021,4,red,"two
lines",
00022,0.5,red,+44 20,
"""
# color is red, mass with its median filled in, mass is missing
X = [[1, 1.5, 0], [0, -2.25, 0], [1, 1200.5, 0], [0, 1.5, 1], [1, 4, 0], [1, 0.5, 0]]
Y = [0, 1, 0, -1, -1, -1]
SEMICOLONS = CLEAN.replace(",", ";").replace("soft;", "soft,")
ADDED = {"predicted": list("abcdef"), "confidence": [0.5] * 6}


def cells(path, **dialect):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.fixture
def read(tmp_path):
    def read(text, names=("kind",), name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, names)

    return read


@pytest.fixture
def workbook():
    """The clean table with typed cells, its ids as numbers shown with zeros."""
    book = openpyxl.Workbook()
    header, *rows = csv.reader(CLEAN.splitlines(keepends=True))
    book.active.append(header)
    for number, (code, mass, color, note, kind) in enumerate(rows, 2):
        book.active.append([int(code), float(mass) if mass else None, color, note, kind or None])
        book.active.cell(number, 1).number_format = "00000"
        book.active.cell(number, 4).data_type = "s"
    return book


def assert_clean(table):
    problem = read_problem(table, "kind")
    assert (problem.X.tolist(), problem.y.tolist(), problem.classes) == (X, Y, ("apple", "pear"))


VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.50", '"1,200.50"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("00019", "\n,,,,\n  \n00019") + "\n,,,,\n",
    "title": "Fruit, by kind\n\n" + CLEAN,
    "title that is the target": "kind,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "totals": CLEAN + "Total,1204.25,,,\n",
    "case and spaces": CLEAN.replace("José,apple", "José, APPLE ")
    .replace("4,red", "4,Red ")
    .replace("kind", "Kind "),
    "question marks": CLEAN.replace("00020,,", "00020,?,").replace(",\n", ",?\n"),
    "R's NA": CLEAN.replace("00020,,", "00020,NA,").replace(",\n", ",NA\n"),
    "spreadsheet error": CLEAN.replace("00020,,", "00020,#DIV/0!,"),
    "units": re.sub(r"(?m)^(\d+,[-\d.]+)", r"\1 kg", CLEAN),
    "typographic minus": CLEAN.replace("-", "−"),
    "negatives in brackets": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "rows that end early": CLEAN.replace(",\n", "\n"),
    "closing separators": re.sub(r"(apple|pear|,)\n", r"\1,\n", CLEAN),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, variant):
    assert_clean(read(VARIANTS[variant]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("mass,kind\n", "no rows"),
        ("mass kind\n1 a\n", "one column"),
        (CLEAN.encode("cp1252") + b"\x81", "not text in UTF-8.*--encoding"),
        (CLEAN.replace("kind", "kinds"), "no column 'kind'. Did you mean 'kinds'"),
        (CLEAN.replace("note", "kind"), "Columns 4 and 5 are both called 'kind'"),
        (CLEAN.replace("1.5", "about 1.5"), "Row 2, column 'mass': 'about 1.5' is not a finite number"),
        (CLEAN.replace("1.5", "inf"), "Row 2, column 'mass': 'inf'"),
        (CLEAN.replace("-2.25", "2-"), "Row 3, column 'mass': '2-'"),
        (CLEAN.replace("1.5", "1.5 kg"), "Row 2, column 'mass': '1.5 kg' is not a plain number"),
        (SEMICOLONS.replace("1.5", "1,5"), "Row 2, column 'mass': '1,5' does not use the decimal mark '.'"),
        ("mass;kind\n1.234;a\n987;b\n", "'1.234' could have a decimal or a thousands mark"),
        ("mass\tkind\n1,234\ta\n987\tb\n", "'1,234' could have a decimal or a thousands mark"),
        (CLEAN.replace("bruised", "bruised, old"), "Row 5 does not have the table's 5 cells, but 6"),
        (CLEAN.replace("00020,,", "00020,"), "Row 5 does not have the table's 5 cells, but 4"),
        (CLEAN.replace("+44", '"+44'), "Row 7 .* unclosed quote"),
        (CLEAN.replace("pear", "Apple"), "only the class 'apple'"),
        ("id,kind\nA1,a\nA2,b\nA3,\n", "No column is left.*'id'"),
        ("mass,kind\n1,0.31\n2,0.52\n5,0.9\n4,\n", "--regression"),
        ("mass,kind\n1,0\n2,1\n3,-1\n4,-1\n5,-1\n", "--unlabeled=-1"),
        ("1,2,a\n3,4,b\n", "no header, so its columns are called 1 to 3"),
    ],
)
def test_a_fault_is_named(read, text, cause):
    with pytest.raises(TableError, match=cause):
        read_problem(read(text), "kind")


def test_the_user_settles_the_decimal_mark(read):
    table = read("mass;kind\n1.234;a\n987;b\n")
    assert [read_problem(table, "kind", decimal=mark).X[0, 0] for mark in ".,"] == [1.234, 1234]


def test_numbers_survive_every_spelling():
    random = np.random.default_rng(0)
    for value in np.round(random.normal(size=200) * 10.0 ** random.integers(0, 9, 200), 2):
        grouped = f"{value:,.2f}"
        for point in (grouped, f"{value:.12e}", f"${grouped}", f"{grouped} %", grouped.replace(",", "'")):
            assert parse(point, ".").value == value
            assert parse(point.translate(str.maketrans(",.", ".,")), ",").value == value


@pytest.mark.parametrize(
    ("text", "target", "X", "y"),
    [
        ("2,3,1\n3,?,2\n0,5,?\n", "3", [[2, 3, 0], [3, 4, 1], [0, 5, 0]], [0, 1, -1]),
        ("p,x\ne,y\np,x\n?,y\n", "1", [[0], [1], [0], [1]], [1, 0, 1, -1]),
        ("0,1,2\n7,8,a\n5,6,b\n", "2", [[7, 8], [5, 6]], [0, 1]),
        ("400,410,kind\n7,8,a\n5,6,b\n", "kind", [[7, 8], [5, 6]], [0, 1]),
        ("2019,2020\n7,1\n5,2\n", "2020", [[7], [5]], [0, 1]),
    ],
)
def test_a_header_is_told_from_data(read, text, target, X, y):
    problem = read_problem(read(text, [target], "table.data"), target)
    assert (problem.X.tolist(), problem.y.tolist()) == (X, y)


def test_one_stray_word_does_not_make_a_header(read):
    with pytest.raises(TableError, match="Row 1, column '1': 'about 2'"):
        read_problem(read("about 2,3,1\n3,4,2\n0,5,1\n", ["3"]), "3")


@pytest.mark.parametrize(
    ("labels", "unlabeled", "y", "classes"),
    [
        (["-1", "1", "", "+1.0"], None, [0, 1, -1, 1], ("-1", "1")),
        (["-1", "1", "-1", "0"], "-1", [-1, 1, -1, 0], ("0", "1")),
        (["NA", "EU", "", "none"], None, [1, 0, -1, 2], ("EU", "NA", "none")),
        (["1.1", "1.10", "1.1", "1.10"], None, [0, 1, 0, 1], ("1.1", "1.10")),
    ],
)
def test_labels(read, labels, unlabeled, y, classes):
    table = read("x,kind\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels)))
    problem = read_problem(table, "kind", unlabeled=unlabeled)
    assert (problem.y.tolist(), problem.classes) == (y, classes)


def test_a_regression_target_keeps_minus_one_unless_told(read):
    table = read("x;kind\n1;-1\n2;2,5\n3;\n4;7\n5;8\n")
    np.testing.assert_array_equal(read_problem(table, "kind", regression=True).y, [-1, 2.5, np.nan, 7, 8])
    assert np.isnan(read_problem(table, "kind", regression=True, unlabeled="-1").y[0])


def test_only_informative_columns_are_features(read, caplog):
    n = np.arange(30)
    frame = pd.DataFrame(
        {
            "serial": n[::-1] + 100,
            "PatientId": n**2,
            "remark": [f"seen {i} times" for i in n],
            "label_next": n % 7,
            "unfamiliar": ["yes", ""] * 15,
            "site": "north",
            "predicted": ["a", "b"] * 15,
            "confidence": n / 30,
            "skipped": n / 7,
            "doors": ["2", "4", "5more"] * 10,
            "store_id": [7, 80, 900] * 10,
            "tick": ["1", ""] * 15,
            "acid": n**2,
            "kind": ["a", "b", ""] * 10,
        }
    )
    with caplog.at_level("INFO", "jaxssl"):
        encoder = read_problem(read(frame.to_csv()), "kind", ignore=["Skipped"]).encoder
    assert " ".join(encoder.get_feature_names_out()) == (
        "acid doors=2 doors=4 doors=5more store_id=7 store_id=80 store_id=900 tick=1"
    )
    assert all(repr(name) in caplog.text for name in frame.columns[:8])


def test_new_rows_are_matched_by_name(read):
    problem = read_problem(read(CLEAN), "kind")
    reading = problem.columns, problem.encoder, ".", None
    new = read("extra,MASS,color\nx,?,Green\ny,3,blue\nz,,\n", ["color", "mass"])
    matrix, has_value, *_ = apply_features(new, *reading)
    assert (matrix[:2].tolist(), has_value.tolist()) == ([[0, 1.5, 1], [0.5, 3, 0]], [True, True, False])
    with pytest.raises(TableError, match="'3 g' is not a plain number"):
        apply_features(read("mass,color\n3 g,red\n", ["mass"]), *reading)


def test_answers_never_replace_a_column(read):
    table = read("confidence,predicted_2,kind\n1,a,a\n,b,\n")
    added = answer_columns(table, np.array([True, False]), {"predicted": ["a"], "label_next": [1]})
    assert added == {"predicted_3": ["a", ""], "label_next_3": [1, ""]}


@pytest.mark.parametrize("variant", ["clean", "byte order mark", "CRLF", "empty rows", "title", "totals"])
def test_the_output_is_the_input_plus_two_columns(read, tmp_path, variant):
    write_table(tmp_path / "out.csv", read(VARIANTS[variant]), ADDED)
    written = (tmp_path / "out.csv").read_bytes().decode()
    assert re.subn(r",predicted,confidence|,[a-f],0\.5", "", written) == (VARIANTS[variant], 7)


def test_the_output_follows_the_input_style_or_its_own_suffix(read, tmp_path):
    write_table(tmp_path / "out.csv", read(VARIANTS["decimal commas"]), ADDED, decimal=",")
    assert cells(tmp_path / "out.csv", delimiter=";")[1] == [
        "00017",
        "1,5",
        "red",
        "=1+1",
        "apple",
        "a",
        "0,5",
    ]
    write_table(tmp_path / "out.csv", read("1\t2\n3\t2\n", ["2"], "in.tsv"), {"predicted": ["=evil"]})
    assert cells(tmp_path / "out.csv") == [["1", "2", "predicted"], ["3", "2", "'=evil"]]
    write_table(tmp_path / "out.tsv", read("7,8\n", ["2"]), {"predicted": ["-1"]})
    assert cells(tmp_path / "out.tsv", delimiter="\t") == [["1", "2", "predicted"], ["7", "8", "-1"]]


def test_text_stays_text_in_a_new_workbook(read, tmp_path):
    write_table(tmp_path / "out.xlsx", read(CLEAN), ADDED)
    row = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in row] == ["00017", "1.5", "red", "=1+1", "apple", "a", 0.5]
    assert row[3].data_type == "s"


def test_a_failed_write_leaves_the_old_file(read, tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(TableError, match="Cell D5 has a control character"):
        write_table(tmp_path / "out.xlsx", read(CLEAN.replace("bruised", "\x1b[1m")), ADDED)
    assert (tmp_path / "out.xlsx").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.xlsx", "table.csv"]


def test_a_workbook_keeps_its_sheets_and_formats(workbook, tmp_path):
    workbook.create_sheet("About", 0).append(["kind", "what the fruit is"])
    workbook.save(tmp_path / "in.xlsx")
    assert_clean(read_table(tmp_path / "in.xlsx", ["kind"]))

    for name in ("out.xlsx", "out.csv", "out.parquet"):
        write_table(tmp_path / name, read_table(tmp_path / "in.xlsx", ["kind"]), ADDED)
    about, sheet = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (about["A1"].value, sheet["A2"].number_format) == ("kind", "00000")
    assert [cell.value for cell in sheet[3]] == [18, -2.25, "green", "soft, ripe", "pear", "b", 0.5]
    assert sheet["D2"].data_type == "s"
    assert cells(tmp_path / "out.csv")[1] == ["00017", "1.5", "red", "'=1+1", "apple", "a", "0.5"]
    assert pq.read_table(tmp_path / "out.parquet")["mass"].to_pylist() == [1.5, -2.25, 1200.5, None, 4, 0.5]


def test_two_likely_sheets_need_a_choice(workbook, tmp_path):
    workbook.copy_worksheet(workbook.active).merge_cells("E4:E5")
    workbook.save(tmp_path / "in.xlsx")
    with pytest.raises(TableError, match=r"'Sheet', 'Sheet Copy'.*--sheet"):
        read_table(tmp_path / "in.xlsx", ["kind"])
    merged = read_table(tmp_path / "in.xlsx", ["kind"], sheet="sheet copy")
    assert read_problem(merged, "kind").y.tolist() == [0, 1, 0, 0, -1, -1]


def test_parquet_keeps_its_types(tmp_path):
    source = pa.table(
        {
            "7": pa.array([1, None, 3], pa.int8()),
            "at": [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (1, 2, 3)],
            "big": [2**60, 2**61, 2**60],
            "kind": [1.0, 2.0, float("nan")],
        }
    )
    pq.write_table(source, tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet", ["kind"])
    problem = read_problem(table, "kind", ignore=["big"])
    assert problem.encoder.kinds_ == {"7": "number", "at": "date"}
    assert (problem.X[:, 0].tolist(), problem.y.tolist()) == ([1, 2, 3], [0, 1, -1])
    assert table.row_numbers.tolist() == [1, 2, 3]
    for name in ("out.parquet", "out.xlsx"):
        write_table(tmp_path / name, table, {"predicted": [1.0, 2.0, ""]})
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(range(3)).equals(source.select(range(3)))
    assert written["predicted"].to_pylist() == [1, 2, None]
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["C2"].value == str(2**60)


@pytest.mark.parametrize(
    ("name", "cause"), [("t.xlsx", "damaged"), ("t.parquet", "damaged"), ("t.xls", "Save the table as")]
)
def test_a_file_that_is_not_what_it_is_called(read, name, cause):
    with pytest.raises(TableError, match=cause):
        read(CLEAN, name=name)


@pytest.mark.parametrize(
    ("name", "library", "extra"), [("t.xlsx", "openpyxl", "excel"), ("t.parquet", "pyarrow", "parquet")]
)
def test_a_missing_extra_gives_the_install_command(read, monkeypatch, name, library, extra):
    monkeypatch.delitem(sys.modules, f"jaxssl.tables.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(TableError, match=rf'need {library}.*pip install "\.\[{extra}\]"'):
        read("", name=name)
