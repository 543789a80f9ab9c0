"""The certified solver's first rounds on a wide table, with N = VVᵀ for a thin V (Burer and Monteiro 2003).

Such an N needs no projection, so a step costs O(d²r) for r columns, and no d×d eigendecomposition. The steps
run in float32; the referee checks their results in the problem's own precision. If the optimum's rank is
above r the gap stays open, and the full rounds take over.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import inner, matmul, symmetrize
from jaxssl.solvers.hinge import Basis, HingeProblem, stretch
from jaxssl.solvers.rounds import (
    MOMENTUM,
    STEPS_PER_ROUND,
    Evidence,
    Multipliers,
    Progress,
    Referee,
    l1_stiffness,
    next_step_size,
)
from jaxssl.solvers.triplets import excesses

LEAST_ROUNDS_PER_CHECK, _MOST_ROUNDS_PER_CHECK = 4, 32
_LEAST_RANK = 64
_PACE = 0.97  # the rounds go on while the unproved share of F has fallen by this factor in each, on average
_BARRIER = 0.04  # about the tolerances that it costs to keep V's spare columns alive
_PROMISE = 0.7  # the tolerances by which F may exceed the mean slope when a check is worth its time
_DAMPING = 1.7  # times the gradient's spectral norm, which is the curvature that a short column of V meets
_POWER_STEPS = 4


class _Factor(NamedTuple):
    V: Float[Array, "d r"]
    momentum: optax.OptState
    steepest: Float[Array, "d"]
    """Follows the gradient's dominant eigenvector."""
    mean: Multipliers
    """Over the last round's steps."""
    progress: Progress


def factored_rounds(
    referee: Referee, whitened: HingeProblem, progress: Progress, evidence: Evidence, max_rounds: int
) -> tuple[Float[Array, "d d"], Progress, Evidence]:
    """Run rounds until the gap closes or stops closing. Return N, and where the rounds stand."""
    dtype, triplets = whitened.cost.dtype, whitened.triplets
    rough = (referee.problem, whitened, referee.basis, referee.tol)
    rough_problem, rough_whitened, basis, tol = _cast(rough, jnp.float32)

    def promising(state: _Factor) -> Bool[Array, ""]:
        """Once the multipliers have settled, the bound is their mean slope, a little below F."""
        U = matmul(basis.P, state.V)
        gap = stretch(rough_problem, inner(U, U), tol)[1] * triplets.size / state.mean.hinge.sum() - 1
        return (gap >= 0) & (gap <= _PROMISE * tol)

    def run_to_check(carry: tuple[_Factor, Evidence]) -> tuple[_Factor, Evidence]:
        state, evidence = carry
        first = state.progress.rounds

        def unchecked(state: _Factor) -> Bool[Array, ""]:
            taken = state.progress.rounds - first
            due = (taken >= _MOST_ROUNDS_PER_CHECK) | (state.progress.rounds >= max_rounds)
            return ~due & ((taken < LEAST_ROUNDS_PER_CHECK) | ~promising(state))

        state = jax.lax.while_loop(unchecked, lambda state: _round(state, rough_whitened, basis, tol), state)
        V, (slopes, l1), progress = _cast((state.V, state.mean, state.progress), dtype)
        # Rounding may have left the multipliers just outside their limits, where they would prove nothing.
        slopes, l1 = jnp.clip(slopes, 0, 1), jnp.clip(symmetrize(l1), -whitened.box, whitened.box)
        gradient = whitened.hinge_gradient(slopes)
        if whitened.sparsity is not None:
            gradient += referee.basis.pull_back(l1)
        # In float32 a multiplier at its limit may round to just inside it.
        last_l1 = progress.multipliers.l1 * (1 + jnp.finfo(jnp.float32).eps.item())
        mean_slope = slopes.sum() / triplets.size
        return state, referee.check(evidence, inner(V, V), last_l1, gradient, mean_slope, progress.rounds)

    def closing(carry: tuple[_Factor, Evidence]) -> Bool[Array, ""]:
        rounds, evidence = carry[0].progress.rounds, carry[1]
        on_pace = 1 - evidence.lower_bound / evidence.objective <= _PACE**rounds
        return on_pace & ~evidence.proves(referee.tol) & (rounds < max_rounds) & (triplets.size > 0)

    start = _start(rough_whitened, _cast(progress, jnp.float32))
    end, evidence = jax.lax.while_loop(closing, run_to_check, (start, evidence))
    # Columns in extreme units can overflow float32. The full rounds then begin afresh.
    finite = jnp.isfinite(end.V).all()
    V, progress = _cast(optax.tree.where(finite, (end.V, end.progress), (start.V, start.progress)), dtype)
    return inner(V, V), progress._replace(rounds=end.progress.rounds), evidence


