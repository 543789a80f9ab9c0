"""Tables that could be read in more than one way: headers, margins, labels, codes and encodings."""

import time

import numpy as np
import pandas as pd
import pytest

from jaxssl.tables.cells import TableError
from jaxssl.tables.dates import date_order, read_dates
from jaxssl.tables.formats import read_table, write_table
from jaxssl.tables.labeling import predict_table, read_problem
from jaxssl.tables.table_model import TableModel

N = np.arange(60)
KINDS = np.array(["ham", "spam"])[N % 2]
BASE = pd.DataFrame(
    {"mass": np.round(np.sin(N) * 9 + 20, 2), "width": N**2 % 47 + 0.5, "kind": np.where(N < 12, KINDS, "")}
)
CSV = BASE.to_csv(index=False)
MASS, WIDTH = BASE["mass"].sum(), BASE["width"].sum()


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level("INFO", "jaxssl")

    def read(contents, target="kind", **options):
        text = contents.to_csv(index=False) if isinstance(contents, pd.DataFrame) else contents
        (tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "in.csv", [target], **options)

    return read


@pytest.fixture
def extra(read):
    """Read the base table with one more column, whose values repeat to fill it; return its code."""

    def extra(values, **options):
        problem = read_problem(read(BASE.assign(extra=np.resize(values, 60))), "kind", **options)
        return problem.encoder.codes_.get("extra")

    return extra


def assert_base(table, target="kind"):
    problem = read_problem(table, target)
    assert problem.X.tolist() == BASE[["mass", "width"]].to_numpy().tolist()
    assert problem.y.tolist() == np.where(N < 12, N % 2, -1).tolist()


def written(table, tmp_path):
    write_table(tmp_path / "out.csv", table, {"predicted": ["?!"] * 60})
    return (tmp_path / "out.csv").read_bytes()


@pytest.mark.parametrize(
    "index",
    [N, N**2 + 5, [[f"a{n}" for n in N], [f"b{n}" for n in N]]],
    ids=["default", "filtered", "two levels"],
)
def test_an_unnamed_index_does_not_hide_the_header(read, index):
    table = read(BASE.rename(columns={"kind": "spam"}).set_axis(index).to_csv(), "spam")
    assert table.header == 0
    assert_base(table, "spam")


def test_an_unnamed_index_beside_columns_named_by_numbers(read):
    assert_base(read(BASE.set_axis([0, 1, "spam"], axis=1).to_csv(), "spam"), "spam")


def test_an_unnamed_last_column_does_not_hide_the_header(read):
    frame = BASE.rename(columns={"kind": "spam"}).assign(**{"": [f"note {n}" for n in N]})
    assert_base(read(frame, "spam"), "spam")


@pytest.mark.parametrize("above", ["Target:,kind\nBy:,me\n\n", "size,,kind\n"])
def test_the_target_s_name_above_the_header_is_no_header(read, above):
    frame = BASE.assign(site="north", year=2024)
    assert_base(read(above + frame.to_csv(index=False)))


@pytest.mark.parametrize(
    ("marker", "n_labeled"), [("Unknown", 12), ("-", 12), ("None", 12), ("offen", 12), ("not labeled", 50)]
)
def test_a_placeholder_is_not_learned_as_a_class(read, marker, n_labeled):
    table = read(BASE.assign(kind=np.where(n_labeled > N, KINDS, marker)))
    with pytest.raises(TableError, match=f"--unlabeled='?{marker}"):
        read_problem(table, "kind")
    assert read_problem(table, "kind", unlabeled=[marker]).classes == ("ham", "spam")
    assert marker in read_problem(table, "kind", unlabeled=[""]).classes


