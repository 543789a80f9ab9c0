"""A sweep's scores and predictions against scikit-learn, and what chooses and tabulates by them."""

import jax.numpy as jnp
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import jaxssl
from jaxssl import plots
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning", "ignore:y_pred contains")
X, CODES = reference.blobs(300, gap=1.5)
X[200:220] = X[220:240]  # so that some probabilities tie
NAMES = np.array(["eel", "cat", "dog"])[np.where(np.arange(300) % 7, CODES, 0)]
SCORES = ["accuracy", "balanced_accuracy", "f1_macro", "log_loss", "roc_auc"]


def parts(splits, split):
    return {"unlabeled": splits.unlabeled[split], "test": splits.test[split]}


def without_copies(splits):
    """A test row that is a copy of a labeled row is not scored, which is tested elsewhere."""
    return jaxssl.Splits(
        splits.labeled, test=splits.test & ((np.arange(300) < 200) | (np.arange(300) >= 240))
    )


@pytest.mark.parametrize(
    ("estimator", "grid", "y"),
    [
        (jaxssl.SSELMClassifier(n_hidden=20), {"C": [1.0, 100.0]}, NAMES),
        (jaxssl.ELMClassifier(n_hidden=20), {"C": [1.0, 100.0]}, NAMES == "eel"),
        (KNeighborsClassifier(), {"n_neighbors": [1, 3]}, NAMES),
        (LogisticRegression(), {"C": [1.0, 100.0]}, CODES + 5),
    ],
    ids=["SS-ELM", "two classes", "ties", "looped"],
)
def test_each_score_equals_scikit_learns_on_the_returned_predictions(estimator, grid, y):
    splits = without_copies(jaxssl.few_label_splits(y, 4, 2, test=0.3))
    result = jaxssl.sweep(estimator, X, y, splits, grid, scoring=SCORES, return_predictions=True)
    assert (
        result["prediction"].dims == ("split", *grid, "row") and result["validation_roc_auc"].isnull().all()
    )
    for split, i in np.ndindex(2, 2):
        cell = result.isel({"split": split, **dict.fromkeys(grid, i)})
        for part, rows in parts(splits, split).items():
            true, predicted, chances = (
                y[rows],
                cell["prediction"].values[rows],
                cell["probability"].values[rows],
            )
            expected = [
                metrics.accuracy_score(true, predicted),
                metrics.balanced_accuracy_score(true, predicted),
                metrics.f1_score(true, predicted, average="macro"),
                metrics.log_loss(true, chances),
                metrics.roc_auc_score(
                    true, chances[:, 1] if chances.shape[1] == 2 else chances, multi_class="ovr"
                ),
            ]
            np.testing.assert_allclose([cell[f"{part}_{name}"] for name in SCORES], expected, rtol=1e-9)
            assert cell[f"{part}_error"] == pytest.approx(1 - expected[0])
    if hasattr(estimator, "n_hidden"):
        training = splits.training[1]
        single = estimator.set_params(C=100.0).fit(
            X[training], np.ma.array(y, mask=~splits.labeled[1])[training]
        )
        np.testing.assert_allclose(cell["probability"], single.predict_proba(X), atol=1e-6)
        assert cell["prediction"].values.tolist() == single.predict(X).tolist()


