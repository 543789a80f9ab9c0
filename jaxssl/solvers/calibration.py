"""From scores to probabilities, by a temperature that held-out labels set."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul, reciprocal, root
from jaxssl.solvers.left_out import HeldOut

LOG_SLOPES = np.linspace(np.log(0.25), np.log(100), 24)
_SLIP = 0.02  # the chance that a label is arbitrary, so that one wrong label can't decide anything
_SPREAD = 0.8  # of the prior on the log slope


class Calibration(NamedTuple):
    """Probabilities are softmax(slope·scores + offsets), with a share `noise` of uniform chances.

    A class whose offset is −∞ does not exist.
    """

    slope: Float[Array, ""]
    offsets: Float[Array, "c"]
    noise: Float[Array, ""]

    def __call__(self, scores: Float[Array, "n c"]) -> Float[Array, "n c"]:
        exists = self.offsets > -jnp.inf
        chances = jax.nn.softmax(self.slope * scores + self.offsets)
        return (1 - self.noise) * chances + self.noise * exists / exists.sum()


@jit
def calibrate(held_out: HeldOut) -> Calibration:
    """Return the function that turns a least-squares classifier's scores into probabilities.

    Its slope is the posterior mean given the held-out labels. It changes no row's likeliest class.

    Args:
        held_out: The `held_out` of a model from `fit_elm`, `fit_sselm` or `fit_laprls` with `leave_one_out`.

    >>> import jax, jaxssl
    >>> X, y = jaxssl.datasets.load("iris")
    >>> labels = jaxssl.class_labels(y, jaxssl.few_label_splits(y, per_class=5).labeled[0], n_classes=3)
    >>> model = jaxssl.fit_elm(jax.random.key(0), X, labels, n_hidden=20, leave_one_out=True)
    >>> jaxssl.calibrate(model.held_out)(model(X[:2])).sum(1).round().tolist()
    [1.0, 1.0]
    """
    outputs, targets, real, testable = held_out[:4]
    c, count = outputs.shape[1], real.sum().astype(outputs.dtype)
    unit = reciprocal(root(c * outputs.var(1).sum() / count))
    offsets, log_slopes = jnp.zeros(c, outputs.dtype), jnp.asarray(LOG_SLOPES, outputs.dtype)
    evidence = (testable * log_likelihoods(unit * outputs, targets, offsets)).sum(1)
    posterior = jax.nn.softmax(evidence - ((log_slopes - jnp.log(usual_slope(c))) / _SPREAD) ** 2 / 2)
    return Calibration(
        jnp.where(unit > 0, unit, 1) * jnp.exp(matmul(posterior, log_slopes)), offsets, 1 / (count + 1)
    )


def probabilities(scores: Float[Array, "n c"], held_out: HeldOut | None = None) -> Float[Array, "n c"]:
    """Calibrate the scores on held-out labels. With none, they are logits unless they are probabilities."""
    if held_out is not None:
        return calibrate(held_out)(scores)
    sum_to_one = (scores >= 0).all(1) & (jnp.abs(scores.sum(1) - 1) < 1e-5)
    return jnp.where(sum_to_one[:, None], scores, jax.nn.softmax(scores))


def usual_slope(n_classes: Array | int) -> Array | float:
    return 1.65 * n_classes**0.7  # more classes share the scores' unit variance


def log_likelihoods(
    scores: Float[Array, "l c"], targets: Float[Array, "l c"], offsets: Float[Array, "c"]
) -> Float[Array, "slopes l"]:
    """The log-likelihood of each label, for a range of slopes."""
    slopes = jnp.asarray(np.exp(LOG_SLOPES), scores.dtype)
    right = (jax.nn.softmax(slopes[:, None, None] * scores + offsets) * targets).sum(2)
    return jnp.log((1 - _SLIP) * right + _SLIP / (offsets > -jnp.inf).sum().astype(scores.dtype))
