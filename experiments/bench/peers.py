"""What peers need in order to run on today's scikit-learn."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np


def metric_learn() -> Any:
    """Import metric-learn 0.7, which uses a function and a keyword that scikit-learn has since removed."""
    import sklearn.utils.extmath
    import sklearn.utils.validation

    def renamed(check: Callable) -> Callable:
        @functools.wraps(check)
        def call(*args: Any, force_all_finite: bool = True, **kwargs: Any) -> Any:
            return check(*args, **{"ensure_all_finite": force_all_finite} | kwargs)

        return call

    sklearn.utils.extmath.stable_cumsum = np.cumsum
    import metric_learn

    for name in ("check_array", "check_X_y"):
        setattr(metric_learn._util, name, renamed(getattr(sklearn.utils.validation, name)))
    return metric_learn
