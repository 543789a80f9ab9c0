"""Raw tables in Python: the encoder alone, in a pipeline, and inside the estimators with no settings."""

import datetime
import decimal
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import jaxssl
from jaxssl import TableEncoder
from jaxssl.estimators.encoded import needs_encoding
from jaxssl.tables.formats import read_table
from jaxssl.tables.matrix import apply_features

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")

N = np.arange(48)
CLASSES, LABELED = N % 2, N < 12
PARTIAL = np.where(LABELED, CLASSES, -1)
COLUMNS = {
    "id": (N + 100).tolist(),
    "mass": [None if n % 7 == 0 else float(np.sin(n) + 4 * (n % 2)) for n in N],
    "color": [["red", "green", None][n % 3] for n in N],
    "ripe": [None if n == 20 else bool(n % 5) for n in N],
    "picked": [None if n == 30 else datetime.date(2024, 1, 1) + datetime.timedelta(int(n)) for n in N],
    "site": ["north"] * 48,
}
FRAME = pd.DataFrame(COLUMNS)
SMALL = FRAME[["id", "mass", "color"]]


def encode(values, **settings):
    encoder = TableEncoder(**settings).fit(frame := pd.DataFrame({"a": values}))
    return dict(zip(encoder.get_feature_names_out(), encoder.transform(frame).T.tolist(), strict=True))


def test_each_column_is_accounted_for():
    encoder = TableEncoder().fit(FRAME)
    assert " ".join(encoder.get_feature_names_out()) == (
        "mass mass_missing color_missing color=green color=red ripe ripe_missing "
        "picked_year picked_weekend picked_missing"
    )
    assert [line.split(":")[0] for line in encoder.describe().splitlines()] == list(COLUMNS)
    assert list(encoder.left_out_) == ["id", "site"]
    assert encoder.transform(FRAME)[0] == pytest.approx(
        [FRAME["mass"].median(), 1, 0, 0, 1, 0, 0, 2024, 0, 0], 1e-5
    )
    assert encoder.set_output(transform="pandas").transform(FRAME)["color=red"].sum() == 16


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"color": pl.Categorical, "picked": pl.Datetime}),
        FRAME.convert_dtypes(),
        FRAME.astype({"color": "category", "picked": "datetime64[s]"}),
        FRAME.assign(picked=pd.to_datetime(FRAME["picked"]).dt.tz_localize("Asia/Tokyo")),
        FRAME.assign(picked=[date and str(date) for date in COLUMNS["picked"]]),
        FRAME.astype(object).set_axis(N[::-1]),
        FRAME.to_numpy(),
        [list(row) for row in zip(*COLUMNS.values(), strict=True)],
    ],
)
def test_every_container_gives_the_same_matrix(table):
    usual = TableEncoder().fit(FRAME)
    np.testing.assert_array_equal(TableEncoder().fit_transform(table), usual.transform(FRAME))
    np.testing.assert_array_equal(usual.transform(table), usual.transform(FRAME))


def test_less_usual_types():
    assert encode([decimal.Decimal("1.5"), decimal.Decimal(2)]) == encode(["1.5", "2"]) == {"a": [1.5, 2]}
    assert encode(pd.to_timedelta([1, 2], "min")) == encode([datetime.time(0, 1), datetime.time(0, 2)])
    assert encode(pd.array([1, None, 3], "Int64")) == {"a": [1, 2, 3], "a_missing": [0, 1, 0]}
    assert list(encode(["007", "010"])) == ["a=010"]
    assert (
        list(encode(pd.Categorical([1, 2]))) == list(encode([1.0, 2.0], kinds={"a": "category"})) == ["a=2"]
    )
    assert encode([*map(str, N / 4), "T"])["a_missing"] == [0] * 48 + [1]
    times = encode(pd.date_range("2023-01-07", periods=48, freq="222h"))
    assert (len(times), times["a_weekend"][:2], times["a_hour_sin"][1]) == (6, [1, 0], pytest.approx(1))


def test_new_rows_go_by_name_and_may_hold_new_values():
    encoder = TableEncoder().fit(
        pd.DataFrame({"x": [1, 2, 6] * 2, "two": [*"ab"] * 3, "three": [*"uvw"] * 2})
    )
    new = pl.DataFrame({"three": ["z", "v"], "extra": [1, 2], "two": ["c", "b"], "x": [None, 5]})
    assert encoder.transform(new).tolist() == [[2, 0.5, 0, 0, 0], [5, 1, 0, 1, 0]]
    for table, message in [
        (new.drop("two"), "lacks.*'two'"),
        (new.with_columns(x=np.array([1, -np.inf])), "infinity in row 1, column 'x'"),
        (new.with_columns(x=pl.col("two")), "'x' must hold numbers"),
        ([[1, "a"]], "X has 2 features"),
    ]:
        with pytest.raises(ValueError, match=message):
            encoder.transform(table)


