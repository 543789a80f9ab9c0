"""What a column of text turns into."""

import os
import warnings
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import scipy.fft

from jaxssl.extras import MissingExtraWarning, install_hint
from jaxssl.frames.codes import flagged
from jaxssl.frames.sentences import DEFAULT_MODEL, SentenceModel, has_extra

if TYPE_CHECKING:
    from jaxssl.frames.words import WordModel

_AXES, _SHARE = 64, 0.3


class TextCode(NamedTuple):
    """The text's vector, narrowed if it stands beside other columns. A gap gets the mean."""

    model: "SentenceModel | WordModel"
    mean: np.ndarray
    axes: np.ndarray | None
    flags_gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray, source: str | os.PathLike[str], others: float | None) -> Self:
        """`others` is the total variance of the table's features that are not text, if there are any."""
        texts = sorted(set(values) - {""})
        model = _model(source, texts)
        vectors = model.embed(texts)
        mean = vectors.mean(0)
        axes = None if others is None else _axes(vectors - mean, others)
        return cls(model, mean, axes, bool((values == "").any()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        texts = sorted(set(values) - {""})
        vectors = np.vstack([self.mean, self.model.embed(texts)] if texts else [self.mean])
        if self.axes is not None:
            vectors = (vectors - self.mean) @ self.axes
        places = {text: place for place, text in enumerate(["", *texts])}
        return flagged(vectors[[places[text] for text in values]], values == "", self.flags_gaps)

    @property
    def width(self) -> int:
        return len(self.mean) if self.axes is None else self.axes.shape[1]

    def suffixes(self) -> list[str]:
        return [f"_{axis}" for axis in range(self.width)] + ["_missing"] * self.flags_gaps

    def __str__(self) -> str:
        return f"text, as {self.width} numbers from {self.model}"


def _model(source: str | os.PathLike[str], texts: list[str]) -> "SentenceModel | WordModel":
    if source == "auto" and not has_extra():
        warnings.warn(
            "Text is read by TF-IDF. The extra 'text' adds a pretrained model, which in tests with a few "
            f"labels for each class had about 22% error against 52%. {install_hint('text')}",
            MissingExtraWarning,
            stacklevel=2,
        )
        source = "tfidf"
    if source == "tfidf":
        from jaxssl.frames.words import WordModel  # slow to import

        return WordModel.fit(texts)
    return SentenceModel.find(DEFAULT_MODEL if source == "auto" else source)


def _axes(centered: np.ndarray, others: float) -> np.ndarray:
    """The leading principal axes, turned so that the new columns have about the same variance.

    Standardizing then keeps the text's geometry, and does not blow up its weakest axes. It also lets the text
    count by its width, and so lead, whereas as given the other columns lead. A learner that tries both, as
    AutoClassifier does, can follow either.
    """
    variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
    width = np.clip(np.count_nonzero(variances > 1e-9), 1, _AXES)
    variances, axes = variances[::-1][:width], axes[:, ::-1][:, :width]
    axes = axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(width)])
    return scipy.fft.idct(axes, norm="ortho") * np.sqrt(_SHARE * others / max(variances.sum(), 1e-9))
