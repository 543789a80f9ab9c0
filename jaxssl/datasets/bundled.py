"""Data sets that need no network."""

import itertools
from importlib.resources import files

import numpy as np

from jaxssl.datasets.source import Source


def from_sklearn(name: str) -> Source:
    """One of the small sets inside scikit-learn."""
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    return Source(bunch.data, bunch.target, bunch.feature_names)


def from_csv(name: str) -> Source:
    """A UCI table in this package's data folder, with the class in its last column."""
    header, *rows = (files(__package__) / "data" / f"{name}.csv").read_text(encoding="utf-8").splitlines()
    table = np.loadtxt(rows, delimiter=",")
    return Source(table[:, :-1], table[:, -1], header.split(",")[:-1])


def balance() -> Source:
    """Siegler's Balance Scale, from its rule: the scale is level, tips left or tips right."""
    X = np.array(list(itertools.product(range(1, 6), repeat=4)))
    left, right = X[:, 0] * X[:, 1], X[:, 2] * X[:, 3]
    y = np.select([left == right, left > right], [0, 1], default=2)
    return Source(X, y, ["left_weight", "left_distance", "right_weight", "right_distance"])
