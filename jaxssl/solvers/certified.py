"""RS3ML's default solver: `projected_descent` in `methods/rs3ml.py`, made faster and given a proof.

It minimizes the same objective by the same loop, an optax step and then `project_psd`, with four changes:

1. It works in whitened coordinates, so that one step size suits all directions, whatever the columns' units.
2. It rounds off the kinks of the hinge and of the L1 penalty, so that the step size need not decay.
3. After each round of a few steps it updates the Lagrange multipliers of those kinks, which takes back the
   error of that rounding. This is the method of multipliers.
4. The multipliers give a lower bound on the optimum. It stops once the objective is within `tol` of that
   bound, and sets to zero the entries that the multipliers show to be negligible.

A wide table begins with the cheaper rounds of `factored_rounds`, which need no eigendecomposition.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, not_differentiable, project_psd, symmetrize
from jaxssl.numerics.status import Status
from jaxssl.solvers.factored import LEAST_ROUNDS_PER_CHECK, factored_rounds
from jaxssl.solvers.hinge import Basis, HingeProblem, MetricSolution, metric_status, whitening_basis
from jaxssl.solvers.rounds import (
    FIRST_STEP,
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

_MOST_PATIENT_COLUMNS = 512
_ROUNDS_PER_FORECAST = 5 * LEAST_ROUNDS_PER_CHECK
_NO_DERIVATIVE = (
    "The certified solver can't be differentiated: its derivative would be that of its stopping rule. "
    'Use minimize_psd, which can, as RS3ML does with solver="projected".'
)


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
        problem, basis, multipliers, width = self
        slopes, l1 = (
            multipliers.slopes(excesses(problem.points, point, problem.triplets), width),
            multipliers.l1,
        )
        gradient = hinge_gradient = problem.hinge_gradient(slopes)
        lengths = ((point - last.point) ** 2).sum(), ((hinge_gradient - last.hinge_gradient) ** 2).sum()
        size = jnp.where(adapt, next_step_size(last.step_size, *lengths), last.step_size)
        if problem.sparsity is not None:
            l1 = jnp.clip(l1 + l1_stiffness(basis, size) * basis.expand(point), -problem.box, problem.box)
            gradient += basis.pull_back(l1)
        projected = project_psd(point - size * (gradient + problem.cost))
        return Probe(point, hinge_gradient, gradient, Multipliers(slopes, l1), size, projected)

    def merit(self, point: Float[Array, "d d"], last: Probe) -> Float[Array, ""]:
        """For line searches: a model of the value after the projected step, with that step as its slope."""
        probe = self.probe(jax.lax.stop_gradient(point), last, False)
        hinge, l1 = jax.tree.map(jnp.subtract, probe.multipliers, self.multipliers)
        value = (probe.multipliers.hinge - self.width * hinge**2 / 2).sum() / self.whitened.triplets.size
        value += ((probe.gradient + self.whitened.cost) * probe.projected).sum()
        value -= (l1**2 / l1_stiffness(self.basis, probe.step_size)).sum() / 2
        residual = probe.point - probe.projected
        return probe.step_size * value + (residual * (residual / 2 + point - probe.point)).sum()


class _Totals(NamedTuple):
    """Sums over the steps since the last check."""

    gradient: Float[Array, "d d"]
    mean_slope: Float[Array, ""]
    weight: Float[Array, ""]


class _Forecast(NamedTuple):
    gap: Float[Array, ""]
    hopeless: Bool[Array, ""]

    def update(self, evidence: Evidence, rounds_left: Array, tol: Number) -> "_Forecast":
        """Whether the gap would stay open, if it went on closing at its pace since the last forecast."""
        gap = 1 - evidence.lower_bound / evidence.objective
        return _Forecast(gap, gap * (gap / self.gap) ** (rounds_left / _ROUNDS_PER_FORECAST) > tol)


class _State(NamedTuple):
    point: Float[Array, "d d"]
    optimizer: optax.OptState
    probe: Probe
    totals: _Totals
    progress: Progress
    evidence: Evidence
    forecast: _Forecast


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
    default adds Nesterov momentum. A step costs one d×d eigendecomposition and O(ld² + l²d). With over
    128 columns and the default optimizer, the steps first move a factor of about d/4 columns, which needs
    none; full steps follow only if that does not close the gap. With over 512 columns they
    are so dear that they stop early if the gap closes too slowly for `max_steps` to suffice.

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
    stepper = optax.with_extra_args_support(MOMENTUM if optimizer is None else optimizer)
    basis = whitening_basis(problem)
    points, triplets, cost, sparsity = problem
    whitened = HingeProblem(matmul(points, basis.P), triplets, basis.pull_back(cost), sparsity)
    referee = Referee(problem, basis, tol, *lapack.eigh(whitened.cost))

    def step(index: Array, state: _State) -> _State:
        lagrangian = Lagrangian(whitened, basis, state.progress.multipliers, state.progress.width)
        # New multipliers change the gradient, so a round's first step says nothing about curvature.
        probe = lagrangian.probe(state.point, state.probe, index > 0)
        residual, extras = state.point - probe.projected, {}
        if optimizer is not None:
            merit = lambda N: lagrangian.merit(N, probe)  # noqa: E731
            extras = {"value": merit(state.point), "grad": residual, "value_fn": merit}
        update, memory = stepper.update(residual, state.optimizer, state.point, **extras)
        # Weighted by their steps' sizes, the gradients' swings cancel.
        weight = probe.step_size if problem.is_wide else one
        seen = _Totals(probe.gradient, probe.multipliers.hinge.sum() / triplets.size, one)
        totals = optax.tree.add_scale(state.totals, weight, seen)
        return state._replace(
            point=symmetrize(state.point + update), optimizer=memory, probe=probe, totals=totals
        )

    def check(state: _State) -> _State:
        probe, (gradient, mean_slope, weight) = state.probe, state.totals
        means = gradient / weight, mean_slope / weight
        evidence = referee.check(
            state.evidence, probe.projected, probe.multipliers.l1, *means, state.progress.rounds
        )
        return state._replace(totals=no_totals, evidence=evidence)

    def run_round(state: _State) -> _State:
        state = state._replace(probe=state.probe._replace(step_size=state.progress.step_size))
        state = jax.lax.fori_loop(0, STEPS_PER_ROUND, step, state)
        left = max_rounds - 1 - state.progress.rounds
        if problem.is_wide:  # a check costs as much as several steps
            state = jax.lax.cond(left % LEAST_ROUNDS_PER_CHECK == 0, check, lambda state: state, state)
        else:
            state = check(state)
        if len(cost) > _MOST_PATIENT_COLUMNS:
            due, forecast = left % _ROUNDS_PER_FORECAST == 0, state.forecast.update(state.evidence, left, tol)
            state = state._replace(forecast=optax.tree.where(due, forecast, state.forecast))
        probe, objective = state.probe, state.evidence.objective
        return state._replace(
            progress=state.progress.next_round(probe.multipliers, probe.step_size, objective)
        )

    def unfinished(state: _State) -> Array:
        has_time = (state.progress.rounds < max_rounds) & ~state.forecast.hopeless
        return ~state.evidence.proves(tol) & has_time & (triplets.size > 0)

    zero, one = jnp.zeros_like(whitened.cost), jnp.ones((), whitened.cost.dtype)
    start = 2 / len(zero) * jnp.eye(len(zero), dtype=zero.dtype)
    none = Multipliers(jnp.zeros((*triplets.near.shape, triplets.far.shape[1]), zero.dtype), zero)
    max_rounds = -(-max_steps // STEPS_PER_ROUND)
    history = jnp.full(max_rounds + 1, jnp.nan, zero.dtype).at[0].set(1)  # M = 0 is the first best: F(0) = 1
    evidence = Evidence(zero, one, 0 * one, history, jnp.int32(0))
    progress = Progress(none, one, FIRST_STEP / len(zero) * one, jnp.int32(0))
    if problem.is_wide and optimizer is None and max_rounds > LEAST_ROUNDS_PER_CHECK:
        start, progress, evidence = factored_rounds(referee, whitened, progress, evidence, max_rounds)
    probe = Probe(start, zero, zero, none, progress.step_size, zero)
    no_totals = _Totals(zero, 0 * one, 0 * one)
    forecast = _Forecast(jnp.inf * one, jnp.array(False))
    state = _State(start, stepper.init(start), probe, no_totals, progress, evidence, forecast)
    end = jax.lax.while_loop(unfinished, run_round, state)
    best, objective, lower_bound, history, _ = end.evidence
    converged, steps = end.evidence.proves(tol), end.progress.rounds * STEPS_PER_ROUND
    status = metric_status(triplets, best, end.point.sum() + cost.sum(), converged)
    converged &= status != Status.NOT_FINITE  # the hinge of a NaN can come out as zero
    return MetricSolution(best, objective, lower_bound, converged, history, steps, status)
