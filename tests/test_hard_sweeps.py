"""Two rules for any estimator, ours or a stranger's.

A sweep's cell equals the single fit on the user's own X and y, and no held-out figure has seen its own label.
"""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pytest
from jax.tree_util import Partial
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC

import jaxssl
from jaxssl import Splits, sweep
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs(gap=1.5)
LABELED = np.arange(60) < 12
NAMES = np.array(["cat", "dog", "eel"], object)[y]
HOLED = np.where(np.arange(240).reshape(60, 4) % 17 == 0, np.nan, X)
FRAME = pd.DataFrame(X, columns=list("abcd"), index=np.arange(60)[::-1]).assign(
    side=np.where(X[:, 0] > 0, "l", "r")
)
TEXTS = [" ".join(f"w{i}{value > 0.5}" for i, value in enumerate(row)) for row in X]


class Contrary(jaxssl.SSELMClassifier):
    def predict(self, X):
        return (super().predict(X) + 1) % 3


class OneColumn:
    def fit(self, X, y=None):
        return super().fit(np.asarray(X) * [1, 0, 0, 0], y)


class Narrow(OneColumn, jaxssl.ELMClassifier):
    pass


class Muted(jaxssl.ELMClassifier):
    def _outputs(self, X):
        return super()._outputs(X) * [1, 1, 0]


BY_NAME = ColumnTransformer([("side", OneHotEncoder(), ["side"]), ("some", "passthrough", ["b", "c"])])
# Each case: the estimator, X, y, and whether it learns from unlabeled rows.
CASES = {
    "predict overridden": (Contrary(n_hidden=20), X, y, True),
    "fit overridden by a mixin": (Narrow(n_hidden=20), X, y, True),
    "a private method overridden": (Muted(n_hidden=20), X, y, True),
    "self-training that leaves rows out": (
        SelfTrainingClassifier(LogisticRegression(), threshold=0.99),
        X,
        y,
        True,
    ),
    "the same on text labels": (SelfTrainingClassifier(LogisticRegression(), threshold=0.99), X, NAMES, True),
    "weights by number": (SVC(class_weight={10: 100}), X, 10 * y, False),
    "weights by text": (LogisticRegression(class_weight={"eel": 50}), X, NAMES, False),
    "weights by truth": (SVC(class_weight={True: 100}), X, y == 0, False),
    "gaps": (make_pipeline(SimpleImputer(), LogisticRegression()), HOLED, y, False),
    "gaps, and one of ours": (
        make_pipeline(SimpleImputer(), jaxssl.ELMClassifier(n_hidden=20)),
        HOLED,
        NAMES,
        True,
    ),
    "columns by name": (make_pipeline(BY_NAME, LogisticRegression()), FRAME, y, False),
    "a list of texts": (make_pipeline(CountVectorizer(), LogisticRegression()), TEXTS, NAMES, False),
}


@pytest.mark.parametrize(("estimator", "table", "labels", "semi"), CASES.values(), ids=CASES)
def test_a_cell_equals_the_single_fit(estimator, table, labels, semi):
    single = clone(estimator).fit(
        *(table, np.where(LABELED, labels, -1)) if semi else (table[:12], labels[:12])
    )
    expected = np.mean(single.predict(table)[12:] != labels[12:])
    assert sweep(estimator, table, labels, Splits(LABELED))["unlabeled_error"].item() == pytest.approx(
        expected
    )


def test_labels_that_a_stranger_cannot_take_beside_minus_one_are_numbered():
    expected = np.mean(LabelSpreading(gamma=1).fit(X, np.where(LABELED, y, -1)).transduction_[12:] != y[12:])
    for labels in NAMES, np.ma.array(y - 1):
        assert sweep(LabelSpreading(gamma=1), X, labels, Splits(LABELED))["unlabeled_error"] == pytest.approx(
            expected
        )


