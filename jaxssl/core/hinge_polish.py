"""From one of the solver's iterates to a matrix worth returning: exact zeros, and the best scale."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, ScalarLike

from jaxssl.core.hinge_basis import Basis
from jaxssl.core.hinge_problem import HingeProblem
from jaxssl.numerics import lapack
from jaxssl.solvers.triplets import excesses, mean_hinge

# Entries and features are zeroed when their effect is under these many tolerances. The limits fall in each
# round, so that a zero which costs too much can't keep the gap open.
_ENTRY_LIMIT, _ENTRY_DECAY = 1.0, 0.83
_FEATURE_LIMIT, _FEATURE_DECAY = 0.05, 0.98
_UNSUPPORTED = 30.0  # how much larger the limit is for an entry whose multiplier says that it should be zero


def sparsify(
    problem: HingeProblem,
    basis: Basis,
    M: Float[Array, "d d"],
    l1: Float[Array, "d d"],
    tol: ScalarLike,
    rounds: Int[Array, ""],
) -> Float[Array, "d d"]:
    """Zero negligible features and entries. Restoring M ⪰ 0 on the kept diagonal spares the zeros."""
    effect = M * basis.units
    size = jnp.minimum(tol, 0.01) * jnp.minimum(2 * effect.max(), 1)
    least = size * _FEATURE_LIMIT * _FEATURE_DECAY**rounds
    limit = size * _ENTRY_LIMIT * _ENTRY_DECAY**rounds
    # At the optimum an entry is zero unless its multiplier is at the bound of its sign.
    supported = (l1 * jnp.sign(M) >= problem.box) & (problem.box > 0)
    needed = jnp.abs(effect) > jnp.where(supported, limit, jnp.maximum(_UNSUPPORTED * limit, least))
    kept = needed.any(1) & (jnp.diag(effect) > least)
    nonzero = (needed | jnp.eye(len(M), dtype=bool)) & kept & kept[:, None]
    effect = jnp.where(nonzero | (problem.sparsity == 0), effect, 0)
    deficit = jnp.maximum(-lapack.eigvalsh(effect)[0], 0)
    return (effect + jnp.diag(kept * deficit)) / basis.units


def stretch(problem: HingeProblem, M: Float[Array, "d d"], tol: ScalarLike) -> tuple[Array, Array]:
    """The best of a few multiples of M, and its F, which under weak penalties a small violation dominates."""
    factors = 1 + tol * jnp.array([0, 0.7, 3, 10], M.dtype)
    excess = factors[:, None, None, None] * excesses(problem.points, M, problem.triplets)
    values = mean_hinge(excess, problem.triplets) + factors * problem.penalty(M)
    return factors[values.argmin()] * M, values.min()
