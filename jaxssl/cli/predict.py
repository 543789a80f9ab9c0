"""jaxssl predict"""

from pathlib import Path

from jaxssl.cache import use_cache
from jaxssl.cli.paths import Output, check_distinct
from jaxssl.files import archive
from jaxssl.tables.cells import listing, notes
from jaxssl.tables.dates import DateOrder
from jaxssl.tables.formats import read_table
from jaxssl.tables.labeling import predict_table
from jaxssl.tables.table_model import TableModel


def run(
    *,
    model: Path,
    table: Path,
    sheet: str | None,
    encoding: str | None,
    decimal: str | None,
    dates: DateOrder | None,
    text_model: str | None,
    output: Path,
) -> None:
    check_distinct(model=model, table=table, output=output)
    destination = Output(output, table)
    use_cache()
    saved = archive.load(model)
    if not isinstance(saved, TableModel):
        raise ValueError(f"{model} holds a {type(saved).__name__}, not a model from jaxssl label --save.")
    if text_model:
        saved.encoder.set_params(text_model=text_model)
    contents = read_table(table, [column.name for column in saved.columns], sheet=sheet, encoding=encoding)
    answers = predict_table(saved, contents, decimal=decimal, dates=dates)
    destination.write(contents, answers)
    notes.info(f"Wrote {output}, with {listing(answers.columns)} added.")
