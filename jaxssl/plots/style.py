"""What the plots share. A series differs from the next in shape as well as in color."""

import itertools
from collections.abc import Iterator

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's palette for color-blind readers, with gray for its black.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777", "#F0E442")
MARKERS = "osD^vP<X>"
LINES = ("-", "--", "-.", ":")
HATCHES = ("", "///", "...", "\\\\\\", "xxx", "---", "|||", "oo", "++")


def styles(shapes: tuple[str, ...] | str) -> Iterator[tuple[str, str]]:
    """Yield a (color, shape) for each series."""
    return zip(itertools.cycle(COLORS), itertools.cycle(shapes))


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def readable(name: object) -> str:
    """Turn a variable's name into an axis label."""
    return str(name).replace("_", " ")
