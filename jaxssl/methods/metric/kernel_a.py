"""Kernel-A (Yeung and Chang 2007; a reconstruction): a linear map of a kernel's leading eigenvectors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from jaxssl.core.stages import Method
from jaxssl.features.labels import Labels
from jaxssl.graphs.neighbors import Neighbors
from jaxssl.graphs.pairs import pair_distances, pair_scatter
from jaxssl.graphs.scatter import label_scatters
from jaxssl.methods.common import find_neighbors
from jaxssl.methods.kernel_machine import apply_kernel_machine
from jaxssl.methods.metric.kernel_space import KERNEL_SPACE
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul


def solve_kernel_a(
    coordinates: Float[Array, "n r"],
    labels: Labels,
    neighbors: Neighbors,
    rho: ScalarLike = 10.0,
    n_steps: int = 30,
) -> Float[Array, "r r"]:
    """Minimize mean_similar q_ij(A)² + ρ·mean_neighbors (q_ij(A) − q_ij(I))², with q_ij(A) = ‖(v_i − v_j)A‖.

    The first mean is over labeled pairs of one class; the second, over each row and its neighbors, keeps
    local distances. From A = I, each step of iterative majorization lowers the objective, which is not
    convex, and costs O(nr² + nkr). The objective's exact form is our choice.

    >>> from jaxssl import class_labels, nearest_neighbors
    >>> V = jnp.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> jnp.diag(solve_kernel_a(V, labels, nearest_neighbors(V, 2), rho=2.0)).round(2).tolist()
    [1.0, 0.5]
    """
    V, pairs = coordinates - coordinates.mean(0), neighbors.indices
    weight, identity = rho / pairs.size, jnp.eye(V.shape[1], dtype=V.dtype)

    def lengths(A: Array) -> Array:
        return jnp.sqrt(jnp.maximum(pair_distances(V, matmul(A, A.T), pairs), 0))

    original = lengths(identity)
    quadratic = label_scatters(V, labels)[0] + weight * pair_scatter(V, jnp.ones_like(original), pairs)
    # The objective says nothing of a direction in which no pair differs, so a slight pull holds A there.
    hold = (
        jnp.finfo(V.dtype).eps ** 0.5
        * (jnp.trace(quadratic) + V.var(0).sum() + jnp.finfo(V.dtype).eps)
        * identity
    )
    inverse = lapack.inv(quadratic + hold)

    def step(_: Array, A: Array) -> Array:
        now = lengths(A)
        ratios = jnp.where(now > hold[0, 0], original / now, 0)
        return matmul(inverse, matmul(weight * pair_scatter(V, ratios, pairs) + hold, A))

    return jax.lax.fori_loop(0, n_steps, step, identity)


KERNEL_A = Method(
    stages={**KERNEL_SPACE, "neighbors": find_neighbors, "A": solve_kernel_a}, apply=apply_kernel_machine
)
