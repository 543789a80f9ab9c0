"""Low-density separation (Chapelle and Zien 2005): a transductive SVM on distances that grow across gaps.

    d_ρ(i, j) = (1/ρ) ln(1 + min_paths Σ_edges (exp(ρ·length) − 1))

That is the shortest path as ρ → 0, and the longest edge that a path must cross as ρ → ∞. Classical scaling
turns the distances to landmarks into coordinates, on which the SVM is linear.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.kernels import choose_landmarks
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler, Standardize, fit_scaler, scale
from jaxssl.graphs.neighbors import Neighbors, NeighborSearch, nearest_neighbors
from jaxssl.methods.checks import fit_function
from jaxssl.methods.tsvm import Hyperplanes, solve_tsvm
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import smallest, squared_distances
from jaxssl.numerics.linalg import Number, matmul, principal_axes, reciprocal, root, symmetrize
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, column_means, count, radius, take

_NEGLIGIBLE = 0.1  # the paper's δ
_MOST_ROWS_PER_LABEL = 40
_ENTRANCES = 3  # how many of its nearest landmarks a new row's paths may start with


class PathLandmarks(NamedTuple):
    """The rows that paths lead to, and the cheapest paths among them."""

    points: Float[Array, "m d"]
    distinct: Bool[Array, "m"]
    """False on a point that repeats another, and counts for nothing."""
    rate: Float[Array, ""]
    """ρ in the units of the points: an edge costs exp(rate·length) − 1."""
    costs: Float[Array, "m m"]


@brief
class PathMachine(NamedTuple):
    """A model that is linear in a row's squared ρ-path distances. Paths start with the nearest landmarks.

    Attributes:
        scaler: The `Scaler` that new rows pass through first.
        landmarks: The scaled rows that paths lead to, and the costs of the paths among them.
        coef: The weights of (ρ·d_ρ)², landmarks × classes.
        intercept: What is added to each output.
        status: A `Status` code, which says how the computation ended.
        fitted: The outputs on the rows of the fit, from paths through all of those rows.

    >>> import jax.numpy as jnp, jaxssl
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = jaxssl.class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> jaxssl.fit_lds(X, labels)(jnp.array([[7.0]])).argmax(1).tolist()
    [1]
    """

    scaler: Scaler
    landmarks: PathLandmarks
    coef: Float[Array, "m c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]
    fitted: Float[Array, "n c"] | None = None

    def __call__(self, X: Rows) -> Float[Array, "n c"]:
        return _outputs(scale(self.scaler, X), self.landmarks, self.coef, self.intercept)


@fit_function
def fit_lds(
    X: Rows,
    labels: Labels,
    C: Number = 1.0,
    unlabeled_weight: Number = 1.0,
    rho: Number = 8.0,
    mask: Mask = None,
    *,
    n_landmarks: int = 500,
    n_components: int = 100,
    standardize: Standardize = "auto",
    n_neighbors: int = 10,
    neighbor_search: NeighborSearch = "auto",
) -> PathMachine:
    """Embed the rows by their ρ-path distances to landmarks, and fit a linear transductive SVM.

    Like `fit_tsvm`, it takes the labels' class shares for those of the unlabeled rows. With m landmarks and
    k neighbors, the paths cost O(nmk) for each edge of the longest.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        C: The weight of each labeled row. The coordinates have a total variance of one.
        unlabeled_weight: The final weight of each unlabeled row, as a multiple of C. Beyond 40 rows for
            each label, they share the weight of that many.
        rho: How much more one long edge costs than many short ones. Lengths are in units of the rows' root
            mean square distance from their mean.
        mask: True on the real rows. The others are padding, and change no result.
        n_landmarks: The most rows to which distances are measured.
        n_components: The most coordinates. Those with negligible variance are dropped anyway.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        n_neighbors: How many nearest rows each row is joined to.
        neighbor_search: "exact", "approximate", or "auto", which is exact while that takes a few seconds.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_lds
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_lds(X, labels)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    neighbors = nearest_neighbors(Z, n_neighbors, mask, neighbor_search=neighbor_search)
    landmarks, costs = _cheapest_paths(Z, neighbors, rho, mask, n_landmarks=n_landmarks)
    H, center, projection = _classical_scaling(landmarks, costs, mask, n_components=n_components)
    planes = solve_tsvm(H, labels, C, _capped(unlabeled_weight, H, labels, mask), mask)
    coef, intercept, fitted = _on_distances(planes, H, center, projection)
    return PathMachine(scaler, landmarks, coef, intercept, planes.status, fitted)


