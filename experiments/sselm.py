"""The experiments of Huang, Song, Gupta and Wu (2014) on SS-ELM: errors, learning curves and regression."""

import warnings
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import jaxssl
from experiments import wrappers
from experiments.protocol import FOLDS, as_splits, by_validation, cross_validation, in_turn
from experiments.report import Report, mean_and_spread, paired_intervals, stack
from jaxssl import plots

DECADES = np.logspace(-6, 6, 13)
CURVE_DRAWS = 12


class Task(NamedTuple):
    """A data set with the paper's sizes and graph. There are as many validation rows as labeled ones."""

    data: str
    n_labeled: int
    n_test: int
    n_neighbors: int
    laplacian_power: int
    n_hidden: int
    binary: bool = False


TASKS = {
    "G50C": Task("g50c", 50, 136, 50, 5, 1000),
    "COIL20(B)": Task("coil20", 40, 360, 2, 1, 2000, binary=True),
    "COIL20": Task("coil20", 40, 360, 2, 1, 2000),
    "USPST(B)": Task("uspst", 50, 498, 10, 2, 2000, binary=True),
    "USPST": Task("uspst", 50, 498, 10, 2, 2000),
}


def methods(task: Task, decades: np.ndarray = DECADES) -> dict[str, tuple[Any, dict]]:
    """Each method with its grid. Add a line here to put your own in every table."""
    graph = {"n_neighbors": task.n_neighbors, "laplacian_power": task.laplacian_power, "weighting": "binary"}
    hidden = {"n_hidden": task.n_hidden, "standardize": False}
    # On pixels, zeros in M would mean little. On COIL20's 1,024, proving the optimum would take many minutes.
    metric = jaxssl.RS3ML(penalty="trace", max_steps=160)
    both = {"lam": decades, "C": decades}
    return {
        "SVM": (SVC(), {"C": [0.1, 1, 10, 100]}),
        "ELM": (jaxssl.ELMClassifier(**hidden), {"C": decades}),
        "TSVM": (jaxssl.TSVM(standardize=False), {"C": [0.1, 1, 10]}),
        "LapRLS": (jaxssl.LapRLS(standardize=False, **graph), both),
        "LapSVM": (jaxssl.LapSVM(standardize=False, **graph), both),
        "SS-ELM": (jaxssl.SSELMClassifier(**hidden, **graph), both),
        "SS-ELM on RS3ML": (jaxssl.SSELMClassifier(**hidden, **graph, metric=metric), both),
        "LDS": (jaxssl.LDS(standardize=False), {}),
        "Poisson": (jaxssl.Poisson(standardize=False), {}),
    }


def load(name: str) -> tuple[np.ndarray, np.ndarray, jaxssl.Splits]:
    task = TASKS[name]
    X, y = jaxssl.datasets.load(task.data)
    splits = cross_validation(y, task.n_labeled, task.n_test)
    return X, (2 * y > y.max()).astype(int) if task.binary else y, splits


def tuned(
    candidates: dict[str, tuple[Any, dict]], X: np.ndarray, y: np.ndarray, splits: jaxssl.Splits
) -> xr.Dataset:
    results = {name: jaxssl.sweep(model, X, y, splits, grid) for name, (model, grid) in candidates.items()}
    return stack({name: by_validation(result) for name, result in results.items()}, "method")


def classification(report: Report) -> None:
    errors, grids = {}, {}
    for name, (X, y, splits) in report.datasets(TASKS, load):
        results = {
            method: jaxssl.sweep(model, X, y, splits, grid)
            for method, (model, grid) in (methods(TASKS[name]) | wrappers.CLASSIFIERS).items()
        }
        errors[name] = stack({method: by_validation(result) for method, result in results.items()}, "method")
        grids[name] = results["SS-ELM"]
    if not errors:
        return
    table = stack(errors, "dataset")
    report.raw("errors", table)
    report.raw("sselm-grid", stack(grids, "dataset"))
    for rows in ("test", "unlabeled", "validation"):
        report.table(
            rows, mean_and_spread(table[f"{rows}_error"]), f"Error (%) on the {rows} rows: mean (sd)."
        )
    report.table(
        "paired",
        paired_intervals(table["test_error"], "SS-ELM"),
        "Test error less SS-ELM's, with 95% intervals.",
    )

    figure, ax = plt.subplots(figsize=(12, 4), layout="constrained")
    plots.method_comparison(percent(table), "dataset", ax=ax)
    report.figure("errors", figure)
    shown = [name for name in grids if not TASKS[name].binary]
    figure, axes = plt.subplots(
        1,
        len(shown),
        figsize=(4.2 * len(shown), 3.6),
        layout="constrained",
        squeeze=False,
        gridspec_kw={"wspace": 0.1},
    )
    for name, ax in zip(shown, axes[0], strict=True):
        plots.grid_heatmap(percent(grids[name]), ax=ax).set_title(f"SS-ELM on {name}")
        ax.tick_params("x", rotation=45)
    report.figure("grid", figure)


