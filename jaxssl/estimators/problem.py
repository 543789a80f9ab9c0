"""What a fit and a sweep both add to a method's stages: labels, neighbor search and the labels' reach."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse.csgraph

from jaxssl.core.stages import Method, Stage, Stages, as_stage, reading
from jaxssl.estimators.approximate import exact_search, is_approximate, search
from jaxssl.estimators.coding import Targets
from jaxssl.estimators.inputs import as_scipy, round_up
from jaxssl.features.labels import class_labels, real_labels
from jaxssl.methods.common import find_neighbors
from jaxssl.numerics.sparse import SparseMatrix


class UnreachedRowsWarning(UserWarning):
    """Some rows lie in parts of the graph that hold no label."""


def complete_stages(stages: Stages, X: Any, searches: Iterable[str], *, regression: bool) -> dict:
    """Add the shared stages to a method's own, for the rows `X` and these values of `neighbor_search`."""
    complete = {name: as_stage(stage) for name, stage in stages.items()}
    if any(is_approximate(X, choice) for choice in searches):
        for name, stage in complete.items():
            if stage.function is find_neighbors:
                complete[name] = Stage(exact_search, stage.renamed, host=search)
    labels = (
        reading(real_labels, Y="y", size="label_capacity")
        if regression
        else reading(class_labels, size="label_capacity")
    )
    return {"labels": labels, **complete}


def label_values(targets: Targets, masks: np.ndarray, least_capacity: int = 0) -> dict[str, Any]:
    """What the "labels" stage reads, but for the mask: sizes that serve each of `masks`."""
    counts = masks.sum(1)
    by_design = len(counts) > 1 and counts.min() == counts.max()  # then later splits will have as many too
    capacity = min(
        max(int(counts[0]) if by_design else round_up(counts.max()), least_capacity), masks.shape[1]
    )
    values = {"y": targets.values, "label_capacity": capacity}
    if targets.classes is None:
        return values
    largest = max(int(np.bincount(targets.values[mask]).max()) for mask in masks)
    return values | {
        "n_classes": len(targets.classes),
        "largest_class": largest if largest <= 8 else round_up(largest),
    }


def spreads_labels(method: Method) -> bool:
    """Whether the method labels its own rows along a graph, so that rows out of reach are worth a warning."""
    return "laplacian" in method.stages and "fitted" in method.stages


def graph_parts(graph: SparseMatrix) -> np.ndarray:
    """Number the connected parts of a graph."""
    # In a symmetric graph the strong components are the same, and SciPy finds them without a transpose.
    return scipy.sparse.csgraph.connected_components(as_scipy(graph), connection="strong")[1]


def count_unreached(parts: np.ndarray, labeled: np.ndarray) -> int:
    return int(np.isin(parts, parts[labeled], invert=True).sum())


def warn_unreached(count: int, where: str = "") -> None:
    if count:
        warnings.warn(
            f"{count} rows{where} lie in parts of the graph that no label can reach, so their outputs "
            "rest on the features alone. Label one row in each such part, or raise n_neighbors.",
            UnreachedRowsWarning,
            stacklevel=4,
        )
