"""Semi-supervised sparse metric learning (Liu, Ma, Tao, Liu and Liu 2010; a reconstruction).

    minimize  ⟨Σ, M⟩ − log det M + ρ Σ|M_ab|,    Σ = I + β·XᵀLX/n

L is the Laplacian of W = (1 − α)(I − αP)⁻¹W⁰, symmetrized, with entries smaller than θ set to zero. P is 1/k
on each row's neighbors. W⁰ is 1 on the diagonal and for labeled pairs of one class, and −1 for other pairs of
labeled rows.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.features.pairs import Pairs
from jaxssl.features.scaling import Standardize, scale
from jaxssl.graphs.neighbors import Neighbors, nearest_neighbors
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import LinearMetric, linear_metric, metric_scaler
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, matmul, symmetrize
from jaxssl.numerics.rows import Mask, count
from jaxssl.numerics.status import flag_not_finite
from jaxssl.solvers.graphical_lasso import graphical_lasso


@fit_function
def fit_s3ml(
    X: Float[Array, "n d"],
    labels: Labels | Pairs,
    beta: Number = 10.0,
    rho: Number = 0.1,
    alpha: Number = 0.5,
    theta: Number = 0.01,
    mask: Mask = None,
    *,
    n_neighbors: int = 6,
    standardize: Standardize = "auto",
) -> LinearMetric:
    """Fit S3ML: spread the labeled pairs over the neighbor graph, then solve a graphical lasso for M.

    Our choices are the prior I, the division by n, and lifting the least eigenvalue of XᵀLX to zero, without
    which the problem can be unbounded. Costs O(n³) time and O(n²) memory.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `class_labels`; or similar and dissimilar `Pairs`.
        beta: The weight β of the spread pairs, beside the prior M = I.
        rho: The weight ρ of the L1 penalty.
        alpha: The share α of a pair's affinity that spreads to its neighbors.
        theta: Affinities smaller than this are set to zero.
        mask: True on the real rows. The others are padding, and change no result.
        n_neighbors: How many nearest rows each row is joined to.
        standardize: True poses the objective for columns of variance one, and False in your own units. "auto"
            is like True, but does not magnify columns that are mostly zero.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_s3ml
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> M = fit_s3ml(X, labels, n_neighbors=1).M
    >>> bool(M[0, 0] > M[1, 1])
    True
    """
    scaler = metric_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    spread = _propagator(nearest_neighbors(Z, n_neighbors, mask, neighbor_search="exact"), alpha)
    M, status = _solve(Z, labels, spread, beta, rho, theta, mask)
    return linear_metric(scaler, Z, mask, M, status)


@jit
def _propagator(neighbors: Neighbors, alpha: Number) -> Float[Array, "n n"]:
    """Return (1 − α)(I − αP)⁻¹."""
    listed, n = neighbors.indices >= 0, len(neighbors.indices)
    steps = alpha * listed / jnp.maximum(listed.sum(1, keepdims=True), 1)
    system = (
        jnp.eye(n, dtype=neighbors.distances.dtype).at[jnp.arange(n)[:, None], neighbors.indices].add(-steps)
    )
    return (1 - alpha) * jnp.linalg.inv(system)


@jit
def _solve(
    X: Array, labels: Labels | Pairs, propagator: Array, beta: Number, rho: Number, theta: Number, mask: Mask
) -> tuple[Float[Array, "d d"], Int[Array, ""]]:
    rows, signs = _signs(labels, len(X))
    W = symmetrize(propagator.at[:, rows].add(matmul(propagator[:, rows], signs.astype(X.dtype))))
    W = jnp.where(jnp.abs(W) < theta, 0, W)
    scatter = symmetrize(matmul(X.T, W.sum(1)[:, None] * X - matmul(W, X))) / count(X, mask)
    lift = jnp.maximum(-lapack.eigvalsh(scatter)[0], 0)
    M, status = graphical_lasso(beta * scatter + (1 + beta * lift) * jnp.eye(X.shape[1], dtype=X.dtype), rho)
    return M, jnp.maximum(status, flag_not_finite(labels))


def _signs(labels: Labels | Pairs, n: int) -> tuple[Int[Array, "l"], Int[Array, "l l"]]:
    """Some rows, and W⁰ − I among them: 1 for a similar pair, −1 for a dissimilar one, and otherwise 0."""
    if isinstance(labels, Labels):
        both = labels.present[:, None] & labels.present & (labels.rows[:, None] != labels.rows)
        return labels.rows, both * jnp.where(labels.classes[:, None] == labels.classes, 1, -1)
    ends = jnp.concatenate(labels)
    rows, places = jnp.unique(ends, return_inverse=True, size=min(ends.size, n + 1), fill_value=-1)
    given = jnp.where(jnp.arange(len(ends)) < len(labels.similar), 1, -1) * (ends[:, 0] >= 0)
    signs = jnp.zeros((len(rows), len(rows)), int).at[places[:, 0], places[:, 1]].add(given)
    return rows, jnp.sign(signs + signs.T)
