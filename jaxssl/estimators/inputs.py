"""Checking X and the user's graph, and handing them to the pure layers."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_array, validate_data

from jaxssl.estimators.resources import require_memory
from jaxssl.numerics.sparse import SparseMatrix

Table = Any
"""A checked X: a float64 NumPy array or a SciPy CSR array."""


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Table:
    """Return X in float64. With `reset`, record its columns in `estimator`; otherwise hold it to them."""
    checked = check_table(X, estimator)
    validate_data(estimator, X if hasattr(X, "columns") else checked, reset=reset, skip_check_array=True)
    return checked


def check_table(X: Any, estimator: Any = None) -> Table:
    names = getattr(X, "columns", None)
    try:
        X = check_array(
            X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False, estimator=estimator
        )
    except ValueError as error:
        if hasattr(X, "select_dtypes") and (
            text := list(X.select_dtypes(exclude=["number", "bool"]).columns)
        ):
            raise ValueError(
                f"X has columns that are not numbers: {text}. Encode or drop them first."
            ) from error
        raise
    sparse = scipy.sparse.issparse(X)
    if sparse:
        X = scipy.sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    values = X.data if sparse else X
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        first = np.flatnonzero(~np.isfinite(values))[0]
        row, column = (X.tocoo().row[first], X.indices[first]) if sparse else divmod(first, X.shape[1])
        what = "NaN" if np.isnan(values.flat[first]) else "infinity"
        name = int(column) if names is None else list(names)[column]
        raise ValueError(f"X holds {what} in row {row}, column {name!r}. Impute or drop such values first.")
    return X


def as_rows(X: Table, *, keep_sparse: bool) -> Any:
    """Return X as the pure functions take it."""
    if not scipy.sparse.issparse(X):
        return X
    if keep_sparse:
        return as_sparse_matrix(X)
    require_memory(
        8 * X.shape[0] * X.shape[1],
        "A dense copy of this sparse X",
        "Reduce its columns first, as with TruncatedSVD.",
    )
    return X.toarray()


def as_sparse_matrix(A: Any) -> SparseMatrix:
    """Convert a CSR array, with room to spare so that a few more entries need no new compilation."""
    spare = (0, round_up(A.nnz) - A.nnz)
    return SparseMatrix(A.indptr, np.pad(A.indices, spare), np.pad(A.data, spare), A.shape[1])  # type: ignore[arg-type]


def as_scipy(A: SparseMatrix) -> Any:
    used = A.pointers[-1]
    return scipy.sparse.csr_array((A.values[:used], A.columns[:used], A.pointers), shape=A.shape)


def check_graph(graph: Any, n_rows: int) -> Any:
    """Return the user's affinity matrix W as a CSR array. One that is not symmetric becomes (W + Wᵀ)/2."""
    if np.shape(graph) != (n_rows, n_rows):
        raise ValueError(
            f"The graph has the wrong shape, {np.shape(graph)}: for this X it must be {n_rows}×{n_rows}."
        )
    W = scipy.sparse.coo_array(graph, dtype=np.float64)
    if (bad := ~np.isfinite(W.data) | (W.data < 0)).any():
        first = bad.argmax()
        raise ValueError(
            f"The graph has the weight {W.data[first]} between rows {W.row[first]} and {W.col[first]}. "
            "Weights must be finite and not negative."
        )
    return scipy.sparse.csr_array((W + W.T) / 2)


def round_up(size: int) -> int:
    """The next of a few standard sizes, at most a quarter larger, so that like sizes share compiled code."""
    step = max(8, 2 ** (int(size).bit_length() - 3))
    return max(-(-int(size) // step), 1) * step
