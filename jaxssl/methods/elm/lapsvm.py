"""The Laplacian SVM (Belkin, Niyogi and Sindhwani 2006): LapRLS with a squared hinge."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Scalar

from jaxssl.core.stages import Method
from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import Laplacian
from jaxssl.methods.common import GRAPH
from jaxssl.methods.elm.kernel_stages import KERNEL
from jaxssl.methods.elm.path_stages import GRAPH_PATH
from jaxssl.methods.kernel_machine import apply_kernel_machine
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import Status, flag
from jaxssl.solvers.path import RidgePath, factorize, path_weights, ridge_path
from jaxssl.solvers.ridge import Solution

_MAX_STEPS = 200


@functools.partial(jax.jit, static_argnames="laplacian_power")
def solve_lapsvm(
    H: Float[Array, "n h"],
    laplacian: Laplacian,
    labels: Labels,
    C: Scalar | float,
    lam: Scalar | float,
    *,
    laplacian_power: int = 1,
) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ w_i [1 − y_i h_i β]₊² + (lam/2) βᵀHᵀLᵖHβ for each class against the rest.

    It departs from Belkin et al. in squaring the hinge, weighting the classes as SS-ELM does, and having
    no bias. It costs one `factorize`, then O(l·min(l, h)²) for each class and Newton step.

    >>> import jaxssl
    >>> X, y = jnp.array([[-9.0], [-8.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> L = jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 1)))
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> (X @ solve_lapsvm(X, L, labels, C=10.0, lam=1.0).coef).argmax(1)
    Array([0, 0, 1, 1], dtype=int32)
    """
    values, vectors = factorize(H, laplacian, laplacian_power=laplacian_power)
    path = ridge_path(matmul(H[labels.rows], vectors), labels, lam * values)
    weights, status = hinge_weights(path, C)
    return Solution(matmul(vectors, matmul(path.directions, weights)), status)


def hinge_weights(path: RidgePath, C: Scalar | float) -> Solution:
    """Return `path_weights` for a squared hinge on targets of ±1, in place of the squared error."""
    # In both of the path's forms, A·Aᵀ is the weighted kernel matrix of the labeled rows.
    square = len(path.loadings) <= len(path.directions)
    A = path.loadings * jnp.sqrt(path.values) if square else path.loadings
    signs, root = 2 * path.labels.targets - 1, jnp.sqrt(path.labels.weights)
    margins, done = jax.lax.map(lambda y: _newton(y[:, None] * A, root, C), signs.T)
    # The optimum is also a ridge fit, in which each row beyond the margin has its own output as its target.
    targets = signs * jnp.maximum(margins / jnp.where(root > 0, root, 1), 1).T
    weights, status = path_weights(path._replace(labels=path.labels._replace(targets=targets)), C)
    return Solution(weights, jnp.maximum(status, flag(~done.all(), Status.NOT_CONVERGED)))


def _newton(
    A: Float[Array, "l m"], b: Float[Array, "l"], C: Scalar | float
) -> tuple[Float[Array, "l"], Bool[Array, ""]]:
    """Minimize ‖u‖²/C + ‖[b − Au]₊‖². Return Au, and whether the optimum was reached."""
    eps = jnp.finfo(A.dtype).eps

    def step(state: tuple) -> tuple:
        count, u, _ = state
        slack = b - matmul(A, u)
        inside = A.T * (slack > 0)
        factor = lapack.cholesky(
            matmul(inside, inside.T) + jnp.eye(len(u), dtype=A.dtype) / C, symmetrize_input=False
        )
        direction = lapack.cholesky_solve(factor, matmul(inside, b)) - u
        gain = matmul(A, direction)
        at_zero, curvature = matmul(u, direction) / C, matmul(direction, direction) / C

        def halve(i: Array, size: Array) -> Array:
            shorter = size - 0.5 ** (i + 1).astype(A.dtype)
            slope = at_zero + shorter * curvature - (gain * jnp.maximum(slack - shorter * gain, 0)).sum()
            return jnp.where(slope > 0, shorter, size)

        # Bisection from above ends just past the line's minimum, so a row that stops the step joins the next.
        size = jax.lax.fori_loop(0, 32, halve, jnp.ones((), A.dtype))
        crossed = jnp.where(slack > 0, gain - slack, slack - gain) > 64 * eps * (b + jnp.abs(slack))
        return count + 1, u + jnp.where(crossed.any(), size, 1) * direction, ~crossed.any()

    start = 0, jnp.zeros(A.shape[1], A.dtype), jnp.array(False)
    _, u, done = jax.lax.while_loop(lambda state: (state[0] < _MAX_STEPS) & ~state[2], step, start)
    return matmul(A, u), done


LAPSVM = Method(
    stages={**KERNEL, **GRAPH, "solution": solve_lapsvm},
    apply=apply_kernel_machine,
    sweep_stages={name: stage for name, stage in GRAPH_PATH.items() if name != "left_out"}
    | {"weights": hinge_weights},
    sparse=True,
)
