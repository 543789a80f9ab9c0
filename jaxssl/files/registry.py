"""The only classes that a model file can name: jaxssl's own estimators and records."""

import pkgutil
from functools import cache
from importlib import import_module

from sklearn.base import BaseEstimator

_PACKAGES = tuple(
    f"jaxssl.{name}"
    for name in ["numerics", "features", "graphs", "solvers", "core", "methods", "estimators"]
)
_MODULES = ("jaxssl.tables.columns", "jaxssl.tables.model")

Signature = tuple[str, frozenset[str]]


def signature(cls: type) -> Signature:
    """A class's bare name and its fields, if it is a record. Neither changes when its module moves."""
    return cls.__name__, frozenset(getattr(cls, "_fields", ()))


@cache
def known_classes() -> dict[Signature, type]:
    """Found by looking through a fixed list of packages, so that a new method needs no entry here."""
    names = list(_MODULES)
    for package in _PACKAGES:
        names += [
            found.name for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        ]
    return {
        signature(value): value
        for name in names
        for value in vars(import_module(name)).values()
        if isinstance(value, type) and value.__module__ == name
        if issubclass(value, BaseEstimator) or (issubclass(value, tuple) and hasattr(value, "_fields"))
    }
