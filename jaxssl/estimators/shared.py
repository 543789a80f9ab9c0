"""Settings and attributes that several estimators have in common."""

from typing import Any

import numpy as np

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.kinds import AcceptsGraph, Regressor
from jaxssl.estimators.settings import Count, NeighborSearch, Positive, Seed
from jaxssl.features.hidden import Activation
from jaxssl.graphs.laplacian import Weighting
from jaxssl.methods.elm.hidden import model_features


class HiddenLayerEstimator(Estimator):
    """The settings of a random hidden layer.

    Args:
        n_hidden: The number of hidden units.
        activation: "sigmoid", "gaussian", "tanh", "relu" or "fourier".
        weight_scale: How fast the features vary, relative to the spread of the data.
        standardize: Whether to give every column the same variance. Turn it off for pixels and embeddings.
        random_state: The seed of the hidden layer.
    """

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
    """The settings of a neighbor graph and its Laplacian.

    Args:
        n_neighbors: How many nearest rows each row is joined to.
        weighting: The edges' weights: "binary", "heat" or "local"; see `neighbor_graph`.
        normalize_laplacian: Whether to use D^-½ L D^-½.
        laplacian_power: The power p of the Laplacian.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.
    """

    n_neighbors: Count = 10
    weighting: Weighting = "local"
    normalize_laplacian: bool = True
    laplacian_power: Count = 1
    neighbor_search: NeighborSearch = "auto"


class CenteredRegressor(Regressor):
    """A regressor that fits y less its mean, so that the origin of y does not matter.

    Args:
        fit_intercept: Turn it off for the paper's equations as written.
    """

    fit_intercept: bool = True

    @property
    def intercept_(self) -> np.ndarray:
        """The mean of the labeled targets, which is added to Hβ; zero without `fit_intercept`."""
        return self.model_.intercept
