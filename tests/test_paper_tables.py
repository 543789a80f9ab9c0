import numpy as np
import pytest
import scipy.stats
import xarray as xr
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading

import jaxssl
from jaxssl import Splits, few_label_splits, select_best, sweep
from jaxssl.sweeps.comparison import collect_errors, comparison_table, holm

X, y = jaxssl.datasets.load("iris")
NESTED = few_label_splits(y, [5, 2], 3, validation=20, test=30)
A, B, C = np.array([[0.3, 0.2, 0.4, 0.25], [0.2, 0.11, 0.28, 0.15], [0.31, 0.18, 0.45, 0.3]])


def made(errors, dims="split", **others):
    variables = {"test_error": errors, "ok": ~np.isnan(errors)} | others
    return xr.Dataset({name: (dims, values) for name, values in variables.items()})


def knn(splits, grid=None):
    return sweep(KNeighborsClassifier(1), X, y, splits, grid)


@pytest.fixture(scope="module")
def result():
    return knn(NESTED, {"n_neighbors": [1, 3]})


def test_draws_are_nested_and_the_largest_are_those_of_a_single_count():
    five, two = NESTED.labeled.reshape(2, 3, -1)
    assert (two <= five).all() and [np.bincount(y[mask]).tolist() for mask in two] == [[2] * 3] * 3
    np.testing.assert_array_equal(five, few_label_splits(y, 5, 3, validation=20, test=30).labeled)
    assert knn(few_label_splits(y, n_labeled=[9], n_splits=2))["ok"].sizes == {"n_labeled": 1, "split": 2}


@pytest.mark.parametrize("counts", [[], [0, 1], [2, 2], [1.5], [[1]], "3", True])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ValueError, match="per_class"):
        few_label_splits(y, counts)


def test_a_count_is_a_dimension_that_is_never_chosen(result, tmp_path):
    alone = knn(Splits(NESTED.labeled[3:], NESTED.validation[3:], NESTED.test[3:]), {"n_neighbors": [1, 3]})
    assert result["ok"].dims == ("per_class", "split", "n_neighbors")
    xr.testing.assert_equal(
        select_best(result, keep=["split"]).sel(per_class=2, drop=True), select_best(alone)
    )
    assert list(jaxssl.best_settings(result)) == ["n_neighbors"]
    for name in "result.nc", "result.csv":
        jaxssl.save_sweep(result, tmp_path / name)
        xr.testing.assert_equal(jaxssl.load_sweep(tmp_path / name), result)
    assert jaxssl.load_sweep(tmp_path / "result.nc").attrs["splits"] == NESTED.digest


def test_a_count_with_nothing_to_choose_by_is_named(result):
    lacking = result.rename(validation_error="loo_error")
    lacking["loo_error"] = lacking["loo_error"].where(lacking["per_class"] > 2)
    with pytest.raises(ValueError, match=r"per_class=\[2\] has no"):
        select_best(lacking)


@pytest.mark.parametrize(
    "model", [LabelSpreading(), jaxssl.SSELMClassifier(n_hidden=20)], ids=["loop", "vmap"]
)
def test_transductive_rows_are_fitted_but_scored_apart(model):
    splits = few_label_splits(y, 3, 1, test=50, transductive=True)
    cell = sweep(model, X, y, splits)
    wrong = model.fit(X, np.where(splits.labeled[0], y, -1)).transduction_ != y
    assert splits.training.all() and splits.unlabeled.sum() == 91
    assert cell["test_error"].item() == pytest.approx(wrong[splits.test[0]].mean())
    assert cell["unlabeled_error"].item() == pytest.approx(wrong[splits.unlabeled[0]].mean())


def test_holm_by_hand():
    p = np.array([[0.01, 0.04, np.nan], [0.03, 0.005, 0.7]])
    np.testing.assert_allclose(holm(p), [[0.04, 0.09, np.nan], [0.09, 0.025, 0.7]])
    np.testing.assert_allclose(holm(np.array([0.6, 0.7])), 1)


def test_the_tests_are_scipys_and_corrected_over_the_whole_table():
    results = {"z": {"c": made(C), "a": made(A), "b": made(B)}, "y": {"a": made(B[:3]), "b": made(A[:3])}}
    numbers = comparison_table(results, "a", format="numbers").dropna()
    p = [scipy.stats.ttest_rel(*pair).pvalue for pair in [(C, A), (B, A), (A[:3], B[:3])]]
    np.testing.assert_allclose(numbers["p"], p)
    np.testing.assert_allclose(numbers["p_holm"], np.multiply(p, [1, 3, 2]))
    np.testing.assert_allclose(numbers["sd"], [100 * each.std(ddof=1) for each in (C, B, A[:3])])
    table = comparison_table(results, "a")
    assert (list(table.index), list(table.columns)) == (["c", "a", "b"], ["z", "y"])
    assert table.loc["b"].tolist() == ["18.5 ± 7.3 ↓", "30.0 ± 10.0 ↑"] and table.loc["c", "y"] == "n/a"


