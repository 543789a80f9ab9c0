"""What every experiment writes under results/<target>/: raw results, tables, figures and a summary."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxssl import datasets
from jaxssl.atomic import atomic_path
from jaxssl.sweeps.comparison import mean_and_spread, paired_intervals, stack
from jaxssl.sweeps.markup import as_latex, as_markdown

__all__ = ["Report", "mean_and_spread", "paired_intervals", "stack"]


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
        text = as_markdown(table, caption, escape=str)  # the experiments write their own Markdown
        self._write(f"{name}.md", text + "\n")
        self._write(f"{name}.tex", as_latex(table, caption))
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
