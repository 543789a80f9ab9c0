"""How much each column should count in the distance between rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.methods.auto_regressor.processes import MOST_EXACT
from jaxssl.methods.auto_regressor.table import MOST_FOLDS, Folds, Survey
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import inner, matmul, reciprocal, root
from jaxssl.numerics.rows import evenly

_STEPS, _STEP_SIZE = 10, 0.6
_MOST_TURNS = 6
_LUCK = 4
_PRIOR_SPREAD = 1.5
_USUAL_PARTS = (0.5, 0.5, 0.1)  # the variances of the linear part, the curved part and the noise


@jit
def column_factors(table: Survey, folds: Folds) -> Float[Array, "fits 2 d"]:
    """Learn what to multiply each view's columns by: without each fold in turn, and then from all labels."""

    d = table.variances.shape[1]
    # The same for every fit, or the folds' misses would not be like those of the last.
    turns = jnp.clip((folds.without(0) > 0).sum() // MOST_EXACT, 1, _MOST_TURNS)

    def fit(fold: Array, factors: Array) -> Array:
        among = folds.without(fold) > 0

        def refine(turn: Array, logs: Array) -> Array:
            rows, real = evenly(among, MOST_EXACT, turn)
            real = real.astype(factors.dtype)
            targets = _tamed(folds.targets[rows], real)
            views: tuple = folds.points[:, rows], table.variances, logs
            return jax.lax.map(
                lambda view: _most_probable(view[0], view[1], view[2], targets, real, turn), views
            )

        logs = jax.lax.fori_loop(0, turns, refine, jnp.zeros((2, d + len(_USUAL_PARTS)), factors.dtype))
        return factors.at[fold].set(jnp.exp(logs[:, :d] / 2))

    empty = jnp.zeros((MOST_FOLDS + 1, 2, d), folds.points.dtype)
    return jax.lax.fori_loop(0, folds.n_folds + 1, fit, empty)


def _most_probable(
    Z: Array, variances: Array, before: Array, targets: Array, real: Array, turn: Array
) -> Array:
    """Climb the posterior of a Gaussian process with a linear and a Matérn part, and a weight per column.

    The logarithms of the weights and of the parts' variances have normal priors. Return them. Many
    labels come in turns, and the result `before` a turn is its prior.
    """
    d, pairs, diagonal = Z.shape[1], real[:, None] * real, jnp.eye(len(Z), dtype=Z.dtype)
    Z = real[:, None] * (Z - matmul(real, Z) * reciprocal(real.sum()))
    explained = matmul(targets, Z) ** 2 * reciprocal((Z**2).sum(0) * real.sum())
    # Up to half of the prior weight goes to columns that fit a line by themselves, better than luck would.
    evidence = -real.sum() / 4 * jnp.log(1.001 - explained)
    width = jnp.maximum((variances > 0).sum(), 1).astype(
        Z.dtype
    )  # constant columns, as of padding, don't count
    weights = (
        1 / width
        + jax.nn.softmax(jnp.append(jnp.where(variances > 0, evidence, -jnp.inf), jnp.log(_LUCK * width)))[:d]
    )
    total = matmul(weights, variances)
    usual = jnp.append(weights / jnp.where(total > 0, total, 1), jnp.array(_USUAL_PARTS, Z.dtype))
    prior, step_size = jnp.where(turn == 0, jnp.log(usual), before), _STEP_SIZE / (turn + 1)

    def climb(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        logs, momentum, size = state
        U, (linear, curved, noise) = Z * jnp.exp(logs[:d] / 2), jnp.exp(logs[d:])
        products, lengths = inner(U, U), (U**2).sum(1)
        r = root(lengths[:, None] + lengths - 2 * products)
        decay = jnp.exp(-r)
        matern = (1 + r) * decay
        inverse = jnp.linalg.inv(pairs * (linear * products + curved * matern + 1) + noise * diagonal)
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
        return logs + step_size * momentum / (jnp.sqrt(size) + 0.1), momentum, size

    return jax.lax.fori_loop(0, _STEPS, climb, (prior, 0 * prior, 0 * prior))[0]


def _tamed(targets: Array, real: Array) -> Array:
    """The targets blended with their ranks, so that one extreme label can't choose the columns alone."""

    def standardized(values: Array) -> Array:
        values = real * (values - matmul(real, values) * reciprocal(real.sum()))
        return values * reciprocal(root((values**2).sum() * reciprocal(real.sum())))

    gaps = targets - targets[0]
    ranks = matmul(jnp.sign(targets[:, None] - targets), real)
    return standardized(standardized(gaps * reciprocal(jnp.abs(gaps).max())) + standardized(ranks))
