"""Reading y: which rows are labeled, and with what."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d

# What -1 and missing values turn into when NumPy makes an array of text.
_MARKERS = ["", "-1", "-1.0", "nan", "NaN", "<NA>"]


class Targets(NamedTuple):
    """y as numbers."""

    values: np.ndarray
    """Positions in `classes`, with -1 where unlabeled; for regression, rows of reals, with NaN."""
    labeled: np.ndarray
    classes: np.ndarray | None = None


def read_targets(y: Any, n_rows: int, *, regression: bool) -> Targets:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = real_targets(y) if regression else class_targets(y)
    if len(targets.values) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(targets.values)}: inconsistent numbers of samples."
        )
    if not targets.labeled.any():
        markers = "NaN marks" if regression else '-1, None, NaN and "" mark'
        raise ValueError(f"No row of y is labeled: {markers} unlabeled rows.")
    return targets


def unlabeled_rows(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a classifier's y as a flat array, and the rows that hold -1, None, NaN or an empty string."""
    y = column_or_1d(np.asarray(y), warn=True)
    if y.dtype.kind in "biu":
        return y, y == -1
    if y.dtype.kind == "f":
        return y, np.isnan(y) | (y == -1)
    return y, _missing(y) | np.isin(np.char.strip(y.astype(str)), _MARKERS)


def class_targets(y: Any) -> Targets:
    y, unlabeled = unlabeled_rows(y)
    given = y[~unlabeled]
    if given.dtype == object:
        texts = [isinstance(label, str) for label in given]
        if any(texts) and not all(texts):
            examples = given[texts.index(True)], given[texts.index(False)]
            raise ValueError(f"y mixes text with other labels, such as {examples}. Use one kind.")
        given = given if any(texts) else np.array(given.tolist())
    if given.dtype.kind == "f" and (odd := ~np.isfinite(given) | (np.round(given) != given)).any():
        raise ValueError(
            f"Unknown label type: y is continuous or infinite, such as {given[odd][0]} in row "
            f"{np.flatnonzero(~unlabeled)[odd][0]}. Classes are whole numbers or text; "
            "for real values use a regressor."
        )
    classes, positions = np.unique(given, return_inverse=True)
    values = np.full(len(y), -1)
    values[~unlabeled] = positions
    return Targets(values, ~unlabeled, classes)


def require_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"The labeled rows hold only 1 class, {classes.tolist()[0]!r}; at least 2 are needed. "
            "Note that -1 marks unlabeled rows: to use it as a class, rename it with np.where(y == -1, 0, y)."
        )


def real_targets(y: Any) -> Targets:
    y = np.asarray(y)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if y.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions; got the shape {y.shape}.")
    values = (np.where(_missing(y), np.nan, y) if y.dtype == object else y).astype(float)
    values = values[:, None] if y.ndim == 1 else values
    missing = np.isnan(values)
    if np.isinf(values).any():
        raise ValueError(
            f"y holds infinity in row {np.argwhere(np.isinf(values))[0, 0]}. NaN marks unlabeled rows."
        )
    if (partly := missing.any(1) & ~missing.all(1)).any():
        raise ValueError(
            f"Row {partly.argmax()} of y has NaN in some outputs only. Label all of them, or none."
        )
    return Targets(values, ~missing.any(1))


def _missing(y: np.ndarray) -> np.ndarray:
    import pandas as pd  # slow to import, and not needed for numeric y

    return pd.isna(y)
