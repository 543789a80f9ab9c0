"""A method as named stages, and their grouping into compiled programs.

A stage is a pure function whose parameters say what it depends on. Positional ones name data, other stages
or numeric settings, which are traced and can be vmapped. Keyword-only ones name settings that change shapes
or code. A parameter that nothing supplies keeps its default.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple


class Stage(NamedTuple):
    """A stage's function, with anything that a bare function can't say."""

    function: Callable
    renamed: tuple[tuple[str, str], ...] = ()
    """Pairs of a parameter and the name that it reads, where the two differ."""
    host: Callable | None = None
    """Code outside JAX that runs in place of `function`, which then only gives the result's shapes."""


Stages = Mapping[str, Callable | Stage]


def reading(function: Callable, **sources: str) -> Stage:
    """Use `function` as a stage whose parameters read other names: `reading(scale, X="queries")`."""
    return Stage(function, tuple(sources.items()))


def as_stage(stage: Callable | Stage) -> Stage:
    return stage if isinstance(stage, Stage) else Stage(stage)


@dataclasses.dataclass(frozen=True)
class Method:
    """A recipe that estimators fit and `sweep` sweeps.

    Its stages may read `X`, `labels`, `largest_class`, the estimator's settings and each other.
    """

    stages: Stages
    """"model" gives a NamedTuple of arrays with a `status`. "fitted", if present, gives `apply(model, X)`."""
    apply: Callable
    """`apply(model, X)` gives scores or an embedding; it may take keyword-only settings."""
    sweep_stages: Stages = dataclasses.field(default_factory=dict)
    """A faster way to sweep: "outputs" for the rows `queries`, "status", and perhaps "left_out"."""
    sparse: bool = False
    """Whether `X` may be a `SparseMatrix`. Otherwise sparse input is made dense."""
    one_by_one: bool = False
    """Whether a device takes one cell at a time. Under vmap, a loop would wait for its slowest cell."""


class Call(NamedTuple):
    """A stage with its parameters resolved, as pairs of a parameter and the name that it reads."""

    name: str
    stage: Stage
    arrays: tuple[tuple[str, str], ...]
    statics: tuple[tuple[str, str], ...]


class Program(NamedTuple):
    """Consecutive stages that vary along the same axes, and so are compiled as one."""

    calls: tuple[Call, ...]
    arrays: tuple[str, ...]
    statics: tuple[str, ...]
    results: tuple[str, ...]
    axes: frozenset[str]

    @property
    def on_host(self) -> bool:
        return self.calls[0].stage.host is not None

    def run(self, arrays: Mapping[str, Any], statics: tuple, *, on_host: bool = False) -> dict[str, Any]:
        known = {**arrays, **dict(zip(self.statics, statics, strict=True))}
        for name, stage, *sources in self.calls:
            function = stage.host if on_host and stage.host else stage.function
            known[name] = function(**{parameter: known[source] for parameter, source in sum(sources, ())})
        return {name: known[name] for name in self.results}


def plan(
    stages: Stages, given: Mapping[str, frozenset[str]], wanted: Collection[str], *, fuse: bool = True
) -> list[Program]:
    """Order the stages that `wanted` needs, and with `fuse` join those that can be compiled as one.

    `given` maps each name that has a value to the axes along which it varies.
    """
    axes, calls = dict(given), []

    def visit(name: str) -> None:
        if name not in axes:
            call = resolve(name, as_stage(stages[name]), {*given, *stages} - {name})
            sources = [source for _, source in call.arrays + call.statics]
            for source in sources:
                visit(source)
            axes[name] = frozenset().union(*(axes[source] for source in sources))
            calls.append(call)

    for name in wanted:
        visit(name)

    if not fuse:
        return [_program([call], calls, wanted, axes[call.name]) for call in calls]

    groups: dict[tuple, list[Call]] = {}
    depth = dict.fromkeys(given, 0)  # how many changes between compiled and host code come before a stage
    for call in calls:
        on_host = call.stage.host is not None
        after = max((depth[source] for _, source in call.arrays), default=0)
        depth[call.name] = after + (after % 2 != on_host)
        groups.setdefault((depth[call.name], len(axes[call.name]), axes[call.name]), []).append(call)
    ordered = sorted(groups, key=lambda key: key[:2])
    return [_program(groups[key], calls, wanted, key[2]) for key in ordered]


def resolve(name: str, stage: Stage, available: Collection[str]) -> Call:
    arrays: list[tuple[str, str]] = []
    statics: list[tuple[str, str]] = []
    for parameter in _parameters(stage.function):
        source = dict(stage.renamed).get(parameter.name, parameter.name)
        if source in available:
            (statics if parameter.kind is parameter.KEYWORD_ONLY else arrays).append((parameter.name, source))
        elif parameter.default is parameter.empty:
            raise TypeError(f"The stage {name!r} reads {source!r}, which is no stage, setting or data.")
    return Call(name, stage, tuple(arrays), tuple(statics))


@functools.lru_cache(maxsize=1024)
def _parameters(function: Callable) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(function).parameters.values())


def _program(group: list[Call], calls: list[Call], wanted: Collection[str], axes: frozenset[str]) -> Program:
    made = [call.name for call in group]
    read_outside = {source for call in calls if call.name not in made for _, source in call.arrays}
    return Program(
        tuple(group),
        tuple(sorted({source for call in group for _, source in call.arrays} - set(made))),
        tuple(sorted({source for call in group for _, source in call.statics})),
        tuple(name for name in made if name in wanted or name in read_outside),
        axes,
    )
