"""Plots of errors: the variables of a `sweep` result, or plain arrays."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxssl.plots.style import HATCHES, MARKERS, axes_or_new, readable, styles
from jaxssl.sweeps.splits import COUNTS

Errors = xr.DataArray | Mapping[str, ArrayLike]
"""An array with a dimension "method", or a mapping from each method's name to its errors."""


def grid_heatmap(
    errors: ArrayLike, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the mean error over the settings `x` and `y`, by default the last two dimensions besides "split".

    The other dimensions are averaged. A star marks the lowest cell; a cell with a failed fit is blank.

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
        row, column = np.unravel_index(np.nanargmin(mean), mean.shape)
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
    ax.legend(frameon=False)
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
    variance = ((draws - mean) ** 2).mean("draw")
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
