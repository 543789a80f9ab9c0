"""Gram matrices of hidden features, summed over blocks of rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.features.hidden import MEMORY_BUDGET, Features, LazyFeatures, hidden_features
from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import AnyLaplacian, apply_laplacian, laplacian_rows
from jaxssl.numerics.blocks import sum_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import ROWS_PER_PRODUCT, matmul, symmetric_product


def label_moments(H: Features, labels: Labels) -> tuple[Float[Array, "h h"], Float[Array, "h c"]]:
    """Return HᵀWH and HᵀWY over the labeled rows, with W their weights, and Y followed by any probes.

    Costs O(lh²).
    """

    def moments(block: Array, real: Array) -> tuple[Array, Array]:
        root = jnp.sqrt(labels.weights[block] * real)[:, None]
        weighted = root * H[labels.rows[block]]
        return symmetric_product(weighted, weighted), matmul((root * labels.targets[block]).T, weighted)

    gram, cross = sum_blocks(moments, len(labels.rows), ROWS_PER_PRODUCT)
    return gram, with_probes(cross.T, H, labels)


def with_probes(cross: Float[Array, "h c"], H: Features, labels: Labels) -> Float[Array, "h c+k"]:
    if labels.probes is None:
        return cross
    entries, weights = labels.probes
    return jnp.hstack([cross, H[labels.rows[entries]].T * weights])


@jit
def roughness(
    H: Features, laplacian: AnyLaplacian, *, power: int = 1, memory_budget: int = MEMORY_BUDGET
) -> Float[Array, "h h"]:
    """Return HᵀLᵖH. L mixes rows, so lazy features go in panels of columns, of `memory_budget` bytes each."""
    if isinstance(H, LazyFeatures):
        return _roughness_in_panels(H, laplacian, power, memory_budget)
    # The result is FᵀLF or (LF)ᵀ(LF), and that last product with L need not be stored.
    F = apply_laplacian(laplacian, H, power=(power - 1) // 2)

    def product(rows: Array, real: Array) -> Array:
        rough = laplacian_rows(laplacian, F, rows) * real[:, None]
        return symmetric_product(F[rows] if power % 2 else rough, rough)

    return sum_blocks(product, len(H), ROWS_PER_PRODUCT)


def _roughness_in_panels(H: LazyFeatures, laplacian: AnyLaplacian, power: int, memory_budget: int) -> Array:
    n, h = H.shape
    panels = -(-h // max(memory_budget // (n * H.dtype.itemsize), 1))
    width = -(-h // panels)
    # By symmetry a panel need only meet itself and the half of the columns that follow it in a circle.
    reach = min(width + h // 2, h)

    def fill(gram: Array, first: Array) -> tuple[Array, None]:
        columns = (first + jnp.arange(reach)) % h
        panel, partners = H.units(columns[:width]), H.units(columns)
        F = hidden_features(panel.layer, panel.X)
        F = apply_laplacian(laplacian, F, power=power - 1)

        def product(rows: Array, real: Array) -> Array:
            rough = jax.lax.optimization_barrier(laplacian_rows(laplacian, F, rows).T * real)
            return matmul(rough, partners[rows])

        strip = sum_blocks(product, n, ROWS_PER_PRODUCT)
        gram = gram.at[columns[:width, None], columns].set(strip)
        return gram.at[columns[:, None], columns[:width]].set(strip.T), None

    return jax.lax.scan(fill, jnp.zeros((h, h), H.dtype), width * jnp.arange(panels))[0]
