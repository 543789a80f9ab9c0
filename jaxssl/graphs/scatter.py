"""Scatter matrices of pairs of rows: neighbors, and the edges of a graph."""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.graphs.laplacian import Laplacian, apply_laplacian
from jaxssl.graphs.neighbors import nearest_to, neighbor_count
from jaxssl.graphs.pairs import pair_scatter
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul, root, symmetrize
from jaxssl.numerics.rows import Mask, cleared, column_means, radius, row_keys

EXACT_ROWS = 5120  # a standard size, so that padding does not change the choice
_SAMPLED_ROWS = 512
_COPY, _LEAST_SIGMA = 0.3, 2 / 3


@jit
def neighbor_scatter(
    X: Float[Array, "n d"],
    mask: Mask = None,
    *,
    n_neighbors: int = 10,
    use_similarity: bool = True,
    use_density: bool = True,
) -> Float[Array, "d d"]:
    """Return R = Σ W_ij (x_i − x_j)(x_i − x_j)ᵀ / Σ W_ij, over each row i and its nearest rows j.

    W_ij = β_i S_ij, with the similarity S_ij = exp(−d_ij²/2σ²), σ = d_min + (d_max − d_min)/10, and the
    density β_i proportional to the mean of S_ij over the neighbors (Wang and Li; the division is ours).
    We also keep σ above two thirds of the mean distance from a row to the nearest that is no near copy.
    A row that occurs several times counts once.

    Up to 5,120 rows this is exact and costs O(n²d). Beyond, it costs O(nd²): i runs over 512 rows chosen by
    their content, whose neighbors are still sought among all rows; d_min is the least distance found; and
    d_max is the greatest among the 512 rows farthest from the mean.

    Args:
        X: The rows, n×d.
        mask: True on the real rows. The others are padding, and change no result.
        n_neighbors: How many nearest rows j each row i has.
        use_similarity: Whether W has the factor S_ij.
        use_density: Whether W has the factor β_i.

    >>> import jax.numpy as jnp
    >>> from jaxssl import neighbor_scatter
    >>> neighbor_scatter(jnp.array([[0.0, 0.0], [2.0, 0.0]]), n_neighbors=1).tolist()
    [[4.0, 0.0], [0.0, 0.0]]
    """
    chex.assert_rank(X, 2)
    k = neighbor_count(len(X), n_neighbors)
    X = cleared(X, mask)
    mask = _first_copies(X, mask)
    X = cleared(X - column_means(X, mask), mask)  # padding then lies at the mean, and sets no d_max
    anchors, outermost = jnp.arange(len(X)), X
    if len(X) > EXACT_ROWS:
        ranks = jnp.stack([row_keys(X, mask), (X * X).sum(1) / radius(X, mask) ** 2]).astype(jnp.float32)
        anchors, far_rows = jax.lax.top_k(jnp.where(mask, ranks, -2), _SAMPLED_ROWS)[1]
        outermost = X[far_rows]
    indices, distances = nearest_to(X, anchors, k, mask)
    listed, d_max = indices >= 0, root(squared_distances(outermost, outermost).max())
    sigma = 0.9 * distances.min(where=listed, initial=d_max) + 0.1 * d_max
    # Among many columns, neighbors are nearly as far apart as any rows. A few copies would then take d_min to
    # zero, and receive all the weight.
    distinct = listed & (distances > _COPY * distances.max(1, keepdims=True, where=listed, initial=0))
    spacing = distances.min(1, where=distinct, initial=d_max).mean(where=distinct.any(1))
    sigma = jnp.fmax(sigma, _LEAST_SIGMA * spacing)

    # In logs, since W can underflow.
    log_similarity = -((distances / jnp.where(sigma > 0, sigma, 1)) ** 2) / 2
    log_density = jax.nn.logsumexp(jnp.where(listed, log_similarity, -1e30), 1, keepdims=True)
    logs = use_similarity * log_similarity + use_density * log_density
    weights = jax.nn.softmax(logs, axis=None, where=listed)
    return pair_scatter(X, weights, indices, anchors if len(X) > EXACT_ROWS else None)


def _first_copies(X: Float[Array, "n d"], mask: Mask) -> Bool[Array, "n"]:
    """The real rows, with one of each set of equal ones. Copies would be each other's only neighbors."""
    real = jnp.ones(len(X), bool) if mask is None else mask
    order = jnp.argsort(jnp.where(real, row_keys(X, mask), 2))
    repeats = (X[order[1:]] == X[order[:-1]]).all(1)
    return real & ~jnp.zeros_like(real).at[order[1:]].set(repeats)


@jit
def graph_scatter(X: Float[Array, "n d"], laplacian: Laplacian) -> Float[Array, "d d"]:
    """Return XᵀLX, at a cost of d for each edge and d² for each row."""
    return symmetrize(matmul(X.T, apply_laplacian(laplacian, X)))
