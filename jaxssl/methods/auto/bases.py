"""The six kernels of a view. Each is b(x)·G·b(x′)ᵀ, for a basis b that any new row can be given.

| Basis b(x)                       | Plain kernel | Smoother kernel                                 |
|----------------------------------|--------------|-------------------------------------------------|
| the coordinates                  | linear       | its 4th power: only the leading principal axes  |
| exp(−distance) to each landmark  | exponential  | its 4th power: only the leading kernel axes     |
| weights on the nearest landmarks | (L + εD)⁻¹   | its square                                      |
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import STANDARDIZED, View, distances, project_all
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul

_NEIGHBORS = (10, 30, 10)  # in each view: few follow a thin manifold, more bridge the gaps in a noisy cloud
_LEAK = 0.003  # ε: the share of a random walk that ends at each step
_TIE = 1e-6


class Landmarks(NamedTuple):
    """The points that stand for the whole table in one view."""

    points: Float[Array, "m q"]
    manhattan: Bool[Array, ""]
    n_neighbors: Int[Array, ""]
    width: Float[Array, ""]


class Bases(NamedTuple):
    """One array for each basis: its values on some rows, or coefficients on it."""

    linear: Array
    exponential: Array
    graph: Array


class Kernels(NamedTuple):
    """Every kernel as r features, exact on the r centers. Rows are the sample, then the labeled rows."""

    rows: Float[Array, "views m+l q"]
    landmarks: Landmarks
    maps: Bases
    """From each basis to the features of its two kernels."""
    features: Float[Array, "views 6 m+l r"]
    reach: Float[Array, "views m"]
    """A coefficient on the graph basis that is exactly zero where no path leads to a label."""


def bases(landmarks: Landmarks, Z: Float[Array, "n q"]) -> Bases:
    """Evaluate the three bases on any rows. Costs O(nmq)."""
    return _bases(landmarks, Z, distances(Z, landmarks.points, landmarks.manhattan))


@jit
def fit_kernels(
    views: View,
    landmarks: Float[Array, "views m q"],
    sample: Float[Array, "m d"],
    X: Float[Array, "n d"],
    folds: Folds,
) -> Kernels:
    """Turn each view's kernels into features of `sample` and the labeled rows. Costs O(m³ + m(m + l)r)."""
    rows = project_all(views, jnp.concatenate([sample, X[folds.rows]]))
    n_neighbors = jnp.minimum(jnp.array(_NEIGHBORS), max(len(sample) // 4, 1))
    view_kernels = functools.partial(_view_kernels, folds=folds, moved=len(X) > len(sample))
    kernels = jax.lax.map(lambda view: view_kernels(*view), (rows, landmarks, views.manhattan, n_neighbors))
    # The wide graph would join a small, far cluster to the rest, and so hide that it has no label.
    return kernels._replace(reach=kernels.reach.at[STANDARDIZED].set(0))


def _view_kernels(
    Z: Array, points: Array, manhattan: Array, n_neighbors: Array, *, folds: Folds, moved: bool
) -> Kernels:
    m, centers = len(points), folds.centers
    D = distances(Z, points, manhattan)
    among = distances(points, points, manhattan) if moved else D[:m]
    landmarks = Landmarks(points, manhattan, n_neighbors, jnp.where(among.max() > 0, among.mean(), 1))
    values = _bases(landmarks, Z, D)
    identity = jnp.eye(m, dtype=Z.dtype)

    covariance = matmul(points.T, points) / m
    similarity = jnp.exp(-among / landmarks.width)
    means = similarity.mean(0)
    centered = (similarity - means - means[:, None] + means.mean()) / m
    jitter = jnp.finfo(Z.dtype).eps ** 0.25  # well above the rounding in small distances, which is √eps
    similarity_root = lapack.cholesky(similarity + jitter * identity, symmetrize_input=False)
    links = _affinities(among, n_neighbors)
    W = (links + links.T) / 2 * (1 - identity)
    degree = W.sum(1, keepdims=True)
    graph_root = lapack.cholesky((1 + _LEAK) * degree * identity - W, symmetrize_input=False)

    def spread(B: Array) -> Array:
        return lapack.cholesky_solve(graph_root, B)

    def linear(B: Array) -> Array:
        return jnp.stack([B, matmul(covariance, matmul(covariance, matmul(covariance, B)))])

    def exponential(B: Array) -> Array:
        return jnp.stack([lapack.cholesky_solve(similarity_root, B), matmul(centered, matmul(centered, B))])

    def graph(B: Array) -> Array:
        once = spread(B)
        return jnp.stack([once, spread(degree * once)])

    def features(basis: Array, operator: Callable) -> tuple[Array, Array]:
        differences = center(basis[m : m + len(centers)], centers)
        columns = operator(differences.T)
        maps = jax.vmap(whiten, (0, 0, None))(columns, matmul(differences, columns), centers)
        return maps, matmul(basis, maps)

    maps, outputs = zip(*map(features, values, (linear, exponential, graph)), strict=True)
    reach = spread(matmul(folds.weights[-1], values.graph[m:]))
    return Kernels(Z, landmarks, Bases(*maps), jnp.concatenate(outputs), reach)


def center(A: Float[Array, "r k"], centers: Bool[Array, "r"]) -> Float[Array, "r k"]:
    """Subtract the mean of the real centers, and clear the padding. With an intercept, no fit changes."""
    return jnp.where(centers[:, None], A - A.mean(0, where=centers[:, None]), 0)


def whiten(
    columns: Float[Array, "k r"], gram: Float[Array, "r r"], centers: Bool[Array, "r"]
) -> Float[Array, "k r"]:
    """Turn kernel columns into Nyström features of variance one among the centers, whose kernel is `gram`."""
    factor = centers.sum() / jnp.trace(gram)
    jitter = 10 * jnp.finfo(gram.dtype).eps ** 0.5 * jnp.eye(len(gram), dtype=gram.dtype)
    root = lapack.cholesky(factor * gram + jitter)
    features = factor * lapack.solve_triangular(root, columns.T, lower=True).T
    # The factorization fails only if the centers differ by nothing but rounding, and then they teach nothing.
    return jnp.where(jnp.isfinite(root).all(), features, 0)


def _bases(landmarks: Landmarks, Z: Array, D: Array) -> Bases:
    links = _affinities(D, landmarks.n_neighbors)
    return Bases(Z, jnp.exp(-D / landmarks.width), links / links.sum(1, keepdims=True))


def _affinities(D: Float[Array, "n m"], k: Int[Array, ""]) -> Float[Array, "n m"]:
    """Local weights exp(−4d²/d_k²) on the k + 1 nearest landmarks, and on all that tie with the last."""
    nearest = -jax.lax.top_k(-D.astype(jnp.float32), min(max(_NEIGHBORS) + 1, D.shape[1]))[0]
    farthest = nearest.max(1, keepdims=True, where=jnp.arange(nearest.shape[1]) <= k, initial=0)
    farthest = farthest.astype(D.dtype) * (1 + _TIE)
    return jnp.where(farthest >= D, jnp.exp(-4 * (D / jnp.where(farthest > 0, farthest, 1)) ** 2), 0)
