"""What every experiment writes under results/<target>/: raw results, tables, figures and a summary."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy.stats
import xarray as xr
from matplotlib.figure import Figure

from jaxssl import datasets
from jaxssl.atomic import atomic_path


class Report:
    """One target's output. `finish` writes the file `done`, which make looks for, unless data was missing."""

    def __init__(self, target: str, root: Path = Path("results")) -> None:
        self.folder = root / target
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "done").unlink(missing_ok=True)
        self.sections = [f"# {target}"]
        self.missing: dict[str, str] = {}
        self.started = time.perf_counter(), time.process_time()

    def datasets(self, names: Iterable[str], load: Callable = datasets.load) -> Iterator[tuple[str, Any]]:
        """Yield (name, `load(name)`) for each data set that can be had, and remember the others."""
        for name in names:
            try:
                data = load(name)
            except datasets.DatasetUnavailableError as error:
                self.missing[name] = str(error)
            else:
                yield name, data

    def raw(self, name: str, results: xr.Dataset | xr.DataArray) -> None:
        """Write `name`.raw.csv, with one line for each cell. A DataArray needs a name."""
        self._write(f"{name}.raw.csv", results.to_dataframe().dropna(how="all").to_csv())

    def table(self, name: str, table: pd.DataFrame, caption: str) -> None:
        """Write `name`.md and `name`.tex from a table of text, and print it."""
        table = table.reset_index()
        rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        text = "\n".join([caption, "", *("| " + " | ".join(map(str, row)) + " |" for row in rows)])
        self._write(f"{name}.md", text + "\n")
        style = table.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
        self._write(f"{name}.tex", style.to_latex(hrules=True, caption=caption.replace("%", r"\%")))
        self._add(text)

    def figure(self, name: str, figure: Figure) -> None:
        """Write `name`.png, and close the figure."""
        with atomic_path(self.folder / f"{name}.png") as path:
            figure.savefig(path, format="png", dpi=110)
        plt.close(figure)
        self.sections.append(f"![{name}]({name}.png)")

    def finish(self) -> None:
        """Write report.md, which holds every table and figure, the time taken, and what was missing."""
        for name, reason in self.missing.items():
            self._add(f"Left out, since it could not be had: {name}. {reason}")
        wall, cpu = time.perf_counter() - self.started[0], time.process_time() - self.started[1]
        self._add(f"Took {wall:.0f} s of wall time and {cpu:.0f} s of CPU time.")
        self._write("report.md", "\n\n".join(self.sections) + "\n")
        if not self.missing:
            self._write("done", "")

    def _add(self, text: str) -> None:
        print(text, end="\n\n", flush=True)
        self.sections.append(text)

    def _write(self, name: str, text: str) -> None:
        with atomic_path(self.folder / name) as path:
            path.write_text(text, encoding="utf-8")


def stack(results: dict[str, Any], dim: str) -> Any:
    """Join named xarray objects along the new dimension `dim`, in their order."""
    return xr.concat(results.values(), pd.Index(list(results), name=dim), join="outer", coords="minimal")


def mean_and_spread(
    errors: xr.DataArray,
    rows: str = "method",
    columns: str = "dataset",
    *,
    scale: float = 100,
    digits: int = 1,
) -> pd.DataFrame:
    """Tabulate "mean (standard deviation)" over the dimension "split", by default in percent."""
    errors = scale * errors
    mean, spread = errors.mean("split", skipna=False), errors.std("split", ddof=1, skipna=False)
    return _cells(f"{{:.{digits}f}} ({{:.{digits}f}})", [mean, spread], rows, columns)


def paired_intervals(
    errors: xr.DataArray,
    baseline: str,
    rows: str = "method",
    columns: str = "dataset",
    *,
    scale: float = 100,
    digits: int = 1,
) -> pd.DataFrame:
    """Tabulate each row's error less the row `baseline`'s on the same splits, with a 95% t interval."""
    difference = scale * (errors.drop_sel({rows: baseline}) - errors.sel({rows: baseline}, drop=True))
    n = errors.sizes["split"]
    mean = difference.mean("split", skipna=False)
    margin = scipy.stats.t.ppf(0.975, n - 1) * difference.std("split", ddof=1, skipna=False) / np.sqrt(n)
    return _cells(
        "{0} [{0}, {0}]".format(f"{{:+.{digits}f}}"), [mean, mean - margin, mean + margin], rows, columns
    )


def _cells(template: str, parts: list[xr.DataArray], rows: str, columns: str) -> pd.DataFrame:
    text = np.vectorize(lambda *values: "n/a" if np.isnan(values[0]) else template.format(*values))
    return xr.apply_ufunc(text, *parts).transpose(rows, columns).to_pandas()
