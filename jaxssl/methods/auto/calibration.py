"""From scores to probabilities: a temperature from held-out labels, and class shares from unlabeled rows."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import mean_over
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.calibration import LOG_SLOPES, Calibration, log_likelihoods, usual_slope

_SPREAD_BELOW, _SPREAD_ABOVE = 0.8, 0.4  # of the log slope: a few labels may lower it more than raise it
_LEANS, _LEAN_SPREAD = np.linspace(0, 1.2, 7), 0.2  # how much of the log shares is added to the scores
_ALLOWANCE, _MOST_BOOST = 2.0, 2.0  # in log odds
_DECISIVE = 4  # a softmax this much sharper stands in for choosing the likeliest class
_EM_STEPS = 16
_CLEAR_SHIFT = 0.012  # a squared shift of the shares that is half believed


def calibrate_runs(
    scores: Float[Array, "runs m+l c"], real: Bool[Array, "m"], folds: Folds
) -> tuple[Calibration, Float[Array, "runs c"]]:
    """Calibrate each run, and estimate the classes' shares of the table.

    A fit that passes through its labels already leans toward the classes that have most. Adding the log of
    their shares in full would count them twice, and lose the rare classes. So held-out labels decide how much
    of it to add, and the slope too. Both are posterior means.
    """
    dtype, eps = scores.dtype, jnp.finfo(scores.dtype).eps
    given, exists, usual = jnp.maximum(folds.shares, eps), folds.shares > 0, usual_slope(folds.n_classes)
    log_slopes, leans = jnp.asarray(LOG_SLOPES, dtype), jnp.asarray(_LEANS, dtype)
    held_out = folds.held_out(scores)
    by_label = jax.lax.map(
        lambda lean: log_likelihoods(held_out, folds.targets, lean * jnp.log(given) + folds.absent), leans
    )
    weights = folds.test_weights * matmul(folds.targets, folds.n_classes * given)
    gap = log_slopes - jnp.log(usual)
    gap /= jnp.where(gap < 0, _SPREAD_BELOW, _SPREAD_ABOVE)
    prior = -(gap**2 + (leans[:, None] / _LEAN_SPREAD) ** 2) / 2
    posterior = jax.nn.softmax(matmul(by_label, weights.T) + prior[..., None].astype(dtype), (0, 1))
    slope, lean = jnp.exp(matmul(log_slopes, posterior.sum(0))), matmul(leans, posterior.sum(1))

    # Equal numbers of labels were probably chosen to be equal, and then they say nothing of the shares. But
    # with one label for each class, a lopsided split says more about those rows than about the classes.
    doubt = folds.tested.any() * given.min(where=exists, initial=1) / given.max()

    # One or two labels cover little of their class, which would then be named too seldom, or never.
    allowance = _ALLOWANCE / jnp.maximum(matmul(folds.worth[-1], folds.targets), 1)

    def settle(slope: Array, lean: Array, scores: Array) -> tuple[Array, Array]:
        """Estimate the shares by EM (Saerens, Latinne and Decaestecker 2002), and boost any lost class.

        A small shift of the shares is mostly the noise of a few labels, and is damped. A class is lost if the
        labels look like a random sample, and yet it is named for under half of its share of the rows.
        """

        # Against a weak slope, a full offset would hand every row to one class on a slight shift.
        firmness = jnp.minimum(slope / usual, 1)

        def offsets(shares: Array) -> Array:
            fixed = lean * jnp.log(given) + firmness * allowance + folds.absent
            return fixed + firmness**0.5 * doubt * jnp.log(shares / given)

        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            shares, boost = state
            logits = slope * scores + offsets(shares)
            shift = exists * (mean_over(jax.nn.softmax(logits), real) - given)
            trust = 1 - _CLEAR_SHIFT / (_CLEAR_SHIFT + (shift**2).sum())
            named = mean_over(jax.nn.softmax(_DECISIVE * (logits + boost)), real) + eps
            boost += jnp.log(((1 - doubt) * given / 2 + eps**2) / named) / _DECISIVE
            return given + trust * shift, jnp.clip(boost, 0, firmness * _MOST_BOOST)

        shares, boost = jax.lax.fori_loop(0, _EM_STEPS, step, (given, jnp.zeros_like(given)))
        return exists * (given + doubt * (shares - given)), offsets(shares) + boost

    shares, offsets = jax.vmap(settle)(slope, lean, scores[:, : len(real)])
    # A few labels may be unlike the rest, so the confidence is lowered. That changes no row's class.
    count = folds.weights.sum(1)
    kept = count / (count + 2)
    return Calibration(kept * slope, kept[:, None] * offsets, 1 / (count + 1)), shares
