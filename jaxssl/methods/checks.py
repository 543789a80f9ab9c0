"""What every `fit_*` function checks before it is traced."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, cast

import chex
import jax
import numpy as np

from jaxssl.features.labels import Labels
from jaxssl.features.pairs import Pairs
from jaxssl.numerics import programs
from jaxssl.numerics.compiled import check_choices, is_concrete, keyword_only
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.own_code import with_snapshots
from jaxssl.numerics.records import with_named_status
from jaxssl.numerics.rows import Rows
from jaxssl.numerics.sparse import SparseMatrix, require_graph


def fit_function[Function: Callable](function: Function) -> Function:
    """Check a method's input, and compile the method as one program.

    Under a transformation its steps stay apart, so that a sweep or a warm start can share some of them.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        _check_input(function, given)
        check_choices(function, kwargs)
        given = with_snapshots(given, given["X"])
        arrays = {name: value for name, value in given.items() if name not in keyword_only(function)}
        if not is_concrete(arrays):
            return function(**given)
        model = programs.run(checked, **given)
        return with_named_status(model) if is_concrete(model) else model

    return cast(Function, checked)


def require_shape(name: str, array: Any, shape: tuple, meaning: str) -> None:
    """In `shape`, None stands for any length."""
    message = f"{name} must {meaning}; got the shape {np.shape(array)}."
    options: dict[str, Any] = {"exception_type": ValueError, "include_default_message": False}
    chex.assert_shape(np.broadcast_to(0, np.shape(array)), shape, custom_message=message, **options)


def _check_input(function: Callable, given: dict[str, Any]) -> None:
    kinds = inspect.get_annotations(function)
    X, mask, graph = given["X"], given.get("mask"), given.get("graph")
    if not isinstance(X, np.ndarray | jax.Array | SparseMatrix) or len(X.shape) != 2:
        raise TypeError(
            "X must be an array of rows × columns. Convert a SciPy matrix with SparseMatrix.from_scipy."
        )
    if isinstance(X, SparseMatrix) and kinds["X"] != Rows:
        raise TypeError(f"{function.__name__} needs X as a dense array.")
    if mask is not None:
        require_shape("mask", mask, (len(X),), f"have one entry for each of the {len(X)} rows")
        chex.assert_type(mask, bool, custom_message="mask must be True or False.", exception_type=TypeError)
    for name, value in given.items():
        if value is not None and kinds[name] in (Number, Number | None):
            require_shape(name, value, (), "be one number (for several, use jax.vmap or sweep)")
    if graph is not None:
        require_graph(graph, len(X))
    if graph is not None and given.get("metric") is not None:
        raise ValueError("A metric serves to build the graph, so give either a metric or a graph.")
    if "labels" in given:
        _check_labels(given["labels"], typing.get_args(kinds["labels"]) or (Labels,), len(X), mask)


def _check_labels(labels: Any, kinds: tuple[type, ...], n_rows: int, mask: Any) -> None:
    if not isinstance(labels, kinds):
        raise TypeError(
            "labels must come from class_labels(y, labeled, n_classes=...) or real_labels(y, labeled)."
            + " For pairs, pass Pairs(similar, dissimilar)." * (Pairs in kinds)
        )
    if isinstance(labels, Labels):
        require_shape("labels.rows", labels.rows, (None,), "be flat (for several sets, use jax.vmap)")
        require_shape("labels.targets", labels.targets, (len(labels.rows), None), "be labels × outputs")
        require_shape("labels.weights", labels.weights, (len(labels.rows),), "have one entry for each label")
    if isinstance(labels, Pairs):
        for name, pairs in labels._asdict().items():
            require_shape(f"The {name} pairs", pairs, (None, 2), "be row numbers in 2 columns")
    if not is_concrete((labels, mask)):
        return
    rows = _rows_in_use(labels)
    if not rows.size:
        raise ValueError("No row is labeled.")
    if rows.max() >= n_rows or (mask is not None and not np.asarray(mask)[rows].all()):
        raise ValueError(
            f"Some labels are for rows that are not among the real ones of X, which has {n_rows}."
        )


def _rows_in_use(labels: Any) -> np.ndarray:
    if isinstance(labels, Pairs):
        rows = np.concatenate(labels).ravel()
        return rows[rows >= 0]
    return np.asarray(labels.rows)[np.asarray(labels.weights) != 0 if isinstance(labels, Labels) else ...]
