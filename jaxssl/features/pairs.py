"""Pairs of rows that are known to be alike or unlike, which a metric learner takes in place of labels."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.records import brief


@brief
class Pairs(NamedTuple):
    """Supervision for `fit_rs3ml`, `fit_s3ml` and `fit_lrml`. A pair (-1, -1) is padding.

    Attributes:
        similar: The positions in X of rows that should be near each other, one pair in each row.
        dissimilar: The same for rows that should be far apart.

    >>> import jax.numpy as jnp
    >>> from jaxssl import Pairs, fit_rs3ml
    >>> X = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> (fit_rs3ml(X, Pairs(jnp.array([[0, 1]]), jnp.array([[0, 2]]))).M.diagonal() > 0).tolist()
    [True, False]
    """

    similar: Int[Array, "s 2"]
    dissimilar: Int[Array, "t 2"]


def differences(X: Float[Array, "n d"], pairs: Int[Array, "m 2"]) -> Float[Array, "m d"]:
    """x_i − x_j for each pair, which is zero on padding."""
    X = jnp.asarray(X)
    return X[pairs[:, 0]] - X[pairs[:, 1]]


def mean_scatter(X: Float[Array, "n d"], pairs: Int[Array, "m 2"]) -> Float[Array, "d d"]:
    """The mean of (x_i − x_j)(x_i − x_j)ᵀ over the pairs."""
    gaps = differences(X, pairs)
    return matmul(gaps.T, gaps) / jnp.maximum((pairs[:, 0] >= 0).sum(), 1)
