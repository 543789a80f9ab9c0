"""The linear systems of ridge regression, and the test of whether rounding has spoiled a solution."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float, Int

from jaxssl.features.hidden import Features, outputs
from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import sum_blocks
from jaxssl.numerics.linalg import ROWS_PER_PRODUCT, inner, matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.status import Status, flag, flag_not_finite

_MOST_ERROR, _CORRECTIONS = 0.005, 4


@brief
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


def solve_in_features(
    gram: Float[Array, "h h"],
    cross: Float[Array, "h c"],
    parts: tuple[Features, Callable, Array] | None = None,
) -> Solution:
    """Return β = (I + gram)⁻¹ cross, by one Cholesky factorization.

    `parts` are H, `weigh` and T, for which gram = Hᵀ·weigh(H) and cross = HᵀT. With them, float32 gets back
    the digits that forming `gram` has lost, by a few steps of conjugate gradients.
    """
    identity, trace = jnp.eye(len(gram), dtype=gram.dtype), jnp.trace(gram)
    # Rounding can make the matrix indefinite. A ridge of its size prevents that, and the steps undo it.
    ridge = 1 if parts is None else jnp.maximum(1, 16 * jnp.finfo(gram.dtype).eps * trace / len(gram) ** 0.5)
    solve = lapack.solver(ridge * identity + gram, definite=True)
    coef = solve(cross)
    if parts is None:
        return checked(coef, trace)
    H, weigh, targets = parts

    def rest(coef: Array, targets: Array | float) -> Array:
        """What is left of the equations at these weights."""
        F = targets - weigh(outputs(H, coef))
        return (
            sum_blocks(lambda rows, real: matmul(F[rows].T * real, H[rows]), len(F), ROWS_PER_PRODUCT).T
            - coef
        )

    coef += cg(lambda step: -rest(step, 0), rest(coef, targets), M=solve, tol=1e-4, maxiter=12)[0]
    return checked(
        coef, trace, lambda: 4 * ridge * _relative(outputs(H, solve(rest(coef, targets))), outputs(H, coef))
    )


def solve_in_rows(H: Float[Array, "n h"], G: Float[Array, "n h"], targets: Float[Array, "n c"]) -> Solution:
    """Return β = Hᵀ(I + GHᵀ)⁻¹ targets, by one LU factorization: the matrix is not symmetric."""
    kernel = inner(G, H)
    solve = lapack.solver(jnp.eye(len(H), dtype=H.dtype) + kernel, definite=False)
    dual = solve(targets)
    coef = change = matmul(dual.T, H).T
    # GHᵀ has lost digits that G and H still have, and float32 needs them: so solve again for what is left.
    for _ in range(_CORRECTIONS * (H.dtype != jnp.float64)):
        correction = solve(targets - dual - matmul(G, coef))
        change = matmul(correction.T, H).T
        dual, coef = dual + correction, coef + change
    return checked(coef, jnp.trace(kernel), lambda: _relative(matmul(H, change), matmul(H, coef)))


def checked(coef: Array, trace: Float[Array, ""], error: Callable[[], Array] | None = None) -> Solution:
    """Flag a solution of (I + A)β = b that rounding may have spoiled. A finite result proves nothing.

    In float64 that is when rounding in A is no longer small beside I, which tr A tells, so that all solvers
    agree on which settings fail. In float32 ordinary settings are past that point and still give good
    outputs, so there the solver's estimate of its outputs' relative `error()` decides.
    """
    rounding = trace * jnp.finfo(trace.dtype).eps
    spoiled = rounding > 0.02
    if trace.dtype != jnp.float64:
        spoiled &= ~((error() if error else 0 * coef.sum()) < _MOST_ERROR) | (rounding > 1e4)
    return Solution(coef, jnp.where(spoiled, flag(True, Status.ILL_CONDITIONED), flag_not_finite(coef)))


def _relative(change: Array, values: Array) -> Array:
    return jnp.linalg.norm(change) / (jnp.linalg.norm(values) + jnp.finfo(values.dtype).tiny)
