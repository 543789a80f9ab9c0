"""The training time of each method in the SS-ELM experiment. Run it on an idle machine."""

import functools
import timeit
import warnings

import numpy as np
import pandas as pd
import xarray as xr

import jaxssl
from experiments.report import Report
from experiments.sselm import TASKS, load, methods

SUPERVISED = ("SVM", "ELM")


def seconds(name: str, X: np.ndarray, y: np.ndarray, splits: jaxssl.Splits) -> dict[str, float]:
    """The least of three fits on the first split, at one C and lam; so, without compilation."""
    partial, times = np.where(splits.labeled[0], y, -1), {}
    for method, (model, grid) in methods(TASKS[name]).items():
        if getattr(model, "metric", None):
            continue  # its time is the metric's, which `make bench` measures
        model.set_params(**{"C": 1e4, "lam": 100} if "lam" in grid else {})
        rows = splits.labeled[0] if method in SUPERVISED else splits.training[0]
        times[method] = min(
            timeit.repeat(functools.partial(model.fit, X[rows], partial[rows]), number=1, repeat=3)
        )
    return times


def main() -> None:
    warnings.filterwarnings("ignore", category=jaxssl.UnreachedRowsWarning)
    report = Report("sselm-times")
    if times := {name: seconds(name, *data) for name, data in report.datasets(TASKS, load)}:
        table = pd.DataFrame(times).rename_axis(index="method", columns="dataset")
        report.raw("times", xr.DataArray(table, name="seconds"))
        report.table("times", table.map("{:.3f}".format), "Seconds for one warm fit, graph included.")
    report.finish()


if __name__ == "__main__":
    main()
