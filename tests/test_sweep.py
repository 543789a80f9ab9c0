"""Sweeps, against single fits."""

import json

import jax
import numpy as np
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

import jaxssl
from jaxssl import Splits, SSELMClassifier, Status, sweep
from tests import reference

X, y = reference.blobs(gap=1.5)
SPLITS = jaxssl.few_label_splits(y, 3, 3, validation=10, test=10)
ESTIMATOR = SSELMClassifier(n_hidden=20)
GRID = {"lam": [0, 0.1, 10], "random_state": [0, 1], "C": [0.1, 100]}


@pytest.fixture(scope="module")
def result():
    return sweep(ESTIMATOR, X, y, SPLITS, GRID)


def single_fit_errors(estimator, splits, split, y=y, **fit):
    rows, regression = splits.training[split], y.dtype == float
    partial = np.where(splits.labeled[split], y, np.nan if regression else -1)
    predicted = estimator.fit(X[rows], partial[rows], **fit).predict(X)
    loss = (predicted - y) ** 2 if regression else predicted != y
    masks = {name: getattr(splits, name) for name in ("unlabeled", "validation", "test")}
    power = 0.5 if regression else 1
    return {
        f"{name}_error": loss[mask[split]].mean() ** power for name, mask in masks.items() if mask is not None
    }


def assert_cells_equal_single_fits(result, estimator, splits, grid, **options):
    for index in np.ndindex(result["ok"].shape):
        settings = {name: values[i] for (name, values), i in zip(grid.items(), index[1:], strict=True)}
        expected = single_fit_errors(clone(estimator).set_params(**settings), splits, index[0], **options)
        assert {name: result[name].values[index] for name in expected} == pytest.approx(expected), settings


def test_each_cell_equals_the_single_fit(result):
    assert result["ok"].dims == ("split", *GRID) and result["ok"].all()
    assert len(np.unique(result["unlabeled_error"])) > 3
    assert_cells_equal_single_fits(result, ESTIMATOR, SPLITS, GRID)


@pytest.mark.parametrize("memory_budget", [1, 20_000])
def test_chunk_size_changes_nothing(result, memory_budget):
    xr.testing.assert_allclose(sweep(ESTIMATOR, X, y, SPLITS, GRID, memory_budget=memory_budget), result)


@pytest.mark.slow
def test_settings_that_change_shapes_are_axes_too():
    grid = {"n_hidden": [20, 100], "weighting": ["binary", "local"], "memory_budget": [3000]}
    assert_cells_equal_single_fits(sweep(ESTIMATOR, X, y, SPLITS, grid), ESTIMATOR, SPLITS, grid)


@pytest.mark.slow
def test_splits_may_differ_in_held_out_rows_and_classes():
    labeled, test = SPLITS.labeled.copy(), SPLITS.test.copy()
    labeled[1, y == 0] = False
    labeled[2, y > 0] = False
    test[0] = SPLITS.validation[0]
    splits, estimator = Splits(labeled, test=test), jaxssl.ELMClassifier(n_hidden=20)
    result = sweep(estimator, X, y, splits)
    assert result["status"].values.tolist() == [Status.OK, Status.OK, Status.REFUSED]
    assert_cells_equal_single_fits(result.isel(split=[0, 1]), estimator, splits, {})


def test_regression_on_the_users_graph_with_leave_one_out():
    targets, W = X[:, 0] + X[:, 1] ** 2 + 30, reference.affinity(X, 4)
    splits, estimator = (
        jaxssl.few_label_splits(targets, n_labeled=8, n_splits=1),
        jaxssl.SSELMRegressor(n_hidden=20),
    )
    result = sweep(estimator, X, targets, splits, {"lam": [0.5]}, graph=W)
    assert_cells_equal_single_fits(result, estimator, splits, {"lam": [0.5]}, y=targets, graph=W)
    misses = []
    for row in np.flatnonzero(splits.labeled[0]):
        partial = np.where(splits.labeled[0] & (np.arange(60) != row), targets, np.nan)
        misses.append(
            estimator.set_params(lam=0.5).fit(X, partial, graph=W).transduction_[row] - targets[row]
        )
    assert result["loo_error"].item() == pytest.approx(np.sqrt(np.mean(np.square(misses))))


def test_hidden_labels_and_held_out_rows_cannot_reach_a_fit(result):
    held_out = ~SPLITS.training[0]
    moved = sweep(ESTIMATOR, X + 50 * held_out[:, None], y, SPLITS, GRID)
    xr.testing.assert_equal(moved["unlabeled_error"], result["unlabeled_error"])
    relabeled = sweep(ESTIMATOR, X, np.where(SPLITS.labeled.any(0), y, (y + 1) % 3), SPLITS, GRID)
    xr.testing.assert_equal(relabeled["loo_residual"], result["loo_residual"])


