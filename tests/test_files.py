"""Models and sweep results survive a file, and bad files get a clear message."""

import io
import json
import pickle
import re
import sys
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxssl
from jaxssl import FileFormatError
from jaxssl.files import registry

X = np.random.default_rng(0).normal(size=(24, 3)) + 3 * (np.arange(24) % 2)[:, None]
y = np.where(np.arange(24) < 8, np.arange(24) % 2, -1)


@pytest.fixture(scope="module")
def model():
    labels = np.array(["no", "yes", None], object)[y]
    estimator = jaxssl.ELMClassifier(n_hidden=8, C=np.float32(2), random_state=np.random.RandomState(0))
    return estimator.fit(pd.DataFrame(X, columns=["a", "b", "é"]), labels)


@pytest.fixture
def path(model, tmp_path):
    jaxssl.save(model, tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    """Apply `change` to a dictionary of the archive's members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def edit(path, old, new):
    def change(members):
        assert old.encode() in members["jaxssl.json"]
        members["jaxssl.json"] = members["jaxssl.json"].replace(old.encode(), new.encode())

    rewrite(path, change)


def test_labels_names_and_settings_come_back(model, path):
    loaded = jaxssl.load(path)
    frame = pd.DataFrame(X, columns=["a", "b", "é"])
    np.testing.assert_array_equal(loaded.decision_function(frame), model.decision_function(frame))
    assert loaded.predict(frame[:2]).tolist() == ["no", "yes"]
    assert (loaded.feature_names_in_.tolist(), type(loaded.C)) == (["a", "b", "é"], np.float32)
    np.testing.assert_equal(loaded.random_state.get_state(), model.random_state.get_state())


def test_the_file_is_plain_arrays_and_json_with_no_module_names(model, path):
    with np.load(path, allow_pickle=False) as archive:
        manifest = archive["jaxssl.json"].decode()
        assert any(np.array_equal(archive[name], model.coef_) for name in archive)
    assert json.loads(manifest)["format"] == 3
    assert "jaxssl." not in manifest


def test_a_file_can_name_only_the_records_that_models_keep():
    named = set()
    for path in (Path(__file__).parent / "saved").glob("*/*"):
        if zipfile.is_zipfile(path):
            named |= set(
                re.findall(
                    r'"(?:record|estimator)": "(\w+)"', zipfile.ZipFile(path).read("jaxssl.json").decode()
                )
            )
    assert named == set(registry._MODULES)
    assert all(registry.known_class(name).__name__ == name for name in named)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    class Mine(jaxssl.ELMClassifier):
        pass

    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"ELMClassifier\.activation, a ufunc"):
        jaxssl.save(jaxssl.ELMClassifier(activation=np.tanh), path)
    with pytest.raises(TypeError, match="Can't save Mine"):
        jaxssl.save(Mine(), path)
    with pytest.raises(TypeError, match="model comes first"):
        jaxssl.save(path, Mine())
    assert path.read_bytes() == before


def test_a_newer_file_says_so(path):
    edit(path, '"format": 3', '"format": 4')
    with pytest.raises(FileFormatError, match=r"newer jaxssl, in format 4.*Upgrade"):
        jaxssl.load(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"ELMClassifier"', '"tabnanny.NannyNag"', "no class 'tabnanny.NannyNag'"),
        ('"classes_"', '"predict"', "no fitted attribute 'predict'"),
        ('"n_hidden"', '"n_layers"', "n_layers"),
        ('"record"', '"call"', "unknown entry"),
    ],
)
def test_a_file_can_name_only_our_classes_and_their_state(path, old, new, cause):
    edit(path, old, new)
    with pytest.raises(FileFormatError, match=cause):
        jaxssl.load(path)
    assert "tabnanny" not in sys.modules


def test_pickles_are_refused(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    rewrite(path, lambda members: members.update({"array_0.npy": pickled.getvalue()}))
    with pytest.raises(FileFormatError, match="allow_pickle"):
        jaxssl.load(path)
    path.write_bytes(pickle.dumps({}))
    with pytest.raises(FileFormatError, match="not a jaxssl model"):
        jaxssl.load(path)


@pytest.mark.parametrize("member", ["jaxssl.json", "array_0.npy"])
def test_a_model_that_unpacks_past_the_limit_is_refused(path, member):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents + b" " * 17 * 10**6 * (name == member))
    with pytest.raises(FileFormatError, match=r"unpacks to 17 MB\. The limit is"):
        jaxssl.load(path)


def test_damage_is_refused_or_harmless(model, path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in random.integers(len(whole), size=40):
        path.write_bytes(whole[:place])
        with pytest.raises(FileFormatError, match="damaged"):
            jaxssl.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(*map(jax.tree.leaves, (jaxssl.load(path).model_, model.model_)))
        except FileFormatError as error:
            assert "damaged" in str(error)


@pytest.fixture
def result():
    axes = {
        "split": [0, 1],
        "C": [10.0, 1 / 3],
        "random_state": [2**32 - 1, 0],
        "standardize": [True, False],
        "note": ["None", "=é", "'=1"],
    }
    errors = np.random.default_rng(0).random([len(values) for values in axes.values()])
    ok = errors > 0.1
    variables = {
        "loo_error": (list(axes), np.where(ok, errors, np.nan)),
        "ok": (list(axes), ok),
        "status": (list(axes), 5 * ~ok, {"flag_values": [0, 5]}),
    }
    return xr.Dataset(variables, axes, {"settings": '{"name": "é"}'})


def test_netcdf_keeps_everything(result, tmp_path):
    for original in (result, jaxssl.select_best(result)):
        jaxssl.save_sweep(original, tmp_path / "result.nc")
        loaded = jaxssl.load_sweep(tmp_path / "result.nc")
        xr.testing.assert_identical(loaded, original)
        assert all(loaded[name].dtype == original[name].dtype for name in original.variables)


def test_csv_keeps_every_cell_and_no_formula(result, tmp_path):
    jaxssl.save_sweep(result, tmp_path / "result.csv")
    xr.testing.assert_equal(jaxssl.load_sweep(tmp_path / "result.csv"), result)
    assert ",=" not in (tmp_path / "result.csv").read_text(encoding="utf-8")
    jaxssl.save_sweep(best := jaxssl.select_best(result), tmp_path / "best.csv")
    xr.testing.assert_equal(jaxssl.load_sweep(tmp_path / "best.csv"), best.reset_coords())


DERIVED = {
    "methods": lambda result: xr.concat([result, result], pd.Index(["ELM", "é"], name="method")),
    "a mean": lambda result: result.mean("split"),
    "more splits": lambda result: xr.concat([result, result], "split"),
    "renamed": lambda result: result[["loo_error"]].rename(loo_error="percent") * 100,
    "one number": lambda result: result.mean(),
    "numbers as text": lambda result: result.assign_coords(note=["007", "1", "2.50"]),
}


@pytest.mark.parametrize("name", ["result.nc", "result.csv"])
@pytest.mark.parametrize("derived", DERIVED)
def test_a_result_made_from_others_loads(result, tmp_path, derived, name):
    jaxssl.save_sweep(result := DERIVED[derived](result), tmp_path / name)
    xr.testing.assert_equal(jaxssl.load_sweep(tmp_path / name), result)


@pytest.mark.parametrize("name", ["result.nc", "result.csv"])
def test_settings_come_back_as_given(tmp_path, name):
    given = ["auto", 1e-5, None, (10, 10), "None", True, 2, {1: 100}, "", "-x", "'a'", -np.inf, [1], "a\nb"]
    labels = np.fromiter([*given, (np.int64(3),), np.tanh], object)
    jaxssl.save_sweep(xr.Dataset({"ok": ("gamma", np.ones(16, bool))}, {"gamma": labels}), tmp_path / name)
    loaded = jaxssl.load_sweep(tmp_path / name)["gamma"].values.tolist()
    assert repr(loaded) == repr([*given, (3,), str(np.tanh)])


def test_derived_results_in_format_1_load(tmp_path):
    method = "method", ["a", "None"], {"jaxssl_dtype": "StringDType(na_object=nan)"}
    xr.Dataset(coords={"method": method}, attrs={"jaxssl_format": 1}).to_netcdf(
        tmp_path / "old.nc", engine="scipy"
    )
    (tmp_path / "old.csv").write_text("method,test_error,ok\na,0.25,1.0\nNone,0.5,0.5\n")
    for name in ("old.nc", "old.csv"):
        assert jaxssl.load_sweep(tmp_path / name)["method"].values.tolist() == ["a", "None"]


@pytest.mark.parametrize("name", ["result.nc", "result.csv"])
def test_a_cut_result_is_refused(result, tmp_path, name):
    path = tmp_path / name
    jaxssl.save_sweep(result, path)
    path.write_bytes(path.read_bytes()[:-70])
    with pytest.raises(FileFormatError, match="damaged"):
        jaxssl.load_sweep(path)


def test_a_newer_or_misnamed_result(result, tmp_path):
    xr.Dataset(attrs={"jaxssl_format": 3}).to_netcdf(tmp_path / "new.nc", engine="scipy")
    with pytest.raises(FileFormatError, match="newer jaxssl"):
        jaxssl.load_sweep(tmp_path / "new.nc")
    with pytest.raises(ValueError, match=r"\.nc or \.csv"):
        jaxssl.save_sweep(result, tmp_path / "result.xlsx")
