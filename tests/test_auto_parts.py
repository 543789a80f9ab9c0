"""The parts of `AutoClassifier`, against the equations."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.linear_model import Ridge

from jaxssl import Scaler, class_labels
from jaxssl.estimators.auto_report import _compare
from jaxssl.methods.auto.bases import fit_kernels
from jaxssl.methods.auto.calibration import calibrate
from jaxssl.methods.auto.folds import N_FOLDS, make_folds
from jaxssl.methods.auto.members import fit_members
from jaxssl.methods.auto.views import View
from tests import reference

pytestmark = pytest.mark.usefixtures("x64")


def folds_of(X, partial, size):
    labels = class_labels(partial, partial >= 0, n_classes=3, size=size)
    return jax.tree.map(np.asarray, jax.jit(make_folds)(X, labels))


def test_folds_are_stratified_balanced_and_keep_a_lone_label():
    X, y = reference.blobs()
    folds = folds_of(X, reference.first_labels(y, [1, 5, 10]), 20)
    held = (folds.fold == np.arange(N_FOLDS)[:, None]) @ folds.targets
    np.testing.assert_array_equal(held, [[0, 1, 2]] * N_FOLDS)
    np.testing.assert_allclose(folds.weights @ folds.targets, [[13 / 3] * 3] * N_FOLDS + [[16 / 3] * 3])
    assert not folds.weights[folds.fold, np.arange(20)][folds.tested].any()
    np.testing.assert_array_equal(folds.targets[:16].argmax(1), y[folds.rows[:16]])


def test_features_reproduce_the_six_kernels():
    X, y = reference.blobs()
    X = (X - X.mean(0)) / 4
    folds = folds_of(X, reference.first_labels(y, [1, 5, 10]), 20)
    view = View(Scaler(np.zeros((3, 4)), np.ones((3, 4))), np.stack([np.eye(4)] * 3), np.full(3, True))
    features = np.asarray(jax.jit(fit_kernels)(view, np.stack([X] * 3), X, X, folds).features[0])

    D, power, rows = cdist(X, X, "cityblock"), np.linalg.matrix_power, folds.rows[:16]
    kth = np.sort(D, 1)[:, 10:11]
    links = (kth >= D) * np.exp(-4 * (D / kth) ** 2)
    W = (links + links.T) / 2 - np.eye(60)
    A, G = links / links.sum(1, keepdims=True), np.linalg.inv(1.003 * np.diag(W.sum(1)) - W)
    K, H = np.exp(-D / D.mean()), np.eye(60) - 1 / 60
    kernels = X @ X.T, power(X @ X.T, 4), K, power(H @ K @ H, 4), A @ G @ A.T, A @ G * W.sum(1) @ G @ A.T
    for found, kernel in zip(features, kernels, strict=True):
        origin = found[60:76].mean(0)
        expected = kernel[:, rows] - kernel[:, rows].mean(1, keepdims=True)
        expected -= expected[rows].mean(0)
        gram = (found[:60] - origin) @ (found[60:76] - origin).T
        np.testing.assert_allclose(gram, 16 * expected / np.trace(expected[rows]), atol=1e-3)


def test_a_member_is_weighted_ridge_regression_with_a_gaussian_process_evidence():
    random, ridges = np.random.default_rng(0), np.array([0.05, 2.0])
    features, Y = random.normal(size=(42, 7)), np.eye(3)[np.arange(12) % 3]
    weights = random.uniform(0.5, 1.5, 12)
    weights *= 12 / weights.sum()
    members = jax.jit(fit_members)(features, Y, weights, ridges)
    for i, ridge in enumerate(ridges):
        scores = Ridge(ridge).fit(features[30:], Y, weights).predict(features) - weights @ Y / 12
        scores /= scores[:30].var(0).sum() ** 0.5
        np.testing.assert_allclose(features @ members.coef[i] + members.intercept[i], scores, atol=1e-9)
        A, B = (weights[:, None] ** 0.5 * (M - weights @ M / 12) for M in (features[30:], Y))
        covariance = np.eye(12) + A @ A.T / ridge
        evidence = (
            -(11 * np.log(np.trace(B.T @ np.linalg.solve(covariance, B))) + np.linalg.slogdet(covariance)[1])
            / 2
        )
        assert members.marginal[i] == pytest.approx(evidence * (2 / 12) ** 0.5)


def test_calibration_recovers_a_planted_slope_and_class_shares():
    random, shares = np.random.default_rng(0), [0.8, 0.15, 0.05]
    y = np.append(random.choice(3, 2000, p=shares), np.arange(900) % 3)
    scores = np.eye(3)[y] + random.normal(0, 0.5, (2900, 3))  # the true slope is 1/0.5²
    folds = folds_of(scores, np.where(np.arange(2900) < 2000, -1, y), 900)
    runs = np.stack([np.concatenate([scores[:2000], scores[folds.rows]])] * (N_FOLDS + 1))
    calibration = jax.jit(calibrate)(runs, folds)
    assert calibration.slope[-1] == pytest.approx(4, rel=0.2)
    np.testing.assert_allclose(softmax(calibration.offsets[-1]), shares, atol=0.07)


def test_the_verdict_needs_a_steady_difference():
    targets = np.eye(2)[np.arange(20) % 2]
    sure, unsure = 0.05 + 0.9 * targets, 0.4 + 0.2 * targets
    erratic = np.where(np.arange(20)[:, None] < 4, 1 - sure, sure)
    pairs = (sure, unsure), (unsure, sure), (erratic, unsure), (sure, sure)
    assert [_compare(np.stack(pair), targets) for pair in pairs] == ["yes", "no", "can't tell", "can't tell"]
