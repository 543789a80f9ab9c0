"""Which rows are labeled, and which are held out."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing

from jaxssl.estimators.coding import class_targets, real_targets, unlabeled_rows
from jaxssl.estimators.inputs import as_rows, check_table
from jaxssl.estimators.resources import in_float64
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.rows import copy_groups

_copy_groups: Any = jit(copy_groups)


@dataclasses.dataclass(frozen=True, eq=False)
class Splits:
    """Boolean masks, splits × rows. Rows in none of them are the unlabeled rows of the fit.

    Validation and test rows stay out of the fit altogether, its scaling and graph included.

    Attributes:
        labeled: The rows whose labels a fit sees.
        validation: The rows that settings may be chosen by, or None.
        test: The rows that only score a fit, or None.

    >>> from jaxssl import Splits
    >>> Splits([[True, False, False]], test=[[False, False, True]]).unlabeled
    array([[False,  True, False]])
    """

    labeled: Any
    validation: Any = None
    test: Any = None

    def __post_init__(self) -> None:
        masks = {name: np.atleast_2d(mask) for name, mask in vars(self).items() if mask is not None}
        shape = masks["labeled"].shape
        for name, mask in masks.items():
            if mask.dtype != bool or mask.ndim != 2 or mask.shape != shape or not mask.size:
                raise ValueError(
                    f"Splits.{name} must be a boolean mask, splits × rows, with the shape of the others; "
                    f"got {mask.dtype} with the shape {mask.shape}."
                )
            object.__setattr__(self, name, mask)
        if (overlap := np.argwhere(np.sum(list(masks.values()), 0) > 1)).size:
            split, row = overlap[0]
            both = " and ".join(name for name, mask in masks.items() if mask[split, row])
            raise ValueError(f"In split {split}, row {row} is both {both}.")

    def __len__(self) -> int:
        return len(self.labeled)

    @property
    def training(self) -> np.ndarray:
        """The rows of the fit: labeled and unlabeled."""
        held_out = [mask for mask in (self.validation, self.test) if mask is not None]
        return ~np.any([np.zeros_like(self.labeled), *held_out], 0)

    @property
    def unlabeled(self) -> np.ndarray:
        return self.training & ~self.labeled


def few_label_splits(
    y: Any,
    per_class: int | None = None,
    n_splits: int = 10,
    seed: int = 0,
    *,
    n_labeled: int | None = None,
    validation: float = 0,
    test: float = 0,
) -> Splits:
    """Draw labeled rows: `per_class` from each class or, as for regression, `n_labeled` from all rows.

    Validation and test rows are drawn once and held out of every split, so all splits share one graph and
    one factorization.

    Args:
        y: The true labels. Rows without one are never drawn.
        per_class: How many rows of each class to label.
        n_splits: How many draws to make.
        seed: The seed of the draws.
        n_labeled: How many rows to label, whatever their class.
        validation: The number of validation rows or, below one, their share.
        test: The number of test rows or, below one, their share.

    >>> from jaxssl import few_label_splits
    >>> few_label_splits([0, 0, 0, 1, 1, 1], per_class=2, n_splits=3).labeled.sum(1)
    array([4, 4, 4])
    """
    if (per_class is None) == (n_labeled is None):
        raise ValueError("Give either per_class or n_labeled.")
    count = per_class or n_labeled or 0
    if count < 1 or n_splits < 1 or min(validation, test) < 0:
        raise ValueError(
            "per_class, n_labeled and n_splits must be 1 or more, and validation and test 0 or more."
        )
    if per_class is None:
        known = _known(y)
        groups = {"y": known}
    else:
        values, known, classes = class_targets(y)
        groups = {f"Class {name!r}": values == i for i, name in enumerate(np.asarray(classes).tolist())}

    random = np.random.default_rng(seed)
    sizes = [round(size * known.sum()) if size < 1 else int(size) for size in (validation, test)]
    part = np.full(len(known), 2)
    part[random.permutation(np.flatnonzero(known))] = np.searchsorted(
        np.cumsum(sizes), np.arange(known.sum()), "right"
    )
    pools = {name: np.flatnonzero(rows & (part == 2)) for name, rows in groups.items()}
    for name, pool in pools.items():
        if len(pool) < count:
            raise ValueError(f"{name} has {len(pool)} rows to draw from, fewer than the {count} asked for.")
    labeled = np.zeros((n_splits, len(known)), bool)
    for mask in labeled:
        for pool in pools.values():
            mask[random.choice(pool, count, replace=False)] = True
    return Splits(
        labeled, *(np.tile(part == i, (n_splits, 1)) if size else None for i, size in enumerate(sizes))
    )


class LabeledKFold(BaseCrossValidator):
    """Cross-validation for `GridSearchCV` and its kin that folds only the labeled rows.

    Unlabeled rows always train. Each class, or for regression each range of values, is spread over the folds.
    Labeled rows that are copies of each other stay in one fold, so that no fold is tested on what it learned.

    Args:
        n_splits: The number of folds.
        random_state: The seed of the folds.

    >>> import numpy as np
    >>> from jaxssl import LabeledKFold
    >>> y = np.array([0, 0, -1, 1, 1, -1])
    >>> [y[test].tolist() for _, test in LabeledKFold(2).split(y, y)]
    [[0, 1], [0, 1]]
    """

    def __init__(self, n_splits: int = 5, *, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:
        if y is None:
            raise ValueError("LabeledKFold needs y, to tell which rows are labeled.")
        rows = np.random.default_rng(self.random_state).permutation(np.flatnonzero(_known(y)))
        rows = rows[np.argsort(np.asarray(y)[rows].reshape(len(rows), -1)[:, 0], kind="stable")]
        # scikit-learn lets callers pass a stand-in for X, such as zeros or y, which says nothing of copies.
        stand_in = X is None or X is y or (isinstance(X, np.ndarray) and not np.count_nonzero(X))
        copies = np.arange(len(rows)) if stand_in else row_copies(_safe_indexing(X, rows))
        distinct, groups = np.unique(copies, return_inverse=True)
        if not 2 <= self.n_splits <= len(distinct):
            raise ValueError(
                f"n_splits must be from 2 to the {len(distinct)} different labeled rows; got {self.n_splits}."
            )
        return (rows[groups % self.n_splits == fold] for fold in range(self.n_splits))


def row_copies(X: Any) -> np.ndarray:
    """Number the rows of any X so that copies, and only they, share a number."""
    try:
        rows = as_rows(check_table(X), keep_sparse=True)
    except (ValueError, TypeError):  # text or gaps, among which only equal rows count as copies
        table = (
            pd.DataFrame.sparse.from_spmatrix(X)
            if hasattr(X, "tocsr")
            else pd.DataFrame(np.asarray(X, object))
        )
        return pd.factorize(pd.util.hash_pandas_object(table.astype(str), index=False))[0]
    with in_float64():
        return np.asarray(_copy_groups(rows, np.arange(len(rows)), np.ones(len(rows), bool)))


def _known(y: Any) -> np.ndarray:
    """The labeled rows of a y that may hold classes or real values."""
    kind = np.asarray(y).dtype.kind  # among real values, -1 is a value like any other
    real = np.ndim(y) == 2 or (kind == "f" and len(np.unique(np.nan_to_num(y) % 1)) > 1)
    return real_targets(y).labeled if real else ~unlabeled_rows(y)[1]
