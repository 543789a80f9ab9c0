"""The ELM and SS-ELM estimators, against the equations."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import make_moons

from jaxssl import ELMClassifier, ELMRegressor, SSELMClassifier, SSELMRegressor, UnreachedRowsWarning
from tests import reference

X, y = reference.blobs()
PARTIAL = reference.first_labels(y, [2, 4, 6])
W = reference.affinity(X, 4, "heat")
TARGETS = np.column_stack([X[:, 0] + 50, np.sin(X[:, 1])])


@pytest.mark.parametrize("h", [20, 100])
def test_classifier_equals_numpy_on_the_users_graph(h):
    model = SSELMClassifier(n_hidden=h, C=30, lam=0.5).fit(X, PARTIAL, graph=scipy.sparse.csr_array(W))
    H = model.hidden_features(X)
    expected = reference.sselm(H, reference.laplacian(W), *reference.class_system(PARTIAL), 30, 0.5)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-9)
    np.testing.assert_allclose(model.decision_function(X), H @ expected, atol=1e-9)
    np.testing.assert_array_equal(model.transduction_, np.where(PARTIAL < 0, (H @ expected).argmax(1), y))


def test_own_graph_is_that_of_the_standardized_rows():
    model = SSELMClassifier(n_hidden=20)
    given = model.fit(X, PARTIAL, graph=reference.affinity(X / X.std(0), 10, "local")).coef_
    np.testing.assert_allclose(model.fit(X, PARTIAL).coef_, given, atol=1e-8)


@pytest.mark.parametrize("h", [20, 100])
def test_elm_is_ridge_regression_and_sselm_without_its_graph(h):
    plain = ELMClassifier(n_hidden=h, C=3).fit(X, PARTIAL)
    H = plain.hidden_features(X)[PARTIAL >= 0]
    expected = np.linalg.solve(H.T @ H + np.eye(h) / 3, H.T @ np.eye(3)[y[PARTIAL >= 0]])
    np.testing.assert_allclose(plain.coef_, expected, atol=1e-10)
    weighted = ELMClassifier(n_hidden=h, C=3, balanced=True).fit(X, PARTIAL)
    np.testing.assert_allclose(
        SSELMClassifier(n_hidden=h, C=3, lam=0).fit(X, PARTIAL).coef_, weighted.coef_, atol=1e-10
    )


def test_defaults_follow_two_moons_from_two_labels_each():
    moons, sides = make_moons(300, noise=0.05, random_state=1)
    assert (
        np.mean(SSELMClassifier().fit(moons, reference.first_labels(sides, 2)).transduction_ != sides) < 0.03
    )


def test_two_classes_give_the_second_score_less_the_first():
    model = ELMClassifier(n_hidden=20).fit(X, np.minimum(PARTIAL, 1))
    np.testing.assert_allclose(model.decision_function(X), model.hidden_features(X) @ model.coef_ @ [-1, 1])


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_regressor_with_two_outputs_equals_numpy(fit_intercept):
    labeled = PARTIAL >= 0
    model = SSELMRegressor(n_hidden=20, C=30, lam=0.5, fit_intercept=fit_intercept)
    model.fit(X, np.where(labeled[:, None], TARGETS, np.nan), graph=W)
    H, mean = model.hidden_features(X), TARGETS[labeled].mean(0) * fit_intercept
    expected = H @ reference.sselm(H, reference.laplacian(W, False), TARGETS - mean, labeled, 30, 0.5) + mean
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-8)
    np.testing.assert_allclose(model.transduction_, np.where(labeled[:, None], TARGETS, expected), atol=1e-8)
    np.testing.assert_allclose(model.intercept_, mean)


def test_a_small_memory_budget_changes_nothing():
    whole, streamed = (
        SSELMClassifier(n_hidden=20, memory_budget=size).fit(X, PARTIAL) for size in (2**30, 3000)
    )
    np.testing.assert_allclose(streamed.coef_, whole.coef_, atol=1e-8)


def test_a_new_split_seed_lam_or_c_compiles_nothing(compilations):
    for estimator in (SSELMClassifier(n_hidden=20), ELMClassifier(n_hidden=20)):
        estimator.fit(X, PARTIAL).predict(X[:20])
        compilations.clear()
        changes = {"C": 7, "random_state": 5} | ({"lam": np.float32(2)} if hasattr(estimator, "lam") else {})
        estimator.set_params(**changes).fit(X, reference.first_labels(y, 13)).predict(X[:30])
        assert compilations == []
    ELMClassifier(n_hidden=7).fit(X, PARTIAL)
    assert compilations


@pytest.mark.parametrize("h", [10, 100])
def test_batches_add_up_to_one_fit(h):
    classifier, regressor = ELMClassifier(n_hidden=h, C=10), ELMRegressor(n_hidden=h, C=10)
    for rows in np.split(np.argsort(y, kind="stable"), 3):  # each batch holds one class
        classifier.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
        regressor.partial_fit(X[rows], TARGETS[rows])
    for model, Y, mean in (classifier, np.eye(3)[y], 0), (regressor, TARGETS, TARGETS.mean(0)):
        H = model.hidden_features(X)
        np.testing.assert_allclose(
            model.coef_, np.linalg.solve(H.T @ H + np.eye(h) / 10, H.T @ (Y - mean)), atol=1e-8
        )
    np.testing.assert_allclose(regressor.intercept_, TARGETS.mean(0))


def test_batches_are_checked_and_a_refused_one_loses_nothing():
    late = np.column_stack([X[:, :3], np.arange(60) >= 20])
    model = ELMClassifier(n_hidden=10).partial_fit(late[:20], y[:20], classes=[0, 1, 2])
    assert model.model_.scaler.factor[3] > 0
    before = model.coef_
    with pytest.raises(ValueError, match="holds 3"):
        model.partial_fit(X[:20], y[:20] + 1)
    assert model.coef_ is before
    with pytest.raises(ValueError, match="classes must be passed"):
        ELMClassifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="balanced=False"):
        ELMClassifier(balanced=True).partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="all alike"):
        ELMClassifier(n_hidden=10).partial_fit(np.ones((20, 4)), y[:20], classes=[0, 1, 2])


def test_a_batch_of_documents_is_fitted_on_the_features_that_the_model_ends_with():
    counts = np.random.default_rng(0).poisson(0.03, (60, 200))
    model = ELMClassifier(n_hidden=10).partial_fit(counts, y, classes=[0, 1, 2])
    H = model.hidden_features(counts)
    np.testing.assert_allclose(model.coef_, np.linalg.solve(H.T @ H + np.eye(10), H.T @ np.eye(3)[y]))


def test_wide_sparse_rows_stay_sparse(monkeypatch):
    topics = np.arange(60) % 3
    words = np.random.default_rng(0).integers(12, size=(60, 8)) + 20_000 * topics[:, None]
    documents = scipy.sparse.csr_array(
        (np.ones(480), (np.repeat(np.arange(60), 8), words.ravel())), (60, 50_000)
    )
    monkeypatch.delattr(scipy.sparse._compressed._cs_matrix, "toarray")
    monkeypatch.setattr(scipy.sparse._base._spbase, "toarray", None)
    model = SSELMClassifier(n_hidden=20).fit(documents, PARTIAL)
    assert model.score(documents, topics) == 1


def test_rows_that_no_label_reaches_are_counted():
    far, groups = reference.blobs(d=3, gap=100)
    with pytest.warns(UnreachedRowsWarning, match="^20 rows"):
        model = SSELMClassifier(n_hidden=20, n_neighbors=3).fit(
            far, reference.first_labels(groups, [2, 2, 0])
        )
    assert np.isfinite(model.decision_function(far)).all()


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.where(W.max() == W, -0.3, W), "weight -0.3 between rows"),
        (W[:50, :50], "must be 60×60"),
        (W * np.nan, "weight nan"),
    ],
)
def test_a_faulty_graph_is_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        SSELMClassifier().fit(X, PARTIAL, graph=scipy.sparse.csr_array(graph))


def test_hopeless_settings_are_refused():
    with pytest.raises(ValueError, match="ill-conditioned"):
        SSELMClassifier(n_hidden=100, C=1e15).fit(X, PARTIAL)
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*Lower n_hidden"):
        SSELMClassifier(n_hidden=200_000).fit(*reference.blobs(300_000))
