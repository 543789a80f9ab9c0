"""Clustering accuracy of US-ELM, beside k-means and spectral clustering."""

import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale

import jaxssl
from experiments.report import Report, mean_and_spread, paired_intervals, stack
from jaxssl import plots

NAMES = {"iris": "Iris", "wine": "Wine", "coil20": "COIL20", "uspst": "USPST", "orl": "ORL"}
SEEDS = 5
AUTHORS = {
    "n_neighbors": 5,
    "weighting": "binary",
    "normalize_laplacian": False,
    "n_hidden": 2000,
    "lam": 0.1,
}


def methods(k: int, seed: int) -> dict[str, Any]:
    """Each method is told the number of clusters, and nothing is tuned: there are no labels to tune on."""
    shared = {"n_clusters": k, "random_state": seed}
    return {
        "k-means": KMeans(n_init=10, **shared),
        "spectral": SpectralClustering(affinity="nearest_neighbors", **shared),
        "US-ELM": jaxssl.USELM(standardize=False, **shared),
        "US-ELM, authors' Iris setting": jaxssl.USELM(standardize=False, n_components=k, **AUTHORS, **shared),
    }


def accuracy(y: np.ndarray, clusters: np.ndarray) -> float:
    """The share of rows in the right cluster, under the best one-to-one match of clusters to classes."""
    counts = contingency_matrix(y, clusters)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(y)


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Wine's columns differ in their units, so every method gets them standardized."""
    X, y = jaxssl.datasets.load(name)
    return scale(X) if name == "wine" else X, y


def draw_embeddings(report: Report) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    for name, ax in zip(("iris", "wine"), axes, strict=True):
        X, y = load(name)
        model = methods(3, 0)["US-ELM"].fit(X)
        graph = kneighbors_graph(X, model.n_neighbors)
        plots.embedding(model.embedding_, y, graph=graph, ax=ax).set_title(f"US-ELM on {NAMES[name]}")
    report.figure("embedding", figure)


def main() -> None:
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    report, results = Report("uselm"), {}
    for name, (X, y) in report.datasets(NAMES, load):
        runs = [methods(y.max() + 1, seed) for seed in range(SEEDS)]
        scores = [[accuracy(y, model.fit_predict(X)) for model in run.values()] for run in runs]
        results[NAMES[name]] = xr.DataArray(scores, {"split": range(SEEDS), "method": list(runs[0])})
    table = stack(results, "dataset").rename("accuracy")
    report.raw("accuracy", table.rename(split="seed"))
    report.table(
        "accuracy", mean_and_spread(table), f"Clustering accuracy (%): mean (sd) over {SEEDS} seeds."
    )
    report.table("paired", paired_intervals(table, "US-ELM"), "Accuracy less US-ELM's, with 95% intervals.")
    figure, ax = plt.subplots(figsize=(9, 3.4), layout="constrained")
    plots.method_comparison((100 * table).rename("clustering accuracy (%)"), "dataset", ax=ax)
    report.figure("accuracy", figure)
    draw_embeddings(report)
    report.finish()


if __name__ == "__main__":
    main()
