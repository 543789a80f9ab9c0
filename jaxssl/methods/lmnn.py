"""Large margin nearest neighbor (Weinberger and Saul 2009), by RS3ML's solver.

    minimize over M ⪰ 0:   μ Σ D_ij + (1 − μ) Σ [1 + D_ij − D_ik]₊

j runs over the targets of row i, which are its nearest classmates, and k over the rows of other classes.
"""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, scale
from jaxssl.graphs.pairs import pair_scatter
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import LinearMetric, linear_metric, metric_scaler
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask, column_variances
from jaxssl.solvers.certified import solve_hinge
from jaxssl.solvers.hinge import HingeProblem
from jaxssl.solvers.mining import sort_labels
from jaxssl.solvers.triplets import Triplets

_MOST_TRIPLETS = 3 * 2**20


@fit_function
def fit_lmnn(
    X: Float[Array, "n d"],
    labels: Labels,
    mu: Number = 0.5,
    ridge: Number = 0.3,
    tol: Number = 0.01,
    mask: Mask = None,
    *,
    n_neighbors: int = 3,
    standardize: Standardize = "auto",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> LinearMetric:
    """Fit LMNN: minimize μ Σ_targets D_ij + (1 − μ) Σ [1 + D_ij − D_ik]₊ over M ⪰ 0.

    The solution's objective is this divided by (1 − μ) times the number of triplets. Beyond three million
    triplets (1,024 labels with 3 targets), an even sample of each row's impostors k stands for all of them.
    Unlabeled rows serve only to scale the columns. A step costs O(d³ + ld² + l²d).

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`.
        mu: The weight μ of the pull on the targets.
        ridge: Adds ridge·tr M, in standardized columns, to each pulled D_ij. Zero gives the paper's
            objective, whose optimum overfits badly unless labels far outnumber columns.
        tol: Stop once the objective is proved to be at most (1 + tol) times the optimum.
        mask: True on the real rows. The others are padding, and change no result.
        n_neighbors: Each row's targets are its this many nearest classmates, before learning.
        standardize: True poses the objective for columns of variance one, and False in your own units. "auto"
            is like True, but does not magnify columns that are mostly zero.
        optimizer: An optax transformation for the certified solver; see `solve_hinge`.
        max_steps: The most steps to take.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_lmnn
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> M = fit_lmnn(X, labels).M
    >>> bool(M[0, 0] >= 0.24), bool(M[1, 1] < 1e-6)
    (True, True)
    """
    scaler = metric_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    problem = _pose(Z, labels, mu, ridge, mask, n_neighbors=n_neighbors)
    solution = solve_hinge(problem, tol, optimizer=optimizer, max_steps=max_steps)
    return linear_metric(scaler, Z, mask, solution.M, solution.status)._replace(solution=solution)


@jit
def _pose(
    Z: Array, labels: Labels, mu: Number, ridge: Number, mask: Mask, *, n_neighbors: int
) -> HingeProblem:
    ordered, l = sort_labels(Z, labels, mask), len(labels.rows)
    points = Z[ordered.rows]
    near = ordered.targets(points, min(n_neighbors, l - 1))
    # The sample's size changes only at powers of two, so that the usual padding does not change it.
    far = ordered.impostors(min(l, max(_MOST_TRIPLETS // (n_neighbors << (l - 1).bit_length()), 1)))
    n_triplets = ((near >= 0).sum(1) * (labels.present.sum() - ordered.sizes)).sum()
    pull = pair_scatter(points, near >= 0, near) + ridge * (near >= 0).sum() * jnp.diag(
        column_variances(Z, mask)
    )
    return HingeProblem(
        points, Triplets(ordered.rows, near, far), pull / jnp.maximum(n_triplets, 1) * mu / (1 - mu)
    )
