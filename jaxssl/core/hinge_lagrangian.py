"""The hinge problem's augmented Lagrangian, and one projected gradient step on it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.hinge_basis import Basis
from jaxssl.core.hinge_problem import HingeProblem
from jaxssl.numerics.linalg import project_psd
from jaxssl.solvers.triplets import excesses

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

    Whole notches keep rounding errors out of the step size, where they would grow from step to step.
    """
    ratio = ((point - last.point) ** 2).sum() / ((hinge_gradient - last.hinge_gradient) ** 2).sum()
    notches = jnp.floor(jnp.log(_HINGE_SHARE * jnp.sqrt(ratio) / last.step_size) / math.log(_NOTCH))
    return last.step_size * _NOTCH ** jnp.where(ratio > 0, jnp.clip(notches, -_MOST_NOTCHES_DOWN, 1), 0)