@pytest.mark.parametrize(
    ("settings", "table", "message"),
    [
        ({}, FRAME[["id", "site"]], "No column is left.*'id'.*kinds="),
        ({}, SMALL.assign(vector=list(np.eye(48))), "'vector' holds several"),
        ({}, ["one text", "another"], "a single column"),
        ({"kinds": {"mas": "number"}}, FRAME, "names 'mas'"),
        ({"kinds": {"mass": "float"}}, FRAME, "setting kinds"),
        ({"text_model": None}, FRAME, "setting text_model"),
    ],
)
def test_a_fault_is_named(settings, table, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(**settings).fit(table)


@pytest.mark.parametrize("elsewhere", [None, 0])
def test_a_column_filled_in_only_beside_the_labels_is_left_out(elsewhere):
    frame = SMALL.assign(verdict=np.where(LABELED, CLASSES + 1, elsewhere))
    for y in (
        PARTIAL,
        np.where(LABELED, CLASSES - 1.0, np.nan),
        pd.Series(CLASSES, dtype="Int64").where(LABELED),
    ):
        assert "give the label away" in TableEncoder().fit(frame, y).left_out_["verdict"]
    assert "verdict" in jaxssl.AutoClassifier().fit(frame, PARTIAL).encoder_.left_out_


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_checks():
    results = check_estimator(TableEncoder(), on_fail=None)
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "model",
    [
        jaxssl.AutoClassifier(),
        jaxssl.AutoRegressor(),
        make_pipeline(TableEncoder(), jaxssl.ELMClassifier(n_hidden=20)),
    ],
    ids=["classifier", "regressor", "pipeline"],
)
def test_a_model_takes_a_frame_and_keeps_its_encoder(model, tmp_path):
    model.fit(SMALL, np.where(LABELED, CLASSES, np.nan))
    assert list(model.feature_names_in_) == list(SMALL) and model.score(SMALL, CLASSES) > 0.5
    jaxssl.save(model, tmp_path / "model")
    shuffled = pl.DataFrame(COLUMNS)["color", "site", "mass"]
    np.testing.assert_array_equal(jaxssl.load(tmp_path / "model").predict(shuffled), model.predict(SMALL))


def test_a_matrix_is_not_encoded_and_a_sweep_of_a_frame_equals_the_fit():
    matrix, model = TableEncoder().fit_transform(SMALL), jaxssl.AutoClassifier().fit(SMALL, PARTIAL)
    plain = jaxssl.AutoClassifier().fit(matrix, PARTIAL)
    assert plain.encoder_ is None
    np.testing.assert_array_equal(plain.label_distributions_, model.label_distributions_)
    result = jaxssl.sweep(model, SMALL, CLASSES, jaxssl.Splits(LABELED), progress=False)
    assert result["unlabeled_error"].item() == pytest.approx(
        np.mean((model.transduction_ != CLASSES)[~LABELED])
    )

    numbers, masks = pd.DataFrame(matrix).add_prefix("c"), (np.ones((1, 48), bool), LABELED[None])
    sparse = numbers.astype(pd.SparseDtype(float, 0)).assign(c0=pd.arrays.SparseArray(N))
    tables = (
        matrix,
        sparse,
        numbers.assign(odd=N % 2 == 1),
        numbers.assign(id=N),
        numbers.assign(verdict=LABELED * (CLASSES + 1)),
    )
    assert [needs_encoding(model, table, *masks) for table in tables] == [False, False, False, True, True]


def test_a_table_model_of_format_1_makes_its_old_matrix(tmp_path):
    def record(kind, **fields):
        return {"record": kind, "fields": fields}

    columns = [
        record("CategoryColumn", name="sky", categories={"tuple": ["blue", "gray"]}),
        record("NumberColumn", name="rain", unit="mm", median=3.0),
    ]
    old = record(
        "TableModel", estimator=None, columns={"tuple": columns}, classes=None, widths={"tuple": [3]}
    )
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("jaxssl.json", json.dumps({"format": 1, "model": old}))
    (tmp_path / "new.csv").write_text("rain,sky\n1 mm,Blue\n2 mm,gray\n,red\n")
    jaxssl.save(jaxssl.load(tmp_path / "model"), tmp_path / "again")
    model, table = jaxssl.load(tmp_path / "again"), read_table(tmp_path / "new.csv", ["rain"])
    X = apply_features(table, model.columns, model.encoder, ".", None).X
    assert X.tolist() == [[1, 0, 1], [0, 1, 2], [0, 0, 3]]


def test_amounts_as_they_are_printed_are_numbers():
    assert encode(["1,234", "$12,000.50", "-€7", "15%"]) == {"a": [1234, 12000.5, -7, 15]}


def test_a_new_row_may_spell_a_category_in_another_case():
    encoder = TableEncoder().fit(pd.DataFrame({"a": ["North", "AA", "Aa"] * 2}))
    assert encoder.transform(pd.DataFrame({"a": ["NORTH", "Aa", "aa"]})).tolist() == [
        [0, 0, 1],
        [0, 1, 0],
        [0, 0, 0],
    ]


def test_many_categories_are_kept_if_they_repeat():
    assert len(encode([f"v{n}" for n in [*range(250)] * 3 + [*range(250, 300)]])) == 250


def test_words_that_recur_before_a_number_are_text_but_ids_and_names_are_not():
    first, last = (
        np.resize(["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gil"], 48),
        np.resize(["Li", "Ng", "Oz", "Wu", "Yi", "Xu"], 48),
    )
    frame = pd.DataFrame(
        {
            "payee": [f"{name} {4821 + n}" for n, name in enumerate(last)],
            "invoice": [f"Invoice {n}" for n in N],
            "code": [f"{name}{n}" for n, name in enumerate(last)],
            "name": list(map("{} {}".format, first, last, strict=True)),
        }
    )
    assert TableEncoder(text_model="tfidf").fit(frame).kinds_ == {"payee": "text"}


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        TableEncoder().fit(pl.DataFrame(COLUMNS).lazy())
