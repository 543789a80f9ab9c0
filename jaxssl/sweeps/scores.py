"""The scores that a sweep can take beside its errors. Each has scikit-learn's name and definition."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxssl.numerics.linalg import reciprocal
from jaxssl.numerics.sorting import count_below, sorted_rows


class Answers(NamedTuple):
    """What a fit says of each row. For real targets, all three are the predictions, rows × outputs."""

    predicted: Array
    """The position of each row's class among the sorted classes of y."""
    outputs: Float[Array, "n c"]
    probabilities: Float[Array, "n c"]


def accuracy(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    return jnp.mean(answers.predicted == y, dtype=float, where=rows)


def balanced_accuracy(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    hits, true, _ = _counts(y, answers, rows)
    return jnp.mean(hits * reciprocal(true), where=true > 0)


def f1_macro(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    hits, true, predicted = _counts(y, answers, rows)
    return jnp.mean(2 * hits * reciprocal(true + predicted), where=true + predicted > 0)


def log_loss(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    eps = jnp.finfo(answers.probabilities.dtype).eps
    return -jnp.log(jnp.clip(_of_class(answers.probabilities, y), eps, 1 - eps)).mean(where=rows)


def roc_auc(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    """The chance that a class's row outranks another row, averaged over the classes. Ties count as half."""
    P = answers.probabilities
    if P.shape[1] == 2:  # near one, the first class's probability has lost the digits that rank the rows
        P = P[:, 1:] * jnp.array([-1, 1])
    members = rows & (y == jnp.arange(P.shape[1])[:, None])
    others = sorted_rows(jnp.where(rows & ~members, P.T, jnp.inf))
    own, classes = _of_class(P, y), jnp.maximum(y, 0)
    beaten = (
        count_below(others, classes, own, jnp.less) + count_below(others, classes, own, jnp.less_equal)
    ) / 2
    sizes = members.sum(1)
    return jnp.mean((members * beaten).sum(1) / (sizes * (rows.sum() - sizes)), where=sizes > 0)


def mean_absolute_error(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    return jnp.abs(answers.predicted - y).mean(where=rows[:, None])


def mean_squared_error(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    return ((answers.predicted - y) ** 2).mean(where=rows[:, None])


def r2(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Array:
    missed = ((answers.predicted - y) ** 2).mean(0, where=rows[:, None])
    variance = y.var(0, where=rows[:, None])
    return jnp.where(variance == 0, missed == 0, 1 - missed / variance).mean()


_OF_CLASSES = {each.__name__: each for each in (accuracy, balanced_accuracy, f1_macro, log_loss, roc_auc)}
_OF_CLASSES["roc_auc_ovr"] = roc_auc
_OF_QUANTITIES = {each.__name__: each for each in (mean_absolute_error, mean_squared_error, r2)}
_LOSSES = ("error", "loss", "residual")


class Score(NamedTuple):
    name: str
    function: Callable
    sign: int = 1
    is_own: bool = False
    """Whether it is the user's `f(y, outputs, mask)`."""

    def __call__(self, y: Array, answers: Answers, rows: Bool[Array, "n"]) -> Float[Array, ""]:
        if not self.is_own:
            return self.sign * self.function(y, answers, rows)
        # The other rows may have no label. NaN there would spoil a sum that the mask only multiplies.
        value = jnp.asarray(self.function(jnp.nan_to_num(y), answers.outputs, rows), float)
        if value.shape:
            raise ValueError(f"The score {self.name!r} must return one number; got the shape {value.shape}.")
        return jnp.where(rows.any(), value, jnp.nan)

    @property
    def needs_probabilities(self) -> bool:
        return self.function in (log_loss, roc_auc)


def checked_scores(scoring: Any, *, regression: bool) -> tuple[Score, ...]:
    """Read `scoring`: a name or a function, a list of those, or a dict of them by the name to give each."""
    if not isinstance(scoring, Mapping):
        listed = (
            [] if scoring is None else [scoring] if isinstance(scoring, str) or callable(scoring) else scoring
        )
        scoring = {each if isinstance(each, str) else getattr(each, "__name__", ""): each for each in listed}
    known = _OF_QUANTITIES if regression else _OF_CLASSES
    names = [*known, *(f"neg_{name}" for name in known if not higher_is_better(name))]
    scores = []
    for name, given in scoring.items():
        if getattr(given, "__module__", "").startswith("sklearn"):
            raise ValueError(
                f"A score must be a JAX function f(y, outputs, mask), or one of {names}; got {given!r}."
            )
        if name in ("error", "residual"):
            raise ValueError(f"The name {name!r} is taken by a sweep's own variables. Choose another.")
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f'A score can\'t be called {name!r}. Name it with a dict, as in {{"mine": f}}.')
        if callable(given):
            # JAX would remember what an earlier sweep saw of the function's globals.
            scores.append(Score(name, functools.partial(given), is_own=True))
        elif given in names:
            scores.append(
                Score(name, known[given.removeprefix("neg_")], -1 if given.startswith("neg_") else 1)
            )
        else:
            task = "real targets" if regression else "classes"
            raise ValueError(f"{given!r} is not a score of {task}. Use one of {names}, or a JAX function.")
    return tuple(scores)


def higher_is_better(variable: Any) -> bool:
    """A variable's attribute "better" says so or else, as in scikit-learn, the end of its name."""
    if better := getattr(variable, "attrs", {}).get("better"):
        return better == "higher"
    name = str(getattr(variable, "name", variable) or "error")
    return "neg_" in name or not name.endswith(_LOSSES)


def which_is_better(score: Score, y: np.ndarray, known: np.ndarray, n_classes: int | None) -> str:
    """Find out by scoring right answers and wrong ones."""

    def value(predicted: np.ndarray) -> float:
        outputs: Any = (
            predicted if n_classes is None else 0.1 / n_classes + 0.9 * np.eye(n_classes)[predicted]
        )
        return float(jax.jit(score.__call__)(y, Answers(predicted, outputs, outputs), known))  # type: ignore[arg-type]

    if not score.is_own:
        higher = higher_is_better(score.function.__name__) == (score.sign > 0)
    else:
        y = np.nan_to_num(y)
        wrong = (
            y + (1 + y.std(0)) * (-1) ** np.arange(len(y))[:, None]
            if n_classes is None
            else (y + 1) % n_classes
        )
        gain = value(y) - value(wrong)
        higher = gain > 0 if abs(gain) > 0 else higher_is_better(score.name)
    return "higher" if higher else "lower"


def _counts(y: Array, answers: Answers, rows: Bool[Array, "n"]) -> tuple[Array, Array, Array]:
    """For each class: its rows that were found, all its rows, and all the rows that were given it."""
    classes = jnp.arange(answers.outputs.shape[1])[:, None]
    true = rows & (y == classes)
    predicted = rows & (answers.predicted == classes)
    return (true & predicted).sum(1, dtype=float), true.sum(1, dtype=float), predicted.sum(1, dtype=float)


def _of_class(values: Float[Array, "n c"], y: Array) -> Float[Array, "n"]:
    return jnp.take_along_axis(values, jnp.maximum(y, 0)[:, None], 1)[:, 0]
