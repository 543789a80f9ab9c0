"""The metric side's equations in NumPy and cvxpy, to test against."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

from tests.reference import blobs, first_labels


def table(seed=0, correlated=False):
    """60×6 with 5 labels in each of 3 classes. The one shape keeps compilation short."""
    X, y = blobs(d=6, gap=2.0, seed=seed)
    if correlated:
        random = np.random.default_rng(seed)
        X = X[:, :2] @ random.normal(size=(2, 6)) + 0.03 * X
    return X, y, first_labels(y, 5)


def standardized(X):
    return (X - X.mean(0)) / X.std(0)


def all_triplets(partial):
    same, both = partial[:, None] == partial, np.outer(partial >= 0, partial >= 0)
    near = same & both & ~np.eye(len(partial), dtype=bool)
    return np.argwhere(near[:, :, None] & (both & ~same)[:, None])


def scatter(X, W):
    differences = X[:, None] - X
    return np.einsum("ij,ija,ijb->ab", W, differences, differences, optimize=True)


def nearest(X, k, allowed=True):
    """Whether j is among the k nearest allowed rows to i."""
    D = np.where(allowed & ~np.eye(len(X), dtype=bool), cdist(X, X), np.inf)
    return (np.sort(D, 1)[:, k - 1 : k] >= D) & np.isfinite(D)


def neighbor_scatter(X, k=10, similarity=True, density=True):
    D, near = cdist(X, X), nearest(X, k)
    sigma = D[near].min() + (D.max() - D[near].min()) / 10
    distinct = near & ((near * D).max(1, keepdims=True) * 0.3 < D)
    sigma = max(sigma, 2 / 3 * np.where(distinct, D, np.inf).min(1)[distinct.any(1)].mean())
    S = near * np.exp(-(D**2) / (2 * sigma**2))
    W = (S if similarity else near) * (S.sum(1, keepdims=True) if density else 1)
    return scatter(X, W) / W.sum()


def hinge_problem(X, triplets, cost, l1=0.0):
    """Return F as a function, and its minimizer by an interior-point method."""
    near, far = (X[triplets[:, 0]] - X[triplets[:, side]] for side in (1, 2))
    A = (near[:, :, None] * near[:, None] - far[:, :, None] * far[:, None]).reshape(len(triplets), -1)
    M = cp.Variable(cost.shape, PSD=True)
    F = cp.mean(cp.pos(1 + A @ cp.vec(M, order="C"))) + cp.trace(cost @ M) + l1 * cp.sum(cp.abs(M))
    cp.Problem(cp.Minimize(F)).solve(cp.CLARABEL)

    def objective(M):
        return np.maximum(1 + A @ M.ravel(), 0).mean() + (cost * M).sum() + l1 * np.abs(M).sum()

    return objective, M.value
