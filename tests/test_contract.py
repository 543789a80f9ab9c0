"""What every estimator owes its users, held for each one that the package exports.

Nearly all tests share one shape of data, so each estimator compiles about once.
"""

import functools
import subprocess
import sys
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import is_classifier, is_regressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import get_tags

import jaxssl
from jaxssl.estimators import resources
from jaxssl.estimators.base import Estimator
from tests import reference

EXPORTED = [getattr(jaxssl, name) for name in jaxssl.__all__]
ESTIMATORS = [
    kind
    for kind in EXPORTED
    if isinstance(kind, type) and issubclass(kind, Estimator) and hasattr(kind, "method")
]
CLASSES = [kind for kind in ESTIMATORS if get_tags(kind()).target_tags.required and not is_regressor(kind())]
CLASSIFIERS = [kind for kind in ESTIMATORS if is_classifier(kind())]
CORE = [jaxssl.SSELMClassifier, jaxssl.RS3ML]

X, y = reference.blobs(48)
X = np.round(20 * X + 100)  # whole numbers that fit in uint8
PARTIAL = reference.first_labels(y, [3, 4, 4])
SMALL = {"n_hidden": 20, "n_clusters": 3, "n_heads": 1}

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")


def each(kinds, quick=ESTIMATORS):
    def marks(kind):
        # A group runs in one process, which then compiles its estimator only once.
        later = [] if kind in quick else [pytest.mark.slow, pytest.mark.contract]
        return [pytest.mark.xdist_group(kind.__name__), *later]

    return pytest.mark.parametrize("kind", [pytest.param(kind, marks=marks(kind)) for kind in kinds])


def make(kind):
    return kind(**{name: value for name, value in SMALL.items() if hasattr(kind, name)})


def fit(kind, X=X, partial=PARTIAL):
    estimator = make(kind)
    return estimator.fit(X, np.where(partial < 0, np.nan, partial) if is_regressor(estimator) else partial)


def outputs(model, X=X):
    """What a model says of rows, in a form that a rotation or a scale of an embedding leaves alone."""
    if hasattr(model, "transform"):
        distances = pdist(model.transform(X))
        return distances / (distances.mean() or 1)
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@functools.cache
def usual(kind):
    return fit(kind)


def assert_as_usual(kind, found, tolerance=1e-5):
    np.testing.assert_allclose(found, outputs(usual(kind)), atol=tolerance)


def test_all_named_methods_are_covered():
    assert len(ESTIMATORS) >= 16 and jaxssl.AutoClassifier in CLASSIFIERS and jaxssl.RS3ML in CLASSES


@each(ESTIMATORS)
def test_fitting_twice_saving_and_loading_change_nothing(kind, tmp_path):
    np.testing.assert_array_equal(outputs(fit(kind)), outputs(usual(kind)))
    jaxssl.save(usual(kind), tmp_path / "model")
    with jax.enable_x64():
        np.testing.assert_array_equal(outputs(jaxssl.load(tmp_path / "model")), outputs(usual(kind)))
    assert not jax.config.jax_enable_x64


@each(ESTIMATORS)
def test_row_order_origin_and_scale_change_nothing(kind):
    random = np.random.default_rng(0)
    for scale in (1e-150, 3.7, 1e150):
        order, moved = random.permutation(len(X)), scale * (X + random.normal(0, 1e4, 4))
        assert_as_usual(kind, outputs(fit(kind, moved[order], PARTIAL[order]), moved), 1e-3)


@each(ESTIMATORS)
def test_one_columns_units_do_not_matter(kind):
    changed = X * [1, 1e6, 1, 1]
    model = fit(kind, changed)
    if kind is jaxssl.AutoClassifier:  # it weighs the columns as they are, too
        assert model.score(changed, y) == pytest.approx(usual(kind).score(X, y), abs=0.07)
    else:
        assert_as_usual(kind, outputs(model, changed), 1e-3)


