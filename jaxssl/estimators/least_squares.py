"""What ELM, SS-ELM and LapRLS share: weights for their labels, and uncertainty from leaving labels out."""

import warnings
import zlib
from numbers import Real
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.special
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import Table, check_rows, require_same_order, rows_or_edges
from jaxssl.estimators.kinds import MOST_HELD_OUT, Classifier, GraphEstimator, Regressor, chances_of
from jaxssl.estimators.resources import in_float64
from jaxssl.methods.sselm_defaults import USUAL_C
from jaxssl.numerics import programs
from jaxssl.solvers.calibration import probabilities
from jaxssl.solvers.left_out import HeldOut

_SHARE_TAKEN_OUT = 5  # one row in so many stands in for new rows


class LeastSquares(Estimator):
    """`held_out_` holds up to 256 labels, each beside the output of a fit without it."""

    least_label_capacity = 64

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        given["leave_one_out"] = MOST_HELD_OUT
        model = super()._fit(X, targets, *args, **given)
        if (held_out := getattr(model, "held_out", None)) is not None:
            self.held_out_ = held_out
        return model

    @staticmethod
    def _wanted(model: Any) -> Any:
        return _held_out_without(model, "by_label")


class GraphLeastSquares(LeastSquares, GraphEstimator):
    def fit(self, X: Any, y: Any = None, graph: Any = None, sample_weight: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row; for classes, so do -1, None and "".

        `graph` is an n×n affinity matrix, to use in place of the neighbor graph: dense, SciPy sparse, or from
        `neighbor_graph` or `edge_graph`. A `sample_weight` of two counts like two copies of the row's label.
        """
        require_same_order(X, graph=graph, sample_weight=sample_weight)
        with self._fitting():
            self._fit(*self._read(rows_or_edges(X, graph), y), graph=graph, sample_weight=sample_weight)
        return self

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        model = super()._fit(X, targets, *args, **given)
        if getattr(self, "metric", None) is not None:
            # The metric has seen every label, so only a fit without it can truly leave one out.
            plain = clone(self).set_params(metric=None, C=self.get_params()["C"] or USUAL_C)
            plain.classes_ = self.classes_
            with warnings.catch_warnings(action="ignore"):
                plain._fit(X, targets, *args, **given)
            self.held_out_ = plain.held_out_
        return model


def _held_out_without(model: Any, *fields: str) -> Any:
    if getattr(model, "held_out", None) is None:
        return model
    return model._replace(held_out=model.held_out._replace(**dict.fromkeys(fields)))


def _left_labels_out(estimator: Any) -> bool:
    """A model from a file in format 1 did not."""
    return hasattr(estimator, "held_out_") or not hasattr(estimator, "model_")


class LeastSquaresClassifier(LeastSquares, Classifier):
    @available_if(_left_labels_out)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`, calibrated on the leave-one-out outputs."""
        check_is_fitted(self)
        X = check_rows(self, X, reset=False)
        chances = self._chances(X, self.held_out_)
        if getattr(self, "graph_rows_", None) is None:
            return chances
        in_graph = np.isin(_row_hashes(X), self.graph_rows_)
        return np.where(in_graph[:, None], chances, self._chances(X, self.held_out_of_graph_))

    def _chances(self, X: Table, held_out: HeldOut) -> np.ndarray:
        return self._apply(X, chances_of, (self.model_, held_out))

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        model = super()._fit(X, targets, *args, **given)
        self.__dict__.pop("graph_rows_", None)
        if given.get("graph") is not None and targets is not None and not targets.labeled.all():
            self._calibrate_for_new_rows(X, targets, model.fitted[: X.shape[0]], given)
        return model

    def _calibrate_for_new_rows(self, X: Table, targets: Targets, fitted: np.ndarray, given: dict) -> None:
        """A left-out label's row keeps its edges, which a new row lacks, so it overrates what new rows get.

        So a second fit lacks some unlabeled rows altogether. Their classes are drawn from the probabilities
        that the first fit gave them.
        """
        hashes = _row_hashes(X)
        unlabeled = np.flatnonzero(~targets.labeled)
        count = min(-(-len(unlabeled) // _SHARE_TAKEN_OUT), MOST_HELD_OUT)
        random = np.random.default_rng(0)
        taken = random.choice(unlabeled[np.argsort(hashes[unlabeled])], count, replace=False)
        without = clone(self)
        without.classes_ = self.classes_
        with warnings.catch_warnings(action="ignore"):
            Estimator._fit(without, X, targets, **given, leave_one_out=MOST_HELD_OUT, dropped=taken)
        with in_float64():
            chances = np.asarray(programs.run(probabilities, fitted, self.held_out_))[taken]
        drawn = (np.log(chances) + random.gumbel(size=chances.shape)).argmax(1)
        everyone: Any = np.ones(count, bool)
        one_hot = np.eye(len(self.classes_))[drawn]
        self.held_out_of_graph_ = HeldOut(without._apply(X[taken]), one_hot, everyone, everyone)
        self.graph_rows_ = hashes

    @staticmethod
    def _wanted(model: Any) -> Any:
        return _held_out_without(model, "by_label", "influence", "hat")


class LeastSquaresRegressor(LeastSquares, Regressor):
    """A regressor that fits y less its mean, so that the origin of y does not matter."""

    fit_intercept: bool = True

    @property
    def intercept_(self) -> np.ndarray:
        """The mean of the labeled targets, which is added to Hβ; zero without `fit_intercept`."""
        return self.model_.intercept

    @available_if(_left_labels_out)
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and high ends of intervals that should hold the share `coverage` of true values.

        Their width comes from the leave-one-out misses, and grows where the labels' noise moves the fit more.
        """
        mean, (outputs, targets, real, _, _, influence, hat) = self._outputs(X), self.held_out_
        misses, doubts = np.abs(outputs - targets), np.ones((len(mean), 1))
        if real.sum() < 2:
            raise ValueError("An interval needs at least 2 different labeled rows.")
        if hat is not None:
            own = np.diag(hat)
            misses /= np.sqrt(1 + np.maximum((hat**2).sum(1) - own**2, 0) / (1 - own) ** 2)[:, None]
            doubts = self._outputs(X, _doubts, self.model_._replace(coef=influence, intercept=0.0))
        reach = doubts * [miss_quantile(np.sort(column), coverage) for column in misses[real].T]
        return self._shaped(mean - reach), self._shaped(mean + reach)


def miss_quantile(misses: np.ndarray, coverage: float) -> float:
    """A new miss is equally likely to fall in each gap between the sorted ones. Beyond, a t tail goes on."""
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, as 0.9 does; got {coverage!r}.")
    count = len(misses)
    levels = np.arange(count + 1) / (count + 1)
    wanted, last = scipy.special.stdtrit(min(count - 1, 5), (1 + np.array([coverage, levels[-1]])) / 2)
    return float(np.interp(coverage, levels, np.append(0, misses)) * max(wanted / last, 1))


def _row_hashes(X: Table) -> np.ndarray:
    """A number for each row, which is the same for its dense and its sparse form."""
    rows = scipy.sparse.csr_array(X, copy=True)
    rows.eliminate_zeros()
    columns, values = (np.split(each, rows.indptr[1:-1]) for each in (rows.indices.astype(int), rows.data))
    return np.array([zlib.crc32(own, zlib.crc32(where)) for where, own in zip(columns, values, strict=True)])


def _doubts(influence: Any, X: Any) -> Any:
    """The spread of each row's miss, in units of the noise: its own, and what the labels' adds to the fit."""
    return jnp.sqrt(1 + (influence(X) ** 2).sum(1, keepdims=True))
