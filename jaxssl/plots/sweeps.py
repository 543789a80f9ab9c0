"""Plots of errors: the variables of a `sweep` result, or plain arrays."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxssl.plots.style import HATCHES, MARKERS, axes_or_new, readable, styles
from jaxssl.sweeps.scores import higher_is_better
from jaxssl.sweeps.splits import COUNTS

Errors = xr.DataArray | Mapping[str, ArrayLike]
"""An array with a dimension "method", or a mapping from each method's name to its errors."""
_MOST_COLUMNS = 4
_MOST_TICKS = 5
_SMALL_PRINT: Any = {"font.size": 8, "axes.titlesize": 9, "lines.markersize": 3.5, "lines.linewidth": 1.2}


def grid_heatmap(
    errors: ArrayLike, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the mean error over the settings `x` and `y`, by default the last two dimensions besides "split".

    The other dimensions are averaged. A star marks the best cell; a cell with a failed fit is blank.

    Args:
        errors: One variable of a sweep's result.
        x: The setting along the horizontal axis.
        y: The setting along the vertical axis.
        ax: The axes to draw on. By default they are those of a new figure.

    >>> grid = xr.DataArray([[0.3, 0.2], [0.1, 0.4]], {"lam": [0.1, 1], "C": [1, 10]}, name="test_error")
    >>> grid_heatmap(grid).get_xlabel()
    'C'
    """
    errors = xr.DataArray(errors)
    free = [str(dim) for dim in errors.dims if dim not in ("split", x, y)]
    if len(free) < [x, y].count(None):
        raise ValueError(f"A heat map needs two settings, but the dimensions are {errors.dims}.")
    x = x or free.pop()
    y = y or free.pop()
    mean = _draws(errors, y, x).mean("draw", skipna=False)
    ax = axes_or_new(ax)
    image = ax.imshow(mean, cmap="viridis", origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=_quantity(errors))
    if mean.notnull().any():
        row, column = np.unravel_index(np.nanargmin(-mean if higher_is_better(errors) else mean), mean.shape)
        ax.plot(column, row, "*", color="white", markeredgecolor="black", markersize=13)
    for axis, dim in ((ax.xaxis, x), (ax.yaxis, y)):
        ticks = range(0, mean.sizes[dim], -(-mean.sizes[dim] // 7))
        axis.set_ticks(ticks, [_tick(value) for value in mean[dim].values[ticks]])
        axis.set_label_text(readable(dim))
    return ax


def learning_curve(errors: Errors, x: str | ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each method's mean error against `x`, in a band of one standard deviation over the draws.

    A point with a failed fit is left out. Data sets are averaged; `errors.sel(dataset=...)` shows one.

    Args:
        errors: A dict from each method's name to its errors, or a DataArray with a "method" dimension, such
            as `collect_errors` returns.
        x: The name of a dimension or, for plain arrays, the values along their first axis. By default it is
            "per_class" or "n_labeled".
        ax: The axes to draw on. By default they are those of a new figure.

    >>> len(learning_curve({"ELM": [0.3, 0.2], "SS-ELM": [0.2, 0.1]}, [10, 100]).lines)
    2
    """
    ax = axes_or_new(ax)
    for (name, values), (color, marker) in zip(_by_method(errors).items(), styles(MARKERS), strict=False):
        x = next((dim for dim in COUNTS if dim in values.dims), None) if x is None else x
        if x is None or (isinstance(x, str) and x not in values.dims):
            raise ValueError(f"x must name one of the dimensions {values.dims}; got {x!r}.")
        dim = x if isinstance(x, str) else str(values.dims[0])
        if dim in COUNTS:
            values = values.sortby(dim)
            ax.set_xticks(values[dim].values)
        positions = np.asarray(values[dim] if isinstance(x, str) else x)
        mean, spread = _mean_and_spread(values, dim)
        ax.plot(positions, mean, color=color, marker=marker, label=name)
        ax.fill_between(positions, mean - spread, mean + spread, color=color, alpha=0.15, linewidth=0)
        ax.set(xlabel=readable(x) if isinstance(x, str) else "rows", ylabel=_quantity(values))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def method_comparison(errors: Errors, group: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a bar for each method's mean error, with a whisker of one standard deviation over the draws.

    A bar with a failed fit is left out. Data sets and counts of labels are averaged, unless they are `group`.

    Args:
        errors: A dict from each method's name to its errors, or a DataArray with a "method" dimension, such
            as `collect_errors` returns.
        group: A dimension, such as "dataset", with a cluster of bars for each of its values.
        ax: The axes to draw on. By default they are those of a new figure.

    >>> len(method_comparison({"ELM": [0.3, 0.2], "SS-ELM": [0.2, 0.1]}).patches)
    2
    """
    ax = axes_or_new(ax)
    methods = _by_method(errors)
    width = 0.8 / len(methods) if group else 0.7
    for i, ((name, values), (color, hatch)) in enumerate(zip(methods.items(), styles(HATCHES), strict=False)):
        if group:
            centers = np.arange(values.sizes[group])
            positions = centers + (i - (len(methods) - 1) / 2) * width
            ax.set_xticks(centers, [_tick(value) for value in values[group].values])
        else:
            positions = np.array([i], float)
        mean, spread = _mean_and_spread(values, *([group] if group else []))
        bars = ax.bar(positions, mean, width, color=color, hatch=hatch, edgecolor="black", linewidth=0.5)
        bars.set_label(name)
        ax.errorbar(positions, mean, spread, fmt="none", color="black", linewidth=0.8)
        ax.set(xlabel=readable(group or "method"), ylabel=_quantity(values))
    if group:
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        ax.set_xticks(range(len(methods)), list(methods))
    return ax


def panels(errors: xr.DataArray, *, width: float = 7.0, columns: int | None = None) -> Figure:
    """Draw a figure for a paper: a panel for each data set, in percent, above one legend.

    A panel holds the learning curves if there are several counts of labels, and otherwise the methods' bars.
    Values that are not shares, such as an RMSE, keep their unit.

    Args:
        errors: What `collect_errors` returned, for an error or any score.
        width: The figure's width in inches.
        columns: The most panels side by side. By default they go in even rows of up to four.

    >>> names = {"dataset": ["iris", "wine"], "method": ["ELM", "SVM"]}
    >>> errors = xr.DataArray([[0.3, 0.2], [0.1, 0.2]], names)
    >>> [panel.get_title() for panel in panels(errors).axes]
    ['iris', 'wine']
    """
    if not isinstance(errors, xr.DataArray):
        raise TypeError("panels takes the array that jaxssl.collect_errors(results) returns.")
    if settings := set(errors.dims) - {"dataset", "method", "split", "random_state", *COUNTS}:
        raise ValueError(
            f"A panel would average over {sorted(map(str, settings))}. Use collect_errors first."
        )
    percent = errors.attrs.get("is_share", bool(errors.min() >= 0 and errors.max() <= 1))
    quantity = _quantity(errors) + " (%)" * percent
    errors = errors if "dataset" in errors.dims else errors.expand_dims(dataset=[""])
    count = errors.sizes["dataset"]
    rows = math.ceil(count / (columns or _MOST_COLUMNS))
    columns = math.ceil(count / rows)
    has_curves = any(errors.sizes.get(name, 1) > 1 for name in COUNTS)
    with plt.rc_context(_SMALL_PRINT):
        figure = plt.figure(
            figsize=(width, rows * min(0.9 * width / columns + 0.3, 2.6) + 0.4), layout="constrained"
        )
        for i, name in enumerate(errors["dataset"].values):
            ax = figure.add_subplot(rows, columns, i + 1)
            values = errors.isel(dataset=i) * (100 if percent else 1)
            if has_curves:
                learning_curve(_swept_counts(values), ax=ax).get_legend().remove()  # type: ignore[union-attr]
                ax.set_xlabel("labels per class" if "per_class" in errors.dims else "labels")
                if len(ax.get_xticks()) > _MOST_TICKS:
                    ax.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS - 1, integer=True))
            else:
                method_comparison(values, ax=ax).set(xticks=[], xlabel="")
            ax.set(title=str(name), ylabel=quantity if i % columns == 0 else "")
        handles, names = ax.get_legend_handles_labels()
        fitting = int(width / (0.6 + 0.07 * max(map(len, names))))  # inches for a handle and for a letter
        legend_rows = math.ceil(len(names) / max(fitting, 1))
        figure.legend(
            handles,
            names,
            loc="outside lower center",
            ncols=math.ceil(len(names) / legend_rows),
            frameon=False,
        )
    return figure


def _swept_counts(errors: xr.DataArray) -> xr.DataArray:
    """Data sets may have different counts of labels. A count that one lacks would break its curves."""
    (dimension,) = (name for name in COUNTS if name in errors.dims)
    return errors.dropna(dimension, how="all")


def _by_method(errors: Errors) -> dict[str, xr.DataArray]:
    if not isinstance(errors, xr.DataArray):
        return {name: xr.DataArray(values) for name, values in errors.items()}
    if "method" not in errors.dims:
        return {_quantity(errors): errors}
    return {str(name): errors.sel({"method": name}) for name in errors["method"].values}


def _mean_and_spread(errors: xr.DataArray, *kept: str) -> tuple[np.ndarray, np.ndarray]:
    """Both over the draws. The spread leaves out how data sets, and counts of labels, differ."""
    conditions = [dim for dim in ("dataset", *COUNTS) if dim in errors.dims and dim not in kept]
    draws = _draws(errors, *kept, *conditions)
    # A mean over only the fits that succeeded would flatter the method.
    failed = _draws(errors.isnull() & errors.coords.get("swept", True), *kept, *conditions).any("draw")
    mean = draws.mean("draw").where(~failed)
    variance = ((draws - mean) ** 2).sum("draw", min_count=1) / (draws.count("draw") - 1).clip(1)
    return mean.mean(conditions, skipna=False).values, np.sqrt(variance.mean(conditions, skipna=False).values)


def _draws(errors: xr.DataArray, *kept: str) -> xr.DataArray:
    """Keep the dimensions `kept`, and flatten the others into a last one, "draw"."""
    ordered = errors.transpose(*kept, ...)
    values = ordered.values.reshape(*ordered.shape[: len(kept)], -1)
    return xr.DataArray(values, {dim: errors[dim].values for dim in kept}, dims=(*kept, "draw"))


def _quantity(errors: xr.DataArray) -> str:
    return readable(errors.name or "error")


def _tick(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
