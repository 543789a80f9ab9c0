"""Files written by earlier releases still open and give the same answers."""

import json

import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr

import jaxssl
from jaxssl.cli import main
from jaxssl.files.archive import FORMAT_VERSION
from tests.write_saved_files import CLASSES, SAVED, X, estimator_classes, outputs

FOLDERS = sorted(SAVED.iterdir())
LATEST = SAVED / f"format{FORMAT_VERSION}"


def expected_outputs(path):
    return json.loads((path.parent / "outputs.json").read_text())[path.stem]


def test_every_estimator_has_a_file():
    assert {path.stem for path in LATEST.glob("*.npz")} >= {each.__name__ for each in estimator_classes()}


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.npz")), ids=lambda path: path.stem)
def test_a_model_predicts_as_it_did_and_can_be_saved_again(path, tmp_path):
    jaxssl.save(jaxssl.load(path), tmp_path / "again")
    model, expected = jaxssl.load(tmp_path / "again"), expected_outputs(path)
    # GCN had no predict_proba in format 2.
    found = model.decision_function(X[-4:]) if path.match("format2/GCN.npz") else outputs(model)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_an_optimizer_is_left_out_and_missed_only_by_another_fit(tmp_path):
    path = LATEST / "RS3ML.npz"
    with pytest.warns(UserWarning, match=r"RS3ML\.optimizer is code"):
        jaxssl.save(jaxssl.load(path).set_params(optimizer=optax.adam(0.1)), tmp_path / "model")
    model = jaxssl.load(tmp_path / "model")
    np.testing.assert_allclose(outputs(model), expected_outputs(path), atol=1e-8)
    with pytest.raises(ValueError, match="set it again with set_params"):
        model.fit(X, CLASSES)


@pytest.mark.parametrize(
    "model", sorted(SAVED.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_table_model(model, tmp_path, no_cache, capsys):
    table, answers = ("table", "labeled") if model.stem == "table" else ("notes", model.stem)
    output, expected = tmp_path / "out.csv", pd.read_csv(model.with_name(f"{answers}.csv"))
    status = main(["predict", str(model), str(model.with_name(f"{table}.csv")), f"--output={output}"])
    if "Can't fetch the text model" in capsys.readouterr().err:
        pytest.skip("the text model can't be downloaded here")
    assert status == 0 and pd.read_csv(output)["predicted"].equals(expected["predicted"])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_sweep_results(folder):
    result = jaxssl.load_sweep(folder / "sweep.nc")
    assert (dict(result["ok"].sizes), result.attrs["estimator"]) == ({"split": 2, "C": 2}, "ELMClassifier")
    xr.testing.assert_equal(jaxssl.load_sweep(folder / "sweep.csv"), result)
