"""The second round: four learned metrics, with an exponential kernel in each.

Two follow Fisher's criterion on the first round's soft labels. Two compare the ranks of the few columns that
best explain the given labels. Each run learns its own, so a held-out label never shapes the metric that it
judges.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.methods.auto.bases import center
from jaxssl.methods.auto.folds import Folds
from jaxssl.methods.auto.members import FirstRound, fit_members
from jaxssl.methods.auto.views import (
    MAX_COLUMNS,
    STANDARDIZED,
    Sample,
    distances,
    inverse_root,
    mean_over,
    radius,
    relative,
)
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows, take
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.solvers.calibration import usual_slope

# In order: Fisher's over all directions; Fisher's column by column; several columns; one or two columns.
_PRIOR = (0.5, -0.5, -1.0, -2.0)  # log weights, against 0 for the first round
_MARGINAL_WEIGHT = (0.25, 0.25, 0.9, 0.9)
_MANHATTAN = (False, True, False, False)
_ON_RANKS = (False, False, True, True)
_SOFT_LABEL_SHARPNESS = 3.0
_LABELED_SHARE = 0.2
_RIDGE = 0.05
_PAIR_SHARPNESS = 8
_CHOSEN_COLUMNS, _CANDIDATE_COLUMNS, _KNOTS = 16, 2048, 48


class MetricFit(NamedTuple):
    """Scores are exp(−distance(z·transform, centers)/width)·coef + intercept."""

    transform: Float[Array, "q q"]
    manhattan: Bool[Array, ""]
    centers: Float[Array, "r q"]
    width: Float[Array, ""]
    coef: Float[Array, "r c"]
    intercept: Float[Array, "c"]


class Ranks(NamedTuple):
    """Maps some columns to their ranks, from −½ to ½, by straight lines between known values."""

    columns: Int[Array, "k"]
    knots: Float[Array, "knots k"]
    ranks: Float[Array, "knots k"]


class SecondRound(NamedTuple):
    """The scores and log prior weights of the four fits, and what the last run needs for new rows."""

    scores: Float[Array, "runs 4 m+l c"]
    priors: Float[Array, "2 runs 4"]
    """Among all members, and among the supervised ones alone."""
    metrics: MetricFit
    ranks: Ranks


@jit
def second_round(X: Rows, sample: Sample, first: FirstRound, folds: Folds) -> SecondRound:
    Z, m, real = folds.coordinates[STANDARDIZED], len(sample.rows), sample.real
    candidates, values = _candidate_columns(X, sample, folds)
    labeled_ranks = _rank(candidates, values[m:])

    def run(given: tuple[Array, Array]) -> tuple[tuple[MetricFit, Array, Array], Ranks]:
        first_scores, weights = given
        soft = jax.nn.softmax(
            _SOFT_LABEL_SHARPNESS * usual_slope(folds.n_classes) * first_scores[:m] + folds.absent
        )
        unlabeled, labeled = (
            real[:, None] * soft / real.sum(),
            weights[:, None] * folds.targets / weights.sum(),
        )
        membership = jnp.concatenate([(1 - _LABELED_SHARE) * unlabeled, _LABELED_SHARE * labeled])
        fisher = _fisher_transforms(Z, membership, sample.distinct.sum() + weights.sum(), sample.width)
        chosen, by_column = _column_transforms(
            labeled_ranks, folds.targets, weights, sample.width, Z.shape[1]
        )
        ranks = jax.tree.map(lambda a: a[..., chosen], candidates)
        U = _widen(_rank(ranks, values[:, chosen]), Z.shape[1])

        def fit(metric: tuple[Array, Array, Array]) -> tuple[MetricFit, Array, Array]:
            transform, manhattan, on_ranks = metric
            moved = matmul(jnp.where(on_ranks, U, Z), transform)
            size = radius(moved[:m], real)
            points = moved[m : m + len(folds.centers)] / size
            D = distances(moved / size, points, manhattan)
            width = mean_over(mean_over(D[:m], real)[:, None], folds.centers)[0] + jnp.finfo(D.dtype).eps
            K = center(jnp.exp(-D / width).T, folds.centers).T
            member = jax.tree.map(lambda a: a[0, 0], fit_members(K, real, folds, weights[None], (_RIDGE,)))
            coef = center(member.coef, folds.centers)
            metric_fit = MetricFit(transform / size, manhattan, points, width, coef, member.intercept)
            return metric_fit, matmul(K, coef) + member.intercept, member.marginal

        transforms = jnp.concatenate([fisher, by_column])
        return jax.lax.map(fit, (transforms, jnp.array(_MANHATTAN), jnp.array(_ON_RANKS))), ranks

    (metrics, scores, marginal), ranks = jax.lax.map(run, (first.scores[0], folds.weights))
    prior, marginal_weight = jnp.array([_PRIOR, _MARGINAL_WEIGHT], Z.dtype)
    logits = prior + marginal_weight * (marginal - first.best_marginal[:, None])
    priors = jnp.stack([logits, jnp.where(jnp.array(_ON_RANKS), logits, -jnp.inf)])
    return SecondRound(scores, priors, *jax.tree.map(lambda a: a[-1], (metrics, ranks)))


def metric_scores(
    metrics: MetricFit, ranks: Ranks | None, Z: Float[Array, "b q"], X: Rows, rows: Int[Array, "b"]
) -> Float[Array, "b c"]:
    """The sum of the fits' scores on X[rows], whose standardized view is Z."""
    U = Z if ranks is None else _widen(_rank(ranks, _take_columns(X, rows, ranks.columns)), Z.shape[1])

    def scores(metric: tuple[MetricFit, Array]) -> Array:
        fit, on_ranks = metric
        D = distances(matmul(jnp.where(on_ranks, U, Z), fit.transform), fit.centers, fit.manhattan)
        return matmul(jnp.exp(-D / fit.width), fit.coef) + fit.intercept

    return jax.lax.map(scores, (metrics, jnp.array(_ON_RANKS[: len(metrics.width)]))).sum(0)


