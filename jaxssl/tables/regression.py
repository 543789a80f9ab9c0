"""SS-ELM for a table's numeric target, with settings picked by leave-one-out error."""

import sys
import warnings

import numpy as np

from jaxssl.estimators.inputs import UnreachedRowsWarning
from jaxssl.estimators.sselm import SSELMRegressor
from jaxssl.sweeps.selection import best_settings, select_best
from jaxssl.sweeps.splits import Splits, row_copies
from jaxssl.sweeps.sweep import sweep

_N_FOLDS = 5
_GRID = {
    "weight_scale": [0.25, 1.0, 4.0],
    "lam": [0.0, *np.logspace(-3, 3, 7)],
    "C": np.logspace(-3, 6, 19),
}


def tuned_regressor(X: np.ndarray, y: np.ndarray) -> tuple[SSELMRegressor, str]:
    """Fit to `y`, which is NaN where unlabeled, and report the error to expect."""
    labeled = ~np.isnan(y)
    hidden = _folds(X, labeled)
    estimator = SSELMRegressor()
    if not len(hidden):
        return estimator.fit(X, y), "Too few different rows are labeled to estimate the error."
    # The lowest of many leave-one-out errors flatters, so each fold picks settings without its own labels.
    splits = Splits(np.vstack([labeled, labeled & ~hidden]))
    with warnings.catch_warnings(action="ignore", category=UnreachedRowsWarning):  # the fit tells of them
        result = sweep(estimator, X, y, splits, _GRID, progress=sys.stderr.isatty())
    estimator.set_params(**best_settings(result.isel(split=[0]), "loo_error")).fit(X, y)
    errors = select_best(result, "loo_error")["unlabeled_error"].values[1:]
    error = np.sqrt(np.average(errors**2, weights=hidden.sum(axis=1)))
    baseline = np.sqrt(np.mean(np.concatenate([y[fold] - y[labeled & ~fold].mean() for fold in hidden]) ** 2))
    return estimator, (
        f"Root mean square error on labeled rows, each left out in turn with its fold: {error:.3g}; "
        f"always answering the mean gives {baseline:.3g}."
    )


def _folds(X: np.ndarray, labeled: np.ndarray) -> np.ndarray:
    """Masks, folds × rows, that divide the labeled rows and keep copies of a row together."""
    distinct, copy_of = np.unique(row_copies(X[labeled]), return_inverse=True)
    n_folds = min(_N_FOLDS, len(distinct)) if len(distinct) >= 3 else 0
    fold = np.full(len(X), -1)
    fold[labeled] = np.random.default_rng(0).permutation(len(distinct))[copy_of] % _N_FOLDS
    return fold == np.arange(n_folds)[:, None]
