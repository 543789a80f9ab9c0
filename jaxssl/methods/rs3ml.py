"""RS3ML (Wang and Li; a reconstruction): a sparse metric from labeled triplets and unlabeled neighbors.

    minimize over M ⪰ 0:   mean [1 + D_ij − D_ik]₊  +  lam1·⟨R, M⟩  +  lam2·Ω(M)

D_ij = (x_i − x_j)ᵀM(x_i − x_j), and the mean is over labeled rows with y_i = y_j ≠ y_k. R is the mean of
(x_i − x_j)(x_i − x_j)ᵀ over all rows and their neighbors, weighted by similarity and density, so the second
term keeps neighbors close. Ω is Σ|M_ab|, which gives zeros, or tr M, which gives low rank.

`rs3ml_objective` is that formula, and `projected_descent` is the plain way to minimize it. `fit_rs3ml`
prepares the triplets and R. By default it then runs a faster form of that loop, from `solvers/certified.py`.
"""

from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.features.pairs import Pairs
from jaxssl.features.scaling import Standardize, scale
from jaxssl.graphs.scatter import neighbor_scatter
from jaxssl.methods.checks import fit_function, require_shape
from jaxssl.methods.models import LinearMetric, linear_metric, metric_scaler
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask
from jaxssl.numerics.status import Status
from jaxssl.solvers.certified import solve_hinge
from jaxssl.solvers.hinge import HingeProblem, MetricSolution, metric_status
from jaxssl.solvers.mining import mine_triplets
from jaxssl.solvers.psd import Descent, minimize_psd
from jaxssl.solvers.triplets import (
    Triplets,
    excesses,
    label_triplets,
    pair_triplets,
    taking_part,
    triplet_loss,
)

Penalty = Literal["l1", "trace"]
Solver = Literal["certified", "projected", "paper"]
TripletChoice = Literal["auto", "all", "mined"]
_TOL = 0.01
# Mined triplets compare nearly equal distances, so lam1 at full weight would shrink M to nothing.
_MINED_DISCOUNT = 15
# They are a sample, so there is no use in solving for them more exactly than two samples agree.
_MINED_TOL = 0.05


@jit
def rs3ml_objective(
    M: Float[Array, "d d"],
    X: Float[Array, "n d"],
    triplets: Triplets,
    R: Float[Array, "d d"],
    lam1: Number,
    lam2: Number,
    *,
    penalty: Penalty = "l1",
) -> Float[Array, ""]:
    """Return mean [1 + D_ij − D_ik]₊ + lam1·⟨R, M⟩ + lam2·Ω(M), which `minimize_psd` can minimize.

    Args:
        M: A symmetric matrix, d×d.
        X: The rows, n×d.
        triplets: From `label_triplets` or `listed_triplets`.
        R: The scatter of neighbors, from `neighbor_scatter`.
        lam1: The weight of the unlabeled term.
        lam2: The weight of the penalty Ω.
        penalty: Ω. "l1" is Σ|M_ab|, and "trace" is tr M.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, label_triplets, neighbor_scatter, rs3ml_objective
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> float(rs3ml_objective(jnp.zeros((2, 2)), X, label_triplets(labels), neighbor_scatter(X), 0.3, 0.003))
    1.0
    """
    # Unlike abs, M·sign(M) has the slope zero at zero, so that a step leaves zero entries alone.
    omega = (M * jnp.sign(M)).sum() if penalty == "l1" else jnp.trace(M)
    return triplet_loss(X, M, triplets) + lam1 * (R * M).sum() + lam2 * omega


def projected_descent(
    objective: Callable[[Array], Array],
    identity: Float[Array, "d d"],
    step_size: Number,
    optimizer: optax.GradientTransformation | None,
    max_steps: int,
) -> Descent:
    """From M = I/d, take an optax step on the objective, then `project_psd`, and repeat."""
    decaying_rate = optax.cosine_decay_schedule(step_size, max_steps)
    optimizer = optimizer or optax.sgd(decaying_rate, momentum=0.9)
    return minimize_psd(objective, identity / len(identity), optimizer, max_steps=max_steps)


