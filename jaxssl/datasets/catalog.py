"""Every data set by name, in one form."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from jaxssl.datasets.book import BOOK, from_book
from jaxssl.datasets.bundled import balance, from_csv, from_sklearn
from jaxssl.datasets.downloads import REMOTES, fashion_mnist, from_download
from jaxssl.datasets.planetoid import GRAPHS, from_planetoid
from jaxssl.datasets.source import Source

_SOURCES: dict[str, Callable[[], Source]] = {
    **{name: partial(from_sklearn, name) for name in ("wine", "iris", "digits", "diabetes")},
    **{name: partial(from_csv, name) for name in ("dermatology", "glass")},
    "balance": balance,
    **{name: partial(from_download, name) for name in REMOTES},
    "fashion-mnist": fashion_mnist,
    **{name: partial(from_book, name) for name in BOOK},
    **{name: partial(from_planetoid, name) for name in GRAPHS},
}
_REGRESSION = ("diabetes",)
NAMES = tuple(_SOURCES)
UCI = ("wine", "iris", "dermatology", "glass", "balance")


def load(name: str) -> tuple[Any, np.ndarray]:
    """A data set's rows, in float64, and their classes, numbered from 0.

    "diabetes" has real targets, and the rows of "text", "cora" and "citeseer" are a SciPy CSR array. The
    few rows of "citeseer" that have no class are marked -1.
    Raises `DatasetUnavailableError` when a download fails or an extra is missing.

    Args:
        name: One of `NAMES`, in any case.

    >>> from jaxssl.datasets import load
    >>> load("iris")[0].shape
    (150, 4)
    """
    X, y, _ = _read(name)
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.ascontiguousarray(X, np.float64)
    if name.lower() in _REGRESSION:
        return X, y.astype(np.float64)
    if name.lower() in GRAPHS:
        return X, y.astype(int)
    return X, np.unique(y.ravel(), return_inverse=True)[1]


def feature_names(name: str) -> list[str]:
    """The names of a data set's columns; x0, x1, ... where its makers gave none.

    Args:
        name: One of `NAMES`, in any case.

    >>> feature_names("wine")[0]
    'alcohol'
    """
    X, _, names = _read(name)
    return [f"x{column}" for column in range(X.shape[1])] if names is None else list(names)


def _read(name: str) -> Source:
    if name.lower() not in _SOURCES:
        raise ValueError(f"There is no data set called {name!r}. Choose from: {', '.join(NAMES)}.")
    return _SOURCES[name.lower()]()
