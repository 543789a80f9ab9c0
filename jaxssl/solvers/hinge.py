"""The convex problem that RS3ML and LMNN share: its objective, good coordinates for it, and exact zeros."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import Number, matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.status import Status, flag, flag_not_finite
from jaxssl.solvers.triplets import Triplets, excesses, mean_hinge, triplet_scatter

# The weights, beside the near pairs' scatter, of the far pairs', of the cost and of the L1 penalty.
_FAR, _COST, _SPARSITY = 0.1, 5.0, 20.0
# Entries and features are zeroed when their effect is under these many tolerances. The limits fall in each
# round, so that a zero which costs too much can't keep the gap open.
_ENTRY_LIMIT, _ENTRY_DECAY = 1.0, 0.83
_FEATURE_LIMIT, _FEATURE_DECAY = 0.05, 0.98
_UNSUPPORTED = 30.0  # how much larger the limit is for an entry whose multiplier says that it should be zero
_MOST_NARROW_COLUMNS = 128
_WIDE_SPARSITY = 0.45  # times d, in place of _SPARSITY: a dense direction pays the L1 penalty about d times
_ZEROS_SHARE = 0.25  # the tolerances that a wide table's zeros may cost


@brief
class HingeProblem(NamedTuple):
    """Minimize F(M) = mean [1 + D_ij − D_ik]₊ + ⟨cost, M⟩ + sparsity·Σ_{a≠b} |M_ab| over M ⪰ 0.

    The diagonal of such an M is not negative, so its share of an L1 penalty belongs in `cost`.

    Attributes:
        points: The rows of X that `triplets.rows` lists, centered.
        triplets: From `label_triplets` or `listed_triplets`.
        cost: A positive semidefinite matrix.
        sparsity: The weight of the L1 penalty, or None for none.

    >>> import jax.numpy as jnp
    >>> from jaxssl import HingeProblem, listed_triplets
    >>> problem = HingeProblem(jnp.array([[-1.0], [0.0], [1.0]]), listed_triplets([[0, 1, 2]]), jnp.eye(1))
    >>> float(problem.objective(jnp.zeros((1, 1))))
    1.0
    """

    points: Float[Array, "l d"]
    triplets: Triplets
    cost: Float[Array, "d d"]
    sparsity: Number | None = None

    def objective(self, M: Float[Array, "d d"]) -> Float[Array, ""]:
        return mean_hinge(excesses(self.points, M, self.triplets), self.triplets) + self.penalty(M)

    def penalty(self, M: Float[Array, "d d"]) -> Float[Array, ""]:
        return (self.cost * M + self.box * jnp.abs(M)).sum()

    @property
    def is_wide(self) -> bool:
        return len(self.cost) > _MOST_NARROW_COLUMNS

    @property
    def box(self) -> Float[Array, "d d"]:
        """The L1 weight of each entry, which also bounds its subgradient."""
        off_diagonal = 1 - jnp.eye(len(self.cost), dtype=self.cost.dtype)
        return off_diagonal * (0 if self.sparsity is None else self.sparsity)

    def hinge_gradient(self, slopes: Float[Array, "a p q"]) -> Float[Array, "d d"]:
        """The gradient of the mean hinge, given each triplet's slope in [0, 1]."""
        total = triplet_scatter(self.points, slopes.sum(2), -slopes.sum(1), self.triplets)
        return total / jnp.maximum(self.triplets.size, 1)


@brief
class MetricSolution(NamedTuple):
    """A learned matrix, with the evidence for it.

    Attributes:
        M: The matrix, in the units of the rows that the solver was given.
        objective: The objective at M.
        lower_bound: The optimum lies between this and `objective`.
        converged: Whether `lower_bound` shows that `objective` is within the tolerance of the optimum.
        history: The objective at the start and at each check since; NaN after the last.
        steps: The number of steps taken.
        status: A `Status` code, which says how the computation ended.

    >>> import jax.numpy as jnp
    >>> from jaxssl import HingeProblem, listed_triplets, solve_hinge
    >>> problem = HingeProblem(jnp.array([[-1.0], [0.0], [1.0]]), listed_triplets([[0, 1, 2]]), jnp.eye(1))
    >>> bool(solve_hinge(problem).converged)
    True
    """

    M: Float[Array, "d d"]
    objective: Float[Array, ""]
    lower_bound: Float[Array, ""]
    converged: Bool[Array, ""]
    history: Float[Array, "checks"]
    steps: Int[Array, ""]
    status: Int[Array, ""]


