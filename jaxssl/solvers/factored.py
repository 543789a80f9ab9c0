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
from jaxtyping import Array, Float

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import inner, matmul, symmetrize
from jaxssl.solvers.hinge import HingeProblem, stretch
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

LEAST_ROUNDS_PER_CHECK, MOST_ROUNDS_PER_CHECK = 4, 16
_PACE = 0.97  # the rounds go on while the unproved share of F falls by this factor in each, on average
_BARRIER = 0.2  # the tolerances that it may cost to keep V's spare columns alive
_DAMPING = 1.7  # over the gradient's norm, which is the curvature that a short column of V meets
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
    dtype, d, triplets = whitened.cost.dtype, len(whitened.cost), whitened.triplets
    rank = min(16 * round(math.sqrt(d) / 3.2), d)
    problem, basis, points, tol = _cast((referee.problem, referee.basis, whitened.points, referee.tol), "float32")
    P, identity = basis.P, jnp.eye(rank, dtype="float32")

    def run_round(state: _Factor) -> _Factor:
        multipliers, width, size, *_ = state.progress
        steepest, gradient = state.steepest, problem.hinge_gradient(state.mean.hinge) + state.mean.l1 + problem.cost
        for _ in range(_POWER_STEPS):
            steepest = matmul(matmul(gradient, matmul(P, steepest / jnp.linalg.norm(steepest))), P)
        damping = _DAMPING * jnp.linalg.norm(steepest)
        mean_slope = state.mean.hinge.sum() / triplets.size
        barrier = _BARRIER * tol * mean_slope / rank

        def step(index: Array, carry: tuple) -> tuple:
            V, momentum, size, last_V, last_pull, _, total = carry
            excess, pull_back = jax.vjp(lambda rows: excesses(rows, identity, triplets), matmul(points, V))
            slopes, l1 = multipliers.slopes(excess, width), multipliers.l1
            pull = matmul(points.T, pull_back(slopes)[0]) / (2 * triplets.size)

            # In this metric a step moves VVᵀ about as far as a projected step would move N.
            gram = matmul(V.T, V)
            metric = gram + size * damping * identity
            inverse, move, change = lapack.inv(metric), V - last_V, pull - last_pull
            lengths = (matmul(move, metric) * move).sum(), (matmul(change, inverse) * change).sum()
            size = jnp.where(index > 0, next_step_size(size, *lengths), size)
            size = jnp.minimum(size, jnp.trace(gram) / (rank * damping))

            U = matmul(P, V)
            if problem.sparsity is not None:
                l1 = jnp.clip(l1 + l1_stiffness(basis, size) * inner(U, U), -problem.box, problem.box)
            # A column that had shrunk to nothing would take hundreds of steps to grow where it is needed.
            push = barrier * matmul(V, lapack.inv(gram + (barrier / damping + 1e-7 * jnp.trace(gram)) * identity))
            direction = matmul(pull + matmul(P.T, matmul(problem.cost + l1, U)) - push, inverse)
            direction -= matmul(V, matmul(inverse, matmul(V.T, direction))) / 2  # VVᵀ feels this part twice
            update, momentum = MOMENTUM.update(size * direction, momentum)
            seen = Multipliers(slopes, l1)
            return V + update, momentum, size, V, pull, seen, jax.tree.map(jnp.add, total, seen)

        carry = (state.V, state.momentum, size, state.V, state.V, multipliers, optax.tree.zeros_like(multipliers))
        V, momentum, size, _, _, seen, total = jax.lax.fori_loop(0, STEPS_PER_ROUND, step, carry)
        mean = jax.tree.map(lambda part: part / STEPS_PER_ROUND, total)
        return _Factor(V, momentum, steepest, mean, state.progress.next_round(seen, size, mean_slope))

    def promising(state: _Factor) -> Array:
        """The bound is at most the mean slope, so until F nears that, a check can't end the rounds."""
        U = matmul(P, state.V)
        value = stretch(problem, inner(U, U), tol)[1]
        return value <= (1 + 0.75 * tol) * state.mean.hinge.sum() / triplets.size

    def run_to_check(carry: tuple[_Factor, Evidence]) -> tuple[_Factor, Evidence]:
        state, evidence = carry
        first = state.progress.rounds

        def unchecked(state: _Factor) -> Array:
            taken = state.progress.rounds - first
            due = (taken >= MOST_ROUNDS_PER_CHECK) | (state.progress.rounds >= max_rounds)
            return ~due & ((taken < LEAST_ROUNDS_PER_CHECK) | ~promising(state))

        state = jax.lax.while_loop(unchecked, run_round, state)
        V, (slopes, l1), last_l1 = _cast((state.V, state.mean, state.progress.multipliers.l1), dtype)
        # Rounding may have left the multipliers just outside their limits, where they would prove nothing.
        box = referee.problem.box
        slopes, l1 = jnp.clip(slopes, 0, 1), jnp.clip(symmetrize(l1), -box, box)
        gradient = whitened.hinge_gradient(slopes) + referee.basis.pull_back(l1)
        mean_slope = slopes.sum() / triplets.size
        return state, referee.check(evidence, inner(V, V), last_l1, gradient, mean_slope, state.progress.rounds)

    def closing(carry: tuple[_Factor, Evidence]) -> Array:
        (*_, progress), evidence = carry
        on_pace = 1 - evidence.lower_bound / evidence.objective <= _PACE**progress.rounds
        return on_pace & ~evidence.proves(referee.tol) & (progress.rounds < max_rounds) & (triplets.size > 0)

    # Start in the directions along which F falls fastest from M = 0, where every triplet has the slope one.
    ones = jnp.isfinite(excesses(whitened.points, whitened.cost, triplets)).astype(dtype)
    axes = lapack.eigh(_cast(whitened.hinge_gradient(ones) + whitened.cost, "float32"))[1]
    V, progress = axes[:, :rank] * math.sqrt(START / rank), _cast(progress, "float32")
    start = _Factor(V, MOMENTUM.init(V), axes[:, 0]+axes[:, -1], _cast(Multipliers(ones, progress.multipliers.l1), "float32"), progress)
    end, evidence = jax.lax.while_loop(closing, run_to_check, (start, evidence))
    V, progress = _cast((end.V, end.progress), dtype)
    return inner(V, V), progress, evidence


def _cast(tree: Any, dtype: Any) -> Any:
    """Convert the floating-point leaves."""
    return jax.tree.map(lambda x: jnp.asarray(x, dtype) if jnp.issubdtype(jnp.result_type(x), jnp.floating) else x, tree)
START=1.
