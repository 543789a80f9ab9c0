"""The labeled rows of a problem, in arrays whose shapes don't depend on which rows they are."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Labels(NamedTuple):
    """Labeled rows, padded to a fixed length with entries whose weight and targets are zero."""

    rows: Int[Array, "l"]
    targets: Float[Array, "l c"]
    """One-hot classes, or real values."""
    weights: Float[Array, "l"]
    """One over the number of labels in the row's class; one for regression."""

    @property
    def present(self) -> Bool[Array, "l"]:
        return self.weights > 0

    @property
    def classes(self) -> Int[Array, "l"]:
        """The class of each entry, and -1 on padding."""
        return jnp.where(self.present, self.targets.argmax(-1), -1)


@functools.partial(jax.jit, static_argnames=("n_classes", "size"))
def class_labels(
    y: Int[Array, "n"], labeled: Bool[Array, "n"], *, n_classes: int, size: int | None = None
) -> Labels:
    """Collect the `labeled` rows of the classes `y`, with weights that give each class the same total.

    `size` is the padded length, at least the number of labeled rows; by default, all rows.

    >>> class_labels(jnp.array([0, 1, 1, 0]), jnp.array([True, True, True, False]), n_classes=2).weights
    Array([1. , 0.5, 0.5, 0. ], dtype=float32)
    """
    labels = real_labels(jax.nn.one_hot(y, n_classes), labeled, size=size)
    counts = jnp.maximum(labels.targets.sum(0), 1)
    return labels._replace(weights=(labels.targets / counts).sum(1))


@functools.partial(jax.jit, static_argnames=("size",))
def real_labels(Y: Float[Array, "n c"], labeled: Bool[Array, "n"], *, size: int | None = None) -> Labels:
    """Collect the `labeled` rows of the real targets `Y`. The other rows may hold anything."""
    chex.assert_rank([Y, labeled], [2, 1])
    chex.assert_equal_shape_prefix([Y, labeled], 1)
    size = len(Y) if size is None else size
    (rows,) = jnp.nonzero(labeled, size=size)
    present = jnp.arange(size) < labeled.sum()
    targets = jnp.where(present[:, None], Y[rows], 0)
    return Labels(rows, targets, present.astype(targets.dtype))
