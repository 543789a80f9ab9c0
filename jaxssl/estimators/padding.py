"""Padding a user's table to standard sizes, so that tables of about one size share compiled code."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import Table, as_rows
from jaxssl.features.labels import Labels, class_capacity, class_labels, real_labels
from jaxssl.numerics.sizes import MOST_PADDED_ROWS, round_up, standard_rows
from jaxssl.numerics.sparse import SparseMatrix


class Padding(NamedTuple):
    """The number of a table's real rows, and the shape that it is given."""

    n_real: int
    n_rows: int
    n_columns: int
    masked: bool = False

    @classmethod
    def of(cls, shape: tuple[int, int], *, rows: bool, columns: bool) -> "Padding":
        n, d = shape
        if not rows or n > MOST_PADDED_ROWS:
            return cls(n, n, d)
        width = round_up(d, per_doubling=1 if d <= 128 else 4, least_step=16)
        return cls(n, standard_rows(n), width if columns else d, True)

    @property
    def mask(self) -> np.ndarray | None:
        return np.arange(self.n_rows) < self.n_real if self.masked else None

    def table(self, X: Table, *, keep_sparse: bool) -> Any:
        rows, more = as_rows(X, keep_sparse=keep_sparse), self.n_rows - X.shape[0]
        if isinstance(rows, SparseMatrix):
            pointers: Any = np.pad(rows.pointers, (0, more), "edge")
            return dataclasses.replace(rows, pointers=pointers, n_columns=self.n_columns)
        if rows.shape == (self.n_rows, self.n_columns):
            return rows
        return np.pad(rows, ((0, more), (0, self.n_columns - X.shape[1])))

    def graph(self, W: Any) -> SparseMatrix | None:
        return None if W is None else self._replace(n_columns=self.n_rows).table(W, keep_sparse=True)

    def values(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """Pad an array that has one entry for each row along `axis`."""
        more = self.n_rows - values.shape[axis]
        return np.pad(values, [(0, more * (each == axis)) for each in range(values.ndim)])


class LabelSizes(NamedTuple):
    """The static sizes of `Labels`."""

    size: int
    n_classes: int | None = None
    largest_class: int | None = None

    @classmethod
    def of(
        cls, targets: Targets, masks: np.ndarray, estimator: Any = None, *, exact: bool = False
    ) -> "LabelSizes":
        """Sizes that serve each of `masks`. If `exact`, equal counts are not padded, as suits a sweep."""
        counts = masks.sum(1)
        least = getattr(estimator, "least_label_capacity", 0)
        size = max(round_up(counts.max(), per_doubling=2), least)
        size = int(counts[0]) if exact and len(counts) > 1 and counts.min() == counts.max() else size
        if targets.classes is None:
            return cls(size)
        n_classes, largest = len(targets.classes), None
        if getattr(estimator, "pads_columns", False):
            n_classes = round_up(n_classes, per_doubling=2, least_step=4)
        if getattr(estimator, "takes_triplets", False):
            largest = class_capacity(max(np.bincount(targets.values[mask]).max() for mask in masks))
        return cls(size, n_classes, largest)

    def labels(self, y: Any, labeled: Any, sample_weight: Any = None) -> Labels:
        size = min(self.size, len(y))
        if self.n_classes is None:
            return real_labels(y, labeled, sample_weight, size=size)
        labels = class_labels(y, labeled, sample_weight, n_classes=self.n_classes, size=size)
        return labels._replace(largest_class=self.largest_class)
