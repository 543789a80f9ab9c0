"""The random hidden layer of an extreme learning machine."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.rows import Rows, column_means, radius, squared_distances_to, times

Activation = Literal["sigmoid", "gaussian", "tanh", "relu", "fourier"]

# Each activation, and the half-width of its weights on rows of radius one.
_UNITS: dict[str, tuple[Callable, float]] = {
    "sigmoid": (lambda z: 0.5 + 0.5 * jnp.tanh(z / 2), 4.0),  # four times as fast as jax.nn.sigmoid
    "tanh": (jnp.tanh, 2.0),
    "relu": (jax.nn.relu, 2.0),
    "fourier": (jnp.cos, 2.0),
}
_FEW_COLUMNS = 8


class HiddenLayer(NamedTuple):
    """A column a and a number b for each unit: g(a·x + b), or exp(−b‖x − a‖) for Gaussian units."""

    weights: Float[Array, "d h"]
    bias: Float[Array, "h"]


@functools.partial(jax.jit, static_argnames=("n_hidden", "activation"))
def random_layer(
    key: PRNGKeyArray,
    X: Rows,
    weight_scale: Scalar | float = 1.0,
    *,
    n_hidden: int,
    activation: Activation = "sigmoid",
) -> HiddenLayer:
    """Draw `n_hidden` units to suit the mean and the spread of `X`, whatever its origin and scale.

    A larger `weight_scale` gives features that vary faster. Fourier weights are normal, so that they stand
    for an RBF kernel; the others are uniform, as in Huang, Song, Gupta and Wu (2014).

    >>> X = jnp.arange(12.0).reshape(4, 3)
    >>> hidden_features(random_layer(jax.random.key(0), X, n_hidden=5), X).shape
    (4, 5)
    """
    d = X.shape[1]
    # One draw compiles faster than two, and float32 gives the same units with and without x64.
    draw = jax.random.uniform(key, (d + 1, n_hidden), jnp.float32, -1 + 2**-23, 1).astype(X.dtype)
    a, b, center = draw[:-1], draw[-1], column_means(X)
    # On one scale, few columns give only a few distinct features, too smooth to follow a curved class.
    sharpness = weight_scale * max(1, _FEW_COLUMNS / d)
    if activation == "gaussian":
        centers = center[:, None] + a * radius(X) * (3 / d) ** 0.5
        return HiddenLayer(centers, (1 + b / 2) * sharpness / radius(X))
    if activation == "fourier":
        a, b = jax.scipy.special.erfinv(a), b * jnp.pi
    else:
        b = b * jnp.maximum(1, 3 * sharpness - 2)  # so that sharp units don't all turn at the center
    weights = a * (_UNITS[activation][1] * sharpness / radius(X))
    return HiddenLayer(weights, b - matmul(center, weights))


@functools.partial(jax.jit, static_argnames=("activation",))
def hidden_features(
    layer: HiddenLayer, X: Rows, *, activation: Activation = "sigmoid"
) -> Float[Array, "n h"]:
    """Return H, the output of every unit on every row. Costs O(ndh)."""
    chex.assert_shape(layer.weights, (X.shape[1], len(layer.bias)))
    lazy = LazyFeatures(layer, X, activation)
    return map_blocks(lazy.__getitem__, len(X), block_size(len(layer.bias)))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LazyFeatures:
    """H, computed a piece at a time and never stored. The solvers take it in place of an array."""

    layer: HiddenLayer
    X: Rows
    activation: Activation = dataclasses.field(default="sigmoid", metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.layer.bias)

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(self.X.dtype, self.layer.bias.dtype)

    def units(self, columns: Int[Array, "m"]) -> "LazyFeatures":
        return dataclasses.replace(self, layer=jax.tree.map(lambda a: a[..., columns], self.layer))

    def __getitem__(self, rows: Int[Array, "b"]) -> Float[Array, "b h"]:
        weights, bias = self.layer
        if self.activation != "gaussian":
            return _UNITS[self.activation][0](times(self.X, weights, rows) + bias)
        # Expanded around the centers' mean, the distances keep their digits far from the origin.
        origin = weights.mean(1)
        centers = weights - origin[:, None]
        cross = times(self.X, centers, rows) - matmul(origin, centers)
        squared = squared_distances_to(self.X, origin)[rows, None] - 2 * cross + (centers**2).sum(0)
        return jnp.exp(-bias * jnp.sqrt(jnp.maximum(squared, 0)))


Features = Float[Array, "n h"] | LazyFeatures


def outputs(H: Features, coef: Float[Array, "h c"]) -> Float[Array, "n c"]:
    """Return Hβ."""
    if isinstance(H, LazyFeatures):
        return map_blocks(lambda rows: matmul(H[rows], coef), H.shape[0], block_size(H.shape[1]))
    return matmul(H, coef)
