"""Scatter matrices of pairs of rows: neighbors, the edges of a graph, and pairs of labeled rows."""

import functools

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import Laplacian, apply_laplacian
from jaxssl.graphs.neighbors import nearest_to
from jaxssl.graphs.pairs import pair_scatter
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import matmul, symmetrize
from jaxssl.numerics.rows import row_keys

EXACT_ROWS = 5000
_SAMPLED_ROWS = 512


@functools.partial(jax.jit, static_argnames=("n_neighbors", "use_similarity", "use_density"))
def neighbor_scatter(
    X: Float[Array, "n d"], *, n_neighbors: int = 10, use_similarity: bool = True, use_density: bool = True
) -> Float[Array, "d d"]:
    """Return R = Σ W_ij (x_i − x_j)(x_i − x_j)ᵀ / Σ W_ij, over each row i and its nearest rows j.

    W_ij = β_i S_ij, with the similarity S_ij = exp(−d_ij²/2σ²), σ = d_min + (d_max − d_min)/10, and the
    density β_i proportional to the mean of S_ij over the neighbors (Wang and Li; the division is ours).

    Up to 5,000 rows this is exact and costs O(n²d). Beyond, it costs O(nd²): i runs over 512 rows chosen by
    their content, whose neighbors are still sought among all rows; d_min is the least distance found; and
    d_max is the greatest among the 512 rows farthest from the mean.

    >>> neighbor_scatter(jnp.array([[0.0, 0.0], [2.0, 0.0]]), n_neighbors=1).tolist()
    [[4.0, 0.0], [0.0, 0.0]]
    """
    chex.assert_rank(X, 2)
    X = X - X.mean(0)
    anchors, outermost = jnp.arange(len(X)), X
    if len(X) > EXACT_ROWS:
        ranks = jnp.stack([row_keys(X), (X * X).sum(1) / X.var(0).sum()]).astype(jnp.float32)
        anchors, far_rows = jax.lax.top_k(ranks, _SAMPLED_ROWS)[1]
        outermost = X[far_rows]
    indices, distances = nearest_to(X, anchors, min(n_neighbors, len(X) - 1))
    sigma = 0.9 * distances.min() + 0.1 * jnp.sqrt(squared_distances(outermost, outermost).max())

    log_similarity = (
        -((distances / jnp.where(sigma > 0, sigma, 1)) ** 2) / 2
    )  # in logs, since W can underflow
    log_density = jax.nn.logsumexp(log_similarity, 1, keepdims=True)
    weights = jax.nn.softmax(use_similarity * log_similarity + use_density * log_density, axis=None)
    return pair_scatter(X, weights, indices, anchors if len(X) > EXACT_ROWS else None)


def graph_scatter(X: Float[Array, "n d"], laplacian: Laplacian) -> Float[Array, "d d"]:
    """Return XᵀLX, at a cost of d for each edge and d² for each row."""
    return symmetrize(matmul(X.T, apply_laplacian(laplacian, X)))


def label_scatters(X: Float[Array, "n d"], labels: Labels) -> tuple[Float[Array, "d d"], Float[Array, "d d"]]:
    """Return the mean of (x − x')(x − x')ᵀ over pairs of labeled rows of one class, and of different classes.

    A mean over no pairs is zero. The class means stand in for the pairs, so this costs O(ld²).
    """
    points, members = X[labels.rows], labels.targets.astype(X.dtype)

    def within(groups: Array) -> tuple[Array, Array]:
        sizes = groups.sum(0)
        centered = points - matmul(groups, matmul(groups.T, points) / jnp.maximum(sizes, 1)[:, None])
        return matmul(centered.T * matmul(groups, sizes), centered), (sizes * (sizes - 1)).sum() / 2

    (similar, n_similar), (every, n_every) = within(members), within(members.sum(1, keepdims=True))
    return similar / jnp.maximum(n_similar, 1), (every - similar) / jnp.maximum(n_every - n_similar, 1)
