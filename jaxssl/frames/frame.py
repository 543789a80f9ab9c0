"""Any table as NumPy columns, and a column's values as numbers, dates or strings."""

import contextlib
import datetime
import re
from typing import Any, NamedTuple

import numpy as np

DATES = "datetime64[us]"
_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?) ?(Z|[-+]\d\d:?\d\d)?")
_AMOUNT = re.compile(r"(-?)[$€£¥₹]? ?((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?) ?%?")


class Frame(NamedTuple):
    """Each column holds floats with NaN for a gap, dates with NaT, or objects with None or ""."""

    columns: dict[str, np.ndarray]
    named: bool = True
    """If not, the columns are called x0, x1 and so on, and go by their places."""
    coded: frozenset[str] = frozenset()
    """The columns whose type says that they hold no quantity, even if their values look like numbers."""


def is_dataframe(X: Any) -> bool:
    return hasattr(X, "columns")


def read_frame(X: Any) -> Frame:
    """Read a pandas or polars DataFrame, an array, or a list of rows."""
    if isinstance(X, Frame):
        return X
    if hasattr(X, "tocsr"):
        raise TypeError(
            "X is sparse, and so is encoded already. To fill its gaps, convert it with toarray()."
        )
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame. Pass X.collect().")
    if is_dataframe(X):
        names, columns, coded = _dataframe_columns(X)
    else:
        rows = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if rows.ndim != 2:
            raise ValueError(
                f"X must be a table of rows and columns; got the shape {rows.shape}. Reshape your data: "
                "for a single column, such as a list of texts, give [[value] for value in values]."
            )
        names, columns, coded = list(range(rows.shape[1])), list(map(_array_column, rows.T)), []
    shape = len(X) if is_dataframe(X) else len(rows), len(columns)
    if 0 in shape:
        what = "feature" if shape[0] else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    named = any(isinstance(name, str) for name in names)
    names = [str(name) if named else f"x{place}" for place, name in enumerate(names)]
    return Frame(dict(zip(names, columns, strict=True)), named, frozenset(names[place] for place in coded))


def _dataframe_columns(X: Any) -> tuple[list, list[np.ndarray], list[int]]:
    import narwhals as nw  # the commands make their own Frame, and need not wait for it

    frame = nw.from_native(X, eager_only=True)
    names, types = frame.columns, frame.schema.dtypes()
    if all(kind.is_numeric() or kind == nw.Boolean for kind in types):
        # One conversion is much faster than thousands. It fails on some of pandas's own marks for a gap.
        with contextlib.suppress(TypeError):
            return names, list(np.asarray(X, float, order="F").T), []

    def read(series: Any) -> np.ndarray:
        if series.dtype.is_numeric() or (series.dtype == nw.Boolean and not series.null_count()):
            return series.cast(nw.Float64).to_numpy().astype(float)
        if series.dtype == nw.Datetime:
            return series.dt.replace_time_zone(None).to_numpy().astype(DATES)
        values = np.fromiter(series.to_list(), object, len(series))
        values[series.is_null().to_numpy()] = None
        return values

    coded = [place for place, kind in enumerate(types) if kind in (nw.Categorical, nw.Enum)]
    return names, list(map(read, frame.iter_columns())), coded


def _array_column(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    if values.dtype.kind in "biufM":
        return values.astype(DATES if values.dtype.kind == "M" else float)
    import pandas as pd  # slow to import, and not needed for numbers

    values = values.astype(object)
    values[pd.isna(values)] = None
    return values


def gaps(values: np.ndarray) -> np.ndarray:
    return as_strings(values) == "" if values.dtype == object else np.isnan(values)


def as_strings(values: np.ndarray) -> np.ndarray:
    """A gap is "". The number 7 is "7" whatever its type, since one gap turns integers into floats."""

    def spell(value: Any) -> str:
        if isinstance(value, str):
            return value.strip()
        if value is None or (isinstance(value, float) and np.isnan(value)):
            return ""
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)

    return np.fromiter(map(spell, values.tolist()), object, len(values))


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Whatever is no number becomes NaN. Durations and times of day are in seconds."""

    def number(value: Any) -> float:
        if isinstance(value, datetime.time):
            return 3600 * value.hour + 60 * value.minute + value.second
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if isinstance(value, str) and (amount := _AMOUNT.fullmatch(value.strip())):
            value = amount[1] + amount[2].replace(",", "")
        try:
            return np.nan if isinstance(value, str) and "_" in value else float(value)
        except TypeError, ValueError:
            return np.nan

    return values if values.dtype == float else np.fromiter(map(number, values.tolist()), float, len(values))


def as_dates(values: np.ndarray) -> np.ndarray:
    """Dates as the local clock shows them. Whatever is no date, nor one in ISO form, becomes NaT."""

    def date(value: Any) -> np.datetime64:
        if match := _ISO_DATE.fullmatch(str(value).strip()):
            with contextlib.suppress(ValueError):
                return np.datetime64(match[1], "us")
        return np.datetime64("NaT", "us")

    return values if values.dtype.kind == "M" else np.array(list(map(date, values.tolist())), DATES)
