"""Features that are spread over a graph, so that each row takes after its neighbors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, reciprocal
from jaxssl.numerics.rows import Mask, Rows, cleared, real_edges, take
from jaxssl.numerics.sparse import SparseMatrix, require_graph


def propagate(
    X: Rows, graph: SparseMatrix, restart: Number = 0.1, mask: Mask = None, *, steps: int = 10
) -> Float[Array, "n d"]:
    """Repeat Z ← (1 − restart)·ÂZ + restart·X from Z = X, with Â = D^-½ (W + I) D^-½.

    This is personalized PageRank, as in APPNP (Gasteiger, Bojchevski and Günnemann 2019). The result is
    dense, and any method can be fitted to it in place of X. It costs d for each edge and step.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        graph: W, from `edge_graph`, `neighbor_graph` or `SparseMatrix.from_scipy`. It is scaled to a mean
            weight of one, so that its unit does not matter beside I.
        restart: The share of a row's own features that each step restores.
        mask: True on the real rows. The others are padding, and change no result.
        steps: The number of steps, which is the most edges that a feature crosses.

    >>> import jax.numpy as jnp
    >>> from jaxssl import edge_graph, propagate
    >>> pair = edge_graph(jnp.array([0]), jnp.array([1]), jnp.ones(1), 3)
    >>> propagate(jnp.array([[8.0], [0.0], [1.0]]), pair, restart=0.5).round().tolist()
    [[6.0], [2.0], [1.0]]
    """
    require_graph(graph, len(X))
    return _propagate(X, graph, restart, mask, steps=steps)


@jit
def _propagate(
    X: Rows, graph: SparseMatrix, restart: Number, mask: Mask, *, steps: int
) -> Float[Array, "n d"]:
    X = cleared(take(X, jnp.arange(len(X))) if isinstance(X, SparseMatrix) else X * 1.0, mask)
    weights = real_edges(graph, mask).values
    W = graph.with_values((weights * (weights > 0).sum() * reciprocal(weights.sum())).astype(X.dtype))
    convolve = convolution(W)
    return jax.lax.fori_loop(0, steps, lambda _, Z: (1 - restart) * convolve(Z) + restart * X, X)


def convolution(W: SparseMatrix) -> Callable[[Float[Array, "n d"]], Float[Array, "n d"]]:
    """Return F ↦ ÂF, with Â = D^-½ (W + I) D^-½ and the row sums of W + I in D."""
    root = jax.lax.rsqrt(W.row_sums() + 1)[:, None]
    return lambda F: root * (W.times(root * F) + root * F)
