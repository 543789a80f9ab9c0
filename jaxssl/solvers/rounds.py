"""What the certified solver's full and thin rounds share: multipliers, step sizes and the duality gap."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import Number, matmul, symmetrize
from jaxssl.solvers.hinge import Basis, HingeProblem, sparsify, stretch

STEPS_PER_ROUND = 8
MOMENTUM = optax.sgd(1.0, momentum=0.85, nesterov=True)
FIRST_STEP = 4.0  # over d: the hinge's curvature grows with the dimension
_HINGE_SHARE, _L1_SHARE = 0.5, 0.9  # the most curvature that each term may show, times the step size
_RELAXATION = 0.7  # how far the hinge's multipliers move in a round
_SMOOTHING = 0.3  # the margin that a typical triplet may give up within a round
_NOTCH, _MOST_NOTCHES_DOWN = 1.1, 10  # the step size changes by whole powers of a notch


class Multipliers(NamedTuple):
    """Estimates of the subgradients at the optimum."""

    hinge: Float[Array, "a p q"]
    l1: Float[Array, "d d"]

    def slopes(self, excess: Float[Array, "a p q"], width: Array) -> Float[Array, "a p q"]:
        """The slopes of the hinge, rounded off over this `width` of margins."""
        return jnp.clip(self.hinge + (1 + excess) / width, 0, 1)


def l1_stiffness(basis: Basis, step_size: Array) -> Float[Array, "d d"]:
    """The curvature of the rounded L1 penalty at each entry of M."""
    return _L1_SHARE * basis.stiffness / step_size


def next_step_size(size: Array, squared_move: Array, squared_change: Array) -> Array:
    """Follow the change of the hinge's gradient over the last move: only triplets near their kink add to it.

    The size is only ever multiplied by whole powers of 1.1. A size that followed the curvature exactly would
    pick up its rounding errors, and those would grow from step to step.
    """
    ratio = squared_move / squared_change
    notches = jnp.floor(jnp.log(_HINGE_SHARE * jnp.sqrt(ratio) / size) / math.log(_NOTCH))
    return size * _NOTCH ** jnp.where(ratio > 0, jnp.clip(notches, -_MOST_NOTCHES_DOWN, 1), 0)


class Evidence(NamedTuple):
    """The best matrix and the best bound so far."""

    best: Float[Array, "d d"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]
    history: Float[Array, "checks"]
    checks: Int[Array, ""]

    def proves(self, tol: Number) -> Bool[Array, ""]:
        return self.objective <= (1 + tol) * self.lower_bound


class Referee(NamedTuple):
    """Measures F and its bound on the problem as given, so that no shortcut in the steps can falsify them."""

    problem: HingeProblem
    basis: Basis
    tol: Number
    cost_values: Float[Array, "d"]
    """With `cost_vectors`, the eigendecomposition of the cost in the basis's coordinates."""
    cost_vectors: Float[Array, "d d"]

    def check(
        self,
        evidence: Evidence,
        N: Float[Array, "d d"],
        l1: Float[Array, "d d"],
        gradient: Float[Array, "d d"],
        mean_slope: Float[Array, ""],
        rounds: Int[Array, ""],
    ) -> Evidence:
        """Weigh a PSD N, and the `gradient` in N that some feasible multipliers give the hinge and L1."""
        problem, basis, tol, cost_values, cost_vectors = self
        M = symmetrize(basis.expand(N))
        if problem.sparsity is not None:
            M = sparsify(problem, basis, M, l1, tol, rounds)
        M, value = stretch(problem, M, tol)
        better = value < evidence.objective
        objective = jnp.where(better, value, evidence.objective)

        # By duality F ≥ θ·mean(slopes), for the largest θ ≤ 1 with cost + θ·gradient ⪰ 0. Where the cost
        # vanishes nothing can be proved; the floor adds a cost worth a tenth of the tolerance at this point.
        floor = tol / 10 * objective / (1 + jnp.trace(N))
        inverse_root = cost_vectors / jnp.sqrt(jnp.maximum(cost_values, floor))
        least = lapack.eigvalsh(matmul(matmul(inverse_root.T, gradient), inverse_root))[0]
        return Evidence(
            jnp.where(better, M, evidence.best),
            objective,
            jnp.fmax(evidence.lower_bound, mean_slope / jnp.maximum(1, -least)),
            evidence.history.at[evidence.checks + 1].set(objective),
            evidence.checks + 1,
        )


class Progress(NamedTuple):
    """Where the rounds stand, apart from the point itself."""

    multipliers: Multipliers
    width: Float[Array, ""]
    """The range of margins over which the hinge is rounded."""
    step_size: Float[Array, ""]
    rounds: Int[Array, ""]

    def next_round(self, seen: Multipliers, step_size: Array, objective: Array) -> "Progress":
        """Move the multipliers toward the slopes `seen` at the round's last step, and refit the width."""
        hinge = optax.incremental_update(seen.hinge, self.multipliers.hinge, _RELAXATION)
        typical = jnp.fmax((hinge**2).sum() / hinge.sum(), objective)
        width = self.width * 2 ** jnp.clip(jnp.round(jnp.log2(_SMOOTHING / typical / self.width)), -1, 1)
        multipliers = Multipliers(hinge, seen.l1)
        return Progress(multipliers, width, step_size * width / self.width, self.rounds + 1)
