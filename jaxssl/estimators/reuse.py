"""`warm_start`: a block that gets the very same inputs as in the estimator's last fit is not run again.

The table keeps its identity from fit to fit while its content does, and so does all that is made from it
alone. New labels are new arrays, so whatever they reach is computed anew.
"""

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

from jaxssl.numerics.compiled import around_blocks
from jaxssl.numerics.programs import Signature

# Kept beside the estimators, so that it is neither saved nor copied with them.
_last_fits: weakref.WeakKeyDictionary[Any, dict[Hashable, tuple]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def reusing(estimator: Any) -> Iterator[Callable[[Any], Any]]:
    """Yield the function that puts a fit's inputs on the device."""
    earlier = _last_fits.pop(estimator, {})
    results: dict[Hashable, tuple] = {}
    if not getattr(estimator, "warm_start", False):
        yield jax.device_put
        return

    def remembered(key: Hashable, inputs: Any, run: Callable[[], Any]) -> Any:
        # The inputs are kept too, since an id stands for an array only while that lives.
        results[key] = results.get(key) or earlier.get(key) or (run(), inputs)
        return results[key][0]

    def put(array: np.ndarray) -> jax.Array:
        key = array.shape, array.dtype, hashlib.sha256(np.ascontiguousarray(array)).digest()  # type: ignore[arg-type]
        return remembered(key, None, lambda: jax.device_put(array.copy()))

    def block(signature: Signature, leaves: list, run: Callable[[], Any]) -> Any:
        if any(isinstance(leaf, np.ndarray) for leaf in leaves):
            return run()
        inputs = tuple(id(leaf) if isinstance(leaf, jax.Array) else leaf for leaf in leaves)
        return remembered((signature, inputs), leaves, run)

    with around_blocks(block):
        yield lambda tree: jax.tree.map(put, tree)
    _last_fits[estimator] = results
