"""The three kinds of estimator: what each makes of a method's outputs."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
)
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.base import Estimator, parameters
from jaxssl.estimators.coding import Targets, read_targets, weighted
from jaxssl.estimators.inputs import Table, as_rows, require_same_order
from jaxssl.estimators.settings import Count, checked
from jaxssl.graphs.laplacian import Weighting
from jaxssl.graphs.neighbors import NeighborSearch
from jaxssl.solvers.calibration import probabilities
from jaxssl.solvers.left_out import HeldOut

MOST_HELD_OUT = 256


class Classifier(ClassifierMixin, Estimator):
    """The base of classifiers, whose models give a score for each row and class.

    To make one of your own, set `method` to a function of `X`, `labels` and your settings that returns a
    model: a pytree that can be called on rows. The function's parameters that have defaults are the settings.
    Keyword-only ones are static; the others are traced, and `sweep` maps them with vmap.

    >>> from jaxssl import Classifier
    >>> from jax.tree_util import Partial
    >>> def scores(means, X):
    ...     return -((X[:, None] - means) ** 2).sum(2)
    >>> def fit_means(X, labels):
    ...     return Partial(scores, (labels.weights[:, None] * labels.targets).T @ X[labels.rows])
    >>> class NearestMean(Classifier):
    ...     method = fit_means
    >>> NearestMean().fit([[0.0], [1.0], [9.0]], ["a", None, "b"]).predict([[2.0]]).tolist()
    ['a']
    """

    has_probabilities: ClassVar[bool] = True
    """Whether there is a `predict_proba`. Scores that nothing has calibrated don't deserve one."""

    @available_if(lambda self: self.has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`.

        If the model has `held_out` labels, they calibrate its scores. Otherwise the scores are read as
        logits, unless they are probabilities already.
        """
        check_is_fitted(self)
        return self._outputs(X, chances_of, (self.model_, getattr(self, "held_out_", None)))

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        if "leave_one_out" in parameters(type(self).method):
            given.setdefault("leave_one_out", MOST_HELD_OUT)
        model = super()._fit(X, targets, *args, **given)
        if isinstance(held_out := getattr(model, "held_out", None), HeldOut):
            self.held_out_ = held_out
        return model

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; with two classes, the second's less the first's."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self._outputs(X)
        require_a_column_each(scores, len(self.classes_))
        return self.classes_[scores.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labeled rows."""
        require_same_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        values, labeled, classes = read_targets(y, len(predicted), regression=False, known=self.classes_)
        assert classes is not None
        right = predicted[labeled] == classes[values[labeled]]
        return float(np.average(right, weights=_of_labeled(sample_weight, labeled)))

    def _transduce(self, outputs: np.ndarray, targets: Targets) -> None:
        self.transduction_ = self.classes_[np.where(targets.labeled, targets.values, outputs.argmax(1))]


class Regressor(RegressorMixin, Estimator):
    """The base of regressors, whose models give a prediction for each row and output. See `Classifier`.

    >>> import numpy as np
    >>> from jaxssl import Regressor
    >>> from jax.tree_util import Partial
    >>> def fit_mean(X, labels):
    ...     return Partial(lambda mean, X: mean + 0 * X[:, :1], labels.targets.sum(0) / labels.present.sum())
    >>> class Mean(Regressor):
    ...     method = fit_mean
    >>> Mean().fit([[0.0], [1.0], [9.0]], [2.0, np.nan, 4.0]).predict([[5.0]]).tolist()
    [3.0]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        return self._shaped(self._outputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the labeled rows."""
        require_same_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        values, labeled, _ = read_targets(y, len(predicted), regression=True)
        return r2_score(
            values[labeled], predicted[labeled], sample_weight=_of_labeled(sample_weight, labeled)
        )

    def _transduce(self, outputs: np.ndarray, targets: Targets) -> None:
        self.transduction_ = self._shaped(np.where(targets.labeled[:, None], targets.values, outputs))

    def _shaped(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if self.flat_output_ else outputs


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The base of estimators whose models give coordinates, which `sweep` scores by 1-NN. See `Classifier`.

    >>> from jaxssl import Embedder
    >>> from jax.tree_util import Partial
    >>> def fit_spread(X, labels):
    ...     return Partial(lambda spread, X: X / spread, X.std(0))
    >>> class Standardized(Embedder):
    ...     method = fit_spread
    >>> Standardized().fit([[0.0], [4.0]], [0, 1]).transform([[6.0]]).tolist()
    [[3.0]]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    @property
    def _n_features_out(self) -> int:
        return self._apply(np.zeros((1, self.n_features_in_))).shape[1]


class GraphEstimator(Estimator):
    """The settings of a neighbor graph and its Laplacian, and a `fit` that takes the user's graph instead."""

    n_neighbors: Count = 10
    weighting: Weighting = "local"
    normalize_laplacian: bool = True
    laplacian_power: Count = 1
    neighbor_search: NeighborSearch = "auto"

    fit = Estimator._fit_with_graph


class MetricGraphClassifier(Classifier, GraphEstimator):
    """A classifier whose neighbor graph can be built in a learned metric. `metric_` is the fitted learner."""

    metric: Embedder | None = None

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        self.metric_ = None
        if checked(type(self), "metric", self.metric) is not None and targets is not None:
            X, labeled = (
                as_rows(X, keep_sparse=False),
                weighted(targets, given.get("sample_weight"))[0].labeled,
            )
            self.metric_ = clone(self.metric).fit(
                X, np.ma.array(self.classes_[targets.values], mask=~labeled)
            )
            given["metric"] = self.metric_.model_
            if hasattr(self, "feature_names_in_"):
                self.metric_.feature_names_in_ = self.feature_names_in_
        return super()._fit(X, targets, *args, **given)


def chances_of(fit: tuple[Any, HeldOut | None], X: Any) -> Any:
    model, held_out = fit
    return probabilities(model(X), held_out)


def require_a_column_each(outputs: Any, count: int) -> None:
    if outputs.shape[1] != count:
        raise ValueError(
            f"The model must give a column for each of {count} classes or targets, not {outputs.shape[1]}."
        )


def _of_labeled(sample_weight: Any, labeled: np.ndarray) -> np.ndarray | None:
    return None if sample_weight is None else np.asarray(sample_weight)[labeled]
