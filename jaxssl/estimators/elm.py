"""The extreme learning machine, for classification and regression, at once or in batches."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_regressor

from jaxssl.estimators.coding import Targets, class_targets, read_targets, require_two_classes
from jaxssl.estimators.inputs import Table, as_rows, check_rows
from jaxssl.estimators.kinds import Classifier
from jaxssl.estimators.settings import Positive
from jaxssl.estimators.shared import CenteredRegressor, HiddenLayerEstimator
from jaxssl.features.scaling import Scaler
from jaxssl.methods.elm.elm import ELM


class _ELM(HiddenLayerEstimator):
    method = ELM
    least_label_capacity = 256
    C: Positive = 1.0

    def _fit(self, X: Table, targets: Targets | None, **given: Any) -> dict[str, Any]:  # type: ignore[override]
        results = super()._fit(X, targets, also=["summary", "intercept"], **given)
        self.summary_, self.target_origin_ = results["summary"], results["intercept"]
        return results

    def _add_batch(self, X: Any, y: Any) -> None:
        first = not self.__sklearn_is_fitted__()
        X = check_rows(self, X, reset=first)
        targets = self._batch_targets(read_targets(y, X.shape[0], regression=is_regressor(self)))
        if first:
            if is_regressor(self):
                self.flat_output_ = np.asarray(y).ndim == 1
            self._fit(X, targets)
            self.model_ = self.model_._replace(scaler=_ignoring_no_column(self.model_.scaler))
        else:
            kept = {
                "scaler": self.model_.scaler,
                "layer": self.model_.layer,
                "intercept": self.target_origin_,
            }
            rows = scipy.sparse.csr_array(X) if self.fitted_sparse_ else as_rows(X, keep_sparse=False)
            self._fit(rows, targets, earlier=self.summary_, **kept)

    def _batch_targets(self, targets: Targets) -> Targets:
        if self.__sklearn_is_fitted__() and targets.values.shape[1] != self.coef_.shape[1]:
            raise ValueError(
                f"y has {targets.values.shape[1]} outputs, but earlier batches had {self.coef_.shape[1]}."
            )
        return targets


class ELMClassifier(Classifier, _ELM):
    """The extreme learning machine: minimizes ½‖β‖² + (C/2)‖Y − Hβ‖² over the labeled rows, with Y one-hot.

    Unlabeled rows serve only to scale the columns. Costs O(lh·min(l, h)), and H is never stored.

    Args:
        C: The weight of each labeled row.
        balanced: Divide each row's weight by the number of labels in its class, as SS-ELM does.
            The other settings are those of `HiddenLayerEstimator`.

    >>> ELMClassifier().fit([[0.0], [1.0], [9.0]], [0, -1, 1]).predict([[2.0], [8.0]])
    array([0, 1])
    """

    balanced: bool = False

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add a batch to the rows seen so far. The first batch must list all `classes`.

        The first batch also fixes the columns' scales, so it should be typical. Given those, the result is
        that of one fit on all batches.
        """
        if self.balanced:
            raise ValueError(
                "partial_fit needs balanced=False: earlier rows' weights can't change afterwards."
            )
        with self._fitting():
            if not self.__sklearn_is_fitted__():
                if classes is None:
                    raise ValueError("classes must be passed on the first call to partial_fit.")
                self.classes_ = np.asarray(class_targets(classes).classes)
                require_two_classes(self.classes_)
            self._add_batch(X, y)
        return self

    def _batch_targets(self, targets: Targets) -> Targets:
        values, labeled, present = targets.values, targets.labeled, np.asarray(targets.classes)
        if unknown := sorted(set(present.tolist()) - set(self.classes_.tolist())):
            raise ValueError(
                f"y holds {unknown[0]!r}, which is not among the classes {self.classes_.tolist()}."
            )
        return Targets(
            np.where(labeled, np.searchsorted(self.classes_, present)[values], -1), labeled, self.classes_
        )


class ELMRegressor(CenteredRegressor, _ELM):
    """ELM for one or several real outputs; see `ELMClassifier`.

    >>> ELMRegressor(C=100).fit([[0.0], [1.0], [2.0]], [5.0, 6.0, 7.0]).predict([[1.0]]).round()
    array([6.])
    """

    C: Positive = 10.0
    weight_scale: Positive = 0.5

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add a batch to the rows seen so far. The first fixes the columns' scales: make it typical."""
        with self._fitting():
            self._add_batch(X, y)
        return self


def _ignoring_no_column(scaler: Scaler) -> Scaler:
    """A column that is constant in the first batch may vary later, so it takes the others' median factor."""
    varying = scaler.factor > 0
    if not varying.any():
        raise ValueError("The rows of the first batch are all alike, so they can't set the columns' scales.")
    return scaler._replace(factor=np.where(varying, scaler.factor, np.median(scaler.factor[varying])))  # type: ignore[arg-type]
