"""The five kernels of a view. Each is b(x)·G·b(x′)ᵀ, for a basis b that any new row can be given.

| Basis b(x)                       | Plain kernel | Smoother kernel                                 |
|----------------------------------|--------------|-------------------------------------------------|
| the coordinates                  | linear       | its 4th power: only the leading principal axes  |
| exp(−distance) to labeled rows   | exponential  |                                                 |
| weights on the nearest landmarks | (L + εD)⁻¹   | its square                                      |
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.graphs.laplacian import local_weights
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import STANDARDIZED, Sample, distances, mean_over, neighborhood
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul

_NEIGHBORS = (10, 30, 10)  # in each view: few follow a thin manifold, more bridge the gaps in a noisy cloud
_LEAK = 0.003  # ε: the share of a random walk that ends at each step


class Landmarks(NamedTuple):
    """The points that stand for the whole table in one view."""

    points: Float[Array, "m q"]
    manhattan: Bool[Array, ""]
    n_neighbors: Int[Array, ""]
    width: Float[Array, ""]
    used: Bool[Array, "m"] | None = None
    """By default, all points."""
    centers: Float[Array, "r q"] | None = None
    """Those of the exponential basis; by default, the points."""


class Bases(NamedTuple):
    """One array for each basis: its values on some rows, or coefficients on it."""

    linear: Array
    exponential: Array
    graph: Array


class Graph(NamedTuple):
    """All that a view's kernels need of the sample alone. No label changes it."""

    landmarks: Landmarks
    basis: Float[Array, "m m"]
    degree: Float[Array, "m 1"]
    upper: Float[Array, "m m"]
    """The Cholesky factor of L + εD, transposed, which is the layout that LAPACK reads with no copy."""
    smoothing: Float[Array, "q q"]
    """The third power of the covariance."""


class Kernels(NamedTuple):
    """A view's kernels between the rows and the r centers. Rows are the sample, then the labeled rows."""

    landmarks: Landmarks
    maps: Bases
    """From each basis to the values of its kernels."""
    values: Float[Array, "5 m+l r"]
    reach: Float[Array, "m"]
    """A coefficient on the graph basis that is exactly zero where no path leads to a label."""
    reached: Bool[Array, "m"]


def bases(landmarks: Landmarks, Z: Float[Array, "n q"]) -> Bases:
    """Evaluate the three bases on any rows. Costs O(nmq)."""
    D = distances(Z, landmarks.points, landmarks.manhattan)
    to_centers = D if landmarks.centers is None else distances(Z, landmarks.centers, landmarks.manhattan)
    return Bases(Z, jnp.exp(-to_centers / landmarks.width), _graph_basis(D, landmarks))


@jit
def fit_graph(sample: Sample, view: int) -> Graph:
    """Join one view's landmarks to their neighbors, and factorize the Laplacian. Costs O(m³)."""
    Z, used, m = sample.coordinates[view], sample.distinct, len(sample.rows)
    points = Z if sample.centers is None else sample.centers[view]
    n_neighbors = jnp.minimum(jnp.array(_NEIGHBORS)[view], jnp.maximum(used.sum() // 4, 1))
    landmarks = Landmarks(points, sample.views.manhattan[view], n_neighbors, jnp.ones((), Z.dtype), used)
    # One search serves the rows and the landmarks, which are the same unless k-means has moved them.
    D = distances(Z if sample.centers is None else jnp.concatenate([Z, points]), points, landmarks.manhattan)
    links = _affinities(D, landmarks)
    width = mean_over(mean_over(D[-m:], used)[:, None], used)[0]

    identity = jnp.eye(m, dtype=Z.dtype)
    # Fused with other work, a transposition is ten times as slow.
    links = jax.lax.optimization_barrier(links)
    W = used[:, None] * links[-m:] + jax.lax.optimization_barrier(links[-m:].T) * used
    W *= (1 - identity) / 2
    degree = W.sum(1, keepdims=True)
    degree = jnp.where(degree > 0, degree, 1)
    root = lapack.cholesky(((1 + _LEAK) * degree * identity - W).T, symmetrize_input=False)
    covariance = matmul(points.T * used, points) / used.sum()
    return Graph(
        landmarks._replace(width=jnp.where(width > 0, width, 1)),
        links[:m] / links[:m].sum(1, keepdims=True),
        degree,
        root.T,
        matmul(covariance, matmul(covariance, covariance)),
    )


@jit
def fit_kernels(graph: Graph, folds: Folds, view: int) -> Kernels:
    """Evaluate one view's kernels on the sample and the labeled rows. Costs O(m(m + l)r)."""
    Z, m, r = folds.coordinates[view], len(graph.basis), len(folds.centers)
    landmarks = graph.landmarks._replace(centers=Z[m : m + r])
    near = jnp.exp(-distances(Z, Z[m : m + r], landmarks.manhattan) / landmarks.width)
    labeled = _graph_basis(distances(Z[m:], landmarks.points, landmarks.manhattan), landmarks)
    sources = jnp.column_stack([center(labeled[:r], folds.centers).T, matmul(folds.weights[-1], labeled)])

    solved = lapack.cholesky_solve(graph.upper.T, sources)
    twice = lapack.cholesky_solve(graph.upper.T, graph.degree * solved[:, :r])
    both = jnp.hstack([solved, twice])
    on_graph = jnp.concatenate([matmul(graph.basis, both), matmul(labeled, both)])

    linear = center(Z[m : m + r], folds.centers).T
    maps = Bases(
        jnp.stack([linear, matmul(graph.smoothing, linear)]),
        center(jnp.eye(r, dtype=Z.dtype), folds.centers)[None],
        jnp.stack([solved[:, :r], twice]),
    )
    others = jnp.stack([matmul(near, maps.exponential[0]), on_graph[:, :r], on_graph[:, r + 1 :]])
    # The wide graph would join a small, far cluster to the rest, and so hide that it has no label.
    narrow = view != STANDARDIZED
    values = jnp.concatenate([matmul(Z, maps.linear), others])
    return Kernels(landmarks, maps, values, narrow * solved[:, r], narrow & (on_graph[:m, r] > 0))


def center(A: Float[Array, "r k"], centers: Bool[Array, "r"]) -> Float[Array, "r k"]:
    """Subtract the mean of the real centers, and clear the padding. With an intercept, no fit changes."""
    return jnp.where(centers[:, None], A - mean_over(A, centers), 0)


def _graph_basis(D: Float[Array, "n m"], landmarks: Landmarks) -> Float[Array, "n m"]:
    links = _affinities(D, landmarks)
    return links / links.sum(1, keepdims=True)


def _affinities(D: Float[Array, "n m"], landmarks: Landmarks) -> Float[Array, "n m"]:
    """Local weights on the k + 1 nearest landmarks and all that tie with the last."""
    D = D if landmarks.used is None else jnp.where(landmarks.used, D, jnp.inf)
    farthest = neighborhood(D, landmarks.n_neighbors, max(_NEIGHBORS))
    return jnp.where(farthest >= D, local_weights(D, farthest), 0)
