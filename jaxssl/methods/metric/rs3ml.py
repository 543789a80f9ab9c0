"""RS3ML: a sparse metric from triplets of labeled rows and the neighborhoods of all rows."""

from typing import Literal

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.hinge_descent import descend_hinge
from jaxssl.core.hinge_problem import HingeProblem, MetricSolution
from jaxssl.core.hinge_solver import solve_hinge
from jaxssl.core.scatter import neighbor_scatter
from jaxssl.core.stages import Method, reading
from jaxssl.core.triplets import Triplets, label_triplets, taking_part
from jaxssl.methods.metric.linear import METRIC_SCALING, apply_metric, solved_metric

Penalty = Literal["l1", "trace"]
Solver = Literal["certified", "paper"]


def solve_rs3ml(
    X: Float[Array, "n d"],
    triplets: Triplets,
    R: Float[Array, "d d"],
    lam1: ScalarLike,
    lam2: ScalarLike,
    tol: ScalarLike = 0.01,
    step_size: ScalarLike = 0.1,
    *,
    penalty: Penalty = "l1",
    solver: Solver = "certified",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> MetricSolution:
    """Minimize mean [1 + D_ij − D_ik]₊ + lam1·⟨R, M⟩ + lam2·Ω(M) over M ⪰ 0 (Wang and Li; a reconstruction).

    Ω is Σ|M_ab| ("l1", which gives zeros) or tr M ("trace", which gives low rank). The "certified" solver is
    `solve_hinge`, with `tol` and `optimizer`; "paper" is the paper's Algorithm 1, with `step_size`. A step
    costs O(d³ + ld² + l²d) for l labeled rows, and a few additions for each triplet.

    >>> from jaxssl import class_labels
    >>> X = jnp.array([[0.0, 0.0], [0.1, 1.0], [1.0, 1.0], [1.1, 0.0]])
    >>> triplets = label_triplets(class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2))
    >>> solution = solve_rs3ml(X, triplets, neighbor_scatter(X), lam1=0.1, lam2=0.1)
    >>> bool(solution.converged), (solution.M != 0).tolist()
    (True, [[True, False], [False, False]])
    """
    cost = lam1 * R + lam2 * jnp.eye(len(R), dtype=R.dtype)
    problem = HingeProblem(taking_part(X, triplets), triplets, cost, {"l1": lam2, "trace": None}[penalty])
    if solver == "paper":
        return descend_hinge(problem, step_size, max_steps=max_steps)
    return solve_hinge(problem, tol, optimizer=optimizer, max_steps=max_steps)


RS3ML = Method(
    stages={
        **METRIC_SCALING,
        "R": reading(neighbor_scatter, X="Z"),
        "triplets": label_triplets,
        "solution": reading(solve_rs3ml, X="Z"),
        "model": solved_metric,
    },
    apply=apply_metric,
    max_lanes=1,
)
