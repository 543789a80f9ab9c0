"""Stages over a grid of named axes, in chunks, each stage once for each distinct value that it depends on."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jaxssl.core.launch import Batching, Cell, cell, launch, to_numpy
from jaxssl.core.stages import Program, Stages, plan
from jaxssl.numerics.memory import size_in_bytes

_CACHE_BYTES = 2**24
# A single fit on less than this is mostly compilation, which goes faster as one program for each stage.
_SMALL_INPUT = 2**24

Block = dict[str, range]
"""A chunk of the grid: the positions that it covers along each axis."""


class Along(NamedTuple):
    """A value that varies along an axis: a list, which is looped, or stacked arrays, which may be vmapped."""

    axis: str
    values: Any

    @property
    def size(self) -> int:
        return len(self.values if isinstance(self.values, list) else jax.tree.leaves(self.values)[0])

    def at(self, position: int | np.ndarray) -> Any:
        if isinstance(self.values, list):
            return self.values[position]
        picked = jax.tree.map(lambda stacked: stacked[position], self.values)
        # As Python numbers, single values suit static settings and share code with a single fit.
        return picked.item() if isinstance(picked, np.generic) else picked


class Grid:
    """The schedule for computing `wanted` from `values`, of which those that are `Along` an axis vary.

    Axes nest with the dearest outermost. Inner ones are vmapped first, for as long as each program's working
    memory fits in `memory_budget` bytes. Without axes, this is a single fit.

    >>> values = {"a": Along("a", np.array([1.0, 2.0])), "b": 10.0}
    >>> grid = Grid({"total": lambda a, b: a + b}, values, ["total"], memory_budget=2**20)
    >>> [grid.evaluate(block)["total"].tolist() for block in grid.blocks()]
    [[11.0, 12.0]]
    """

    def __init__(
        self,
        stages: Stages,
        values: Mapping[str, Any],
        wanted: Collection[str],
        *,
        memory_budget: int = 0,
        one_by_one: bool = False,
        mesh: Mesh | None = None,
    ) -> None:
        self._values, self._wanted, self._mesh, self._one_by_one = dict(values), wanted, mesh, one_by_one
        varying = {name: value for name, value in values.items() if isinstance(value, Along)}
        self.sizes = {value.axis: value.size for value in varying.values()}
        self._axes = {name: frozenset([varying[name].axis] if name in varying else []) for name in values}
        self._programs = plan(
            stages, self._axes, wanted, fuse=bool(varying) or size_in_bytes(values) > _SMALL_INPUT
        )
        self._maker = {name: i for i, program in enumerate(self._programs) for name in program.results}
        self._axes |= {name: self._programs[i].axes for name, i in self._maker.items()}
        self._looped = {value.axis for value in varying.values() if isinstance(value.values, list)}
        for program in self._programs:
            self._looped.update(
                *(self._axes[name] for name in program.statics), program.axes if program.on_host else ()
            )

        self._unmapped: dict[int, Cell] = {}
        self._kept, self._working = self._measure()
        self._order = sorted(self.sizes, key=self._dearness, reverse=True)
        self._mapped = [axis for axis in self._order if axis not in self._looped]
        self._shared = self._axis_for_devices()
        self._chunk = self._chunks(memory_budget)
        self._cache: list[dict[tuple, dict]] = [{} for _ in self._programs]

    @property
    def peak_bytes(self) -> int:
        """An estimate of the most memory in use at once: inputs, kept results and one program's work."""
        kept = working = 0
        for program, one_kept, one_working in zip(self._programs, self._kept, self._working, strict=True):
            outer = self._outer_axes(program)
            cells = math.prod(
                self._chunk[axis] if axis in outer else self.sizes[axis] for axis in program.axes
            )
            working = max(working, kept + one_working * math.prod(self._chunk[axis] for axis in program.axes))
            kept += one_kept * cells
        return size_in_bytes(self._values) + max(kept, working)

    def blocks(self) -> Iterator[Block]:
        def chunks(axis: str) -> list[range]:
            whole = range(self.sizes[axis])
            return [whole[start : start + self._chunk[axis]] for start in whole[:: self._chunk[axis]]]

        for ranges in itertools.product(*map(chunks, self._order)):
            yield dict(zip(self._order, ranges, strict=True))

    def evaluate(self, block: Block) -> dict[str, Any]:
        """Return the wanted results as NumPy arrays, led by one dimension for each axis of `sizes`."""

        def arrange(array: np.ndarray, axes: frozenset[str]) -> np.ndarray:
            present = [axis for axis in self._mapped if axis in axes]
            layout = present + [axis for axis in self.sizes if axis not in present]
            array = array[tuple(slice(len(block[axis])) if axis in present else None for axis in layout)]
            array = np.moveaxis(array, [layout.index(axis) for axis in self.sizes], range(len(layout)))
            return np.broadcast_to(
                array, (*(len(block[axis]) for axis in self.sizes), *array.shape[len(layout) :])
            )

        if jax.sharding.get_abstract_mesh().empty:
            for traced in self._unmapped.values():
                traced.compile()
        results = to_numpy({name: self._value(name, block) for name in self._wanted})
        if not self.sizes:
            return results
        return {
            name: jax.tree.map(lambda a, name=name: arrange(a, self._axes[name]), tree)
            for name, tree in results.items()
        }

    def _value(self, name: str, block: Block) -> Any:
        if name in self._maker:
            return self._results(self._maker[name], block)[name]
        value = self._values[name]
        if not isinstance(value, Along):
            return value
        positions = block[value.axis]
        if value.axis in self._looped:
            return value.at(positions.start)
        # A short last chunk repeats its last cell, so that every chunk has the same shape.
        return value.at(np.minimum(positions.start + np.arange(self._chunk[value.axis]), positions[-1]))

    def _results(self, i: int, block: Block) -> dict[str, Any]:
        program, cache = self._programs[i], self._cache[i]
        key = tuple(block[axis] for axis in self._order if axis in program.axes)
        if key not in cache:
            # The loops never come back to an earlier position of the outermost axes.
            outer = len(self._outer_axes(program))
            if cache and next(iter(cache))[:outer] != key[:outer]:
                cache.clear()
            mapped = [axis for axis in self._mapped if axis in program.axes]
            levels = tuple(
                frozenset(name for name in program.arrays if axis in self._axes[name]) for axis in mapped
            )
            shared = (self._mesh, mapped.index(self._shared)) if self._shared in mapped else ()
            statics = tuple(self._value(name, block) for name in program.statics)
            arrays = {name: self._value(name, block) for name in program.arrays}
            cache[key] = launch(program, statics, Batching(levels, self._in_turn(i, mapped), *shared), arrays)
        return cache[key]

    def _in_turn(self, i: int, mapped: list[str]) -> int:
        """On a CPU, vmap stops paying once its arrays outgrow the cache, and a loop reuses their memory."""
        if self._one_by_one:  # even with one lane, vmap makes loops select and products slower
            return len(mapped)
        if jax.default_backend() != "cpu":
            return 0
        lanes = np.cumprod([self._chunk[axis] for axis in reversed(mapped)])
        return int((self._working[i] * lanes[1:] > _CACHE_BYTES).sum())

    def _outer_axes(self, program: Program) -> list[str]:
        return list(itertools.takewhile(program.axes.__contains__, self._order))

    def _measure(self) -> tuple[list[int], list[int]]:
        """The bytes of each program's results and of its work for one cell, at the worst looped settings."""
        kept, working = [0] * len(self._programs), [0] * len(self._programs)
        for positions in itertools.product(*(range(self.sizes[axis]) for axis in self._looped)):
            position = dict(zip(self._looped, positions, strict=True))
            known = {
                name: value.at(position.get(value.axis, 0)) if isinstance(value, Along) else value
                for name, value in self._values.items()
            }
            for i, program in enumerate(self._programs):
                statics = tuple(known[name] for name in program.statics)
                traced = cell(program, statics, {name: known[name] for name in program.arrays})
                known |= traced.shapes
                kept[i], working[i] = (
                    max(kept[i], size_in_bytes(traced.shapes)),
                    max(working[i], traced.peak_bytes),
                )
                if not program.axes and not program.on_host:
                    self._unmapped[i] = traced
        return kept, working

    def _dearness(self, axis: str) -> int:
        return sum(
            kept for kept, program in zip(self._kept, self._programs, strict=True) if axis in program.axes
        )

    def _axis_for_devices(self) -> str | None:
        """The outermost vmapped axis that is long enough for all devices, else the longest."""
        if self._mesh is None or not self._mapped:
            return None
        devices = self._mesh.size
        return max(self._mapped, key=lambda axis: min(self.sizes[axis], devices))

    def _chunks(self, memory_budget: int) -> dict[str, int]:
        chunk = dict.fromkeys(self.sizes, 1)
        for axis in reversed(self._mapped):
            most = 1 if self._one_by_one else math.inf
            for program, working in zip(self._programs, self._working, strict=True):
                if axis in program.axes:
                    most = min(
                        most, memory_budget / max(working * math.prod(chunk[a] for a in program.axes), 1)
                    )
            devices = self._mesh.size if self._mesh is not None and axis == self._shared else 1
            per_device = math.ceil(self.sizes[axis] / devices)
            chunk[axis] = math.ceil(per_device / math.ceil(per_device / max(int(min(most, per_device)), 1)))
        if self._mesh is not None and self._shared is not None:
            chunk[self._shared] *= self._mesh.size
        return chunk
