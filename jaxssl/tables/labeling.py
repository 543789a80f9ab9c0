"""Fit to a partly labeled table, and predict for a new one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxssl.tables.cells import TableError, fold, is_error, listing, notes
from jaxssl.tables.columns import Column, NumberColumn, choose_columns, feature_matrix
from jaxssl.tables.kinds import count_texts, find_marks, holds_numbers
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
    categories: Sequence[str] = (),
    regression: bool = False,
    unlabeled: str | Sequence[str] | None = None,
    decimal: str | None = None,
) -> Problem:
    """Turn a table into features and targets. Rows with no feature value at all are set aside."""
    names = feature_names(table, target, ignore)
    markers = [unlabeled] if isinstance(unlabeled, str) else unlabeled or []
    categorical = {table.names[column] for name in categories for column in table.find(name)}
    counted = ((name, count_texts(table.column(name))) for name in names if name not in categorical)
    numeric = {name: find_marks(counts) for name, counts in counted if holds_numbers(name, counts)}
    decimal = decimal or decimal_mark(table, [*numeric, target] if regression else numeric)
    if regression:
        y, classes = read_quantities(table, target, markers, decimal), None
    else:
        y, classes = read_classes(
            table, target, markers, as_typed=table.names[table.find(target)[0]] in categorical
        )
    labeled = ~np.isnan(y) if regression else y >= 0
    columns = choose_columns(table, names, labeled, numeric=numeric, categorical=categorical, decimal=decimal)
    X, rows = feature_matrix(table, columns, decimal)
    rows |= labeled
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
    for column in model.columns:
        _refuse_errors(table, column.name)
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


def _refuse_errors(table: Table, name: str) -> None:
    """A broken formula must not pass for a gap. #N/A is a gap, unless the column holds nothing else."""
    cells = table.column(name)
    errors = np.flatnonzero(list(map(is_error, cells))).tolist()
    for row in errors:
        if fold(cells[row]) != "#n/a" or len(errors) == len(cells):
            raise table.fault(name, row, "is a spreadsheet error. Correct the formula, or empty the cell.")


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.10g}") for value in values]
