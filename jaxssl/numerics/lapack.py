"""Factorizations and solves. On a CPU, large ones go to SciPy, whose LAPACK is faster than jaxlib's.

Derivatives, small matrices and other devices use JAX's own. LAPACK stores matrices by columns, so it is
given the transposes of our arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float

from jaxssl.numerics.host import on_host, suits_host, where_cpu


def eigh(A: Float[Array, "d d"], *, symmetrize_input: bool = True) -> tuple[Array, Array]:
    """The eigenvalues in ascending order, and an eigenvector in each column."""

    def plain(A: Array) -> tuple[Array, Array]:
        return tuple(jnp.linalg.eigh(A, symmetrize_input=False))

    def fast(A: Array) -> tuple[Array, Array]:
        values, rows = _eigh((_like(A, len(A)), _like(A)), A)
        return values, rows.T

    return _either(fast, plain, (A + A.T) / 2 if symmetrize_input else A)


def eigvalsh(A: Float[Array, "d d"]) -> Float[Array, "d"]:
    return _either(lambda A: _eigvalsh(_like(A, len(A)), (A + A.T) / 2), jnp.linalg.eigvalsh, A)


def cholesky(A: Float[Array, "d d"], *, symmetrize_input: bool = True) -> Float[Array, "d d"]:
    """The lower factor, which is NaN unless A is positive definite."""
    plain = functools.partial(jnp.linalg.cholesky, symmetrize_input=False)
    return _either(lambda A: _cholesky(_like(A), A), plain, (A + A.T) / 2 if symmetrize_input else A)


def qr(A: Float[Array, "n d"]) -> tuple[Array, Array]:
    (n, d), rank = A.shape, min(A.shape)
    types = _like(A, n, rank), _like(A, rank, d)
    return _either(lambda A: tuple(_qr(types, A)), lambda A: tuple(jnp.linalg.qr(A)), A)


def solve_lower(lower: Float[Array, "d d"], B: Array, *, transposed: bool = False) -> Array:
    """Return L⁻¹B, or L⁻ᵀB if `transposed`, for a lower triangular L."""
    plain = functools.partial(jax.scipy.linalg.solve_triangular, lower=True, trans=int(transposed))
    routine = _solve_lower_transposed if transposed else _solve_lower
    return _either(lambda lower, B: routine(_like(B), lower, B), plain, lower, B)


def cholesky_solve(lower: Float[Array, "d d"], B: Array) -> Array:
    return solve_lower(lower, solve_lower(lower, B), transposed=True)


def solver(A: Float[Array, "d d"], *, definite: bool) -> Callable[[Array], Array]:
    """Factorize A, and return b ↦ A⁻¹b. Its derivative is one more solve, not that of the factorization."""
    fixed = jax.lax.stop_gradient(A)
    factors: Any = cholesky(fixed, symmetrize_input=False) if definite else _lu_factor(fixed)

    def solve(_: Callable, b: Array, trans: int = 0) -> Array:
        return cholesky_solve(factors, b) if definite else _lu_solve(factors, b, trans)

    times = functools.partial(jnp.matmul, A, precision="highest")
    return lambda b: jax.lax.custom_linear_solve(times, b, solve, functools.partial(solve, trans=1))


def _lu_factor(A: Float[Array, "d d"]) -> tuple[Array, Array]:
    types = _like(A), jax.ShapeDtypeStruct((len(A),), np.int32)
    return _either(lambda A: tuple(_getrf(types, A)), jax.scipy.linalg.lu_factor, A)


def _lu_solve(factors: tuple[Array, Array], B: Array, trans: int) -> Array:
    def plain(lu: Array, pivots: Array, B: Array) -> Array:
        return jax.scipy.linalg.lu_solve((lu, pivots), B, trans=trans)

    def fast(lu: Array, pivots: Array, B: Array) -> Array:
        return _getrs(_like(B), lu, pivots, B, jnp.array([trans], np.int32))

    return (where_cpu(fast, plain) if suits_host(factors[0], B) else plain)(*factors, B)


def _either(fast: Callable, plain: Callable, *arrays: Array) -> Any:
    return where_cpu(fast, plain)(*arrays) if suits_host(*arrays) else plain(*arrays)


def _like(array: Array, *shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape or array.shape, array.dtype)


def _in_place(name: str, matrix: np.ndarray, **options: Any) -> tuple:
    return scipy.linalg.get_lapack_funcs(name, [matrix])(matrix.T, overwrite_a=True, **options)


@on_host
def _eigh(A: np.ndarray, values: np.ndarray, rows: np.ndarray) -> None:
    rows[:] = A
    values[:], _, failed = _in_place("syevd", rows)
    if failed:
        values[:] = rows[:] = np.nan


@on_host
def _eigvalsh(A: np.ndarray, values: np.ndarray) -> None:
    values[:] = scipy.linalg.eigvalsh(A, driver="evd") if np.isfinite(A).all() else np.nan


@on_host
def _cholesky(A: np.ndarray, lower: np.ndarray) -> None:
    lower[:] = A
    if _in_place("potrf", lower)[-1]:
        lower[:] = np.nan


@on_host
def _qr(A: np.ndarray, Q: np.ndarray, R: np.ndarray) -> None:
    Q[:], R[:] = scipy.linalg.qr(A, mode="economic", check_finite=False)


@on_host
def _getrf(A: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> None:
    lu[:], pivots[:], _ = scipy.linalg.get_lapack_funcs("getrf", [A])(A)


@on_host
def _getrs(
    lu: np.ndarray, pivots: np.ndarray, B: np.ndarray, trans: np.ndarray, solution: np.ndarray
) -> None:
    solution[:] = scipy.linalg.lu_solve((lu, pivots.copy()), B, trans[0], check_finite=False)


def _substitute(lower: np.ndarray, B: np.ndarray, solution: np.ndarray, *, transposed: bool) -> None:
    solution[:] = B
    trsm = scipy.linalg.get_blas_funcs("trsm", [lower])
    trsm(1.0, lower.T, solution.reshape(len(B), -1).T, side=1, trans_a=transposed, overwrite_b=True)


@on_host
def _solve_lower(*arrays: np.ndarray) -> None:
    _substitute(*arrays, transposed=False)


@on_host
def _solve_lower_transposed(*arrays: np.ndarray) -> None:
    _substitute(*arrays, transposed=True)
