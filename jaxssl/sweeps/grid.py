"""A function over a grid, in chunks, with each of its steps run once for each value that it depends on.

Nested vmap shares work in this way too, but only within one chunk. So the function is traced for one cell,
and its calls are grouped into steps by the axes that their inputs vary along. A step's results are kept for
as long as later chunks need them.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxssl.estimators.resources import all_devices, to_numpy
from jaxssl.numerics.internals import Jaxpr, Literal, eval_jaxpr
from jaxssl.numerics.memory import size_in_bytes
from jaxssl.numerics.programs import Program, prepare
from jaxssl.numerics.steps import Step, plan
from jaxssl.sweeps.axes import Along

CHUNK_BUDGET = 2**26
"""The default working memory of one chunk of cells, in bytes. On a CPU, larger chunks are no faster."""
_CACHE_BYTES = 2**24
# The counts of splits and seeds change from sweep to sweep. Their chunks don't, and so share compiled code.
_REPEATS, _REPEAT_CHUNKS = ("split", "random_state"), (1, 2, 5, 10, 30)

Block = dict[str, range]
"""A chunk of the grid: the positions that it covers along each axis."""


def grids(function: Callable, arrays: Any, statics: Mapping[str, Any], **options: Any) -> Iterator["Grid"]:
    """Trace `function(arrays, **statics)` for each combination of the values that are `Along` a list."""
    varying = [each for each in (*jax.tree.leaves(arrays), *statics.values()) if isinstance(each, Along)]
    looped = {each.axis: len(each.values) for each in varying if isinstance(each.values, list)}
    for positions in itertools.product(*map(range, looped.values())):
        at = dict(zip(looped, positions, strict=True))

        def pick(value: Any, at: dict[str, int] = at) -> Any:
            return value.values[at[value.axis]] if isinstance(value, Along) and value.axis in at else value

        picked = tuple((name, pick(value)) for name, value in statics.items())
        yield Grid(function, jax.tree.map(pick, arrays), picked, at, **options)


class Grid:
    """The schedule of a function that returns a dict, over the axes of those `arrays` that are `Along` one.

    The axis whose results take the most memory is the outermost loop, so that they are computed only once.
    Inner axes are vmapped first, for as long as each step's work fits in `memory_budget` bytes. The axes in
    `one_by_one` are never vmapped, since under vmap a loop would wait for its slowest cell.
    """

    def __init__(
        self,
        function: Callable,
        arrays: Any,
        statics: tuple,
        at: dict[str, int],
        memory_budget: int,
        one_by_one: Collection[str] = (),
    ) -> None:
        leaves, self._at, self._one_by_one = jax.tree.leaves(arrays), at, set(one_by_one)
        self.sizes = {leaf.axis: len(leaf.values) for leaf in leaves if isinstance(leaf, Along)}
        first_cell = jax.tree.map(lambda a: a.values[0] if isinstance(a, Along) else a, arrays)
        self._steps, self._axes, constants, inputs, self._outputs = plan(
            function, first_cell, statics, (getattr(leaf, "axis", None) for leaf in leaves)
        )
        self._inputs = constants | dict(zip(inputs, leaves, strict=True))
        self._maker = {result: step for step in self._steps for result in step.results}
        self._order = sorted(
            self.sizes, key=lambda axis: -sum(step.kept for step in self._steps if axis in step.axes)
        )
        self._mesh = all_devices("cells") if self.sizes else None
        # The devices divide the outermost axis that is long enough for all of them, or else the longest.
        self._shared = self._mesh and max(
            self._order, key=lambda axis: min(self.sizes[axis], jax.device_count())
        )
        self._chunk = self._chunks(memory_budget)
        self._cache: dict[Step, dict[tuple, dict]] = {step: {} for step in self._steps}
        self._programs: dict[Step, Program] = {}

    @property
    def peak_bytes(self) -> int:
        """An estimate of the most memory in use at once: inputs, kept results and one step's work."""
        kept = working = 0
        for step in self._steps:
            working = max(working, kept + step.working * math.prod(self._chunk[axis] for axis in step.axes))
            outer = self._outer_axes(step)
            kept += step.kept * math.prod(
                (self._chunk if axis in outer else self.sizes)[axis] for axis in step.axes
            )
        return size_in_bytes(list(self._inputs.values())) + max(kept, working)

    def axes_of(self, name: str) -> set[str]:
        """The vmapped axes that this result depends on."""
        return {axis for result in jax.tree.leaves(self._outputs[name]) for axis in self._varying(result)}

    def blocks(self) -> Iterator[Block]:
        starts = (range(0, self.sizes[axis], self._chunk[axis]) for axis in self._order)
        for corner in itertools.product(*starts):
            block = {
                axis: range(self.sizes[axis])[i : i + self._chunk[axis]]
                for axis, i in zip(self._order, corner, strict=True)
            }
            for step in self._steps:
                if step.jaxpr.effects:
                    self._results(step, block)
            yield block | {axis: range(i, i + 1) for axis, i in self._at.items()}
        for results in self._cache.values():
            results.clear()

    def evaluate(self, name: str, block: Block, layout: list[str]) -> Any:
        """Return a result as NumPy arrays, led by one dimension for each axis of `layout`."""

        def arrange(result: Any) -> np.ndarray:
            array, present = to_numpy(self._value(result, block)), self._varying(result)
            order = present + [axis for axis in layout if axis not in present]
            array = array[(*(slice(len(block[axis])) if axis in present else None for axis in order), ...)]
            array = np.moveaxis(array, [order.index(axis) for axis in layout], range(len(layout)))
            return np.broadcast_to(array, (*(len(block[axis]) for axis in layout), *result.aval.shape))

        return jax.tree.map(arrange, self._outputs[name])

    def _value(self, variable: Any, block: Block) -> Any:
        if isinstance(variable, Literal):
            return np.asarray(variable.val)
        if variable in self._maker:
            return self._results(self._maker[variable], block)[variable]
        if not isinstance(value := self._inputs[variable], Along):
            return value
        # A short last chunk repeats its last cell, so that every chunk has the same shape.
        positions = block[value.axis]
        return value.values[np.minimum(positions.start + np.arange(self._chunk[value.axis]), positions[-1])]

    def _results(self, step: Step, block: Block) -> dict:
        cache, key = self._cache[step], tuple(block[axis] for axis in self._order if axis in step.axes)
        if key not in cache:
            outer = len(self._outer_axes(step))  # the loops never come back to an earlier position of these
            if cache and next(iter(cache))[:outer] != key[:outer]:
                cache.clear()
            inputs = [self._value(each, block) for each in step.jaxpr.invars]
            if step not in self._programs:
                self._programs[step] = self._program(step, inputs)
            results = self._programs[step](inputs)
            cache[key] = dict(zip(step.results, results, strict=True))
        return cache[key]

    def _program(self, step: Step, inputs: list) -> Program:
        mapped = [axis for axis in self._order if axis in step.axes]
        # On a CPU, vmap stops paying once its arrays outgrow the cache, and a loop reuses their memory.
        lanes = np.cumprod([self._chunk[axis] for axis in reversed(mapped)])
        in_turn = int((step.working * lanes[1:] > _CACHE_BYTES).sum()) * (jax.default_backend() == "cpu")
        batching = {
            "jaxpr": step.jaxpr,
            "levels": tuple(tuple(axis in self._axes[each] for each in step.jaxpr.invars) for axis in mapped),
            "in_turn": len(mapped) if step.axes <= self._one_by_one else in_turn,
            "shared": (self._mesh, mapped.index(self._shared)) if self._shared in mapped else None,
        }
        runs = math.prod(-(-self.sizes[axis] // self._chunk[axis]) for axis in mapped)
        return prepare(_run, (inputs,), {}, batching, runs=runs)

    def _varying(self, variable: Any) -> list[str]:
        return (
            []
            if isinstance(variable, Literal)
            else [axis for axis in self._order if axis in self._axes[variable]]
        )

    def _outer_axes(self, step: Step) -> list[str]:
        return list(itertools.takewhile(step.axes.__contains__, self._order))

    def _chunks(self, memory_budget: int) -> dict[str, int]:
        chunk = dict.fromkeys(self.sizes, 1)
        for axis in reversed(self._order):
            needs = [
                step.working * math.prod(chunk[each] for each in step.axes)
                for step in self._steps
                if axis in step.axes
            ]
            most = 1 if axis in self._one_by_one else max(memory_budget // max([*needs, 1]), 1)
            per_device = math.ceil(self.sizes[axis] / (jax.device_count() if axis == self._shared else 1))
            chunk[axis] = math.ceil(per_device / math.ceil(per_device / most))
            if axis in _REPEATS:
                fitting = [
                    size for size in _REPEAT_CHUNKS if size <= most and -per_device % size <= per_device / 4
                ]
                chunk[axis] = max(fitting)
            if any(step.jaxpr.effects for step in self._steps):  # a repeated cell would print twice
                chunk[axis] = math.gcd(per_device, chunk[axis])
        return {
            axis: size * (jax.device_count() if axis == self._shared else 1) for axis, size in chunk.items()
        }


def _run(arrays: list, *, jaxpr: Jaxpr, levels: tuple, in_turn: int, shared: tuple[Mesh, int] | None) -> list:
    """Map a step over `levels`, each of which says which inputs have it. The first `in_turn` are loops."""
    function: Callable = functools.partial(eval_jaxpr, jaxpr, [])
    for depth, varying in reversed(list(enumerate(levels))):
        if depth < in_turn:
            function = functools.partial(_in_turn, function, varying)
        else:
            function = jax.vmap(function, [0 if each else None for each in varying])
    if shared is None:
        return function(*arrays)
    mesh, level = shared

    def divided(varying: tuple[bool, ...]) -> PartitionSpec:
        return (
            PartitionSpec(*[None] * sum(varying[:level]), mesh.axis_names[0])
            if varying[level]
            else PartitionSpec()
        )

    in_specs, out_specs = tuple(map(divided, zip(*levels, strict=True))), divided((True,) * len(levels))
    return jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)(
        *arrays
    )


def _in_turn(function: Callable, varying: tuple[bool, ...], *arrays: Any) -> list:
    mapped = {i: array for i, array in enumerate(arrays) if varying[i]}
    return jax.lax.map(lambda cell: function(*(cell.get(i, array) for i, array in enumerate(arrays))), mapped)
