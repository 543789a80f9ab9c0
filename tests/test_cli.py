"""The commands, from their arguments to their files."""

import gc
import os
import re
import shutil
import subprocess
import sys
import warnings

import matplotlib.image
import numpy as np
import openpyxl
import pandas as pd
import platformdirs
import pytest

import jaxssl
from jaxssl.cli import demo, main
from jaxssl.tables.labeling import Answers
from jaxssl.tables.table_model import TableModel


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch, no_cache):
    """Run in an empty folder, and keep the commands' cache and receipts out of the user's folders."""
    monkeypatch.chdir(tmp_path)
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: state / name)
    return tmp_path


@pytest.fixture
def fruit(folder):
    """Two clear clusters, with 12 of 60 rows labeled. Returns every row's true kind."""
    group = np.arange(60) % 2
    values = np.round(np.random.default_rng(0).normal(size=(60, 2)) + 6 * group[:, None], 2)
    kinds = np.array(["=apple", "pear"])[group]
    table = pd.DataFrame(values, columns=["mass", "width"])
    table.insert(0, "id", [f"{row:05d}" for row in range(60)])
    table.assign(kind=np.where(np.arange(60) < 12, kinds, "")).to_csv("fruit.csv", index=False)
    return kinds


@pytest.fixture
def no_fit(fruit, monkeypatch):
    """Stand in for the fit, in tests of what happens around it."""

    def label_table(table, problem, balanced):
        model = TableModel(jaxssl.ELMClassifier(), problem.columns, problem.classes, problem.widths, None)
        return model, Answers({"predicted": [f"class {code}" for code in problem.y]}, "."), ""

    monkeypatch.setattr("jaxssl.cli.label.label_table", label_table)


def run(command):
    return main(command.split())


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_label_then_predict(fruit):
    assert run("label fruit.csv --target kind --output out.csv --save model") == 0
    table, labeled = read("fruit.csv"), read("out.csv")
    assert labeled.drop(columns=["predicted", "confidence", "unfamiliar", "label_next"]).equals(table)
    assert labeled["predicted"].tolist() == fruit.tolist()
    confidence = labeled["confidence"].astype(float)
    assert (confidence[:12] == 1).all() and confidence[12:].between(0.5, 1).all()

    table[["width", "id", "mass"]].rename(columns=str.upper)[::-1].to_csv("new.tsv", sep="\t", index=False)
    assert run("predict model new.tsv --output new.xlsx") == 0
    assert pd.read_excel("new.xlsx")["predicted"].tolist() == fruit[::-1].tolist()


@pytest.mark.slow
@pytest.mark.contract
def test_the_labeling_loop_starts_with_no_labels_and_never_learns_from_its_answers(fruit, folder, capsys):
    read("fruit.csv").assign(kind="").to_csv("0.csv", index=False)
    assert run("label 0.csv --target kind --output 1.csv --save model") == 0
    table = read("1.csv")
    assert list(table)[4:] == ["label_next"] and not (folder / "model").exists()
    assert sorted(pd.read_csv("1.csv")["label_next"].dropna()) == list(range(1, 31))

    table["kind"] = np.where(table["label_next"] != "", fruit, "")
    table.to_csv("1.csv", index=False)
    assert run("label 1.csv --target kind --output 2.csv") == 0
    best = pd.read_csv("2.csv")["label_next_2"].idxmin()
    assert f"Rows to label next: {best + 2}," in capsys.readouterr().out and table["kind"][best] == ""
    assert run("label 2.csv --target kind --output 3.csv --save model --balanced") == 0
    model = jaxssl.load("model")
    assert (list(model.encoder.kinds_), model.estimator.class_weight) == (["mass", "width"], "balanced")


@pytest.mark.filterwarnings("default")
@pytest.mark.slow
@pytest.mark.contract
def test_text_is_learned_from_and_the_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr("jaxssl.frames.text.has_extra", lambda: False)
    kinds = np.resize(["bill", "parcel"], 60)
    messages = [f"Where is my {kind}, number {row}?" for row, kind in enumerate(kinds)]
    pd.DataFrame({"message": messages, "kind": np.where(np.arange(60) < 12, kinds, "")}).to_csv("in.csv")
    assert run("label in.csv --target kind --output out.csv --save model") == 0
    assert re.search(r"warning: Text is read by TF-IDF.*22%.*pip install", capsys.readouterr().err)
    assert run("predict model in.csv --output again.csv") == 0
    assert read("out.csv")["predicted"].tolist() == read("again.csv")["predicted"].tolist() == kinds.tolist()
    assert run("label in.csv --target kind --output out.csv --text-model ./absent") == 1
    assert "text_model" not in capsys.readouterr().err


