"""The graphical lasso, by the alternating direction method of multipliers."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import Number, matmul, symmetrize
from jaxssl.numerics.status import Status, flag

_MAX_STEPS = 5000
_OVERSHOOT = 1.7  # over-relaxation, which must stay below 2


def graphical_lasso(S: Float[Array, "d d"], rho: Number) -> tuple[Float[Array, "d d"], Int[Array, ""]]:
    """Minimize ⟨S, M⟩ − log det M + rho·Σ|M_ab| for a positive definite S; return M and a status.

    The diagonal is penalized too. M has exact zeros. Each step costs one d×d eigendecomposition.

    >>> graphical_lasso(jnp.array([[1.0, 0.5], [0.5, 1.0]]), 1.0)[0].round(2).tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """
    units = jnp.sqrt(jnp.outer(jnp.diag(S) + rho, jnp.diag(S) + rho))
    S, box = S / units, rho / units
    spectrum = lapack.eigvalsh(S + jnp.diag(jnp.diag(box)))
    weight = spectrum[0] * spectrum[-1]  # the geometric mean of the log determinant's extreme curvatures
    tolerance = max(1e-6, 100 * float(jnp.finfo(S.dtype).eps))

    def step(state: tuple) -> tuple:
        sparse, multiplier, _, steps = state
        values, vectors = lapack.eigh(sparse - (multiplier + S) / weight)
        definite = symmetrize(matmul(vectors * (values + jnp.sqrt(values**2 + 4 / weight)) / 2, vectors.T))
        pull = multiplier + weight * (sparse + _OVERSHOOT * (definite - sparse))
        multiplier = jnp.clip(pull, -box, box)
        following = (pull - multiplier) / weight
        change = optax.tree.norm((definite - following, following - sparse)) / optax.tree.norm(definite)
        return following, multiplier, change, steps + 1

    start = (0 * S, 0 * S, jnp.ones((), S.dtype), 0)
    M, _, change, _ = jax.lax.while_loop(lambda s: (s[2] > tolerance) & (s[3] < _MAX_STEPS), step, start)
    return M / units, flag(change > tolerance, Status.NOT_CONVERGED)
