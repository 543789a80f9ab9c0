"""What a traced function will cost: its memory, and its work."""

import functools
import math
from typing import Any

import jax

from jaxssl.numerics.internals import Jaxpr, jaxprs_in_params

_USUAL_TURNS = 10  # of a loop whose length depends on the data


def size_in_bytes(tree: Any) -> int:
    """The bytes in a tree of arrays, or of their shapes."""
    leaves = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


@functools.lru_cache(maxsize=256)
def peak_bytes(jaxpr: Jaxpr) -> int:
    """Estimate the most bytes alive at once, inputs aside. Fusion makes the true figure somewhat lower."""
    last_use = {id(v): i for i, equation in enumerate(jaxpr.eqns) for v in equation.invars}
    last_use |= {id(v): len(jaxpr.eqns) for v in jaxpr.outvars}
    freed = [0] * (len(jaxpr.eqns) + 1)
    alive = peak = 0
    for i, equation in enumerate(jaxpr.eqns):
        inner = max(map(peak_bytes, jaxprs_in_params(equation.params)), default=0)
        made = [size_in_bytes(v.aval) for v in equation.outvars]
        peak = max(peak, alive + max(inner, sum(made)))
        for v, size in zip(equation.outvars, made, strict=True):
            freed[last_use.get(id(v), i)] += size
        alive += sum(made) - freed[i]
    return peak


@functools.lru_cache(maxsize=256)
def written_bytes(jaxpr: Jaxpr) -> int:
    """A rough measure of work: the bytes of all results, before fusion, in all turns of loops."""
    total = 0
    for equation in jaxpr.eqns:
        inner = sum(map(written_bytes, jaxprs_in_params(equation.params)))
        turns = _USUAL_TURNS if equation.primitive.name == "while" else equation.params.get("length", 1)
        total += turns * inner if inner else size_in_bytes([v.aval for v in equation.outvars])
    return total