@pytest.mark.parametrize("estimator", [jaxssl.ELMRegressor(n_hidden=20), LinearRegression()], ids=repr)
def test_the_scores_of_real_targets_equal_scikit_learns(estimator):
    y = np.column_stack([X[:, 0] ** 2, X[:, 1] + 9.5])
    y[::9] = np.nan
    splits = jaxssl.few_label_splits(y, n_labeled=20, n_splits=1)
    scoring = {
        "r2": "r2",
        "mae": "mean_absolute_error",
        "negated": "neg_mean_squared_error",
        "total": lambda y, outputs, mask: (mask[:, None] * (y - outputs) ** 2).sum(),
    }
    result = jaxssl.sweep(estimator, X, y, splits, scoring=scoring, return_predictions=True).isel(split=0)
    rows = splits.unlabeled[0] & ~np.isnan(y[:, 0])
    pair = y[rows], result["prediction"].values[rows]
    squared = metrics.mean_squared_error(*pair)
    expected = [metrics.r2_score(*pair), metrics.mean_absolute_error(*pair), -squared, squared * pair[0].size]
    np.testing.assert_allclose([result[f"unlabeled_{name}"] for name in scoring], expected)
    assert [result[f"unlabeled_{name}"].better for name in scoring] == ["higher", "lower", "higher", "lower"]


@pytest.mark.parametrize(
    "estimator", [jaxssl.ELMClassifier(n_hidden=20), jaxssl.SDA(), LinearSVC()], ids=repr
)
def test_a_class_that_has_no_label_still_counts(estimator):
    labeled = (np.arange(300) < 12) & (NAMES != "cat")
    scoring = ["f1_macro"] + ["roc_auc"] * (not hasattr(estimator, "transform"))
    result = jaxssl.sweep(
        estimator, X, NAMES, jaxssl.Splits(labeled), scoring=scoring, return_predictions=True
    )
    predicted = result["prediction"].values[0]
    assert set(predicted) == {"dog", "eel"}
    expected = metrics.f1_score(NAMES[~labeled], predicted[~labeled], average="macro")
    assert result["unlabeled_f1_macro"].item() == pytest.approx(expected)
    if "roc_auc" in scoring:
        expected = metrics.roc_auc_score(
            NAMES[~labeled], result["probability"][0, ~labeled], multi_class="ovr"
        )
        assert result["unlabeled_roc_auc"].item() == pytest.approx(expected)


def wrong(y, outputs, mask):
    return jnp.mean(outputs.argmax(1) != y, where=mask, dtype=float)


@pytest.fixture(scope="module")
def swept():
    splits = jaxssl.few_label_splits(NAMES, [2, 6], 3, validation=60)
    model, grid = jaxssl.ELMClassifier(n_hidden=20), {"C": [1e-3, 1.0, 1e3]}
    return jaxssl.sweep(
        model, X, NAMES, splits, grid, scoring=["f1_macro", "log_loss", wrong], return_predictions=True
    )


def test_settings_are_chosen_in_each_scores_own_direction(swept, tmp_path):
    np.testing.assert_allclose(swept["unlabeled_wrong"], swept["unlabeled_error"])
    np.testing.assert_allclose(swept["loo_wrong"], swept["loo_error"])
    jaxssl.save_sweep(swept, tmp_path / "sweep.nc")
    loaded = jaxssl.load_sweep(tmp_path / "sweep.nc")
    assert loaded.identical(swept)
    with pytest.raises(ValueError, match="can't hold predictions"):
        jaxssl.save_sweep(swept, tmp_path / "sweep.csv")
    for by, pick in ("validation_f1_macro", "max"), ("loo_log_loss", "min"), ("validation_wrong", "min"):
        np.testing.assert_allclose(
            jaxssl.select_best(loaded, by)[by], getattr(swept[by], pick)("C"), rtol=1e-6
        )
    mean = swept["validation_f1_macro"].mean(["per_class", "split"])
    assert jaxssl.best_settings(swept, "f1_macro") == {"C": mean.idxmax().item()}
    with pytest.raises(ValueError, match="never by the scored rows"):
        jaxssl.select_best(swept, "unlabeled_f1_macro")
    collected = jaxssl.collect_errors({"ELM": swept}, "f1_macro").sel({"method": "ELM"})
    np.testing.assert_array_equal(collected, jaxssl.select_best(swept, "f1_macro")["unlabeled_f1_macro"])


