"""The fitted model, with all members merged, and what it knows of its own accuracy."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.bases import Bases, Kernels, Landmarks, bases
from jaxssl.methods.auto.calibration import Calibration, calibrate, probabilities, temper
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.metrics import MetricFit, metric_scores
from jaxssl.methods.auto.rounds import FirstRound, SecondRound
from jaxssl.methods.auto.views import STANDARDIZED, View, project_all
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import flag_not_finite


class AutoModel(NamedTuple):
    """One set of coefficients for each view and each learned metric."""

    views: View
    landmarks: Landmarks
    coef: Bases
    intercept: Float[Array, "c"]
    metrics: MetricFit
    calibration: Calibration
    reach: Float[Array, "views m"]
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None
    summary: tuple | None = None

    def __call__(self, X: Float[Array, "n d"]) -> Float[Array, "n c"]:
        return predict(self, X)[0]


class Checks(NamedTuple):
    """Calibrated probabilities of the whole method, and then of its supervised members alone."""

    calibration: Calibration
    held_out: Float[Array, "2 l c"]
    """Each labeled row's, from the run that lacked its label."""
    on_sample: Float[Array, "2 m c"]


@jit
def check(first: FirstRound, second: SecondRound, folds: Folds) -> Checks:
    scores = jnp.stack([second.scores, first.supervised_scores])
    calibrations = jax.vmap(lambda scores: temper(calibrate(scores, folds), folds))(scores)
    chances = jax.vmap(jax.vmap(probabilities))(calibrations, scores)
    last = jax.tree.map(lambda a: a[:, -1], calibrations)
    return Checks(last, jax.vmap(folds.held_out)(chances), chances[:, -1, : -len(folds.rows)])


@jit
def merge(views: View, kernels: Kernels, first: FirstRound, second: SecondRound, checks: Checks) -> AutoModel:
    """Scores are linear in the bases, so all members of a basis merge into one matrix."""
    by_basis = (second.first_weight * first.coef).reshape(-1, len(kernels.maps), 2, *first.coef.shape[1:])
    coef = Bases(*(matmul(maps, by_basis[:, i]).sum(1) for i, maps in enumerate(kernels.maps)))
    intercept = second.first_weight * first.intercept
    calibration = jax.tree.map(lambda a: a[0], checks.calibration)
    status = flag_not_finite(checks.on_sample)
    return AutoModel(
        views, kernels.landmarks, coef, intercept, second.metrics, calibration, kernels.reach, status
    )


@jit
def predict(model: AutoModel, X: Float[Array, "n d"]) -> tuple[Float[Array, "n c"], Bool[Array, "n"]]:
    """Return each row's class probabilities, and whether a path of near neighbors joins it to a label.

    Costs O(nq(d + m)) for m landmarks in q columns.
    """
    chex.assert_shape(X, (None, model.views.projection.shape[1]))

    def in_view(view: tuple[Array, Landmarks, Bases, Array]) -> tuple[Array, Array]:
        Z, landmarks, coef, reach = view
        values = bases(landmarks, Z)
        return jnp.stack(list(map(matmul, values, coef))).sum(0), matmul(values.graph, reach) > 0

    def in_block(rows: Array) -> tuple[Array, Array]:
        Z = project_all(model.views, jnp.asarray(X)[rows])
        fixed, reached = jax.lax.map(in_view, (Z, model.landmarks, model.coef, model.reach))
        learned = jax.lax.map(lambda fit: metric_scores(fit, Z[STANDARDIZED]), model.metrics)
        scores = fixed.sum(0) + model.intercept + learned.sum(0)
        return probabilities(model.calibration, scores), reached.any(0)

    return map_blocks(in_block, len(X), block_size(4 * max(model.reach.shape[1], X.shape[1])))
