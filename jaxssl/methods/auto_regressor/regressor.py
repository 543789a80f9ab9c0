"""The regressor with no settings: its fit, what held-out labels say of it, and which rows to label next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.features.labels import Labels
from jaxssl.methods.auto.advice import N_ADVISED
from jaxssl.methods.auto_regressor.processes import ProcessMixture, blend, fit_mixture, kernels, predict
from jaxssl.methods.auto_regressor.relevance import column_factors
from jaxssl.methods.auto_regressor.table import FEWEST_FOLDS, ColumnViews, Folds, Survey, make_folds, survey
from jaxssl.methods.checks import fit_function
from jaxssl.numerics.blocks import map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import inner, matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, evenly, take
from jaxssl.numerics.status import flag_not_finite

_CANDIDATES = 256
_BLOCK_ROWS = 512


class Summary(NamedTuple):
    """For each of the given labels, what a fit without it and its copies says of its row."""

    held_out: Float[Array, "l"]
    doubt: Float[Array, "l"]
    group: Int[Array, "l"]
    """The same number for copies of one row."""
    label_next: Int[Array, "k"]
    """Positions in X, the best first, and then −1."""


@brief
class AutoRegressorModel(NamedTuple):
    """Call it on rows for their predictions, n×1."""

    views: ColumnViews
    mixture: ProcessMixture
    usual_doubt: Float[Array, ""]
    """The doubt on a typical new row. Dividing by it makes the folds' fits and the last one comparable."""
    status: Int[Array, ""]
    summary: Summary | None = None

    def __call__(self, X: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        return predict_with_doubt(self, X)[:, :1]


@fit_function
def fit_auto_regressor(X: Float[Array, "n d"], labels: Labels, mask: Mask = None) -> AutoRegressorModel:
    """Fit the regressor with no settings. `model(X)` gives each row's expected target, n×1.

    It averages Gaussian processes by their marginal likelihood: with three kernels, on standardized and on
    rank-normal columns that are weighted by relevance, for the target and for two logarithms of it. The
    whole fit is repeated without each fold of labels, for `model.summary`. Up to 256 labels it costs
    O(nld + l³); beyond, the cost is linear in the number of labels l.

    Args:
        X: The rows, n×d.
        labels: The labeled rows, from `real_labels`, with one output.
        mask: True on the real rows. The others are padding, and change no result.

    >>> import numpy as np, jaxssl
    >>> X = np.random.default_rng(0).normal(size=(48, 4))
    >>> y = np.exp(X[:, :1] / 2)
    >>> model = fit_auto_regressor(X, jaxssl.real_labels(y, np.arange(48) < 24))
    >>> bool(np.abs(model(X) - y).mean() < 0.05)
    True
    """
    if (outputs := labels.targets.shape[1]) != 1:
        raise ValueError(
            f"This method predicts one quantity, but y has {outputs} columns. Fit each by itself."
        )
    table = survey(X, mask)
    folds = make_folds(X, labels, table, mask)
    factors = column_factors(table, folds)
    mixture, usual_doubt, held_out = fit_and_test(table, folds, factors)
    advice = rows_to_label(X, labels, table, mixture, mask)
    return assemble(labels, table, folds, mixture, usual_doubt, held_out, advice)


@jit
def predict_with_doubt(model: AutoRegressorModel, X: Float[Array, "n d"]) -> Float[Array, "n 2"]:
    """Each row's prediction, and the error to expect of it relative to that of a usual row."""

    def on_block(rows: Array) -> Array:
        mean, doubt = predict(model.mixture, model.views(take(X, rows)))
        return jnp.stack([mean, doubt / model.usual_doubt], 1)

    return map_blocks(on_block, len(X), _BLOCK_ROWS)


@jit
def fit_and_test(
    table: Survey, folds: Folds, factors: Float[Array, "fits 2 d"]
) -> tuple[ProcessMixture, Float[Array, ""], Float[Array, "l 2"]]:
    """Fit without each fold in turn, and last on all labels. Return that fit and the held-out answers."""
    size, n_probes = len(folds.copies), len(table.real)
    places = jnp.arange(size // FEWEST_FOLDS + 1)  # a fold holds every n_folds-th label

    @jax.jit  # traced once, though it is called twice
    def fit(fold: Array) -> tuple[ProcessMixture, Array, Array]:
        mixture = fit_mixture(folds, folds.without(fold), factors[fold])
        tested = folds.points[:, jnp.minimum(fold + folds.n_folds * places, size - 1)]
        points = jnp.concatenate([table.probes, tested], 1)
        mean, doubt = map_blocks(lambda rows: predict(mixture, points[:, rows]), points.shape[1], _BLOCK_ROWS)
        usual = jnp.exp(jnp.log(doubt[:n_probes]).mean(where=table.real))
        return mixture, usual, jnp.stack([mean, doubt / usual], 1)[n_probes:]

    def step(fold: Array, state: tuple) -> tuple:
        mixture, usual, answers = fit(fold)
        rows = jnp.where(fold < folds.n_folds, fold + folds.n_folds * places, size)
        return mixture, usual, state[2].at[rows].set(answers, mode="drop")

    mixture, usual, _ = jax.tree.map(jnp.zeros_like, jax.eval_shape(fit, folds.n_folds))
    return jax.lax.fori_loop(0, folds.n_folds + 1, step, (mixture, usual, jnp.ones((size, 2), usual.dtype)))


@jit
def rows_to_label(
    X: Float[Array, "n d"], labels: Labels, table: Survey, mixture: ProcessMixture, mask: Mask = None
) -> Int[Array, "k"]:
    """Pick, greedily, the rows whose labels would most lower the variance on the unlabeled rows."""
    unlabeled = jnp.ones(len(X), bool) if mask is None else jnp.asarray(mask)
    unlabeled = unlabeled.at[jnp.where(labels.present, labels.rows, len(X))].set(False, mode="drop")
    picked, real = evenly(unlabeled[table.order], _CANDIDATES)
    rows = table.order[picked]
    U = mixture.place(table.views(jnp.where(real[:, None], take(X, rows), table.views.knots[0])))
    known = matmul(blend(mixture, kernels(U, mixture.centers)), mixture.explained)
    covariance = (blend(mixture, kernels(U, U)) - inner(known, known)) * real * real[:, None]

    def pick(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        covariance, free = state
        variance = jnp.maximum(jnp.diag(covariance), 0) + mixture.noise
        best = jnp.where(free, (covariance**2).sum(1) / variance, -1).argmax()
        covariance -= covariance[best, :, None] * covariance[best] / variance[best]
        return (covariance, free.at[best].set(False)), jnp.where(free[best], rows[best], -1)

    return jax.lax.scan(pick, (covariance, real), length=N_ADVISED)[1]


@jit
def assemble(
    labels: Labels,
    table: Survey,
    folds: Folds,
    mixture: ProcessMixture,
    usual: Array,
    held_out: Array,
    advice: Array,
) -> AutoRegressorModel:
    summary = Summary(held_out[folds.entries, 0], held_out[folds.entries, 1], folds.entries, advice)
    # With no label at all, the ratio is 0/0.
    status = flag_not_finite((mixture.coef, usual, labels.targets.sum() / labels.present.sum()))
    return AutoRegressorModel(table.views, mixture, usual, status, summary)
