"""Sweep results as netCDF, which keeps everything, or as CSV with one row for each cell."""

import contextlib
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

from jaxssl.atomic import atomic_path
from jaxssl.files.errors import check_format, reading
from jaxssl.tables.delimited import FORMULA

FORMAT_VERSION = 1
# A CSV file's dimensions are the columns to the left of the first of these.
_VARIABLES = r".*_error|loo_residual|ok|status"


def save_sweep(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result of `sweep` to a path that ends in .nc or .csv. CSV leaves out the attributes.

    >>> import tempfile
    >>> result = xr.Dataset({"test_error": ("C", [0.3, 0.1])}, {"C": [1.0, 10.0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_sweep(result, f"{folder}/sweep.nc")
    ...     load_sweep(f"{folder}/sweep.nc").identical(result)
    True
    """
    write = _write_csv if _is_csv(path) else _write_netcdf
    with atomic_path(path) as scratch:
        write(result, scratch)


def load_sweep(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read what `save_sweep` wrote. Raises `FileFormatError` for a damaged, foreign or newer file."""
    is_csv = _is_csv(path)
    with reading(path, "sweep result") as file:
        if is_csv:
            return _read_csv(file)
        result = xr.load_dataset(file, engine="scipy")
        check_format(path, result.attrs.pop("jaxssl_format"), FORMAT_VERSION)
        return result.assign(
            {name: each.astype(each.attrs.pop("jaxssl_dtype")) for name, each in result.variables.items()}
        )


def _is_csv(path: str | os.PathLike[str]) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in (".nc", ".csv"):
        raise ValueError(f"A sweep result's file name must end in .nc or .csv; got {os.fspath(path)!r}.")
    return suffix == ".csv"


def _write_netcdf(result: xr.Dataset, path: Path) -> None:
    # SciPy writes netCDF 3 with no further library, but that has no 64-bit integers, which seeds need.
    stored = {}
    for name, variable in result.variables.items():
        is_large = variable.dtype.kind in "iu" and np.abs(variable.values).max(initial=0) >= 2**31
        values = variable.values.astype(str) if is_large else variable.values
        stored[name] = variable.dims, values, variable.attrs | {"jaxssl_dtype": variable.dtype.str}
    result.assign(stored).assign_attrs(jaxssl_format=FORMAT_VERSION).to_netcdf(path, engine="scipy")


def _write_csv(result: xr.Dataset, path: Path) -> None:
    columns = [*result.data_vars, *(name for name in result.coords if name not in result.dims)]
    dimensions = list(dict.fromkeys(name for column in columns for name in result[column].dims))
    table = result.to_dataframe(dimensions)[columns].reset_index()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = [
            f"'{text}" if FORMULA.match(text.lstrip("'")) else text for text in map(str, table[name])
        ]
    table.to_csv(path, index=False)


def _read_csv(file: BinaryIO) -> xr.Dataset:
    table = pd.read_csv(file, dtype=str, keep_default_na=False).apply(_parsed)
    dimensions = list(table.columns[: table.columns.str.fullmatch(_VARIABLES).argmax()])
    if not dimensions:
        raise ValueError("it has no settings followed by errors")
    labels = {name: np.array(table[name].unique().tolist()) for name in dimensions}
    if len(table) != np.prod(list(map(len, labels.values()))) or (
        "ok" in table and table["ok"].dtype != bool
    ):
        raise ValueError("some cells of the grid are missing or repeated")
    return table.set_index(dimensions).to_xarray().reindex(labels)


def _parsed(column: pd.Series) -> Any:
    """NumPy reads back exactly the floats that were written, which older pandas does not."""
    texts = column.to_numpy(str)
    if set(texts) <= {"True", "False"}:
        return texts == "True"
    for dtype in (int, float):
        with contextlib.suppress(ValueError):
            return np.where(texts == "", "nan", texts).astype(dtype)
    return [text.removeprefix("'") if FORMULA.match(text.lstrip("'")) else text for text in texts.tolist()]
