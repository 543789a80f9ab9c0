"""Reading y: which rows are labeled, and with what."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import column_or_1d

from jaxssl.frames.roles import PLACEHOLDER

# What -1 and missing values turn into when NumPy makes an array of text.
_MINUS_ONE, _BLANKS = ["-1", "-1.0"], ["", "nan", "NaN", "<NA>"]
_KEEP_IT = "pass a masked array, such as np.ma.array(y, mask=unlabeled), in which only the mask marks them"


class Targets(NamedTuple):
    """y as numbers."""

    values: np.ndarray
    """Positions in `classes`, with -1 where unlabeled; for regression, rows of reals, with NaN."""
    labeled: np.ndarray
    classes: np.ndarray | None = None


def read_targets(y: Any, n_rows: int, *, regression: bool, known: Collection = ()) -> Targets:
    """Read y. A value among the `known` classes is never taken for a mark of unlabeled rows."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    targets = real_targets(y) if regression else class_targets(y, known)
    if len(targets.values) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(targets.values)}: inconsistent numbers of samples."
        )
    if not targets.labeled.any():
        markers = "NaN marks" if regression else '-1, None, NaN and "" mark'
        raise ValueError(f"No row of y is labeled: {markers} unlabeled rows.")
    return targets


def unlabeled_rows(y: Any, known: Collection = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return a classifier's y as a flat array, and its rows that are masked or hold -1, None, NaN or ""."""
    masked = np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else None
    if hasattr(y, "to_list") and not isinstance(y.dtype, np.dtype) and np.asarray(y).dtype.kind == "f":
        y = np.array(y.to_list(), object)  # NumPy would make floats of nullable integers
    y = column_or_1d(np.asarray(y), warn=True)
    y = y.astype(object) if y.dtype.kind == "T" else y  # NumPy can't save its StringDType
    if y.dtype.kind in "biuf":
        blank, minus_one = np.isnan(y), y == _minus_one(y.dtype)
    else:
        text = np.char.strip(y.astype(str))
        blank, minus_one = _missing(y) | np.isin(text, _BLANKS), np.isin(text, _MINUS_ONE)
    if masked is None and not (blank | minus_one).any() and not len(known):
        _refuse_a_stray_mark(y)
    if masked is not None or not minus_one.any() or y[minus_one][0] in list(known):
        return y, blank if masked is None else blank | masked
    others = y[~blank & ~minus_one]
    if blank.any() and others.size and all(_is_number(label) for label in set(others)):
        raise ValueError(
            "y holds both -1 and empty values, so -1 could be a class or could mark unlabeled rows. Use one "
            f"mark for unlabeled rows; or, to keep -1 as a class, {_KEEP_IT}."
        )
    # Classes that are numbered from zero lie far below 255; gray levels and the like may not.
    if y.dtype == np.uint8 and others.size and others.max() >= min(2 * len(set(others)) + 16, 254):
        raise ValueError(
            "y is uint8, in which -1 turns into 255, so 255 could be a class or could mark unlabeled rows. "
            "Convert y with y.astype(int) before you put -1 in it."
        )
    return y, blank | minus_one


def class_targets(y: Any, known: Collection = ()) -> Targets:
    y, unlabeled = unlabeled_rows(y, known)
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
            f"Note that -1 marks unlabeled rows: to use it as a class, {_KEEP_IT}."
        )


def real_targets(y: Any) -> Targets:
    y = np.where(y.mask, np.nan, y.data) if np.ma.isMaskedArray(y) else np.asarray(y)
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
    minus_one = (values == _minus_one(y.dtype)).all(1)
    if not missing.any() and minus_one.mean() > 0.5 and len(np.unique(values[~minus_one])) > 3:
        raise ValueError(
            "Most of y is -1, which could be a value or could mark unlabeled rows. For real targets, mark "
            "unlabeled rows with NaN; if every row is labeled, add a constant to y."
        )
    return Targets(values, ~missing.any(1))


def weighted(targets: Targets, sample_weight: Any) -> tuple[Targets, np.ndarray | None]:
    """Check the weights, which matter only on labeled rows. A label with the weight zero is dropped."""
    if sample_weight is None:
        return targets, None
    weights = np.asarray(sample_weight, float)
    weights = np.full(len(targets.labeled), weights) if weights.ndim == 0 else weights
    if weights.shape != targets.labeled.shape:
        raise ValueError(f"sample_weight needs the shape {targets.labeled.shape}; got {weights.shape}.")
    weights = np.where(targets.labeled, weights, 0)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and not negative; row {bad.argmax()} has {weights[bad][0]}."
        )
    if not weights.any():
        raise ValueError("Every labeled row has a sample_weight of zero.")
    return targets._replace(labeled=weights > 0), weights


def _refuse_a_stray_mark(y: np.ndarray) -> None:
    """No row of this y is marked as unlabeled, but its commonest value may be meant so."""
    if y.dtype.kind in "OUST":
        names, counts = np.unique(y.astype(str), return_counts=True)
        if (
            len(names) > 2
            and counts.max() > len(y) / 2
            and PLACEHOLDER.fullmatch((name := str(names[counts.argmax()])).lower())
        ):
            raise ValueError(
                f"Most of y is {name!r}, which could be a class or could mark unlabeled rows. If it marks "
                "them, put None in its place; if it is a class, pass np.ma.array(y)."
            )
    elif (
        y.dtype.kind in "if"
        and np.sum(y == 255) > len(y) / 2
        and np.max(y, where=y != 255, initial=0) < 100
        and len(np.unique(y)) > 2
    ):
        raise ValueError(
            "Most of y is 255, which is what -1 turns into in a uint8 array. If it marks unlabeled rows, use "
            "np.where(y == 255, -1, y); if it is a class, pass np.ma.array(y)."
        )


def _minus_one(dtype: np.dtype) -> int:
    """In an unsigned array, -1 turns into the largest value."""
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else -1


def _is_number(label: Any) -> bool:
    return str(label).strip().lstrip("+-").replace(".", "", 1).isdecimal()


def _missing(y: np.ndarray) -> np.ndarray:
    import pandas as pd  # slow to import, and not needed for numeric y

    return pd.isna(y)
