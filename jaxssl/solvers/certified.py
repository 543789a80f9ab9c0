"""The hinge problem by the method of multipliers, with optax steps inside and a duality gap to stop on.

A round takes a few projected gradient steps on the augmented Lagrangian, moves the multipliers of the hinge
and of the L1 penalty, and then updates the best matrix and the lower bound.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, not_differentiable, project_psd, symmetrize
from jaxssl.solvers.hinge import (
    Basis,
    HingeProblem,
    MetricSolution,
    metric_status,
    sparsify,
    stretch,
    whitening_basis,
)
from jaxssl.solvers.triplets import excesses

_NO_DERIVATIVE = (
    "The certified solver can't be differentiated: its derivative would be that of its stopping rule. "
    'Use minimize_psd, which can, as RS3ML does with solver="paper".'
)
STEPS_PER_ROUND = 8
_MOMENTUM = optax.sgd(1.0, momentum=0.85, nesterov=True)
_FIRST_STEP = 4.0  # over d: the hinge's curvature grows with the dimension
_RELAXATION = 0.7  # how far the hinge's multipliers move in a round
_SMOOTHING = 0.3  # the margin that a typical triplet may give up within a round
_HINGE_SHARE, _L1_SHARE = 0.5, 0.9  # the most curvature that each term may show, times the step size
_NOTCH, _MOST_NOTCHES_DOWN = 1.1, 10  # the step size changes by whole powers of a notch


class Multipliers(NamedTuple):
    """Estimates of the subgradients at the optimum."""

    hinge: Float[Array, "a p q"]
    l1: Float[Array, "d d"]


class Probe(NamedTuple):
    """What a step learns at a point N."""

    point: Float[Array, "d d"]
    hinge_gradient: Float[Array, "d d"]
    gradient: Float[Array, "d d"]
    """Of the hinge and the L1 penalty together."""
    multipliers: Multipliers
    step_size: Float[Array, ""]
    projected: Float[Array, "d d"]


class Lagrangian(NamedTuple):
    """F with its kinks rounded off, each about the slope that its multiplier gives."""

    whitened: HingeProblem
    """Its points and cost are in the basis's coordinates; its L1 penalty is still on M."""
    basis: Basis
    multipliers: Multipliers
    width: Float[Array, ""]
    """The range of margins over which the hinge is rounded."""

    def probe(self, point: Float[Array, "d d"], last: Probe, adapt: Array | bool) -> Probe:
        """Take the projected step from `point`, with the last step size unless told to `adapt` it."""
        problem, basis, (hinge, l1), width = self
        slopes = jnp.clip(hinge + (1 + excesses(problem.points, point, problem.triplets)) / width, 0, 1)
        gradient = hinge_gradient = problem.hinge_gradient(slopes)
        size = jnp.where(adapt, _next_step_size(last, point, hinge_gradient), last.step_size)
        if problem.sparsity is not None:
            l1 = jnp.clip(l1 + self._stiffness(size) * basis.expand(point), -problem.box, problem.box)
            gradient += basis.pull_back(l1)
        projected = project_psd(point - size * (gradient + problem.cost))
        return Probe(point, hinge_gradient, gradient, Multipliers(slopes, l1), size, projected)

    def merit(self, point: Float[Array, "d d"], last: Probe) -> Float[Array, ""]:
        """For line searches: a model of the value after the projected step, with that step as its slope."""
        probe = self.probe(jax.lax.stop_gradient(point), last, False)
        hinge, l1 = jax.tree.map(jnp.subtract, probe.multipliers, self.multipliers)
        value = (probe.multipliers.hinge - self.width * hinge**2 / 2).sum() / self.whitened.triplets.size
        value += ((probe.gradient + self.whitened.cost) * probe.projected).sum()
        value -= (l1**2 / self._stiffness(probe.step_size)).sum() / 2
        residual = probe.point - probe.projected
        return probe.step_size * value + (residual * (residual / 2 + point - probe.point)).sum()

    def _stiffness(self, step_size: Array) -> Array:
        return _L1_SHARE * self.basis.stiffness / step_size


def _next_step_size(last: Probe, point: Array, hinge_gradient: Array) -> Array:
    """Follow the curvature met since the last step: only the few triplets near their kink add to it.

    The size is only ever multiplied by whole powers of 1.1. A size that followed the curvature exactly would
    pick up its rounding errors, and those would grow from step to step.
    """
    ratio = ((point - last.point) ** 2).sum() / ((hinge_gradient - last.hinge_gradient) ** 2).sum()
    notches = jnp.floor(jnp.log(_HINGE_SHARE * jnp.sqrt(ratio) / last.step_size) / math.log(_NOTCH))
    return last.step_size * _NOTCH ** jnp.where(ratio > 0, jnp.clip(notches, -_MOST_NOTCHES_DOWN, 1), 0)


class _State(NamedTuple):
    point: Float[Array, "d d"]
    optimizer: optax.OptState
    probe: Probe
    multipliers: Multipliers
    width: Float[Array, ""]
    best: Float[Array, "d d"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]
    history: Float[Array, "checks"]
    rounds: Int[Array, ""]


