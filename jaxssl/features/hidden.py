"""The random hidden layer of an extreme learning machine."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Literal

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxssl.numerics import lapack
from jaxssl.numerics.blocks import block_size, map_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, inner, long_product, matmul, root
from jaxssl.numerics.own_code import Snapshot, with_snapshots
from jaxssl.numerics.records import brief
from jaxssl.numerics.rows import Mask, Rows, column_means, radius, squared_distances_to, take, times

Activation = Literal["sigmoid", "gaussian", "tanh", "relu", "fourier", "broad"] | Callable

# Each activation, and the half-width of its weights on rows of radius one.
_UNITS: dict[str, tuple[Callable, float]] = {
    "sigmoid": (lambda z: 0.5 + 0.5 * jnp.tanh(z / 2), 4.0),  # four times as fast as jax.nn.sigmoid
    "tanh": (jnp.tanh, 2.0),
    "relu": (jax.nn.relu, 2.0),
    "fourier": (jnp.cos, 2.0),
    "broad": (jnp.tanh, 2.0),
}
_FEW_COLUMNS = 8
_UNITS_PER_FEATURE_NODE = 5
MEMORY_BUDGET = 2**30
"""The default size in bytes of the largest piece of H that is stored at once."""


@brief
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class HiddenLayer:
    """Units that each compute g(a·x + b) or, if they are Gaussian, exp(−b‖x − a‖).

    Attributes:
        weights: The a of each unit, as a column.
        bias: The b of each unit.
        activation: The kind of unit, as for `random_layer`.
        linear: True on the units that skip the activation, as a broad layer's feature nodes do. Usually None.

    >>> import jax.numpy as jnp
    >>> from jaxssl import HiddenLayer, hidden_features
    >>> hidden_features(HiddenLayer(jnp.ones((2, 1)), jnp.zeros(1), "relu"), jnp.ones((1, 2))).tolist()
    [[2.0]]
    """

    weights: Float[Array, "d h"]
    bias: Float[Array, "h"]
    activation: Activation = jax.tree.static(default="sigmoid")
    linear: Bool[Array, "h"] | None = None

    def __len__(self) -> int:
        return len(self.bias)

    def units(self, columns: Int[Array, "m"]) -> "HiddenLayer":
        return jax.tree.map(lambda a: a[..., columns], self)

    def on_rows(self, X: Rows, rows: Int[Array, "b"]) -> Float[Array, "b h"]:
        if self.activation != "gaussian":
            sums = times(X, self.weights, rows) + self.bias
            activated = _unit(self.activation)[0](sums)
            return activated if self.linear is None else jnp.where(self.linear, sums, activated)
        # Expanded around the centers' mean, the distances keep their digits far from the origin.
        origin = self.weights.mean(1)
        centers = self.weights - origin[:, None]
        cross = times(X, centers, rows) - matmul(origin, centers)
        squared = squared_distances_to(X, origin)[rows, None] - 2 * cross + (centers**2).sum(0)
        return jnp.exp(-self.bias * root(squared))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OwnFeatures:
    """These `columns` of a user's function of rows, in the place of a hidden layer."""

    columns: Int[Array, "h"]
    function: Snapshot

    def __len__(self) -> int:
        return len(self.columns)

    def units(self, columns: Int[Array, "m"]) -> "OwnFeatures":
        return OwnFeatures(self.columns[columns], self.function)

    def on_rows(self, X: Rows, rows: Int[Array, "b"]) -> Float[Array, "b h"]:
        return self.function(take(X, rows))[:, self.columns].astype(jnp.result_type(X.dtype, float))


Layer = HiddenLayer | OwnFeatures


def _unit(activation: Activation) -> tuple[Callable, float]:
    return (activation, 2.0) if callable(activation) else _UNITS[activation]


