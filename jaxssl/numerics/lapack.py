"""JAX's factorizations and solves, which under vmap take one matrix at a time where a batch is unsafe.

On a CPU, jaxlib 0.10 spreads a batch over the thread pool that the call itself runs in, and waits. As many
such calls at once as there are cores then wait forever. Later versions run a batch in turn by themselves.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap


def _one_at_a_time(function: Callable) -> Callable:
    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        def plain(*arrays: Any) -> Any:
            return function(*arrays, **options)

        if jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu":
            return plain(*arrays)
        looped = jax.custom_jvp(sequential_vmap(plain))
        looped.defjvp(functools.partial(jax.jvp, plain))  # a custom vmap rule can't be reversed
        return looped(*arrays)

    return call


cholesky = _one_at_a_time(jnp.linalg.cholesky)
eigh = _one_at_a_time(jnp.linalg.eigh)
eigvalsh = _one_at_a_time(jnp.linalg.eigvalsh)
inv = _one_at_a_time(jnp.linalg.inv)
qr = _one_at_a_time(jnp.linalg.qr)
solve = _one_at_a_time(jnp.linalg.solve)
solve_triangular = _one_at_a_time(jax.scipy.linalg.solve_triangular)
_lu_factor = _one_at_a_time(jax.scipy.linalg.lu_factor)
_lu_solve = _one_at_a_time(jax.scipy.linalg.lu_solve)


@_one_at_a_time
def cholesky_solve(lower: jax.Array, b: jax.Array) -> jax.Array:
    return jax.scipy.linalg.cho_solve((lower, True), b)


def solver(A: jax.Array, *, definite: bool) -> Callable[[jax.Array], jax.Array]:
    """Factorize A, and return b ↦ A⁻¹b. Its derivative is one more solve, not that of the factorization."""
    fixed = jax.lax.stop_gradient(A)
    factors = cholesky(fixed, symmetrize_input=False) if definite else _lu_factor(fixed)

    def solve(_: Callable, b: jax.Array, trans: int = 0) -> jax.Array:
        return cholesky_solve(factors, b) if definite else _lu_solve(factors, b, trans=trans)

    times = functools.partial(jnp.matmul, A, precision="highest")
    return lambda b: jax.lax.custom_linear_solve(times, b, solve, functools.partial(solve, trans=1))
