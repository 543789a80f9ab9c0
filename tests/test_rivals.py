"""LapRLS, LapSVM, TSVM and US-ELM against their stated objectives, solved without the library."""

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.svm import LinearSVC

import jaxssl

N = 60
Y = np.arange(N) % 3
X = np.random.default_rng(0).normal(size=(N, 4)) + 2 * np.eye(4)[Y]
X = (X - X.mean(0)) / X.std(0)
LABELED = np.arange(N) < 14
PARTIAL = np.where(LABELED, Y, -1)
WEIGHTS = LABELED / np.bincount(Y[LABELED])[Y]
SIGNS = 2 * np.eye(3)[Y] - 1
W = kneighbors_graph(X, 5).toarray()
L = laplacian(np.maximum(W, W.T), normed=True)
K = rbf_kernel(X, gamma=1 / X.shape[1])
ROOT = np.linalg.cholesky(K)
GRAPH = {"n_neighbors": 5, "weighting": "binary"}


def minimize(objective, start):
    options = {"gtol": 1e-10, "ftol": 1e-16, "maxiter": 10**5, "maxfun": 10**5}
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)


def test_laprls_equals_the_representer_solution_on_old_and_new_rows():
    C, lam, new = 30.0, 2.0, X + 0.3
    dual = np.linalg.solve(
        np.eye(N) + (np.diag(C * WEIGHTS) + lam * L) @ K, C * WEIGHTS[:, None] * np.eye(3)[Y]
    )
    model = jaxssl.LapRLS(C=C, lam=lam, **GRAPH).fit(X, PARTIAL)
    np.testing.assert_allclose(model.decision_function(X), K @ dual, atol=1e-7)
    np.testing.assert_allclose(model.decision_function(new), rbf_kernel(new, X, gamma=0.25) @ dual, atol=1e-7)


@pytest.mark.parametrize("n_landmarks", [N, 8], ids=["more features than labels", "fewer"])
@pytest.mark.parametrize(("C", "lam"), [(0.1, 1.0), (100.0, 0.1), (1e4, 1.0)])
def test_lapsvm_reaches_scipys_optimum(n_landmarks, C, lam):
    model = jaxssl.LapSVM(C=C, lam=lam, n_landmarks=n_landmarks, **GRAPH).fit(X, PARTIAL)
    landmarks = model.model_.landmarks
    H = (
        rbf_kernel(X, landmarks, gamma=0.25)
        @ np.linalg.inv(np.linalg.cholesky(rbf_kernel(landmarks, gamma=0.25))).T
    )
    penalty = np.eye(n_landmarks) + lam * H.T @ L @ H
    for y, scores in zip(SIGNS.T, model.decision_function(X).T, strict=True):

        def objective(beta, y=y):
            slack = np.maximum(1 - y * (H @ beta), 0)
            pull = C * WEIGHTS * slack
            return (beta @ penalty @ beta + pull @ slack) / 2, penalty @ beta - H.T @ (y * pull)

        np.testing.assert_allclose(scores, H @ minimize(objective, np.zeros(n_landmarks)).x, atol=1e-5)


def test_lapsvm_without_its_graph_is_scikit_learns_svm():
    scores = jaxssl.LapSVM(C=100, lam=0, n_landmarks=N, **GRAPH).fit(X, PARTIAL).decision_function(X)
    svm = LinearSVC(C=50, fit_intercept=False, dual=False, tol=1e-12)
    svm.fit(ROOT[LABELED], SIGNS[LABELED, 0], sample_weight=WEIGHTS[LABELED])
    assert (SIGNS * scores)[LABELED, 0].max() > 1.05  # else the hinge would be a squared error
    np.testing.assert_allclose(scores[:, 0], svm.decision_function(ROOT), atol=1e-6)


@pytest.mark.parametrize("unlabeled_weight", [0.0, 1.0])
def test_tsvm_is_balanced_and_scipy_cannot_improve_it(unlabeled_weight):
    C, G = 3.0, ROOT - ROOT[~LABELED].mean(0)
    scores = jaxssl.TSVM(C=C, unlabeled_weight=unlabeled_weight).fit(X, PARTIAL).decision_function(X)
    np.testing.assert_allclose(scores[~LABELED].mean(0), SIGNS[LABELED].mean(0), atol=1e-8)
    for y, found in zip(SIGNS.T, scores.T, strict=True):

        def objective(w, y=y):
            f = G @ w + y[LABELED].mean()
            slack, bump = LABELED * np.maximum(1 - y * f, 0), ~LABELED * unlabeled_weight * np.exp(-3 * f**2)
            return w @ w / 2 + C * (slack**2 + bump).sum(), w - C * G.T @ (2 * y * slack + 6 * f * bump)

        w = np.linalg.lstsq(G, found - y[LABELED].mean())[0]
        assert objective(w)[0] == pytest.approx(minimize(objective, w).fun, rel=1e-5)


def test_tsvm_moves_its_boundary_into_the_gap():
    side = np.arange(N) % 2
    points = np.random.default_rng(0).normal(size=(N, 2)) * [1, 0.1] + np.outer(side, [0, 1.5])
    points[:2, 0] = -1.5, 1.5  # the two labels suggest a boundary across both bands
    partial = np.where(np.arange(N) < 2, side, -1)
    fits = [jaxssl.TSVM(unlabeled_weight=weight).fit(points, partial).transduction_ for weight in (0, 1)]
    assert (fits[0] != side).mean() > 0.1
    assert (fits[1] == side).all()


@pytest.mark.parametrize("n_hidden", [20, 200])
def test_uselm_equals_scipys_generalized_eigenvectors(n_hidden):
    model = jaxssl.USELM(n_clusters=3, n_hidden=n_hidden, lam=0.5, **GRAPH).fit(X)
    H = model.hidden_features(X)
    expected = H @ scipy.linalg.eigh(H.T @ H, np.eye(n_hidden) + 0.5 * H.T @ L @ H)[1][:, [-2, -3]]
    np.testing.assert_allclose(
        np.abs(model.embedding_), np.abs(expected) / np.linalg.norm(expected, axis=0), atol=1e-8
    )
    np.testing.assert_allclose(model.transform(X), model.embedding_, atol=1e-10)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_features_give_the_nystrom_kernel_whatever_the_row_order_origin_or_scale():
    def kernel(rows):
        H = jaxssl.kernel_features(jaxssl.fit_kernel_map(rows, n_landmarks=30), rows)
        return H @ H.T

    with jax.enable_x64():
        plain, moved = (np.asarray(jax.jit(kernel)(rows)) for rows in (X, 1e3 * X[::-1] + 1e4))
    np.testing.assert_allclose(moved[::-1, ::-1], plain, atol=1e-8)
    chosen = np.isclose(plain.diagonal(), 1)
    assert chosen.sum() == 30
    np.testing.assert_allclose(
        plain, K[:, chosen] @ np.linalg.solve(K[chosen][:, chosen], K[chosen]), atol=1e-8
    )


@pytest.mark.parametrize("name", ["LapRLS", "LapSVM", "TSVM", "USELM"])
@pytest.mark.slow
@pytest.mark.contract
def test_defaults_work_on_a_raw_table(name):
    table, y = (part[:300] for part in load_breast_cancer(return_X_y=True))
    if name == "USELM":
        assert adjusted_rand_score(y, jaxssl.USELM(n_clusters=2).fit_predict(table)) > 0.5
    else:
        partial = np.where(jaxssl.few_label_splits(y, 5).labeled[0], y, -1)
        assert (getattr(jaxssl, name)().fit(table, partial).transduction_ == y).mean() > 0.8
