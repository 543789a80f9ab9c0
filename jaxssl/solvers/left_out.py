"""Each labeled row's output from a fit that saw neither its label nor that of any copy of the row.

A least-squares fit is linear in its targets. If a target of one on label i alone gives the output a_ii on
its own row, then without that label the output f_i becomes (f_i − a_ii·y_i)/(1 − a_ii). Such unit targets
are the "probes", and the solve that finds the weights fits them too, at the cost of a few more columns.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.hidden import Features, Weights
from jaxssl.features.labels import Labels, unbalanced
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul, reciprocal
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, copy_groups, row_keys
from jaxssl.solvers.ridge import Solution


@brief
class HeldOut(NamedTuple):
    """Some distinct labels, each beside what a fit without it and its copies says of its row.

    Attributes:
        outputs: The outputs of those fits.
        targets: The labels.
        real: False on padding.
        testable: Whether the label's class has another label, without which it is always missed.
        by_label: `outputs` in the order of `labels.rows`: zero on padding, and NaN where not asked for.
        influence: How the output weights change with each of these labels. A fit with `path=True` has None.
        hat: The same for the outputs on these labels' rows, outputs × labels.
    """

    outputs: Float[Array, "k c"]
    targets: Float[Array, "k c"]
    real: Bool[Array, "k"]
    testable: Bool[Array, "k"]
    by_label: Float[Array, "l c"] | None = None
    influence: Float[Array, "h k"] | None = None
    hat: Float[Array, "k k"] | None = None


class Fit(NamedTuple):
    """What a least-squares method makes its model of."""

    coef: Weights
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None
    held_out: HeldOut | None = None
    choice: tuple | None = None
    """The settings that the labels chose, if they were asked to."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Targets:
    """Labels as the least-squares solvers take them."""

    labels: Labels
    """Less their `mean`. With probes they end in a column of ones, which tells what a change of it does."""
    mean: Float[Array, "c"]
    merged: Labels | None = None
    """The same with copies merged into their first entry, which changes no least-squares fit."""
    place: Int[Array, "l"] | None = None
    """Each label's position among the probes, or beyond them."""
    fit_intercept: bool = jax.tree.static(default=False)

    _replace = dataclasses.replace

    @property
    def without_probes(self) -> Labels:
        return self.labels._replace(targets=self.labels.targets[:, : len(self.mean)], probes=None)


def prepare_targets(
    X: Rows,
    labels: Labels,
    mask: Mask,
    *,
    fit_intercept: bool = False,
    balanced: bool = True,
    leave_one_out: bool | int = False,
) -> Targets:
    """Take the mean from the targets, and pick the labels to leave out: none, all, or up to a number of them.

    Without `fit_intercept` the mean counts as zero. This is not compiled as one, so that a sweep or a warm
    start passes over X only once.
    """
    labels = labels if balanced else unbalanced(labels)
    labels = Labels(labels.rows, labels.targets.astype(X.dtype), labels.weights.astype(X.dtype))
    mean = labels.weighted_targets.sum(0) * reciprocal(labels.weights.sum()) * fit_intercept
    labels = Labels(labels.rows, labels.present[:, None] * (labels.targets - mean), labels.weights)
    targets = Targets(labels, mean, fit_intercept=fit_intercept)
    return with_probes_for(targets, X, mask, leave_one_out) if leave_one_out else targets


def with_probes_for(targets: Targets, X: Rows, mask: Mask, count: bool | int) -> Targets:
    """Prepare to leave out each of `count` distinct labels, or each of all if it is True."""
    labels = targets.without_probes
    X, size = jax.lax.stop_gradient(X), len(labels.rows)
    labels = labels._replace(targets=jnp.pad(labels.targets, ((0, 0), (0, 1)), constant_values=1))
    first = copy_groups(X, labels.rows, labels.present, mask)
    totals = jax.ops.segment_sum(labels.weighted_targets, first, size)
    merged = Labels(labels.rows, totals * reciprocal(totals[:, -1:]), totals[:, -1])
    # The rows with the least keys would be alike. Hashing the keys once more gives a fair sample.
    order = jnp.argsort(jnp.where(merged.present, jnp.sin(997 * row_keys(X, mask)[labels.rows]), 2))
    entries = order if count is True else order[:count]
    place = jnp.zeros_like(order).at[order].set(jnp.arange(size))[first]
    probed = labels._replace(probes=(entries, merged.weights[entries]))
    return targets._replace(labels=probed, merged=merged, place=place)


def read_solution(H: Features, targets: Targets, solution: Solution) -> Fit:
    """Part the weights of a direct solve from those of its probes, and leave each probed label out."""
    return Fit(*solution) if targets.merged is None else _read_probes(H, targets, solution)


@jit
def _read_probes(H: Features, targets: Targets, solution: Solution) -> Fit:
    assert targets.labels.probes is not None and targets.merged is not None
    entries, c = targets.labels.probes[0], len(targets.mean)
    fitted, hat = jnp.split(matmul(H[targets.labels.rows[entries]], solution.coef), [c + 1], 1)
    own = jnp.diag(hat)[:, None]
    without = held_out(targets, (fitted - own * targets.merged.targets[entries]) / (1 - own))
    influence = solution.coef[:, c + 1 :]
    return Fit(solution.coef[:, :c], solution.status, None, without._replace(influence=influence, hat=hat))


@jit
def held_out(targets: Targets, without: Float[Array, "k c+1"]) -> HeldOut:
    """Restore the mean to the probes' outputs from the fits `without` them."""
    assert targets.labels.probes is not None and targets.merged is not None and targets.place is not None
    (entries, weights), merged = targets.labels.probes, targets.merged
    given, real = merged.targets[entries, :-1], weights > 0
    # Without a label the mean moves too, and the fit to the other labels takes up part of that move.
    share = weights * reciprocal(merged.weights.sum() - weights) * targets.fit_intercept
    outputs = without[:, :-1] + targets.mean - share[:, None] * given * (1 - without[:, -1:])
    outputs, classes = jnp.where(real[:, None], outputs, 0), merged.targets[:, :-1].argmax(1)
    testable = real & (jnp.bincount(classes, 1 * merged.present, length=given.shape[1])[classes[entries]] > 1)
    return with_outputs(HeldOut(outputs, given + targets.mean, real, testable), targets, outputs)


def with_outputs(held: HeldOut, targets: Targets, outputs: Float[Array, "k c"]) -> HeldOut:
    by_label = outputs.at[targets.place].get(mode="fill", fill_value=jnp.nan)
    return held._replace(outputs=outputs, by_label=jnp.where(targets.labels.present[:, None], by_label, 0))
