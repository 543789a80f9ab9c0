"""The classifier with no settings."""

import warnings
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from jaxssl.estimators.auto_report import make_report
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import Table
from jaxssl.estimators.kinds import Classifier
from jaxssl.estimators.problem import UnreachedRowsWarning
from jaxssl.methods.auto.model import AutoModel, Checks, predict
from jaxssl.methods.auto.recipe import AUTO


class AutoClassifier(Classifier):
    """Label a table from a few labeled rows, with nothing to choose.

    It averages 54 kernel ridge fits, each weighed by how well it predicts held-out labels; learns two
    metrics from the resulting soft labels and weighs fits in them the same way; and estimates the classes'
    shares from the unlabeled rows. The recipe is this library's own. Up to 2,500 rows it costs O(n³), in six
    Cholesky factorizations; beyond, k-means centers stand for the rows, and the cost is linear in n.

    After `fit`, `transduction_` holds every row's class and `label_distributions_` its probabilities, with
    given labels kept. `report_` holds the estimated error with its interval, and rows that deserve a look.

    >>> import jaxssl
    >>> X, y = jaxssl.datasets.load("wine")
    >>> labeled = jaxssl.few_label_splits(y, per_class=5).labeled[0]
    >>> model = AutoClassifier().fit(X, np.where(labeled, y, -1))
    >>> bool(np.mean(model.transduction_ != y) < model.report_.interval[1])
    True
    """

    method = AUTO
    least_label_capacity = 32

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on all rows of X. In y, -1, None, NaN and "" mark unlabeled rows."""
        with self._fitting():
            X, targets = self._read(X, y)
            assert targets is not None
            checks = self._fit(X, targets, also=["checks"])["checks"]
            self.fitted_sparse_ = True
            chances, reached = self._on_rows(X, targets, checks)
            self._transduce(chances, targets)
            self.label_distributions_ = chances
            self.report_ = make_report(checks, targets.labeled, reached)
        if count := len(self.report_.unreached):
            warnings.warn(
                f"{count} rows lie in parts of the graph that no label can reach, so their labels rest on "
                "the features alone. They are listed in report_.unreached: label one row in each such part.",
                UnreachedRowsWarning,
                stacklevel=2,
            )
        return self

    def _on_rows(self, X: Table, targets: Targets, checks: Checks) -> tuple[np.ndarray, np.ndarray]:
        """Each row's probabilities, and whether a label reaches it. A short table's are known already."""
        chances = (targets.values[:, None] == np.arange(len(self.classes_))).astype(float)
        reached, rows = targets.labeled.copy(), np.flatnonzero(~targets.labeled)
        if np.isin(rows, checks.sample).all() and self.model_.votes is None:
            known = np.isin(checks.sample, rows)
            rows = checks.sample[known]
            chances[rows], reached[rows] = checks.mixture.on_sample[0, known], checks.reached[known]
        elif len(rows):
            found = self._apply(X[rows], _chances_and_reach)
            chances[rows], reached[rows] = found[:, :-1], found[:, -1]
        return chances, reached

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's calibrated probability of each of `classes_`. They are also its scores."""
        return self._outputs(X)


def _chances_and_reach(model: AutoModel, X: Any) -> Any:
    return jnp.column_stack(predict(model, X))