def test_other_placeholders(read):
    assert_base(read(BASE.replace("", "unlabeled")))
    with pytest.raises(TableError, match="--unlabeled=TBD"):
        read_problem(read(BASE.assign(kind=[*KINDS[:12], "", *["TBD"] * 47])), "kind")
    table = read(BASE.assign(kind=np.where(N < 12, N / 2, -999)))
    with pytest.raises(TableError, match="--unlabeled=-999"):
        read_problem(table, "kind", regression=True)
    assert np.isnan(read_problem(table, "kind", regression=True, unlabeled="-999").y).sum() == 48


@pytest.mark.parametrize(
    "classes", [["+", "-"], ["-1", "0", "1"], ["a", "a", "a", "b"], ["none", "mild", ""]]
)
def test_ordinary_classes_are_not_taken_for_placeholders(read, classes):
    problem = read_problem(read(BASE.assign(kind=np.resize(classes, 60))), "kind")
    assert set(problem.classes) == set(classes) - {""}


@pytest.mark.parametrize(
    "values",
    [
        np.where(N < 12, np.array(["ok", "junk"])[N % 2], ""),
        np.where((N < 12) & (N % 2 == 1), N / 7, np.nan),
        np.where(N < 12, N % 2 + 1, 0),
        np.where((N < 11) | (N == 40), np.array(["ok", "junk"])[N % 2], "n/a"),
    ],
    ids=["text", "one class only", "zero elsewhere", "nearly"],
)
def test_a_column_filled_in_only_beside_the_labels_is_left_out(extra, caplog, values):
    assert extra(values) is None
    assert "'extra': it is filled in only where the label is" in caplog.text


def test_a_column_with_gaps_or_a_rare_tick_is_kept(extra):
    assert extra(np.where(N % 3, N / 7, np.nan)) is not None
    assert extra(np.where((N % 2 == 1) & (N < 16), "x", "")) is not None


@pytest.mark.parametrize(
    "codes",
    [
        [*map(str, range(113803, 113820)), "PC 17599", "STON/O2. 31", "LINE"],
        [*map(str, range(101, 120)), "12B"],
        [*map(str, range(400, 415)), "250.01", "414.2", "V57", "E909", "V45.81"],
        [*map(str, range(90210, 90228)), "10001-2345", "K1A 0B1"],
    ],
    ids=["tickets", "rooms", "diagnoses", "postcodes"],
)
def test_codes_that_are_mostly_digits_are_categories(extra, codes):
    assert len(extra(codes).categories) == 20


@pytest.mark.parametrize(
    ("mark", "rows", "value"),
    [("T", N % 9 == 0, None), ("<0.05", N == 7, 0.05), ("not detected", N % 4 > 0, None)],
)
def test_a_mark_among_numbers_is_a_level(read, mark, rows, value):
    problem = read_problem(read(BASE.assign(extra=np.where(rows, mark, (N / 8).astype(str)))), "kind")
    assert (
        problem.X[:, 0].tolist()
        == np.where(rows, value or problem.encoder.codes_["extra"].median, N / 8).tolist()
    )
    assert problem.X[:, -3].tolist() == rows.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1O.5", "T", "T"],
        ["1O5", "2O"],
        ["12..5", "12..5"],
        ["twelve"],
        ["30g", "40g"],
        ["12 kg", "13 kg"],
        ["12B"],
    ],
)
def test_a_slip_is_named_and_categories_settle_it(extra, cells):
    values = [*cells, *map(str, N**2)][:60]
    with pytest.raises(TableError, match=f"Row 2, column 'extra': '{cells[0]}'.*--categories"):
        extra(values)
    assert len(extra(values, categories=["extra"]).categories) == len(set(values))


@pytest.mark.parametrize(
    "values",
    [
        ["AA", "Aa", "aa"],
        ["10-10-10", "20-20-20", "14-14-14"],
        ["1 year 11 months", "2 years 10 months"],
        ["mW", "MW", "kW"],
        [f"{n}-{p}-{k}" for n in (5, 10, 20) for p in (5, 10, 20) for k in (10, 20)],
        ["2 marks 10", "3 decks 12"],
        ["AaBbCc", "AABBCC", "aabbcc"],
        ["10.0.12.1", "10.1.22.7", "12 pack 24 oz"],
    ],
    ids=lambda values: values[0],
)
def test_distinct_categories_are_kept(extra, values):
    assert len(extra(values).known) == len(values)


