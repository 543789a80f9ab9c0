"""The factorizations and products that go to SciPy and NumPy when they are large, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxssl
from jaxssl.numerics import host, lapack, linalg
from tests import reference

RANDOM = np.random.default_rng(0)
SIZE = 300
TALL, B = RANDOM.normal(size=(2, 400, SIZE)), RANDOM.normal(size=(SIZE, 3))
DEFINITE = TALL.mT @ TALL / SIZE
LOPSIDED = TALL[:, :SIZE] / SIZE**0.5 + 2 * np.eye(SIZE)[::-1]  # so that LU must pivot


def rebuilt(values, vectors):
    return (vectors * values) @ vectors.T


CASES = {
    "eigh": (lambda A: rebuilt(*lapack.eigh(A)), lambda A: (A + A.T) / 2, DEFINITE),
    "eigvalsh": (lapack.eigvalsh, lambda A: np.linalg.eigvalsh((A + A.T) / 2), DEFINITE),
    "cholesky": (lapack.cholesky, lambda A: np.linalg.cholesky((A + A.T) / 2), DEFINITE),
    "qr": (lambda A: lapack.qr(A)[1] ** 2, lambda A: np.linalg.qr(A)[1] ** 2, TALL),
    "definite": (
        lambda A: lapack.solver(A, definite=True)(B.astype(A.dtype)),
        lambda A: np.linalg.solve(A, B),
        DEFINITE,
    ),
    "lu": (
        lambda A: lapack.solver(A, definite=False)(B.astype(A.dtype)),
        lambda A: np.linalg.solve(A, B),
        LOPSIDED,
    ),
    "symmetric": (lambda A: linalg.symmetric_product(A, A * A[:, :1]), lambda A: A.T @ (A * A[:, :1]), TALL),
    "long": (lambda A: linalg.long_product(A, A[:SIZE, :5]), lambda A: A @ A[:SIZE, :5], TALL),
    "long, one A": (
        lambda A: linalg.long_product(jnp.asarray(TALL[0], A.dtype), A[:, :5]),
        lambda A: TALL[0] @ A[:, :5],
        DEFINITE,
    ),
}


@pytest.mark.parametrize(("ours", "numpy", "matrices"), CASES.values(), ids=CASES)
def test_values_under_vmap_and_derivatives_equal_numpy(ours, numpy, matrices):
    expected = np.stack([numpy(A) for A in matrices])
    for x64, tolerance in (False, 1e-3), (True, 1e-11):
        with jax.enable_x64(x64):
            lowered = jax.jit(jax.vmap(ours)).lower(matrices)
            assert ("@jaxssl" in lowered.as_text()) == (jax.default_backend() == "cpu")
            np.testing.assert_allclose(
                lowered.compile()(matrices), expected, atol=tolerance * abs(expected).max()
            )
    A, step = matrices[0], 1e-6 * matrices[1]
    with jax.enable_x64():
        slope = np.asarray(jax.jit(jax.grad(lambda A: (ours(A) * expected[1]).sum()))(A))
    assert (slope * step).sum() == pytest.approx(
        ((numpy(A + step) - numpy(A - step)) * expected[1]).sum() / 2, rel=1e-4
    )


def test_a_failed_factorization_gives_nan():
    assert np.isnan(np.diag(lapack.cholesky(-jnp.eye(SIZE)))).all()
    assert np.isnan(lapack.eigvalsh(jnp.full((SIZE, SIZE), jnp.nan))).all()


def test_an_error_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        host.on_all_cores(lambda item: 1 / (item - 5), range(9))


@pytest.mark.parametrize(("n_hidden", "per_class"), [(260, 3), (260, 60), (400, 3)])
def test_sselm_equals_numpy_in_each_of_its_forms(x64, n_hidden, per_class):
    X, y = reference.blobs(SIZE)
    partial = reference.first_labels(y, [per_class] * 3)
    labels = jaxssl.class_labels(y, partial >= 0, n_classes=3)
    H, L = np.tanh(X @ RANDOM.normal(size=(4, n_hidden))), reference.laplacian(reference.affinity(X, 4))
    expected = reference.sselm(H, L, *reference.class_system(partial), 30.0, 0.1)
    np.testing.assert_allclose(jaxssl.solve_sselm(H, L, labels, 30.0, 0.1).coef, expected, atol=1e-9)
