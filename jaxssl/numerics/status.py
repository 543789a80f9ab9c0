"""Status codes. Compiled code cannot raise, so each result says how it ended."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int


class Status(enum.IntEnum):
    """How a computation ended. A larger code is a worse end, and results up to NOT_CONVERGED may be used.

    Args:
        value: The code, such as `int(model.status)`.

    >>> from jaxssl import Status
    >>> Status(3).name
    'ILL_CONDITIONED'
    """

    OK = 0
    NOT_CONVERGED = 1
    COLLAPSED = 2
    ILL_CONDITIONED = 3
    NO_TRIPLETS = 4
    NOT_FINITE = 5
    """NaN or infinity came out, which under `jit` is also how labels that did not fit their arrays end."""
    REFUSED = 6
    """The estimator raised an error, or the labels hold only one class."""


def flag(failed: Bool[ArrayLike, "..."], status: Status) -> Int[Array, "..."]:
    """Return `status` where `failed`, else OK. Combine several with `jnp.maximum`."""
    return jnp.where(failed, jnp.int32(status), jnp.int32(Status.OK))


def flag_not_finite(tree: object) -> Int[Array, ""]:
    """Return NOT_FINITE if any array in `tree` holds NaN or infinity, else OK."""
    finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)])
    return flag(~finite.all(), Status.NOT_FINITE)


def usable(status: Any) -> Any:
    """Whether a result may be used: one that only ran out of steps may."""
    return status <= Status.NOT_CONVERGED
