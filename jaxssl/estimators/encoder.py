"""The transformer that turns a raw table into numbers."""

import dataclasses
import os
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaxssl.estimators.coding import real_targets, unlabeled_rows
from jaxssl.frames.codes import CategoryCode, DateCode, NumberCode
from jaxssl.frames.frame import Frame, as_dates, as_numbers, as_strings, gaps, read_frame
from jaxssl.frames.roles import FOLLOWS_LABELS, Kind, follows_labels, kind_of, why_useless
from jaxssl.frames.sentences import SentenceModel
from jaxssl.frames.text import TextCode

_READERS = {"number": as_numbers, "category": as_strings, "date": as_dates, "text": as_strings}
_CODES: dict[str, Any] = {"number": NumberCode, "category": CategoryCode, "date": DateCode}


class NoColumnsError(ValueError):
    """Every column was left out. The second argument holds the reasons, by name."""

    def __str__(self) -> str:
        return self.args[0]


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, categories, booleans, dates, text and gaps into a matrix of numbers.

    It takes a pandas or polars DataFrame, an array, or a list of rows. Numbers stay as they are, with the
    median in their gaps and a 0/1 column that marks those. Categories become 0/1 columns, dates a few
    numbers, and texts vectors. In a table with text, numbers are divided by their standard deviation, so
    that they don't drown it. Ids and constants are left out. `transform` finds columns by name.

    Args:
        kinds: For columns that would be misread or left out, their kinds by name: "number", "category",
            "date" or "text". In a table without names, the columns are called "x0", "x1" and so on.
        text_model: What embeds text: a model's name on the Hugging Face hub, a folder that holds its
            tokenizer.json and onnx/model.onnx, or "tfidf". "auto" is Xenova/all-MiniLM-L6-v2 if the extra
            `text` is installed, and otherwise "tfidf". Set it after the fit to say where the model is now.

    Attributes:
        kinds_: The kind of each column that is used, by name.
        left_out_: The reason for each of the others, by name.

    >>> import pandas as pd
    >>> from jaxssl import TableEncoder
    >>> frame = pd.DataFrame({"mass": [1.0, None, 4.0], "color": ["red", "green", "red"], "site": "north"})
    >>> encoder = TableEncoder().fit(frame)
    >>> encoder.get_feature_names_out().tolist(), encoder.transform(frame)[1].tolist()
    (['mass', 'mass_missing', 'color=red'], [2.5, 1.0, 0.0])
    >>> print(encoder.describe())
    mass: numbers, with 2.5 in the gaps and a column that marks them
    color: 2 categories
    site: left out, since it is the same in every row
    """

    kinds: dict[str, Kind] | None = None
    text_model: str | os.PathLike[str] = "auto"

    def __sklearn_tags__(self) -> Any:
        return takes_raw_tables(super().__sklearn_tags__())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to encode each column of X.

        No label is read. If y is given, it only shows which rows are labeled: a column that is filled in on
        those alone could give their labels away, and is left out.
        """
        return self._fit(read_frame(X), None if y is None else _labeled_rows(y))

    def _fit(self, frame: Frame, labeled: np.ndarray | None) -> Self:
        chosen, kinds, columns, left_out = self._checked_kinds(frame), {}, {}, {}
        for name, raw in frame.columns.items():
            if labeled is not None and len(labeled) != len(raw):
                raise ValueError(f"X has {len(raw)} rows but y has {len(labeled)}.")
            if raw.dtype == object and not {list, np.ndarray, complex}.isdisjoint(map(type, raw)):
                raise ValueError(
                    f"Column {name!r} holds several numbers or values in one cell. Give each a column of its "
                    "own, or drop it."
                )
            kind = chosen.get(name) or kind_of(raw, coded=name in frame.coded)
            values, lone_number = _read(name, raw, kind), kind == "number" and len(frame.columns) == 1
            if labeled is not None and follows_labels(values, labeled):
                left_out[name] = FOLLOWS_LABELS
            elif reason := why_useless(name, values, kind, chosen=name in chosen or lone_number):
                left_out[name] = reason
            else:
                kinds[name], columns[name] = kind, values
        if not kinds:
            reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
            raise NoColumnsError(
                f"No column is left to learn from in these {len(raw)} sample(s): {reasons}. To keep a "
                "column, name its kind, as in TableEncoder(kinds={name: 'text'}).",
                left_out,
            )

        codes = {name: _CODES[kind].fit(columns[name]) for name, kind in kinds.items() if kind != "text"}
        units = {}
        if texts := [name for name in kinds if name not in codes]:
            # Beside text, a column in large units would decide every distance.
            blocks = {name: code(columns[name]) for name, code in codes.items()}
            units = {name: _units(block) for name, block in blocks.items()}
            others = sum((blocks[name] / units[name]).var(0).sum() for name in blocks) if blocks else None
            codes |= {name: TextCode.fit(columns[name], self.text_model, others) for name in texts}
        self.kinds_, self.left_out_, self.codes_ = kinds, left_out, {name: codes[name] for name in kinds}
        self.units_, self.fitted_text_model_ = units, os.fspath(self.text_model)
        self.n_features_in_ = len(frame.columns)
        self.__dict__.pop("feature_names_in_", None)
        if frame.named:
            self.feature_names_in_ = np.array(list(frame.columns), object)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the rows as numbers. Columns that the fit did not use may be absent."""
        check_is_fitted(self)
        columns, blocks = self._matched(read_frame(X)), []
        for name, code in self.codes_.items():
            values = _read(name, columns[name], self.kinds_[name])
            moved = os.fspath(self.text_model) not in (self.fitted_text_model_, "auto", "tfidf")
            if moved and isinstance(code, TextCode) and isinstance(code.model, SentenceModel):
                code = code._replace(model=code.model.moved_to(self.text_model))
            blocks.append(code(values) / self.units_.get(name, 1))
        return np.hstack(blocks, dtype=np.float64)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each column of `transform`'s result."""
        check_is_fitted(self)
        own = self._names()
        given = own if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and given != own:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != len(own):
            raise ValueError(f"input_features should have length equal to the {len(own)} columns of the fit.")
        stems = dict(zip(own, given, strict=True))
        names = [stems[name] + suffix for name, code in self.codes_.items() for suffix in code.suffixes()]
        return np.array(names, object)

    def describe(self) -> str:
        """Return what was done with each column, one to a line."""
        check_is_fitted(self)
        done = self.codes_ | {name: f"left out, since {reason}" for name, reason in self.left_out_.items()}
        return "\n".join(f"{name}: {done[name]}" for name in self._names())

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_))))

    def _matched(self, frame: Frame) -> dict[str, np.ndarray]:
        if frame.named and hasattr(self, "feature_names_in_"):
            if absent := [name for name in self.codes_ if name not in frame.columns]:
                raise ValueError(f"X lacks columns that were used in the fit: {absent}.")
            return frame.columns
        if len(frame.columns) != self.n_features_in_:
            raise ValueError(
                f"X has {len(frame.columns)} features, but TableEncoder is expecting {self.n_features_in_} "
                "features as input."
            )
        return dict(zip(self._names(), frame.columns.values(), strict=True))

    def _checked_kinds(self, frame: Frame) -> dict[str, Kind]:
        if not isinstance(self.text_model, str | os.PathLike):
            raise ValueError(f"The setting text_model must be a name or a folder; got {self.text_model!r}.")
        kinds = {} if self.kinds is None else self.kinds
        if not isinstance(kinds, dict) or any(kind not in get_args(Kind) for kind in kinds.values()):
            raise ValueError(f"The setting kinds must map names to any of {get_args(Kind)}; got {kinds!r}.")
        if unknown := [name for name in kinds if name not in frame.columns]:
            raise ValueError(f"The setting kinds names {unknown[0]!r}, which is not a column of X.")
        return kinds


