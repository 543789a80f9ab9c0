"""The rivals of `AutoClassifier`, untuned. They run in the peers' environment, which has no jaxssl."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits


def errors(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> Callable[[], dict[str, list[float]]]:
    """Each rival's error on the unlabeled rows of each of the `masks`."""
    import graphlearning

    warnings.simplefilter("ignore", ConvergenceWarning)  # they keep their default numbers of steps
    threadpool_limits(1)  # NumPy's and SciPy's pools would fight, and slow self-training many times over
    # graphlearning's own search is approximate; the exact one can only help it.
    distances, indices = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    W = graphlearning.weightmatrix.knn(None, 10, knn_data=(indices, distances))

    def supervised(model: Any, mask: np.ndarray) -> np.ndarray:
        return model.fit(X[mask], y[mask]).predict(X)

    def semi_supervised(model: Any, mask: np.ndarray) -> np.ndarray:
        model.fit(X, np.where(mask, y, -1))
        return model.transduction_ if isinstance(model, LabelSpreading) else model.predict(X)

    def on_graph(model: Callable, mask: np.ndarray, **settings: str) -> np.ndarray:
        return model(W, **settings).fit_predict(np.flatnonzero(mask), y[mask])

    rivals = {
        "1-NN": functools.partial(supervised, KNeighborsClassifier(1)),
        "logistic": functools.partial(supervised, LogisticRegression()),
        "SVM": functools.partial(supervised, SVC(C=10)),
        "random forest": functools.partial(supervised, RandomForestClassifier(random_state=0)),
        "extra trees": functools.partial(supervised, ExtraTreesClassifier(random_state=0)),
        "self-training": functools.partial(semi_supervised, SelfTrainingClassifier(LogisticRegression())),
        "label spreading": functools.partial(
            semi_supervised, LabelSpreading("knn", n_neighbors=10, alpha=0.9)
        ),
        "Laplace": functools.partial(on_graph, graphlearning.ssl.laplace),
        "WNLL": functools.partial(on_graph, graphlearning.ssl.laplace, reweighting="wnll"),
        # The default solver diverges, for a minute each time, where the graph falls into parts.
        "Poisson": functools.partial(on_graph, graphlearning.ssl.poisson, solver="gradient_descent"),
    }
    return lambda: {
        name: [np.mean(label(mask) != y, where=~mask) for mask in masks] for name, label in rivals.items()
    }
