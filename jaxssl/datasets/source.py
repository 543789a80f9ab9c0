"""What every source of data returns, or raises."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    """A data set in its maker's own types and class codes."""

    X: Any
    y: np.ndarray
    feature_names: Sequence[str] | None = None


class DatasetUnavailableError(OSError):
    """The data set is known, but its files can't be had here. The message says what to do."""