def metric_status(
    triplets: Triplets, M: Float[Array, "d d"], objective: Array, finished: Bool[Array, ""]
) -> Int[Array, ""]:
    flags = [
        flag(~finished, Status.NOT_CONVERGED),
        flag((M == 0).all(), Status.COLLAPSED),
        flag(triplets.size == 0, Status.NO_TRIPLETS),
        flag_not_finite(M.sum() + objective),
    ]
    return jnp.array(flags).max()


class Basis(NamedTuple):
    """Coordinates M = PNPᵀ in which the problem is well conditioned. N is PSD exactly when M is."""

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
    l1_weight = _WIDE_SPARSITY * len(cost) if problem.is_wide else _SPARSITY
    penalties = _COST * cost + l1_weight * (0 if sparsity is None else sparsity) * identity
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


def sparsify(
    problem: HingeProblem,
    basis: Basis,
    M: Float[Array, "d d"],
    l1: Float[Array, "d d"],
    tol: Number,
    rounds: Int[Array, ""],
) -> Float[Array, "d d"]:
    """Zero negligible features and entries. Restoring M ⪰ 0 on the kept diagonal spares the zeros."""
    effect = M * basis.units
    size = jnp.minimum(tol, 0.01) * jnp.minimum(2 * effect.max(), 1)
    least = size * _FEATURE_LIMIT * _FEATURE_DECAY**rounds
    # At the optimum an entry is zero unless its multiplier is at the bound of its sign.
    supported = (l1 * jnp.sign(M) >= problem.box) & (problem.box > 0)
    if problem.is_wide:  # raising so long a diagonal is dear, so the zeros get a budget
        kept = jnp.diag(effect) > least
        spare = ~supported & (problem.box > 0) & kept & kept[:, None]
        price = (kept * jnp.diag(problem.cost / basis.units)).sum()  # of raising the kept diagonal by one
        needed = ~_within_norm(effect, spare, _ZEROS_SHARE * tol * problem.penalty(M) / price)
    else:
        limit = size * _ENTRY_LIMIT * _ENTRY_DECAY**rounds
        needed = jnp.abs(effect) > jnp.where(supported, limit, jnp.maximum(_UNSUPPORTED * limit, least))
        kept = needed.any(1) & (jnp.diag(effect) > least)
    nonzero = (needed | jnp.eye(len(M), dtype=bool)) & kept & kept[:, None]
    effect = jnp.where(nonzero | (problem.sparsity == 0), effect, 0)
    deficit = jnp.maximum(-lapack.eigvalsh(effect)[0], 0)
    return (effect + jnp.diag(kept * deficit)) / basis.units


def _within_norm(A: Float[Array, "d d"], among: Bool[Array, "d d"], norm: Array) -> Bool[Array, "d d"]:
    """The smallest of these entries, as many as make up a matrix of about this spectral norm."""

    def shrink(_: Array, limit: Array) -> Array:
        longest_row = jnp.where(among & (jnp.abs(A) <= limit), A * A, 0).sum(1).max() ** 0.5
        return jnp.where(2 * longest_row > norm, 0.7 * limit, limit)  # as for entries of random signs

    return among & (jnp.abs(A) <= jax.lax.fori_loop(0, 12, shrink, norm / 2))


def stretch(problem: HingeProblem, M: Float[Array, "d d"], tol: Number) -> tuple[Array, Array]:
    """The best of a few multiples of M, and its F, which under weak penalties a small violation dominates."""
    factors = 1 + tol * jnp.array([0, 0.7, 3, 10], M.dtype)
    excess = factors[:, None, None, None] * excesses(problem.points, M, problem.triplets)
    values = mean_hinge(excess, problem.triplets) + factors * problem.penalty(M)
    return factors[values.argmin()] * M, values.min()


def _positive(x: Array) -> Array:
    return jnp.where(x > 0, x, 1)
