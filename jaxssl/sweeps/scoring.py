"""From a cell's outputs to its errors and scores."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.estimators.kinds import require_a_column_each
from jaxssl.features.labels import Labels
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.rows import Mask, Rows, copy_groups
from jaxssl.numerics.status import flag_not_finite, usable
from jaxssl.solvers.calibration import probabilities
from jaxssl.solvers.left_out import HeldOut
from jaxssl.sweeps.scores import Answers, Score

Task = Literal["classification", "regression", "embedding"]


@jit
def cell_errors(
    outputs: Float[Array, "n c"],
    status: Int[Array, ""],
    labels: Labels,
    truth: Array,
    scored: dict[str, Bool[Array, "n"]],
    *,
    task: Task,
) -> dict[str, Array]:
    """Return the status, and the error on each set of `scored` rows: a fraction, or an RMSE."""
    if task != "embedding":
        require_a_column_each(outputs, labels.targets.shape[1])
    predicted = nearest_label(outputs, labels) if task == "embedding" else _decide(outputs, task)
    errors = {f"{name}_error": error(predicted, truth, rows) for name, rows in scored.items()}
    return errors | {"status": jnp.maximum(status, usable(status) * flag_not_finite(outputs.sum()))}


def answers_of(
    outputs: Array,
    labels: Labels,
    held_out: HeldOut | None,
    classes: Array | None,
    *,
    task: Task,
    n_classes: int,
) -> Answers:
    """Put a fit's outputs in terms of all `n_classes` classes of y. It knows only those in `classes`."""
    if classes is None:
        return Answers(outputs, outputs, outputs)
    if task == "embedding":
        outputs = jax.nn.one_hot(nearest_label(outputs, labels), len(classes), dtype=float)
    outputs = outputs[:, : len(classes)]
    chances = probabilities(outputs, held_out)
    if len(classes) == n_classes:
        return Answers(outputs.argmax(1), outputs, chances)
    lowest = jnp.broadcast_to(jnp.minimum(outputs.min(), 0), (len(outputs), n_classes))
    return Answers(
        classes[outputs.argmax(1)],
        lowest.at[:, classes].set(outputs),
        (0 * lowest).at[:, classes].set(chances),
    )


def all_scores(
    y: Array, answers: Answers, scored: dict[str, Bool[Array, "n"]], *, scores: tuple[Score, ...]
) -> dict[str, Array]:
    """Each score on each set of rows."""
    return {
        f"{part}_{score.name}": score(y, answers, rows) for part, rows in scored.items() for score in scores
    }


def testable_labels(X: Rows, labels: Labels, mask: Mask, *, task: Task) -> Bool[Array, "l"]:
    """The labels that leaving one out can test: those with a classmate that is not a copy.

    A class's only label is wrong in every cell once it is left out, and is least wrong in the cells that
    learn nothing. Unless most classes can be tested none is, since a cell could win by ignoring the others.
    """
    distinct = labels.present & (
        copy_groups(X, labels.rows, labels.present, mask) == jnp.arange(len(labels.rows))
    )
    if task == "regression":
        return labels.present & (distinct.sum() > 1)
    testable = (distinct[:, None] * labels.targets).sum(0) > 1
    return labels.present & testable[labels.classes] & (2 * testable.sum() > len(testable))


@jit
def left_out_errors(
    left_out: Float[Array, "l c"], labels: Labels, tested: Array, *, task: Task
) -> dict[str, Array]:
    return {
        "loo_error": error(_decide(left_out, task), _decide(labels.targets, task), tested),
        "loo_residual": error(left_out, labels.targets, tested),
    }


@jit
def error(predicted: Array, truth: Array, rows: Bool[Array, "n"]) -> Float[Array, ""]:
    """The share of wrong classes, or the RMSE of rows of real values. NaN where there are no `rows`."""
    if truth.ndim == 1:
        return jnp.mean(predicted != truth, dtype=float, where=rows)
    return jnp.sqrt(jnp.mean(((predicted - truth) ** 2).mean(1), where=rows))


@jit
def nearest_label(embedding: Float[Array, "n m"], labels: Labels) -> Int[Array, "n"]:
    """The class of each row's nearest labeled row."""
    embedding = embedding - embedding[labels.rows].mean(0, where=labels.present[:, None])
    known = embedding[labels.rows]

    def nearest(rows: Array) -> Array:
        distances = jnp.where(labels.present, squared_distances(embedding[rows], known), jnp.inf)
        # Rounding must not decide a tie, or a cell would depend on how it was batched.
        tied = distances <= distances.min(1, keepdims=True) + 1e-12 * (known**2).sum(1).mean(
            where=labels.present
        )
        return labels.classes[tied.argmax(1)]

    return map_blocks(nearest, len(embedding), block_size(len(known)))


def _decide(outputs: Array, task: Task) -> Array:
    return outputs if task == "regression" else outputs.argmax(1)
