"""Checking X and the user's graph, and handing them to the pure layers."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse.csgraph
from sklearn.utils.validation import check_array, validate_data

from jaxssl.estimators.resources import require_memory
from jaxssl.numerics.sparse import SparseMatrix

Table = Any
"""A checked X: a float64 NumPy array or a SciPy CSR array."""


class UnreachedRowsWarning(UserWarning):
    """Some rows lie in parts of the graph that hold no label, so their outputs rest on the features alone.

    >>> import warnings
    >>> from jaxssl import SSELMClassifier, UnreachedRowsWarning
    >>> with warnings.catch_warnings(action="ignore", category=UnreachedRowsWarning):
    ...     model = SSELMClassifier(n_neighbors=1).fit([[0], [1], [8], [9]], [0, 1, -1, -1])
    """


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Table:
    """Return X in float64. With `reset`, record its columns in `estimator`; otherwise hold it to them."""
    checked = check_table(X, estimator)
    validate_data(estimator, X if hasattr(X, "columns") else checked, reset=reset, skip_check_array=True)
    return checked


def check_table(X: Any, estimator: Any = None) -> Table:
    if X is None:
        raise ValueError(
            "X is None. Only a fit with a graph needs no X, and its labels are in transduction_."
        )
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
        return SparseMatrix.from_scipy(X)
    require_memory(
        8 * X.shape[0] * X.shape[1],
        "A dense copy of this sparse X",
        "Reduce its columns first, as with TruncatedSVD.",
        in_numpy=True,
    )
    return X.toarray()


def require_same_order(X: Any, **others: Any) -> None:
    """Rows are matched by position. If an index lists X's rows in another order, that is likely a mistake."""
    index: Any = getattr(X, "index", None)
    if not hasattr(index, "equals"):
        return
    for name, other in others.items():
        for axis in ("index", "columns") if name == "graph" else ("index",):
            theirs = getattr(other, axis, None)
            if hasattr(theirs, "equals") and not index.equals(theirs) and _same_items(index, theirs):
                fix = (
                    "graph.loc[index, index], with the index of X"
                    if name == "graph"
                    else f"{name}.loc[X.index]"
                )
                raise ValueError(
                    f"The {axis} of {name} lists the rows of X in another order. To match them by the index, "
                    f"pass {fix}. To match them by position, pass {name}.to_numpy()."
                )


def _same_items(index: Any, other: Any) -> bool:
    return len(index) == len(other) and index.isin(other).all() and other.isin(index).all()


def check_graph(graph: Any, n_rows: int) -> Any:
    """Return the user's affinity matrix W as a CSR array. One that is not symmetric becomes (W + Wᵀ)/2."""
    graph = graph.to_scipy() if isinstance(graph, SparseMatrix) else graph
    require_same_order(graph, graph=graph)
    if (shape := np.shape(graph)) != (n_rows, n_rows):
        listed = len(shape) == 2 and min(shape) in (2, 3)
        cut = len(shape) == 2 and shape[0] == n_rows < shape[1]
        raise ValueError(
            f"The graph has the wrong shape, {shape}: for this X it must be {n_rows}×{n_rows}."
            + listed
            * (
                " If it is a list of edges, pass jaxssl.edge_graph(heads, tails, weights, n), or a SciPy "
                "sparse matrix."
            )
            + cut
            * (
                " scikit-learn's cross-validation cuts a graph's rows but not its columns. To choose "
                "settings on your own graph, use jaxssl.sweep(estimator, X, y, splits, grid, graph=W)."
            )
        )
    W = scipy.sparse.coo_array(graph, dtype=np.float64)
    if (bad := ~np.isfinite(W.data) | (W.data < 0)).any():
        first = bad.argmax()
        raise ValueError(
            f"The graph has the weight {W.data[first]} between rows {W.row[first]} and {W.col[first]}. "
            "Weights must be finite and not negative."
        )
    return scipy.sparse.csr_array((W + W.T) / 2)


def rows_or_edges(X: Any, graph: Any) -> Any:
    """With a graph and no features, a row's own place and its edges stand for it."""
    if X is not None or graph is None:
        return X
    W = check_graph(graph, graph.shape[0] if hasattr(graph, "shape") else len(graph))
    return (W + W.max() * scipy.sparse.eye_array(W.shape[0])).tocsr()


def warn_unreached(graph: SparseMatrix, labeled: np.ndarray, where: str = "") -> None:
    """Warn if, for some mask in `labeled`, a connected part of the graph holds no label."""
    # In a symmetric graph the strong components are the same, and SciPy finds them without a transpose.
    parts = scipy.sparse.csgraph.connected_components(graph.to_scipy(), connection="strong")[1]
    parts = parts[: labeled.shape[1]]  # the others are padding
    if count := max(np.isin(parts, parts[mask], invert=True).sum() for mask in labeled):
        warnings.warn(
            f"{count} rows{where} lie in parts of the graph that no label can reach, so their outputs "
            "rest on the features alone. Label one row in each such part, or raise n_neighbors.",
            UnreachedRowsWarning,
            stacklevel=4,
        )
