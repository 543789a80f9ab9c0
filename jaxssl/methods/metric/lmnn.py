"""Large margin nearest neighbor (Weinberger and Saul 2009), by RS3ML's solver."""

import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.hinge_problem import HingeProblem
from jaxssl.core.hinge_solver import solve_hinge
from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.graphs.pairs import pair_scatter
from jaxssl.methods.metric.linear import METRIC_SCALING, apply_metric, solved_metric
from jaxssl.solvers.mining import sort_labels
from jaxssl.solvers.triplets import Triplets

_MOST_TRIPLETS = 2**21


def lmnn_problem(
    X: Float[Array, "n d"],
    labels: Labels,
    mu: ScalarLike = 0.5,
    ridge: ScalarLike = 0.3,
    *,
    n_neighbors: int = 3,
) -> HingeProblem:
    """Pose min μ Σ_targets D_ij + (1 − μ) Σ [1 + D_ij − D_ik]₊, divided by (1 − μ) times the triplet count.

    A `ridge` adds ridge·Σ_a var(x_a)·M_aa to each target's D_ij. The paper has none; but with about as few
    labels as columns, its optimum lies along whatever directions happen not to part any row from its targets.

    A row's targets are its nearest classmates in X, which must be centered. Beyond two million triplets
    (about 800 labels with 3 targets), an even sample of each row's impostors k stands for all of them.

    >>> from jaxssl import class_labels
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> M = solve_hinge(lmnn_problem(X, labels)).M
    >>> bool(M[0, 0] >= 0.25), bool(M[1, 1] < 1e-6)
    (True, True)
    """
    ordered, l = sort_labels(X, labels), len(labels.rows)
    points = X[ordered.rows]
    near = ordered.targets(points, min(n_neighbors, l - 1))
    far = ordered.impostors(min(l, max(_MOST_TRIPLETS // near.size, 1)))
    count = ((near >= 0).sum(1) * (labels.present.sum() - ordered.sizes)).sum()
    pull = pair_scatter(points, near >= 0, near) + ridge * (near >= 0).sum() * jnp.diag(X.var(0))
    cost = pull / jnp.maximum(count, 1) * mu / (1 - mu)
    return HingeProblem(points, Triplets(ordered.rows, near, far), cost)


LMNN = Method(
    stages={
        **METRIC_SCALING,
        "problem": reading(lmnn_problem, X="Z"),
        "solution": solve_hinge,
        "model": solved_metric,
    },
    apply=apply_metric,
    one_by_one=True,
)
