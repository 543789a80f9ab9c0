"""Which rows are labeled, and which are held out."""

import contextlib
import dataclasses
import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse.csgraph
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing

from jaxssl.estimators.coding import class_targets, real_targets, unlabeled_rows
from jaxssl.estimators.inputs import as_rows, check_table, require_same_order
from jaxssl.estimators.resources import in_float64
from jaxssl.estimators.tags import is_tag_matrix, read_tags
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import copy_groups

COUNTS = ("per_class", "n_labeled")
"""The dimensions that count labels. They are conditions of an experiment, and never settings to choose."""

_GROUP_DRAWS = 100
_copy_groups: Any = jit(copy_groups)


@brief
@dataclasses.dataclass(frozen=True, eq=False)
class Splits:
    """Boolean masks, splits × rows. Rows in none of them are the unlabeled rows of the fit.

    Attributes:
        labeled: The rows whose labels a fit sees.
        validation: The rows that settings may be chosen by, or None.
        test: The rows that only score a fit, or None.
        transductive: Whether validation and test rows are in the fit, without their labels, as in node
            classification. By default they stay out of it altogether, its scaling and graph included.
        counts: None, or a dimension for the result of a sweep: `{"per_class": [1, 5]}` says that the first
            half of the masks have one label per class, and the second half five. Or use "n_labeled".

    >>> from jaxssl import Splits
    >>> Splits([[True, False, False]], test=[[False, False, True]]).unlabeled
    array([[False,  True, False]])
    """

    labeled: Any
    validation: Any = None
    test: Any = None
    transductive: bool = dataclasses.field(default=False, kw_only=True)
    counts: Mapping[str, Sequence[int]] | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        masks = {name: np.atleast_2d(mask) for name, mask in self._masks().items()}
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
        if not isinstance(self.transductive, bool | np.bool_):
            raise ValueError(f"transductive must be True or False; got {self.transductive!r}.")
        if self.counts is not None:
            if not isinstance(self.counts, Mapping) or list(self.counts) not in [[name] for name in COUNTS]:
                raise ValueError(f"counts must be a dict with one key out of {COUNTS}; got {self.counts!r}.")
            ((name, values),) = self.counts.items()
            values = _checked_counts(name, values)
            if len(self) % len(values):
                raise ValueError(f"{len(self)} masks can't be shared equally among {name}={values}.")
            object.__setattr__(self, "counts", {name: values})

    def __len__(self) -> int:
        return len(self.labeled)

    @property
    def training(self) -> np.ndarray:
        """The rows of the fit: the labeled and unlabeled ones or, if the splits are transductive, all."""
        return self.labeled | self.unlabeled | self.transductive

    @property
    def unlabeled(self) -> np.ndarray:
        """The rows that are in none of the masks, on which `unlabeled_error` is taken."""
        return ~np.any(list(self._masks().values()), 0)

    @property
    def digest(self) -> str:
        """A fingerprint of the masks, by which sweeps on the same splits know each other."""
        digest = hashlib.sha256(repr(self.labeled.shape).encode())
        for name, mask in self._masks().items():
            digest.update(name.encode() + np.packbits(mask).tobytes())
        return digest.hexdigest()[:16]

    def _masks(self) -> dict[str, Any]:
        masks = {"labeled": self.labeled, "validation": self.validation, "test": self.test}
        return {name: mask for name, mask in masks.items() if mask is not None}


