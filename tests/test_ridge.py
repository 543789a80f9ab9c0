"""The closed-form solvers and the path, against NumPy."""

import jax
import numpy as np
import pytest

import jaxssl
from jaxssl import Status
from jaxssl.numerics import blocks
from jaxssl.solvers import gram
from tests import reference

X, y = reference.blobs(40)
PARTIAL = reference.first_labels(y, [2, 4, 6])
Y, WEIGHTS = reference.class_system(PARTIAL)
L = reference.laplacian(reference.affinity(X, 4), power=2)


def parts(h, X=X, activation="sigmoid"):
    layer = jaxssl.random_layer(jax.random.key(0), X, n_hidden=h, activation=activation)
    laplacian = jaxssl.graph_laplacian(
        jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 4), weighting="binary")
    )
    labels = jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3, size=16)
    return np.asarray(jaxssl.hidden_features(layer, X)), laplacian, labels, layer


@pytest.mark.parametrize(
    ("activation", "unit"),
    [
        ("sigmoid", lambda a, b: 1 / (1 + np.exp(-(X @ a + b)))),
        ("tanh", lambda a, b: np.tanh(X @ a + b)),
        ("relu", lambda a, b: np.maximum(X @ a + b, 0)),
        ("fourier", lambda a, b: np.cos(X @ a + b)),
        ("gaussian", lambda a, b: np.exp(-b * np.linalg.norm(X[:, :, None] - a, axis=1))),
    ],
)
def test_hidden_units_follow_their_formula_and_suit_any_origin_and_scale(x64, activation, unit):
    H, *_, layer = parts(10, activation=activation)
    np.testing.assert_allclose(H, unit(np.asarray(layer.weights), np.asarray(layer.bias)), atol=1e-12)
    np.testing.assert_allclose(parts(10, 1e3 * X + 1e8, activation)[0], H, atol=1e-8)
    assert H.std(0).mean() > 0.05


@pytest.mark.parametrize("h", [10, 100])
def test_solves_equal_numpy_with_fewer_and_more_units_than_rows(x64, h):
    H, laplacian, labels, _ = parts(h)
    for C, lam in [(1e-2, 1e2), (10.0, 0.1), (1e5, 1e3), (10.0, 0.0)]:
        coef, status = jaxssl.solve_sselm(H, laplacian, labels, C, lam, laplacian_power=2)
        np.testing.assert_allclose(H @ coef, H @ reference.sselm(H, L, Y, WEIGHTS, C, lam), atol=1e-8)
        assert status == Status.OK
    np.testing.assert_allclose(jaxssl.solve_elm(H, labels, 10.0).coef, coef, atol=1e-10)


@pytest.mark.parametrize("h", [10, 100])
def test_path_and_leave_one_out_equal_refits(x64, h):
    H, laplacian, labels, _ = parts(h)
    spectrum = jaxssl.factorize(H, laplacian, laplacian_power=2)
    Z, rows = H @ np.asarray(spectrum.vectors), np.flatnonzero(WEIGHTS)
    for C, lam in [(1e-2, 1e2), (10.0, 0.1), (1e5, 1e3)]:
        path = jaxssl.ridge_path(Z[labels.rows], labels, lam * spectrum.values)
        expected = H @ reference.sselm(H, L, Y, WEIGHTS, C, lam)
        np.testing.assert_allclose(Z @ jaxssl.path_solution(path, C).coef, expected, atol=1e-8)
        refits = [H[i] @ reference.sselm(H, L, Y, WEIGHTS * (np.arange(40) != i), C, lam) for i in rows]
        np.testing.assert_allclose(jaxssl.leave_one_out(path, C)[: len(rows)], refits, atol=1e-7)


@pytest.mark.parametrize("h", [10, 100])
def test_gradients_in_c_and_lam_equal_finite_differences(x64, h):
    H, laplacian, labels, _ = parts(h)

    def loss(point):
        return (jaxssl.solve_sselm(H, laplacian, labels, *point, laplacian_power=2).coef ** 2).sum()

    def expected(point):
        return (reference.sselm(H, L, Y, WEIGHTS, *point) ** 2).sum()

    point = np.array([3.0, 0.5])
    differences = [(expected(point + step) - expected(point - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(point), differences, rtol=1e-6)


@pytest.mark.parametrize("h", [30, 500])
def test_float32_is_right_or_flagged(h):
    H, laplacian, labels, _ = parts(h)
    C, lam = (axis.ravel() for axis in np.meshgrid(10.0 ** np.arange(-6, 13), 10.0 ** np.arange(-6, 7)))
    solve = jax.vmap(lambda C, lam: jaxssl.solve_sselm(H, laplacian, labels, C, lam, laplacian_power=2))
    coef, status = map(np.asarray, jax.jit(solve)(C, lam))
    assert coef.dtype == np.float32
    assert (status[C == 1e12] == Status.ILL_CONDITIONED).all() and (
        status[np.maximum(C, lam) <= 100] == 0
    ).all()
    span, triangle = np.linalg.qr(H.astype(float).T)
    for i in np.flatnonzero(status == Status.OK):
        expected = H @ span @ reference.sselm(triangle.T, L, Y, WEIGHTS, C[i], lam[i])
        assert np.abs(H @ coef[i] - expected).max() < 0.01 * np.abs(expected).max()


def test_streaming_in_panels_and_blocks_equals_numpy(x64, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 200)
    monkeypatch.setattr(gram, "ROWS_PER_PRODUCT", 9)
    H, laplacian, labels, layer = parts(23)
    lazy = jaxssl.LazyFeatures(layer, X)
    expected = reference.sselm(H, L, Y, WEIGHTS, 3.0, 0.1)
    for features in (H, lazy):
        coef, _ = jaxssl.solve_sselm(
            features, laplacian, labels, 3.0, 0.1, laplacian_power=2, memory_budget=H.nbytes // 4
        )
        np.testing.assert_allclose(coef, expected, atol=1e-10)
    coef, _ = jaxssl.solve_elm(lazy, jaxssl.class_labels(y, PARTIAL >= 0, n_classes=3), 3.0)
    np.testing.assert_allclose(coef, reference.sselm(H, L, Y, WEIGHTS, 3.0, 0), atol=1e-10)