def test_each_step_of_a_pipelines_grid_gets_the_rows_that_it_understands():
    steps = [LabelSpreading(gamma=1), LogisticRegression()]
    alone = [sweep(make_pipeline(step), X, y, Splits(LABELED))["unlabeled_error"].item() for step in steps]
    for step in steps:
        result = sweep(Pipeline([("last", step)]), X, y, Splits(LABELED), {"last": steps})["unlabeled_error"]
        np.testing.assert_allclose(result.values[0], alone)


def test_a_method_of_the_users_is_swept_as_it_is_fitted():
    """This one reads the labels' padding, has a `path` of its own, and gives a flat output."""

    def fit_offset(X, labels, *, path=False):
        return Partial(lambda offset, X: offset + X[:, 0], X[labels.rows, 1].mean() + path)

    class Offset(jaxssl.Regressor):
        method = fit_offset

    masks, targets = np.arange(60) < np.array([[5], [11], [12]]), X[:, 0] + 1
    misses = [
        (Offset().fit(X, np.where(mask, targets, np.nan)).predict(X) - targets)[~mask] for mask in masks
    ]
    expected = [np.sqrt(np.mean(each**2)) for each in misses]
    np.testing.assert_allclose(sweep(Offset(), X, targets, Splits(masks))["unlabeled_error"], expected)

    class OneScore(jaxssl.Classifier):
        method = fit_offset

    for work in lambda: OneScore().fit(X, y).predict(X), lambda: sweep(OneScore(), X, y, Splits(LABELED)):
        with pytest.raises(ValueError, match="a column for each of 3"):
            work()


def test_a_precomputed_kernel_loses_its_columns_with_its_rows():
    results = [
        sweep(SVC(kernel=kernel), table, y, Splits(LABELED))
        for kernel, table in (("linear", X), ("precomputed", X @ X.T))
    ]
    assert results[0]["unlabeled_error"] == results[1]["unlabeled_error"]


def test_leaving_one_out_needs_a_classmate():
    def result(*counts):
        masks = np.array([reference.first_labels(y, each) >= 0 for each in counts])
        return sweep(jaxssl.ELMClassifier(n_hidden=20), X, y, Splits(masks), {"C": [1e-4, 1.0]})

    for counts in [1], [[1, 1, 9]], [4, 1]:
        for choose in jaxssl.select_best, jaxssl.best_settings:
            with pytest.raises(ValueError, match="two different labeled rows"):
                choose(result(*counts))
    # The lone label is left out of the count, so the errors are tenths.
    errors = result([1, 5, 5])["loo_error"].values
    np.testing.assert_allclose(errors, errors.round(1))


