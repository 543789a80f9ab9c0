"""A traced function, cut into steps by which of its inputs each call depends on.

A sweep runs each step once for each value that it depends on. A warm start keeps the results of the step
that needs no labels.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax

from jaxssl.numerics.internals import Jaxpr, JaxprEqn, Literal, Var, eval_jaxpr, part_of
from jaxssl.numerics.memory import peak_bytes, size_in_bytes


class Step(NamedTuple):
    """All calls that vary along the same axes, with the bytes of their results and of their work."""

    jaxpr: Jaxpr
    axes: frozenset[str]
    results: tuple[Var, ...]
    kept: int
    working: int


class Plan(NamedTuple):
    """A function's steps, in an order that they can run in."""

    steps: list[Step]
    axes: dict[Var, frozenset[str]]
    """The axes that each variable varies along."""
    constants: dict[Var, Any]
    inputs: list[Var]
    """One for each leaf of the arrays."""
    outputs: Any
    """The function's result, with a variable or a literal in place of each array."""


def plan(function: Callable, arrays: Any, statics: tuple, axes: Iterable[str | None]) -> Plan:
    """Trace `function(arrays, **dict(statics))`. `axes` names the axis, if any, of each leaf of `arrays`."""
    traced = _trace(function, statics, arrays)
    return _plan(traced.jaxpr, traced.out_tree, tuple(axes))


def run_step(arrays: list, *, jaxpr: Jaxpr) -> list:
    return eval_jaxpr(jaxpr, [], *arrays)


_trace = jax.jit(
    lambda function, statics, arrays: function(arrays, **dict(statics)), static_argnums=(0, 1)
).trace


@functools.lru_cache(maxsize=64)
def _plan(jaxpr: Jaxpr, structure: Any, input_axes: tuple[str | None, ...]) -> Plan:
    constants = dict(zip(jaxpr.constvars, jaxpr.consts, strict=True))
    axes = dict.fromkeys(constants, frozenset[str]())
    axes |= {
        each: frozenset([axis] if axis else []) for each, axis in zip(jaxpr.invars, input_axes, strict=True)
    }
    groups: dict[frozenset[str], list[JaxprEqn]] = {}
    for call in _needed_calls(jaxpr):
        varying = frozenset[str]().union(*(axes[each] for each in _variables(call.invars)))
        axes |= dict.fromkeys(call.outvars, varying)
        groups.setdefault(varying, []).append(call)

    reads = {varying: _read_from_outside(calls) for varying, calls in groups.items()}
    read_elsewhere = set(_variables(jaxpr.outvars)).union(*reads.values())
    steps = []
    for varying in sorted(groups, key=len):
        results = [each for call in groups[varying] for each in call.outvars if each in read_elsewhere]
        part = part_of(jaxpr, reads[varying], groups[varying], results)
        kept = size_in_bytes([each.aval for each in results])
        steps.append(Step(part, varying, tuple(results), kept, peak_bytes(part)))
    return Plan(steps, axes, constants, jaxpr.invars, jax.tree.unflatten(structure, jaxpr.outvars))


def _needed_calls(jaxpr: Jaxpr) -> list[JaxprEqn]:
    """The calls that lead to a result or to an effect, such as printing."""
    needed = set(_variables(jaxpr.outvars))
    calls = []
    for call in reversed(jaxpr.eqns):
        if call.effects or needed.intersection(call.outvars):
            needed.update(_variables(call.invars))
            calls.append(call)
    return calls[::-1]


def _read_from_outside(calls: list[JaxprEqn]) -> list[Var]:
    made = {each for call in calls for each in call.outvars}
    return list(dict.fromkeys(each for call in calls for each in _variables(call.invars) if each not in made))


def _variables(atoms: Iterable[Var | Literal]) -> list[Var]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]
