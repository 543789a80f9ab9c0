"""jaxssl demo: both methods on real data, each beside its supervised baseline."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from jaxssl import datasets, plots
from jaxssl.atomic import atomic_path, writable_target
from jaxssl.estimators.elm import ELMClassifier
from jaxssl.estimators.metric import RS3ML
from jaxssl.estimators.sselm import SSELMClassifier
from jaxssl.sweeps.selection import select_best
from jaxssl.sweeps.splits import few_label_splits
from jaxssl.sweeps.sweep import sweep
from jaxssl.tables.cells import notes

PER_CLASS = 5
N_SPLITS = 30
GRID = {"lam": np.logspace(-4, 4, 9), "C": np.logspace(-2, 6, 9)}


def run(*, output: Path) -> None:
    writable_target(output)
    notes.info(
        f"Error (%) on the unlabeled rows: mean ± sd over {N_SPLITS} draws of {PER_CLASS} labels per class."
    )

    notes.info("\nEach draw picks its settings by leave-one-out error on its own labels.")
    _print_row("", "ELM", "SS-ELM")
    X, y = datasets.load("digits")
    # Pixels share one unit, and standardizing would magnify the nearly empty ones.
    elm = _sweep(ELMClassifier(standardize=False), X, y, {"C": GRID["C"]})
    sselm = _sweep(SSELMClassifier(standardize=False), X, y, GRID)
    picked = {"ELM": _percent(select_best(elm)), "SS-ELM": _percent(select_best(sselm))}
    _print_row("digits", *map(_mean_and_spread, picked.values()))

    notes.info("\nNearest labeled row, on standardized columns; RS3ML at its defaults.")
    metrics = {"Euclidean": KNeighborsClassifier(1), "RS3ML": RS3ML()}
    _print_row("", *metrics)
    tables = []
    for name in datasets.UCI:
        X, y = datasets.load(name)
        errors = [_percent(_sweep(estimator, scale(X), y)) for estimator in metrics.values()]
        _print_row(name, *map(_mean_and_spread, errors))
        tables.append(errors)
    labels = {"data set": list(datasets.UCI), "method": list(metrics), "split": range(N_SPLITS)}
    uci = xr.DataArray(np.array(tables), labels, name="error (%)")
    _print_row("mean", *(f"{mean:.1f}      " for mean in uci.mean(["data set", "split"]).values))

    with atomic_path(output) as scratch:
        _figure(_percent(sselm), picked, uci).savefig(scratch, dpi=110, format=output.suffix[1:] or "png")
    notes.info(f"\nWrote {output}.")


def _sweep(estimator: Any, X: np.ndarray, y: np.ndarray, grid: dict | None = None) -> xr.Dataset:
    splits = few_label_splits(y, per_class=PER_CLASS, n_splits=N_SPLITS)
    return sweep(estimator, X, y, splits, grid)


def _percent(result: xr.Dataset) -> xr.DataArray:
    return (100 * result["unlabeled_error"]).rename("error (%)")


def _mean_and_spread(errors: xr.DataArray) -> str:
    return f"{errors.values.mean():.1f} ± {errors.values.std():3.1f}"


def _print_row(name: str, *cells: str) -> None:
    notes.info(" ".join([f"  {name:12}", *(f"{cell:>12}" for cell in cells)]))


def _figure(grid: xr.DataArray, picked: dict[str, xr.DataArray], uci: xr.DataArray) -> Figure:
    figure = Figure(figsize=(13, 3.9), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(3.6, 1.7, 5.2), gridspec_kw={"wspace": 0.06})
    plots.grid_heatmap(grid, "C", "lam", ax=left).set_title("SS-ELM on digits (star: lowest error)")
    plots.method_comparison(picked, ax=middle).set_title("Digits, tuned by\nleave-one-out")
    plots.method_comparison(uci, "data set", ax=right).set_title("Nearest labeled row")
    figure.suptitle(f"Error on the unlabeled rows, over {N_SPLITS} draws of {PER_CLASS} labels per class")
    return figure
