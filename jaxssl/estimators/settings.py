"""The kinds of setting. An estimator's annotations are all that it takes to have its settings checked."""

import functools
import inspect
import math
import numbers
import re
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import optax
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state


class Rule(NamedTuple):
    """What a number must be. Converting it to `kind` lets 1 and 1.0 share compiled code."""

    kind: type
    holds: Callable[[Any], bool]
    wording: str


Positive = Annotated[float, Rule(float, lambda x: 0 < x < math.inf, "a finite number above 0")]
NonNegative = Annotated[float, Rule(float, lambda x: 0 <= x < math.inf, "a finite number, 0 or more")]
Fraction = Annotated[float, Rule(float, lambda x: 0 <= x <= 1, "a number from 0 to 1")]
Count = Annotated[int, Rule(int, lambda x: x >= 1 and x % 1 == 0, "a whole number, 1 or more")]
Seed = Annotated[
    int | None,
    Rule(int, lambda x: 0 <= x < 2**32 and x % 1 == 0, "None or a whole number from 0 to 2**32 - 1"),
]
BelowOne = Annotated[float, Rule(float, lambda x: 0 <= x < 1, "a number from 0 to below 1")]

OWN_SETTINGS = {
    "random_state": "The seed of the random draws.",
    "warm_start": "Whether a later fit on the same X reuses all that needs no labels, with the same result.",
}
"""The settings that an estimator acts on itself, and does not pass to its function."""
_NOT_SETTINGS = ("key", "X", "labels", "graph", "mask", "metric", "path", "leave_one_out")
_PLAIN = numbers.Number | str | tuple | None


def checked_settings(estimator: Any) -> dict[str, Any]:
    return {
        name: checked(type(estimator), name, value)
        for name, value in estimator.get_params(deep=False).items()
    }


def checked(owner: type, name: str, value: Any) -> Any:
    """Return the setting `name` as the functions take it, or raise a ValueError that names it."""
    kind = _annotations(owner).get(name)
    if kind == Seed and (value is None or isinstance(value, np.random.RandomState)):
        return int(check_random_state(value).randint(2**31))
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        if value is None and types.NoneType in typing.get_args(kind):
            return None
        if Callable in typing.get_args(kind) and callable(value):
            return value
        kind = typing.get_args(kind)[0]
    if kind is bool:
        kind = Literal[True, False]

    if typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        if (value is None or np.isscalar(value)) and value in choices:
            return choices[choices.index(value)]
        wording = "one of " + ", ".join(map(repr, choices))
    elif typing.get_origin(kind) is Annotated:
        rule = typing.get_args(kind)[1]
        number = value.item() if getattr(value, "shape", None) == () else value
        if isinstance(number, numbers.Real) and rule.holds(number):
            return rule.kind(number)
        wording = rule.wording
    elif kind is optax.GradientTransformation and not isinstance(value, kind):
        wording = "None or an optax transformation, such as optax.sgd(0.1)"
    elif kind is Callable:
        wording = "None or a function"
    elif isinstance(kind, type) and issubclass(kind, BaseEstimator) and not isinstance(value, kind):
        wording = "None or one of jaxssl's metric learners, such as RS3ML()"
    else:
        return value
    raise ValueError(f"The setting {name} of {owner.__name__} must be {wording}; got {value!r}.")


def adopt_defaults(estimator: type, method: Callable) -> frozenset[str]:
    """Give a user's class the defaults of its method's parameters. Returns those that it had not listed."""
    fields, inferred = dict(inspect.get_annotations(estimator)), set()
    inherited = getattr(estimator, "__dataclass_fields__", {})
    for name, parameter in inspect.signature(method).parameters.items():
        if name in _NOT_SETTINGS or name in inherited or parameter.default is parameter.empty:
            continue
        if name not in fields and not hasattr(estimator, name) and isinstance(parameter.default, _PLAIN):
            fields[name] = Any
            inferred.add(name)
        if name in fields and name not in vars(estimator):
            setattr(estimator, name, parameter.default)
    if "key" in inspect.signature(method).parameters and "random_state" not in fields | inherited:
        fields["random_state"], estimator.random_state = Seed, 0  # type: ignore[attr-defined]
    estimator.__annotations__ = fields
    return frozenset(inferred)


def with_all_settings(doc: str, function_doc: str, names: list[str]) -> str:
    """Complete an estimator's docstring with its function's descriptions of the other settings."""
    own, borrowed = (inspect.cleandoc(text) + "\n\n" for text in (doc, function_doc))
    section, entry = r"(?m)^Args:\n(?:    .*\n)+\n", r"(?m)^(    (\w+):.*\n(?:        .*\n)*)"
    described = {name: text for text, name in re.findall(entry, "".join(re.findall(section, borrowed + own)))}
    described = {name: f"    {name}: {text}\n" for name, text in OWN_SETTINGS.items()} | described
    listing = "Args:\n" + "".join(described.get(name, "") for name in names) + "\n" if names else ""
    head, *rest = re.split(r"(?m)^(?=Attributes:|>>>)", re.sub(section, "", own), maxsplit=1)
    return "".join([head, listing, *rest]).rstrip()


@functools.cache
def _annotations(owner: type) -> dict[str, Any]:
    return typing.get_type_hints(owner, include_extras=True)