def test_words_are_merged_and_dates_read_unless_named_as_categories(extra):
    words, dates = ["Yes", "yes", "No", "NO"], ["3 Jan 24", "13/2/2024"]
    assert extra(words).known == ("no", "yes") and "year" in extra(dates).parts
    for values in (words, dates):
        assert len(extra(values, categories=["Extra"]).known) == len(values)


@pytest.mark.parametrize(
    ("cells", "default"),
    [
        (["3/4/2024", "13/4/2024"], None),
        (["4/3/24", "4/13/24"], "day-first"),
        (["3.4.2024", "5.4.2024"], None),
        (["4/3/2024", "4/5/2024"], "month-first"),
        (["2024/4/3", "13/4/2024"], None),
        (["2024-04-03T00:00+02:00", "soon"], "day-first"),
        (["April 3, 2024", "5 Apr 24"], None),
    ],
)
def test_every_spelling_of_the_third_of_april(read, cells, default):
    table = read(BASE.assign(extra=np.resize(cells, 60)))
    assert read_dates(table, "extra", date_order(table, "extra", default))[0] == np.datetime64("2024-04-03")


def test_dates_that_read_both_ways_are_refused(extra):
    with pytest.raises(TableError, match=r"Row 2, column 'extra'.*--dates day-first"):
        extra(["3/4/2024", "5/4/2024"])
    assert extra(["3/4/2024", "5/4/2024"], dates="day-first").fill[0] == pytest.approx(2024.26, abs=0.01)
    with pytest.raises(TableError, match=r"Row 3.*month first, but row 2 has the day first"):
        extra(["13/4/2024", "4/13/2024"])


def test_short_texts_are_left_out_unless_named(extra, caplog):
    names = [f"item {n}" for n in N]
    assert extra(names) is None and "--text keeps it" in caplog.text
    assert extra(names, text=["extra"], text_model="tfidf").width > 1
    with pytest.raises(TableError, match="both --categories and --text"):
        extra(names, text=["extra"], categories=["extra"])


def test_case_in_labels(read):
    def classes(labels, **options):
        return read_problem(read(BASE.assign(kind=np.resize([*labels, ""], 60))), "kind", **options).classes

    assert classes(["AA", "Aa", "aa", "BB"]) == ("AA", "Aa", "aa", "BB")
    with pytest.raises(TableError, match=r"'CO', 'Co' may be one class or several.*--categories kind"):
        classes(["CO", "Co", "Ni"])
    assert classes(["CO", "Co", "Ni"], categories=["kind"]) == ("CO", "Co", "Ni")


@pytest.mark.parametrize(
    ("encoding", "separator", "words"),
    [
        ("cp1252", ",", ["crème", "5 €"]),
        ("utf-16", "\t", ["crème", "東京"]),
        ("cp1252", ";", ["½ °", "São"]),
        ("utf-8", ",", ["≥★", "±°"]),
    ],
)
def test_an_encoding_is_read_and_written_back(read, tmp_path, encoding, separator, words):
    text = BASE.replace(["ham", "spam"], words).to_csv(index=False, sep=separator, lineterminator="\r\n")
    table = read(text.encode(encoding))
    assert set(read_problem(table, "kind").classes) == set(words)
    output = written(table, tmp_path).decode(encoding)
    assert output.replace(f"{separator}predicted", "").replace(f"{separator}?!", "") == text


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "груша"), ("shift_jis", "りんご")])
def test_the_user_settles_the_encoding(read, tmp_path, encoding, word):
    table = read(CSV.replace("ham", word).encode(encoding), encoding=encoding)
    assert word in read_problem(table, "kind").classes
    assert word.encode(encoding) in written(table, tmp_path)
    with pytest.raises(TableError, match="'é', which the table's encoding"):
        write_table(tmp_path / "out.csv", table, {"predicted": ["é"] * 60})
    with pytest.raises(TableError, match="--encoding nonsense"):
        read(CSV, encoding="nonsense")


