"""Short reprs for records of arrays, which would otherwise fill a notebook with numbers."""

import dataclasses
from typing import Any

import numpy as np

from jaxssl.numerics.compiled import is_concrete
from jaxssl.numerics.status import Status


def brief[Record: type](kind: Record) -> Record:
    """Give a NamedTuple or a dataclass a repr with the shape of each array, and with its status by name."""
    kind.__repr__ = _described  # type: ignore[assignment, method-assign]
    return kind


def _described(record: Any) -> str:
    fields = vars(record) if dataclasses.is_dataclass(record) else record._asdict()
    parts = [f"{name}={_short(name, value)}" for name, value in fields.items() if value is not None]
    return f"{type(record).__name__}({', '.join(parts)})"


def _short(name: str, value: Any) -> str:
    if hasattr(value, "_asdict") or dataclasses.is_dataclass(value):
        return f"{type(value).__name__}(…)"
    if isinstance(value, tuple):
        return f"({', '.join(_short('', each) for each in value)})"
    if not hasattr(value, "shape"):
        return repr(value)
    if value.shape or not is_concrete(value) or not hasattr(value, "item"):
        return f"{value.dtype}{list(value.shape)}"
    number = value.item()
    if name == "status":
        return f"Status.{Status(number).name}"
    return f"{number:.4g}" if isinstance(number, float) else repr(number)


class StatusCode(np.ndarray):
    """A status as an array, which prints by its name."""

    def __repr__(self) -> str:
        return _short("status", self) if self.shape == () else repr(np.asarray(self))

    __str__ = __repr__

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def with_named_status(model: Any) -> Any:
    if "status" not in getattr(model, "_fields", ()):
        return model
    return model._replace(status=np.asarray(model.status).view(StatusCode))
