"""A model as a tree of JSON values and a list of arrays, and back."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import optax
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from jaxssl.files.registry import known_class
from jaxssl.methods.models import without_by_products
from jaxssl.numerics.records import with_named_status


class NotSaved:
    """Stands for a setting that was code, so that fitting again fails rather than silently differs."""

    def __repr__(self) -> str:
        return "<not kept by jaxssl.save: set it again with set_params before fitting>"


def encode(value: Any, arrays: dict[str, np.ndarray], where: str) -> Any:
    """`value` as JSON, with its arrays moved into `arrays`. `where` names it in errors."""

    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: encode(item, arrays, f"{where}.{name}") for name, item in items.items()}

    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value) is Pipeline:
        return {"pipeline": encode(value.steps, arrays, where)}
    if type(value) is list:
        return [encode(item, arrays, where) for item in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), arrays, where)}
    if type(value) is dict:
        return {"dict": encode(list(value.items()), arrays, where)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": encode(value.ravel().tolist(), arrays, where), "shape": value.shape}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        name = f"array_{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"scalar" if isinstance(value, np.generic) else "array": name}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode(value.get_state(), arrays, where)}
    if isinstance(value, optax.GradientTransformation | NotSaved):
        warnings.warn(f"{where} is code and is not saved. It is needed only to fit again.", stacklevel=2)
        return {"not_saved": None}
    if type(value) is not known_class(type(value).__name__):
        raise TypeError(
            f"Can't save {where}, a {type(value).__name__}: a model file holds only arrays, plain values "
            "and jaxssl's own classes."
        )
    if isinstance(value, BaseEstimator):
        settings = value.get_params(deep=False)
        state = {name: item for name, item in vars(value).items() if name not in settings}
        return {"estimator": type(value).__name__, "settings": each(settings), "state": each(state)}
    value = without_by_products(value)
    fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
    return {"record": type(value).__name__, "fields": each(fields)}


def decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `encode`."""

    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: decode(item, arrays) for name, item in items.items()}

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode(item, arrays) for item in node]
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"dict": items}:
            return dict(decode(items, arrays))
        case {"objects": items, "shape": shape}:
            return np.fromiter(decode(items, arrays), object).reshape(shape)
        case {"array": name}:
            return arrays[name]
        case {"scalar": name}:
            return arrays[name][()]
        case {"random_state": state}:
            generator = np.random.RandomState()
            generator.set_state(decode(state, arrays))
            return generator
        case {"pipeline": steps}:
            return Pipeline(decode(steps, arrays))
        case {"not_saved": _}:
            return NotSaved()
        case {"record": "TableModel", "fields": fields} if "encoder" not in fields:
            return _upgraded_table(fields, arrays)
        case {"record": name, "fields": fields}:
            return with_named_status(_known(name)(**each(fields)))
        case {"estimator": name, "settings": settings, "state": state}:
            _upgrade(settings, state)
            estimator = _known(name)(**each(settings))
            if hidden := [attribute for attribute in state if hasattr(type(estimator), attribute)]:
                raise ValueError(f"{name} has no fitted attribute {hidden[0]!r}")
            vars(estimator).update(each(state))
            return estimator
    raise ValueError(f"unknown entry {str(node)[:40]}")


def _upgrade(settings: dict[str, Any], state: dict[str, Any]) -> None:
    """In format 1 a hidden layer's activation stood only among its estimator's settings."""
    if "activation" in settings and "model_" in state:
        state["model_"]["fields"]["layer"]["fields"].setdefault("activation", settings["activation"])


def _upgraded_table(fields: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    """In format 1 a table's columns held their medians and categories, which now belong to an encoder."""
    columns, codes, kinds = [], {}, {}
    for node in fields["columns"]["tuple"]:
        old = {key: decode(item, arrays) for key, item in node["fields"].items()}
        name = old["name"]
        if node["record"] == "CategoryColumn":
            columns.append(_known("CategoryColumn")(name))
            codes[name], kinds[name] = _known("CategoryCode")(old["categories"]), "category"
        else:
            columns.append(_known("NumberColumn")(name, old["unit"]))
            codes[name], kinds[name] = _known("NumberCode")(old["median"], False), "number"
    encoder = _known("TableEncoder")()
    vars(encoder).update(codes_=codes, kinds_=kinds, left_out_={}, units_={}, fitted_text_model_="auto")
    vars(encoder).update(n_features_in_=len(codes), feature_names_in_=np.array(list(codes), object))
    rest = {key: decode(item, arrays) for key, item in fields.items() if key != "columns"}
    return _known("TableModel")(**rest, columns=tuple(columns), encoder=encoder)


def _known(name: str) -> type:
    if (found := known_class(name)) is None:
        raise ValueError(f"this version has no class {name!r}")
    return found
