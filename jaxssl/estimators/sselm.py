"""The semi-supervised extreme learning machine, for classification and regression."""

import sys

from jaxssl.estimators.kinds import Classifier
from jaxssl.estimators.settings import Count, NonNegative, Positive
from jaxssl.estimators.shared import CenteredRegressor, GraphEstimator, HiddenLayerEstimator
from jaxssl.methods.elm.sselm import SSELM
from jaxssl.solvers.gram import MEMORY_BUDGET


class _SSELM(HiddenLayerEstimator, GraphEstimator):
    method = SSELM
    least_label_capacity = sys.maxsize  # the solve reads labels through a mask, so their number costs nothing
    memory_budget: Count = MEMORY_BUDGET


class SSELMClassifier(Classifier, _SSELM):
    """The semi-supervised ELM of Huang, Song, Gupta and Wu (2014).

    Minimizes ½‖β‖² + (C/2) Σ ‖y_i − h_i β‖²/l_i + (lam/2) tr(βᵀHᵀLᵖHβ), where y is one-hot and l_i is the
    number of labels in row i's class. Costs O(nh·min(n, h)) after the neighbor search.

    Args:
        C: The weight of each class's labels.
        lam: The weight of smoothness on the graph. Zero gives class-balanced ELM.
        memory_budget: The bytes of H to store at once; beyond that, it is recomputed in panels.
            The other settings are those of `HiddenLayerEstimator` and `GraphEstimator`.

    Attributes:
        transduction_: A label for each row of the fit: the given one, else the predicted one.
        coef_: β, so that `decision_function(X)` is `hidden_features(X) @ coef_`.

    >>> X = [[0.0], [1.0], [2.0], [8.0], [9.0], [10.0]]
    >>> SSELMClassifier(n_neighbors=2).fit(X, ["a", None, None, None, None, "b"]).transduction_.tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    C: Positive = 1e4
    lam: NonNegative = 100.0


class SSELMRegressor(CenteredRegressor, _SSELM):
    """SS-ELM for one or several real outputs: as `SSELMClassifier`, with the weight C on each labeled row.

    The Laplacian is not normalized by default, since a normalized one penalizes a constant output.

    >>> model = SSELMRegressor(n_neighbors=1).fit([[0.0], [1.0], [2.0]], [0.0, float("nan"), 4.0])
    >>> model.transduction_.round()
    array([0., 2., 4.])
    """

    C: Positive = 10.0
    lam: NonNegative = 0.01
    weight_scale: Positive = 0.5
    normalize_laplacian: bool = False
