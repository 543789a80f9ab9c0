"""Coordinates M = PNPᵀ in which the hinge problem is well conditioned. A congruence keeps the PSD cone."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.hinge_problem import HingeProblem
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.triplets import triplet_scatter

# The weights, beside the near pairs' scatter, of the far pairs', of the cost and of the L1 penalty.
_FAR, _COST, _SPARSITY = 0.1, 5.0, 20.0


class Basis(NamedTuple):
    """The matrix P, with what the solver needs to know about it."""

    P: Float[Array, "d d"]
    units: Float[Array, "d d"]
    """About how far the objective can move for a unit change in each entry of M."""
    stiffness: Float[Array, "d d"]
    """Weights w, about the largest for which Σ w_ab M_ab² ≤ ‖N‖² holds for every N."""

    def expand(self, N: Float[Array, "d d"]) -> Float[Array, "d d"]:
        return matmul(matmul(self.P, N), self.P.T)

    def pull_back(self, gradient: Float[Array, "d d"]) -> Float[Array, "d d"]:
        """Turn a gradient in M into one in N."""
        return matmul(matmul(self.P.T, gradient), self.P)


def whitening_basis(problem: HingeProblem) -> Basis:
    """Whiten the triplets' scatter plus the penalties, since each limits M's size in a direction."""
    points, triplets, cost, sparsity = problem
    near, far = ((side >= 0).astype(points.dtype) for side in (triplets.near, triplets.far))
    scatter = triplet_scatter(points, near / (near.sum() + 1), _FAR * far / (far.sum() + 1), triplets)
    identity = jnp.eye(len(cost), dtype=cost.dtype)
    penalties = _COST * cost + _SPARSITY * (0 if sparsity is None else sparsity) * identity
    # Weak penalties allow a large M, on which they aren't weak: so their weight falls more slowly.
    spread = _positive(jnp.diag(scatter + cost))
    total = scatter + penalties / _positive((jnp.diag(cost) / spread).mean()) ** (1 / 3)

    size = jnp.sqrt(_positive(jnp.diag(total)))
    values, vectors = lapack.eigh(total / jnp.outer(size, size))
    # Directions that nothing measures are left out, and so stay zero in M.
    measured = values > 10 * len(cost) * jnp.finfo(cost.dtype).eps
    P = matmul(vectors * measured / jnp.sqrt(_positive(values)), vectors.T) / size[:, None]

    lengths = jnp.sqrt(_positive((P * P).sum(1)))
    directions = P / lengths[:, None]
    overlap = _positive(lapack.eigvalsh(matmul(directions, directions.T))[-1])
    return Basis(P, jnp.sqrt(jnp.outer(spread, spread)), (overlap * jnp.outer(lengths, lengths)) ** -2)


def _positive(x: Array) -> Array:
    return jnp.where(x > 0, x, 1)
