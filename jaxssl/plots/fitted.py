"""Plots of what a fit has learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import scipy.sparse
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from jaxssl.plots.style import LINES, MARKERS, axes_or_new, styles


def learned_metric(
    M: ArrayLike, feature_names: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a Mahalanobis matrix. Exact zeros are gray, so that they differ from small entries.

    Args:
        M: The matrix, d×d.
        feature_names: The name of each column.
        ax: The axes to draw on. By default they are those of a new figure.

    >>> learned_metric([[2.0, 0.0], [0.0, 1.0]], ["height", "weight"]).get_yticklabels()[1].get_text()
    'weight'
    """
    M = np.asarray(M, float)
    ax = axes_or_new(ax)
    largest = np.abs(M).max() or 1.0
    colors = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.75")
    image = ax.imshow(np.ma.masked_equal(M, 0), cmap=colors, vmin=-largest, vmax=largest)
    ax.figure.colorbar(image, ax=ax, label="entry of M (gray: zero)")
    if feature_names is not None:
        ax.set_xticks(range(len(M)), feature_names, rotation=90, fontsize="small", parse_math=False)
        ax.set_yticks(range(len(M)), feature_names, fontsize="small", parse_math=False)
    ax.set(xlabel="feature", ylabel="feature")
    return ax


def embedding(
    points: ArrayLike,
    classes: ArrayLike | None = None,
    *,
    graph: Any = None,
    labeled: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the first two columns of `points`, marked by `classes`, over the edges of `graph`.

    Args:
        points: The rows' coordinates.
        classes: The class of each row.
        graph: An affinity matrix, sparse or dense.
        labeled: True on the rows to draw large.
        ax: The axes to draw on. By default they are those of a new figure.

    >>> embedding([[0, 0], [1, 1], [2, 0]], ["a", "a", "b"], graph=np.eye(3, k=1)).get_xlabel()
    'component 1'
    """
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] < 2:
        raise ValueError(f"An embedding needs two columns or more, but the shape is {points.shape}.")
    points = points[:, :2]
    ax = axes_or_new(ax)
    if graph is not None:
        W = scipy.sparse.csr_array(graph)
        edges = np.column_stack(scipy.sparse.triu(W + W.T, k=1).nonzero())
        ax.add_collection(LineCollection(list(points[edges]), colors="0.7", linewidths=0.4, zorder=0))
    codes, names = pd.factorize(
        np.zeros(len(points)) if classes is None else np.asarray(classes), sort=True, use_na_sentinel=False
    )
    x, y = points.T
    large = np.zeros(len(points), bool) if labeled is None else np.asarray(labeled, bool)
    for (code, name), (color, marker) in zip(enumerate(names), styles(MARKERS), strict=False):
        rows, big = codes == code, (codes == code) & large
        ax.scatter(x[rows], y[rows], s=14, color=color, marker=marker, linewidths=0, label=str(name))
        ax.scatter(x[big], y[big], s=110, color=color, marker=marker, edgecolors="black", zorder=3)
    if classes is not None:
        ax.legend(title="class", ncols=-(-len(names) // 10), fontsize="small")
    ax.set(xlabel="component 1", ylabel="component 2")
    return ax


def convergence(
    history: ArrayLike | Mapping[str, ArrayLike], *, optimum: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the objective at each step, of one run or several named ones; with `optimum`, the excess.

    Args:
        history: The objective at each step, or a dict of such runs by name.
        optimum: The least value. With it, the excess is drawn on a log scale.
        ax: The axes to draw on. By default they are those of a new figure.

    >>> convergence([3.0, 2.0, 1.5], optimum=1.0).get_yscale()
    'log'
    """
    ax = axes_or_new(ax)
    runs = history if isinstance(history, Mapping) else {"": history}
    for (name, values), (color, line) in zip(runs.items(), styles(LINES), strict=False):
        ax.plot(np.asarray(values, float) - (optimum or 0), color=color, linestyle=line, label=name)
    ax.set(xlabel="step", ylabel="objective")
    if optimum is not None:
        ax.set_yscale("log", nonpositive="mask")
        ax.set_ylabel("objective − optimum")
    if isinstance(history, Mapping):
        ax.legend(frameon=False)
    return ax
