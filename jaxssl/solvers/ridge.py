"""The linear systems of ridge regression, and the test of whether rounding has spoiled a solution."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul, scattered
from jaxssl.numerics.status import Status, flag, flag_not_finite

_MOST_ERROR = 0.01


class Solution(NamedTuple):
    """What a solver of output weights returns.

    Attributes:
        coef: The output weights β, features × outputs.
        status: A `Status` code, which says how the computation ended.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Solution, Status
    >>> coef, status = Solution(jnp.ones((2, 1)), Status.OK)
    """

    coef: Float[Array, "h c"]
    status: Int[Array, ""]


def solve_in_units(
    gram: Float[Array, "h h"], cross: Float[Array, "h c"], sample: Float[Array, "m h"] | None = None
) -> Solution:
    """Return β = (I + gram)⁻¹ cross, by one Cholesky factorization.

    Its error is judged on a `sample` of H's rows or, by default, on the rows that made `gram`.
    """
    factor = lapack.cholesky(jnp.eye(len(gram), dtype=gram.dtype) + gram, symmetrize_input=False)
    coef, size = lapack.cholesky_solve(factor, cross), jnp.sqrt(jnp.diag(gram))[:, None]

    def error() -> Array:
        change = lapack.cholesky_solve(factor, _rounding(size * jnp.linalg.norm(size * coef, axis=0)))
        return _relative(factor.T if sample is None else sample, change, coef)

    return checked(coef, jnp.trace(gram), error)


def solve_in_rows(
    H: Float[Array, "n h"], weighted_kernel: Float[Array, "n n"], targets: Float[Array, "n c"], gains: Array
) -> Solution:
    """Return β = Hᵀ(I + weighted_kernel)⁻¹ targets, by one LU factorization: the matrix is not symmetric.

    `gains` says about how much the weighting has multiplied each row of HHᵀ, and with it its rounding.
    """
    factors = lapack.lu_factor(jnp.eye(len(H), dtype=H.dtype) + weighted_kernel)
    dual = lapack.lu_solve(factors, targets)
    coef = matmul(dual.T, H).T

    def error() -> Array:
        size = jnp.linalg.norm(H, axis=1, keepdims=True)
        change = lapack.lu_solve(factors, _rounding(gains * size * jnp.linalg.norm(size * dual, axis=0)))
        return _relative(H, matmul(change.T, H).T, coef)

    return checked(coef, jnp.trace(weighted_kernel), error)


def checked(coef: Array, trace: Float[Array, ""], error: Callable[[], Array]) -> Solution:
    """Flag a solution of (I + A)β = b that rounding may have spoiled. A finite result proves nothing.

    In float64 that is when rounding in A is no longer small beside I, which tr A tells, so that all solvers
    agree on which settings fail. In float32 ordinary settings are past that point and still give good
    outputs, so there the solver's estimate of its outputs' relative `error()` decides.
    """
    rounding = trace * jnp.finfo(trace.dtype).eps
    spoiled = rounding > 0.02
    if trace.dtype != jnp.float64:
        spoiled &= ~(error() < _MOST_ERROR) | (rounding > 1e4)
    return Solution(coef, jnp.where(spoiled, flag(True, Status.ILL_CONDITIONED), flag_not_finite(coef)))


def _rounding(sizes: Float[Array, "n c"]) -> Float[Array, "n c"]:
    """A typical draw of the rounding errors in sums of these sizes."""
    return 2 * jnp.finfo(sizes.dtype).eps * sizes * scattered(len(sizes), sizes.shape[1], sizes.dtype)


def _relative(H: Array, change: Array, coef: Array) -> Array:
    return jnp.linalg.norm(matmul(H, change)) / (jnp.linalg.norm(matmul(H, coef)) + jnp.finfo(H.dtype).tiny)
