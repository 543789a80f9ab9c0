"""The parts of `AutoClassifier`, against the equations."""

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from jaxssl import SparseMatrix, class_labels, fit_auto
from jaxssl.estimators.auto_report import _compare
from jaxssl.methods.auto.bases import center, fit_graph, fit_kernels
from jaxssl.methods.auto.calibration import calibrate_runs
from jaxssl.methods.auto.folds import N_FOLDS, make_folds
from jaxssl.methods.auto.members import fit_members
from jaxssl.methods.auto.views import STANDARDIZED, survey
from tests import reference

pytestmark = pytest.mark.usefixtures("x64")


def folds_of(X, partial, size):
    return jax.tree.map(
        np.asarray, make_folds(X, class_labels(partial, partial >= 0, n_classes=3, size=size), survey(X))
    )


def test_folds_are_stratified_balanced_and_keep_a_lone_label():
    X, y = reference.blobs()
    folds = folds_of(X, reference.first_labels(y, [1, 5, 10]), 20)
    held = (folds.fold == np.arange(N_FOLDS)[:, None]) @ folds.targets
    np.testing.assert_array_equal(held, [[0, 1, 2]] * N_FOLDS)
    np.testing.assert_allclose(folds.weights @ folds.targets, [[13 / 3] * 3] * N_FOLDS + [[16 / 3] * 3])
    assert not folds.weights[folds.fold, np.arange(20)][folds.tested].any()
    np.testing.assert_array_equal(folds.targets[:16].argmax(1), y[folds.rows[:16]])


def test_a_rare_category_is_not_blown_up():
    X, _ = reference.blobs()
    X[:, 1], X[:, 2] = np.arange(60) < 30, np.arange(60) < 1
    number, common, rare = np.asarray(survey(X).views.scaler.factor)[STANDARDIZED, :3]
    assert (number * X[:, 0].std(), common, rare) == pytest.approx((1, 2, 2**0.5), rel=0.01)


def test_the_five_kernels():
    X, y = reference.blobs()
    sample, folds = survey(X), folds_of(X, reference.first_labels(y, [1, 5, 10]), 20)
    values = np.asarray(fit_kernels(fit_graph(sample, 0), folds, 0).values[:, :60, :16])

    Z, power = np.asarray(sample.coordinates[0, :60]), np.linalg.matrix_power
    D, rows = cdist(Z, Z), np.argsort(sample.rows[:60])[folds.rows[:16]]
    kth = np.sort(D, 1)[:, 10:11]
    links = (kth >= D) * np.exp(-4 * (D / kth) ** 2)
    W = (links + links.T) / 2 - np.eye(60)
    A, G = links / links.sum(1, keepdims=True), np.linalg.inv(1.003 * np.diag(W.sum(1)) - W)
    kernels = (
        Z @ Z.T,
        power(Z @ Z.T, 4) / 60**3,
        np.exp(-D / D.mean()),
        A @ G @ A.T,
        A @ G * W.sum(1) @ G @ A.T,
    )
    for found, kernel in zip(values, kernels, strict=True):
        expected = kernel[:, rows] - kernel[:, rows].mean(1, keepdims=True)
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_member_is_weighted_ridge_regression_with_a_gaussian_process_evidence():
    X, y = reference.blobs()
    folds, ridges = folds_of(X, reference.first_labels(y, [1, 5, 10]), 20), (0.05, 2.0)
    features = np.concatenate([X, X[folds.rows]])
    centers = np.asarray(center(features[60:], folds.centers))
    fit = jax.jit(fit_members, static_argnums=4)
    members = jax.tree.map(
        lambda a: a[0], fit(features @ centers.T, np.ones(60, bool), folds, folds.weights[-1:], ridges)
    )

    scaled, Y, weights = (
        features * (16 / (centers**2).sum()) ** 0.5,
        folds.targets[:16],
        folds.weights[-1, :16],
    )
    for i, ridge in enumerate(ridges):
        scores = Ridge(ridge).fit(scaled[60:76], Y, weights).predict(scaled) - weights @ Y / 16
        scores /= scores[:60].var(0).sum() ** 0.5
        np.testing.assert_allclose(
            features @ centers.T @ members.coef[i] + members.intercept[i], scores, atol=1e-4
        )
        A, B = (weights[:, None] ** 0.5 * (M - weights @ M / 16) for M in (scaled[60:76], Y))
        covariance = np.eye(16) + A @ A.T / ridge
        misfit = np.trace(B.T @ np.linalg.solve(covariance, B))
        evidence = -(15 * np.log(misfit) + np.linalg.slogdet(covariance)[1]) / 2
        assert members.marginal[i] == pytest.approx(evidence * (2 / 16) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("drawn_at_random", [False, True])
def test_calibration_recovers_a_planted_slope_and_class_shares(drawn_at_random):
    random, shares = np.random.default_rng(0), [0.8, 0.15, 0.05]
    y = np.append(
        random.choice(3, 1000, p=shares),
        random.choice(3, 1500, p=shares) if drawn_at_random else np.arange(1500) % 3,
    )
    scores = np.eye(3)[y] + random.normal(0, 0.5, (2500, 3))  # the true slope is 1/0.5²
    folds = folds_of(scores, np.where(np.arange(2500) < 1000, -1, y), 1500)
    runs = np.stack([np.concatenate([scores[:1000], scores[folds.rows]])] * (N_FOLDS + 1))
    calibration, estimated = jax.jit(calibrate_runs)(runs, np.ones(1000, bool), folds)
    assert calibration.slope[-1] == pytest.approx(4, rel=0.2)
    np.testing.assert_allclose(
        [jax.nn.softmax(calibration.offsets[-1]), estimated[-1]], [shares] * 2, atol=0.08
    )


@pytest.mark.parametrize(
    ("n", "d", "padded", "contain"),
    [
        (60, 4, 80, np.asarray),
        pytest.param(
            100,
            300,
            160,
            lambda X: SparseMatrix.from_scipy(scipy.sparse.csr_array(X)),
            marks=pytest.mark.slow,
        ),
        pytest.param(2400, 4, 2600, np.asarray, marks=pytest.mark.slow),
        pytest.param(2600, 4, 3000, np.asarray, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
@pytest.mark.contract
def test_padding_of_rows_and_of_labels_changes_nothing(n, d, padded, contain):
    X, y = reference.blobs(n, d)
    X, partial = X * (np.abs(X) > 1.5) if d > 4 else X, reference.first_labels(y, [1, 5, 10])
    real = np.random.default_rng(0).permutation(padded) < n
    longer, classes = np.full((padded, d), np.nan), np.full(padded, -1)
    longer[real], classes[real] = X, partial
    plain = fit_auto(contain(X), class_labels(partial, partial >= 0, n_classes=3, size=20))
    labels = class_labels(classes, classes >= 0, n_classes=3, size=min(padded, 410))
    np.testing.assert_allclose(
        fit_auto(contain(longer), labels, real)(contain(X)), plain(contain(X)), atol=1e-5
    )


def test_the_verdict_needs_a_steady_difference():
    targets = np.eye(2)[np.arange(20) % 2]
    sure, unsure = 0.05 + 0.9 * targets, 0.4 + 0.2 * targets
    erratic = np.where(np.arange(20)[:, None] < 4, 1 - sure, sure)
    pairs = (sure, unsure), (unsure, sure), (erratic, unsure), (sure, sure)
    assert [_compare(np.stack(pair), targets) for pair in pairs] == ["yes", "no", "can't tell", "can't tell"]
