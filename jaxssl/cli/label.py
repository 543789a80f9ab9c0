"""jaxssl label"""

from pathlib import Path

from jaxssl.cli.paths import Output, check_distinct, check_model_path
from jaxssl.tables.cells import listing, notes
from jaxssl.tables.dates import DateOrder
from jaxssl.tables.formats import read_table
from jaxssl.tables.labeling import label_table, read_problem


def run(
    *,
    table: Path,
    target: str,
    ignore: list[str],
    categories: list[str],
    text: list[str],
    regression: bool,
    balanced: bool,
    unlabeled: list[str],
    sheet: str | None,
    encoding: str | None,
    decimal: str | None,
    dates: DateOrder | None,
    text_model: str | None,
    output: Path,
    save: Path | None,
) -> None:
    check_distinct(table=table, output=output, model=save)
    destination = Output(output, table)
    if save:
        check_model_path(save)
    contents = read_table(table, [target], sheet=sheet, encoding=encoding)
    problem = read_problem(
        contents,
        target,
        ignore=ignore,
        categories=categories,
        text=text,
        regression=regression,
        unlabeled=unlabeled,
        decimal=decimal,
        dates=dates,
        text_model=text_model,
    )

    # Imported only now, so that a fault in the table is reported at once.
    from jaxssl.cache import use_cache
    from jaxssl.files import archive

    use_cache()
    model, answers, report = label_table(contents, problem, balanced)
    destination.write(contents, answers)
    if save and model:
        archive.save(model, save)
    notes.info(f"\n{report}\n\nWrote {output}, with {listing(answers.columns)} added.")
    if save:
        notes.info(
            f"Wrote the model to {save}."
            if model
            else f"With no labels, there is no model to write to {save}."
        )