def few_label_splits(
    y: Any,
    per_class: int | Sequence[int] | None = None,
    n_splits: int = 10,
    seed: int = 0,
    *,
    n_labeled: int | Sequence[int] | None = None,
    validation: float = 0,
    test: float = 0,
    transductive: bool = False,
    groups: Any = None,
) -> Splits:
    """Draw labeled rows: `per_class` from each class or, as for regression, `n_labeled` from all rows.

    Validation and test rows are drawn once and held out of every split, so all splits share one graph and
    one factorization.

    A list of counts gives nested draws: a draw's labeled rows at one count are among those at any larger
    count. The masks hold all draws for the first count, then all for the next, and a sweep over them has the
    dimension "per_class" or "n_labeled" before "split".

    Args:
        y: The true labels. Rows without one are never drawn.
        per_class: How many rows of each class to label, or a list of such counts.
        n_splits: How many draws to make.
        seed: The seed of the draws.
        n_labeled: How many rows to label, whatever their class, or a list of such counts.
        validation: The number of validation rows or, below one, their share.
        test: The number of test rows or, below one, their share.
        transductive: Whether validation and test rows stay in the fit, and its graph, without their labels.
        groups: Each row's group, such as its patient. Validation and test rows are then whole groups, of
            about the size asked for, so that no group is on both sides. Unlabeled rows are not held out.

    >>> from jaxssl import few_label_splits
    >>> few_label_splits([0, 0, 0, 1, 1, 1], per_class=2, n_splits=3).labeled.sum(1)
    array([4, 4, 4])
    >>> few_label_splits([0, 0, 0, 1, 1, 1], per_class=[1, 2], n_splits=3).labeled.sum(1)
    array([2, 2, 2, 4, 4, 4])
    """
    if (per_class is None) == (n_labeled is None):
        raise ValueError("Give either per_class or n_labeled.")
    axis, asked = ("n_labeled", n_labeled) if per_class is None else ("per_class", per_class)
    counts = _checked_counts(axis, asked)
    most = max(counts)
    if n_splits < 1 or min(validation, test) < 0:
        raise ValueError("n_splits must be 1 or more, and validation and test 0 or more.")
    if per_class is None:
        known = _known(y)
        members = {"y": known}
    else:
        values, known, classes = class_targets(y)
        members = {f"Class {name!r}": values == i for i, name in enumerate(np.asarray(classes).tolist())}

    random = np.random.default_rng(seed)
    sizes = [round(size * known.sum()) if size < 1 else int(size) for size in (validation, test)]
    require_same_order(y, groups=groups)
    if groups is not None and not any(sizes):
        warnings.warn("groups have no effect, since there are no validation or test rows.", stacklevel=2)
    # Whole groups may take too much of a class out of the fit, so they get several draws.
    for _ in range(1 if groups is None else _GROUP_DRAWS):
        part = _parts(random, known, sizes, groups)
        pools = {name: np.flatnonzero(rows & (part == 2)) for name, rows in members.items()}
        if min(map(len, pools.values())) >= most:
            break
    for name, pool in pools.items():
        if len(pool) < most:
            cause = "" if groups is None else " The held-out groups took the others, in every draw."
            raise ValueError(
                f"{name} has {len(pool)} rows to draw from, fewer than the {most} asked for.{cause}"
            )
    turns = np.full((n_splits, len(known)), most)
    for turn in turns:
        for pool in pools.values():
            turn[random.choice(pool, most, replace=False)] = np.arange(most)
    labeled = np.concatenate([turns < count for count in counts])
    return Splits(
        labeled,
        *(np.tile(part == i, (len(labeled), 1)) if size else None for i, size in enumerate(sizes)),
        transductive=transductive,
        counts={axis: counts} if np.ndim(asked) else None,  # type: ignore[arg-type]
    )


def _parts(random: np.random.Generator, known: np.ndarray, sizes: list[int], groups: Any) -> np.ndarray:
    """0 for validation rows, 1 for test rows and 2 for the others. `sizes` counts rows with a known label."""
    if groups is None:
        part = np.full(len(known), 2)
        part[random.permutation(np.flatnonzero(known))] = np.searchsorted(
            np.cumsum(sizes), np.arange(known.sum()), "right"
        )
        return part
    codes = _group_codes(groups, len(known))
    counts = np.bincount(codes, known)
    left, part = random.permutation(np.flatnonzero(counts)), np.full(len(counts), 2)
    if len(left) <= np.count_nonzero(sizes):
        raise ValueError(f"The labeled rows lie in {len(left)} groups, too few to hold some of them out.")
    for i in np.flatnonzero(sizes):
        spare = np.count_nonzero(sizes[i + 1 :]) + 1
        taken = np.abs(np.cumsum(counts[left[:-spare]]) - sizes[i]).argmin() + 1
        part[left[:taken]], left = i, left[taken:]
    return part[codes]


