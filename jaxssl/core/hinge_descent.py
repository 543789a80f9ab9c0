"""The hinge problem by plain projected subgradient descent: Algorithm 1 of the RS3ML paper, as written."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ScalarLike

from jaxssl.core.hinge_problem import HingeProblem, MetricSolution, metric_status
from jaxssl.numerics.linalg import project_psd
from jaxssl.solvers.triplets import excesses


def descend_hinge(
    problem: HingeProblem, step_size: ScalarLike = 0.1, *, max_steps: int = 3000
) -> MetricSolution:
    """From M = I, step along −∇F and project onto the PSD cone, until no triplet is inside its margin.

    That rule ignores the penalties, so the result need not be near the optimum, and is I if I keeps every
    margin. Its status is OK if the rule ended it; it proves no bound, so `converged` needs F(M) = 0.

    >>> from jaxssl.solvers.triplets import listed_triplets
    >>> problem = HingeProblem(jnp.array([[0.0], [1.0], [2.0]]), listed_triplets([[0, 1, 2]]), jnp.eye(1))
    >>> int(descend_hinge(problem).steps)
    0
    """

    def violated(M: Array) -> Array:
        return excesses(problem.points, M, problem.triplets) > -1

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        M, history, steps = state
        gradient = (
            problem.hinge_gradient(violated(M).astype(M.dtype)) + problem.cost + problem.box * jnp.sign(M)
        )
        M = project_psd(M - step_size * gradient)
        return M, history.at[steps + 1].set(problem.objective(M)), steps + 1

    start = jnp.eye(len(problem.cost), dtype=problem.cost.dtype)
    history = jnp.full(max_steps + 1, jnp.nan, start.dtype).at[0].set(problem.objective(start))
    M, history, steps = jax.lax.while_loop(
        lambda state: violated(state[0]).any() & (state[2] < max_steps), step, (start, history, jnp.int32(0))
    )
    objective, status = history[steps], metric_status(problem, M, ~violated(M).any())
    return MetricSolution(M, objective, 0 * objective, objective == 0, history, steps, status)
