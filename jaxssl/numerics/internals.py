"""All that jaxssl needs of JAX beyond its stable API. `tests/test_internals.py` fails when one changes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.core import Tracer as Tracer, eval_jaxpr as eval_jaxpr
from jax.extend.core import (
    Jaxpr as Jaxpr,
    JaxprEqn as JaxprEqn,
    Literal as Literal,
    Var as Var,
    jaxprs_in_params as jaxprs_in_params,
)


def part_of(jaxpr: Jaxpr, inputs: list[Var], equations: list[JaxprEqn], outputs: Sequence) -> Jaxpr:
    """Some of a jaxpr's equations, as a function of their own."""
    effects = frozenset().union(*(equation.effects for equation in equations))
    about = jaxpr.debug_info.with_unknown_names()
    return Jaxpr([], inputs, outputs, equations, effects, about)


def serialize(compiled: jax.stages.Compiled) -> tuple:
    """Machine code in a form that can be pickled."""
    from jax.experimental import serialize_executable

    return serialize_executable.serialize(compiled)


def deserialize(serialized: tuple) -> Callable[..., Any]:
    from jax.experimental import serialize_executable

    return serialize_executable.deserialize_and_load(*serialized)


def hardware() -> bytes:
    """What XLA compiles for: the model of the processor, and each instruction set that it has."""
    from jaxlib import xla_client

    return xla_client.get_topology_for_devices(jax.devices()).serialize()


def hoisted_constants(lowered: jax.stages.Lowered) -> list:
    """The large constants of a computation, which its text leaves out and its machine code holds."""
    return list(lowered._lowering.const_args)