def _group_codes(groups: Any, n_rows: int) -> np.ndarray:
    if np.shape(groups) != (n_rows,):
        raise ValueError(
            f"groups must have one entry for each of {n_rows} rows; got the shape {np.shape(groups)}."
        )
    codes = pd.factorize(np.asarray(groups, object))[0]
    if codes.min() < 0:
        raise ValueError(
            f"Row {codes.argmin()} has no group. If it stands alone, give it a group of its own."
        )
    return codes


def _checked_counts(name: str, given: Any) -> list[int]:
    counts = np.atleast_1d(given)
    if counts.ndim > 1 or counts.dtype.kind not in "iu" or not counts.size or counts.min() < 1:
        raise ValueError(f"{name} must be 1 or more: a whole number, or a list of them; got {given!r}.")
    if len(set(counts)) < len(counts):
        raise ValueError(f"{name} lists a count twice: {given!r}.")
    return counts.tolist()


class LabeledKFold(BaseCrossValidator):
    """Cross-validation for `GridSearchCV` and its kin that folds only the labeled rows.

    Unlabeled rows always train. Each class, or for regression each range of values, is spread over the folds.
    Labeled rows that are copies of each other stay in one fold, so that no fold is tested on what it learned.
    So do the rows of a group, if `split` is given `groups`; then a tested group's unlabeled rows don't train.

    Args:
        n_splits: The number of folds.
        random_state: The seed of the folds.

    >>> import numpy as np
    >>> from jaxssl import LabeledKFold
    >>> y = np.array([0, 0, -1, 1, 1, -1])
    >>> [y[test].tolist() for _, test in LabeledKFold(2).split(y, y)]
    [[0, 1], [0, 1]]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training rows and of its tested ones."""
        require_same_order(X, y=y, groups=groups)
        codes = None if groups is None or y is None else _group_codes(groups, len(y))
        for train, test in super().split(X, y, codes):
            yield train if codes is None else train[~np.isin(codes[train], codes[test])], test

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[np.ndarray]:
        if y is None:
            raise ValueError("LabeledKFold needs y, to tell which rows are labeled.")
        rows = np.random.default_rng(self.random_state).permutation(np.flatnonzero(_known(y)))
        first_column = np.asarray(y)[rows].reshape(len(rows), -1)[:, 0]
        rows = rows[np.argsort(pd.factorize(first_column, sort=True)[0], kind="stable")]
        # scikit-learn lets callers pass a stand-in for X, such as zeros or y, which says nothing of copies.
        stand_in = X is None or X is y or (isinstance(X, np.ndarray) and not np.count_nonzero(X))
        copies = np.arange(len(rows)) if stand_in else row_copies(_safe_indexing(X, rows))
        if groups is not None:
            copies = _joined(copies, groups[rows])
        distinct, units = np.unique(copies, return_inverse=True)
        if not 2 <= self.n_splits <= len(distinct):
            raise ValueError(
                f"n_splits must be from 2 to the {len(distinct)} different labeled rows"
                f"{'' if groups is None else ' or groups'}; got {self.n_splits}."
            )
        return (rows[units % self.n_splits == fold] for fold in range(self.n_splits))


def _joined(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Number the rows, in order of first appearance, so that copies and rows of one group share a number."""
    first_of_group = copies.max() + 1
    size = first_of_group + groups.max() + 1
    links = scipy.sparse.coo_array((np.ones(len(copies)), (copies, first_of_group + groups)), (size, size))
    return pd.factorize(scipy.sparse.csgraph.connected_components(links, directed=False)[1][copies])[0]


def row_copies(X: Any) -> np.ndarray:
    """Number the rows of any X so that copies, and only they, share a number."""
    try:
        rows = as_rows(check_table(X), keep_sparse=True)
    except ValueError, TypeError:  # text or gaps, among which only equal rows count as copies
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
    if is_tag_matrix(y):
        with contextlib.suppress(ValueError):  # then these are several real targets
            return read_tags(y, len(y)).labeled
    kind = np.asarray(y).dtype.kind  # among real values, -1 is a value like any other
    real = np.ndim(y) == 2 or (kind == "f" and len(np.unique(np.nan_to_num(y) % 1)) > 1)
    return real_targets(y).labeled if real else ~unlabeled_rows(y)[1]