def curves(report: Report, X: np.ndarray, y: np.ndarray) -> None:
    """Vary the number of labeled and of unlabeled rows of USPST, with one set of held-out rows."""
    task, random = TASKS["USPST"], np.random.default_rng(0)
    test, validation, pool = np.split(random.permutation(len(y)), np.cumsum([task.n_test, task.n_labeled]))
    candidates = {name: methods(task, DECADES[::2])[name] for name in ("ELM", "LapRLS", "SS-ELM")}

    def errors(training: np.ndarray, labeled: list[np.ndarray]) -> xr.Dataset:
        rows = np.concatenate([training, validation, test])
        return tuned(
            candidates, X[rows], y[rows], as_splits([(part, validation, test) for part in labeled], rows)
        )

    sizes = [10, 20, 30, 50, 70, 100]
    orders = [in_turn(random, pool, y) for _ in range(CURVE_DRAWS)]
    together = errors(pool, [order[:size] for size in sizes for order in orders]).drop_vars("split")
    by_labeled = together.coarsen(split=CURVE_DRAWS).construct(split=("labeled_rows", "draw"))
    # Drawn from the smallest pool, the same labeled sets serve every number of unlabeled rows.
    counts = [150, 400, 800, len(pool) - task.n_labeled]
    draws = [
        in_turn(random, pool[: task.n_labeled + counts[0]], y)[: task.n_labeled] for _ in range(CURVE_DRAWS)
    ]
    by_unlabeled = {count: errors(pool[: task.n_labeled + count], draws) for count in counts}

    results = {
        "labeled_rows": by_labeled.assign_coords(labeled_rows=sizes),
        "unlabeled_rows": stack(by_unlabeled, "unlabeled_rows"),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for (x, result), ax, title in zip(results.items(), axes, ["USPST", "USPST, 50 labels"], strict=True):
        report.raw(x, result)
        plots.learning_curve(percent(result), x, ax=ax).set_title(title)
    report.figure("curves", figure)


def regression(report: Report) -> None:
    X, y = jaxssl.datasets.load("diabetes")
    candidates = {
        "mean of the labels": (DummyRegressor(), {}),
        "ridge": (Ridge(), {"alpha": DECADES}),
        "ELM": (jaxssl.ELMRegressor(), {"C": DECADES}),
        "SS-ELM": (jaxssl.SSELMRegressor(), {"lam": DECADES, "C": DECADES}),
    }
    errors = tuned(
        candidates | wrappers.REGRESSORS, X, y, cross_validation(np.zeros(len(y)), 50, len(y) // FOLDS)
    )
    report.raw("regression", errors)
    table = mean_and_spread(errors.to_dataarray("rows"), columns="rows", scale=1).rename(
        columns=lambda name: name.removesuffix("_error")
    )
    table["test, less SS-ELM's"] = paired_intervals(
        errors["test_error"].expand_dims("dataset"), "SS-ELM", scale=1
    )
    report.table("regression", table.fillna(""), "RMSE on the diabetes set with 50 labels: mean (sd).")


def percent(errors: xr.Dataset) -> xr.DataArray:
    return (100 * errors["test_error"]).rename("test error (%)")


def main() -> None:
    # With the paper's two neighbors, COIL20's graph has parts without a label.
    warnings.filterwarnings("ignore", category=jaxssl.UnreachedRowsWarning)
    report = Report("sselm")
    classification(report)
    for _, (X, y) in report.datasets(["uspst"]):
        curves(report, X, y)
    regression(report)
    report.finish()


if __name__ == "__main__":
    main()
