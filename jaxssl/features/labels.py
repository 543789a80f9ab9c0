"""The labeled rows of a problem, in arrays whose shapes don't depend on which rows they are."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxssl.numerics.compiled import is_concrete
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.records import brief
from jaxssl.numerics.sizes import round_up


@brief
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Labels:
    """Labeled rows, padded to a fixed length with entries whose weight and targets are zero.

    Attributes:
        rows: The position in X of each labeled row.
        targets: One-hot classes, or real values.
        weights: The row's share of its class's total importance; for real values, its importance.
        largest_class: At least the most labels in one class, or None. It sizes the arrays of triplets.
        importance: The `sample_weight` of each row. None means one for each.
        probes: Positions of entries, and a weight for each. A least-squares solver then adds an output for
            each, which is its fit to a target of one on that entry alone. Usually None.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Labels
    >>> Labels(jnp.array([4, 0]), jnp.array([[2.5], [0.0]]), jnp.array([1.0, 0.0])).present.tolist()
    [True, False]
    """

    rows: Int[Array, "l"]
    targets: Float[Array, "l c"]
    weights: Float[Array, "l"]
    largest_class: int | None = jax.tree.static(default=None)
    importance: Float[Array, "l"] | None = None
    probes: tuple[Int[Array, "k"], Float[Array, "k"]] | None = None

    @property
    def present(self) -> Bool[Array, "l"]:
        return self.weights > 0

    @property
    def classes(self) -> Int[Array, "l"]:
        """The class of each entry, and -1 on padding."""
        return jnp.where(self.present, self.targets.argmax(-1), -1)

    @property
    def weighted_targets(self) -> Float[Array, "l c+k"]:
        """Each target times its weight, followed by the columns of any probes."""
        weighted = self.weights[:, None] * self.targets
        if self.probes is None:
            return weighted
        entries, weights = self.probes
        return jnp.hstack([weighted, (jnp.arange(len(self.rows))[:, None] == entries) * weights])

    def _replace(self, **changes: Any) -> "Labels":
        return dataclasses.replace(self, **changes)


def class_labels(
    y: Int[ArrayLike, "n"],
    labeled: Bool[ArrayLike, "n"],
    sample_weight: Float[ArrayLike, "n"] | None = None,
    *,
    n_classes: int,
    size: int | None = None,
) -> Labels:
    """Collect the labeled rows, with weights that give each class the same total.

    Labels that don't fit `n_classes` or `size` raise a ValueError. Under `jit` or `vmap` nothing can be
    raised, so the targets and weights are then NaN, and any fit on them ends with a failed status.

    Args:
        y: The class of each row, from 0 to `n_classes` − 1. Unlabeled rows may hold anything.
        labeled: True on the labeled rows.
        sample_weight: How much each row's label counts, above zero: a weight of two is like two copies of the
            label. The least-squares methods and LapSVM use it.
        n_classes: The number of classes.
        size: The padded length. By default it is a little over the number of labels or, where `labeled` is
            traced, the number of rows: so give it under `jit` and `vmap`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels
    >>> class_labels(jnp.array([0, 1, 1, 0]), jnp.array([True, True, True, False]), n_classes=2).weights
    Array([1. , 0.5, 0.5, 0. ], dtype=float32)
    """
    y, labeled, size = _checked(y, labeled, size)
    labels = _with_numpy_or_jax(_collect_classes, y, labeled, sample_weight, n_classes=n_classes, size=size)
    if not is_concrete((y, labeled)):
        return labels
    classes = np.asarray(y)[np.asarray(labeled)]
    if (unknown := np.setdiff1d(classes, np.arange(n_classes))).size:
        raise ValueError(
            f"A labeled row has the class {unknown[0]}, but with n_classes={n_classes} the classes are 0 to "
            f"{n_classes - 1}. Raise n_classes, number the classes from 0, or leave the row out of `labeled`."
        )
    return labels._replace(largest_class=class_capacity(np.bincount(classes.astype(int)).max(initial=1)))


def real_labels(
    Y: Float[ArrayLike, "n c"],
    labeled: Bool[ArrayLike, "n"],
    sample_weight: Float[ArrayLike, "n"] | None = None,
    *,
    size: int | None = None,
) -> Labels:
    """Collect the labeled rows of real targets.

    Args:
        Y: One value for each row, or one column for each output. Unlabeled rows may hold anything.
        labeled: True on the labeled rows.
        sample_weight: How much each row's label counts, above zero. By default, one.
        size: The padded length, as for `class_labels`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import real_labels
    >>> real_labels(jnp.array([[2.0], [9.0]]), jnp.array([False, True]), size=1).targets.tolist()
    [[9.0]]
    """
    Y, labeled, size = _checked(Y, labeled, size)
    return _with_numpy_or_jax(_collect, Y[:, None] if Y.ndim == 1 else Y, labeled, sample_weight, size=size)


def class_capacity(largest: int | np.integer) -> int:
    """Triplets cost in proportion to this, so the commonest small counts are not padded."""
    return next((size for size in (2, 5) if largest <= size), round_up(int(largest), per_doubling=2))


def _checked(y: Any, labeled: Any, size: int | None) -> tuple[Any, Any, int]:
    y, labeled = (each if isinstance(each, jax.Array) else np.asarray(each) for each in (y, labeled))
    if labeled.dtype != bool or labeled.shape != y.shape[:1]:
        raise ValueError(
            f"`labeled` must be True or False for each of the {len(y)} rows; got {labeled.dtype} of the "
            f"shape {labeled.shape}."
        )
    if not is_concrete(labeled):
        return y, labeled, size or len(y)
    count = int(np.asarray(labeled).sum())
    if size is not None and size < count:
        raise ValueError(f"{count} rows are labeled, but size={size}. Raise it, or leave it out.")
    return y, labeled, size or min(round_up(count), len(y))


def _with_numpy_or_jax(collect: Callable[..., Labels], *arrays: Any, **sizes: int) -> Labels:
    """Known labels are collected by NumPy, which has nothing to compile."""
    if not is_concrete(arrays):
        return _compiled(collect, **sizes)(*arrays)
    return jax.device_put(collect(np, *(a if a is None else np.asarray(a) for a in arrays), **sizes))


@functools.cache
def _compiled(collect: Callable[..., Labels], **sizes: int) -> Callable[..., Labels]:
    return jax.jit(functools.partial(collect, jnp, **sizes))


def _collect(xp: Any, Y: Any, labeled: Any, sample_weight: Any, *, size: int) -> Labels:
    chex.assert_rank(Y, 2)
    count = labeled.sum()
    rows: Any = (
        np.pad(np.flatnonzero(labeled), (0, size - count))
        if xp is np
        else jnp.flatnonzero(labeled, size=size)
    )
    present, dtype = xp.arange(size) < count, jnp.result_type(Y, float)
    targets = xp.where(present[:, None], Y[rows], 0).astype(dtype)
    weights = xp.where(present, 1 if sample_weight is None else sample_weight[rows], 0).astype(dtype)
    labels = Labels(rows, targets, weights, importance=None if sample_weight is None else weights)
    return _unless(xp, count > size, labels)


def _collect_classes(
    xp: Any, y: Array, labeled: Array, sample_weight: Any, *, n_classes: int, size: int
) -> Labels:
    labels = _collect(xp, y[:, None], labeled, sample_weight, size=size)
    targets = ((labels.targets == xp.arange(n_classes)) & labels.present[:, None]).astype(
        jnp.result_type(float)
    )
    weighted = labels.weights[:, None].astype(targets.dtype) * targets
    totals = weighted.sum(0)
    weights = (weighted / xp.where(totals > 0, totals, 1)).sum(1)
    importance = None if labels.importance is None else labels.importance.astype(targets.dtype)
    failed = (labels.present & (weights == 0)).any() | (labeled.sum() > size)
    return _unless(xp, failed, Labels(labels.rows, targets, weights, importance=importance))


def _unless(xp: Any, failed: Array, labels: Labels) -> Labels:
    spoiled = xp.where(failed, np.nan, 0).astype(labels.targets.dtype)
    return labels._replace(targets=labels.targets + spoiled, weights=labels.weights + spoiled)


def unbalanced(labels: Labels) -> Labels:
    """Let each label weigh its importance alone, whatever the size of its class."""
    return labels._replace(
        weights=jnp.sign(labels.weights) * (1 if labels.importance is None else labels.importance)
    )


def label_scatters(X: Float[Array, "n d"], labels: Labels) -> tuple[Float[Array, "d d"], Float[Array, "d d"]]:
    """Return the mean of (x − x')(x − x')ᵀ over pairs of labeled rows of one class, and of different classes.

    A mean over no pairs is zero. The class means stand in for the pairs, so this costs O(ld²).
    """
    points, members = X[labels.rows], labels.targets.astype(X.dtype)

    def within(groups: Array) -> tuple[Array, Array]:
        sizes = groups.sum(0)
        centered = points - matmul(groups, matmul(groups.T, points) / jnp.maximum(sizes, 1)[:, None])
        return matmul(centered.T * matmul(groups, sizes), centered), (sizes * (sizes - 1)).sum() / 2

    (similar, n_similar), (every, n_every) = within(members), within(members.sum(1, keepdims=True))
    return similar / jnp.maximum(n_similar, 1), (every - similar) / jnp.maximum(n_every - n_similar, 1)
