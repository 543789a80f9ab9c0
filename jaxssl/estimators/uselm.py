"""US-ELM: an embedding learned without labels, and k-means in it."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from jaxssl.estimators.kinds import Embedder
from jaxssl.estimators.settings import Count, NonNegative, checked
from jaxssl.estimators.shared import GraphEstimator, HiddenLayerEstimator
from jaxssl.methods.elm.uselm import USELM as USELM_METHOD
from jaxssl.solvers.gram import MEMORY_BUDGET


class USELM(ClusterMixin, Embedder, HiddenLayerEstimator, GraphEstimator):
    """The unsupervised extreme learning machine (Huang, Song, Gupta and Wu 2014).

    It embeds rows as Hβ, where β minimizes ‖β‖² + lam·tr(βᵀHᵀLHβ) with orthonormal outputs, less the first,
    nearly constant one. Then k-means clusters them. A fit costs O(nh² + h³), and the neighbor search.
    `sweep` scores the embedding by 1-NN.

    Args:
        n_clusters: How many clusters k-means finds.
        n_components: The embedding's width; by default, one less than `n_clusters`.

    The other settings are `SSELMClassifier`'s. A fit sets `embedding_`, `cluster_centers_` and `labels_`.

    >>> labels = USELM(n_clusters=2, n_neighbors=1).fit_predict([[0], [1], [8], [9]])
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """

    method = USELM_METHOD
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
        with self._fitting():
            self.embedding_ = self._fit(*self._read(X, None), graph=graph)["fitted"]
            n_clusters, seed = (
                checked(type(self), name, getattr(self, name)) for name in ("n_clusters", "random_state")
            )
            # k-means draws its starting rows by position, so give it an order that depends on their content.
            ordered = self.embedding_[np.argsort(self.embedding_.sum(1))]
            self.cluster_centers_ = (
                KMeans(n_clusters, n_init=10, random_state=seed).fit(ordered).cluster_centers_
            )
            self.labels_ = pairwise_distances_argmin(self.embedding_, self.cluster_centers_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's nearest cluster in the embedding."""
        return pairwise_distances_argmin(self._outputs(X), self.cluster_centers_)
