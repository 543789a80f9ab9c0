"""The axes of a grid: from what users write, and to the coordinates of a result."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxssl.core.grid import Along

DEVICE_AXIS = "cells"
CHUNK_BUDGET = 2**26
"""The default working memory of one chunk of cells, in bytes. On a CPU, larger chunks are no faster."""


def listed(grid: Mapping[str, Any]) -> dict[str, list]:
    axes = {}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
            raise ValueError(f"The grid's {name!r} must be a list of values; got {values!r}.")
        axes[name] = list(np.asarray(values) if hasattr(values, "__array__") else values)
        if not axes[name]:
            raise ValueError(f"The grid's {name!r} has no values.")
    return axes


def along(axis: str, values: list) -> Along:
    """Numbers and arrays of one shape are stacked, so that they can be vmapped; anything else is looped."""
    numeric = all(
        isinstance(value, numbers.Real | np.ndarray) and not isinstance(value, bool) for value in values
    )
    return Along(axis, np.array(values) if numeric and len(set(map(np.shape, values))) == 1 else values)


def coordinate(values: list) -> np.ndarray:
    """Label an axis by its numbers or strings, arrays by their position, and anything else by its text."""
    if all(isinstance(value, numbers.Real | np.bool_) for value in values):
        return np.array(values)
    if any(isinstance(value, np.ndarray) for value in values):
        return np.arange(len(values))
    return np.array([str(value) for value in values])
