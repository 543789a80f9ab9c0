"""From scores to probabilities: a temperature from held-out labels, and class shares from unlabeled rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxssl.methods.auto.folds import Folds
from jaxssl.numerics.linalg import matmul

_LOG_SLOPES = np.linspace(np.log(0.25), np.log(100), 24)
_SPREAD_BELOW, _SPREAD_ABOVE = 0.8, 0.4  # of the log slope: a few labels may lower it more than raise it
_SLIP = 0.02  # the chance that a label is arbitrary, so that one wrong label can't decide anything
_EM_STEPS = 20
_LEAST_TRUST, _CLEAR_SHIFT = 0.4, 0.04


class Calibration(NamedTuple):
    """Probabilities are softmax(slope·scores + offsets), with a share `noise` of uniform chances."""

    slope: Float[Array, ""]
    offsets: Float[Array, "c"]
    noise: Float[Array, ""]


def probabilities(calibration: Calibration, scores: Float[Array, "n c"]) -> Float[Array, "n c"]:
    slope, offsets, noise = calibration
    return (1 - noise) * jax.nn.softmax(slope * scores + offsets) + noise / len(offsets)


def log_likelihoods(held_out: Float[Array, "l c"], folds: Folds) -> Float[Array, "runs slopes"]:
    """The log-likelihood of each run's labels, classes weighing alike, for a range of slopes."""
    slopes = jnp.exp(jnp.asarray(_LOG_SLOPES, held_out.dtype))
    right = (jax.nn.softmax(slopes[:, None, None] * held_out) * folds.targets).sum(2)
    return matmul(folds.weights * folds.tested, jnp.log((1 - _SLIP) * right + _SLIP / held_out.shape[1]).T)


def calibrate(scores: Float[Array, "runs m+l c"], folds: Folds) -> Calibration:
    """Calibrate each run. The slope is the posterior mean of its logarithm."""
    log_slopes = jnp.asarray(_LOG_SLOPES, scores.dtype)
    usual = 1.65 * scores.shape[2] ** 0.7  # more classes share the scores' unit variance
    gap = log_slopes - jnp.log(usual)
    prior = -((gap / jnp.where(gap < 0, _SPREAD_BELOW, _SPREAD_ABOVE)) ** 2) / 2
    slope = jnp.exp(
        matmul(jax.nn.softmax(log_likelihoods(folds.held_out(scores), folds) + prior), log_slopes)
    )
    counts = matmul((folds.weights > 0).astype(scores.dtype), folds.targets)
    shares = jax.vmap(_class_shares)(
        slope, scores[:, : -len(folds.rows)], counts / counts.sum(1, keepdims=True)
    )
    # With one label for each class, a lopsided split says more about those rows than about the classes.
    offsets = jnp.where(folds.tested.any(), jnp.log(shares), 0)
    return Calibration(slope, offsets, jnp.zeros_like(slope))


def temper(calibration: Calibration, folds: Folds) -> Calibration:
    """Lower the confidence when labels are few, since they may be unlike the rest. No class changes."""
    count = folds.weights.sum(1)
    kept = count / (count + 2)
    return Calibration(kept * calibration.slope, kept[:, None] * calibration.offsets, 1 / (count + 1))


def _class_shares(slope: Array, scores: Float[Array, "m c"], given: Float[Array, "c"]) -> Float[Array, "c"]:
    """EM for the classes' shares (Saerens, Latinne and Decaestecker 2002), held toward those of the labels.

    A small shift is mostly the noise of a few labels, so the rows are trusted more the larger it is.
    """

    def step(_: Array, shares: Array) -> Array:
        shift = jax.nn.softmax(slope * scores + jnp.log(shares)).mean(0) - given
        size = (shift**2).sum()
        return given + shift * (1 - (1 - _LEAST_TRUST) * _CLEAR_SHIFT / (_CLEAR_SHIFT + size))

    return jax.lax.fori_loop(0, _EM_STEPS, step, given)
