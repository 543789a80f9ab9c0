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


class Kernels(NamedTuple):
    """Every kernel between the rows and the r centers. Rows are the sample, then the labeled rows."""

    landmarks: Landmarks
    maps: Bases
    """From each basis to the values of its kernels."""
    values: Float[Array, "views 5 m+l r"]
    reach: Float[Array, "views m"]
    """A coefficient on the graph basis that is exactly zero where no path leads to a label."""
    reached: Bool[Array, "views m"]


def bases(landmarks: Landmarks, Z: Float[Array, "n q"]) -> Bases:
    """Evaluate the three bases on any rows. Costs O(nmq)."""
    D = distances(Z, landmarks.points, landmarks.manhattan)
    to_centers = D if landmarks.centers is None else distances(Z, landmarks.centers, landmarks.manhattan)
    links = _affinities(D, landmarks)
    return Bases(Z, jnp.exp(-to_centers / landmarks.width), links / links.sum(1, keepdims=True))


@jit
def fit_kernels(sample: Sample, folds: Folds) -> Kernels:
    """Evaluate each view's kernels on the sample and the labeled rows. Costs O(m³ + m(m + l)r)."""
    m, used, moved = len(sample.rows), sample.distinct, sample.centers is not None

    def in_view(view: tuple[Array, Array, Array, Array]) -> Kernels:
        Z, points, manhattan, n_neighbors = view
        centers = slice(m, m + len(folds.centers))
        landmarks = Landmarks(points, manhattan, n_neighbors, jnp.ones((), Z.dtype), used, Z[centers])
        # One search serves the rows and the landmarks, which are the same unless k-means has moved them.
        D = distances(jnp.concatenate([Z, points]) if moved else Z, points, manhattan)
        links, among = _affinities(D, landmarks), slice(-m, None) if moved else slice(m)
        width = mean_over(mean_over(D[among], used)[:, None], used)[0]
        landmarks = landmarks._replace(width=jnp.where(width > 0, width, 1))
        near = jnp.exp(-distances(Z, Z[centers], manhattan) / landmarks.width)
        basis = Bases(Z, near, links[: len(Z)] / links[: len(Z)].sum(1, keepdims=True))

        identity = jnp.eye(m, dtype=Z.dtype)
        W = used[:, None] * links[among] * (1 - identity)
        W = (W + W.T) / 2
        degree = W.sum(1, keepdims=True)
        degree = jnp.where(degree > 0, degree, 1)
        root = lapack.cholesky((1 + _LEAK) * degree * identity - W, symmetrize_input=False)
        once = lapack.cholesky_solve(root, center(basis.graph[centers], folds.centers).T)
        reach = lapack.cholesky_solve(root, matmul(folds.weights[-1], basis.graph[m:]))

        covariance = matmul(points.T * used, points) / used.sum()
        linear = center(Z[centers], folds.centers).T
        maps = Bases(
            jnp.stack([linear, matmul(covariance, matmul(covariance, matmul(covariance, linear)))]),
            center(jnp.eye(len(folds.centers), dtype=Z.dtype), folds.centers)[None],
            jnp.stack([once, lapack.cholesky_solve(root, degree * once)]),
        )
        values = jnp.concatenate(list(map(matmul, basis, maps)))
        return Kernels(landmarks, maps, values, reach, matmul(basis.graph[:m], reach) > 0)

    n_neighbors = jnp.minimum(jnp.array(_NEIGHBORS), jnp.maximum(used.sum() // 4, 1))
    points = sample.coordinates if sample.centers is None else sample.centers
    kernels = jax.lax.map(in_view, (folds.coordinates, points, sample.views.manhattan, n_neighbors))
    # The wide graph would join a small, far cluster to the rest, and so hide that it has no label.
    return kernels._replace(
        reach=kernels.reach.at[STANDARDIZED].set(0), reached=kernels.reached.at[STANDARDIZED].set(False)
    )


def center(A: Float[Array, "r k"], centers: Bool[Array, "r"]) -> Float[Array, "r k"]:
    """Subtract the mean of the real centers, and clear the padding. With an intercept, no fit changes."""
    return jnp.where(centers[:, None], A - mean_over(A, centers), 0)


def _affinities(D: Float[Array, "n m"], landmarks: Landmarks) -> Float[Array, "n m"]:
    """Local weights exp(−4d²/d_k²) on the k + 1 nearest landmarks, and on all that tie with the last."""
    D = D if landmarks.used is None else jnp.where(landmarks.used, D, jnp.inf)
    farthest = neighborhood(D, landmarks.n_neighbors, max(_NEIGHBORS))
    return jnp.where(farthest >= D, jnp.exp(-4 * (D / jnp.where(farthest > 0, farthest, 1)) ** 2), 0)