def test_equal_errors_and_single_splits_earn_no_mark():
    assert comparison_table({"a": made(A), "b": made(A + 1e-16)}, "a", format="numbers")["p"]["b"] == 1
    assert comparison_table({"a": made(A[:1]), "b": made(B[:1])}, "a").values.tolist() == [["30.0"], ["20.0"]]


def test_settings_are_chosen_honestly_and_seeds_averaged():
    test, validation = np.array([[[0.2, 0.0], [0.0, 0.4]]]), np.array([[[0.1, 0.2], [0.2, 0.1]]])
    cells = made(test, ("split", "step__random_state", "C"), validation_error=validation)
    assert collect_errors({"a": cells}).item() == pytest.approx(0.3)
    with pytest.raises(ValueError, match=r"'a' on 'set'.*validation rows"):
        collect_errors({"set": {"a": cells.drop_vars("validation_error")}})


def test_a_failure_never_flatters():
    one_seed = made(np.array([B, [0.1, 0.1, np.nan, 0.1]]), ("random_state", "split"))
    results = {"a": made(A), "b": one_seed, "c": made(np.full((4, 2), np.nan), ("split", "C"))}
    assert comparison_table(results, "a")["test error"].tolist()[1:] == ["failed", "failed"]
    assert comparison_table(results, "b", format="numbers")["p"].isna().all()


def test_counts_are_columns_and_test_rows_are_scored_if_there_are_any(result):
    plain = knn(few_label_splits(y, [5, 2], 2))
    assert [collect_errors({"a": each}).name for each in (result, plain)] == ["test_error", "unlabeled_error"]
    assert collect_errors({"a": result}, "unlabeled_error").name == "unlabeled_error"
    results = {"one": {"a": result}, "two": {"a": plain}}
    assert collect_errors(results).dims == ("dataset", "method", "per_class", "split")
    assert "| dataset | method | 5 per class | 2 per class |" in comparison_table(results, format="markdown")
    cell = comparison_table(results, digits=2).loc[("two", "a"), 2]
    assert cell.startswith(f"{100 * plain['unlabeled_error'].sel(per_class=2).mean().item():.2f} ±")


def test_a_regression_is_not_in_percent():
    assert comparison_table({"a": made(A[:3]).assign_attrs(task="regression")}).iloc[0, 0] == "0.300 ± 0.100"


def test_different_splits_are_not_paired(result):
    for other in knn(few_label_splits(y, [5, 2], 3, 1, validation=20, test=30)), result.isel(split=[0, 1]):
        with pytest.raises(ValueError, match="'a' and 'b' were swept on different splits"):
            comparison_table({"a": result, "b": other}, "a")
    apart = comparison_table(
        {"a": result.sel(per_class=2), "b": result.sel(per_class=5)}, "a", format="numbers"
    )
    assert apart["p"].isna().all()


def test_names_stay_text():
    results = {"[1] a_b & 5%": made(A), "x|*y*\n<b>\\{": made(B)}
    latex, markdown = (comparison_table(results, "[1] a_b & 5%", format=f) for f in ("latex", "markdown"))
    assert r"{}[1] a\_b \& 5\% & 28.8 $\pm$ 8.5 \\" in latex and latex.isascii()
    assert r"x\textbar{}*y* \textless{}b\textgreater{}\textbackslash{}\{ &" in latex
    assert r"| x\|\*y\* \<b\>\\{ | 18.5 ± 7.3 ↓ |" in markdown


@pytest.mark.parametrize(
    ("results", "options", "cause"),
    [
        ({}, {}, "results must be a dict"),
        (made(A), {}, "results must be a dict"),
        ({"a": made(A)["test_error"]}, {}, "whole Dataset"),
        ({"a": made(A)}, {"baseline": "b"}, "'b' is not among"),
        ({"a": made(A)}, {"format": "html"}, "format must"),
        ({"a": made(A)}, {"alpha": 5}, "alpha must"),
        ({"a": made(A)}, {"error": "test"}, "no 'test'"),
        ({"a": made(A, validation_error=A * np.nan)}, {"error": "validation_error"}, "NaN everywhere"),
        ({"a": made(A), "b": made(A).expand_dims(per_class=[1])}, {}, "differ in their dimensions"),
    ],
)
def test_bad_input_names_its_cause(results, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        comparison_table(results, **options)


def test_a_count_with_no_leave_one_out_error_leaves_the_other_counts_their_tie_breaker():
    dims = ("per_class", "C")
    errors = {"validation_error": (dims, np.zeros((2, 2))), "loo_error": (dims, [[np.nan] * 2, [0.3, 0.1]])}
    result = xr.Dataset(errors | {"ok": (dims, np.ones((2, 2), bool))}, {"per_class": [1, 3], "C": [1, 10]})
    assert jaxssl.select_best(result)["C"].values.tolist() == [1, 10]