def takes_raw_tables(tags: Any) -> Any:
    tags.input_tags.allow_nan = tags.input_tags.string = True
    return tags


def _read(name: str, raw: np.ndarray, kind: Kind) -> np.ndarray:
    """A stray word among numbers or dates is a gap, but a column of nothing else is the wrong column."""
    values = _READERS[kind](raw)
    if kind == "number" and np.isinf(values).any():
        raise ValueError(
            f"X holds infinity in row {np.isinf(values).argmax()}, column {name!r}. Correct or empty it."
        )
    if values is not raw and values.dtype != object and np.isnan(values).all():
        strays = raw[~gaps(raw)]
        if len(set(as_strings(strays))) > 1 or (len(strays) and not isinstance(strays[0], str)):
            form = " such as 2024-12-31" * (kind == "date")
            raise ValueError(f"Column {name!r} must hold {kind}s{form}, but holds {strays[0]!r}.")
    return values


def _units(block: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, or 1 for a 0/1 column."""
    largest = np.abs(block, dtype=float).max(0, initial=1e-300)  # in this unit, no square overflows
    spread = (block / largest).std(0) * largest
    return np.where(np.isin(block, (0, 1)).all(0) | (spread == 0), 1, spread)


def _labeled_rows(y: Any) -> np.ndarray:
    """y may hold classes or real values. Beside NaN, -1 is a value like any other."""
    values = np.asarray(y)
    real = values.ndim == 2 and values.shape[1] > 1
    if real or (values.dtype.kind == "f" and np.isnan(values).any()):
        return real_targets(y).labeled
    return ~unlabeled_rows(y.reshape(-1) if np.ma.isMaskedArray(y) else values.reshape(-1))[1]
