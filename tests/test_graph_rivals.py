"""Poisson learning, GCN, GAT and LDS against their equations, in NumPy and SciPy."""

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import jaxssl
from jaxssl.methods import networks
from tests import reference

X, y = reference.blobs(36, gap=2.0)
X = (X - X.mean(0)) / X.std(0)
PARTIAL = reference.first_labels(y, [2, 3, 4])
LABELED, Y = PARTIAL >= 0, reference.class_system(PARTIAL)[0]
W = reference.affinity(X, 5, "local")
WORDS = np.random.default_rng(0).poisson(0.04 + 0.1 * (np.arange(120) % 3 == y[:, None])) * 1.0
NEW = np.random.default_rng(1).normal(size=(8, 4))


def poisson(W, Y, leak=0.01, power=1):
    source, degree = Y - Y.sum(1, keepdims=True) * Y.sum(0) / Y.sum(), W.sum(1, keepdims=True)
    inverse = np.linalg.pinv(reference.laplacian(W) + leak * np.eye(len(W)), 1e-10)
    return np.linalg.matrix_power(inverse, power) @ (source / degree**0.5) / degree**0.5


@pytest.mark.parametrize(("leak", "power"), [(0.01, 1), (0, 1), (0.01, 2)])
def test_poisson_solves_its_equation(leak, power):
    model = jaxssl.Poisson(leak=leak, n_neighbors=5, laplacian_power=power).fit(X, PARTIAL)
    np.testing.assert_allclose(model.decision_function(X), poisson(W, Y, leak, power), atol=1e-6)
    np.testing.assert_array_equal(model.predict(X)[~LABELED], model.transduction_[~LABELED])


def test_poisson_solves_each_part_of_a_graph_by_itself():
    """The parts have several classes, one class, and no label."""
    part = np.select([np.arange(36) >= 30, y == 0], [2, 1])
    graph = np.exp(-cdist(X, X)) * (part[:, None] == part) * (1 - np.eye(36))
    with pytest.warns(jaxssl.UnreachedRowsWarning):
        scores = jaxssl.Poisson().fit(X, PARTIAL, graph=graph).decision_function(X)
    mixed = part == 0
    np.testing.assert_allclose(scores[mixed], poisson(graph[mixed][:, mixed], Y[mixed]), atol=1e-6)
    means = Y.T @ X / Y.sum(0)[:, None]
    nearest = cdist(X[part == 2], means, "seuclidean", V=X.var(0)).argmin(1)
    assert (scores[part == 1] == [1, 0, 0]).all() and (scores[part == 2] == np.eye(3)[nearest]).all()


def test_a_new_row_is_answered_by_its_five_nearest():
    distances = cdist(NEW, X)
    weights = (distances <= np.sort(distances)[:, 4:5]) / distances
    expected = weights @ poisson(W, Y) / weights.sum(1, keepdims=True)
    model = jaxssl.Poisson(n_neighbors=5).fit(X, PARTIAL)
    np.testing.assert_allclose(model.decision_function(NEW), expected, atol=1e-6)


def test_gcn_takes_adams_steps_on_its_loss(x64):
    """It shares only the random draws with the library. The gradient is by finite differences."""
    labels, graph = jaxssl.class_labels(y, LABELED, n_classes=3), scipy.sparse.csr_array(W)
    key, rows = jax.random.key(0), jaxssl.SparseMatrix.from_scipy(scipy.sparse.csr_array(WORDS))
    model = jaxssl.fit_gcn(key, rows, labels, graph=rows.from_scipy(graph), n_hidden=2, n_steps=3)
    assert model.scaler.unit_rows and isinstance(model.rows, jaxssl.SparseMatrix)
    Z, seeds = reference.dense(model.rows), jax.random.bits(key, (4,), np.uint32)
    Z, ranks = Z / Z.sum(1, keepdims=True), networks.as_nodes(model.rows, model.scaler.unit_rows, None).ranks
    A = np.eye(36) - reference.laplacian(W + np.eye(36))

    def draws(*counters, columns):
        return np.asarray(
            jax.jit(networks._uniform)(*counters[:-1], counters[-1][:, None], np.arange(columns))
        )

    def logits(w, kept=(1, 1)):
        hidden = np.maximum(A @ (kept[0] * Z) @ w[:240].reshape(120, 2), 0)
        return A @ (kept[1] * hidden) @ w[240:].reshape(2, 3)

    def loss(w, kept):
        return -(Y * log_softmax(logits(w, kept), 1)).sum() / Y.sum() + 5e-4 / 2 * w[:240] @ w[:240]

    shapes = (seeds[0], 120, 2), (seeds[1], 2, 3)
    w = np.hstack(
        [(2.0 * draws(s, np.arange(a), columns=b) - 1).ravel() * (6 / (a + b)) ** 0.5 for s, a, b in shapes]
    ).astype(float)
    mean = square = 0
    for t in 1, 2, 3:
        kept = [2 * (draws(seeds[i], t - 1, ranks, columns=width) >= 0.5) for i, width in [(2, 120), (3, 2)]]
        assert kept[0].mean() == pytest.approx(1, abs=0.05)
        slope = np.array([loss(w + h, kept) - loss(w - h, kept) for h in 1e-6 * np.eye(246)]) / 2e-6
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        w -= 0.01 * mean / (1 - 0.9**t) / ((square / (1 - 0.999**t)) ** 0.5 + 1e-8)
    np.testing.assert_allclose(model.fitted, softmax(logits(w), 1), atol=1e-7)


