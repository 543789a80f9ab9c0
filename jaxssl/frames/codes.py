"""What a column of numbers, categories or dates turns into. A code gives a block of features, and names."""

from collections import Counter
from typing import NamedTuple, Self

import numpy as np

from jaxssl.frames.roles import MAX_LEVELS

_MOST_CATEGORIES, _MOST_CELLS = 1000, 2**24


class NumberCode(NamedTuple):
    """The number itself."""

    median: float
    flags_gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        known = np.sort(values[~np.isnan(values)])
        median = known[(len(known) - 1) // 2] / 2 + known[len(known) // 2] / 2
        return cls(float(median), len(known) < len(values))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        return flagged(np.where(missing, self.median, values)[:, None], missing, self.flags_gaps)

    def suffixes(self) -> list[str]:
        return ["", "_missing"][: 1 + self.flags_gaps]

    def __str__(self) -> str:
        return (
            "numbers" + self.flags_gaps * f", with {self.median:g} in the gaps and a column that marks them"
        )


class CategoryCode(NamedTuple):
    """A 0/1 column for each category. A gap is the category ""."""

    categories: tuple[str, ...]
    opposite: str | None = None
    """Of just two categories, the one that has no column."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        counts = Counter(values)
        ranked = sorted(counts, key=lambda category: (-counts[category], category))
        further = ranked[MAX_LEVELS : min(_MOST_CATEGORIES, _MOST_CELLS // len(values))]
        kept = sorted(ranked[:MAX_LEVELS] + [category for category in further if counts[category] > 1])
        return cls((kept[1],), kept[0]) if len(kept) == 2 else cls(tuple(kept))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        places = {category: place for place, category in enumerate((*self.categories, self.opposite))}
        # A new value that differs from just one category, and only in case, is that category.
        folded = Counter(map(str.casefold, self.known))
        alike = {each.casefold(): places[each] for each in self.known if folded[each.casefold()] == 1}
        places |= {value: alike.get(value.casefold(), -1) for value in set(values) - set(places)}
        found = np.array([places[value] for value in values])[:, None]
        block = found == np.arange(len(self.categories))
        # A third value is as far from one of two as from the other.
        return block if self.opposite is None else np.where(found < 0, 0.5, block)

    @property
    def known(self) -> tuple[str, ...]:
        return self.categories if self.opposite is None else (self.opposite, *self.categories)

    def suffixes(self) -> list[str]:
        return [f"={category}" if category else "_missing" for category in self.categories]

    def __str__(self) -> str:
        return f"{'the commonest ' * (len(self.known) >= MAX_LEVELS)}{len(self.known)} categories"


class DateCode(NamedTuple):
    """The date as a number of years, and its place in those cycles that the column goes round."""

    parts: tuple[str, ...]
    fill: tuple[float, ...]
    flags_gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        parts = _date_parts(values[~np.isnan(values)])
        # Within one turn, a cycle only repeats what the date itself says.
        least_years = {"season_sin": 1, "season_cos": 1, "hour_sin": 1 / 365, "hour_cos": 1 / 365}
        kept = {
            name: float(np.median(part))
            for name, part in parts.items()
            if name == "year" or (np.ptp(part) > 1e-9 and np.ptp(parts["year"]) >= least_years.get(name, 0))
        }
        return cls(tuple(kept), tuple(kept.values()), bool(np.isnan(values).any()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        parts, missing = _date_parts(values), np.isnan(values)
        block = np.where(missing[:, None], self.fill, np.column_stack([parts[name] for name in self.parts]))
        return flagged(block, missing, self.flags_gaps)

    def suffixes(self) -> list[str]:
        return [f"_{name}" for name in self.parts] + ["_missing"] * self.flags_gaps

    def __str__(self) -> str:
        return "dates, as " + ", ".join(dict.fromkeys(name.split("_")[0] for name in self.parts))


def flagged(block: np.ndarray, missing: np.ndarray, flags_gaps: bool) -> np.ndarray:
    return np.column_stack([block, missing]) if flags_gaps else block


def _date_parts(dates: np.ndarray) -> dict[str, np.ndarray]:
    days = (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    years = days / 365.2425
    season, hour = 2 * np.pi * (years % 1), 2 * np.pi * (days % 1)
    return {
        "year": 1970 + years,
        "season_sin": np.sin(season),
        "season_cos": np.cos(season),
        "weekend": ((days + 3) % 7 >= 5).astype(float),
        "hour_sin": np.sin(hour),
        "hour_cos": np.cos(hour),
    }
