"""The nearest rows to some of the rows, perhaps among only some others."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.core.neighbors import _TIE, Neighbors, _smallest
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.rows import radius, row_keys

_FAR = 1e30  # finite, since the selection takes differences


def nearest_to(
    X: Float[Array, "n d"],
    rows: Int[Array, "m"],
    k: int,
    allowed: Callable[[Int[Array, "b"]], Bool[Array, "b n"]] | None = None,
) -> Neighbors:
    """Find the k nearest other rows to each of `rows` of a centered X, with the ties of `nearest_neighbors`.

    Where `allowed(rows)` admits fewer than k, the rest have the index -1.
    """
    unit, stretch = radius(X), 1 + _TIE * row_keys(X)

    def search(block: Array) -> Neighbors:
        excluded = rows[block, None] == jnp.arange(len(X))
        if allowed is not None:
            excluded |= ~allowed(rows[block])
        squared = squared_distances(X[rows[block]], X)
        indices = _smallest(jnp.where(excluded, _FAR, squared * stretch / unit**2), k)
        found = jnp.sqrt(jnp.take_along_axis(squared, indices, 1))
        return Neighbors(
            indices if allowed is None else jnp.where(jnp.take_along_axis(excluded, indices, 1), -1, indices),
            found,
        )

    return map_blocks(search, len(rows), block_size(len(X)))
