"""SS-ELM for a table's numeric target, with settings picked by leave-one-out error."""

import sys

import numpy as np

from jaxssl.estimators.sselm import SSELMRegressor
from jaxssl.sweeps.selection import best_settings
from jaxssl.sweeps.splits import Splits
from jaxssl.sweeps.sweep import sweep

_GRID = {
    "weight_scale": [0.25, 1.0, 4.0],
    "lam": [0.0, *np.logspace(-3, 3, 7)],
    "C": np.logspace(-3, 6, 19),
}


def tuned_regressor(X: np.ndarray, y: np.ndarray) -> tuple[SSELMRegressor, str]:
    """Fit to `y`, which is NaN where unlabeled, and report the error to expect."""
    labeled = ~np.isnan(y)
    estimator = SSELMRegressor()
    result = sweep(estimator, X, y, Splits(labeled), _GRID, progress=sys.stderr.isatty())
    settings = best_settings(result, "loo_error")
    error = result["loo_error"].sel(settings).item()
    # Leaving a row out moves the mean away from it by this factor.
    baseline = y[labeled].std() * labeled.sum() / (labeled.sum() - 1)
    report = (
        f"Root mean square error on labeled rows, each left out in turn: {error:.3g}; "
        f"always answering the mean gives {baseline:.3g}.\n"
        "The settings were picked by this error, so expect somewhat more on other rows: "
        + ", ".join(f"{name}={value:.3g}" for name, value in settings.items())
        + "."
    )
    return estimator.set_params(**settings).fit(X, y), report
