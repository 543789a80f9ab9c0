import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.spatial.distance import cdist
from sklearn.covariance import graphical_lasso
from sklearn.neighbors import KNeighborsClassifier

import jaxssl
from jaxssl.solvers.mining import sort_labels
from tests import metric_reference as reference
from tests.reference import affinity, blobs, first_labels, laplacian

X, y, _ = reference.table()
X, partial = reference.standardized(X), first_labels(y, [2, 5, 8])
labeled = partial >= 0
pairs = np.outer(labeled, labeled) & ~np.eye(len(X), dtype=bool)
similar, dissimilar = pairs & (y[:, None] == y), pairs & (y[:, None] != y)


def mean_scatter(V, chosen):
    return reference.scatter(V, chosen / chosen.sum())


@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_lmnn_reaches_the_optimum(ridge):
    targets = reference.nearest(X, 3, similar)
    triplets = np.argwhere(targets[:, :, None] & dissimilar[:, None])
    cost = 0.3 / 0.7 * (reference.scatter(X, targets) + ridge * targets.sum() * np.eye(6)) / len(triplets)
    objective, best = reference.hinge_problem(X, triplets, cost)
    model = jaxssl.LMNN(mu=0.3, ridge=ridge).fit(X, partial)
    assert model.objective_ == pytest.approx(objective(model.get_mahalanobis_matrix()))
    assert model.lower_bound_ <= objective(best) <= model.objective_ <= 1.01 * objective(best)


def test_lmnn_does_not_overfit_with_as_few_labels_as_columns():
    X, y = jaxssl.datasets.load("wine")
    result = jaxssl.sweep(jaxssl.LMNN(), X, y, jaxssl.few_label_splits(y, 5, 5), {"ridge": [0, 0.3]})
    plain, default = result["unlabeled_error"].mean("split")
    assert default < 0.15 < plain


def test_sampled_impostors_are_distinct_rows_of_other_classes(x64):
    ordered = sort_labels(X, jaxssl.class_labels(y, labeled, n_classes=3, size=16))
    rows, far, near = map(np.asarray, (ordered.rows, ordered.impostors(8), ordered.classmates(4)))
    for row, impostors, mates in zip(rows[:15], far[:15], near[:15], strict=True):
        assert dissimilar[row, rows[impostors[impostors >= 0]]].all()
        assert len(set(impostors) - {-1}) == min(8, dissimilar[row].sum())
        assert similar[row, rows[mates[mates >= 0]]].all()
        assert len(set(mates) - {-1}) == min(4, similar[row].sum())
    assert (far[15] == -1).all()


def test_sda_solves_its_eigenproblem():
    between = sum((partial == c).sum() * np.outer(*[X[partial == c].mean(0)] * 2) for c in range(3))
    total = X.T @ (np.diag(labeled) + 0.1 * laplacian(affinity(X, 5), normalize=False)) @ X + 0.1 * np.eye(6)
    vectors = scipy.linalg.eigh(between, total)[1][:, :-4:-1]
    cosines = np.diag(jaxssl.SDA().fit(X, partial).components_ @ vectors) / np.linalg.norm(vectors, axis=0)
    np.testing.assert_allclose(abs(cosines), 1)


@pytest.mark.parametrize("gamma", [0.0, 2.0])
def test_lrml_inverts_its_matrix(gamma):
    B = (
        X.T @ laplacian(affinity(X, 6)) @ X / 60
        + mean_scatter(X, similar)
        - gamma * mean_scatter(X, dissimilar)
    )
    values = np.linalg.eigvalsh(B)
    assert (values[0] < 0) == (gamma > 0)
    B += (max(-values[0], 0) + 0.3 * abs(values).mean()) * np.eye(6)
    M = jaxssl.LRML(gamma_dissimilar=gamma).fit(X, partial).get_mahalanobis_matrix()
    np.testing.assert_allclose(M @ B, np.eye(6), atol=1e-10)


def test_s3ml_is_a_graphical_lasso():
    W = 0.5 * np.linalg.solve(
        np.eye(60) - 0.5 * reference.nearest(X, 6) / 6, np.eye(60) + similar - dissimilar
    )
    W = (W + W.T) / 2
    T = X.T @ laplacian(W * (abs(W) >= 0.01), normalize=False) @ X / 60
    S = np.eye(6) + 10 * (T - min(np.linalg.eigvalsh(T)[0], 0) * np.eye(6))
    expected = graphical_lasso(S + 2 * np.eye(6), alpha=2, tol=1e-10, enet_tol=1e-12)[1]
    M = jaxssl.S3ML(rho=2).fit(X, partial).get_mahalanobis_matrix()
    np.testing.assert_allclose(M, expected, atol=1e-5)
    np.testing.assert_array_equal(M == 0, expected == 0)
    assert (M == 0).any()


def kernel_axes(rows):
    """The four leading eigenvalues and eigenvectors, with the latter extended to `rows`."""
    K, cross = (np.exp(-cdist(A, X, "sqeuclidean") / (3**2 * 6)) for A in (X, rows))
    values, vectors = (part[..., :-5:-1] for part in np.linalg.eigh(K))
    return values, vectors, cross @ vectors / values


def test_kernel_beta_follows_its_formula_on_new_rows():
    new = X[::-1] + 0.1
    values, vectors, extended = kernel_axes(new)
    beta = 1 / np.diag(mean_scatter(vectors, similar))
    expected = extended * beta / beta.sum() * np.sqrt(values).sum()
    embedded = jaxssl.KernelBeta(n_components=4, kernel_width=3).fit(X, partial).transform(new)
    np.testing.assert_allclose(abs(embedded), abs(expected), atol=1e-7)


def test_kernel_a_finds_the_minimum_that_scipy_finds():
    values, vectors, _ = kernel_axes(X)
    V, near = vectors * np.sqrt(values), reference.nearest(X, 6)

    def objective(E):
        return (cdist(E, E)[similar] ** 2).mean() + 10 * ((cdist(E, E) - cdist(V, V))[near] ** 2).mean()

    best = scipy.optimize.minimize(lambda A: objective(V @ A.reshape(4, 4)), np.eye(4).ravel()).fun
    found = objective(jaxssl.KernelA(n_components=4).fit_transform(X, partial))
    assert found == pytest.approx(best, rel=1e-3)
    assert found < 0.9 * objective(V)


@pytest.mark.parametrize("name", ["RS3ML", "LMNN", "SDA", "LRML", "S3ML", "KernelA", "KernelBeta"])
@pytest.mark.slow
@pytest.mark.contract
def test_defaults_do_far_better_than_chance(name):
    X, y = blobs(d=6, gap=5.0, seed=7)
    partial = first_labels(y, 5)
    Z = getattr(jaxssl, name)().fit_transform(X * [1, 10, 100, 0.1, 1e3, 1] + 50, partial)
    assert KNeighborsClassifier(1).fit(Z[partial >= 0], y[partial >= 0]).score(Z, y) > 0.85
