"""`warm_start`: a fit runs in two steps, and the results of the one that needs no labels are kept."""

import functools
import hashlib
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from jaxssl.numerics import programs
from jaxssl.numerics.internals import Jaxpr, Literal
from jaxssl.numerics.steps import Step, plan, run_step

# Kept beside the estimators, so that it is neither saved nor copied with them.
_last_fits: weakref.WeakKeyDictionary[Any, tuple[Hashable, list]] = weakref.WeakKeyDictionary()


class WarmFit:
    """Stands in for the `Program` of `function(arrays, **statics)`, where `arrays["labels"]` may be new."""

    def __init__(self, estimator: Any, function: Callable, arrays: dict[str, Any], statics: dict) -> None:
        self._estimator = estimator
        self._statics = tuple(statics.items())
        axes = [
            "labels" if path[0].key == "labels" else None for path, _ in jax.tree.leaves_with_path(arrays)
        ]
        self._plan = plan(function, arrays, self._statics, axes)
        self.peak_bytes = sum(step.working for step in self._plan.steps)

    def __call__(self, arrays: dict[str, Any]) -> Any:
        values = self._plan.constants | dict(zip(self._plan.inputs, jax.tree.leaves(arrays), strict=True))
        for step in self._plan.steps:
            inputs = [values[each] for each in step.jaxpr.invars]
            results = _run(step, inputs) if step.axes else self._remembered(step, inputs)
            values.update(zip(step.results, results, strict=True))
        return jax.tree.map(lambda a: a.val if isinstance(a, Literal) else values[a], self._plan.outputs)

    def _remembered(self, step: Step, inputs: list) -> list:
        # More labels are traced anew, so the step is recognized by its text.
        key = self._statics, _text(step.jaxpr), tuple(map(_digest, inputs))
        if _last_fits.get(self._estimator, (None,))[0] != key:
            forget(self._estimator)
            # JAX may share an array's memory, and the user may later change it.
            _last_fits[self._estimator] = key, jax.block_until_ready(_run(step, jax.tree.map(_copy, inputs)))
        return _last_fits[self._estimator][1]


def forget(estimator: Any) -> None:
    _last_fits.pop(estimator, None)


def _run(step: Step, inputs: list) -> list:
    return programs.run(run_step, inputs, jaxpr=step.jaxpr)


_text: Callable[[Jaxpr], str] = functools.lru_cache(maxsize=8)(str)


def _digest(array: Any) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


def _copy(array: Any) -> Any:
    return array.copy() if isinstance(array, np.ndarray) else array
