"""The hinge problem by the method of multipliers, with optax steps inside and a duality gap to stop on.

A round takes a few projected gradient steps on the augmented Lagrangian, moves the multipliers of the hinge
and of the L1 penalty, and then updates the best matrix and the lower bound.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, ScalarLike

from jaxssl.core.hinge_basis import Basis, whitening_basis
from jaxssl.core.hinge_problem import HingeProblem, MetricSolution, metric_status
from jaxssl.core.triplets import excesses, mean_hinge
from jaxssl.numerics.linalg import matmul, project_psd, symmetrize

STEPS_PER_ROUND = 8
_MOMENTUM = optax.sgd(1.0, momentum=0.85, nesterov=True)
_HINGE_SHARE, _L1_SHARE = 0.5, 0.9  # of the curvature that a step can bear, which is 4/3 with momentum
_NOTCH, _MOST_NOTCHES_DOWN = 1.1, 10  # the step size changes by whole powers of a notch
_FIRST_STEP = 4.0  # over d: the hinge's curvature grows with the dimension
_RELAXATION = 0.7  # how far the hinge's multipliers move in a round
_SMOOTHING = 0.3  # the margin that a typical triplet may give up within a round
# Entries and features are zeroed when their effect is under these many tolerances. The limits fall in each
# round, so that a zero which costs too much can't keep the gap open.
_ENTRY_LIMIT, _ENTRY_DECAY, _FEATURE_LIMIT, _FEATURE_DECAY = 1.0, 0.83, 0.05, 0.98
_UNSUPPORTED = 30.0  # how much larger the limit is for an entry whose multiplier says that it should be zero


class _Multipliers(NamedTuple):
    hinge: Float[Array, "a p q"]
    l1: Float[Array, "d d"]


class _Probe(NamedTuple):
    """What a step learns at a point."""

    point: Float[Array, "d d"]
    hinge_gradient: Float[Array, "d d"]
    gradient: Float[Array, "d d"]
    """Of the hinge and the L1 penalty together."""
    multipliers: _Multipliers
    step_size: Float[Array, ""]
    projected: Float[Array, "d d"]


class _State(NamedTuple):
    point: Float[Array, "d d"]
    optimizer: optax.OptState
    probe: _Probe
    multipliers: _Multipliers
    width: Float[Array, ""]
    best: Float[Array, "d d"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]
    history: Float[Array, "checks"]
    rounds: Int[Array, ""]


@functools.partial(jax.jit, static_argnames=("optimizer", "max_steps"))
def solve_hinge(
    problem: HingeProblem,
    tol: ScalarLike = 0.01,
    *,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> MetricSolution:
    """Minimize the problem's F until F(M) ≤ (1 + tol)·optimum is proved, or for about `max_steps` steps.

    M is positive semidefinite and, with an L1 penalty, has exact zeros. The `optimizer` is handed the step
    of projected gradient descent in place of a gradient. That step is well scaled and vanishes only at the
    optimum, so `optax.sgd(1.0)` is plain projected descent and even Adam has the right fixed point. The
    default adds Nesterov momentum. A step costs one d×d eigendecomposition and O(ld² + l²d).

    >>> from jaxssl.core.triplets import listed_triplets
    >>> X = jnp.array([[0.0], [1.0], [2.0]])
    >>> solution = solve_hinge(HingeProblem(X, listed_triplets([[0, 1, 2]]), cost=jnp.eye(1)))
    >>> bool(solution.converged), round(float(solution.M[0, 0]), 2)
    (True, 0.33)
    """
    stepper = optax.with_extra_args_support(_MOMENTUM if optimizer is None else optimizer)
    basis = whitening_basis(problem)
    whitened = HingeProblem(matmul(problem.points, basis.P), problem.triplets, basis.pull_back(problem.cost))
    cost_values, cost_vectors = jnp.linalg.eigh(whitened.cost)
    count, sparse = jnp.maximum(problem.triplets.size, 1), problem.sparsity is not None

    def probe_at(point: Array, state: _State, adapt: Array | bool) -> _Probe:
        last, (hinge, l1) = state.probe, state.multipliers
        slopes = jnp.clip(
            hinge + (1 + excesses(whitened.points, point, problem.triplets)) / state.width, 0, 1
        )
        gradient = hinge_gradient = whitened.hinge_gradient(slopes)
        size = jnp.where(adapt, _next_step_size(last, point, hinge_gradient), last.step_size)
        if sparse:
            l1 = jnp.clip(
                l1 + _L1_SHARE * basis.stiffness / size * basis.expand(point), -problem.box, problem.box
            )
            gradient += basis.pull_back(l1)
        projected = project_psd(point - size * (gradient + whitened.cost))
        return _Probe(point, hinge_gradient, gradient, _Multipliers(slopes, l1), size, projected)

    def merit(point: Array, state: _State) -> Array:
        """For line searches: the Lagrangian's model after the projected step, which is its gradient."""
        probe = probe_at(jax.lax.stop_gradient(point), state, False)
        hinge, l1 = jax.tree.map(jnp.subtract, probe.multipliers, state.multipliers)
        linear = (
            probe.multipliers.hinge.sum() / count + ((probe.gradient + whitened.cost) * probe.projected).sum()
        )
        residual = probe.point - probe.projected
        value = (
            probe.step_size * (linear - state.width * (hinge**2).sum() / (2 * count))
            + (residual**2).sum() / 2
        )
        value -= ((probe.step_size * l1) ** 2 / basis.stiffness).sum() / (2 * _L1_SHARE)
        return value + (residual * (point - probe.point)).sum()

    def step(index: Array, carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, gradients, slopes = carry
        # New multipliers change the gradient, so a round's first step says nothing about curvature.
        state = state._replace(probe=probe_at(state.point, state, index > 0))
        residual, extras = state.point - state.probe.projected, {}
        if optimizer is not None:
            extras = {
                "value": merit(state.point, state),
                "grad": residual,
                "value_fn": lambda N: merit(N, state),
            }
        update, memory = stepper.update(residual, state.optimizer, state.point, **extras)
        moved = state._replace(point=symmetrize(state.point + update), optimizer=memory)
        return moved, gradients + state.probe.gradient, slopes + state.probe.multipliers.hinge.sum() / count

    def run_round(state: _State) -> _State:
        state, gradients, slopes = jax.lax.fori_loop(0, STEPS_PER_ROUND, step, (state, zero, zero[0, 0]))
        probe = state.probe
        M = symmetrize(basis.expand(probe.projected))
        if sparse:
            M = _sparsify(problem, basis, M, probe.multipliers.l1, tol, state.rounds)
        M, value = _stretch(problem, M, tol)
        better = value < state.objective
        objective = jnp.where(better, value, state.objective)

        # By duality F ≥ θ·mean(slopes), for the largest θ ≤ 1 with cost + θ·gradient ⪰ 0. Where the cost
        # vanishes nothing can be proved; the floor adds a cost worth a tenth of the tolerance at this point.
        floor = tol / 10 * objective / (1 + jnp.trace(probe.projected))
        inverse_root = cost_vectors / jnp.sqrt(jnp.maximum(cost_values, floor))
        least = jnp.linalg.eigvalsh(matmul(matmul(inverse_root.T, gradients), inverse_root))[0]
        lower_bound = jnp.fmax(state.lower_bound, slopes / jnp.maximum(STEPS_PER_ROUND, -least))

        hinge = optax.incremental_update(probe.multipliers.hinge, state.multipliers.hinge, _RELAXATION)
        typical = jnp.fmax((hinge**2).sum() / hinge.sum(), objective)
        width = state.width * 2 ** jnp.clip(jnp.round(jnp.log2(_SMOOTHING / typical / state.width)), -1, 1)
        return state._replace(
            probe=probe._replace(step_size=probe.step_size * width / state.width),
            multipliers=_Multipliers(hinge, probe.multipliers.l1),
            width=width,
            best=jnp.where(better, M, state.best),
            objective=objective,
            lower_bound=lower_bound,
            history=state.history.at[state.rounds + 1].set(objective),
            rounds=state.rounds + 1,
        )

    def converged(state: _State) -> Array:
        return state.objective <= (1 + tol) * state.lower_bound

    zero, one = jnp.zeros_like(whitened.cost), jnp.ones((), whitened.cost.dtype)
    start = 2 / len(zero) * jnp.eye(len(zero), dtype=zero.dtype)
    none = _Multipliers(
        jnp.zeros((*problem.triplets.near.shape, problem.triplets.far.shape[1]), zero.dtype), zero
    )
    max_rounds = -(-max_steps // STEPS_PER_ROUND)
    history = jnp.full(max_rounds + 1, jnp.nan, zero.dtype).at[0].set(1)  # M = 0 is the first best: F(0) = 1
    probe = _Probe(start, zero, zero, none, _FIRST_STEP / len(zero) * one, zero)
    state = _State(start, stepper.init(start), probe, none, one, zero, one, 0 * one, history, jnp.int32(0))
    end = jax.lax.while_loop(
        lambda s: ~converged(s) & (s.rounds < max_rounds) & (problem.triplets.size > 0), run_round, state
    )
    status = metric_status(problem, end.best, converged(end))
    steps = end.rounds * STEPS_PER_ROUND
    return MetricSolution(
        end.best, end.objective, end.lower_bound, converged(end), end.history, steps, status
    )


def _next_step_size(last: _Probe, point: Array, hinge_gradient: Array) -> Array:
    """Follow the curvature met since the last step: only the few triplets near their kink add to it.

    Whole notches keep rounding errors out of the step size, where they would grow from step to step.
    """
    ratio = ((point - last.point) ** 2).sum() / ((hinge_gradient - last.hinge_gradient) ** 2).sum()
    notches = jnp.floor(jnp.log(_HINGE_SHARE * jnp.sqrt(ratio) / last.step_size) / math.log(_NOTCH))
    return last.step_size * _NOTCH ** jnp.where(ratio > 0, jnp.clip(notches, -_MOST_NOTCHES_DOWN, 1), 0)


def _sparsify(
    problem: HingeProblem, basis: Basis, M: Array, l1: Array, tol: ScalarLike, rounds: Array
) -> Array:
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
    deficit = jnp.maximum(-jnp.linalg.eigvalsh(effect)[0], 0)
    return (effect + jnp.diag(kept * deficit)) / basis.units


def _stretch(problem: HingeProblem, M: Array, tol: ScalarLike) -> tuple[Array, Array]:
    """The best of a few multiples of M, and its F, which under weak penalties a small violation dominates."""
    factors = 1 + tol * jnp.array([0, 0.7, 3, 10], M.dtype)
    excess = excesses(problem.points, M, problem.triplets)
    values = mean_hinge(factors[:, None, None, None] * excess, problem.triplets) + factors * problem.penalty(
        M
    )
    return factors[values.argmin()] * M, values.min()
