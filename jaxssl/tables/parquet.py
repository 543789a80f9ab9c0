"""Parquet files. Writing back the columns that were read keeps their types."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from jaxssl.files.errors import check_unpacked_size
from jaxssl.tables.cells import Sheet, TableError, as_text


def read(path: Path) -> list[Sheet]:
    with path.open("rb") as file:
        try:
            source = parquet.ParquetFile(file)
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            # A run of equal values takes no room until it is read, so each cell counts as a byte.
            check_unpacked_size(path, sum(max(g.total_byte_size, g.num_rows * g.num_columns) for g in groups))
            table = source.read()
        except (pa.ArrowException, OSError) as error:
            raise TableError(f"{path} is damaged or not a Parquet file ({error}).") from error
    columns = [["" if cell is None else cell for cell in column.to_pylist()] for column in table.columns]
    return [Sheet([table.column_names, *map(list, zip(*columns, strict=True))], table, has_schema=True)]


def write(path: Path, header: list[str], rows: list[list[Any]], source: Sheet) -> None:
    """Write `rows` under `header`; a Parquet source's own columns come first in both."""
    table = source.origin if isinstance(source.origin, pa.Table) else None
    for column in range(0 if table is None else table.num_columns, len(header)):
        cells = _array([row[column] if column < len(row) else "" for row in rows])
        table = pa.table({header[0]: cells}) if table is None else table.append_column(header[column], cells)
    parquet.write_table(table, path)


def _array(cells: list[Any]) -> pa.Array:
    cells = [None if cell == "" else cell for cell in cells]
    types = {type(cell) for cell in cells if cell is not None}
    if len(types) > 1 and types != {int, float}:
        cells = [None if cell is None else as_text(cell) for cell in cells]
    return pa.array(cells)
