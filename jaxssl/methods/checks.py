"""What every `fit_*` function checks before it is traced."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import jax
import numpy as np

from jaxssl.features.labels import Labels
from jaxssl.numerics import programs
from jaxssl.numerics.compiled import check_choices, is_concrete, keyword_only
from jaxssl.numerics.rows import Rows
from jaxssl.numerics.sparse import SparseMatrix, require_graph
from jaxssl.solvers.triplets import Triplets


def fit_function[Function: Callable](function: Function) -> Function:
    """Check a method's input, and compile the method as one program.

    Under a transformation its steps stay apart, so that a sweep or a warm start can share some of them.
    """
    signature = inspect.signature(function)
    takes_sparse = signature.parameters["X"].annotation == Rows

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        X, graph = given["X"], given.get("graph")
        if not isinstance(X, np.ndarray | jax.Array | SparseMatrix) or len(X.shape) != 2:
            raise TypeError(
                "X must be an array of rows × columns. Convert a SciPy matrix with SparseMatrix.from_scipy."
            )
        if isinstance(X, SparseMatrix) and not takes_sparse:
            raise TypeError(f"{function.__name__} needs X as a dense array.")
        if graph is not None:
            require_graph(graph, len(X))
        if graph is not None and given.get("metric") is not None:
            raise ValueError("A metric serves to build the graph, so give either a metric or a graph.")
        if "labels" in given:
            _check_labels(given["labels"], len(X), given.get("mask"))
        check_choices(function, kwargs)
        arrays = {name: value for name, value in given.items() if name not in keyword_only(function)}
        return programs.run(checked, **given) if is_concrete(arrays) else function(**given)

    return cast(Function, checked)


def _check_labels(labels: Any, n_rows: int, mask: Any) -> None:
    if not isinstance(labels, Labels | Triplets):
        raise TypeError(
            "labels must come from class_labels(y, labeled, n_classes=...) or real_labels(y, labeled)."
        )
    if not is_concrete((labels, mask)):
        return
    rows = np.asarray(labels.rows)[np.asarray(labels.weights) != 0 if isinstance(labels, Labels) else ...]
    if not rows.size:
        raise ValueError("No row is labeled.")
    if rows.max() >= n_rows or (mask is not None and not np.asarray(mask)[rows].all()):
        raise ValueError(
            f"Some labels are for rows that are not among the real ones of X, which has {n_rows}."
        )
