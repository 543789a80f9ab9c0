"""The command line's grammar and help."""

import argparse
from pathlib import Path
from typing import NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxssl: error: {message}. See {self.prog} --help.\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="jaxssl", description="Learn from a few labeled rows and many unlabeled ones.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    label = command("label", "predict the empty cells of one column of a table")
    label.add_argument(
        "--target",
        required=True,
        metavar="COLUMN",
        help="the labels' column: its name, or its number from 1 if there is no header",
    )
    label.add_argument(
        "--ignore", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns not to learn from"
    )
    label.add_argument(
        "--categories",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to read as categories, as they are typed",
    )
    label.add_argument(
        "--text",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to read as free text",
    )
    task = label.add_mutually_exclusive_group()
    task.add_argument("--regression", action="store_true", help="the target is a quantity, not a class")
    task.add_argument("--balanced", action="store_true", help="weigh all classes alike, however rare")
    label.add_argument(
        "--unlabeled",
        action="append",
        default=[],
        metavar="VALUE",
        help="a target that means unlabeled, as an empty cell does; can be repeated",
    )
    label.add_argument("--save", type=Path, metavar="MODEL", help="also write the model, for jaxssl predict")
    _add_table_arguments(label)

    predict = command("predict", "apply a saved model to the rows of another table")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file from jaxssl label --save")
    _add_table_arguments(predict)

    demo = command("demo", "sweep SS-ELM and RS3ML over real data, print a table and save a figure")
    demo.add_argument(
        "--output",
        type=Path,
        default=Path("jaxssl-demo.png"),
        metavar="FILE",
        help="the figure (%(default)s)",
    )
    return top


def _add_table_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("table", type=Path, metavar="TABLE", help="a CSV, TSV, Excel or Parquet file")
    command.add_argument(
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="where to write the table with its predictions",
    )
    command.add_argument("--sheet", metavar="NAME", help="the sheet to read, if several could be the table")
    command.add_argument("--encoding", metavar="NAME", help="the encoding of a text file, such as cp1250")
    command.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, . or , if the table leaves it open",
    )
    command.add_argument(
        "--dates",
        choices=["day-first", "month-first"],
        metavar="ORDER",
        help="day-first or month-first, if dates such as 3/4/2024 leave it open",
    )
    command.add_argument(
        "--text-model",
        metavar="MODEL",
        help="what embeds text: a folder, a name on the Hugging Face hub, or tfidf",
    )
