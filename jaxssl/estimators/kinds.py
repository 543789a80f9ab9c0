"""The three kinds of estimator: what each makes of a method's outputs."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets, read_targets


class Classifier(ClassifierMixin, Estimator):
    """Outputs are scores, one column for each class."""

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; with two classes, the second's less the first's."""
        scores = self._outputs(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._outputs(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labeled rows."""
        predicted = self.predict(X)
        values, labeled, classes = read_targets(y, len(predicted), regression=False)
        assert classes is not None
        right = predicted[labeled] == classes[values[labeled]]
        return float(np.average(right, weights=_of_labeled(sample_weight, labeled)))

    def _transduce(self, outputs: np.ndarray, targets: Targets) -> None:
        self.transduction_ = self.classes_[np.where(targets.labeled, targets.values, outputs.argmax(1))]


class Regressor(RegressorMixin, Estimator):
    """Outputs are the predictions."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        return self._shaped(self._outputs(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the labeled rows."""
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
    """Outputs are new coordinates, learned from partly labeled rows. `sweep` scores them by 1-NN."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    @property
    def _n_features_out(self) -> int:
        return self._apply(np.zeros((1, self.n_features_in_)), self.method.apply).shape[1]


class AcceptsGraph(Estimator):
    """For methods with a "graph" stage, which the user may replace."""

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row; for classes, so do -1, None and "".

        `graph` is an n×n affinity matrix, SciPy sparse or dense, to use in place of the neighbor graph.
        """
        with self._fitting():
            self._fit(*self._read(X, y), graph=graph)
        return self


def _of_labeled(sample_weight: Any, labeled: np.ndarray) -> np.ndarray | None:
    return None if sample_weight is None else np.asarray(sample_weight)[labeled]