def _start(whitened: HingeProblem, progress: Progress) -> _Factor:
    """V takes the directions in which F falls fastest from M = 0, where every triplet has the slope one."""
    points, triplets, cost, _ = whitened
    rank = max(16 * math.ceil(len(cost) / 64), _LEAST_RANK)  # a quarter of d, in sizes that multiply fast
    slopes = ((triplets.near >= 0)[:, :, None] & (triplets.far >= 0)[:, None]).astype(points.dtype)
    axes = lapack.eigh(whitened.hinge_gradient(slopes) + cost)[1]
    V = axes[:, :rank] / math.sqrt(rank)
    return _Factor(V, MOMENTUM.init(V), axes[:, 0], progress.multipliers._replace(hinge=slopes), progress)


def _round(state: _Factor, whitened: HingeProblem, basis: Basis, tol: Array) -> _Factor:
    points, triplets, cost, sparsity = whitened
    multipliers, width, size, _ = state.progress
    rank, mean_slope = state.V.shape[1], state.mean.hinge.sum() / triplets.size
    barrier, identity = _BARRIER * tol * mean_slope / rank, jnp.eye(rank, dtype=cost.dtype)

    steepest, gradient = state.steepest, whitened.hinge_gradient(state.mean.hinge) + cost
    for _ in range(_POWER_STEPS):
        unit = steepest / jnp.linalg.norm(steepest)
        steepest = matmul(gradient, unit) + matmul(matmul(state.mean.l1, matmul(basis.P, unit)), basis.P)
    damping = _DAMPING * jnp.linalg.norm(steepest)

    def step(index: Array, carry: tuple) -> tuple:
        V, momentum, size, last_V, last_pull, _, total = carry
        excess, pull_back = jax.vjp(lambda rows: excesses(rows, identity, triplets), matmul(points, V))
        slopes, l1 = multipliers.slopes(excess, width), multipliers.l1
        pull = matmul(points.T, pull_back(slopes)[0]) / (2 * triplets.size)

        # With its columns weighted so, a step moves VVᵀ about as far as a projected step would move N.
        values = (V * V).sum(0)
        weights = values + size * damping
        lengths = ((V - last_V) ** 2 * weights).sum(), ((pull - last_pull) ** 2 / weights).sum()
        size = jnp.where(index > 0, next_step_size(size, *lengths), size)
        size = jnp.minimum(size, values.mean() / damping)  # a larger one would only soften the L1 penalty

        # Without the barrier, a column could shrink so far that it took hundreds of steps to grow back.
        direction = pull + matmul(cost, V) - barrier * V / (values + barrier / damping)
        if sparsity is not None:
            U = matmul(basis.P, V)
            l1 = jnp.clip(l1 + l1_stiffness(basis, size) * inner(U, U), -whitened.box, whitened.box)
            direction += matmul(basis.P.T, matmul(l1, U))
        direction -= matmul(V / weights, matmul(V.T, direction)) / 2  # VVᵀ feels this part twice
        update, momentum = MOMENTUM.update(size * direction / weights, momentum)
        seen = Multipliers(slopes, l1)
        return V + update, momentum, size, V, pull, seen, optax.tree.add(total, seen)

    # Turned so that its columns are orthogonal, V has N's eigenvalues as their squared lengths.
    turn = lapack.eigh(matmul(state.V.T, state.V))[1]
    V, momentum = jax.tree.map(lambda columns: matmul(columns, turn), (state.V, state.momentum))
    carry = (V, momentum, size, V, V, multipliers, optax.tree.zeros_like(multipliers))
    V, momentum, size, _, _, seen, total = jax.lax.fori_loop(0, STEPS_PER_ROUND, step, carry)
    mean = optax.tree.scale(1 / STEPS_PER_ROUND, total)
    return _Factor(V, momentum, steepest, mean, state.progress.next_round(seen, size, mean_slope))


def _cast(tree: Any, dtype: Any) -> Any:
    """Convert the floating-point leaves."""

    def convert(leaf: Any) -> Any:
        return jnp.asarray(leaf, dtype) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating) else leaf

    return jax.tree.map(convert, tree)
