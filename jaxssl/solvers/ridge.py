"""The closed-form solve of ELM and SS-ELM, for one setting."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Scalar

from jaxssl.features.hidden import Features
from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import Laplacian, apply_laplacian
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import inner, matmul
from jaxssl.numerics.status import Status, flag, flag_not_finite
from jaxssl.solvers.gram import MEMORY_BUDGET, label_moments, roughness


class Solution(NamedTuple):
    """The output weights β, and how the solve ended."""

    coef: Float[Array, "h c"]
    status: Int[Array, ""]


@jax.jit
def solve_elm(H: Features, labels: Labels, C: Scalar | float) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ w_i ‖y_i − h_i β‖² over the labeled rows, with w the labels' weights.

    This is the extreme learning machine of Huang et al. It works in the smaller of h and l, at a cost of
    O(lh·min(l, h)), and is differentiable in C.

    >>> from jaxssl import real_labels
    >>> labels = real_labels(jnp.array([[2.0], [9.0]]), jnp.array([True, False]))
    >>> solve_elm(jnp.ones((2, 1)), labels, C=3.0).coef
    Array([[1.5]], dtype=float32)
    """
    chex.assert_equal_shape_prefix(labels, 1)
    if H.shape[1] <= len(labels.rows):
        gram, cross = label_moments(H, labels)
        return solve_in_units(C * gram, C * cross)
    labeled, weights = H[labels.rows], C * labels.weights[:, None]
    return _solve_in_rows(labeled, weights * inner(labeled, labeled), weights * labels.targets)


@functools.partial(jax.jit, static_argnames=("laplacian_power", "memory_budget"))
def solve_sselm(
    H: Features,
    laplacian: Laplacian,
    labels: Labels,
    C: Scalar | float,
    lam: Scalar | float,
    *,
    laplacian_power: int = 1,
    memory_budget: int = MEMORY_BUDGET,
) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ w_i ‖y_i − h_i β‖² + (lam/2) tr(βᵀHᵀLᵖHβ).

    This is the semi-supervised ELM of Huang, Song, Gupta and Wu (2014). It works in the smaller of h and n,
    at a cost of O(nh·min(n, h)), and is differentiable in C and lam. For many settings, see `factorize`.

    >>> import jaxssl
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
    >>> L = jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 1)))
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> (H @ solve_sselm(H, L, labels, C=10.0, lam=1.0).coef).argmax(1)
    Array([0, 0, 1, 1], dtype=int32)
    """
    chex.assert_equal_shape_prefix(labels, 1)
    n, h = H.shape
    if h <= n:
        gram, cross = label_moments(H, labels)
        rough = roughness(H, laplacian, power=laplacian_power, memory_budget=memory_budget)
        return solve_in_units(C * gram + lam * rough, C * cross)
    stored = H[jnp.arange(n)]
    kernel = inner(stored, stored)
    weights = C * jnp.zeros((n, 1), H.dtype).at[labels.rows, 0].add(labels.weights)
    targets = jnp.zeros((n, labels.targets.shape[1]), H.dtype).at[labels.rows].add(labels.targets)
    weighted_kernel = weights * kernel + lam * apply_laplacian(laplacian, kernel, power=laplacian_power)
    return _solve_in_rows(stored, weighted_kernel, weights * targets)


def solve_in_units(gram: Float[Array, "h h"], cross: Float[Array, "h c"]) -> Solution:
    """Return β = (I + gram)⁻¹ cross, by one Cholesky factorization."""
    factor = lapack.cholesky(jnp.eye(len(gram), dtype=gram.dtype) + gram, symmetrize_input=False)
    return checked(lapack.cholesky_solve(factor, cross), jnp.trace(gram))


def _solve_in_rows(H: Array, weighted_kernel: Array, targets: Array) -> Solution:
    """Return β = Hᵀ(I + weighted_kernel)⁻¹ targets. The matrix is not symmetric."""
    dual = lapack.solve(jnp.eye(len(H), dtype=H.dtype) + weighted_kernel, targets)
    return checked(matmul(dual.T, H).T, jnp.trace(weighted_kernel))


def checked(coef: Array, trace: Float[Array, ""]) -> Solution:
    """Flag a solution of (I + A)β = b, given tr A, when rounding in A is no longer small beside I.

    A finite result proves nothing there. Every solver uses this test, so they agree on which settings fail.
    """
    hopeless = trace * jnp.finfo(trace.dtype).eps > 0.02
    return Solution(coef, jnp.where(hopeless, flag(True, Status.ILL_CONDITIONED), flag_not_finite(coef)))
