"""The model of methods that score only the rows of their graph."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.scaling import Scaler, scale
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import smallest
from jaxssl.numerics.linalg import matmul, reciprocal, root
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, squared_distances_to, take, times
from jaxssl.numerics.sparse import SparseMatrix

_NEAREST = 5
_TIE = 1e-8
_FAR = 1e30  # finite, since the selection takes differences


@brief
class StoredScores(NamedTuple):
    """Rows and their scores. `model(X)` averages the scores of the five nearest, by inverse distance.

    A stored row gets its own scores back, or the mean of its copies'. Each new row costs O(nd).

    Attributes:
        scaler: The `Scaler` that new rows pass through first.
        rows: The scaled rows of the fit, dense or sparse.
        mask: True on those that are real. None means all.
        scores: Their scores, rows × classes.
        status: A `Status` code, which says how the computation ended.
        fitted: The outputs on the rows of the fit, which are `scores`.
        graph: The graph of the fit.

    >>> import jax.numpy as jnp, jaxssl
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> jaxssl.fit_poisson(X, labels, n_neighbors=1)(jnp.array([[7.0]])).argmax(1).tolist()
    [1]
    """

    scaler: Scaler
    rows: Rows
    mask: Mask
    scores: Float[Array, "n c"]
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None
    graph: SparseMatrix | None = None

    def __call__(self, X: Rows) -> Float[Array, "m c"]:
        return _interpolate(scale(self.scaler, X), self.rows, self.mask, self.scores)


@jit
def _interpolate(Z: Rows, stored: Rows, mask: Mask, scores: Float[Array, "n c"]) -> Float[Array, "m c"]:
    lengths = squared_distances_to(stored, jnp.zeros(stored.shape[1], stored.dtype))
    real = True if mask is None else mask

    def average(rows: Array) -> Array:
        queries = take(Z, rows)
        both = (queries**2).sum(1, keepdims=True) + lengths
        squared = both - 2 * times(stored, queries.T).T
        squared = jnp.where(real, squared * (squared > 64 * jnp.finfo(both.dtype).eps * both), _FAR)
        nearest = jnp.take_along_axis(squared, smallest(squared, min(_NEAREST, len(stored))), 1)
        # All rows that tie for the last place count, so that their order does not matter.
        near = real & (squared <= (1 + _TIE) * nearest.max(1, keepdims=True))
        is_stored = nearest.min(1, keepdims=True) == 0
        weights = jnp.where(is_stored, squared == 0, near * reciprocal(root(squared)))
        return matmul(weights, scores) * reciprocal(weights.sum(1, keepdims=True))

    return map_blocks(average, len(Z), block_size(max(stored.shape)))
