"""Using a graph of the user's: two more fits join the first, on the propagated features and on the edges."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Scaler, fit_scaler, scale
from jaxssl.graphs.propagation import propagate
from jaxssl.methods.auto.model import AutoModel, Summary
from jaxssl.methods.auto.views import scaled_times, sums_of_rows
from jaxssl.methods.auto.votes import remember
from jaxssl.numerics import lapack
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import matmul, reciprocal, root, scattered
from jaxssl.numerics.rows import Mask, Rows, cleared, column_means, copy_groups, count, real_edges
from jaxssl.numerics.sparse import SparseMatrix

_AXES, _POWER_STEPS = 64, 3
_RESTART, _LAST_RESTART = 0.25, 0.3  # for the features, and then for the probabilities that they give
_EVIDENCE_WEIGHT = 2.0
_LESSONS, _RIDGE, _SLOPE, _MOST_SHARE = 3, 0.08, 2.0, 1.5  # of the self-training
_CERTAIN = 1e9  # as a count of labels, this outweighs what a row's features say


def as_features(X: Rows, mask: Mask) -> Rows:
    return scale(fit_scaler(X, mask, standardize="auto"), X, mask)


@jit
def as_edges(graph: SparseMatrix, mask: Mask) -> SparseMatrix:
    """Each row's edges, at length one. A few weak columns could not carry all that the graph knows."""
    graph = real_edges(graph, mask)
    lengths = root(graph.with_values(graph.values**2).row_sums())
    return graph.with_values(graph.values * reciprocal(lengths)[graph.entry_rows])


@jit
def graph_coordinates(Z: Rows, graph: SparseMatrix, mask: Mask) -> Float[Array, "n q"]:
    """The propagated features on their leading principal axes. No n×d array is made of a sparse Z.

    The axes are turned so that the columns have about one variance, and standardizing them changes little.
    """
    rows, d = jnp.arange(len(Z)), Z.shape[1]
    centering = Scaler(column_means(Z, mask), jnp.ones(d, Z.dtype))

    def spread(axes: Array) -> Array:
        return propagate(scaled_times(Z, rows, centering, axes), graph, _RESTART, mask)

    def refine(_: Array, axes: Array) -> Array:
        # Propagation is symmetric, so it is its own transpose.
        return lapack.qr(sums_of_rows(Z, centering, propagate(spread(axes), graph, _RESTART, mask)))[0]

    axes = jax.lax.fori_loop(0, _POWER_STEPS, refine, scattered(d, min(_AXES, d), Z.dtype))
    points = matmul(spread(axes), lapack.qr(scattered(axes.shape[1], axes.shape[1], Z.dtype))[0])
    # A row with many neighbors is pulled toward the center, which says nothing of its class.
    return cleared(points * reciprocal(root((points**2).sum(1, keepdims=True))), mask)


@jit
def join(
    models: list[AutoModel],
    chances: list[Array],
    X: Rows,
    propagated: Array,
    labels: Labels,
    graph: SparseMatrix,
    mask: Mask,
) -> AutoModel:
    """Weigh the fits' probabilities by held-out labels. The report is that of the heaviest fit.

    New rows have no edges, so the first fit answers for them. It remembers the answers for the graph's rows.
    """
    summaries: Summary = jax.tree.map(lambda *each: jnp.stack(each), *(model.summary for model in models))
    evidence = jax.vmap(_evidence)(summaries)
    # What the labels found of the graph says nothing of a row that has no edge, or no path to any of them.
    W = real_edges(graph, mask)
    linked = W.with_values(W.values * (W.entry_rows != W.columns)).row_sums() > 0
    reached = _reached(W, labels)
    usable = jnp.stack([jnp.ones(len(X), bool), linked, linked & reached])
    shares = jax.nn.softmax(jnp.where(usable, evidence[:, None], -jnp.inf), 0)[..., None]
    smoothed = jnp.stack([chances[0], *(_smooth(each, graph, mask) for each in chances[1:])])
    fitted = self_train(cleared((shares * smoothed).sum(0), mask), shares[1], propagated, graph, mask)

    heaviest = evidence.argmax()
    summary = jax.tree.map(lambda each: each[heaviest], summaries)
    apart = ~usable[heaviest, summary.sample]
    summary = summary._replace(
        on_sample=jnp.where(apart[:, None], fitted[summary.sample], summary.on_sample),
        has_copy=summary.has_copy & ~apart,
        reached=summary.reached & (reached[summary.sample] | (heaviest == 0)),
        apart=apart,
    )
    # A new row can't be told from any of its copies in the graph, so it gets the mean of their answers.
    rows = jnp.arange(len(X))
    first = copy_groups(X, rows, jnp.ones(len(X), bool) if mask is None else mask, mask)
    answers = _to_sum_one(jax.ops.segment_sum(fitted, first, len(X)))[first]
    return models[0]._replace(
        status=jnp.stack([model.status for model in models]).max(),
        copies=tuple(remember(models[0].views, X, rows, _CERTAIN * answers)),
        fitted=fitted,
        summary=summary,
    )


