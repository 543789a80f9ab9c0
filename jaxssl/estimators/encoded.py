"""The base of the estimators that take a raw table, by passing it through a `TableEncoder`."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets, read_targets
from jaxssl.estimators.encoder import TableEncoder, takes_raw_tables
from jaxssl.estimators.inputs import Table, check_table, require_same_order
from jaxssl.estimators.resources import in_float64
from jaxssl.frames.frame import is_dataframe, read_frame
from jaxssl.methods.auto.advice import first_rows
from jaxssl.methods.auto.views import survey


class EncodingEstimator(Estimator):
    """After a fit, `encoder_` is the encoder, or None if X was a matrix of numbers with no gaps."""

    def __sklearn_tags__(self) -> Any:
        return takes_raw_tables(super().__sklearn_tags__())

    def label_first(self, X: Any, n_rows: int = 30) -> np.ndarray:
        """Return the positions of the rows to label when none is labeled yet, the most useful first.

        They are typical of their parts of the table, and together cover it. This needs no fit. Fewer than
        `n_rows` come back if X has fewer distinct rows, and never more than 2,560.
        """
        if not isinstance(n_rows, numbers.Integral) or n_rows < 1:
            raise ValueError(f"n_rows must be a whole number, 1 or more; got {n_rows!r}.")
        with in_float64():
            X = check_table(encoded(X), self)
            padding = self._padding(X, type(self).method)
            sample = survey(padding.table(X, keep_sparse=True), padding.mask)
            rows = np.asarray(first_rows(sample, count=min(int(n_rows), len(sample.rows))))
        return rows[rows >= 0]

    def _read(self, X: Any, y: Any) -> tuple[Table, Targets | None]:
        self.encoder_ = None
        if is_matrix(X):
            return super()._read(X, y)
        require_same_order(X, y=y)
        frame = read_frame(X)
        n_rows = len(next(iter(frame.columns.values())))
        labeled = read_targets(y, n_rows, regression=is_regressor(self)).labeled
        self.encoder_ = TableEncoder()._fit(frame, labeled)
        read = super()._read(self.encoder_.transform(frame), y)
        self.n_features_in_ = self.encoder_.n_features_in_
        if frame.named:
            self.feature_names_in_ = self.encoder_.feature_names_in_
        return read

    def _outputs(self, X: Any, function: Any = None, model: Any = None) -> np.ndarray:
        check_is_fitted(self)
        encoder = getattr(self, "encoder_", None)  # files in format 1 have none
        if encoder is None:
            return super()._outputs(X, function, model)
        return self._apply(encoder.transform(X.toarray() if hasattr(X, "toarray") else X), function, model)


def is_matrix(X: Any) -> bool:
    """Whether X is left to the usual checks: it is sparse, or has no names, no gaps and only numbers."""
    if X is None or hasattr(X, "tocsr"):
        return True
    if is_dataframe(X):
        return hasattr(getattr(X, "sparse", None), "to_coo")
    # NumPy would pad every text in a list of rows to the length of the longest.
    if isinstance(X, list | tuple) and any(isinstance(cell, str) for cell in np.array(X[:1], object).flat):
        return False
    values = np.asarray(X)
    return values.dtype.kind in "biuc" or (values.dtype.kind == "f" and not np.isnan(values.min(initial=0)))


def encoded(X: Any) -> Any:
    """X as numbers, for work that has no labels and keeps no encoder."""
    return X if is_matrix(X) else TableEncoder().fit_transform(X)


def needs_encoding(estimator: Any, X: Any, training: np.ndarray, labeled: np.ndarray) -> bool:
    """Whether the fit on any of these splits, given as masks, would see other columns than those of X."""
    if not isinstance(estimator, EncodingEstimator) or is_matrix(X):
        return False
    frame = read_frame(X)
    if any(values.dtype != float or np.isnan(values).any() for values in frame.columns.values()):
        return True
    for rows, known in zip(training, labeled, strict=True):
        part = frame._replace(columns={name: values[rows] for name, values in frame.columns.items()})
        if TableEncoder()._fit(part, known[rows]).left_out_:
            return True
    return False
