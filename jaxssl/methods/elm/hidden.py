"""Stages that draw a hidden layer, evaluate it, and make a model of it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.core.stages import Stages, reading
from jaxssl.features.hidden import (
    Activation,
    Features,
    HiddenLayer,
    LazyFeatures,
    hidden_features,
    outputs,
    random_layer,
)
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler, scale
from jaxssl.methods.common import SCALING
from jaxssl.numerics.rows import Rows
from jaxssl.solvers.gram import MEMORY_BUDGET
from jaxssl.solvers.ridge import Solution


class ELMModel(NamedTuple):
    scaler: Scaler
    layer: HiddenLayer
    coef: Float[Array, "h c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]


def draw_layer(
    Z: Rows, random_state: Array, weight_scale: Array, *, n_hidden: int, activation: Activation
) -> HiddenLayer:
    return random_layer(
        jax.random.key(random_state), Z, weight_scale, n_hidden=n_hidden, activation=activation
    )


def features(
    layer: HiddenLayer, Z: Rows, *, activation: Activation, memory_budget: int = MEMORY_BUDGET
) -> Features:
    """H, stored if it fits in the budget."""
    fits = len(Z) * len(layer.bias) * Z.dtype.itemsize <= memory_budget
    return hidden_features(layer, Z, activation=activation) if fits else LazyFeatures(layer, Z, activation)


def intercept(labels: Labels, *, fit_intercept: bool = False) -> Float[Array, "c"]:
    """The mean target. Without it, both penalties would pull predictions toward the targets' origin."""
    return labels.targets.sum(0) / labels.present.sum() * fit_intercept


def prepared_labels(labels: Labels, intercept: Float[Array, "c"], *, balanced: bool = True) -> Labels:
    weights = labels.weights if balanced else labels.present.astype(labels.weights.dtype)
    return Labels(labels.rows, jnp.where(labels.present[:, None], labels.targets - intercept, 0), weights)


def elm_model(scaler: Scaler, layer: HiddenLayer, solution: Solution, intercept: Array) -> ELMModel:
    return ELMModel(scaler, layer, solution.coef, intercept, solution.status)


def model_outputs(H: Features, model: ELMModel) -> Float[Array, "n c"]:
    return outputs(H, model.coef) + model.intercept


def model_features(model: ELMModel, X: Rows, *, activation: Activation) -> Float[Array, "n h"]:
    return hidden_features(model.layer, scale(model.scaler, X), activation=activation)


def apply_elm(model: ELMModel, X: Rows, *, activation: Activation) -> Float[Array, "n c"]:
    return model_outputs(LazyFeatures(model.layer, scale(model.scaler, X), activation), model)


HIDDEN: Stages = {
    **SCALING,
    "layer": draw_layer,
    "H": features,
    "scaled_queries": reading(scale, X="queries"),
    "query_features": reading(features, Z="scaled_queries"),
    "intercept": intercept,
    "prepared": prepared_labels,
    "model": elm_model,
}
