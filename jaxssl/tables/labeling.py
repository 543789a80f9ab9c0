"""Fit to a partly labeled table, and predict for a new one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxssl.tables.cells import TableError, listing, notes
from jaxssl.tables.columns import Column, NumberColumn, choose_columns, feature_matrix, split_by_kind
from jaxssl.tables.layout import Table
from jaxssl.tables.model import TableModel, answer_columns, feature_names
from jaxssl.tables.quantities import decimal_mark
from jaxssl.tables.targets import read_classes, read_quantities


class Problem(NamedTuple):
    """A table as an estimator sees it."""

    X: np.ndarray
    y: np.ndarray  # class numbers with -1 for unlabeled, or quantities with NaN
    rows: np.ndarray  # which of the table's data rows these are, as a mask
    columns: tuple[Column, ...]
    classes: tuple[Any, ...] | None
    widths: tuple[int, ...]
    decimal: str


class Answers(NamedTuple):
    columns: dict[str, list[Any]]
    decimal: str


def read_problem(
    table: Table,
    target: str,
    *,
    ignore: Sequence[str] = (),
    regression: bool = False,
    unlabeled: str | None = None,
    decimal: str | None = None,
) -> Problem:
    """Turn a table into features and targets. Rows with no feature value at all are set aside."""
    numeric, others = split_by_kind(table, feature_names(table, target, ignore))
    decimal = decimal or decimal_mark(table, [*numeric, target] if regression else numeric)
    if regression:
        y, classes = read_quantities(table, target, unlabeled, decimal), None
    else:
        y, classes = read_classes(table, target, unlabeled)
    columns = choose_columns(table, numeric, others, decimal)
    X, rows = feature_matrix(table, columns, decimal)
    rows |= ~np.isnan(y) if regression else y >= 0
    width = len(table.names)
    widths = (width, width - 1) if table.find(target) == [width - 1] else (width,)
    return Problem(X[rows], y[rows], rows, tuple(columns), classes, widths, decimal)


def label_table(table: Table, problem: Problem) -> tuple[TableModel, Answers, str]:
    """The fitted model, the columns to add, and a report. A labeled row's prediction is its label."""
    X, y, rows, columns, classes, widths, decimal = problem
    labeled = np.isfinite(y) if classes is None else y >= 0
    notes.info(f"{len(y)} rows, {labeled.sum()} of them labeled; learning from {len(columns)} columns.")
    if classes is None:
        from jaxssl.tables.regression import tuned_regressor

        estimator, report = tuned_regressor(X, y)
        predicted = np.where(labeled, y, _rounded(estimator.transduction_)).tolist()
        added = answer_columns(table, rows, predicted, None)
    else:
        from jaxssl.estimators.auto import AutoClassifier

        estimator = AutoClassifier().fit(X, y)
        codes = np.where(labeled, y, estimator.transduction_)
        confidence = np.where(labeled, 1.0, estimator.label_distributions_[np.arange(len(y)), codes])
        added = answer_columns(table, rows, [classes[code] for code in codes], confidence)
        report = estimator.report_.describe(table.row_numbers[rows].tolist())
    return TableModel(estimator, columns, classes, widths), Answers(added, decimal), report


def predict_table(model: TableModel, table: Table, *, decimal: str | None = None) -> Answers:
    """The model's answer for every row, with columns matched by name."""
    if table.header is None and len(table.names) not in model.widths:
        raise TableError(
            f"{table.path} has no header, so it needs the {model.widths[0]} columns of the table that the "
            f"model learned from, not {len(table.names)}."
        )
    numeric = [column.name for column in model.columns if isinstance(column, NumberColumn)]
    decimal = decimal or decimal_mark(table, numeric)
    X, rows = feature_matrix(table, model.columns, decimal)
    if not rows.any():
        raise TableError(f"{table.path} has no values in {listing(column.name for column in model.columns)}.")
    if model.classes is None:
        return Answers(answer_columns(table, rows, _rounded(model.estimator.predict(X[rows])), None), decimal)
    probabilities = model.estimator.predict_proba(X[rows])
    predicted = [model.classes[code] for code in probabilities.argmax(axis=1)]
    return Answers(answer_columns(table, rows, predicted, probabilities.max(axis=1)), decimal)


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.10g}") for value in values]
