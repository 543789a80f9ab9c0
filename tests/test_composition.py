"""Graph methods on a learned metric, graphs as data, and features and Laplacians of the user's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

import jaxssl
from jaxssl import RS3ML, SDA, AutoClassifier, SSELMClassifier
from jaxssl.methods.auto.graph import self_train
from jaxssl.sweeps import mapped
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::jaxssl.UnreachedRowsWarning")
X, y = reference.blobs(48, gap=1.0)
PARTIAL = reference.first_labels(y, 4)


@pytest.mark.parametrize(
    "model", [SSELMClassifier(n_hidden=20, C=10, lam=1), jaxssl.LapSVM(), jaxssl.Poisson()]
)
@pytest.mark.slow
@pytest.mark.contract
def test_a_metric_gives_the_graph_of_its_embedding(model):
    W = kneighbors_graph(RS3ML().fit_transform(X, PARTIAL), 10)
    expected = clone(model).fit(X, PARTIAL, graph=W.maximum(W.T)).decision_function(X)
    composed = clone(model).set_params(metric=RS3ML(), weighting="binary")
    np.testing.assert_allclose(
        composed.fit(scipy.sparse.csr_array(X), PARTIAL).decision_function(X), expected, atol=1e-6
    )
    with pytest.raises(ValueError, match="either a metric or a graph"):
        composed.fit(X, PARTIAL, graph=W)


@pytest.mark.parametrize("axis", [{"metric__lam2": [0.003, 0.1]}, {"metric": [None, SDA()]}])
@pytest.mark.slow
def test_a_sweep_over_metrics_equals_single_fits_and_has_no_leave_one_out_error(axis, tmp_path):
    model, splits = SSELMClassifier(n_hidden=20, metric=RS3ML()), jaxssl.few_label_splits(y, 4, 2)
    grid = axis | {"lam": [0.1, 100.0]}
    result = jaxssl.sweep(model, X, y, splits, grid)
    for split, *point in np.ndindex(2, 2, 2):
        single = clone(model).set_params(**{name: grid[name][i] for name, i in zip(grid, point, strict=True)})
        labeled = splits.labeled[split]
        wrong = single.fit(X, np.where(labeled, y, -1)).transduction_ != y
        assert result["unlabeled_error"][split, *point] == pytest.approx(wrong[~labeled].mean())
    assert "loo_error" not in result or result["loo_error"].isnull().mean(
        ["split", "lam"]
    ).values.tolist() == [0, 1]
    with pytest.raises(ValueError, match="Give the splits validation rows"):
        jaxssl.select_best(result)
    jaxssl.save_sweep(result, tmp_path / "sweep.nc")
    assert (None in jaxssl.load_sweep(tmp_path / "sweep.nc")[next(iter(axis))].values.tolist()) == (
        "metric" in axis
    )
    jaxssl.save(single, tmp_path / "model")
    np.testing.assert_array_equal(jaxssl.load(tmp_path / "model").predict_proba(X), single.predict_proba(X))


def test_a_sweep_factorizes_once_for_each_metric_and_split(monkeypatch):
    planned = []
    monkeypatch.setattr(mapped, "_fill", lambda job, cells, grid, *_: planned.append(grid))
    grid = {"metric__lam2": [0.003, 0.1], "lam": [0.1, 100.0], "C": [1.0, 10.0]}
    with pytest.raises(KeyError):  # no cell was filled
        jaxssl.sweep(
            SSELMClassifier(n_hidden=20, metric=RS3ML()), X, y, jaxssl.few_label_splits(y, 4, 2), grid
        )
    axes = {call.params.get("name"): step.axes for step in planned[0]._steps for call in step.jaxpr.eqns}
    assert (
        axes["factorize"] == axes["solve_rs3ml"] == {"split", "metric__lam2"} and not axes["hidden_features"]
    )


def communities(n=180):
    """Features that are mostly noise, and edges that mostly stay within a class."""
    random, classes = np.random.default_rng(0), np.arange(n) % 3
    W = np.triu(random.random((n, n)) < np.where(classes[:, None] == classes, 0.12, 0.005), 1)
    return (
        random.normal(size=(n, 12)) + 0.8 * np.eye(3, 12)[classes],
        classes,
        scipy.sparse.csr_array(1.0 * (W | W.T)),
    )


def test_propagation_reaches_personalized_pagerank(x64):
    rows, _, W = communities(30)
    A = W.toarray() + np.eye(30)
    A /= np.sqrt(np.outer(A.sum(1), A.sum(1)))
    found = jaxssl.propagate(rows, jaxssl.SparseMatrix.from_scipy(7 * W), restart=0.3, steps=80)
    np.testing.assert_allclose(found, 0.3 * np.linalg.solve(np.eye(30) - 0.7 * A, rows), atol=1e-9)


@pytest.mark.slow
@pytest.mark.contract
def test_a_graph_is_used_if_it_helps_and_not_if_it_is_noise():
    rows, classes, W = communities()
    partial, shuffle = reference.first_labels(classes, 12), np.random.default_rng(1).permutation(180)

    def error(model, rows, graph=None):
        return np.mean(model.fit(rows, partial, graph=graph).transduction_ != classes, where=partial < 0)

    auto, model = AutoClassifier(), SSELMClassifier(n_hidden=20)
    assert error(auto, rows) > 0.3 > 0.1 > error(auto, rows, W)
    np.testing.assert_array_equal(auto.predict(rows)[partial < 0], auto.transduction_[partial < 0])
    easy = rows + 3 * np.eye(3, 12)[classes]
    assert error(auto, easy, W[shuffle][:, shuffle]) < error(auto, easy) + 0.03
    assert error(model, rows, W) < 0.15 and model.propagated_


@pytest.mark.slow
@pytest.mark.contract
def test_rows_with_no_edges_are_answered_by_their_features_and_counted_in_the_estimate():
    rows, classes, W = communities()
    partial, linked = reference.first_labels(classes, 12), np.arange(180) < 120
    alone = AutoClassifier().fit(rows, partial)
    with pytest.warns(jaxssl.UnreachedRowsWarning):
        model = AutoClassifier().fit(rows, partial, graph=W * np.outer(linked, linked))
    np.testing.assert_allclose(model.label_distributions_[120:], alone.label_distributions_[120:], atol=1e-9)
    assert set(range(120, 180)) <= set(model.report_.unreached)
    low, high = model.report_.interval
    assert low < np.mean(model.transduction_ != classes, where=partial < 0) < high


def test_features_that_are_all_alike_leave_the_say_to_the_graph():
    rows, classes, W = communities()
    model = AutoClassifier().fit(np.ones_like(rows), reference.first_labels(classes, 12), graph=W)
    assert np.mean(model.transduction_ != classes) < 0.1 and model.report_.error < 0.2


def test_the_functions_refuse_a_graph_that_is_not_one():
    rows, _, W = communities(30)
    for bad, cause in (scipy.sparse.triu(W), "symmetric"), (-W, "negative"):
        with pytest.raises(ValueError, match=cause):
            jaxssl.propagate(rows, jaxssl.SparseMatrix.from_scipy(bad))
    with pytest.raises(ValueError, match="row 3, but"):
        jaxssl.edge_graph(np.array([1, 2]), np.array([2, 3]), np.ones(2), 3)
    no_edges = jaxssl.edge_graph(np.zeros(0, int), np.zeros(0, int), np.zeros(0), 30)
    np.testing.assert_allclose(jaxssl.propagate(rows, no_edges), rows, atol=1e-5)


@pytest.mark.parametrize("curved", [False, True])
def test_self_training_mends_noisy_answers_and_leaves_curved_classes_alone(x64, curved):
    random = np.random.default_rng(0)
    Z = random.normal(size=(400, 4))
    truth = np.hypot(*Z.T[:2]) > 1.2 if curved else Z[:, 0] > 0
    Z[:, 0] += (not curved) * (2 * truth - 1)
    first = scipy.special.expit(2 * (2 * truth - 1) + 1.5 * random.normal(size=400))
    no_edges = jaxssl.SparseMatrix.from_scipy(scipy.sparse.eye_array(400))
    chances = self_train(np.column_stack([1 - first, first, 0 * first]), 1.0, Z, no_edges, None)
    before, after = np.mean((first > 0.5) != truth), np.mean(chances.argmax(1) != truth)
    assert after == pytest.approx(before, abs=0.005) if curved else after < before / 2
    np.testing.assert_allclose(chances[:, :2].sum(1), 1, atol=1e-6)


@pytest.mark.slow
def test_a_graph_alone_is_enough_also_in_a_sweep():
    _, classes, W = communities()
    partial = reference.first_labels(classes, 3)
    error = np.mean(AutoClassifier().fit(None, partial, graph=W).transduction_ != classes, where=partial < 0)
    result = jaxssl.sweep(AutoClassifier(), None, classes, jaxssl.Splits(partial >= 0), graph=W)
    assert result["unlabeled_error"].item() == pytest.approx(error) and error < 0.1


def test_any_function_is_an_activation_and_the_broad_layer_is_the_papers(x64):
    layer = jaxssl.random_layer(jax.random.key(0), X, n_hidden=20, activation=jnp.sin)
    np.testing.assert_allclose(
        jaxssl.hidden_features(layer, X), np.sin(X @ np.asarray(layer.weights) + layer.bias)
    )

    wide = np.random.default_rng(0).normal(size=(48, 6))
    H = np.asarray(
        jaxssl.hidden_features(
            jaxssl.random_layer(jax.random.key(0), wide, n_hidden=20, activation="broad"), wide
        )
    )
    nodes, sums = H[:, :4] - H[:, :4].mean(0), np.arctanh(H[:, 4:]) - np.arctanh(H[:, 4:]).mean(0)
    np.testing.assert_allclose(np.linalg.lstsq(wide - wide.mean(0), nodes)[1], 0, atol=1e-12)
    Q, misfit = np.linalg.lstsq(nodes, sums)[:2]
    np.testing.assert_allclose(Q @ Q.T + misfit.sum(), 4 * np.eye(4), atol=1e-6)


def test_own_features_and_a_dense_laplacian_give_the_textbook_solution(x64):
    def squares(Z):
        return jnp.hstack([Z, Z**2])

    W = kneighbors_graph(X, 5).toarray()
    L, Z, weights = np.diag((W + W.T).sum(1)) - W - W.T, (X - X.mean(0)) / X.std(0), (PARTIAL >= 0) * 2 / 4
    H = np.hstack([Z, Z**2])
    expected = np.linalg.solve(
        np.eye(8) + H.T * weights @ H + 0.1 * H.T @ L @ L @ H, H.T * weights @ np.eye(3)[y]
    )
    labels = jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3)
    np.testing.assert_allclose(
        jaxssl.solve_sselm(H, L, labels, 2.0, 0.1, laplacian_power=2).coef, expected, atol=1e-9
    )
    model = SSELMClassifier(
        feature_map=squares, C=2, lam=0.1, normalize_laplacian=False, laplacian_power=2, memory_budget=6000
    )
    np.testing.assert_allclose(
        model.fit(X, PARTIAL, graph=W + W.T).decision_function(X), H @ expected, atol=1e-9
    )


def test_useless_features_do_not_spoil_a_good_graph_and_equal_ones_are_no_copies():
    rows, classes, W = communities()
    noise, partial = rows[:, 3:6], reference.first_labels(classes, 5)
    assert np.mean(AutoClassifier().fit(noise, partial, graph=W).transduction_ != classes) < 0.05
    splits = jaxssl.Splits(partial >= 0, test=np.arange(180) >= 100, transductive=True)
    assert jaxssl.sweep(jaxssl.Poisson(), 0 * noise, classes, splits, graph=W)["test_error"] < 0.1


def test_a_metric_that_has_learned_noise_gives_no_confidence():
    noise, labels = np.random.default_rng(0).normal(size=(48, 4)), reference.first_labels(y, 4)
    model = SSELMClassifier(n_hidden=20, metric=RS3ML()).fit(noise, labels)
    plain = SSELMClassifier(n_hidden=20, C=1e4).fit(noise, labels)
    np.testing.assert_array_equal(model.held_out_.outputs, plain.held_out_.outputs)
    assert model.lam_ == 100 and model.predict_proba(noise)[labels < 0].max(1).mean() < 0.55
