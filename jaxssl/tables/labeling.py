"""Fit to a partly labeled table, and predict for a new one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxssl.frames.roles import Kind
from jaxssl.tables.cells import TableError, fold, is_error, listing, notes
from jaxssl.tables.columns import Column, NumberColumn, describe_column
from jaxssl.tables.dates import DateOrder
from jaxssl.tables.layout import Table
from jaxssl.tables.marks import count_texts, find_marks, holds_numbers
from jaxssl.tables.matrix import apply_features, learn_features
from jaxssl.tables.quantities import decimal_mark
from jaxssl.tables.table_model import TableModel, answer_columns, feature_names
from jaxssl.tables.targets import read_classes, read_quantities

_COVERAGE = 0.9


class Problem(NamedTuple):
    """A table as an estimator sees it."""

    X: np.ndarray
    y: np.ndarray  # class numbers with -1 for unlabeled, or quantities with NaN
    rows: np.ndarray  # which of the table's data rows these are, as a mask
    columns: tuple[Column, ...]
    encoder: Any
    classes: tuple[Any, ...] | None
    widths: tuple[int, ...]
    decimal: str

    @property
    def labeled(self) -> np.ndarray:
        return np.isfinite(self.y) if self.classes is None else self.y >= 0


class Answers(NamedTuple):
    columns: dict[str, list[Any]]
    decimal: str


def read_problem(
    table: Table,
    target: str,
    *,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    text: Sequence[str] = (),
    regression: bool = False,
    unlabeled: str | Sequence[str] | None = None,
    decimal: str | None = None,
    dates: DateOrder | None = None,
    text_model: str | None = None,
) -> Problem:
    """Turn a table into features and targets. Rows with no feature value at all are set aside."""
    names = feature_names(table, target, ignore)
    markers = [unlabeled] if isinstance(unlabeled, str) else unlabeled or []
    chosen = _chosen_kinds(table, categories, text)
    counted = ((name, count_texts(table.column(name))) for name in names if name not in chosen)
    marks = {name: find_marks(counts) for name, counts in counted if holds_numbers(name, counts)}
    decimal = decimal or decimal_mark(table, [*marks, target] if regression else marks)
    if regression:
        y, classes = read_quantities(table, target, markers, decimal), None
    else:
        as_typed = chosen.get(table.names[table.find(target)[0]]) == "category"
        y, classes = read_classes(table, target, markers, as_typed=as_typed)
    labeled = ~np.isnan(y) if regression else y >= 0
    described = {
        name: describe_column(
            table, name, labeled, chosen=chosen.get(name), marks=marks.get(name), decimal=decimal, dates=dates
        )
        for name in names
    }
    X, rows, columns, encoder = learn_features(
        table, described, chosen, decimal=decimal, text_model=text_model
    )
    rows |= labeled
    width = len(table.names)
    widths = (width, width - 1) if table.find(target) == [width - 1] else (width,)
    return Problem(X[rows], y[rows], rows, columns, encoder, classes, widths, decimal)


def label_table(
    table: Table, problem: Problem, balanced: bool = False
) -> tuple[TableModel | None, Answers, str]:
    """The fitted model, the columns to add, and a report. With no labels there is no model, only advice."""
    X, y, rows, columns, encoder, classes, widths, decimal = problem
    used = f"{len(columns)} columns" if len(columns) > 1 else "1 column"
    labeled, row_names = problem.labeled, table.row_numbers[rows].tolist()
    notes.info(f"{len(y)} rows, {labeled.sum()} of them labeled; learning from {used}.")
    estimator: Any
    if labeled.any() and classes is None:
        from jaxssl.estimators.auto_regressor import AutoRegressor

        estimator = AutoRegressor().fit(X, y)
        guesses = _quantities(estimator, X, estimator.transduction_)
        added = {name: np.where(labeled, y, values).tolist() for name, values in guesses.items()}
    else:
        from jaxssl.estimators.auto import AutoClassifier

        estimator = AutoClassifier(class_weight="balanced" if balanced else None)
        if not classes:
            first = estimator.label_first(X)
            answers = Answers(answer_columns(table, rows, {"label_next": _ranks(first, len(y))}), decimal)
            advice = listing((row_names[row] for row in first), len(first))
            return None, answers, f"No row is labeled yet. Label these first, and run again: {advice}"
        added = _classes(estimator.fit(X, y).label_distributions_, classes)
        added["unfamiliar"] = np.where(
            np.isin(range(len(y)), estimator.report_.unfamiliar), "yes", ""
        ).tolist()
    added["label_next"] = _ranks(estimator.report_.label_next, len(y))
    model = TableModel(estimator, columns, classes, widths, encoder)
    return model, Answers(answer_columns(table, rows, added), decimal), estimator.report_.describe(row_names)


def predict_table(
    model: TableModel, table: Table, *, decimal: str | None = None, dates: DateOrder | None = None
) -> Answers:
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
    X, rows, *_ = apply_features(table, model.columns, model.encoder, decimal, dates)
    if not rows.any():
        raise TableError(f"{table.path} has no values in {listing(column.name for column in model.columns)}.")
    if model.classes is None:
        added = _quantities(model.estimator, X[rows], model.estimator.predict(X[rows]))
    else:
        added = _classes(model.estimator.predict_proba(X[rows]), model.classes)
    return Answers(answer_columns(table, rows, added), decimal)


def _chosen_kinds(table: Table, categories: Sequence[str], text: Sequence[str]) -> dict[str, Kind]:
    chosen: dict[str, Kind] = {table.names[at]: "category" for name in categories for at in table.find(name)}
    for name in (table.names[at] for each in text for at in table.find(each)):
        if chosen.setdefault(name, "text") != "text":
            raise TableError(f"Column {name!r} is named in both --categories and --text. Choose one.")
    return chosen


def _classes(chances: np.ndarray, classes: Sequence[Any]) -> dict[str, list[Any]]:
    return {
        "predicted": [classes[code] for code in chances.argmax(axis=1)],
        "confidence": np.round(chances.max(axis=1), 4).tolist(),
    }


def _quantities(estimator: Any, X: np.ndarray, predicted: np.ndarray) -> dict[str, list[Any]]:
    columns = {"predicted": predicted}
    if hasattr(estimator, "predict_interval"):  # the models of earlier releases have none
        columns["predicted_low"], columns["predicted_high"] = estimator.predict_interval(
            X, coverage=_COVERAGE
        )
    return {name: [float(f"{value:.10g}") for value in values] for name, values in columns.items()}


def _ranks(best_first: np.ndarray, n_rows: int) -> list[Any]:
    ranks = {row: rank for rank, row in enumerate(best_first.tolist(), 1)}
    return [ranks.get(row, "") for row in range(n_rows)]


def _refuse_errors(table: Table, name: str) -> None:
    """A broken formula must not pass for a gap. #N/A is a gap, unless the column holds nothing else."""
    cells = table.column(name)
    errors = np.flatnonzero(list(map(is_error, cells))).tolist()
    for row in errors:
        if fold(cells[row]) != "#n/a" or len(errors) == len(cells):
            raise table.fault(name, row, "is a spreadsheet error. Correct the formula, or empty the cell.")
