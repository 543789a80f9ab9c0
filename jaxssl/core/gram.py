"""Gram matrices of hidden features, summed over blocks of rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.features import Features, LazyFeatures, hidden_features
from jaxssl.core.labels import Labels
from jaxssl.numerics.blocks import block_size, sum_blocks
from jaxssl.numerics.linalg import matmul, mirror_upper, upper_product

MEMORY_BUDGET = 2**30
"""The default size in bytes of the largest piece of H that is stored at once."""


def label_moments(H: Features, labels: Labels) -> tuple[Float[Array, "h h"], Float[Array, "h c"]]:
    """Return HᵀWH and HᵀWY over the labeled rows, with W the labels' weights. Costs O(lh²)."""

    def moments(block: Array, real: Array) -> tuple[Array, Array]:
        root = jnp.sqrt(labels.weights[block] * real)[:, None]
        weighted = root * H[labels.rows[block]]
        return upper_product(weighted, weighted), matmul((root * labels.targets[block]).T, weighted)

    gram, cross = sum_blocks(moments, len(labels.rows), block_size(H.shape[1]))
    return mirror_upper(gram), cross.T


def operator_gram(
    H: Features, operator: Callable[[Array], Array], *, memory_budget: int = MEMORY_BUDGET
) -> Float[Array, "h h"]:
    """Return HᵀAH for a symmetric n×n matrix A that is given by its product, `operator(F) = AF`.

    A mixes rows, so lazy features are taken in panels of columns, each of at most `memory_budget` bytes.
    """
    n, h = H.shape
    if not isinstance(H, LazyFeatures):
        mixed = operator(H)
        blocks = sum_blocks(
            lambda rows, real: upper_product(H[rows], mixed[rows] * real[:, None]), n, block_size(h)
        )
        return mirror_upper(blocks)

    panels = -(-h // max(memory_budget // (n * H.dtype.itemsize), 1))
    width = -(-h // panels)
    # By symmetry a panel need only meet itself and the half of the columns that follow it in a circle.
    reach = min(width + h // 2, h)

    def fill(gram: Array, first: Array) -> tuple[Array, None]:
        columns = (first + jnp.arange(reach)) % h
        panel, partners = H.units(columns[:width]), H.units(columns)
        mixed = operator(hidden_features(panel.layer, panel.X, activation=panel.activation))

        def product(rows: Array, real: Array) -> Array:
            return matmul(jax.lax.optimization_barrier(mixed[rows].T * real), partners[rows])

        strip = sum_blocks(product, n, block_size(reach))
        return gram.at[columns[:width, None], columns].set(strip).at[columns[:, None], columns[:width]].set(
            strip.T
        ), None

    return jax.lax.scan(fill, jnp.zeros((h, h), H.dtype), width * jnp.arange(panels))[0]