def test_new_splits_seeds_and_numbers_compile_nothing(result, compilations):
    splits = jaxssl.few_label_splits(y, 3, 3, seed=1, validation=10, test=10)
    sweep(ESTIMATOR, X, y, splits, {"lam": [1, 2, 3], "random_state": range(5, 7), "C": np.array([2.0, 3.0])})
    assert compilations == []


def test_a_failed_cell_is_flagged_and_never_chosen():
    result = sweep(ESTIMATOR, X, y, SPLITS, GRID | {"C": [1e16, 100]})
    assert result["ok"].all(["split", "lam", "random_state"]).values.tolist() == [False, True]
    assert (result["status"].sel(C=1e16) == Status.ILL_CONDITIONED).all()
    assert result["test_error"].sel(C=1e16).isnull().all()
    assert (jaxssl.select_best(result)["C"] == 100).all()
    with pytest.raises(ValueError, match="Every cell failed"):
        jaxssl.best_settings(result.sel(C=[1e16]))


def test_selection_never_looks_at_the_scored_rows(result):
    best = jaxssl.select_best(result)
    np.testing.assert_array_equal(best["validation_error"], result["validation_error"].min(["lam", "C"]))
    scrambled = result.assign(test_error=-result["test_error"], unlabeled_error=-result["unlabeled_error"])
    np.testing.assert_array_equal(jaxssl.select_best(scrambled)["lam"], best["lam"])
    mean = result["loo_residual"].mean(["split", "random_state"])
    assert mean.sel(jaxssl.best_settings(result, "loo_residual")) == mean.min()
    with pytest.raises(ValueError, match="never by the scored rows"):
        jaxssl.select_best(result, "test_error")
    with pytest.raises(ValueError, match="Give the splits validation rows"):
        jaxssl.select_best(result[["test_error", "ok"]])


def test_the_result_says_how_it_was_made(result):
    assert json.loads(result.attrs["settings"])["n_hidden"] == 20
    assert json.loads(result.attrs["versions"])["jax"] == jax.__version__
    assert (result.attrs["estimator"], result.attrs["dtype"]) == ("SSELMClassifier", "float64")
    assert jax.devices()[0].device_kind in result.attrs["device"]


