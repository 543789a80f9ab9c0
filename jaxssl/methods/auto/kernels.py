"""The six kernels of a view. Each is b(x)·G·b(x′)ᵀ, for a basis b that any new row can be given.

| Basis b(x)                       | Plain kernel | Smoother kernel                                 |
|----------------------------------|--------------|-------------------------------------------------|
| the coordinates                  | linear       | its 4th power: only the leading principal axes  |
| exp(−distance) to each landmark  | exponential  | its 4th power: only the leading kernel axes     |
| weights on the nearest landmarks | (L + εD)⁻¹   | its square                                      |
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Float

from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import View, distances, project_all
from jaxssl.numerics.linalg import matmul

N_NEIGHBORS = 10
_LEAK = 0.003  # ε: the share of a random walk that ends at each step
_TIE = 1e-6


class Landmarks(NamedTuple):
    """The points that stand for the whole table in one view."""

    points: Float[Array, "m q"]
    manhattan: Bool[Array, ""]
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
    return _bases(Z, distances(Z, landmarks.points, landmarks.manhattan), landmarks.width)


def fit_kernels(
    views: View,
    landmarks: Float[Array, "views m q"],
    sample: Float[Array, "m d"],
    X: Float[Array, "n d"],
    folds: Folds,
) -> Kernels:
    """Turn each view's kernels into features of `sample` and the labeled rows. Costs O(m³ + m(m + l)r)."""
    rows = project_all(views, jnp.concatenate([sample, X[folds.rows]]))
    return jax.lax.map(
        lambda view: _view_kernels(*view, folds, moved=len(X) > len(sample)),
        (rows, landmarks, views.manhattan),
    )


def _view_kernels(
    Z: Float[Array, "m+l q"],
    points: Float[Array, "m q"],
    manhattan: Bool[Array, ""],
    folds: Folds,
    *,
    moved: bool,
) -> Kernels:
    m, centers = len(points), folds.centers
    D = distances(Z, points, manhattan)
    among = distances(points, points, manhattan) if moved else D[:m]
    width = jnp.where(among.max() > 0, among.mean(), 1)
    values = _bases(Z, D, width)
    identity = jnp.eye(m, dtype=Z.dtype)

    covariance = matmul(points.T, points) / m
    similarity = jnp.exp(-among / width)
    means = similarity.mean(0)
    centered = (similarity - means - means[:, None] + means.mean()) / m
    similarity_root = jnp.linalg.cholesky(similarity + _jitter(Z) * identity, symmetrize_input=False)
    links = _affinities(among)
    W = (links + links.T) / 2 * (1 - identity)
    degree = W.sum(1, keepdims=True)
    graph_root = jnp.linalg.cholesky((1 + _LEAK) * degree * identity - W, symmetrize_input=False)

    def spread(B: Array) -> Array:
        return cho_solve((graph_root, True), B)

    def linear(B: Array) -> Array:
        return jnp.stack([B, matmul(covariance, matmul(covariance, matmul(covariance, B)))])

    def exponential(B: Array) -> Array:
        return jnp.stack([cho_solve((similarity_root, True), B), matmul(centered, matmul(centered, B))])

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
    return Kernels(Z, Landmarks(points, manhattan, width), Bases(*maps), jnp.concatenate(outputs), reach)


def center(A: Float[Array, "r k"], centers: Bool[Array, "r"]) -> Float[Array, "r k"]:
    """Subtract the mean of the real centers, and clear the padding. With an intercept, no fit changes."""
    return jnp.where(centers[:, None], A - A.mean(0, where=centers[:, None]), 0)


def whiten(
    columns: Float[Array, "k r"], gram: Float[Array, "r r"], centers: Bool[Array, "r"]
) -> Float[Array, "k r"]:
    """Turn kernel columns into Nyström features of variance one among the centers, whose kernel is `gram`."""
    variance = jnp.trace(gram) / centers.sum()
    factor = jnp.where(variance > jnp.finfo(gram.dtype).eps ** 1.5, 1 / variance, 0)
    root = jnp.linalg.cholesky(factor * gram + _jitter(gram) * jnp.eye(len(gram), dtype=gram.dtype))
    return factor * solve_triangular(root, columns.T, lower=True).T


def _bases(Z: Array, D: Array, width: Array) -> Bases:
    links = _affinities(D)
    return Bases(Z, jnp.exp(-D / width), links / links.sum(1, keepdims=True))


def _affinities(D: Float[Array, "n m"]) -> Float[Array, "n m"]:
    """Local weights exp(−4d²/d_k²) on a row's nearest landmarks. All ties count, whatever their order."""
    k = min(N_NEIGHBORS, max(D.shape[1] // 4, 1)) + 1  # a landmark finds itself too
    farthest = -jax.lax.top_k(-D.astype(jnp.float32), k)[0].min(1, keepdims=True).astype(D.dtype) * (1 + _TIE)
    return jnp.where(farthest >= D, jnp.exp(-4 * (D / jnp.where(farthest > 0, farthest, 1)) ** 2), 0)


def _jitter(A: Array) -> float:
    return 10 * float(jnp.finfo(A.dtype).eps) ** 0.5