MARGINS = {
    "units": ("g,cm,\n", ""),
    "source": ("", "Source: Ministry of Food, 2024\n"),
    "unnamed totals": ("", f"{MASS:.2f},{WIDTH},\n"),
    "descriptions and units": ("Mass when picked,Widest point,Expert's verdict\n[kg/m2],(10^-3 m),-\n", ""),
    "unnamed means": ("", f"{MASS / 60:.2f},{WIDTH / 60:.2f},\n"),
    "totals and notes": ("", f"{MASS:.1f},,12\n\n1 Provisional figures,,\nDownloaded on 3 May, 2024\n"),
    "sums and means": ("", f"{MASS:.2f},{WIDTH},\n{MASS / 60:.2f},{WIDTH / 60:.2f},\n"),
    "a repeated header": ("", "mass,width,kind\n"),
}


@pytest.mark.parametrize("margin", MARGINS)
def test_units_totals_and_notes_are_kept_but_are_not_data(read, tmp_path, margin):
    top, bottom = MARGINS[margin]
    text = CSV.replace("\n", "\n" + top, 1) + bottom
    assert_base(table := read(text))
    assert written(table, tmp_path).decode().replace(",predicted", "").replace(",?!", "") == text


def test_ordinary_first_and_last_rows_are_data(read):
    random = np.random.default_rng(0)
    for _ in range(40):
        frame = BASE.assign(mass=random.integers(-2, 3, 60), width=random.normal(size=60).round(1))
        assert len(read(frame).cells) == 60
    titles = [f"Part {n}: The Return" for n in N[2:]]
    assert len(read(BASE.set_axis(["T", *titles, "Total Recall"]).to_csv()).cells) == 60


class Constant:
    def predict(self, X):
        return np.zeros(len(X))


@pytest.fixture
def predict(read):
    frame = BASE.assign(color=np.resize(["red", "green"], 60))
    problem = read_problem(read(frame), "kind")
    model = TableModel(Constant(), problem.columns, None, (4,), problem.encoder)
    return lambda **changed: predict_table(model, read(frame.assign(**changed), "mass"))


@pytest.mark.parametrize(
    "changed",
    [{"mass": "#REF!"}, {"color": "#N/A"}, {"width": np.where(N == 5, "#WERT!", "1")}],
    ids=["a column", "a column of categories", "one cell"],
)
def test_predict_refuses_error_values(predict, changed):
    with pytest.raises(TableError, match=f"column '{next(iter(changed))}'.*spreadsheet error"):
        predict(**changed)


def test_predict_counts_gaps(predict, caplog):
    predict(mass="", width=np.where(N < 3, "#N/A", "1"), color=np.where(N < 7, "", "red"))
    assert "'mass' (60), 'color' (7), 'width' (3)" in caplog.text


@pytest.mark.parametrize(("error", "regression"), [("#REF!", False), ("#SPILL!", False), ("#DIV/0!", True)])
def test_an_error_value_is_no_label(read, error, regression):
    with pytest.raises(TableError, match=r"Row 4, column 'kind'.*Open the file"):
        read_problem(read(BASE.assign(kind=np.resize([1, 2, error, ""], 60))), "kind", regression=regression)


def test_time_grows_with_the_columns_no_faster_than_they_do(read):
    def seconds(width):
        frame = pd.DataFrame(np.arange(4 * width).reshape(4, -1) ** 2).add_prefix("Gene ")
        table, start = read(frame.assign(kind=["a", "b", "", ""])), time.process_time()
        assert read_problem(table, "kind").X.shape == (4, width)
        return time.process_time() - start

    assert seconds(4000) < 32 * seconds(250)
