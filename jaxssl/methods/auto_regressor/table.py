"""Two views of a table's columns, and its labeled rows with copies merged and dealt into folds."""

from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler, fit_scaler, scale
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import reciprocal
from jaxssl.numerics.rows import Mask, column_means, column_variances, copy_groups, evenly, row_keys, take

FEWEST_FOLDS, MOST_FOLDS = 4, 10
_SAMPLE_ROWS = 256
_SCORE_STEP = 0.3
_KNOT_SHARES = [NormalDist().cdf(_SCORE_STEP * step) for step in range(-8, 9)]


class ColumnViews(NamedTuple):
    """Maps rows to their standardized columns, and to the normal scores of the columns' ranks."""

    scaler: Scaler
    knots: Float[Array, "k d"]
    """Each column's quantiles at evenly spaced normal scores."""

    def __call__(self, X: Float[Array, "n d"]) -> Float[Array, "2 n d"]:
        def climb(scores: Array, ends: tuple[Array, Array]) -> tuple[Array, None]:
            low, high = ends
            slope = jnp.clip((X - low) * reciprocal(high - low), 0, 1) - 0.5
            # A value that fills several knots gets the middle of their scores.
            return scores + _SCORE_STEP * jnp.where(high > low, slope, jnp.sign(X - low) / 2), None

        Z = scale(self.scaler, X)
        scores = jax.lax.scan(climb, jnp.zeros_like(Z), (self.knots[:-1], self.knots[1:]))[0]
        return jnp.stack([Z, scores * (self.scaler.factor > 0)])


class Survey(NamedTuple):
    """What is known of a table before any label is read."""

    views: ColumnViews
    order: Int[Array, "n"]
    """The rows in an order that looks random but depends on their content alone."""
    probes: Float[Array, "2 s d"]
    """Blends of two rows each. They are spread as the table's rows are, but none of them has a label."""
    real: Bool[Array, "s"]
    """Which probes are not padding."""
    variances: Float[Array, "2 d"]


class Folds(NamedTuple):
    """The distinct labeled rows, in the survey's order."""

    points: Float[Array, "2 l d"]
    targets: Float[Array, "l"]
    """The mean of the labels of a row's copies."""
    copies: Float[Array, "l"]
    """How many labels each row stands for. It is zero on padding."""
    entries: Int[Array, "l"]
    """Where each of the given labels went."""
    n_folds: Int[Array, ""]

    def without(self, fold: Array | int) -> Float[Array, "l"]:
        """`copies`, with zeros in one fold. No row is in the fold numbered `n_folds`."""
        return self.copies * (jnp.arange(len(self.copies)) % self.n_folds != fold)


@jit
def survey(X: Float[Array, "n d"], mask: Mask = None) -> Survey:
    """Fit the views. The quantiles come from a sample, so that only one number for each row is sorted."""
    scaler = fit_scaler(X, mask)
    order = jnp.argsort(row_keys(scale(scaler, X, mask), mask))
    picked, real = evenly(jnp.ones(len(X), bool) if mask is None else jnp.asarray(mask)[order], _SAMPLE_ROWS)
    sample = take(X, order[picked]).astype(scaler.center.dtype)
    ranked = jnp.sort(jnp.where(real[:, None], sample, jnp.inf), axis=0)
    knots = ranked[(jnp.array(_KNOT_SHARES) * real.sum()).astype(int)]
    # Standardizing would blow up a rare category. This puts any column's two values 2 apart, if it has two.
    rare = jnp.minimum(column_means((knots[len(knots) // 2] != X).astype(knots.dtype), mask), 0.5)
    views = ColumnViews(scaler._replace(factor=scaler.factor * 2 * jnp.sqrt(rare * (1 - rare))), knots)
    points = views(sample)
    probes = (points[:, 1:] + points[:, :-1]) / 2**0.5
    return Survey(views, order, probes, real[1:], jax.vmap(column_variances, (0, None))(points, real))


@jit
def make_folds(X: Float[Array, "n d"], labels: Labels, table: Survey, mask: Mask = None) -> Folds:
    """Merge copies, so that a row that is held out leaves no twin behind."""
    n, size = len(X), len(labels.rows)
    first = copy_groups(scale(table.views.scaler, X, mask), labels.rows, labels.present, mask)
    leads = labels.present & (first == jnp.arange(size))
    place = jnp.zeros(n, int).at[table.order].set(jnp.arange(n))
    order = jnp.argsort(jnp.where(leads, place[labels.rows], n))
    entries = jnp.zeros_like(order).at[order].set(jnp.arange(size))[first]
    points = table.views(take(X, labels.rows[jnp.where(leads[order], order, order[0])]))
    weights = labels.present.astype(points.dtype)
    copies = jnp.zeros_like(weights).at[entries].add(weights)
    # Summing differences from the first copy keeps equal labels exactly equal.
    given = labels.targets[:, 0].astype(points.dtype)
    excess = jnp.zeros_like(weights).at[entries].add(weights * (given - given[first]))
    # Few labels need many folds, so that each fit has nearly all of them. Many labels make each fit dear.
    n_folds = jnp.clip(1500 // jnp.maximum(leads.sum(), 1), FEWEST_FOLDS, MOST_FOLDS)
    return Folds(points, given[order] + excess * reciprocal(copies), copies, entries, n_folds)
