"""The whole method: a first round over fixed kernels, a second in learned metrics, and calibration."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxssl.core.kernels import choose_landmarks
from jaxssl.core.labels import Labels
from jaxssl.methods.auto.calibration import Calibration, calibrate, probabilities
from jaxssl.methods.auto.folds import Folds, make_folds
from jaxssl.methods.auto.kernels import Bases, Landmarks, bases, fit_kernels
from jaxssl.methods.auto.members import fit_members, held_out_evidence, reciprocal_spread
from jaxssl.methods.auto.metrics import MetricFit, fit_metrics, metric_scores
from jaxssl.methods.auto.views import STANDARDIZED, View, fit_views, project
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import row_keys
from jaxssl.numerics.status import flag_not_finite

MAX_LANDMARKS = 2500
MAX_CENTERS = 400
_RIDGES = (0.003, 0.05, 1.0)
# Log prior weights. Columns: linear, exponential and graph kernels, each plain and smoother.
_KERNEL_PRIOR = np.array(
    [
        [-2.0, 2.0, -1.5, 1.5, 0.0, 0.0],  # columns as given
        [-1.0, 1.5, 1.5, 0.0, -0.5, -1.0],  # standardized
        [-3.0, -3.0, -1.0, -3.0, 1.0, 0.5],  # whitened among neighbors
    ]
)
# The kernels that take nothing from unlabeled rows but the columns' scales.
_SUPERVISED = np.outer([True, True, False], [True, False, True, False, False, False])
_ROUND_PRIOR = (0.0, -1.0, -1.0)


class AutoModel(NamedTuple):
    """The weighted members, merged into one set of coefficients for each view and each learned metric."""

    views: View
    landmarks: Landmarks
    coef: Bases
    intercept: Float[Array, "c"]
    metrics: MetricFit
    calibration: Calibration
    reach: Float[Array, "views m"]
    status: Int[Array, ""]


class Checks(NamedTuple):
    """What a fit knows of its own accuracy: for the whole method, then for its supervised members alone."""

    folds: Folds
    held_out: Float[Array, "2 l c"]
    """Each labeled row's probabilities from the run that lacked its label, in fits and weights alike."""
    landmark_probabilities: Float[Array, "2 m c"]


def fit_auto(X: Float[Array, "n d"], labels: Labels) -> tuple[AutoModel, Checks]:
    """Fit."""
    chex.assert_rank([X, labels.targets], 2)
    sample = choose_landmarks(X, n_landmarks=MAX_LANDMARKS)
    views, m = fit_views(sample), len(sample)
    folds = make_folds(labels._replace(targets=labels.targets.astype(X.dtype)), row_keys(X)[labels.rows])
    Z = jax.vmap(project, (0, None))(views, jnp.concatenate([sample, X[folds.rows]]))
    centers = folds.weights[-1, :MAX_CENTERS] > 0

    landmarks, maps, features, reach = jax.lax.map(
        lambda view: fit_kernels(view[0][:m], view[0][m:], centers, view[1]), (Z, views.manhattan)
    )
    coef, intercept, (first, supervised) = _first_round(features.reshape(-1, *features.shape[2:]), folds)

    calibration = calibrate(first, folds)
    soft = jax.vmap(probabilities)(calibration._replace(slope=1.5 * calibration.slope), first[:, :m])
    metrics, second = jax.lax.map(
        lambda run: fit_metrics(Z[STANDARDIZED], run[0], folds.targets, run[1], centers),
        (soft, folds.weights),
    )
    unit = jax.vmap(reciprocal_spread)(first[:, :m])
    rounds = jnp.concatenate([(unit[:, None, None] * first)[:, None], second], 1)
    evidence = jax.vmap(lambda scores: held_out_evidence(folds.held_out(scores), folds), 1, 1)(rounds)
    weights = jax.nn.softmax(evidence + jnp.array(_ROUND_PRIOR, X.dtype))
    scores = jnp.stack([(weights[:, :, None, None] * rounds).sum(1), supervised])

    calibrations = jax.vmap(calibrate, (0, None))(scores, folds)
    chances = jax.vmap(jax.vmap(probabilities))(calibrations, scores)
    checks = Checks(folds, jax.vmap(folds.held_out)(chances), chances[:, -1, :m])

    share = weights[-1, 0] * unit[-1]
    by_basis = (share * coef).reshape(len(Z), len(maps), 2, *coef.shape[1:]).swapaxes(0, 1)
    merged = Bases(
        *(matmul(to_features, part).sum(1) for to_features, part in zip(maps, by_basis, strict=True))
    )
    metrics = jax.tree.map(lambda a: a[-1], metrics)
    metrics = metrics._replace(
        coef=weights[-1, 1:, None, None] * metrics.coef, intercept=weights[-1, 1:, None] * metrics.intercept
    )
    calibration = jax.tree.map(lambda a: a[0, -1], calibrations)
    status = flag_not_finite((merged, metrics.coef, calibration))
    return AutoModel(views, landmarks, merged, share * intercept, metrics, calibration, reach, status), checks


def predict_auto(model: AutoModel, X: Float[Array, "n d"]) -> tuple[Float[Array, "n c"], Bool[Array, "n"]]:
    """Return each row's class probabilities, and whether any view's graph joins it to a label."""

    def predict(rows: Array) -> tuple[Array, Array]:
        Z = jax.vmap(project, (0, None))(model.views, X[rows])
        scores, reach = jax.lax.map(in_view, (Z, model.landmarks, model.coef, model.reach))
        learned = jax.lax.map(lambda fit: metric_scores(fit, Z[STANDARDIZED]), model.metrics)
        return probabilities(model.calibration, scores.sum(0) + model.intercept + learned.sum(0)), reach.any(
            0
        )

    def in_view(view: tuple[Array, Landmarks, Bases, Array]) -> tuple[Array, Array]:
        Z, landmarks, coef, reach = view
        values = bases(landmarks, Z)
        return sum(map(matmul, values, coef)), matmul(values.graph, reach) > 0

    X = jnp.asarray(X)
    return map_blocks(predict, len(X), block_size(4 * max(model.reach.shape[1], X.shape[1])))


def _first_round(features: Float[Array, "kernels m+l r"], folds: Folds) -> tuple[Array, Array, Array]:
    """Return the last run's coefficients and intercept, and each run's scores: all members', then supervised."""
    ridges = jnp.array(_RIDGES, features.dtype)

    def fit(features: Array) -> tuple[Array, Array, Array]:
        members = jax.lax.map(
            lambda weights: fit_members(features, folds.targets, weights, ridges), folds.weights
        )
        evidence = jax.vmap(lambda scores: held_out_evidence(folds.held_out(scores), folds), 1, 1)
        return members.coef, members.intercept, evidence(members.labeled_scores) + members.marginal

    coef, intercept, evidence = jax.lax.map(fit, features)
    priors = np.stack([_KERNEL_PRIOR, np.where(_SUPERVISED, _KERNEL_PRIOR, -np.inf)]).astype(features.dtype)
    weights = jax.nn.softmax(evidence + priors.reshape(2, -1, 1, 1), (1, 3))
    coef, intercept = (weights[..., None, None] * coef).sum(3), (weights[..., None] * intercept).sum((1, 3))
    scores = jnp.einsum("knr,pkfrc->pfnc", features, coef, precision="highest") + intercept[:, :, None]
    return coef[0, :, -1], intercept[0, -1], scores