def test_rows_out_of_reach_are_reported():
    far, groups = reference.blobs(d=3, gap=100)
    splits = Splits(reference.first_labels(groups, [2, 2, 0]) >= 0)
    with pytest.warns(jaxssl.UnreachedRowsWarning, match="^20 rows"):
        sweep(SSELMClassifier(n_hidden=20, n_neighbors=3), far, groups, splits)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"lambda": [1]}}, "'lambda', which is not a setting"),
        ({"grid": {"C": [1, -1]}}, "setting C of SSELMClassifier must be a finite number above 0; got -1"),
        ({"grid": {"C": 1.0}}, "'C' must be a list"),
        ({"grid": {"C": []}}, "'C' has no values"),
        ({"X": np.where(X[7, 2] == X, np.nan, X)}, "NaN in row 7, column 2"),
        ({"y": y[:-1]}, "X has 60 rows but y has 59"),
        ({"y": np.where(SPLITS.labeled[1] & ~SPLITS.labeled[0], -1, y)}, "Split 1 labels row"),
        ({"splits": Splits(SPLITS.labeled[:, 1:])}, "cover 59 rows"),
        ({"splits": Splits(np.zeros((1, 60), bool))}, "Split 0 has no labeled row"),
        (
            {"estimator": jaxssl.ELMClassifier(), "grid": {}, "graph": np.ones((60, 60))},
            "ELMClassifier takes no graph",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        sweep(**{"estimator": ESTIMATOR, "X": X, "y": y, "splits": SPLITS, "grid": GRID} | change)


def test_each_step_runs_once_for_each_distinct_value():
    runs = []

    def counted(name, value):
        def note(value):
            runs.append((name, value.item()))
            return value

        return jax.pure_callback(note, value, value, vmap_method="sequential")

    def function(C, k, seed):
        return 10 * counted("factors", 10 * counted("graph", k) + counted("features", seed)) + C

    for memory_budget in (1, 2**20):
        runs.clear()
        solved = jaxssl.grid_map(
            function, {"k": [4, 5], "seed": [6, 7], "C": range(3)}, memory_budget=memory_budget
        )
        assert solved.values.ravel().tolist() == [
            100 * k + 10 * seed + C for k in (4, 5) for seed in (6, 7) for C in range(3)
        ]
        assert len(runs) == len(set(runs)) == 2 + 2 + 4


def test_grid_map_labels_the_results_of_any_function():
    def function(a, b, shift, *, size):
        return {"product": a * b.sum() + shift, "range": a * jax.numpy.arange(size)[-2:]}

    grid = {"a": [1.0, 2.0, 3.0], "size": [2, 5], "b": np.array([[1.0, 1.0], [2.0, 3.0]])}
    result = jaxssl.grid_map(function, grid, shift=0.5, memory_budget=40)
    np.testing.assert_array_equal(result["product"].sel(size=5), np.outer([1, 2, 3], [2, 5]) + 0.5)
    np.testing.assert_array_equal(result["range"].sel(a=3, b=0), [[0, 3], [9, 12]])
    with pytest.raises(TypeError, match="argument"):
        jaxssl.grid_map(function, {"c": [1]})


def test_long_work_shows_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("jaxssl.progress._QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    for progress in (True, False):
        sweep(SVC(), X, y, SPLITS, {"C": range(1, 21)}, progress=progress)
        assert ("/60" in capsys.readouterr().err) == progress


class OwnMethod(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LabelSpreading(gamma=1).fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def test_other_estimators_get_unlabeled_rows_only_if_they_understand_them():
    rows, test = SPLITS.labeled[0], SPLITS.test[0]
    result = sweep(make_pipeline(StandardScaler(), SVC()), X, y, SPLITS, {"svc__C": [1, 10]})
    svm = make_pipeline(StandardScaler(), SVC(C=10)).fit(X[rows], y[rows])
    assert result["test_error"].sel(split=0, svc__C=10) == pytest.approx(1 - svm.score(X[test], y[test]))
    assert_cells_equal_single_fits(sweep(OwnMethod(), X, y, SPLITS), OwnMethod(), SPLITS, {})

    Z = PCA(2).fit(X[SPLITS.training[0]]).transform(X)
    expected = 1 - KNeighborsClassifier(1).fit(Z[rows], y[rows]).score(Z[test], y[test])
    assert sweep(PCA(2), X, y, SPLITS)["test_error"][0] == pytest.approx(expected)
    misses = Ridge().fit(X[rows], X[rows, 0]).predict(X[test]) - X[test, 0]
    assert sweep(Ridge(), X, X[:, 0], SPLITS)["test_error"][0] == pytest.approx(np.sqrt(np.mean(misses**2)))


def test_other_estimators_failures_are_flagged():
    with pytest.warns(UserWarning, match="3 cells failed.*n_neighbors"):
        result = sweep(KNeighborsClassifier(), X, y, SPLITS, {"n_neighbors": [1, 50]})
    assert result["ok"].values.tolist() == [[True, False]] * 3
    with pytest.raises(ValueError, match="n_neighbors"):
        sweep(KNeighborsClassifier(50), X, y, SPLITS)


def test_few_label_splits_are_seeded_balanced_and_disjoint():
    assert all(np.bincount(y[mask]).tolist() == [3, 3, 3] for mask in SPLITS.labeled)
    assert SPLITS.unlabeled.sum(1).tolist() == [31] * 3 and len(np.unique(SPLITS.labeled, axis=0)) == 3
    np.testing.assert_array_equal(
        jaxssl.few_label_splits(y, 3, 3, validation=10, test=1 / 6).labeled, SPLITS.labeled
    )
    assert not jaxssl.few_label_splits(np.where(np.arange(60) < 30, -1, y), 3).labeled[:, :30].any()
    with pytest.raises(ValueError, match="Class 0 has 20 rows"):
        jaxssl.few_label_splits(y, 21)
    with pytest.raises(ValueError, match="is both labeled and test"):
        Splits(SPLITS.labeled, test=SPLITS.labeled)
    with pytest.raises(ValueError, match="boolean mask"):
        Splits([[0, 5, 7]])


def test_grid_search_folds_only_labeled_rows():
    partial = np.array(["a", "b", "c", None], object)[reference.first_labels(y, 4)]
    folds = list(jaxssl.LabeledKFold(4).split(X, partial))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(12))
    assert all(sorted(partial[test]) == ["a", "b", "c"] and len(train) == 57 for train, test in folds)
    pipeline = make_pipeline(StandardScaler(), ESTIMATOR)
    search = GridSearchCV(pipeline, {"sselmclassifier__lam": [0, 1]}, cv=jaxssl.LabeledKFold(4), refit=False)
    scores = [
        clone(pipeline).set_params(sselmclassifier__lam=1).fit(X[a], partial[a]).score(X[b], partial[b])
        for a, b in folds
    ]
    assert search.fit(X, partial).cv_results_["mean_test_score"][1] == pytest.approx(np.mean(scores))


def test_grid_map_prints_once_for_each_cell(capsys):
    def cell(a, b):
        jax.debug.print("{} {}", a, b)
        return a + b

    jaxssl.grid_map(cell, {"a": [1, 2, 3], "b": [10, 20]})
    jax.effects_barrier()
    assert sorted(capsys.readouterr().out.splitlines()) == [f"{a} {b}" for a in (1, 2, 3) for b in (10, 20)]
