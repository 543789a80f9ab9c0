"""The equations in plain NumPy, to test against, and small data to test on."""

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist


def blobs(n=60, d=4, classes=3, gap=3.0, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return random.normal(size=(n, d)) + gap * np.eye(classes, d)[y], y


def first_labels(y, per_class):
    """Keep the first labels of each class, as many as `per_class` says for all classes or for each."""
    rank = np.array([(y[:i] == label).sum() for i, label in enumerate(y)])
    return np.where(rank < np.broadcast_to(per_class, y.max() + 1)[y], y, -1)


def affinity(X, k, weighting="binary"):
    D = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    kth = np.sort(D, 1)[:, k - 1 : k]
    near = kth >= D
    width = {"binary": np.inf, "heat": 2 * D[near].mean() ** 2, "local": kth**2 / 4}[weighting]
    W = near * np.exp(-(np.where(near, D, 0) ** 2) / width)
    return np.maximum(W, W.T)


def laplacian(W, normalize=True, power=1):
    L = np.diag(W.sum(1)) - W
    if normalize:
        L = L / np.sqrt(np.outer(W.sum(1), W.sum(1)))
    return np.linalg.matrix_power(L, power)


def class_system(partial):
    """One-hot targets and class-balanced weights, both zero on unlabeled rows."""
    Y = (partial[:, None] == np.arange(partial.max() + 1)).astype(float)
    return Y, (Y / Y.sum(0)).sum(1)


def sselm(H, L, Y, weights, C, lam):
    weighted = C * weights * H.T
    return np.linalg.solve(np.eye(H.shape[1]) + weighted @ H + lam * H.T @ L @ H, weighted @ Y)


def dense(matrix):
    used = int(matrix.pointers[-1])
    parts = matrix.values[:used], matrix.columns[:used], matrix.pointers
    return scipy.sparse.csr_array(tuple(map(np.asarray, parts)), shape=matrix.shape).toarray()
