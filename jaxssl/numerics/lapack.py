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
lu_factor = _one_at_a_time(jax.scipy.linalg.lu_factor)
lu_solve = _one_at_a_time(jax.scipy.linalg.lu_solve)
qr = _one_at_a_time(jnp.linalg.qr)
solve = _one_at_a_time(jnp.linalg.solve)
solve_triangular = _one_at_a_time(jax.scipy.linalg.solve_triangular)


@_one_at_a_time
def cholesky_solve(lower: jax.Array, b: jax.Array) -> jax.Array:
    return jax.scipy.linalg.cho_solve((lower, True), b)
