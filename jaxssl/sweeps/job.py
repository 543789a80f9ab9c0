"""A sweep's checked inputs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets, read_targets, require_two_classes
from jaxssl.estimators.inputs import Table, check_graph, check_table
from jaxssl.estimators.settings import checked_settings
from jaxssl.sweeps.axes import listed
from jaxssl.sweeps.scoring import Task
from jaxssl.sweeps.splits import Splits


@dataclasses.dataclass(frozen=True)
class Job:
    estimator: Any
    X: Table
    targets: Targets
    splits: Splits
    axes: dict[str, list]
    graph: Any

    @property
    def task(self) -> Task:
        if is_regressor(self.estimator):
            return "regression"
        return "classification" if is_classifier(self.estimator) else "embedding"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.splits), *map(len, self.axes.values())

    def scored(self, splits: Any) -> dict[str, np.ndarray]:
        """The rows of these splits on which each error is taken: never those whose label isn't known."""
        masks = {name: getattr(self.splits, name) for name in ("unlabeled", "validation", "test")}
        nowhere = np.zeros_like(self.splits.labeled)
        return {
            name: (nowhere if mask is None else mask)[splits] & self.targets.labeled
            for name, mask in masks.items()
        }

    def graph_of(self, rows: np.ndarray) -> Any:
        return self.graph[rows][:, rows]


def checked_job(estimator: Any, X: Any, y: Any, splits: Splits, grid: Mapping[str, Any], graph: Any) -> Job:
    estimator, axes = clone(estimator), listed(grid)
    if unknown := sorted(set(axes) - set(estimator.get_params())):
        raise ValueError(
            f"The grid names {unknown[0]!r}, which is not a setting of {type(estimator).__name__}. "
            f"Its settings are {', '.join(estimator.get_params())}."
        )
    if isinstance(estimator, Estimator):  # draws a seed of None once, so that the result can record it
        estimator.set_params(**checked_settings(estimator))
    if graph is not None and not has_fit_parameter(estimator, "graph"):
        raise ValueError(f"{type(estimator).__name__} takes no graph.")
    X = check_table(X)
    targets = read_targets(y, X.shape[0], regression=is_regressor(estimator))
    if targets.classes is not None:
        require_two_classes(targets.classes)
    if not isinstance(splits, Splits):
        raise TypeError(
            f"splits must be a Splits, such as few_label_splits returns; got {type(splits).__name__}."
        )
    if splits.labeled.shape[1] != X.shape[0]:
        raise ValueError(f"The splits cover {splits.labeled.shape[1]} rows, but X has {X.shape[0]}.")
    if (unknown_labels := np.argwhere(splits.labeled & ~targets.labeled)).size:
        split, row = unknown_labels[0]
        raise ValueError(f"Split {split} labels row {row}, but y holds no label for that row.")
    if not splits.labeled.any(1).all():
        raise ValueError(f"Split {splits.labeled.any(1).argmin()} has no labeled row.")
    return Job(estimator, X, targets, splits, axes, None if graph is None else check_graph(graph, X.shape[0]))
