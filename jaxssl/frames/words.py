"""Texts as vectors with no pretrained model: TF-IDF of words and of their pieces, on its leading axes."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_COUNTERS: tuple[dict[str, Any], ...] = (
    {"token_pattern": r"\w+|[^\w\s]"},
    {"analyzer": "char_wb", "ngram_range": (3, 4)},
)
_MAX_TERMS, _MAX_AXES, _MAX_TEXTS = 8192, 128, 20_000


class WordModel(NamedTuple):
    terms: tuple[list[str], ...]
    """The words, and the runs of characters."""
    rarities: tuple[np.ndarray, ...]
    axes: np.ndarray

    @classmethod
    def fit(cls, texts: list[str]) -> Self:
        texts = texts[:: len(texts) // _MAX_TEXTS + 1]
        counters = [CountVectorizer(max_features=_MAX_TERMS, **options) for options in _COUNTERS]
        counts = [counter.fit_transform(texts) for counter in counters]
        rarities = tuple(1 + np.log(len(texts) / np.bincount(each.indices)) for each in counts)
        axes = randomized_svd(_weighted(counts, rarities), _MAX_AXES, n_iter=3, random_state=0)[2]
        terms = tuple(counter.get_feature_names_out().tolist() for counter in counters)
        return cls(terms, rarities, axes.T.astype(np.float32))

    def embed(self, texts: list[str]) -> np.ndarray:
        counts = [
            CountVectorizer(vocabulary=terms, **options).transform(texts)
            for terms, options in zip(self.terms, _COUNTERS, strict=True)
        ]
        return normalize(_weighted(counts, self.rarities) @ self.axes)

    def __str__(self) -> str:
        return "TF-IDF"


def _weighted(counts: list[Any], rarities: tuple[np.ndarray, ...]) -> Any:
    parts = [normalize(each.log1p().multiply(rarity)) for each, rarity in zip(counts, rarities, strict=True)]
    return scipy.sparse.hstack(parts, format="csr")