@jit
def random_layer(
    key: PRNGKeyArray,
    X: Rows,
    weight_scale: Number = 1.0,
    mask: Mask = None,
    *,
    n_hidden: int,
    activation: Activation = "sigmoid",
) -> HiddenLayer:
    """Draw units to suit the mean and the spread of `X`, whatever its origin and scale.

    Fourier weights are normal, so that they stand for an RBF kernel. The others are uniform, as in Huang,
    Song, Gupta and Wu (2014). "broad" is the layer of the broad learning system (Chen and Liu 2018): a fifth
    of the units are linear feature nodes Z, and the others are enhancement nodes tanh(ZQ + b), where Q is
    random with orthogonal rows.

    Args:
        key: A JAX random key, which decides the hidden layer.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        weight_scale: How fast the hidden features vary, relative to the spread of the rows.
        mask: True on the real rows. The others are padding, and change no result.
        n_hidden: The number of hidden units, h.
        activation: The kind of unit: "sigmoid", "gaussian", "tanh", "relu", "fourier", "broad", or any JAX
            function of one number, such as `jnp.sin`.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import hidden_features, random_layer
    >>> X = jnp.arange(12.0).reshape(4, 3)
    >>> hidden_features(random_layer(jax.random.key(0), X, n_hidden=5), X).shape
    (4, 5)
    """
    d = X.shape[1]
    # One draw compiles faster than two, and float32 gives the same units with and without x64.
    draw = jax.random.uniform(key, (d + 1, n_hidden), jnp.float32, -1 + 2**-23, 1).astype(X.dtype)
    a, b, center, spread = draw[:-1], draw[-1], column_means(X, mask), radius(X, mask)
    # On one scale, few columns give only a few distinct features, too smooth to follow a curved class.
    sharpness = weight_scale * max(1, _FEW_COLUMNS / d)
    if activation == "gaussian":
        centers = center[:, None] + a * spread * (3 / d) ** 0.5
        return HiddenLayer(centers, (1 + b / 2) * sharpness / spread, activation)
    if activation == "fourier":
        a, b = jax.scipy.special.erfinv(a), b * jnp.pi
    else:
        b = b * jnp.maximum(1, 3 * sharpness - 2)  # so that sharp units don't all turn at the center
    weights, linear = a * (_unit(activation)[1] * sharpness / spread), None
    if activation == "broad":
        nodes = -(-n_hidden // _UNITS_PER_FEATURE_NODE)
        weights, linear = _enhanced(jax.random.fold_in(key, 1), weights, nodes), jnp.arange(n_hidden) < nodes
    return HiddenLayer(weights, b - matmul(center, weights), activation, linear)


def hidden_layer(
    key: PRNGKeyArray,
    X: Rows,
    weight_scale: Number,
    mask: Mask,
    n_hidden: int,
    activation: Activation,
    feature_map: Callable | None,
) -> Layer:
    """Random units, unless the user has features of their own."""
    if feature_map is not None:
        function = with_snapshots({"feature_map": feature_map}, X)["feature_map"]
        return OwnFeatures(jnp.arange(jax.eval_shape(function, take(X, jnp.arange(1))).shape[1]), function)
    return random_layer(key, X, weight_scale, mask, n_hidden=n_hidden, activation=activation)


def _enhanced(key: PRNGKeyArray, weights: Float[Array, "d h"], nodes: int) -> Float[Array, "d h"]:
    """The first `nodes` units are linear in x, so the others' products with them are products with x too."""
    others = weights.shape[1] - nodes
    if not others:
        return weights
    Q = lapack.qr(jax.random.normal(key, (others, nodes), jnp.float32).astype(weights.dtype))[0].T
    return jnp.hstack([weights[:, :nodes], matmul(weights[:, :nodes], Q) * (others / nodes) ** 0.5])


@jit
def hidden_features(layer: Layer, X: Rows, *, activation: Activation | None = None) -> Float[Array, "n h"]:
    """Return H, the output of every unit on every row. Costs O(ndh).

    Args:
        layer: The units, from `random_layer`.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        activation: The kind of unit to evaluate. By default it is the layer's own.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import hidden_features, random_layer
    >>> X = jnp.arange(12.0).reshape(4, 3)
    >>> hidden_features(random_layer(jax.random.key(0), X, n_hidden=5), X).shape
    (4, 5)
    """
    if isinstance(layer, HiddenLayer):
        chex.assert_shape(layer.weights, (X.shape[1], len(layer)))
        layer = dataclasses.replace(layer, activation=activation or layer.activation)
    return map_blocks(functools.partial(layer.on_rows, X), len(X), block_size(len(layer)))


@brief
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LazyFeatures:
    """H, computed a piece at a time and never stored. The solvers take it in place of an array.

    Attributes:
        layer: The units, from `random_layer`.
        X: The rows, n×d, as an array or a `SparseMatrix`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import HiddenLayer, LazyFeatures
    >>> LazyFeatures(HiddenLayer(jnp.ones((2, 5)), jnp.zeros(5)), jnp.ones((9, 2))).shape
    (9, 5)
    """

    layer: Layer
    X: Rows

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.layer)

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(self.X.dtype, jax.tree.leaves(self.layer)[0].dtype, float)

    def units(self, columns: Int[Array, "m"]) -> "LazyFeatures":
        return dataclasses.replace(self, layer=self.layer.units(columns))

    def __getitem__(self, rows: Int[Array, "b"]) -> Float[Array, "b h"]:
        return self.layer.on_rows(self.X, rows)


Features = Float[Array, "n h"] | LazyFeatures
Weights = Float[Array, "h c"] | tuple[Array, ...]
"""Output weights β, or matrices whose product is β. Under vmap, the first ones vary least."""


def features(layer: Layer, X: Rows, memory_budget: int = MEMORY_BUDGET) -> Features:
    """Return H, stored if it fits in the budget."""
    lazy = LazyFeatures(layer, X)
    return (
        hidden_features(layer, X) if len(X) * lazy.shape[1] * lazy.dtype.itemsize <= memory_budget else lazy
    )


def outputs(H: Features, coef: Weights, intercept: Array | float = 0.0) -> Float[Array, "n c"]:
    """Return Hβ + intercept. Factors are applied in turn, so that fits can share the first products."""
    *first, last = coef if isinstance(coef, tuple) else (coef,)
    if isinstance(H, LazyFeatures):
        return _outputs(
            H, functools.reduce(lambda right, left: matmul(left, right), first[::-1], last), intercept
        )
    return _outputs(functools.reduce(long_product, first, H), last, intercept)


@jit
def _outputs(H: Features, coef: Float[Array, "h c"], intercept: Array | float) -> Float[Array, "n c"]:
    if isinstance(H, LazyFeatures):
        return map_blocks(lambda rows: matmul(H[rows], coef), H.shape[0], block_size(H.shape[1])) + intercept
    return inner(coef.T, H).T + intercept  # in this order, vmap over coef gives one long product