@jit
def solve_hinge(
    problem: HingeProblem,
    tol: Number = 0.01,
    *,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> MetricSolution:
    """Minimize the problem's F until F(M) ≤ (1 + tol)·optimum is proved, or for about `max_steps` steps.

    M is positive semidefinite and, with an L1 penalty, has exact zeros. The `optimizer` is handed the step
    of projected gradient descent in place of a gradient. That step is well scaled and vanishes only at the
    optimum, so `optax.sgd(1.0)` is plain projected descent and even Adam has the right fixed point. The
    default adds Nesterov momentum. A step costs one d×d eigendecomposition and O(ld² + l²d).

    Its stopping rule and its zeros have no useful derivative, so differentiating it raises an error.

    Args:
        problem: The `HingeProblem` to solve.
        tol: Stop once the objective is proved to be at most (1 + tol) times the optimum.
        optimizer: Any optax transformation, or None for the default.
        max_steps: The most steps to take.

    >>> import jax.numpy as jnp
    >>> from jaxssl import HingeProblem, listed_triplets, solve_hinge
    >>> X = jnp.array([[0.0], [1.0], [2.0]])
    >>> solution = solve_hinge(HingeProblem(X, listed_triplets([[0, 1, 2]]), cost=jnp.eye(1)))
    >>> bool(solution.converged), round(float(solution.M[0, 0]), 2)
    (True, 0.33)
    """
    problem = not_differentiable(problem, _NO_DERIVATIVE)
    stepper = optax.with_extra_args_support(_MOMENTUM if optimizer is None else optimizer)
    basis = whitening_basis(problem)
    points, triplets, cost, sparsity = problem
    whitened = HingeProblem(matmul(points, basis.P), triplets, basis.pull_back(cost), sparsity)
    cost_values, cost_vectors = lapack.eigh(whitened.cost)

    def step(index: Array, carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        state, gradients, slopes = carry
        lagrangian = Lagrangian(whitened, basis, state.multipliers, state.width)
        # New multipliers change the gradient, so a round's first step says nothing about curvature.
        probe = lagrangian.probe(state.point, state.probe, index > 0)
        residual, extras = state.point - probe.projected, {}
        if optimizer is not None:
            merit = lambda N: lagrangian.merit(N, probe)  # noqa: E731
            extras = {"value": merit(state.point), "grad": residual, "value_fn": merit}
        update, memory = stepper.update(residual, state.optimizer, state.point, **extras)
        state = state._replace(point=symmetrize(state.point + update), optimizer=memory, probe=probe)
        return state, gradients + probe.gradient, slopes + probe.multipliers.hinge.sum() / triplets.size

    def run_round(state: _State) -> _State:
        state, gradients, slopes = jax.lax.fori_loop(0, STEPS_PER_ROUND, step, (state, zero, zero[0, 0]))
        probe = state.probe
        M = symmetrize(basis.expand(probe.projected))
        if sparsity is not None:
            M = sparsify(problem, basis, M, probe.multipliers.l1, tol, state.rounds)
        M, value = stretch(problem, M, tol)
        better = value < state.objective
        objective = jnp.where(better, value, state.objective)

        # By duality F ≥ θ·mean(slopes), for the largest θ ≤ 1 with cost + θ·gradient ⪰ 0. Where the cost
        # vanishes nothing can be proved; the floor adds a cost worth a tenth of the tolerance at this point.
        floor = tol / 10 * objective / (1 + jnp.trace(probe.projected))
        inverse_root = cost_vectors / jnp.sqrt(jnp.maximum(cost_values, floor))
        least = lapack.eigvalsh(matmul(matmul(inverse_root.T, gradients), inverse_root))[0]
        lower_bound = jnp.fmax(state.lower_bound, slopes / jnp.maximum(STEPS_PER_ROUND, -least))

        hinge = optax.incremental_update(probe.multipliers.hinge, state.multipliers.hinge, _RELAXATION)
        typical = jnp.fmax((hinge**2).sum() / hinge.sum(), objective)
        width = state.width * 2 ** jnp.clip(jnp.round(jnp.log2(_SMOOTHING / typical / state.width)), -1, 1)
        return state._replace(
            probe=probe._replace(step_size=probe.step_size * width / state.width),
            multipliers=Multipliers(hinge, probe.multipliers.l1),
            width=width,
            best=jnp.where(better, M, state.best),
            objective=objective,
            lower_bound=lower_bound,
            history=state.history.at[state.rounds + 1].set(objective),
            rounds=state.rounds + 1,
        )

    def converged(state: _State) -> Array:
        return state.objective <= (1 + tol) * state.lower_bound

    def unfinished(state: _State) -> Array:
        return ~converged(state) & (state.rounds < max_rounds) & (triplets.size > 0)

    zero, one = jnp.zeros_like(whitened.cost), jnp.ones((), whitened.cost.dtype)
    start = 2 / len(zero) * jnp.eye(len(zero), dtype=zero.dtype)
    none = Multipliers(jnp.zeros((*triplets.near.shape, triplets.far.shape[1]), zero.dtype), zero)
    max_rounds = -(-max_steps // STEPS_PER_ROUND)
    history = jnp.full(max_rounds + 1, jnp.nan, zero.dtype).at[0].set(1)  # M = 0 is the first best: F(0) = 1
    probe = Probe(start, zero, zero, none, _FIRST_STEP / len(zero) * one, zero)
    state = _State(start, stepper.init(start), probe, none, one, zero, one, 0 * one, history, jnp.int32(0))
    end = jax.lax.while_loop(unfinished, run_round, state)
    status = metric_status(triplets, end.best, end.point.sum() + cost.sum(), converged(end))
    steps = end.rounds * STEPS_PER_ROUND
    return MetricSolution(
        end.best, end.objective, end.lower_bound, converged(end), end.history, steps, status
    )