@fit_function
def fit_rs3ml(
    X: Float[Array, "n d"],
    labels: Labels | Triplets | Pairs,
    lam1: Number = 0.3,
    lam2: Number = 0.003,
    tol: Number | None = None,
    step_size: Number = 0.1,
    mask: Mask = None,
    *,
    penalty: Penalty = "l1",
    triplets: TripletChoice = "auto",
    n_neighbors: int = 10,
    use_similarity: bool = True,
    use_density: bool = True,
    standardize: Standardize = "auto",
    solver: Solver = "certified",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> LinearMetric:
    """Fit RS3ML: minimize mean [1 + D_ij − D_ik]₊ + lam1·⟨R, M⟩ + lam2·Ω(M) over M ⪰ 0.

    The paper gives few of its equations; the mean over triplets and the scale of R are ours. A step costs
    O(d³ + ld² + l²d) for l labels, and a few additions for each triplet.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`; triplets of your own, from `listed_triplets`; or
            `Pairs`, for which the hinge is [1 + D_ij − D_kl]₊ over similar (i, j) and dissimilar (k, l).
        lam1: The weight of the unlabeled term, which keeps neighbors close.
        lam2: The weight of the penalty Ω. Raise it to drop more columns.
        tol: The certified solver stops once the objective is proved to be at most (1 + tol) times the
            optimum. By default it is 0.01, and 0.05 for mined triplets.
        step_size: The first learning rate of "projected" and "paper", unless they are given an optimizer.
        mask: True on the real rows. The others are padding, and change no result.
        penalty: Ω. "l1" is Σ|M_ab| and gives exact zeros; "trace" is tr M and gives low rank.
        triplets: "all" takes every triplet of the labels, at a cost of O(l³). "mined" is another objective:
            it takes 32 local triplets for each label, and divides lam1 by 15. "auto" is "all" up to 160
            labels, or up to 512 if no class has over 16.
        n_neighbors: How many neighbors each row has in R.
        use_similarity: Whether R weights a pair of neighbors by their similarity.
        use_density: Whether R weights a pair by the density around its first row.
        standardize: True poses the objective for columns of variance one, and False in your own units. "auto"
            is like True, but does not magnify columns that are mostly zero.
        solver: "certified" is fastest, gives exact zeros and proves how near it is to the optimum.
            "projected" is optax's SGD with a PSD projection, run for all `max_steps`, and can be
            differentiated. "paper" is that loop with the paper's own stopping rule, which can end it early.
        optimizer: An optax transformation in place of the solver's own; see `solve_hinge` and `minimize_psd`.
        max_steps: The most steps to take.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_rs3ml
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> (fit_rs3ml(X, labels).M != 0).tolist()
    [[True, False], [False, False]]
    """
    # 1. Center the columns, and scale them unless M is wanted for their own units.
    scaler = metric_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    # 2. The unlabeled term: R is the weighted mean of (x_i − x_j)(x_i − x_j)ᵀ over neighbors.
    R = neighbor_scatter(
        Z, mask, n_neighbors=n_neighbors, use_similarity=use_similarity, use_density=use_density
    )
    # 3. The labeled term: triplets (i, j, k) with y_i = y_j ≠ y_k, among `points`.
    points = Z
    if isinstance(labels, Pairs):
        points, chosen = pair_triplets(Z, labels)
    elif isinstance(labels, Triplets):
        chosen = labels
    elif choose_triplets(triplets, len(labels.rows), labels.largest_class) == "all":
        chosen = label_triplets(labels)
    else:  # there are too many labels, so short pilot fits pick a few triplets for each
        lam1 = lam1 / _MINED_DISCOUNT
        tol = _MINED_TOL if tol is None else tol
        chosen = _mined_triplets(Z, labels, R, lam1, lam2, mask, penalty=penalty)
    # 4. Minimize mean [1 + D_ij − D_ik]₊ + lam1·⟨R, M⟩ + lam2·Ω(M) over M ⪰ 0.
    solution = solve_rs3ml(
        points,
        chosen,
        R,
        lam1,
        lam2,
        _TOL if tol is None else tol,
        step_size,
        penalty=penalty,
        solver=solver,
        optimizer=optimizer,
        max_steps=max_steps,
    )
    # 5. Put M back in the columns' units, and factor it as LᵀL. The spreads of Z keep that accurate.
    return linear_metric(scaler, Z, mask, solution.M, solution.status)._replace(solution=solution)


@jit
def solve_rs3ml(
    X: Float[Array, "n d"],
    triplets: Triplets,
    R: Float[Array, "d d"],
    lam1: Number,
    lam2: Number,
    tol: Number = 0.01,
    step_size: Number = 0.1,
    *,
    penalty: Penalty = "l1",
    solver: Solver = "certified",
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = 3000,
) -> MetricSolution:
    """Minimize `rs3ml_objective` over M ⪰ 0, for rows, triplets and an R of your own.

    The "certified" solver is `solve_hinge`. "projected" takes `max_steps` gradient steps and projections,
    with momentum and a decaying rate. "paper" is the paper's Algorithm 1: plain steps from M = I, until no
    triplet is inside its margin. That rule ignores the penalties, so its result need not be near the optimum.

    Args:
        X: The rows, n×d.
        triplets: From `label_triplets` or `listed_triplets`.
        R: The scatter of neighbors, from `neighbor_scatter`.
        lam1: The weight of the unlabeled term.
        lam2: The weight of the penalty Ω.
        tol: The certified solver stops once the objective is proved to be within this share of the optimum.
        step_size: The first learning rate of "projected" and "paper", unless they are given an optimizer.
        penalty: Ω. "l1" is Σ|M_ab|, and "trace" is tr M.
        solver: "certified", "projected" or "paper". The last proves no bound.
        optimizer: An optax transformation in place of the solver's own.
        max_steps: The most steps to take.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, label_triplets, neighbor_scatter, solve_rs3ml
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> bool(solve_rs3ml(X, label_triplets(labels), neighbor_scatter(X), lam1=0.1, lam2=0.1).converged)
    True
    """
    require_shape("R", R, (X.shape[1],) * 2, f"be {X.shape[1]}×{X.shape[1]}, as X has that many columns")
    points = taking_part(X, triplets)
    identity = jnp.eye(len(R), dtype=R.dtype)

    def objective(M: Array) -> Array:
        return rs3ml_objective(M, X, triplets, R, lam1, lam2, penalty=penalty)

    def all_margins_hold(M: Array) -> Array:
        return (excesses(points, M, triplets) <= -1).all()  # D_ij − D_ik ≤ −1

    # Both penalties hold lam2·tr M, since M's diagonal is not negative. L1 adds the other entries.
    problem = HingeProblem(points, triplets, lam1 * R + lam2 * identity, lam2 if penalty == "l1" else None)
    if solver == "certified":
        return solve_hinge(problem, tol, optimizer=optimizer, max_steps=max_steps)
    if solver == "projected":
        descent = projected_descent(objective, identity, step_size, optimizer, max_steps)
        # As its rate decays, a descent comes to rest wherever it is. A bound tells if that is the optimum.
        bound = solve_hinge(*jax.lax.stop_gradient((problem, tol / 4))).lower_bound
        finished = converged = descent.objective <= (1 + tol) * bound
    else:
        optimizer = optimizer or optax.sgd(step_size)
        descent = minimize_psd(objective, identity, optimizer, max_steps=max_steps, stop=all_margins_hold)
        bound = 0 * descent.objective
        finished = descent.status == Status.OK
        converged = descent.objective == 0
    return MetricSolution(
        M=descent.M,
        objective=descent.objective,
        lower_bound=bound,
        converged=converged,
        history=descent.history,
        steps=descent.steps,
        status=metric_status(triplets, descent.M, descent.objective, finished),
    )


def choose_triplets(choice: TripletChoice, n_labels: int, largest_class: int | None) -> TripletChoice:
    """Settle "auto". The limits are standard sizes, so padding never carries a count across them."""
    if choice != "auto":
        return choice
    return "all" if n_labels <= (512 if (largest_class or n_labels) <= 16 else 160) else "mined"


@jit
def _mined_triplets(
    Z: Array, labels: Labels, R: Array, lam1: Number, lam2: Number, mask: Mask, *, penalty: Penalty
) -> Triplets:
    def pilot(triplets: Triplets) -> Array:
        return solve_rs3ml(Z, triplets, R, lam1, lam2, tol=1e-3, penalty=penalty, max_steps=8).M

    return mine_triplets(Z, labels, pilot, mask)
