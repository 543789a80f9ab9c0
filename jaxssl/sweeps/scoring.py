"""The stages that turn a cell's outputs into its errors."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.labels import Labels, class_labels
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.status import flag_not_finite, usable

Task = Literal["classification", "regression", "embedding"]


def cell_errors(
    outputs: Float[Array, "n c"],
    status: Int[Array, ""],
    labels: Labels,
    truth: Array,
    scored: dict[str, Bool[Array, "n"]],
    left_out: Float[Array, "l c"] | None = None,
    *,
    task: Task,
) -> dict[str, Array]:
    """Return the status, and the error on each set of `scored` rows: a fraction, or an RMSE."""
    predicted = nearest_label(outputs, labels) if task == "embedding" else _decide(outputs, task)
    errors = {f"{name}_error": error(predicted, truth, rows) for name, rows in scored.items()}
    if left_out is not None:
        errors["loo_error"] = error(_decide(left_out, task), _decide(labels.targets, task), labels.present)
        errors["loo_residual"] = error(left_out, labels.targets, labels.present)
    return errors | {"status": jnp.maximum(status, usable(status) * flag_not_finite(outputs.sum()))}


@jax.jit
def error(predicted: Array, truth: Array, rows: Bool[Array, "n"]) -> Float[Array, ""]:
    """The share of wrong classes, or the RMSE of rows of real values. NaN where there are no `rows`."""
    if truth.ndim == 1:
        return jnp.mean(predicted != truth, dtype=float, where=rows)
    return jnp.sqrt(jnp.mean(((predicted - truth) ** 2).mean(1), where=rows))


def nearest_label(embedding: Float[Array, "n m"], labels: Labels) -> Int[Array, "n"]:
    """The class of each row's nearest labeled row."""
    embedding = embedding - embedding.mean(0)
    known = embedding[labels.rows]

    def nearest(rows: Array) -> Array:
        distances = jnp.where(labels.present, squared_distances(embedding[rows], known), jnp.inf)
        # Rounding must not decide a tie, or a cell would depend on how it was batched.
        tied = distances <= distances.min(1, keepdims=True) + 1e-12 * (known**2).sum(1).mean(
            where=labels.present
        )
        return labels.classes[tied.argmax(1)]

    return map_blocks(nearest, len(embedding), block_size(len(known)))


@functools.partial(jax.jit, static_argnames=("n_classes", "size"))
def embedding_classes(
    embedding: Array, y: Array, labeled: Array, *, n_classes: int, size: int
) -> Int[Array, "n"]:
    return nearest_label(embedding, class_labels(y, labeled, n_classes=n_classes, size=size))


def _decide(outputs: Array, task: Task) -> Array:
    return outputs if task == "regression" else outputs.argmax(1)
