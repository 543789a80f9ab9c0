"""Ridge fits on the labeled rows, their evidence, and the first round: a mixture of them on fixed kernels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxssl.methods.auto.bases import Kernels, center
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.views import Sample, mean_over
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.calibration import log_likelihoods

_RIDGES, _RIDGE_PRIOR = (0.003, 0.05, 1.0), (0.0, -0.5, 0.5)
_HELD_OUT_WEIGHT, _MARGINAL_WEIGHT = 2.0, 1.25
# Log prior weights. Columns: linear, smoother linear, exponential, graph, smoother graph.
_KERNEL_PRIOR = np.array(
    [
        [-2.0, 2.2, -1.0, -0.5, 0.5],  # columns as given
        [-0.7, 2.0, 2.0, -0.5, 1.0],  # standardized
        [-1.0, -1.0, -1.0, 0.0, 0.2],  # whitened among neighbors
    ]
)
_MIXED_UNITS_PENALTY = 1.3
# These take nothing from unlabeled rows but the scales, and the principal axes of a wide table.
_SUPERVISED = np.outer([True, True, False], [True, False, True, False, False])


class Member(NamedTuple):
    """Scores are kernel·coef + intercept. Their variances over the sample sum to one."""

    coef: Float[Array, "r c"]
    intercept: Float[Array, "c"]
    labeled_scores: Float[Array, "l c"]
    marginal: Float[Array, ""]
    """The log marginal likelihood as a Gaussian process, over the root of the number of targets."""


class ViewFits(NamedTuple):
    coef: Float[Array, "5 runs ridges r c"]
    intercept: Float[Array, "5 runs ridges c"]
    marginal: Float[Array, "5 runs ridges"]
    evidence: Float[Array, "5 runs ridges"]


class FirstRound(NamedTuple):
    """Two weighted means: of all members, and of the supervised ones alone."""

    scores: Float[Array, "2 runs m+l c"]
    best_marginal: Float[Array, "runs"]
    coef: Float[Array, "views 5 r c"]
    """With `intercept`, this gives the last run's mean of all members."""
    intercept: Float[Array, "c"]


@jit
def fit_view(kernels: Kernels, sample: Sample, folds: Folds) -> ViewFits:
    """Fit each of a view's kernels with every ridge, in every run."""

    def fit(K: Array) -> ViewFits:
        members = fit_members(K, sample.real, folds, folds.weights, _RIDGES)
        return ViewFits(
            members.coef, members.intercept, members.marginal, evidence(members.labeled_scores, folds)
        )

    return jax.lax.map(fit, kernels.values)


@jit
def first_round(sample: Sample, kernels: list[Kernels], fits: list[ViewFits]) -> FirstRound:
    """Weigh the fits by prior, held-out evidence and marginal likelihood."""
    coef, intercept, marginal, held_out = jax.tree.map(lambda *each: jnp.concatenate(each), *fits)
    best = marginal.max((0, 2))
    priors = jnp.asarray(np.stack([_KERNEL_PRIOR, np.where(_SUPERVISED, _KERNEL_PRIOR, -np.inf)]), best.dtype)
    priors = priors.at[:, 0].add(-_MIXED_UNITS_PENALTY * _mixed_units(sample.limits)).reshape(2, -1, 1, 1)
    logits = priors + jnp.array(_RIDGE_PRIOR, best.dtype) + held_out + _MARGINAL_WEIGHT * marginal
    weights = jax.nn.softmax(logits, (1, 3))
    coef, intercept = (weights[..., None, None] * coef).sum(3), (weights[..., None] * intercept).sum((1, 3))
    scores = intercept[:, :, None] + sum(
        jnp.einsum("knr,pkfrc->pfnc", view.values, part, precision="highest")
        for view, part in zip(kernels, jnp.split(coef, len(kernels), 1), strict=True)
    )
    last = coef[0, :, -1].reshape(*_KERNEL_PRIOR.shape, *coef.shape[-2:])
    return FirstRound(scores, best, last, intercept[0, -1])


