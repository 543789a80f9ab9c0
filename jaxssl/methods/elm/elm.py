"""The extreme learning machine: ridge regression on random hidden features of the labeled rows.

A fit keeps a summary of its labeled rows, of size h·min(l, h), to which later batches can be added.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.stages import Method
from jaxssl.features.hidden import Activation, Features, HiddenLayer, LazyFeatures
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler
from jaxssl.methods.elm.hidden import HIDDEN, ELMModel, apply_elm, elm_model
from jaxssl.methods.elm.path_stages import PLAIN_PATH
from jaxssl.numerics.rows import Rows
from jaxssl.solvers.gram import label_moments
from jaxssl.solvers.ridge import solve_elm, solve_in_units


class LabeledFeatures(NamedTuple):
    """The summary of fewer rows than units: the rows themselves."""

    H: Float[Array, "l h"]
    labels: Labels


class Moments(NamedTuple):
    """The summary of more: sums over rows. Y ends in a column of ones, to tell how its mean moves."""

    gram: Float[Array, "h h"]
    cross: Float[Array, "h c+1"]
    totals: Float[Array, "c+1"]


def lazy_features(layer: HiddenLayer, Z: Rows, *, activation: Activation) -> LazyFeatures:
    """A single fit reads each labeled row's features once, so they are never stored."""
    return LazyFeatures(layer, Z, activation)


def summarize(
    H: Features, prepared: Labels, earlier: LabeledFeatures | Moments | None = None
) -> LabeledFeatures | Moments:
    if earlier is not None:
        earlier = earlier if isinstance(earlier, Moments) else _moments(*earlier)
        return jax.tree.map(jnp.add, earlier, _moments(H, prepared))
    if len(prepared.rows) >= H.shape[1]:
        return _moments(H, prepared)
    return LabeledFeatures(H[prepared.rows], prepared._replace(rows=jnp.arange(len(prepared.rows))))


def solve_summary(
    scaler: Scaler,
    layer: HiddenLayer,
    summary: LabeledFeatures | Moments,
    intercept: Array,
    C: Array,
    *,
    fit_intercept: bool = False,
) -> ELMModel:
    """`intercept` is what was taken from the summary's targets: the first batch's mean."""
    if isinstance(summary, LabeledFeatures):
        return elm_model(scaler, layer, solve_elm(*summary, C), intercept)
    gram, cross, totals = summary
    move = totals[:-1] / totals[-1] * fit_intercept
    solution = solve_in_units(C * gram, C * (cross[:, :-1] - cross[:, -1:] * move))
    return elm_model(scaler, layer, solution, intercept + move)


def _moments(H: Features, labels: Labels) -> Moments:
    targets = jnp.pad(labels.targets, ((0, 0), (0, 1)), constant_values=1)
    totals = (labels.weights[:, None] * targets).sum(0)
    return Moments(*label_moments(H, labels._replace(targets=targets)), totals)


ELM = Method(
    stages={**HIDDEN, "H": lazy_features, "summary": summarize, "model": solve_summary},
    apply=apply_elm,
    sweep_stages=PLAIN_PATH,
    sparse=True,
)
