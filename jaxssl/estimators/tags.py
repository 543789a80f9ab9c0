"""Several tags for a row. Each tag is a problem of two classes, and all share the features and the graph."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxssl.estimators.coding import Targets, weighted
from jaxssl.estimators.inputs import Table, check_rows, require_same_order, warn_unreached
from jaxssl.estimators.least_squares import LeastSquaresClassifier
from jaxssl.estimators.padding import LabelSizes
from jaxssl.estimators.resources import in_float64
from jaxssl.features.labels import Labels
from jaxssl.methods.models import ELMModel
from jaxssl.solvers.calibration import calibrate
from jaxssl.solvers.left_out import HeldOut


class TagClassifier(LeastSquaresClassifier):
    """A classifier whose y may also be rows × tags. Then its outputs have a column for each tag."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _has_tags(self) -> bool:
        return hasattr(self, "tag_dtype_")

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score; with two classes, the second's less the first's; or each tag's score."""
        return self._outputs(X) if self._has_tags else super().decision_function(X)

    def predict(self, X: Any) -> np.ndarray:
        return (self._outputs(X) > 0).astype(self.tag_dtype_) if self._has_tags else super().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labeled rows. A row of tags is right if all its known tags are."""
        if not self._has_tags:
            return super().score(X, y, sample_weight)
        require_same_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if hasattr(y, "columns") and set(y.columns) == set(self.classes_):
            y = y[self.classes_.tolist()]
        values, labeled, _ = read_tags(y, len(predicted))
        right = ((predicted == values) | (values < 0)).all(1)
        return float(np.average(right, weights=labeled * (1 if sample_weight is None else sample_weight)))

    def _chances(self, X: Table, held_out: HeldOut) -> np.ndarray:
        if not self._has_tags:
            return super()._chances(X, held_out)
        return self._apply(X, _tag_chances, (self.model_, held_out))

    def _read(self, X: Any, y: Any) -> tuple[Table, Targets | None]:
        self.__dict__.pop("tag_dtype_", None)
        if not is_tag_matrix(y):
            return super()._read(X, y)
        if getattr(self, "metric", None) is not None:
            raise ValueError(
                "A metric is learned from one class for each row, so it can't be used with tags."
            )
        require_same_order(X, y=y)
        X = check_rows(self, X, reset=True)
        targets = read_tags(y, X.shape[0])
        self.classes_ = np.asarray(targets.classes)
        self.tag_dtype_ = getattr(y, "dtype", np.dtype(int)).str if (targets.values >= 0).all() else "int64"
        return X, targets

    def _fit(self, X: Table, targets: Targets | None, *args: Any, **given: Any) -> Any:
        if targets is None or not self._has_tags:
            return super()._fit(X, targets, *args, **given)
        padding = self._padding(X, type(self).method)
        weights = weighted(targets, given.pop("sample_weight", None))[1]
        known = (targets.values >= 0).T & (True if weights is None else weights > 0)
        for name, column, rows in zip(self.classes_.tolist(), targets.values.T, known, strict=True):
            if missing := {0, 1} - set(column[rows]):
                raise ValueError(f"The tag {name!r} is {min(missing)} in no row. It needs both a 0 and a 1.")
        sizes = LabelSizes.of(Targets(targets.values, targets.labeled, np.arange(2)), known, self)
        weights = None if weights is None else padding.values(weights)
        with in_float64():
            by_tag = [
                sizes.labels(padding.values(column), padding.values(rows), weights)
                for column, rows in zip(targets.values.T, known, strict=True)
            ]
        labels = jax.tree.map(lambda *each: np.stack(each), *by_tag)
        model = super()._fit(X, None, _for_each_tag(type(self).method), labels=labels, **given)
        if model.fitted is not None:
            guesses = model.fitted[: X.shape[0]] > 0
            self.transduction_ = np.where(known.T, targets.values, guesses).astype(self.tag_dtype_)
            warn_unreached(model.graph, known)
        return model


def is_tag_matrix(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if len(shape) == 1 and isinstance(next(iter(np.asarray(y, object)), None), list | set):
        raise ValueError("y holds a list of tags for each row. Make it rows × tags with MultiLabelBinarizer.")
    return len(shape) == 2 and shape[1] > 1


def read_tags(y: Any, n_rows: int) -> Targets:
    """The values are rows × tags, with -1 where a tag is unknown. The classes are the tags' names."""
    import pandas as pd  # slow to import, and not needed for one class a row

    names = np.array(list(y.columns), object) if hasattr(y, "columns") else None
    masked = np.ma.getmask(y)
    cells = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    cells = np.where(pd.isna(cells) | masked, -1, cells.astype(object))
    if len(cells) != n_rows:
        raise ValueError(f"X has {n_rows} rows but y has {len(cells)}: inconsistent numbers of samples.")
    if (odd := np.argwhere((cells != 0) & (cells != 1) & (cells != -1))).size:
        row, tag = odd[0]
        raise ValueError(
            f"A y with several columns holds tags: 1, 0, and NaN or -1 for unknown. Row {row}, column {tag} "
            f"has {cells[row, tag]!r}."
        )
    values = cells.astype(int)
    return Targets(values, (values >= 0).any(1), np.arange(values.shape[1]) if names is None else names)


@functools.cache
def _for_each_tag(method: Callable) -> Callable:
    """Map a method over the tags' labels. What needs no labels is computed once, and is not mapped."""
    axes = ELMModel(None, None, coef=0, intercept=0, status=0, fitted=0, held_out=0, graph=None, summary=0)  # type: ignore[arg-type]

    def margins(by_tag: Array) -> Array:
        return (by_tag[..., 1] - by_tag[..., 0]).T

    @functools.wraps(method)
    def fit(labels: Labels, **given: Any) -> ELMModel:
        model = jax.vmap(lambda labels: method(labels=labels, **given), out_axes=axes)(labels)
        return model._replace(
            coef=margins(model.coef),
            intercept=margins(model.intercept),
            status=model.status.max(),
            fitted=None if model.fitted is None else margins(model.fitted),
        )

    return fit


def _tag_chances(fit: tuple[ELMModel, HeldOut], X: Any) -> Array:
    def of_tag(margin: Array, held_out: HeldOut) -> Array:
        return calibrate(held_out)(jnp.column_stack([0 * margin, margin]))[:, 1]

    model, held_out = fit
    return jax.vmap(of_tag, (1, 0), 1)(model(X), held_out)
