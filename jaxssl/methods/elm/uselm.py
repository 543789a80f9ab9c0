"""The unsupervised extreme learning machine (Huang, Song, Gupta and Wu 2014): a smooth embedding."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from jaxssl.core.stages import Method
from jaxssl.features.hidden import Features
from jaxssl.methods.common import GRAPH
from jaxssl.methods.elm.hidden import HIDDEN, apply_elm, model_outputs
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.solvers.gram import feature_gram
from jaxssl.solvers.path import Spectrum, factorize
from jaxssl.solvers.ridge import Solution, checked


@functools.partial(jax.jit, static_argnames="n_components")
def solve_uselm(H: Features, spectrum: Spectrum, lam: Scalar | float, *, n_components: int) -> Solution:
    """Solve (I + lam HᵀLH) v = γ HᵀH v, for the `n_components` smallest γ after the first, with ‖Hv‖ = 1.

    `spectrum` is `factorize(H, L)`. HᵀH may be singular, so this solves for 1/γ; a direction that H lacks
    comes back as zeros. The embedding is `H @ coef`. Costs O(nh² + h³).

    >>> import jaxssl
    >>> X = jnp.array([[0.0], [1.0], [8.0], [9.0]])
    >>> H = jaxssl.hidden_features(jaxssl.random_layer(jax.random.key(0), X, n_hidden=20), X)
    >>> L = jaxssl.graph_laplacian(jaxssl.neighbor_graph(jaxssl.nearest_neighbors(X, 1)))
    >>> side = (H @ solve_uselm(H, factorize(H, L), lam=1.0, n_components=1).coef)[:, 0] > 0
    >>> (side == side[0]).tolist()
    [True, True, False, False]
    """
    whitening = spectrum.vectors / jnp.sqrt(1 + lam * spectrum.values)
    inverse_gamma, vectors = lapack.eigh(matmul(whitening.T, matmul(feature_gram(H), whitening)))
    order = len(vectors) - 2 - jnp.arange(n_components)
    rounding = len(vectors) * jnp.finfo(H.dtype).eps * inverse_gamma[-1]
    present = (order >= 0) & (inverse_gamma[order] > rounding)
    coef = jnp.where(present, matmul(whitening, vectors[:, order]) / jnp.sqrt(inverse_gamma[order]), 0)
    # An eigenvector's sign is arbitrary; fixed this way, it does not depend on the order of the rows.
    largest = coef[jnp.abs(coef).argmax(0), jnp.arange(n_components)]
    return checked(coef * jnp.sign(largest), lam * spectrum.values.sum())


def _solution(
    H: Features, spectrum: Spectrum, lam: Array, *, n_components: int | None, n_clusters: int
) -> Solution:
    """With the constant direction dropped, k clusters need k − 1 more."""
    return solve_uselm(H, spectrum, lam, n_components=n_components or max(n_clusters - 1, 1))


def _no_intercept(solution: Solution) -> Float[Array, "c"]:
    return jnp.zeros_like(solution.coef[0])


USELM = Method(
    stages={
        **HIDDEN,
        **GRAPH,
        "spectrum": factorize,
        "solution": _solution,
        "intercept": _no_intercept,
        "fitted": model_outputs,
    },
    apply=apply_elm,
    sparse=True,
)