def test_gat_is_dense_attention_over_each_rows_edges_and_itself(x64):
    """It takes no step, so the network has its first weights. Their training is GCN's."""
    labels, key = jaxssl.class_labels(y, LABELED, n_classes=3), jax.random.key(0)
    graph = jaxssl.SparseMatrix.from_scipy(scipy.sparse.csr_array(W))
    model = jaxssl.fit_gat(key, X, labels, graph=graph, n_hidden=5, n_heads=2, n_steps=0)
    seeds, shapes = jax.random.bits(key, (8,), np.uint32), [(4, 10), (4, 5), (10, 3), (2, 3)]
    W0, a0, W1, a1 = (np.asarray(networks.glorot(seeds[i], *shape, float)) for i, shape in enumerate(shapes))

    def head(F, own, other):
        e = (F @ own)[:, None] + F @ other
        shares = (W + np.eye(36)) * np.exp(np.maximum(e, 0.2 * e))
        return shares / shares.sum(1, keepdims=True) @ F

    hidden = np.hstack([head(X / 2 @ W0[:, 5 * k : 5 * k + 5], a0[k], a0[2 + k]) for k in range(2)])
    hidden = np.where(hidden > 0, hidden, np.expm1(hidden))
    np.testing.assert_allclose(model.fitted, softmax(head(hidden @ W1, *a1), 1), atol=1e-10)


@pytest.mark.slow
@pytest.mark.contract
def test_the_dropout_of_words_depends_on_neither_order_nor_storage_nor_padding(x64):
    def fit(rows, order, mask=None):
        labels = jaxssl.class_labels(np.resize(y, len(rows))[order], order < 9, n_classes=3)
        graph = scipy.sparse.csr_array(np.pad(W, (0, len(rows) - 36), constant_values=1)[order][:, order])
        graph = jaxssl.SparseMatrix.from_scipy(graph)
        return jaxssl.fit_gcn(jax.random.key(0), rows, labels, graph=graph, mask=mask, n_steps=30)

    order = np.random.default_rng(0).permutation(40)
    padded = scipy.sparse.csr_array(np.vstack([WORDS, WORDS[:4]])[order])
    model = fit(jaxssl.SparseMatrix.from_scipy(padded), order, order < 36)
    np.testing.assert_allclose(model(WORDS), fit(WORDS, np.arange(36)).fitted, atol=1e-8)


def test_lds_is_a_tsvm_on_the_classical_scaling_of_path_distances(x64):
    labels = jaxssl.class_labels(y, LABELED, n_classes=3)
    model = jaxssl.fit_lds(X, labels, rho=4.0, n_neighbors=4)
    lengths = cdist(X, X)
    edges = np.expm1(4 * lengths / 2)  # four standardized columns have the radius two
    walks = shortest_path(edges * (lengths <= np.sort(lengths)[:, 4:5]))
    costs = (walks[:, :, None] + edges).min(1)
    order = cdist(model.landmarks.points, X).argmin(1)
    np.testing.assert_allclose(model.landmarks.costs, costs[order][:, order], rtol=1e-6)

    squared, centering = np.log1p(costs) ** 2, np.eye(36) - 1 / 36
    values, axes = np.linalg.eigh(-centering @ (squared + squared.T) @ centering)
    values, axes = np.maximum(values[::-1], 0), axes[:, ::-1]
    count = np.argmax((values < values[0] / 10) & (np.cumsum(values) > 0.9 * values.sum()))
    H = squared @ axes[:, :count] / values[:count] ** 0.5
    H = (H - H.mean(0)) / H.var(0).sum() ** 0.5
    planes = jaxssl.solve_tsvm(H, labels, 1.0)
    np.testing.assert_allclose(model.fitted, H @ planes.coef + planes.intercept, atol=1e-3)
    np.testing.assert_allclose(model(X), model.fitted, atol=1e-5)


def test_lds_separates_two_spirals_from_few_landmarks_and_one_label_each():
    angle, side = np.linspace(2, 11, 400), np.arange(400) % 2
    spirals = np.c_[np.cos(angle), np.sin(angle)] * (angle * (2 * side - 1))[:, None]
    partial = np.where(np.isin(np.arange(400), [200, 201]), side, -1)
    model = jaxssl.LDS(rho=60, C=10, n_landmarks=100, n_neighbors=6).fit(spirals, partial)
    assert (model.transduction_ == side).all() and model.score(1.01 * spirals, side) > 0.95
