"""The extreme learning machine, for classification and regression, at once or in batches."""

from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse
from sklearn.base import is_regressor

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets, class_targets, read_targets, require_two_classes
from jaxssl.estimators.inputs import Table, as_rows, check_rows, require_same_order
from jaxssl.estimators.kinds import MOST_HELD_OUT
from jaxssl.estimators.least_squares import LeastSquares, LeastSquaresRegressor
from jaxssl.estimators.settings import Count, Positive, Seed
from jaxssl.estimators.tags import TagClassifier, is_tag_matrix
from jaxssl.features.hidden import Activation, hidden_features
from jaxssl.features.scaling import Scaler, Standardize, scale
from jaxssl.methods.elm import add_batch, fit_elm
from jaxssl.solvers.left_out import HeldOut


class HiddenLayerEstimator(Estimator):
    """The settings and the attributes of a random hidden layer."""

    takes_sparse = True
    n_hidden: Count = 1000
    activation: Activation = "sigmoid"
    weight_scale: Positive = 1.0
    standardize: Standardize = "auto"
    random_state: Seed = 0

    def hidden_features(self, X: Any) -> np.ndarray:
        """Return H, the hidden units' outputs on these rows."""
        return self._outputs(X, _model_features)

    @property
    def coef_(self) -> np.ndarray:
        """The output weights β, units × outputs."""
        return self.model_.coef


class _ELM(HiddenLayerEstimator, LeastSquares):
    method = fit_elm
    feature_map: Callable | None = None
    C: Positive = 1.0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row; for classes, so do -1, None and "".

        A `sample_weight` of two counts like two copies of the row's label.
        """
        require_same_order(X, sample_weight=sample_weight)
        with self._fitting():
            self._fit(*self._read(X, y), sample_weight=sample_weight)
        return self

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        model = super()._fit(X, targets, *args, **given)
        self.summary_, self.target_origin_ = model.summary
        return model

    def _add_batch(self, X: Any, y: Any) -> None:
        require_same_order(X, y=y)
        first = not self.__sklearn_is_fitted__()
        X = check_rows(self, X, reset=first)
        known = getattr(self, "classes_", ())
        targets = self._batch_targets(read_targets(y, X.shape[0], regression=is_regressor(self), known=known))
        if first:
            if is_regressor(self):
                self.flat_output_ = np.asarray(y).ndim == 1
            self._fit(X, targets)
            if self.model_.scaler.factor.all():
                return
            # Other scales give other features, so the batch is added again to an empty summary.
            self.model_ = self.model_._replace(scaler=_ignoring_no_column(self.model_.scaler))
            self.summary_ = jax.tree.map(np.zeros_like, self.summary_)
        elif hasattr(self, "held_out_"):
            self._hold_out(X, targets)
        rows = scipy.sparse.csr_array(X) if self.fitted_sparse_ else as_rows(X, keep_sparse=False)
        so_far = self.model_._replace(summary=(self.summary_, self.target_origin_))
        self._fit(rows, targets, add_batch, model=so_far)

    def _hold_out(self, X: Table, targets: Targets) -> None:
        """The model so far has not seen this batch, so its labels take the place of the oldest held out."""
        rows, held = np.flatnonzero(targets.labeled)[-MOST_HELD_OUT:], self.held_out_
        given = (
            targets.values[rows]
            if targets.classes is None
            else np.eye(len(targets.classes))[targets.values[rows]]
        )
        new = self._apply(X[rows]), given, np.ones(len(rows), bool), np.ones(len(rows), bool)
        joined: list = [
            np.concatenate([old[held.real], more])[-MOST_HELD_OUT:]
            for old, more in zip(held[:4], new, strict=True)
        ]
        self.held_out_ = HeldOut(*joined)

    def _batch_targets(self, targets: Targets) -> Targets:
        if self.__sklearn_is_fitted__() and targets.values.shape[1] != self.coef_.shape[1]:
            raise ValueError(
                f"y has {targets.values.shape[1]} outputs, but earlier batches had {self.coef_.shape[1]}."
            )
        return targets


class ELMClassifier(TagClassifier, _ELM):
    """The extreme learning machine: minimizes ½‖β‖² + (C/2)‖Y − Hβ‖² over the labeled rows, with Y one-hot.

    Unlabeled rows serve only to scale the columns. Costs O(lh·min(l, h)), and H is never stored.
    For several tags on a row, y is rows × tags of 0 and 1, with NaN or -1 where a tag is unknown.

    Attributes:
        coef_: β, so that the scores are `hidden_features(X) @ coef_`.

    >>> from jaxssl import ELMClassifier
    >>> ELMClassifier().fit([[0.0], [1.0], [9.0]], [0, -1, 1]).predict([[2.0], [8.0]])
    array([0, 1])
    """

    balanced: bool = False

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add a batch to the rows seen so far. The first batch must list all `classes`.

        The first batch also fixes the columns' scales, so it should be typical. Given those, the result is
        that of one fit on all batches.
        """
        if self._has_tags or is_tag_matrix(y):
            raise ValueError("partial_fit takes one class for each row. For several tags, use fit.")
        if self.balanced:
            raise ValueError(
                "partial_fit needs balanced=False: earlier rows' weights can't change afterwards."
            )
        with self._fitting():
            if not self.__sklearn_is_fitted__():
                if classes is None:
                    raise ValueError("classes must be passed on the first call to partial_fit.")
                self.classes_ = np.asarray(class_targets(np.ma.array(classes)).classes)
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


class ELMRegressor(LeastSquaresRegressor, _ELM):
    """The extreme learning machine for one or several real outputs: minimizes ½‖β‖² + (C/2)‖Y − Hβ‖².

    Attributes:
        coef_, intercept_: The predictions are `hidden_features(X) @ coef_ + intercept_`.

    >>> from jaxssl import ELMRegressor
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


def _model_features(model: Any, X: Any) -> Any:
    return hidden_features(model.layer, scale(model.scaler, X))


def _ignoring_no_column(scaler: Scaler) -> Scaler:
    """A column that the first batch gives no scale may vary later, so it takes the others' median."""
    varying = scaler.factor > 0
    if not varying.any():
        raise ValueError("The rows of the first batch are all alike, so they can't set the columns' scales.")
    return scaler._replace(factor=np.where(varying, scaler.factor, np.median(scaler.factor[varying])))  # type: ignore[arg-type]
