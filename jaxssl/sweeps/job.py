"""A sweep's checked inputs."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from jaxssl.estimators.base import Estimator
from jaxssl.estimators.coding import Targets, read_targets, require_two_classes
from jaxssl.estimators.inputs import check_graph, require_same_order, rows_or_edges
from jaxssl.estimators.settings import checked_settings
from jaxssl.estimators.tags import is_tag_matrix
from jaxssl.sweeps.axes import listed
from jaxssl.sweeps.scores import Score
from jaxssl.sweeps.scoring import Task
from jaxssl.sweeps.splits import Splits, row_copies


@dataclasses.dataclass(frozen=True)
class Job:
    estimator: Any
    X: Any
    """As the user gave it."""
    targets: Targets
    splits: Splits
    axes: dict[str, list]
    graph: Any
    scores: tuple[Score, ...] = ()
    return_predictions: bool = False

    @property
    def task(self) -> Task:
        if is_regressor(self.estimator):
            return "regression"
        return "classification" if is_classifier(self.estimator) else "embedding"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.splits), *map(len, self.axes.values())

    @property
    def needs_probabilities(self) -> bool:
        return any(score.needs_probabilities for score in self.scores)

    @property
    def parts(self) -> tuple[str, ...]:
        """The sets of `scored` rows that are not empty in every split."""
        return tuple(name for name, masks in self.scored.items() if masks.any())

    @functools.cached_property
    def scored(self) -> dict[str, np.ndarray]:
        """The rows on which each error is taken, splits × rows. A copy of a labeled row is not held out."""
        splits, known = self.splits, self.targets.labeled
        masks = {"unlabeled": splits.unlabeled & known} | dict.fromkeys(
            ["validation", "test"], np.zeros_like(splits.labeled)
        )
        if held_out := {
            name: mask for name, mask in vars(splits).items() if name in masks and mask is not None
        }:
            # Nodes with equal features differ in their edges.
            as_nodes = self.graph is not None and splits.transductive
            copies = np.arange(len(known)) if as_nodes else row_copies(self.X)
            seen = np.array([np.isin(copies, copies[labeled]) for labeled in splits.labeled])
            masks |= {name: mask & known & ~seen for name, mask in held_out.items()}
        return masks

    def graph_of(self, rows: np.ndarray) -> Any:
        return self.graph[rows][:, rows]


def checked_job(estimator: Any, X: Any, y: Any, splits: Splits, grid: Mapping[str, Any], graph: Any) -> Job:
    require_same_order(X, y=y, graph=graph)
    estimator = clone(estimator)
    axes = listed(grid)
    if unknown := sorted(set(axes) - set(estimator.get_params())):
        raise ValueError(
            f"The grid names {unknown[0]!r}, which is not a setting of {type(estimator).__name__}. "
            f"Its settings are {', '.join(estimator.get_params())}."
            + " Give it a metric first, as with metric=RS3ML()."
            * unknown[0].startswith("metric__")
        )
    if isinstance(estimator, Estimator):  # draws a seed of None once, so that the result can record it
        estimator.set_params(**checked_settings(estimator))
    if graph is not None and not has_fit_parameter(estimator, "graph"):
        raise ValueError(f"{type(estimator).__name__} takes no graph.")
    X = rows_or_edges(X, graph) if isinstance(estimator, Estimator) else X
    X = X.tocsr() if hasattr(X, "tocsr") else X
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if not is_regressor(estimator) and is_tag_matrix(y):
        raise ValueError("A sweep takes one class for each row. For several tags, sweep each column of y.")
    targets = read_targets(y, n_rows, regression=is_regressor(estimator))
    if targets.classes is not None:
        require_two_classes(targets.classes)
    if not isinstance(splits, Splits):
        raise TypeError(
            f"splits must be a Splits, such as few_label_splits returns; got {type(splits).__name__}."
        )
    if splits.labeled.shape[1] != n_rows:
        raise ValueError(f"The splits cover {splits.labeled.shape[1]} rows, but X has {n_rows}.")
    if (unknown_labels := np.argwhere(splits.labeled & ~targets.labeled)).size:
        split, row = unknown_labels[0]
        raise ValueError(
            f"Split {split} labels row {row}, but y holds no label for that row. "
            "If -1 is a class, pass np.ma.array(y)."
        )
    if not splits.labeled.any(1).all():
        raise ValueError(f"Split {splits.labeled.any(1).argmin()} has no labeled row.")
    settle(estimator, axes, targets, splits.labeled)
    return Job(estimator, X, targets, splits, axes, None if graph is None else check_graph(graph, n_rows))


def settle(estimator: Any, axes: dict[str, list], targets: Targets, masks: np.ndarray) -> None:
    """Make every choice that would otherwise vary among the splits, also inside a pipeline."""
    parts = {"": estimator} | {f"{name}__": part for name, part in estimator.get_params().items()}
    for prefix, part in parts.items():
        for name, value in part.get_params(deep=False).items() if isinstance(part, Estimator) else ():
            part.set_params(**{name: part._settled(name, value, targets, masks)})
            if prefix + name in axes:
                axes[prefix + name] = [
                    part._settled(name, each, targets, masks) for each in axes[prefix + name]
                ]