def test_latex_has_the_best_in_bold_a_label_and_mean_ranks():
    def result(value):
        return xr.Dataset(dict.fromkeys(["test_error", "test_f1_macro"], ("split", [value, value])))

    results = {"a": {"X": result(0.1), "Y": result(0.2)}, "b": {"X": result(0.3), "Y": result(0.3)}}
    lower = jaxssl.comparison_table(results, format="latex")
    assert r"X & \textbf{10.0 $\pm$ 0.0} & \textbf{30.0 $\pm$ 0.0} & 1.2 \\" in lower
    assert r"\label{tab:test-error}" in lower and "mean rank" in lower
    higher = jaxssl.comparison_table(results, format="latex", error="f1_macro", label="tab:f1")
    assert r"X & 10.0 $\pm$ 0.0 & \textbf{30.0 $\pm$ 0.0} & 1.8 \\" in higher and r"\label{tab:f1}" in higher


def test_panels_are_in_percent_and_their_one_legend_covers_none(swept):
    matplotlib.use("agg")
    results = {name: {f"method {i}": swept for i in range(7)} for name in "abcde"}
    errors = jaxssl.collect_errors(results, "f1_macro")
    figure = plots.panels(errors)
    figure.canvas.draw()
    (legend,) = figure.legends
    assert figure.get_figwidth() == 7 and [ax.get_title() for ax in figure.axes] == list("abcde")
    box = legend.get_window_extent()
    assert not any(box.overlaps(ax.get_tightbbox()) or ax.get_legend() for ax in figure.axes)
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), 100 * errors[0, 0].mean("split"))


def test_scores_that_cannot_be_taken_are_named():
    splits = jaxssl.few_label_splits(NAMES, 2, 1)
    for estimator, scoring, message in [
        (jaxssl.ELMClassifier(), "r2", "not a score of classes"),
        (jaxssl.Poisson(), "log_loss", "has no predict_proba"),
        (jaxssl.SDA(), "roc_auc", "scored by 1-NN"),
        (jaxssl.SDA(), [lambda y, outputs, mask: 0], "Name it with a dict"),
        (jaxssl.SDA(), metrics.f1_score, "must be a JAX function"),
        (jaxssl.ELMClassifier(n_hidden=20), {"all": lambda y, outputs, mask: mask}, "must return one number"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxssl.sweep(estimator, X, NAMES, splits, scoring=scoring)
    with pytest.raises(TypeError, match="sweep each grid of a list apart"):
        jaxssl.sweep(jaxssl.SDA(), X, NAMES, splits, [{"alpha": [1]}, {"beta": [1]}])


@pytest.mark.parametrize("seed", range(5))
def test_no_group_is_on_both_sides(seed):
    random = np.random.default_rng(seed)
    groups = pd.Series(random.zipf(1.3, 300) % 40).map("patient {}".format)
    y = np.where(random.random(300) < 0.8, CODES, -1)
    splits = jaxssl.few_label_splits(y, 3, 2, seed, validation=0.15, test=0.2, groups=groups)
    sides = [set(groups[mask[0]]) for mask in (splits.training, splits.validation, splits.test)]
    assert all(sides) and sum(map(len, sides)) == groups.nunique()
    assert (splits.labeled.sum(1) == 9).all() and 0.05 < splits.test.mean() < 0.4
    folds = list(
        jaxssl.LabeledKFold(3, random_state=seed).split(pd.DataFrame(X[:200]), y[:200], groups[:200])
    )
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in folds)
    assert sorted(np.concatenate([test for _, test in folds])) == np.flatnonzero(y[:200] >= 0).tolist()


def test_groups_that_cannot_serve_are_named():
    for groups, message in (
        ([0] * 300, "in 1 groups"),
        ([0, 1], "each of 300"),
        ([None] * 300, "has no group"),
    ):
        with pytest.raises(ValueError, match=message):
            jaxssl.few_label_splits(CODES, 3, test=0.2, groups=groups)
