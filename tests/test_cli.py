"""The commands, from their arguments to their files."""

import os
import re
import subprocess
import sys

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import jaxssl
from jaxssl.cli import cache, demo, main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Run in an empty folder, and keep the commands' cache setting out of the other tests."""
    monkeypatch.chdir(tmp_path)
    for module in ("cache", "predict", "demo"):
        monkeypatch.setattr(f"jaxssl.cli.{module}.keep_compilations", lambda: None)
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


def run(command):
    return main(command.split())


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_label_then_predict(fruit):
    assert run("label fruit.csv --target kind --output out.csv --save model") == 0
    table, labeled = read("fruit.csv"), read("out.csv")
    assert labeled.drop(columns=["predicted", "confidence"]).equals(table)
    assert labeled["predicted"].tolist() == fruit.tolist()
    confidence = labeled["confidence"].astype(float)
    assert (confidence[:12] == 1).all() and confidence[12:].between(0.5, 1).all()

    table[["width", "id", "mass"]].rename(columns=str.upper)[::-1].to_csv("new.tsv", sep="\t", index=False)
    assert run("predict model new.tsv --output new.xlsx") == 0
    assert pd.read_excel("new.xlsx")["predicted"].tolist() == fruit[::-1].tolist()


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


def test_regression(capsys):
    x = np.random.default_rng(0).uniform(0, 3, 40)
    y = 100 + 10 * np.sin(x)
    table = pd.DataFrame({"x": x, "y": np.where(np.arange(40) < 15, y, np.nan)})
    table.to_csv("curve.csv", index=False, sep=";", decimal=",")
    assert run("label curve.csv --target y --regression --output out.csv --save model") == 0
    assert run("predict model curve.csv --output again.csv") == 0
    for name in ("out.csv", "again.csv"):
        np.testing.assert_allclose(pd.read_csv(name, sep=";", decimal=",")["predicted"], y, atol=0.5)
    assert "each left out in turn" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("label fruit.csv --target kind --output ./fruit.csv", "same file as the table"),
        ("label fruit.csv --target kind --output link.csv", "same file as the table"),
        ("label fruit.csv --target kind --output hard.csv", "same file as the table"),
        ("label fruit.csv --target kind --output out.csv --save link.csv", "same file as the table"),
        ("label fruit.csv --target kind --output out.csv --save out.csv", "same file as the output"),
        ("label fruit.csv --target kind --output out.csv --save absent/model", "does not exist"),
        ("label fruit.csv --target kind --output out.json", "Can't write .json"),
        ("label fruit.csv --target kind --ignore mas --output out.csv", "Did you mean 'mass'"),
        ("label fruit.csv --target mass --output out.csv", "--regression"),
        ("label absent.csv --target kind --output out.csv", "absent.csv: No such file"),
        ("predict elm.txt fruit.csv --output elm.txt", "same file as the model"),
        ("predict fruit.csv elm.txt --output out.csv", "not a jaxssl model"),
        ("predict elm.txt fruit.csv --output out.csv", "not a model from jaxssl label"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(fruit, folder, capsys, command, cause):
    os.symlink("fruit.csv", "link.csv")
    os.link("fruit.csv", "hard.csv")
    jaxssl.save(jaxssl.ELMClassifier(), "elm.txt")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("jaxssl: error: ") and cause in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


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


def test_compilations_are_kept_only_in_a_private_folder(folder, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda name: folder / name)
    settings = {}
    monkeypatch.setattr(cache.jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(type(cache.jax.config), "values", {"jax_compilation_cache_dir": None})
    cache.keep_compilations()
    compiled = folder / "jaxssl" / "compiled"
    assert (settings.pop("jax_compilation_cache_dir"), compiled.stat().st_mode & 0o777) == (
        str(compiled),
        0o700,
    )
    compiled.chmod(0o777)
    cache.keep_compilations()
    assert "jax_compilation_cache_dir" not in settings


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