def _fisher_transforms(
    Z: Float[Array, "n q"], membership: Float[Array, "n c"], count: Array, width: Array
) -> Array:
    """Fisher's criterion, shrunk: over all directions, and column by column. `membership` sums to one."""
    shares, mass, eps = membership.sum(0), membership.sum(1), jnp.finfo(Z.dtype).eps
    Z = Z - matmul(mass, Z)
    means = matmul(membership.T, Z) / jnp.maximum(shares, eps)[:, None]
    total, between = matmul(Z.T * mass, Z), matmul(means.T * shares, means)
    within = total - between

    whitener = inverse_root(within, 0.03 + width / count, width)
    separations, directions = lapack.eigh(matmul(whitener, matmul(between, whitener)))
    discriminant = matmul(whitener, directions * jnp.sqrt(relative(separations, width) + 0.3))
    noise = jnp.diag(within) + 0.05 * jnp.diag(total) + eps
    return jnp.stack([discriminant, jnp.diag(relative(jnp.diag(between) / noise, width) + 0.1)])


def _column_transforms(
    U: Float[Array, "l p"], targets: Float[Array, "l c"], weights: Float[Array, "l"], width: Array, q: int
) -> tuple[Int[Array, "k"], Float[Array, "2 q q"]]:
    """Choose the columns whose ranks the classes explain best. Weigh them gently, and by Bayes's rule."""
    count, eps = weights.sum(), jnp.finfo(U.dtype).eps

    def explained_share(sums: Float[Array, "c ..."], squares: Array) -> Array:
        """The share of a variable's variance that lies between the classes, from its weighted sums."""
        whole = sums.sum(0) ** 2 / count
        between = jnp.tensordot(
            1 / jnp.maximum(matmul(weights, targets), eps), sums**2, 1, precision="highest"
        )
        return jnp.maximum(between - whole, 0) / (squares - whole + 1e-5 * count)

    by_class = targets.T * weights
    straight, folded = (explained_share(matmul(by_class, V), matmul(weights, V**2)) for V in (U, jnp.abs(U)))
    # The distance from the middle finds a class that lies in a band. Every further try costs a penalty.
    explained = jnp.maximum(straight, folded - 3 / count)
    if U.shape[1] <= MAX_COLUMNS:  # products find two columns that decide together, though neither does alone
        V = jnp.tanh(_PAIR_SHARPNESS * U)
        sums = jax.lax.map(lambda w: matmul(V.T * w, V), by_class)
        pairs = explained_share(sums, matmul(V.T**2 * weights, V**2)).max(1)
        explained = jnp.maximum(explained, pairs - (3 + 2 * jnp.log(width)) / count)
    # Without this, rounding would break ties.
    earlier_first = eps**0.5 / jnp.arange(1, U.shape[1] + 1, dtype=U.dtype) ** 0.5
    explained, chosen = jax.lax.top_k(
        jnp.where((U[0] != U).any(0), explained + earlier_first, 0), min(_CHOSEN_COLUMNS, U.shape[1])
    )
    posterior = jax.nn.softmax(-(count - 1) / 3 * jnp.log1p(-0.95 * explained))
    return chosen, jax.vmap(jnp.diag)(_widen(jnp.stack([explained**1.5, posterior]), q))


def _candidate_columns(X: Rows, sample: Sample, folds: Folds) -> tuple[Ranks, Float[Array, "m+l p"]]:
    """The columns that vary in most rows, with their values on the sample and the labeled rows."""
    columns = jnp.arange(X.shape[1])
    if len(columns) > _CANDIDATE_COLUMNS:
        columns = jnp.argsort(-sample.variety)[:_CANDIDATE_COLUMNS]
    values = _take_columns(X, jnp.concatenate([sample.rows, folds.rows]), columns)
    drawn = values[jnp.arange(_KNOTS - 2) * sample.real.sum() // (_KNOTS - 2)]
    knots = jnp.sort(jnp.concatenate([drawn, sample.limits[:, columns]]), 0)
    ranks = jnp.sign(knots[:, None] - knots).mean(1) / 2  # equal values share their mean rank
    return Ranks(columns, knots, ranks), values


def _rank(ranks: Ranks, values: Float[Array, "b k"]) -> Float[Array, "b k"]:
    gaps, steps = jnp.diff(ranks.knots, axis=0), jnp.diff(ranks.ranks, axis=0)

    def climb(total: Array, segment: tuple[Array, Array, Array]) -> tuple[Array, None]:
        start, slope, step = segment
        return total + jnp.clip((values - start) * slope, 0, step), None

    segments = ranks.knots[:-1], steps / jnp.where(gaps > 0, gaps, 1), steps
    return jax.lax.scan(climb, jnp.broadcast_to(ranks.ranks[0], values.shape), segments)[0]


def _take_columns(X: Rows, rows: Int[Array, "b"], columns: Int[Array, "k"]) -> Float[Array, "b k"]:
    if not isinstance(X, SparseMatrix):
        return take(X, rows)[:, columns]
    k = len(columns)
    place = jnp.full(X.n_columns, k).at[columns].set(jnp.arange(k))
    return take(dataclasses.replace(X, columns=place[X.columns], n_columns=k + 1), rows)[:, :k]


def _widen(A: Float[Array, "b k"], q: int) -> Float[Array, "b q"]:
    """Add columns of zeros, so that all four metrics have one shape and share their compiled code."""
    return jnp.pad(A, ((0, 0), (0, q - A.shape[1])))