@each(ESTIMATORS, quick=CORE)
def test_every_container_gives_the_same_answer(kind):
    frozen = X.copy()
    frozen.flags.writeable = False
    frame = pd.DataFrame(X, columns=list("abcd"))
    for table in (frame, X.tolist(), X.astype(np.uint8), X.astype(np.float32), frozen, np.asfortranarray(X)):
        assert_as_usual(kind, outputs(fit(kind, table), table))
    sparse = scipy.sparse.coo_matrix(X)
    assert_as_usual(kind, outputs(usual(kind), sparse))
    assert_as_usual(kind, outputs(fit(kind, sparse), sparse))


@each(ESTIMATORS)
@pytest.mark.filterwarnings("ignore")
def test_degenerate_geometry_gives_finite_outputs(kind):
    constant, collinear = X * [1, 1, 1, 0] + 0.1, X[:, :1] * [1, 2, 3, -1]
    outlier = np.where(np.arange(48)[:, None] == 30, 1e9, X)
    for table in (constant, collinear, outlier, X[y]):
        assert np.isfinite(outputs(fit(kind, table), table)).all()


@each(CLASSES)
def test_classes_of_one_three_and_ten_labels(kind):
    assert np.isfinite(outputs(fit(kind, X, reference.first_labels(y, [1, 3, 10])))).all()


@each(CLASSES)
def test_every_way_to_mark_unlabeled_rows(kind):
    names = np.array(["cat", "dog", "eel"], object)[y]
    markers = np.resize(np.array([None, np.nan, pd.NA, "", -1], object), 48)
    forms = [
        np.where(PARTIAL < 0, markers, names),
        np.array(np.where(PARTIAL < 0, -1, names).tolist()),
        np.where(PARTIAL < 0, np.nan, names).tolist(),
        pd.Series(names, dtype="string").mask(PARTIAL < 0),
        pd.Series(names, dtype="category").mask(PARTIAL < 0),
    ]
    for form in forms:
        model = make(kind).fit(X, form)
        assert model.classes_.tolist() == ["cat", "dog", "eel"]
        assert_as_usual(kind, outputs(model))
    if is_classifier(model):
        assert model.predict(X).tolist() == model.classes_[usual(kind).predict(X)].tolist()
    for form in (
        np.where(PARTIAL < 0, np.nan, y),
        np.where(PARTIAL < 0, None, y),
        pd.Series(y, dtype="Int64").mask(PARTIAL < 0),
    ):
        assert make(kind).fit(X, form).classes_.tolist() == [0, 1, 2]


