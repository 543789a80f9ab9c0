"""jaxssl label"""

from pathlib import Path

from jaxssl.atomic import writable_target
from jaxssl.cli.paths import check_distinct
from jaxssl.tables.cells import listing
from jaxssl.tables.formats import check_output, read_table, write_table
from jaxssl.tables.labeling import label_table, read_problem


def run(
    *,
    table: Path,
    target: str,
    ignore: list[str],
    regression: bool,
    unlabeled: str | None,
    sheet: str | None,
    decimal: str | None,
    output: Path,
    save: Path | None,
) -> None:
    check_distinct(table=table, output=output, model=save)
    check_output(output)
    if save:
        writable_target(save)
    contents = read_table(table, [target], sheet=sheet)
    problem = read_problem(
        contents, target, ignore=ignore, regression=regression, unlabeled=unlabeled, decimal=decimal
    )

    # Imported only now, so that a fault in the table is reported at once.
    from jaxssl.cli.cache import keep_compilations
    from jaxssl.files import models

    keep_compilations()
    model, answers, report = label_table(contents, problem)
    write_table(output, contents, answers.columns, decimal=answers.decimal)
    if save:
        models.save(model, save)
    print(f"\n{report}\n\nWrote {output}, with {listing(answers.columns)} added.")
    if save:
        print(f"Wrote the model to {save}.")
