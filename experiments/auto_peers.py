"""The rivals of `AutoClassifier` and `AutoRegressor`, untuned. They run in the peers' environment."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

_BOOSTING = {"iterations": 200, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def errors(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> Callable[[], dict[str, list[float]]]:
    """Each rival's error on the unlabeled rows of each of the `masks`."""
    import graphlearning
    from catboost import CatBoostClassifier

    warnings.simplefilter("ignore", ConvergenceWarning)  # they keep their default numbers of steps
    threadpool_limits(1)  # NumPy's and SciPy's pools would fight, and slow self-training many times over
    # graphlearning's own search is approximate; the exact one can only help it.
    distances, indices = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    W = graphlearning.weightmatrix.knn(None, 10, knn_data=(indices, distances + 1e-9))

    def supervised(model: Any, mask: np.ndarray) -> np.ndarray:
        return model.fit(X[mask], y[mask]).predict(X).ravel()

    def semi_supervised(model: Any, mask: np.ndarray) -> np.ndarray:
        model.fit(X, np.where(mask, y, -1))
        return model.transduction_ if isinstance(model, LabelSpreading) else model.predict(X)

    def on_graph(model: Callable, mask: np.ndarray, **settings: str) -> np.ndarray:
        classes, codes = np.unique(y[mask], return_inverse=True)  # a random draw may miss a class
        return classes[model(W, **settings).fit_predict(np.flatnonzero(mask), codes)]

    rivals = {
        "1-NN": functools.partial(supervised, KNeighborsClassifier(1)),
        "logistic": functools.partial(supervised, LogisticRegression()),
        "SVM": functools.partial(supervised, SVC(C=10)),
        "random forest": functools.partial(supervised, RandomForestClassifier(random_state=0)),
        "extra trees": functools.partial(supervised, ExtraTreesClassifier(random_state=0)),
        # It grows a tree for each class, and takes minutes where there are many of those and of the columns.
        "CatBoost": functools.partial(supervised, CatBoostClassifier(**_BOOSTING))
        if X.shape[1] * y.max() < 1000
        else None,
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
        name: [np.mean(label(mask) != y, where=~mask) if label else np.nan for mask in masks]
        for name, label in rivals.items()
    }


def regression_errors(
    X: np.ndarray, y: np.ndarray, masks: np.ndarray
) -> Callable[[], dict[str, list[float]]]:
    from catboost import CatBoostRegressor

    warnings.simplefilter("ignore", ConvergenceWarning)
    kernel = 1.0 * kernels.Matern(X.shape[1] ** 0.5) + kernels.WhiteKernel(0.1)
    rivals = {
        "ridge": RidgeCV(np.logspace(-3, 3, 13)),
        "Gaussian process": GaussianProcessRegressor(kernel, normalize_y=True),
        "random forest": RandomForestRegressor(random_state=0),
        "extra trees": ExtraTreesRegressor(random_state=0),
        "CatBoost": CatBoostRegressor(**_BOOSTING),
    }
    return lambda: {
        name: [relative_error(model.fit(X[mask], y[mask]).predict(X), y, mask) for mask in masks]
        for name, model in rivals.items()
    }


def relative_error(predicted: np.ndarray, y: np.ndarray, labeled: np.ndarray) -> float:
    return np.sqrt(np.mean((predicted - y) ** 2, where=~labeled)) / y.std()
