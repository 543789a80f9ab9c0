"""The regressor with no settings, and what it can say of its own result."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special
from sklearn.utils.validation import column_or_1d

from jaxssl.estimators.auto_report import SHOWN, listed
from jaxssl.estimators.encoded import EncodingEstimator
from jaxssl.estimators.kinds import Regressor
from jaxssl.estimators.least_squares import miss_quantile
from jaxssl.methods.auto_regressor.regressor import Summary, fit_auto_regressor, predict_with_doubt

_FEWEST_TO_SUSPECT = 10


class RegressionReport(NamedTuple):
    """Errors are root mean squares on the unlabeled rows, in the target's unit. Rows are positions in X."""

    error: float
    interval: tuple[float, float]
    """A 90% interval for the error."""
    baseline: float
    """The error of answering the labels' mean for every row."""
    suspect: np.ndarray
    """Labeled rows that a fit without their label misses by far more than the others, the worst first."""
    label_next: np.ndarray
    """Unlabeled rows whose labels should help most, the best first."""

    def describe(self, row_names: Sequence | None = None) -> str:
        """Return the report as text, calling the row at position i `row_names[i]`."""
        error, low, high, baseline = (
            f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"
            for value in (self.error, *self.interval, self.baseline)
        )
        return (
            f"Estimated error (root mean square): {error} (90% interval {low} to {high})\n"
            f"Answering the mean would give: {baseline}\n"
            f"Rows whose label looks wrong: {listed(self.suspect, row_names)}\n"
            f"Rows to label next: {listed(self.label_next[:SHOWN], row_names)}"
        )

    def __repr__(self) -> str:
        return self.describe()


class AutoRegressor(Regressor, EncodingEstimator):
    """Predict a quantity from a few labeled rows, with nothing to choose.

    It averages Gaussian processes by their marginal likelihood: with three kernels, on standardized and on
    rank-normal columns that are weighted by relevance, for the target and for two logarithms of it. The
    recipe is this library's own. Up to 256 labels it costs O(nld + l³); beyond, it is linear in them.

    After `fit`, `transduction_` holds every row's value, with given targets kept. `report_` holds the
    estimated error with its interval, and rows that deserve a look.

    >>> X = np.random.default_rng(0).normal(size=(48, 4))
    >>> y = np.exp(X[:, 0] / 2)
    >>> model = AutoRegressor().fit(X, np.where(np.arange(48) < 24, y, np.nan))
    >>> low, high = model.predict_interval(X)
    >>> bool(np.mean((low <= y) & (y <= high)) > 0.8), model.report_.error < model.report_.baseline / 2
    (True, True)
    """

    method = fit_auto_regressor
    one_by_one = True
    least_label_capacity = 32
    pads_columns = True

    warm_start: bool = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on all rows of X. In y, NaN marks an unlabeled row."""
        with self._fitting():
            X, targets = self._read(X, y)
            assert targets is not None
            rows = np.flatnonzero(targets.labeled)
            if len(rows) < 2:
                raise ValueError(
                    "Only 1 sample of y is labeled, and its error can't be judged. Label 2 or more."
                )
            if not self.flat_output_ and targets.values.shape[1] == 1:
                column_or_1d(targets.values, warn=True)  # scikit-learn's warning about a column vector
                self.flat_output_ = True
            summary = self._fit(X, targets).summary
            outputs, unlabeled = targets.values.copy(), ~targets.labeled
            if unlabeled.any():
                outputs = self._apply(X, predict_with_doubt)[:, :1]
            self._transduce(outputs, targets)
            self.report_, self.misses_ = _judge(summary, rows, targets.values[rows, 0], int(unlabeled.sum()))
        return self

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and high ends of intervals that should hold the share `coverage` of true values.

        Their width comes from the misses on held-out labels, and grows where the model knows less.
        """
        mean, doubt = self._outputs(X, predict_with_doubt).T
        reach = doubt * miss_quantile(self.misses_, coverage)
        return np.maximum(mean - reach, 0 if self.model_.mixture.warps.floor == 0 else -np.inf), mean + reach


def _judge(
    summary: Summary, rows: np.ndarray, given: np.ndarray, n_unlabeled: int
) -> tuple[RegressionReport, np.ndarray]:
    """Return the report, and the sorted misses on held-out labels, each over its row's doubt."""
    held_out, doubt, group = (each[: len(rows)] for each in summary[:3])
    copies = np.bincount(group)[group]
    centered = given - given[0] - (given - given[0]).mean()
    # If all labels are on copies of one row, nothing is left to predict them from but each other.
    errors = np.abs(given - held_out if group.any() else centered * len(rows) / (len(rows) - 1))
    error, misses = _root_mean_square(errors), errors / doubt
    distinct = len(rows) / copies.mean()  # copies are not independent trials
    baseline = _root_mean_square(centered) * np.sqrt((len(rows) + 1) / (len(rows) - 1))
    report = RegressionReport(
        error,
        _interval(errors, distinct, n_unlabeled),
        float(baseline),
        rows[_suspects(misses, baseline)],
        np.asarray(summary.label_next[summary.label_next >= 0]),
    )
    return report, np.sort(misses)


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.hypot.reduce(np.abs(values)) / np.sqrt(len(values)))  # no square can overflow


def _interval(errors: np.ndarray, count: float, n_unlabeled: int) -> tuple[float, float]:
    """A chi-squared interval, with fewer degrees of freedom the heavier the errors' tail."""
    error = _root_mean_square(errors)
    # A few labels seldom show how heavy the tail is, and the folds' errors are not independent.
    kurtosis = max(np.mean((errors / (error or 1)) ** 4), 3) + 6
    freedom = max(2 / (kurtosis - 1) / (1 / count + (1 / n_unlabeled if n_unlabeled else 0)), 2)
    low, high = np.sqrt(freedom / scipy.special.chdtri(freedom, [0.05, 0.95]))
    # The worst miss may be the only one of its kind, so the low end does without it.
    return float(low * _root_mean_square(np.sort(errors)[:-1])), float(high * error)


def _suspects(misses: np.ndarray, baseline: float) -> np.ndarray:
    """The bar rises with the number of labels, since the largest of many honest misses is larger."""
    if len(misses) < _FEWEST_TO_SUSPECT:
        return np.zeros(0, int)
    bar = max(np.quantile(misses, 0.8) * np.sqrt(4 * np.log(len(misses))), baseline / 2)
    return np.argsort(-misses)[: (misses > bar).sum()]
