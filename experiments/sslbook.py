"""The benchmark of Chapelle, Schölkopf and Zien (2006), on its own splits with 10 and 100 labels."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import jaxssl
from experiments.report import Report, mean_and_spread, paired_intervals, stack
from jaxssl import datasets, plots

NAMES = dict(zip(datasets.BOOK, ["g241c", "g241d", "Digit1", "USPS", "COIL", "BCI", "Text"], strict=True))
LABELS = [10, 100]
DECADES = np.logspace(-6, 6, 7)

# The splits have no validation rows, so each method keeps its defaults, or is tuned by leave-one-out error.
METHODS = {
    "1-NN": (KNeighborsClassifier(1), {}),
    "SVM": (SVC(C=10), {}),
    "ELM": (jaxssl.ELMClassifier(standardize=False), {}),
    "TSVM": (jaxssl.TSVM(standardize=False), {}),
    "LapRLS": (jaxssl.LapRLS(standardize=False), {}),
    "LapSVM": (jaxssl.LapSVM(standardize=False), {}),
    "SS-ELM": (jaxssl.SSELMClassifier(standardize=False), {}),
    "SS-ELM, tuned": (jaxssl.SSELMClassifier(standardize=False), {"lam": DECADES, "C": DECADES}),
}


def tuned(result: xr.Dataset, at_defaults: np.ndarray) -> np.ndarray:
    """A split in which most classes have a single label can't be tuned, and keeps the defaults."""
    tunable, errors = result["loo_error"].notnull().any(["lam", "C"]).values, at_defaults.copy()
    errors[tunable] = jaxssl.select_best(result.isel(split=tunable))["unlabeled_error"]
    return errors


def errors(name: str, X: np.ndarray, y: np.ndarray) -> xr.DataArray:
    # Swept together, both numbers of labels share each graph and factorization.
    masks = np.stack([datasets.book_splits(name, n_labels) for n_labels in LABELS])
    results = {}
    for method, (model, grid) in METHODS.items():
        result = jaxssl.sweep(model, X, y, jaxssl.Splits(np.concatenate(masks)), grid)
        chosen = tuned(result, results["SS-ELM"].values.ravel()) if grid else result["unlabeled_error"].values
        results[method] = xr.DataArray(
            chosen.reshape(masks.shape[:2]), {"labels": LABELS}, ("labels", "split")
        )
    return stack(results, "method")


def main() -> None:
    warnings.filterwarnings("ignore", category=jaxssl.UnreachedRowsWarning)
    report = Report("sslbook")
    if results := {NAMES[name]: errors(name, *data) for name, data in report.datasets(NAMES)}:
        table = stack(results, "dataset").rename("unlabeled_error")
        report.raw("errors", table)
        figure, axes = plt.subplots(2, figsize=(10, 6), layout="constrained")
        for n, ax in zip(LABELS, axes, strict=True):
            part = table.sel(labels=n)
            report.table(
                f"labels-{n}", mean_and_spread(part, digits=2), f"Error (%) with {n} labels: mean (sd)."
            )
            caption = f"Error with {n} labels, less SS-ELM's, with 95% intervals."
            report.table(f"paired-{n}", paired_intervals(part, "SS-ELM"), caption)
            plots.method_comparison((100 * part).rename("error (%)"), "dataset", ax=ax).set_title(
                f"{n} labels"
            )
        report.figure("errors", figure)
    report.finish()


if __name__ == "__main__":
    main()
