"""Any pure function over named axes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxssl.estimators.resources import require_memory
from jaxssl.numerics.compiled import keyword_only
from jaxssl.sweeps.axes import Along, along, coordinate, listed
from jaxssl.sweeps.checkpoints import Cells
from jaxssl.sweeps.grid import CHUNK_BUDGET, grids


def grid_map(
    function: Callable,
    grid: Mapping[str, Any],
    *,
    memory_budget: int = CHUNK_BUDGET,
    progress: bool = True,
    **fixed: Any,
) -> Any:
    """Evaluate a pure JAX function on every combination of `grid`, in the caller's precision.

    Each call inside the function runs once for each distinct value of the axes that it depends on.

    Args:
        function: Its positional parameters are vmapped, in chunks, and shared among devices. Its keyword-only
            ones are static, and looped: use them for text and for numbers that change shapes.
        grid: Lists of values, by the name of their parameter. Arrays, random keys and pytrees are labeled by
            their position.
        memory_budget: The working memory of a chunk, in bytes.
        progress: Whether work that lasts over two seconds shows a bar.
        **fixed: The function's other arguments.

    Returns:
        A DataArray if the function returns an array, and a Dataset for a dict or a NamedTuple of arrays. Any
        other pytree, such as a tuple or a model, comes back with a DataArray in place of each array.

    >>> from jaxssl import grid_map
    >>> def power(x, *, exponent):
    ...     return x**exponent
    >>> grid_map(power, {"x": [1.0, 2.0, 3.0], "exponent": [2, 3]}).sel(exponent=3).values
    array([ 1.,  8., 27.], dtype=float32)
    """
    axes, static = listed(grid), keyword_only(function)
    inspect.signature(function).bind(**axes, **fixed)
    values = fixed | {
        name: (Along if name in static else along)(name, points) for name, points in axes.items()
    }
    arrays = {name: value for name, value in values.items() if name not in static}
    statics = {"the function": function} | {name: values[name] for name in static if name in values}
    with jax.set_mesh(None), Cells(tuple(map(len, axes.values())), progress=progress) as cells:
        for each in grids(_call, arrays, statics, memory_budget=memory_budget):
            require_memory(each.peak_bytes, "This grid", "Lower memory_budget, or the size of one cell.")
            for block in each.blocks():
                leaves, structure = jax.tree.flatten_with_path(each.evaluate("value", block, list(axes)))
                named = {
                    jax.tree_util.keystr(path, simple=True, separator="_") or "value": leaf
                    for path, leaf in leaves
                }
                cells.store([block[name] for name in axes], named)

    def labels(name: str, points: list) -> Any:
        arrays = name not in static and not all(np.isscalar(point) or point is None for point in points)
        return np.arange(len(points)) if arrays else coordinate(name, points)

    dataset = xr.Dataset(
        {
            name: ([*axes, *(f"{name}_{i}" for i in range(array.ndim - len(axes)))], array)
            for name, array in cells.arrays.items()
        },
        {name: labels(name, points) for name, points in axes.items()},
    )
    result = jax.tree.unflatten(structure, [dataset[name] for name in cells.arrays])
    has_names = isinstance(result, dict) or hasattr(result, "_fields")
    return dataset if has_names and all(len(path) == 1 for path, _ in leaves) else result


def _call(arrays: dict[str, Any], **statics: Any) -> dict[str, Any]:
    return {"value": statics.pop("the function")(**arrays, **statics)}
