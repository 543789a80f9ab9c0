"""Every lam, C and labeled set from one factorization.

With HᵀLH = V diag(s) Vᵀ and Z = HV, SS-ELM is ridge regression on the labeled rows of Z, in which
direction j has the prior variance 1/(1 + lam·s_j). So `factorize` serves every lam and labeled set,
`ridge_path` then serves every C, and each further C costs a product with a small matrix.

>>> import jax, jaxssl
>>> X, y = jnp.array([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]), jnp.array([0, 0, 0, 1, 1, 1])
>>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
>>> spectrum = factorize(H, jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 2))))
>>> Z, labels = H @ spectrum.vectors, jaxssl.class_labels(y, jnp.arange(6) % 3 != 1, n_classes=2, size=4)
>>> path = ridge_path(Z[labels.rows], labels, 1.0 * spectrum.values)
>>> (Z @ path_solution(path, 10.0).coef).argmax(1)
Array([0, 0, 0, 1, 1, 1], dtype=int32)
>>> leave_one_out(path, 10.0).argmax(1)
Array([0, 0, 1, 1], dtype=int32)
"""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from jaxssl.features.hidden import Features
from jaxssl.features.labels import Labels
from jaxssl.graphs.laplacian import Laplacian
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.gram import MEMORY_BUDGET, roughness
from jaxssl.solvers.ridge import Solution, checked


class Spectrum(NamedTuple):
    """HᵀLH = V diag(values) Vᵀ, on a space that holds the rows of H."""

    values: Float[Array, "r"]
    vectors: Float[Array, "h r"]


class RidgePath(NamedTuple):
    """For any C, β = directions·diag(1/(values + 1/C))·loadingsᵀ·W^½·Y."""

    directions: Float[Array, "r m"]
    values: Float[Array, "m"]
    loadings: Float[Array, "l m"]
    labels: Labels
    label_trace: Float[Array, ""]
    penalty_trace: Float[Array, ""]


@functools.partial(jax.jit, static_argnames=("laplacian_power", "memory_budget"))
def factorize(
    H: Features, laplacian: Laplacian, *, laplacian_power: int = 1, memory_budget: int = MEMORY_BUDGET
) -> Spectrum:
    """Diagonalize HᵀLᵖH. Costs O(nh·min(n, h)): with many more units than rows it works in the rows' span."""
    n, h = H.shape
    gram = functools.partial(
        roughness, laplacian=laplacian, power=laplacian_power, memory_budget=memory_budget
    )
    # Nearer to square, the QR factorization costs more than it saves.
    if 3 * n < 2 * h:
        span, triangle = lapack.qr(H[jnp.arange(n)].T)
        values, vectors = lapack.eigh(gram(triangle.T), symmetrize_input=False)
        vectors = matmul(span, vectors)
    else:
        values, vectors = lapack.eigh(gram(H), symmetrize_input=False)
    return Spectrum(jnp.maximum(values, 0), vectors)


@jax.jit
def ridge_path(Z: Float[Array, "l r"], labels: Labels, penalty: Float[Array, "r"] | float = 0.0) -> RidgePath:
    """Prepare, for every C, the minimizer of ½ Σ (1 + penalty_j)‖β_j‖² + (C/2) Σ w_i ‖y_i − z_i β‖².

    `Z` holds the features of `labels.rows`. For SS-ELM they are rotated by a `Spectrum`, and `penalty` is
    lam times its values. Costs O(lr·min(l, r)). Differentiate in C only; `solve_sselm` gives lam too.
    """
    chex.assert_equal_shape_prefix([Z, labels.rows], 1)
    spread = jnp.ones(Z.shape[1], Z.dtype) / jnp.sqrt(1 + penalty)
    weighted = jnp.sqrt(labels.weights)[:, None] * Z
    A = weighted * spread
    if len(A) <= A.shape[1]:
        values, loadings = lapack.eigh(matmul(A, A.T))
        directions = matmul(loadings.T, A).T
    else:
        values, directions = lapack.eigh(matmul(A.T, A))
        loadings = matmul(A, directions)
    traces = (weighted**2).sum(), jnp.sum(penalty)
    return RidgePath(spread[:, None] * directions, jnp.maximum(values, 0), loadings, labels, *traces)


def path_weights(path: RidgePath, C: Scalar | float) -> Solution:
    """Return the weight of each of the path's directions at one C."""
    targets = jnp.sqrt(path.labels.weights)[:, None] * path.labels.targets
    weights = matmul(path.loadings.T, targets) / (path.values + 1 / C)[:, None]
    return checked(weights, C * path.label_trace + path.penalty_trace)


@jax.jit
def path_solution(path: RidgePath, C: Scalar | float) -> Solution:
    """Return β at one C, for the features that `ridge_path` was given."""
    weights, status = path_weights(path, C)
    return Solution(matmul(path.directions, weights), status)


@jax.jit
def leave_one_out(path: RidgePath, C: Scalar | float) -> Float[Array, "l c"]:
    """Predict each labeled row without its label. The row stays in the graph, and the other weights stay."""
    root = jnp.sqrt(path.labels.weights)[:, None]
    smoothed = matmul(path.loadings, path_weights(path, C).coef)
    leverage = matmul(path.loadings**2, 1 / (path.values + 1 / C))[:, None]
    if len(path.loadings) <= len(path.directions):
        # With square loadings these are C times the residual and C times one less the leverage.
        residual, remainder = smoothed, leverage
    else:
        residual, remainder = root * path.labels.targets - smoothed, 1 - leverage
    return jnp.where(root > 0, path.labels.targets - residual / jnp.where(root > 0, root * remainder, 1), 0)
