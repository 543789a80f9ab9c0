"""Each labeled row's output from a fit that saw neither its label nor that of any copy of the row."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.hidden import Features
from jaxssl.features.labels import Labels
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul, reciprocal
from jaxssl.numerics.rows import Mask, Rows, copy_groups
from jaxssl.solvers.ridge import Solution


def left_out(
    predict_without: Callable[[Labels], Array],
    X: Rows,
    labels: Labels,
    intercept: Float[Array, "c"],
    mask: Mask,
    fit_intercept: bool,
) -> Float[Array, "l c"]:
    """Return the outputs, with zeros on padding, for `labels` whose targets have had `intercept` taken off.

    `predict_without(labels)` leaves out one entry at a time. Copies are first merged into one entry, with
    their total weight and their mean target, which changes no least-squares fit.
    """
    merged, first = _merge_copies(X, labels, mask)
    return _restore(predict_without(merged), merged, first, intercept, fit_intercept=fit_intercept)


def by_hat_matrix(H: Features, solve: Callable[[Labels], Solution], labels: Labels) -> Float[Array, "l c"]:
    """Leave each entry out of any least-squares `solve`, differentiably. It holds an l×l matrix."""
    hat = matmul(
        H[labels.rows], solve(labels._replace(targets=jnp.eye(len(labels.rows), dtype=H.dtype))).coef
    )
    own = jnp.diag(hat)[:, None]
    return (matmul(hat, labels.targets) - own * labels.targets) / (1 - own)


@jit
def _merge_copies(X: Rows, labels: Labels, mask: Mask) -> tuple[Labels, Int[Array, "l"]]:
    """The targets gain a column of ones, whose left-out fit tells what a change of the mean does."""
    first = copy_groups(jax.lax.stop_gradient(X), labels.rows, labels.present, mask)
    with_ones = jnp.pad(labels.targets, ((0, 0), (0, 1)), constant_values=1)
    totals = jax.ops.segment_sum(labels.weights[:, None] * with_ones, first, len(first))
    return Labels(labels.rows, totals * reciprocal(totals[:, -1:]), totals[:, -1]), first


@jit
def _restore(without: Array, merged: Labels, first: Array, intercept: Array, *, fit_intercept: bool) -> Array:
    # Without a label the mean moves too, and the fit to the other labels takes up part of that move.
    share = merged.weights * reciprocal(merged.weights.sum() - merged.weights) * fit_intercept
    predictions = (
        without[:, :-1] + intercept - share[:, None] * merged.targets[:, :-1] * (1 - without[:, -1:])
    )
    return jnp.where(merged.present[first, None], predictions[first], 0)
