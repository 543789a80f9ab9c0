"""The transductive SVM, by gradient (Chapelle and Zien 2005): a boundary that avoids the unlabeled rows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from jaxssl.core.stages import Method, reading
from jaxssl.features.labels import Labels
from jaxssl.methods.elm.kernel_stages import KERNEL, fitted_scores
from jaxssl.methods.kernel_machine import apply_kernel_machine
from jaxssl.numerics import lapack
from jaxssl.numerics.linalg import matmul
from jaxssl.numerics.status import Status, flag, flag_not_finite
from jaxssl.solvers.gram import feature_gram
from jaxssl.solvers.ridge import Solution

_STAGES = 10
_MAX_STEPS = 1000


class Hyperplanes(NamedTuple):
    """f = H·coef + intercept, for each class against the rest."""

    coef: Float[Array, "h c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]


@jax.jit
def solve_tsvm(
    H: Float[Array, "n h"], labels: Labels, C: Scalar | float, unlabeled_weight: Scalar | float = 1.0
) -> Hyperplanes:
    """Find a local minimum of ½‖w‖² + C Σ_labeled [1 − yf]₊² + C* Σ_unlabeled exp(−3f²), with y = ±1.

    C* rises a hundredfold in ten stages, to `unlabeled_weight`·C. The mean output on the unlabeled rows is
    held at the mean label, as Chapelle and Zien do; where they are the fewer, the mean on all rows is.
    It costs O(nh²), then O(nh) for each class and step of conjugate gradients.

    >>> from jaxssl import class_labels
    >>> X, y = jnp.array([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]), jnp.array([0, 0, 0, 1, 1, 1])
    >>> fit = solve_tsvm(X, class_labels(y, jnp.arange(6) % 3 == 0, n_classes=2), C=1.0)
    >>> (X @ fit.coef + fit.intercept).argmax(1)
    Array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    return _solve_on_axes(H, _principal_axes(H), labels, C, unlabeled_weight)


def _principal_axes(H: Float[Array, "n h"]) -> Float[Array, "h h"]:
    """On these axes the Hessian is near enough to diagonal for its diagonal to precondition it."""
    return lapack.eigh(feature_gram(H - H.mean(0)))[1]


def _solve_on_axes(
    H: Array, axes: Array, labels: Labels, C: Scalar | float, unlabeled_weight: Scalar | float
) -> Hyperplanes:
    signs = jnp.where(labels.present[:, None], 2 * labels.targets - 1, 0)
    y = jnp.zeros((len(H), signs.shape[1]), H.dtype).at[labels.rows].add(signs)
    unlabeled = y[:, :1] == 0
    center = H.mean(0, where=unlabeled | (2 * unlabeled.sum() < len(H)))
    mean_label = y.mean(0, where=~unlabeled)
    G = matmul(H - center, axes)
    on_labeled, on_unlabeled = (G**2).sum(0, where=~unlabeled), (G**2).sum(0, where=unlabeled)

    def stage(w: Array, C_star: Array) -> tuple[Array, Array]:
        diagonal = 1 + 2 * C * on_labeled + C_star * on_unlabeled
        return jax.vmap(functools.partial(_descend, G, diagonal, C, C_star))(y.T, mean_label, w)

    schedule = unlabeled_weight * C * jnp.logspace(-2, 0, _STAGES, dtype=H.dtype)
    w, done = jax.lax.scan(stage, jnp.zeros((y.shape[1], G.shape[1]), H.dtype), schedule)
    coef = matmul(axes, w.T)
    status = jnp.maximum(flag(~done[-1].all(), Status.NOT_CONVERGED), flag_not_finite(coef))
    return Hyperplanes(coef, mean_label - matmul(center, coef), status)


def _descend(
    G: Array, diagonal: Array, C: Scalar | float, C_star: Array, y: Array, bias: Array, w: Array
) -> tuple[Float[Array, "h"], Bool[Array, ""]]:
    """Preconditioned Polak-Ribière steps for one class. f is linear in w, so a line search needs no G."""
    tolerance = max(1e-7, 100 * jnp.finfo(G.dtype).eps)

    def loss(f: Array) -> Array:
        return jnp.where(y == 0, C_star * jnp.exp(-3 * f**2), C * jnp.maximum(1 - y * f, 0) ** 2).sum()

    def step(state: tuple) -> tuple:
        count, _, w, f, direction, last_gradient, last_norm = state
        data_term, pull = jax.value_and_grad(loss)(f)
        objective, gradient = matmul(w, w) / 2 + data_term, w + matmul(pull, G)
        steepest = -gradient / diagonal
        norm = -matmul(gradient, steepest)
        direction = (
            steepest + jnp.maximum(matmul(last_gradient - gradient, steepest) / last_norm, 0) * direction
        )
        direction = jnp.where(matmul(gradient, direction) < 0, direction, steepest)
        change = matmul(direction, G.T)
        bend = matmul(jax.jvp(jax.grad(loss), (f,), (change,))[1], change)
        done = ~(norm > tolerance * objective)
        newton = -matmul(gradient, direction) / (matmul(direction, direction) + jnp.maximum(bend, 0))

        def worse(size: Array) -> Array:
            return (size > 0) & (
                ((w + size * direction) ** 2).sum() / 2 + loss(f + size * change) > objective
            )

        size = jax.lax.while_loop(
            worse, lambda size: size / 4, jnp.where(done | jnp.isinf(newton), 0, newton)
        )
        return count + 1, done, w + size * direction, f + size * change, direction, gradient, norm

    start = 0, jnp.array(False), w, matmul(w, G.T) + bias, 0 * w, 0 * w, jnp.ones((), G.dtype)
    _, done, w, *_ = jax.lax.while_loop(lambda state: (state[0] < _MAX_STEPS) & ~state[1], step, start)
    return w, done


TSVM = Method(
    stages={
        **KERNEL,
        "axes": _principal_axes,
        "planes": _solve_on_axes,
        "solution": lambda planes: Solution(planes.coef, planes.status),
        "intercept": lambda planes: planes.intercept,
    },
    apply=apply_kernel_machine,
    sweep_stages={
        "outputs": reading(fitted_scores, H="query_features"),
        "status": lambda planes: planes.status,
    },
    sparse=True,
    one_by_one=True,
)