def test_a_wrong_label_is_kept_and_reported_by_its_row_in_the_file(fruit, folder, capsys):
    table = read("fruit.csv")
    table.loc[4, "kind"] = "pear"
    (folder / "titled.csv").write_text("Harvest\n" + "\n" * 90 + table.to_csv(index=False))
    assert run("label titled.csv --target kind --output out.csv") == 0
    assert read("out.csv", skiprows=91)["predicted"][4] == "pear"
    assert re.search(r"wrong.*\b97\b", capsys.readouterr().out)


def test_a_table_with_no_header(fruit, capsys):
    table = read("fruit.csv").replace("", "?")
    table.to_csv("fruit.data", header=False, index=False)
    assert run("label fruit.data --target 4 --output out.csv --save model") == 0
    assert read("out.csv")["predicted"].tolist() == fruit.tolist()

    table.drop(columns="kind").to_csv("new.data", header=False, index=False)
    assert run("predict model new.data --output new.csv") == 0
    # The label comes from the model, not from this file, so it must not become a formula in it.
    assert read("new.csv")["predicted"].tolist() == ["'=apple", "pear"] * 30
    table.assign(extra=1).to_csv("new.data", header=False, index=False)
    assert run("predict model new.data --output new.csv") == 1
    assert "needs the 4 columns" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.contract
def test_regression(capsys):
    x = np.random.default_rng(0).uniform(0, 3, 40)
    y = 100 + 10 * np.sin(x)
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(40) < 15, y, np.nan)})
    table.to_csv("curve.csv", index=False, sep=";", decimal=",")
    assert run("label curve.csv --target y --regression --output out.csv --save model") == 0
    assert not re.search(r"lam|C=", printed := capsys.readouterr().out)
    assert run("predict model curve.csv --output again.csv") == 0
    for name in ("out.csv", "again.csv"):
        found = pd.read_csv(name, sep=";", decimal=",")
        np.testing.assert_allclose(found["predicted"], y, atol=0.5)
        assert found.eval("predicted_low < predicted < predicted_high")[15:].all()
    assert "Estimated error" in printed and "label_next" in read("out.csv", sep=";")


