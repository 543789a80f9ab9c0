"""Semi-supervised sparse metric learning (Liu, Ma, Tao, Liu and Liu 2010; a reconstruction)."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, ScalarLike

from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler
from jaxssl.graphs.neighbors import Neighbors
from jaxssl.methods.common import find_neighbors
from jaxssl.methods.metric.linear import METRIC_SCALING, LinearMetric, apply_metric, linear_metric
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul, symmetrize
from jaxssl.solvers.graphical_lasso import graphical_lasso


def propagator(neighbors: Neighbors, alpha: ScalarLike = 0.5) -> Float[Array, "n n"]:
    """Return (1 − α)(I − αP)⁻¹, with P = 1/k on each row's neighbors. Costs O(n³) time and O(n²) memory."""
    n, k = neighbors.indices.shape
    system = (
        jnp.eye(n, dtype=neighbors.distances.dtype)
        .at[jnp.arange(n)[:, None], neighbors.indices]
        .add(alpha / -k)
    )
    return (1 - alpha) * lapack.inv(system)


def solve_s3ml(
    X: Float[Array, "n d"],
    labels: Labels,
    propagator: Float[Array, "n n"],
    beta: ScalarLike = 10.0,
    rho: ScalarLike = 0.1,
    theta: ScalarLike = 0.01,
) -> tuple[Float[Array, "d d"], Int[Array, ""]]:
    """Minimize ⟨Σ, M⟩ − log det M + ρ·Σ|M_ab| for Σ = I + β·XᵀLX/n; return M and a status.

    L is the Laplacian of W = propagator·W⁰, symmetrized, with entries smaller than θ set to zero. W⁰ is 1 on
    the diagonal and for labeled pairs of one class, and −1 for other labeled pairs. Our choices: the prior
    I, the division by n, and lifting the least eigenvalue of XᵀLX to zero, without which the problem can be
    unbounded. Costs O(n²d) and a graphical lasso.

    >>> from jaxssl import class_labels, nearest_neighbors
    >>> X = jnp.array([[-2.0, -1.0], [-2.0, 1.0], [2.0, -1.0], [2.0, 1.0]])
    >>> labels = class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2)
    >>> M, _ = solve_s3ml(X, labels, propagator(nearest_neighbors(X, 1)))
    >>> bool(M[0, 0] > 5 * M[1, 1])
    True
    """
    pairs = labels.present[:, None] & labels.present & (labels.rows[:, None] != labels.rows)
    signs = jnp.where(pairs, jnp.where(labels.classes[:, None] == labels.classes, 1, -1), 0).astype(X.dtype)
    W = symmetrize(propagator.at[:, labels.rows].add(matmul(propagator[:, labels.rows], signs)))
    W = jnp.where(jnp.abs(W) < theta, 0, W)
    scatter = symmetrize(matmul(X.T, W.sum(1)[:, None] * X - matmul(W, X))) / len(X)
    lift = jnp.maximum(-lapack.eigvalsh(scatter)[0], 0)
    return graphical_lasso(beta * scatter + (1 + beta * lift) * jnp.eye(X.shape[1], dtype=X.dtype), rho)


def _model(scaler: Scaler, Z: Float[Array, "n d"], solution: tuple[Array, Array]) -> LinearMetric:
    return linear_metric(scaler, Z, *solution)


S3ML = Method(
    stages={
        **METRIC_SCALING,
        "neighbors": find_neighbors,
        "propagator": propagator,
        "solution": reading(solve_s3ml, X="Z"),
        "model": _model,
    },
    apply=apply_metric,
    one_by_one=True,
)
