"""The regressor with no settings, from its blocks in order."""

from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.methods.auto_regressor.model import AutoRegressorModel, assemble, fit_and_test, rows_to_label
from jaxssl.methods.auto_regressor.relevance import column_factors
from jaxssl.methods.auto_regressor.table import make_folds, survey
from jaxssl.numerics.compiled import in_blocks
from jaxssl.numerics.rows import Mask


@in_blocks
def fit_auto_regressor(X: Float[Array, "n d"], labels: Labels, mask: Mask = None) -> AutoRegressorModel:
    """Fit the regressor with no settings. `model(X)` gives each row's expected target, n×1.

    It averages Gaussian processes by their marginal likelihood: with three kernels, on standardized and on
    rank-normal columns that are weighted by relevance, for the target and for two logarithms of it. The
    whole fit is repeated without each fold of labels, for `model.summary`. Up to 256 labels it costs
    O(nld + l³); beyond, the cost is linear in the number of labels l.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `real_labels`, with one output.
        mask: True on the real rows. The others are padding, and change no result.

    >>> import numpy as np, jaxssl
    >>> X = np.random.default_rng(0).normal(size=(48, 4))
    >>> y = np.exp(X[:, :1] / 2)
    >>> model = fit_auto_regressor(X, jaxssl.real_labels(y, np.arange(48) < 24))
    >>> bool(np.abs(model(X) - y).mean() < 0.05)
    True
    """
    if (outputs := labels.targets.shape[1]) != 1:
        raise ValueError(
            f"This method predicts one quantity, but y has {outputs} columns. Fit each by itself."
        )
    table = survey(X, mask)
    folds = make_folds(X, labels, table, mask)
    factors = column_factors(table, folds)
    mixture, usual_doubt, held_out = fit_and_test(table, folds, factors)
    advice = rows_to_label(X, labels, table, mixture, mask)
    return assemble(labels, table, folds, mixture, usual_doubt, held_out, advice)