def test_copies_of_a_row_do_not_flatter_the_error_of_a_regression(capsys):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    x[:15], noise[:15] = np.repeat(x[:5], 3), np.repeat(noise[:5], 3)
    pd.DataFrame({"x": x, "y": np.where(np.arange(40) < 15, noise, np.nan)}).to_csv("noise.csv", index=False)
    assert run("label noise.csv --target y --regression --output out.csv") == 0
    error, baseline = re.search(r"square\): (\S+) .*\n.*would give: (\S+)", capsys.readouterr().out).groups()
    assert float(error) > float(baseline) / 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("label fruit.csv --target kind --output ./fruit.csv", "same file as the table"),
        ("label fruit.csv --target kind --output link.csv", "same file as the table"),
        ("label fruit.csv --target kind --output hard.csv", "same file as the table"),
        ("label fruit.csv --target kind --output out.csv --save link.csv", "same file as the table"),
        ("label fruit.csv --target kind --output out.csv --save out.csv", "same file as the output"),
        ("label fruit.csv --target kind --output out.csv --save absent/model", "does not exist"),
        ("label fruit.csv --target kind --output out.csv --save other.csv", "not a model from jaxssl label"),
        ("label fruit.csv --target kind --output out.csv --save arrays.npz", "not a model from jaxssl label"),
        ("label fruit.csv --target kind --output out.csv --save elm.txt", "not a model from jaxssl label"),
        ("label fruit.csv --target kind --output other.csv", "may hold work"),
        ("label fruit.csv --target kind --output out.csv --encoding utf-32", "--encoding utf-32"),
        ("label fruit.csv --target kind --output out.csv --categories mas", "Did you mean 'mass'"),
        ("label fruit.csv --target kind --output out.json", "Can't write .json"),
        ("label fruit.csv --target kind --ignore mas --output out.csv", "Did you mean 'mass'"),
        ("label fruit.csv --target mass --output out.csv", "--regression"),
        ("label absent.csv --target kind --output out.csv", "absent.csv: No such file"),
        ("predict elm.txt fruit.csv --output elm.txt", "same file as the model"),
        ("predict fruit.csv elm.txt --output out.csv", "not a jaxssl model"),
        ("predict elm.txt fruit.csv --output out.csv", "not a model from jaxssl label"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(no_fit, folder, capsys, command, cause):
    os.symlink("fruit.csv", "link.csv")
    os.link("fruit.csv", "hard.csv")
    jaxssl.save(jaxssl.ELMClassifier(), "elm.txt")
    np.savez("arrays.npz", [1])
    (folder / "other.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("jaxssl: error: ") and cause in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def change(path, row, column, value):
    if path.endswith(".xlsx"):
        book = openpyxl.load_workbook(path)
        book.active.cell(row + 2, column + 1, value)
        return book.save(path)
    table = read(path)
    table.iloc[row, column] = value
    table.to_csv(path, index=False)


@pytest.mark.parametrize(
    ("output", "column"),
    [("out.csv", 3), ("out.csv", 4), ("out.xlsx", 9)],
    ids=["label", "prediction", "note"],
)
def test_what_was_typed_into_the_output_is_not_replaced(no_fit, folder, capsys, output, column):
    command = f"label fruit.csv --target kind --output {output} --save model"
    assert (run(command), run(command)) == (0, 0)
    change("fruit.csv", 0, 3, "pear")
    assert run(command) == 0
    change(output, 30, column, "pear")
    before = (folder / output).read_bytes()
    assert run(command) == 1
    assert "Give another --output" in capsys.readouterr().err
    assert (folder / output).read_bytes() == before


def test_labels_that_live_only_in_an_unchanged_output_are_not_replaced(no_fit):
    first = "label fruit.csv --target kind --output out.csv"
    assert run(first) == 0
    change("out.csv", 30, 3, "pear")
    assert run("label out.csv --target kind --output next.csv") == 0
    os.replace("next.csv", "out.csv")
    assert run(first) == 1
    assert read("out.csv")["kind"][30] == "pear"


def test_a_run_can_be_repeated_with_no_receipt_or_into_an_empty_file(no_fit, folder):
    (folder / "out.csv").touch()
    for _ in range(2):
        assert run("label fruit.csv --target kind --output out.csv") == 0
        shutil.rmtree(platformdirs.user_state_path("jaxssl"), ignore_errors=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_full_disk_names_the_output(no_fit, folder, capsys, output):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        status = run(f"label fruit.csv --target kind --output {output}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    if output == "out.xlsx":
        gc.collect()  # openpyxl leaves a scratch file open, which must not close under a later limit
    assert (status, capsys.readouterr().err) == (1, f"jaxssl: error: {output}: File too large.\n")
    assert os.listdir(folder) == ["fruit.csv"]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("problem", "told"),
    [
        (
            jaxssl.UnreachedRowsWarning("3 rows are out of reach. They are listed in report_.unreached."),
            "warning: 3 rows are out of reach. Label a few",
        ),
        (
            MemoryError(
                "SSELMRegressor(C=0.1) on 9×2 needs about 3.0 GB, and 1.0 GB are free. Lower n_hidden."
            ),
            "error: The fit on 9×2 needs about 3.0 GB, and 1.0 GB are free. Use fewer rows",
        ),
        (ValueError("AutoClassifier() gave NaN. Lower n_hidden."), "error: The fit gave NaN. Look for"),
    ],
)
def test_messages_name_no_python_setting(fruit, monkeypatch, capsys, problem, told):
    def label_table(*arguments):
        if isinstance(problem, Warning):
            warnings.warn(problem, stacklevel=1)
            raise KeyboardInterrupt
        raise problem

    monkeypatch.setattr("jaxssl.cli.label.label_table", label_table)
    run("label fruit.csv --target kind --output out.csv")
    printed = capsys.readouterr().err
    assert told in printed and "_" not in printed


def test_a_usage_error_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["label", "fruit.csv"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "--target, --output" in line


def test_help_imports_nothing_heavy():
    code = "from jaxssl.cli import main; main(['--help'])"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and "predict" in done.stdout
    assert not re.search(r"\| +(jax|numpy|pandas|sklearn)$", done.stderr, re.MULTILINE)


@pytest.mark.slow
def test_the_demo(monkeypatch, capsys):
    load = jaxssl.datasets.load
    monkeypatch.setattr(jaxssl.datasets, "load", lambda name: tuple(part[:300] for part in load(name)))
    monkeypatch.setattr(jaxssl.datasets, "UCI", ("iris",))
    monkeypatch.setattr(demo, "N_SPLITS", 4)
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    for name in ("digits", "iris"):
        baseline, ours = map(float, re.search(rf"{name} +(\S+) ± \S+ +(\S+) ±", printed).groups())
        assert ours < baseline < 25
    assert matplotlib.image.imread("jaxssl-demo.png").std() > 0.1