def _evidence(summary: Summary) -> Float[Array, ""]:
    """How much better than chance a fit predicts held-out labels. It is zero if none can be held out."""
    folds = summary.folds
    weights = folds.test_weights[-1]
    gains = jnp.where(weights > 0, folds.n_classes * (summary.held_out[0] * folds.targets).sum(1), 1)
    return _EVIDENCE_WEIGHT * matmul(weights, jnp.log(gains)) / jnp.sqrt(folds.weights[-1].sum())


def _reached(graph: SparseMatrix, labels: Labels) -> Bool[Array, "n"]:
    """Which rows a path joins to a label."""

    def grow(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return state[1], state[1] | (graph.times(state[1][:, None].astype(graph.dtype))[:, 0] > 0)

    none = jnp.zeros(len(graph), bool)
    return jax.lax.while_loop(
        lambda state: (state[0] != state[1]).any(), grow, (none, none.at[labels.rows].max(labels.present))
    )[1]


def self_train(
    chances: Float[Array, "n c"], share: Array, Z: Float[Array, "n q"], graph: SparseMatrix, mask: Mask
) -> Float[Array, "n c"]:
    """Fit a ridge regression on Z to every row's answer, add it to the `chances`, and repeat with the sum.

    A few labels place the classes roughly. The answers of all rows, though noisier, place them better. Where
    the classes are curved, a linear fit explains little of the chances, and so it gets almost no say.
    """
    Z, exists = cleared(Z - column_means(Z, mask), mask), chances.any(0)
    centered = cleared(chances - column_means(chances, mask), mask)
    scatter = matmul(Z.T, Z)
    ridge = _RIDGE * jnp.trace(scatter) + jnp.finfo(Z.dtype).eps
    solve = lapack.solver(scatter + ridge * jnp.eye(len(scatter), dtype=Z.dtype), definite=True)

    def lesson(_: Array, answers: Array) -> Array:
        scores = matmul(Z, solve(matmul(Z.T, _to_sum_one(answers**2))))
        scores *= reciprocal(root((scores**2).sum() / (count(Z, mask) * exists.sum())))
        explained = (scores * centered).sum() ** 2 * reciprocal((scores**2).sum() * (centered**2).sum())
        learned = jax.nn.softmax(_SLOPE * scores, where=exists)
        return _to_sum_one(chances + _MOST_SHARE * share * explained**2 * _smooth(learned, graph, mask))

    return jax.lax.fori_loop(0, _LESSONS, lesson, chances)


def _smooth(chances: Float[Array, "n c"], graph: SparseMatrix, mask: Mask) -> Float[Array, "n c"]:
    return _to_sum_one(propagate(chances, graph, _LAST_RESTART, mask))


def _to_sum_one(A: Float[Array, "n c"]) -> Float[Array, "n c"]:
    return A * reciprocal(A.sum(1, keepdims=True))
