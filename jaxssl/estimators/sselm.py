"""The extreme learning machines that use a graph: SS-ELM for classes and for real targets, and US-ELM."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.metrics import pairwise_distances_argmin

from jaxssl.estimators.coding import Targets
from jaxssl.estimators.elm import HiddenLayerEstimator
from jaxssl.estimators.inputs import Table
from jaxssl.estimators.kinds import Embedder, GraphEstimator, MetricGraphClassifier
from jaxssl.estimators.least_squares import GraphLeastSquares, LeastSquaresRegressor
from jaxssl.estimators.settings import Count, NonNegative, Positive, checked_settings
from jaxssl.estimators.tags import TagClassifier
from jaxssl.features.hidden import MEMORY_BUDGET
from jaxssl.methods.sselm import fit_sselm
from jaxssl.methods.sselm_defaults import USUAL_C, USUAL_LAM
from jaxssl.methods.uselm import fit_uselm


class _SSELM(HiddenLayerEstimator, GraphLeastSquares):
    method = fit_sselm
    feature_map: Callable | None = None
    warm_start: bool = False
    memory_budget: Count = MEMORY_BUDGET


class SSELMClassifier(TagClassifier, _SSELM, MetricGraphClassifier):
    """The semi-supervised ELM of Huang, Song, Gupta and Wu (2014).

    Minimizes ½‖β‖² + (C/2) Σ ‖y_i − h_i β‖²/l_i + (lam/2) tr(βᵀHᵀLᵖHβ), where y is one-hot and l_i is the
    number of labels in row i's class. Costs O(nh·min(n, h)) after the neighbor search.

    If neither C nor lam is given, the labels choose whether to use the graph, by leaving each out in turn.
    For several tags on a row, y is rows × tags of 0 and 1, with NaN or -1 where a tag is unknown.

    Attributes:
        C_, lam_: The values that were given or chosen. Tags choose apart, and then these are lists.
        propagated_: Whether the labels chose to learn from features that are propagated over your `graph`.
        transduction_: A label for each row of the fit: the given one, else the predicted one.
        coef_: β, so that `decision_function(X)` is `hidden_features(X) @ coef_`.

    >>> from jaxssl import SSELMClassifier
    >>> X = [[0.0], [1.0], [2.0], [8.0], [9.0], [10.0]]
    >>> SSELMClassifier(n_neighbors=2).fit(X, ["a", None, None, None, None, "b"]).transduction_.tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    C: Positive | None = None
    lam: NonNegative | None = None

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        model = super()._fit(X, targets, *args, **given)
        C, lam, propagated = getattr(model, "summary", None) or (
            self.C or USUAL_C,
            USUAL_LAM if self.lam is None else self.lam,
            False,
        )
        self.C_ = np.asarray(C, float).tolist()
        self.lam_ = np.asarray(lam, float).tolist()
        self.propagated_ = np.asarray(propagated).tolist()
        return model


class SSELMRegressor(LeastSquaresRegressor, _SSELM):
    """SS-ELM for one or several real outputs: as `SSELMClassifier`, with the weight C on each labeled row.

    The Laplacian is not normalized by default, since a normalized one penalizes a constant output.

    Args:
        C: The weight of each labeled row.
        lam: The weight of smoothness on the graph. Zero gives ELM.

    Attributes:
        transduction_: A target for each row of the fit: the given one, else the predicted one.
        coef_, intercept_: The predictions are `hidden_features(X) @ coef_ + intercept_`.

    >>> from jaxssl import SSELMRegressor
    >>> model = SSELMRegressor(n_neighbors=1).fit([[0.0], [1.0], [2.0]], [0.0, float("nan"), 4.0])
    >>> model.transduction_.round()
    array([0., 2., 4.])
    """

    C: Positive = 10.0
    lam: NonNegative = 0.01
    weight_scale: Positive = 0.5
    normalize_laplacian: bool = False


class USELM(ClusterMixin, Embedder, HiddenLayerEstimator, GraphEstimator):
    """The unsupervised extreme learning machine (Huang, Song, Gupta and Wu 2014).

    It embeds rows as Hβ, where β minimizes ‖β‖² + lam·tr(βᵀHᵀLHβ) with orthonormal outputs, less the first,
    nearly constant one. Then k-means clusters them. A fit costs O(nh² + h³), and the neighbor search.
    `sweep` scores the embedding by 1-NN.

    Args:
        n_clusters: How many clusters k-means finds.

    Attributes:
        embedding_: The coordinates of the fit's rows.
        cluster_centers_, labels_: What k-means found in them.

    >>> from jaxssl import USELM
    >>> labels = USELM(n_clusters=2, n_neighbors=1).fit_predict([[0], [1], [8], [9]])
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """

    method = fit_uselm
    n_clusters: Count = 8
    n_components: Count | None = None
    lam: NonNegative = 1.0
    memory_budget: Count = MEMORY_BUDGET

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Embed and cluster the rows; y is ignored. `graph` is an affinity matrix of your own."""
        from sklearn.cluster import KMeans  # slow to import, and SS-ELM does not need it

        with self._fitting():
            X = self._read(X, None)[0]
            self.embedding_ = self._fit(X, None, graph=graph).fitted[: X.shape[0]]
            settings = checked_settings(self)
            # k-means draws its starting rows by position, so give it an order that depends on their content.
            ordered = self.embedding_[np.argsort(self.embedding_.sum(1))]
            k_means = KMeans(settings["n_clusters"], n_init=10, random_state=settings["random_state"])
            self.cluster_centers_ = k_means.fit(ordered).cluster_centers_
            self.labels_ = pairwise_distances_argmin(self.embedding_, self.cluster_centers_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's nearest cluster in the embedding."""
        return pairwise_distances_argmin(self._outputs(X), self.cluster_centers_)
