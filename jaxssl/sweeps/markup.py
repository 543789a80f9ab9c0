"""Tables of text as Markdown and LaTeX, in which users' names stay plain text."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

# An underscore inside a word, and brackets that no address follows, are plain text already.
_MARKDOWN_MARKUP = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "↓": r"$\downarrow$", "↑": r"$\uparrow$"}
)


def _markdown_text(value: Any) -> str:
    return _MARKDOWN_MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))


def _latex_text(value: Any) -> str:
    text = " ".join(str(value).split()).translate(_LATEX)
    return "{}" * text.startswith(("[", "*")) + text  # the \\ that ends a row would take either as its own


def as_markdown(table: pd.DataFrame, caption: str, escape: Callable[[Any], str] = _markdown_text) -> str:
    """Write a table of text, with its index, under its caption."""
    table = table.reset_index(allow_duplicates=True)
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join([escape(caption), "", *("| " + " | ".join(map(escape, row)) + " |" for row in rows)])


def as_latex(
    table: pd.DataFrame, caption: str, label: str | None = None, bold: np.ndarray | None = None
) -> str:
    """Write a table of text, with its index, as a float that needs the package booktabs.

    `bold` marks cells, from the first column after the index on.
    """
    levels = table.index.nlevels
    table = table.reset_index(allow_duplicates=True)
    cells = [list(map(_latex_text, row)) for row in [table.columns, *table.to_numpy()]]
    for row, column in [] if bold is None else np.argwhere(bold) + np.array([1, levels]):
        cells[row][column] = rf"\textbf{{{cells[row][column]}}}"
    head, *body = (" & ".join(row) + r" \\" for row in cells)
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(dtype) else "l" for dtype in table.dtypes)
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{_latex_text(caption)}}}"]
    opening += [rf"\label{{{label}}}"] * (label is not None) + [rf"\begin{{tabular}}{{{alignment}}}"]
    closing = [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join([*opening, r"\toprule", head, r"\midrule", *body, *closing])
