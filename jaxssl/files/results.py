"""Sweep results as netCDF, which keeps everything, or as CSV with one row for each cell."""

import ast
import contextlib
import csv
import io
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

from jaxssl.atomic import atomic_path
from jaxssl.files.errors import FileFormatError, check_format, reading
from jaxssl.tables.delimited import FORMULA

FORMAT_VERSION = 2
_FORMAT, _DTYPE = "jaxssl_format", "jaxssl_dtype"
_VARIABLES = re.compile(r".*_error|loo_residual|ok|status")


def save_sweep(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result of `sweep`, or one made from it, to a path that ends in .nc or .csv.

    Settings that are Python literals come back as given, and other objects as their text. CSV leaves out the
    attributes. A result that would not load again raises `ValueError`, and nothing is written.

    Args:
        result: The Dataset to save.
        path: Where to write it. Its suffix sets the format.

    >>> import xarray as xr
    >>> from jaxssl import load_sweep, save_sweep
    >>> import tempfile
    >>> result = xr.Dataset({"test_error": ("C", [0.3, 0.1])}, {"C": [1.0, 10.0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_sweep(result, f"{folder}/sweep.nc")
    ...     load_sweep(f"{folder}/sweep.nc").identical(result)
    True
    """
    write = _write_csv if _is_csv(path) else _write_netcdf
    if 0 in result.sizes.values():
        raise ValueError(f"The result has no cells to save: its sizes are {dict(result.sizes)}.")
    with atomic_path(path) as scratch:
        write(result.to_dataset() if isinstance(result, xr.DataArray) else result, scratch)
        try:
            load_sweep(scratch)
        except FileFormatError as error:
            raise ValueError(f"{path} can't hold this result: on loading, {error.__cause__}.") from error


def load_sweep(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read what `save_sweep` wrote. Raises `FileFormatError` for a damaged, foreign or newer file.

    Args:
        path: A file that ends in .nc or .csv.

    >>> import xarray as xr
    >>> from jaxssl import load_sweep, save_sweep
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_sweep(xr.Dataset({"test_error": ("C", [0.3])}, {"C": [1.0]}), f"{folder}/sweep.csv")
    ...     load_sweep(f"{folder}/sweep.csv")["test_error"].item()
    0.3
    """
    read = _read_csv if _is_csv(path) else _read_netcdf
    with reading(path, "sweep result") as file:
        return read(file, path)


def _is_csv(path: str | os.PathLike[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".nc", ".csv"):
        raise ValueError(f"A sweep result's file name must end in .nc or .csv; got {os.fspath(path)!r}.")
    return suffix == ".csv"


def _spelled(value: Any) -> str:
    """The text that `_value` reads back. A string is quoted only if it would be taken for something else."""
    with np.printoptions(legacy="1.25"):  # NumPy's numbers inside a tuple print as plain ones
        text = str(value.item() if isinstance(value, np.number) else value)
    is_text = isinstance(value, str) or isinstance(_value(text), str)
    return repr(text) if is_text and (_value(text) != text or FORMULA.match(text.lstrip("'"))) else text


def _value(text: str) -> Any:
    for parse in (int, float, ast.literal_eval):
        with (
            contextlib.suppress(ValueError, SyntaxError, TypeError),
            warnings.catch_warnings(action="ignore"),
        ):
            return parse(text or "nan")
    return text


def _values(texts: Iterable[str]) -> np.ndarray:
    codes, distinct = pd.factorize(np.array(texts, object))
    return np.fromiter(map(_value, distinct), object)[codes]


def _write_netcdf(result: xr.Dataset, path: Path) -> None:
    # SciPy writes netCDF 3 with no further library, but that has no objects, nor 64-bit integers for seeds.
    stored = {}
    for name, variable in result.variables.items():
        values, dtype = variable.values, variable.values.dtype
        if dtype.kind in "OT":
            values, dtype = np.vectorize(_spelled, [object])(values.astype(object)), np.dtype(object)
        elif dtype.kind in "iu" and np.abs(values).max() >= 2**31:
            values = values.astype(str)
        stored[name] = variable.dims, values, variable.attrs | {_DTYPE: dtype.str}
    coordinates = {name: stored.pop(name) for name in result.coords}
    xr.Dataset(stored, coordinates, result.attrs | {_FORMAT: FORMAT_VERSION}).to_netcdf(path, engine="scipy")


def _read_netcdf(file: BinaryIO, path: str | os.PathLike[str]) -> xr.Dataset:
    result = xr.load_dataset(file, engine="scipy")
    check_format(path, found := result.attrs.pop(_FORMAT), FORMAT_VERSION)
    restored = {}
    for name, variable in result.variables.items():
        values, dtype = variable.values, variable.attrs.pop(_DTYPE)
        if dtype == "|O" and found > 1:
            values = _values(values.ravel()).reshape(values.shape)
        # Format 1 could hold the name of a string type that NumPy does not read back.
        restored[name] = variable.dims, values.astype(object if "String" in dtype else dtype), variable.attrs
    # pandas would take None among texts for a gap.
    objects = {
        name: pd.Index(restored[name][1], object)
        for name in result.indexes
        if restored[name][1].dtype == object
    }
    return result.assign(restored).assign_coords(
        {name: index for name, index in objects.items() if None in index}
    )


def _write_csv(result: xr.Dataset, path: Path) -> None:
    if "row" in result.dims and "ok" in result:
        raise ValueError(
            'A CSV file has one line for each cell, so it can\'t hold predictions for each "row". Save to a '
            '.nc file, or save result.drop_dims(["row", "class"], errors="ignore").'
        )
    names = [*result.data_vars, *(name for name in result.coords if name not in result.dims)]
    sizes = {axis: size for name in names for axis, size in result[name].sizes.items()}
    table = pd.DataFrame(
        {name: result[name].variable.set_dims(sizes).values.ravel() for name in (*sizes, *names)}
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        values = table[name].tolist()
        table[name] = texts = list(map(_spelled, values))
        if texts != values:  # otherwise format 1 reads the same, and the table needs no further column
            table[_FORMAT] = FORMAT_VERSION
    table.to_csv(path, index=False)


def _read_csv(file: BinaryIO, path: str | os.PathLike[str]) -> xr.Dataset:
    names, *rows = filter(None, csv.reader(io.StringIO(file.read().decode("utf-8-sig"), newline="")))
    if {len(row) for row in rows} != {len(names)}:
        raise ValueError("some rows are missing or cut short")
    table = pd.DataFrame(rows, columns=names, dtype=object)
    found = int(table.pop(_FORMAT)[0]) if _FORMAT in table else 1
    check_format(path, found, FORMAT_VERSION)
    columns = {name: _parsed(table[name].to_numpy(str), found) for name in table}
    codes = np.column_stack([pd.factorize(table[name])[0] for name in table])

    # The dimensions are the columns before the first of a sweep's variables, or the fewest that form a grid.
    known = next((place for place, name in enumerate(table) if _VARIABLES.fullmatch(name)), None)
    for count in [*([] if known is None else [known]), *range(1, known or len(columns)), 0]:
        order, shape = _grid(codes[:, :count], may_repeat=count == known)
        axes, variables = list(table)[:count], list(table)[count:]
        if shape is None or (count != known and columns[variables[0]].dtype.kind not in "bif"):
            continue
        grids = {name: (axes, values[order].reshape(shape)) for name, values in columns.items()}
        labels = {
            axis: grids.pop(axis)[1].swapaxes(0, k).reshape(shape[k], -1)[:, 0] for k, axis in enumerate(axes)
        }
        return xr.Dataset(grids, labels)
    raise ValueError("its rows are not a whole grid of settings followed by numbers")


def _grid(codes: np.ndarray, *, may_repeat: bool) -> tuple[np.ndarray, list[int] | None]:
    """The order in which the rows run through a whole grid, and its shape; None if they form no grid."""
    repeats = len(np.unique(codes, axis=0)) < len(codes)
    order = np.arange(len(codes)) if repeats or not codes.size else np.lexsort(codes.T[::-1])
    rows = codes[order]
    shape: list[int] = []
    while rows.shape[1]:
        # The last axis runs through its labels wherever the others stand still.
        moves = np.flatnonzero(np.diff(rows[:, :-1], axis=0).any(axis=1)) + 1
        size = int(np.gcd.reduce([len(rows), *moves]))
        if (rows[:, -1].reshape(-1, size) != rows[:size, -1]).any():
            return order, None
        rows, shape = rows[::size, :-1], [size, *shape]
    return order, shape if len(rows) == 1 and (may_repeat or not repeats) else None


def _parsed(texts: np.ndarray, version: int) -> np.ndarray:
    """NumPy reads back exactly the floats that were written, which older pandas does not."""
    if version > 1:
        values = _values(texts)
        return (
            np.array(values.tolist()) if set(map(type, values)) in ({bool}, {int}, {float}, {str}) else values
        )
    if set(texts) <= {"True", "False"}:
        return texts == "True"
    for dtype in (int, float):
        with contextlib.suppress(ValueError):
            return np.where(texts == "", "nan", texts).astype(dtype)
    return np.array([text.removeprefix("'") if FORMULA.match(text.lstrip("'")) else text for text in texts])
