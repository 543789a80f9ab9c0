"""Projected gradient descent over positive semidefinite matrices, for any loss and any optax optimizer."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxssl.numerics.linalg import project_psd, symmetrize
from jaxssl.numerics.records import brief
from jaxssl.numerics.status import Status, flag, flag_not_finite


@brief
class Descent(NamedTuple):
    """Where `minimize_psd` ended.

    Attributes:
        M: The matrix after the last step.
        objective: The loss at M.
        history: The loss at the start and after each step; NaN after an early stop.
        steps: The number of steps taken.
        status: NOT_FINITE if the descent diverged, NOT_CONVERGED if a `stop` never held, and otherwise OK.
            OK does not say that M is near the optimum: `history` shows whether the loss has settled.

    >>> import jax.numpy as jnp, optax
    >>> from jaxssl import minimize_psd
    >>> minimize_psd(jnp.trace, jnp.eye(1), optax.sgd(0.5), max_steps=3).history.tolist()
    [1.0, 0.5, 0.0, 0.0]
    """

    M: Float[Array, "d d"]
    objective: Float[Array, ""]
    history: Float[Array, "steps"]
    steps: Int[Array, ""]
    status: Int[Array, ""]


def minimize_psd(
    loss: Callable[[Float[Array, "d d"]], Float[Array, ""]],
    M0: Float[Array, "d d"],
    optimizer: optax.GradientTransformation,
    *,
    max_steps: int = 500,
    stop: Callable[[Float[Array, "d d"]], Bool[Array, ""]] | None = None,
) -> Descent:
    """Minimize `loss(M)` over M ⪰ 0: take the optimizer's step, project onto the cone, and repeat.

    The steps are one compiled loop, which `jax.grad` can pass through, to anything that the loss reads. The
    loop is compiled at each call, so put repeated calls under `jax.jit`. A step costs O(d³) and one gradient.

    Use an optimizer that scales all entries alike: `optax.sgd`, with a decaying schedule if the loss has
    kinks, and perhaps momentum or `optax.clip_by_global_norm`. One that scales each entry apart, as Adam
    does, can come to rest away from the optimum, because the projection then undoes its steps.

    Args:
        loss: A function of a symmetric d×d matrix that JAX can differentiate.
        M0: The matrix to start from. It is projected first.
        optimizer: Any optax transformation.
        max_steps: The number of steps. It is static.
        stop: A function of M that ends the descent once it returns True.

    >>> import jax.numpy as jnp, optax
    >>> from jaxssl import minimize_psd
    >>> target = jnp.diag(jnp.array([2.0, -1.0]))
    >>> minimize_psd(lambda M: ((M - target) ** 2).sum(), jnp.eye(2), optax.sgd(0.1)).M.round(3).tolist()
    [[2.0, 0.0], [0.0, 0.0]]
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def finished(M: Array) -> Array:
        return jnp.array(False) if stop is None else stop(M)

    @jax.checkpoint  # so that a gradient through the loop stores only each step's M and optimizer state
    def step(M: Array, state: optax.OptState) -> tuple[tuple, Array]:
        value, gradient = jax.value_and_grad(loss)(M)
        gradient = symmetrize(gradient)
        update, state = optimizer.update(gradient, state, M, value=value, grad=gradient, value_fn=loss)
        M = project_psd(M + update)
        return (M, state, finished(M)), value

    def turn(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        M, state, done = carry
        carry, value = jax.lax.cond(done, lambda *_: (carry, jnp.nan * start_value), step, M, state)
        return carry, (value, ~done)

    M = project_psd(jnp.asarray(M0))
    start_value = jax.lax.stop_gradient(loss(M))
    (M, _, done), (values, taken) = jax.lax.scan(turn, (M, optimizer.init(M), finished(M)), length=max_steps)
    objective, steps = loss(M), taken.sum(dtype=jnp.int32)
    status = jnp.maximum(
        flag(~done & (stop is not None), Status.NOT_CONVERGED), flag_not_finite((M, objective))
    )
    return Descent(M, objective, jnp.append(values, jnp.nan).at[steps].set(objective), steps, status)
