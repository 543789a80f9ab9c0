"""The extreme learning machine: ridge regression on random hidden features of the labeled rows."""

from jaxssl.core.features import Activation, HiddenLayer, LazyFeatures
from jaxssl.core.ridge import solve_elm
from jaxssl.core.stages import Method, reading
from jaxssl.methods.elm.hidden import HIDDEN, apply_elm
from jaxssl.methods.elm.path_stages import PLAIN_PATH
from jaxssl.numerics.rows import Rows


def lazy_features(layer: HiddenLayer, Z: Rows, *, activation: Activation) -> LazyFeatures:
    """A single fit reads each labeled row's features once, so they are never stored."""
    return LazyFeatures(layer, Z, activation)


ELM = Method(
    stages={**HIDDEN, "H": lazy_features, "solution": reading(solve_elm, labels="prepared")},
    apply=apply_elm,
    sweep_stages=PLAIN_PATH,
    sparse=True,
)
