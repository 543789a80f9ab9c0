"""Node classification on Cora and Citeseer, with the standard 20 labels for each class and no validation."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import jaxssl
from experiments import wrappers
from experiments.report import Report
from jaxssl import datasets

SEEDS = range(10)


def label_propagation(y: np.ndarray, labeled: np.ndarray, graph: Any) -> np.ndarray:
    """Zhou et al. (2004): the labels themselves are the features that spread."""
    Y = np.eye(y.max() + 1)[y] * labeled[:, None]
    return np.asarray(jaxssl.propagate(Y, jaxssl.SparseMatrix.from_scipy(graph), steps=100)).argmax(1)


def tri_training_labels(X: Any, partial: np.ndarray) -> np.ndarray:
    dense = X.toarray()
    return wrappers.tri_training().fit(dense, partial).predict(dense)


def errors(name: str, X: Any, y: np.ndarray) -> dict[str, list[float]]:
    graph, split = datasets.load_graph(name), datasets.standard_split(name)
    labeled, test = split.labeled[0], split.test[0]

    def labels(model: Any, X: Any = X) -> np.ndarray:
        return model.fit(X, np.where(labeled, y, -1), graph=graph).transduction_

    found = {
        "label propagation": [label_propagation(y, labeled, graph)],
        "Poisson": [labels(jaxssl.Poisson())],
        "AutoClassifier, graph alone": [labels(jaxssl.AutoClassifier(), None)],
        "tri-training, features alone": [tri_training_labels(X, np.where(labeled, y, -1))],
        "GCN, graph alone": [labels(jaxssl.GCN(random_state=seed), None) for seed in SEEDS],
        "GAT": [labels(jaxssl.GAT(random_state=seed)) for seed in SEEDS],
        "GCN": [labels(jaxssl.GCN(random_state=seed)) for seed in SEEDS],
        "SS-ELM": [labels(jaxssl.SSELMClassifier(random_state=seed)) for seed in SEEDS],
        "AutoClassifier": [labels(jaxssl.AutoClassifier())],
    }
    return {method: [100 * np.mean(each != y, where=test) for each in runs] for method, runs in found.items()}


def cell(errors: list[float]) -> str:
    return f"{np.mean(errors):.1f}" + (f" ({np.std(errors, ddof=1):.1f})" if len(errors) > 1 else "")


def main() -> None:
    warnings.filterwarnings("ignore", category=jaxssl.UnreachedRowsWarning)
    report = Report("graphs")
    if results := {name: errors(name, *data) for name, data in report.datasets(datasets.GRAPHS)}:
        caption = f"Error (%) on the test nodes; for the random methods, mean (sd) over {len(SEEDS)} seeds."
        report.table("errors", pd.DataFrame(results).map(cell).rename_axis("method"), caption)
    report.finish()


if __name__ == "__main__":
    main()
