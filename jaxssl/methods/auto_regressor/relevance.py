"""How much each column should count in the distance between rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.methods.auto_regressor.members import MOST_EXACT
from jaxssl.methods.auto_regressor.table import MOST_FOLDS, Folds, Survey, evenly
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import inner, matmul, reciprocal, root

_STEPS, _STEP_SIZE = 10, 0.6
_PRIOR_SPREAD = 1.5
_USUAL_PARTS = (0.5, 0.5, 0.1)  # the variances of the linear part, the curved part and the noise


@jit
def column_factors(table: Survey, folds: Folds) -> Float[Array, "fits 2 d"]:
    """Learn what to multiply each view's columns by: without each fold in turn, and then from all labels."""

    def fit(fold: Array, factors: Array) -> Array:
        rows, real = evenly(folds.without(fold) > 0, MOST_EXACT)
        real = real.astype(factors.dtype)
        targets = _tamed(folds.targets[rows], real)
        views = folds.points[:, rows], table.variances
        return factors.at[fold].set(jax.lax.map(lambda view: _most_probable(*view, targets, real), views))

    empty = jnp.zeros((MOST_FOLDS + 1, *table.variances.shape), folds.points.dtype)
    return jax.lax.fori_loop(0, folds.n_folds + 1, fit, empty)


def _most_probable(Z: Array, variances: Array, targets: Array, real: Array) -> Float[Array, "d"]:
    """Climb the posterior of a Gaussian process with a linear and a Matérn part, and a weight per column.

    The logarithms of the weights and of the parts' variances have normal priors.
    """
    d, pairs, diagonal = Z.shape[1], real[:, None] * real, jnp.eye(len(Z), dtype=Z.dtype)
    Z = real[:, None] * (Z - matmul(real, Z) * reciprocal(real.sum()))
    explained = matmul(targets, Z) ** 2 * reciprocal((Z**2).sum(0) * real.sum())
    # Half of the prior weight is spread evenly, and half goes to the columns that best fit a line alone.
    weights = 1 / d + jax.nn.softmax(-real.sum() / 4 * jnp.log(1.001 - explained))
    prior = jnp.log(jnp.append(weights, jnp.array(_USUAL_PARTS, Z.dtype)))
    unit = reciprocal(matmul(weights, variances))

    def factors(logs: Array) -> Array:
        return jnp.sqrt(jnp.exp(logs[:d]) * unit)

    def climb(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        logs, momentum, size = state
        U, (linear, curved, noise) = Z * factors(logs), jnp.exp(logs[d:])
        products, lengths = inner(U, U), (U**2).sum(1)
        r = root(lengths[:, None] + lengths - 2 * products)
        decay = jnp.exp(-r)
        matern = (1 + r) * decay
        inverse = lapack.inv(pairs * (linear * products + curved * matern + 1) + noise * diagonal)
        coef = matmul(inverse, targets)
        # The log-likelihood's derivative in the kernel matrix, then in the squared distances, then in the
        # log weights. Written out, they compile faster than `jax.grad`, and are finite at the distance zero.
        by_kernel = pairs * (coef[:, None] * coef - inverse) / 2
        by_distance = -curved * decay * by_kernel / 2
        by_column = (U * matmul(linear * by_kernel - 2 * by_distance, U)).sum(0)
        by_column += 2 * matmul(by_distance.sum(1), U**2)
        by_part = (by_kernel * jnp.stack([products, matern, diagonal])).sum((1, 2)) * jnp.exp(logs[d:])
        slope = jnp.append(by_column, by_part) - (logs - prior) / _PRIOR_SPREAD**2
        momentum, size = 0.6 * momentum + 0.4 * slope, size + (slope**2 - size) / (step + 1)
        return logs + _STEP_SIZE * momentum / (jnp.sqrt(size) + 0.1), momentum, size

    return factors(jax.lax.fori_loop(0, _STEPS, climb, (prior, 0 * prior, 0 * prior))[0])


def _tamed(targets: Array, real: Array) -> Array:
    """The targets blended with their ranks, so that one extreme label can't choose the columns alone."""

    def standardized(values: Array) -> Array:
        values = real * (values - matmul(real, values) * reciprocal(real.sum()))
        return values * reciprocal(root((values**2).sum() * reciprocal(real.sum())))

    gaps = targets - targets[0]
    ranks = matmul(jnp.sign(targets[:, None] - targets), real)
    return standardized(standardized(gaps * reciprocal(jnp.abs(gaps).max())) + standardized(ranks))
