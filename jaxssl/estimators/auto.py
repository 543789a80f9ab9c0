"""The classifier with no settings."""

import warnings
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from jaxssl.estimators.auto_report import make_report
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.encoded import EncodingEstimator
from jaxssl.estimators.inputs import Table, UnreachedRowsWarning, require_same_order, rows_or_edges
from jaxssl.estimators.kinds import Classifier
from jaxssl.methods.auto.fit import ClassWeight, fit_auto
from jaxssl.methods.auto.model import AutoModel, predict


class AutoClassifier(Classifier, EncodingEstimator):
    """Label a table from a few labeled rows, with nothing to tune.

    It averages kernel ridge fits, each weighed by how well it predicts held-out labels: 45 on fixed kernels,
    and four in learned metrics, of which two seek the few columns that decide. It estimates the classes'
    shares from the unlabeled rows. The recipe is this library's own. Up to 2,560 rows it costs O(n³), in
    three Cholesky factorizations; beyond, k-means centers stand for the rows, and the cost is linear in n.

    Attributes:
        encoder_: The `TableEncoder` that read X, or None if X was a matrix of numbers with no gaps.
        transduction_: Every row's class, with given labels kept.
        label_distributions_: Every row's probability of each class.
        report_: The estimated error with its interval, and rows that deserve a look.

    >>> import jaxssl
    >>> X, y = jaxssl.datasets.load("wine")
    >>> labeled = jaxssl.few_label_splits(y, per_class=5).labeled[0]
    >>> model = AutoClassifier().fit(X, np.where(labeled, y, -1))
    >>> bool(np.mean(model.transduction_ != y) < model.report_.interval[1])
    True
    """

    method = fit_auto
    takes_sparse = True
    one_by_one = True
    least_label_capacity = 64
    pads_columns = True

    class_weight: ClassWeight = None
    warm_start: bool = False

    def fit(self, X: Any, y: Any = None, graph: Any = None) -> Self:
        """Fit on all rows of X. In y, -1, None, NaN and "" mark unlabeled rows.

        `graph` is an n×n affinity matrix of edges between the rows. With one, X may be None.
        """
        require_same_order(X, graph=graph)
        with self._fitting():
            X, targets = self._read(rows_or_edges(X, graph), y)
            assert targets is not None
            model = self._fit(X, targets, graph=graph)
            chances, reached = self._on_rows(X, targets, model)
            self._transduce(chances, targets)
            self.label_distributions_ = chances
            self.report_ = make_report(
                model.summary,
                len(self.classes_),
                int((~targets.labeled).sum()),
                reached,
                balanced=self.class_weight == "balanced",
            )
        if count := len(self.report_.unreached):
            warnings.warn(
                f"{count} rows lie in parts of the graph that no label can reach, so their labels rest on "
                "the features alone. They are listed in report_.unreached: label one row in each such part.",
                UnreachedRowsWarning,
                stacklevel=2,
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's calibrated probability of each of `classes_`. They are also its scores."""
        return self._outputs(X)

    def _apply(self, X: Table, function: Any = None, model: Any = None) -> np.ndarray:
        """The model has columns for classes that are only padding."""
        outputs = super()._apply(X, function, model)
        return outputs if function else outputs[:, : len(self.classes_)]

    def _on_rows(self, X: Table, targets: Targets, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities, and whether a label reaches it. A short table's are known already."""
        chances = (targets.values[:, None] == np.arange(len(self.classes_))).astype(float)
        reached, rows = targets.labeled.copy(), np.flatnonzero(~targets.labeled)
        if model.fitted is not None:
            chances[rows] = model.fitted[rows, : len(self.classes_)]
            reached |= ~np.isin(np.arange(len(reached)), model.summary.sample[~model.summary.reached])
        elif len(rows):
            found = self._apply(X[rows], _chances_and_reach)
            chances[rows], reached[rows] = found[:, : len(self.classes_)], found[:, -1]
        return chances, reached


def _chances_and_reach(model: AutoModel, X: Any) -> Any:
    return jnp.column_stack(predict(model, X))