def fit_members(
    K: Float[Array, "m+l r"],
    real: Bool[Array, "m"],
    folds: Folds,
    weights: Float[Array, "runs l"],
    ridges: tuple[float, ...],
) -> Member:
    """Minimize Σ w_i ‖y_i − f(x_i) − b‖² + ridge·‖f‖², for each run's weights and each ridge.

    `K` holds the kernel's values on the centers, less their mean. It is scaled to variance one among them.
    """
    m, r, c = len(real), K.shape[1], folds.n_classes
    identity, eps = jnp.eye(r, dtype=K.dtype), jnp.finfo(K.dtype).eps
    gram = center(K[m : m + r], folds.centers)
    factor = folds.centers.sum() / jnp.trace(gram)
    # Tiny distances are rounded to zero, so centers that nearly coincide can make the matrix indefinite.
    root = lapack.cholesky(factor * gram + (10 * eps**0.5 + min(ridges) ** 2 / 10) * identity)
    # The factorization fails only if the centers differ by nothing but rounding, and then they teach nothing.
    to_features = factor * lapack.solve_lower(root, identity).T
    to_features = jnp.where(jnp.isfinite(root).all(), to_features, 0)
    features = matmul(K[m:], to_features)  # Nyström's, exact on the centers
    # Many members learn their spread over the sample faster from this than from their scores on it.
    deviations = real[:, None] * (K[:m] - mean_over(K[:m], real))
    covariance = matmul(deviations.T, deviations) / real.sum() if len(ridges) > 1 else None

    def run(w: Array) -> Member:
        count = w.sum()
        A, Y = features - matmul(w, features) / count, folds.targets - matmul(w, folds.targets) / count
        scatter, moments = matmul(A.T * w, A), matmul(A.T * w, Y)

        def member(ridge: Array) -> Member:
            ridge += 10 * eps * jnp.trace(scatter)  # above the rounding, which matters in float32
            root = lapack.cholesky(scatter / ridge + identity, symmetrize_input=False)
            solution = lapack.cholesky_solve(root, moments / ridge)
            misfit = matmul(w, (Y - matmul(A, solution)) ** 2).sum() + ridge * (solution**2).sum()
            marginal = -(count - 1) * jnp.log(misfit) / 2 - jnp.log(jnp.diag(root)).sum()
            coef = matmul(to_features, solution)
            scores = matmul(K[m:], coef)
            if covariance is None:
                variance = (matmul(deviations, coef) ** 2).sum() / real.sum()
            else:
                variance = jnp.abs((coef * matmul(covariance, coef)).sum())
            unit, mean = jax.lax.rsqrt(variance + eps), matmul(w, scores) / count
            return Member(
                unit * coef, -unit * mean, unit * (scores - mean), marginal * jnp.sqrt((c - 1) / count)
            )

        return jax.lax.map(member, jnp.array(ridges, K.dtype))

    return jax.lax.map(run, weights)


def evidence(scores: Float[Array, "runs k rows c"], folds: Folds) -> Float[Array, "runs k"]:
    """How well k members predict labels that they did not see. Each run asks only the labels that it has.

    Dividing the log-likelihood by the root of their number keeps more members in play than Bayes's rule.
    """
    by_label = jax.vmap(
        lambda member: log_likelihoods(folds.held_out(member), folds.targets, folds.absent), 1
    )(scores)
    by_slope = matmul(by_label, folds.test_weights.T)
    return _HELD_OUT_WEIGHT * jax.nn.logsumexp(by_slope, 1).T / jnp.sqrt(folds.weights.sum(1, keepdims=True))


def _mixed_units(limits: Float[Array, "2 d"]) -> Float[Array, ""]:
    """From 0, where all columns have the same range, to 2, where comparing them as given makes no sense."""
    varies = limits[1] > limits[0]
    sizes = jnp.log(jnp.where(varies, limits[1] - limits[0], 1))
    count = jnp.maximum(varies.sum(), 1)
    deviation = (varies * jnp.abs(sizes - sizes.sum() / count)).sum() / count
    return jnp.minimum(1.25 * deviation, 2)
