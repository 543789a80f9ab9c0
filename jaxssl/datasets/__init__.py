"""Benchmark data sets: `load(name)` gives `(X, y)`.

>>> X, y = load("wine")
>>> X.shape, int(y.max()), feature_names("wine")[0]
((178, 13), 2, 'alcohol')
"""

from jaxssl.datasets.book import BOOK, book_splits
from jaxssl.datasets.catalog import NAMES, UCI, feature_names, load
from jaxssl.datasets.planetoid import GRAPHS, load_graph, standard_split
from jaxssl.datasets.source import DatasetUnavailableError

__all__ = [
    "BOOK",
    "GRAPHS",
    "NAMES",
    "UCI",
    "DatasetUnavailableError",
    "book_splits",
    "feature_names",
    "load",
    "load_graph",
    "standard_split",
]