@each(CLASSES)
def test_labels_that_cannot_be_learned_from_are_named(kind):
    for labels, message in [
        (np.where(y == 0, 1, -1), "-1 marks unlabeled rows: to use it as a class"),
        (np.full(48, -1), "No row of y is labeled"),
        (y[:-1], "X has 48 rows but y has 47"),
        (y + 0.5, "continuous"),
        (np.where(y == 0, "cat", y.astype(object)), "mixes text"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(kind).fit(X, labels)


@each(CLASSIFIERS)
def test_score_counts_labeled_rows_only(kind):
    model = usual(kind)
    assert model.score(X, np.where(y == 0, -1, model.predict(X))) == 1.0
    with pytest.raises(ValueError, match="No row of y is labeled"):
        model.score(X, np.full(48, -1))


@each(ESTIMATORS)
def test_bad_input_is_named_and_leaves_the_model_whole(kind):
    model = fit(kind)
    frame = pd.DataFrame(X, columns=["age", "size", "cost", "rank"])
    frame.loc[5, "cost"] = np.inf
    holed = np.where(np.arange(192).reshape(48, 4) == 29, np.nan, X)
    raw = [(frame.assign(size="big"), "not numbers: .'size'"), (holed, "NaN in row 7, column 1")]
    for table, message in [
        (frame, "infinity in row 5, column 'cost'"),
        *([] if get_tags(model).input_tags.allow_nan else raw),
        (scipy.sparse.csr_array(holed), "NaN in row 7, column 1"),
        (X[:0], "0 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table, y)
    with pytest.raises(ValueError, match="X has 3 features"):
        outputs(model, X[:, :3])
    for name, value in model.get_params().items():
        with pytest.raises(ValueError, match=f"setting {name} "):
            model.set_params(**{name: -1}).fit(X, y)
        model.set_params(**{name: value})
    assert_as_usual(kind, outputs(model), 0)


@each(ESTIMATORS, quick=CORE)
def test_a_sweep_cell_equals_the_fit_that_never_saw_the_hidden_labels(kind):
    model, labeled = usual(kind), PARTIAL >= 0
    if hasattr(model, "transform"):
        embedding = model.transform(X)
        predicted = KNeighborsClassifier(1).fit(embedding[labeled], y[labeled]).predict(embedding)
    else:
        predicted = getattr(model, "transduction_", model.predict(X))
    # Wrong hidden labels must change the score alone.
    hidden = np.where(labeled | (np.arange(48) % 4 > 0), y, (y + 1) % 3)
    loss = (predicted - hidden) ** 2 if is_regressor(model) else predicted != hidden
    expected = loss[~labeled].mean() ** (0.5 if is_regressor(model) else 1)
    result = jaxssl.sweep(make(kind), X, hidden, jaxssl.Splits(labeled), progress=False)
    assert result["ok"].item() and result["unlabeled_error"].item() == pytest.approx(expected)


@each(ESTIMATORS, quick=CORE)
def test_a_large_table_needs_no_array_of_pairs_or_is_refused_early(kind, monkeypatch):
    def plan_only(needed, *advice):
        resources.require_memory(needed, *advice)
        raise StopIteration(needed)

    monkeypatch.setattr("jaxssl.estimators.base.require_memory", plan_only)
    monkeypatch.setattr("jaxssl.estimators.resources.free_memory", lambda: 8e9)
    large, labels = np.random.default_rng(0).normal(size=(65_000, 20)), np.arange(65_000) % 5.0
    labels[5000:] = np.nan
    if kind is jaxssl.S3ML:
        with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
            kind().fit(large, labels)
    else:
        with pytest.raises(StopIteration) as planned:
            kind().fit(large, labels)
        assert planned.value.value < 65_000**2  # under one byte for each pair


@each([kind for kind in CLASSES if hasattr(kind, "transform")])
def test_a_learned_metric_obeys_the_axioms_and_is_its_embeddings(kind):
    """The distance comes from the learned matrix, whose quadratic form could be negative or lopsided."""
    model, points = usual(kind), np.random.default_rng(0).normal(100, 40, size=(48, 4))
    if hasattr(model, "get_mahalanobis_matrix"):
        M, gaps = model.get_mahalanobis_matrix(), points[:, None] - points
        np.testing.assert_allclose(M, M.T, atol=1e-12 * M.max())
        squared = np.einsum("ija,ab,ijb->ij", gaps, M, gaps)
    else:
        scaler, landmarks, width, weights = model.model_[:4]
        k = np.exp(-cdist((points - scaler.center) * scaler.factor, landmarks, "sqeuclidean") / width**2)
        squared = (((k[:, None] - k) @ weights) ** 2).sum(2)
    assert squared.min() >= 0 and squared.max() > 0
    D = np.sqrt(squared)
    assert (D[:, None] <= D[:, :, None] + D[None] + 1e-9).all()
    np.testing.assert_allclose(squareform(pdist(model.transform(points))), D, rtol=1e-6, atol=1e-6)


def test_a_model_loads_in_a_new_process_with_the_other_precision(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        jaxssl.save(usual(jaxssl.SSELMClassifier), tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    script = """
import sys, jax, jaxssl
jaxssl.solve_sselm, jaxssl.solve_rs3ml, jaxssl.nearest_neighbors
assert not {"sklearn", "pandas", "xarray", "matplotlib", "faiss"} & set(sys.modules)
assert not jax.config.jax_enable_x64
jax.config.update("jax_enable_x64", True)
import numpy as np
np.save("scores.npy", jaxssl.load("model").decision_function(np.load("X.npy")))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_as_usual(jaxssl.SSELMClassifier, np.load(tmp_path / "scores.npy"), 1e-12)
