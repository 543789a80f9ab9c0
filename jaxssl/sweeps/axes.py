"""The axes of a grid: from what users write, and to the coordinates of a result."""

import dataclasses
import json
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr


@dataclasses.dataclass(frozen=True, eq=False)
class Along:
    """A value that varies along an axis: a list, which is looped, or an array, which is vmapped."""

    axis: str
    values: Any


@dataclasses.dataclass(frozen=True, eq=False)
class _Spelled:
    """A value that can't be a coordinate, such as a dict or an estimator. It is selected by its text."""

    value: Any

    def __repr__(self) -> str:
        return str(self.value)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def listed(grid: Mapping[str, Any]) -> dict[str, list]:
    if not isinstance(grid, Mapping):
        raise TypeError(
            f"The grid must be one dict from each setting to its values; got a {type(grid).__name__}. The "
            "result is an array over all their combinations, so sweep each grid of a list apart."
        )
    axes = {}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
            raise ValueError(f"The grid's {name!r} must be a list of values; got {values!r}.")
        axes[name] = list(
            np.asarray(values) if hasattr(values, "__array__") and not _is_key(values) else values
        )
        if not axes[name]:
            raise ValueError(f"The grid's {name!r} has no values.")
    return axes


def along(axis: str, values: list) -> Any:
    """Stack numbers, arrays or pytrees of one shape, so that they can be vmapped. Anything else is looped."""
    leaves, structures = zip(*map(jax.tree.flatten, values), strict=True)
    numeric = all(
        isinstance(leaf, numbers.Real | np.ndarray | jax.Array) and not isinstance(leaf, bool)
        for each in leaves
        for leaf in each
    )
    if (
        not (numeric and leaves[0])
        or len({(tree, *map(np.shape, each)) for tree, each in zip(structures, leaves, strict=True)}) > 1
    ):
        return Along(axis, values)
    return jax.tree.map(
        lambda *each: Along(axis, jnp.stack(each) if _is_key(each[0]) else np.array(each)), *values
    )


def coordinate(name: str, values: list) -> xr.Variable:
    """Label an axis by its values, so that `as_given` can tell what they were."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = set(map(type, values))
    if kinds == {int, float}:  # to some estimators 1 and 1.0 are different settings
        return xr.Variable(
            name, np.array(values), {"integers": json.dumps([each for each in values if type(each) is int])}
        )
    if len(kinds) == 1 and kinds <= {int, float, bool, str}:
        return xr.Variable(name, np.array(values))
    return xr.Variable(name, np.fromiter(map(_label, values), object))


def as_given(point: xr.DataArray) -> Any:
    value = point.item()
    if isinstance(value, _Spelled):
        return value.value
    return int(value) if value in json.loads(point.attrs.get("integers", "[]")) else value


def _label(value: Any) -> Any:
    return value if value is None or isinstance(value, numbers.Real | str) else _Spelled(value)


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