@jit
def _capped(weight: Number, H: Array, labels: Labels, mask: Mask) -> Array:
    """Otherwise a long table's unlabeled rows would outvote the labels, and any gap would do."""
    return weight * jnp.minimum(
        _MOST_ROWS_PER_LABEL * labels.present.sum().astype(H.dtype) / count(H, mask), 1
    )


def _edge_costs(lengths: Array, rate: Array) -> Array:
    """The cap leaves room to add up a path."""
    return jnp.expm1(jnp.minimum(rate * lengths, 0.9 * jnp.log(jnp.finfo(lengths.dtype).max)))


def _lengths(Z: Rows, rows: Array, points: Float[Array, "m d"]) -> Float[Array, "b m"]:
    return root(squared_distances(take(Z, rows) - points[0], points - points[0]))


def _relax(best: Array, edges: Float[Array, "b k"], ends: Int[Array, "b k"], onward: Array) -> Array:
    """Lower the `best` costs by taking one of k edges, and going `onward` from its end."""
    for edge, end in zip(edges.T, ends.T, strict=True):
        best = jnp.minimum(best, edge[:, None] + onward[end])
    return best


@jit
def _cheapest_paths(
    Z: Rows, neighbors: Neighbors, rho: Number, mask: Mask, *, n_landmarks: int
) -> tuple[PathLandmarks, Float[Array, "n m"]]:
    """Bellman-Ford from each row to each landmark. It starts from direct edges, so every cost is finite."""
    real = jnp.ones(len(Z), bool) if mask is None else mask
    points = choose_landmarks(Z, real, n_landmarks=n_landmarks)  # given a mask, it puts copies side by side
    distinct = jnp.append(True, (points[1:] != points[:-1]).any(1))
    rate = jnp.asarray(rho / radius(Z, mask), Z.dtype)
    lengths = map_blocks(lambda rows: _lengths(Z, rows, points), len(Z), block_size(max(points.shape)))
    own_rows = jnp.where(real[:, None], lengths, jnp.inf).argmin(0)
    direct = _edge_costs(lengths, rate).at[own_rows, jnp.arange(len(points))].set(0)
    edges = jnp.where(neighbors.indices < 0, jnp.inf, _edge_costs(neighbors.distances, rate))

    def extend(state: tuple) -> tuple:
        costs = _relax(state[0], edges, neighbors.indices, state[0])
        return costs, (costs < state[0]).any()

    costs, _ = jax.lax.while_loop(lambda state: state[1], extend, (direct, jnp.array(True)))
    return PathLandmarks(points, distinct, rate, costs[own_rows]), costs


@jit
def _classical_scaling(
    landmarks: PathLandmarks, costs: Float[Array, "n m"], mask: Mask, *, n_components: int
) -> tuple[Float[Array, "n h"], Float[Array, "m"], Float[Array, "m h"]]:
    """Return coordinates (squared distances − center)·projection, with the center and the projection."""
    distinct = landmarks.distinct
    among = symmetrize(jnp.log1p(landmarks.costs) ** 2)
    center = column_means(among, distinct)
    products = (center[:, None] + center - center.mean(where=distinct) - among) / 2
    values, axes = principal_axes(products * jnp.outer(distinct, distinct), min(n_components, len(among)))
    values = jnp.maximum(values, 0)
    rest = values.sum() - jnp.cumsum(values)
    kept = (values >= _NEGLIGIBLE * values[0]) | (rest >= _NEGLIGIBLE * values.sum())
    projection = axes * kept * reciprocal(root(values))
    H = matmul(jnp.log1p(costs) ** 2 - center, projection)
    spread = radius(H, mask)
    return H / spread, center, projection / spread


@jit
def _on_distances(planes: Hyperplanes, H: Array, center: Array, projection: Array) -> tuple[Array, ...]:
    coef = matmul(projection, planes.coef)
    return coef, planes.intercept - matmul(center, coef), matmul(H, planes.coef) + planes.intercept


@jit
def _outputs(Z: Rows, landmarks: PathLandmarks, coef: Array, intercept: Array) -> Float[Array, "n c"]:
    points, distinct, rate, onward = landmarks

    def outputs(rows: Array) -> Array:
        lengths = _lengths(Z, rows, points)
        nearest = smallest(jnp.where(distinct, lengths, 2 * lengths.max()), min(_ENTRANCES, len(points)))
        direct = _edge_costs(lengths, rate)
        costs = _relax(direct, jnp.take_along_axis(direct, nearest, 1), nearest, onward)
        return matmul(jnp.log1p(costs) ** 2, coef) + intercept

    return map_blocks(outputs, len(Z), block_size(max(points.shape)))
