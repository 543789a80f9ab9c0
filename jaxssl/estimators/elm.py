"""ELM and SS-ELM for classification and regression."""

import sys
from typing import Any

import numpy as np

from jaxssl.core.features import Activation
from jaxssl.core.gram import MEMORY_BUDGET
from jaxssl.core.graph import Weighting
from jaxssl.estimators.base import Estimator
from jaxssl.estimators.kinds import AcceptsGraph, Classifier, Regressor
from jaxssl.estimators.settings import Count, NeighborSearch, NonNegative, Positive, Seed
from jaxssl.methods.elm.elm import ELM
from jaxssl.methods.elm.hidden import model_features
from jaxssl.methods.elm.sselm import SSELM


class HiddenLayerEstimator(Estimator):
    """The settings of a random hidden layer."""

    n_hidden: Count = 1000
    activation: Activation = "sigmoid"
    weight_scale: Positive = 1.0
    standardize: bool = True
    random_state: Seed = 0

    def hidden_features(self, X: Any) -> np.ndarray:
        """Return H, the hidden units' outputs on these rows."""
        return self._outputs(X, model_features)

    @property
    def coef_(self) -> np.ndarray:
        """The output weights β, units × outputs."""
        return self.model_.coef


class GraphEstimator(AcceptsGraph):
    """The settings of a neighbor graph and its Laplacian."""

    n_neighbors: Count = 10
    weighting: Weighting = "local"
    normalize_laplacian: bool = True
    laplacian_power: Count = 1
    neighbor_search: NeighborSearch = "auto"


class _ELM(HiddenLayerEstimator):
    method = ELM
    least_label_capacity = 256
    C: Positive = 1.0


class _SSELM(HiddenLayerEstimator, GraphEstimator):
    method = SSELM
    least_label_capacity = sys.maxsize  # the solve reads labels through a mask, so their number costs nothing
    C: Positive = 100.0
    lam: NonNegative = 1.0
    memory_budget: Count = MEMORY_BUDGET


class _CenteredRegressor(Regressor):
    fit_intercept: bool = True

    @property
    def intercept_(self) -> np.ndarray:
        """The mean of the labeled targets, which is added to Hβ; zero without `fit_intercept`."""
        return self.model_.intercept


class ELMClassifier(Classifier, _ELM):
    """Docs."""

    balanced: bool = False


class ELMRegressor(_CenteredRegressor, _ELM):
    """Docs."""


class SSELMClassifier(Classifier, _SSELM):
    """Docs."""


class SSELMRegressor(_CenteredRegressor, _SSELM):
    """Docs."""