@pytest.mark.parametrize(
    ("kind", "copies", "noise"),
    [(jaxssl.ELMClassifier, 2, 0), (jaxssl.SSELMClassifier, 3, 0), (jaxssl.LapRLS, 2, 1e-6)],
)
@pytest.mark.slow
@pytest.mark.contract
def test_no_held_out_error_sees_a_copy_of_its_row(kind, copies, noise):
    """The labels are random, so only a leak can beat chance."""
    random = np.random.default_rng(0)
    rows = np.repeat(random.normal(size=(120 // copies, 8)), copies, 0) + noise * random.normal(size=(120, 8))
    labels, first = np.repeat(random.integers(2, size=120 // copies), copies), np.arange(120) < 60
    estimator = kind(C=1e6, **({} if kind is jaxssl.LapRLS else {"n_hidden": 100}))
    assert sweep(estimator, rows, labels, Splits(first))["loo_error"] > 0.25

    once = np.arange(120) % copies == 0
    held_out = sweep(estimator, rows, labels, Splits(first & once, validation=first & ~once, test=~first))
    assert held_out["validation_error"].isnull() and held_out["test_error"] > 0.25
    for table in rows, pd.DataFrame(rows.round(3)).assign(note="text"):
        for train, test in jaxssl.LabeledKFold(3).split(table, np.where(first, labels, -1)):
            assert not set(train // copies) & set(test // copies)


def fit_on_label_graph(key, X, labels, *, path=False, leave_one_out=False):
    """SS-ELM on a graph that joins each label to the next if they are classmates."""
    alike = (labels.classes[:-3] == labels.classes[3:]) * labels.present[3:] * 100.0
    graph = jaxssl.edge_graph(labels.rows[:-3], labels.rows[3:], alike, len(X))
    return jaxssl.fit_sselm(key, X, labels, graph=graph, n_hidden=20, path=path, leave_one_out=leave_one_out)


def fit_in_learned_metric(key, X, labels, *, path=False, leave_one_out=False):
    relevance = abs(labels.targets.T @ X[labels.rows]).sum(0)
    model = jaxssl.fit_elm(
        key, X * relevance, labels, n_hidden=20, standardize=False, path=path, leave_one_out=leave_one_out
    )
    return model._replace(
        scaler=jaxssl.Scaler(model.scaler.center / relevance, model.scaler.factor * relevance)
    )


class Wrapped(NamedTuple):
    means: jax.Array
    inner: jaxssl.ELMModel
    left_out: jax.Array

    def __call__(self, X):
        return self.inner(X @ self.means.T)


def fit_on_class_means(key, X, labels, *, path=False, leave_one_out=False):
    means = labels.targets.T @ X[labels.rows]
    inner = jaxssl.fit_elm(key, X @ means.T, labels, n_hidden=20, path=path, leave_one_out=leave_one_out)
    return Wrapped(means, inner, inner.left_out)


@pytest.mark.parametrize("function", [fit_on_label_graph, fit_in_learned_metric, fit_on_class_means])
@pytest.mark.slow
def test_what_was_learned_from_the_labels_allows_no_leave_one_out_error(function):
    class Leaky(jaxssl.Classifier):
        method = function

    result = sweep(Leaky(), X, y, Splits(LABELED))
    assert "loo_error" not in result
    assert result["unlabeled_error"] == pytest.approx(
        np.mean(Leaky().fit(X, np.where(LABELED, y, -1)).predict(X)[12:] != y[12:])
    )


def test_best_settings_are_the_values_as_given():
    splits = jaxssl.few_label_splits(y, 4, 2, validation=15)
    for estimator, grid in [
        (SVC(), {"gamma": ["auto", 1e-5], "class_weight": [{0: 9}, None], "C": [0.5, 2]}),
        (RandomForestClassifier(3), {"max_depth": [None, 1], "min_samples_leaf": [0.4, 2]}),
    ]:
        result = sweep(estimator, X, y, splits, grid)
        for place in 0, 1:
            best = jaxssl.best_settings(result.isel({name: [place] for name in grid}))
            assert repr(best) == repr({name: values[place] for name, values in grid.items()})


class Pair(NamedTuple):
    first: jax.Array
    rest: dict


def test_grid_map_takes_keys_and_pytrees_and_returns_any_pytree():
    keys = jax.random.split(jax.random.key(0), 2)
    draws = np.array([jax.random.uniform(key) for key in keys])
    grid = {"key": keys, "shift": [{"by": 1.0}, {"by": 2.0}]}
    draw, shifted = jaxssl.grid_map(
        lambda key, shift: (jax.random.uniform(key), jax.random.uniform(key) + shift["by"]), grid
    )
    np.testing.assert_allclose(draw, np.outer(draws, [1, 1]))
    np.testing.assert_allclose(shifted, draws[:, None] + [1, 2], rtol=1e-6)
    nested = jaxssl.grid_map(lambda a: Pair(a, {"twice": [2 * a, None], "same": 7}), {"a": [1.0, 2.0, 3.0]})
    assert nested.rest["twice"][0].sel(a=3) == 6 and nested.rest["same"].values.tolist() == [7] * 3
