"""RS3ML: a sparse metric from triplets of labeled rows and the neighborhoods of all rows."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.hinge_descent import descend_hinge
from jaxssl.core.hinge_problem import HingeProblem, MetricSolution
from jaxssl.core.hinge_solver import solve_hinge
from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.graphs.scatter import neighbor_scatter
from jaxssl.methods.metric.linear import METRIC_SCALING, apply_metric, solved_metric
from jaxssl.solvers.mining import mine_triplets
from jaxssl.solvers.triplets import Triplets, label_triplets, taking_part

Penalty = Literal["l1", "trace"]
Solver = Literal["certified", "paper"]
_MINED_DISCOUNT = 15


@functools.partial(jax.jit, static_argnames=("penalty", "solver", "optimizer", "max_steps"))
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


def _unlabeled_weight(labels: Labels | None, lam1: ScalarLike, *, largest_class: int = 0) -> ScalarLike:
    """Mined triplets compare nearly equal distances, so lam1 at full weight would shrink M to nothing."""
    return lam1 / _MINED_DISCOUNT if _too_many(labels, largest_class) else lam1


def _tolerance(labels: Labels | None, tol: ScalarLike | None, *, largest_class: int = 0) -> ScalarLike:
    """By default, don't solve for mined triplets more exactly than another draw of them would agree."""
    return tol if tol is not None else 0.05 if _too_many(labels, largest_class) else 0.01


def _triplets(
    Z: Array,
    labels: Labels,
    R: Array,
    unlabeled_weight: ScalarLike,
    lam2: ScalarLike,
    *,
    penalty: Penalty,
    largest_class: int,
) -> Triplets:
    def pilot(triplets: Triplets) -> Array:
        return solve_rs3ml(Z, triplets, R, unlabeled_weight, lam2, tol=1e-3, penalty=penalty, max_steps=8).M

    if _too_many(labels, largest_class):
        return mine_triplets(Z, labels, pilot)
    return label_triplets(labels, largest_class=largest_class)


def _too_many(labels: Labels | None, largest_class: int) -> bool:
    """Padding never carries a size across these limits. With the user's triplets there are no labels."""
    return labels is not None and len(labels.rows) > (160 if largest_class > 16 else 512)


RS3ML = Method(
    stages={
        **METRIC_SCALING,
        "R": reading(neighbor_scatter, X="Z"),
        "unlabeled_weight": _unlabeled_weight,
        "tolerance": _tolerance,
        "triplets": _triplets,
        "solution": reading(solve_rs3ml, X="Z", lam1="unlabeled_weight", tol="tolerance"),
        "model": solved_metric,
    },
    apply=apply_metric,
    one_by_one=True,
)
