"""The convex problem that RS3ML and LMNN share, and what any solver of it returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from jaxssl.numerics.status import Status, flag, flag_not_finite
from jaxssl.solvers.triplets import Triplets, excesses, mean_hinge, triplet_scatter


class HingeProblem(NamedTuple):
    """Minimize F(M) = mean [1 + D_ij − D_ik]₊ + ⟨cost, M⟩ + sparsity·Σ_{a≠b} |M_ab| over M ⪰ 0.

    The diagonal of such an M is not negative, so its share of an L1 penalty belongs in `cost`.
    """

    points: Float[Array, "l d"]
    """The triplets' rows, from `taking_part`."""
    triplets: Triplets
    cost: Float[Array, "d d"]
    """Positive semidefinite."""
    sparsity: ScalarLike | None = None

    def objective(self, M: Float[Array, "d d"]) -> Float[Array, ""]:
        return mean_hinge(excesses(self.points, M, self.triplets), self.triplets) + self.penalty(M)

    def penalty(self, M: Float[Array, "d d"]) -> Float[Array, ""]:
        return (self.cost * M + self.box * jnp.abs(M)).sum()

    @property
    def box(self) -> Float[Array, "d d"]:
        """The L1 weight of each entry, which also bounds its subgradient."""
        off_diagonal = 1 - jnp.eye(len(self.cost), dtype=self.cost.dtype)
        return off_diagonal * (0 if self.sparsity is None else self.sparsity)

    def hinge_gradient(self, slopes: Float[Array, "a p q"]) -> Float[Array, "d d"]:
        """The gradient of the mean hinge, given each triplet's slope in [0, 1]."""
        total = triplet_scatter(self.points, slopes.sum(2), -slopes.sum(1), self.triplets)
        return total / jnp.maximum(self.triplets.size, 1)


class MetricSolution(NamedTuple):
    """A learned matrix, with the evidence for it."""

    M: Float[Array, "d d"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]
    """The optimum lies between this and `objective`."""
    converged: Bool[Array, ""]
    """Whether `lower_bound` shows that `objective` is within the tolerance of the optimum."""
    history: Float[Array, "checks"]
    """The objective at the start and at each check since; NaN after the last."""
    steps: Int[Array, ""]
    status: Int[Array, ""]


def metric_status(problem: HingeProblem, M: Float[Array, "d d"], finished: Bool[Array, ""]) -> Int[Array, ""]:
    flags = [
        flag(~finished, Status.NOT_CONVERGED),
        flag((M == 0).all(), Status.COLLAPSED),
        flag(problem.triplets.size == 0, Status.NO_TRIPLETS),
        flag_not_finite(M.sum() + problem.cost.sum()),
    ]
    return jnp.array(flags).max()
