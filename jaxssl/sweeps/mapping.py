"""Any pure function over named axes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr

from jaxssl.core.grid import Grid
from jaxssl.core.stages import reading
from jaxssl.estimators.resources import all_devices, require_memory
from jaxssl.sweeps.axes import CHUNK_BUDGET, DEVICE_AXIS, along, coordinate, listed
from jaxssl.sweeps.checkpoints import Cells


def grid_map(
    function: Callable,
    grid: Mapping[str, Any],
    *,
    memory_budget: int = CHUNK_BUDGET,
    progress: bool = True,
    **fixed: Any,
) -> xr.DataArray | xr.Dataset:
    """Evaluate a pure JAX function on every combination of `grid`, whose keys are its parameters.

    Axes of numbers or arrays are vmapped, in chunks of about `memory_budget` bytes, and shared among devices.
    Keyword-only parameters are static, and looped: use them for text and for numbers that change shapes.
    `fixed` gives the other parameters. A function that returns an array gives a DataArray; a dict or a
    NamedTuple of arrays, a Dataset. The precision is the caller's: use `jax.enable_x64()` for float64.

    >>> def power(x, *, exponent):
    ...     return x**exponent
    >>> grid_map(power, {"x": [1.0, 2.0, 3.0], "exponent": [2, 3]}).sel(exponent=3).values
    array([ 1.,  8., 27.], dtype=float32)
    """
    axes = listed(grid)
    inspect.signature(function).bind(**axes, **fixed)
    values = fixed | {name: along(name, points) for name, points in axes.items()}
    stages = {"the function": reading(function)}
    schedule = Grid(stages, values, stages, memory_budget=memory_budget, mesh=all_devices(DEVICE_AXIS))
    require_memory(schedule.peak_bytes, "This grid", "Lower memory_budget, or the size of one cell.")

    with Cells(tuple(schedule.sizes.values()), progress=progress) as cells:
        for block in schedule.blocks():
            (result,) = schedule.evaluate(block).values()
            result = result._asdict() if hasattr(result, "_asdict") else result
            cells.store(
                [block[name] for name in axes], result if isinstance(result, dict) else {"value": result}
            )

    variables = {
        name: ([*axes, *(f"{name}_{i}" for i in range(array.ndim - len(axes)))], array)
        for name, array in cells.arrays.items()
    }
    dataset = xr.Dataset(variables, {name: coordinate(points) for name, points in axes.items()})
    return dataset if isinstance(result, dict) else dataset["value"]
