"""The transductive SVM, by gradient (Chapelle and Zien 2005): a boundary that avoids the unlabeled rows.

    minimize  ½‖f‖² + C Σ_labeled [1 − y_i f(x_i)]₊² + C* Σ_unlabeled exp(−3f(x_i)²)

Each class is set against the rest, with y = ±1. The objective is not convex, so C* rises in stages.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxssl.features.hidden import outputs
from jaxssl.features.kernels import fit_kernel_map, kernel_features
from jaxssl.features.labels import Labels
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import KernelMachine, kernel_machine
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number, gram, matmul, principal_axes
from jaxssl.numerics.rows import Mask, Rows, cleared, column_means
from jaxssl.numerics.status import Status, flag, flag_not_finite

_STAGES = 10
_MAX_STEPS = 1000


@fit_function
def fit_tsvm(
    X: Rows,
    labels: Labels,
    C: Number = 3.0,
    unlabeled_weight: Number = 1.0,
    kernel_width: Number = 1.0,
    mask: Mask = None,
    *,
    n_landmarks: int = 500,
    standardize: Standardize = "auto",
) -> KernelMachine:
    """Find a local minimum of ½‖f‖² + C Σ_labeled [1 − yf]₊² + C* Σ_unlabeled exp(−3f²), with an RBF kernel.

    Like the paper, it takes the labels' class shares for those of the unlabeled rows. Each step costs O(nm)
    for each class, with m landmarks.

    Args:
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels`.
        C: The weight of each labeled row.
        unlabeled_weight: The final C*, as a multiple of C. C* starts at a hundredth of that.
        kernel_width: The s of the kernel exp(−‖x − x'‖²/s²), in units of the rows' root mean square distance
            from their mean.
        mask: True on the real rows. The others are padding, and change no result.
        n_landmarks: With more rows than this, a Nyström approximation on this many rows replaces the kernel.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_tsvm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_tsvm(X, labels)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    kernel = fit_kernel_map(Z, kernel_width, mask, n_landmarks=n_landmarks)
    H = kernel_features(kernel, Z)
    coef, intercept, status = solve_tsvm(H, labels, C, unlabeled_weight, mask)
    return kernel_machine(scaler, kernel, coef, intercept, status, outputs(H, coef, intercept))


class Hyperplanes(NamedTuple):
    """f = H·coef + intercept, for each class against the rest."""

    coef: Float[Array, "h c"]
    intercept: Float[Array, "c"]
    status: Int[Array, ""]


def solve_tsvm(
    H: Float[Array, "n h"], labels: Labels, C: Number, unlabeled_weight: Number = 1.0, mask: Mask = None
) -> Hyperplanes:
    """Find a local minimum of ½‖w‖² + C Σ_labeled [1 − yf]₊² + C* Σ_unlabeled exp(−3f²), with y = ±1.

    C* rises a hundredfold in ten stages, to `unlabeled_weight`·C. The mean output on the unlabeled rows is
    held at the mean label, as Chapelle and Zien do; where they are the fewer, the mean on all rows is.
    It costs O(nh²), then O(nh) for each class and step of conjugate gradients.

    Args:
        H: The features of all rows, n×h.
        labels: The labeled rows, from `class_labels`.
        C: The weight of each labeled row.
        unlabeled_weight: The final C*, as a multiple of C.
        mask: True on the real rows. The others are padding, and change no result.

    >>> import jax.numpy as jnp
    >>> from jaxssl import class_labels, solve_tsvm
    >>> X, y = jnp.array([[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]), jnp.array([0, 0, 0, 1, 1, 1])
    >>> fit = solve_tsvm(X, class_labels(y, jnp.arange(6) % 3 == 0, n_classes=2), C=1.0)
    >>> (X @ fit.coef + fit.intercept).argmax(1)
    Array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    return _solve_on_axes(H, _axes(H, mask), labels, C, unlabeled_weight, mask)


@jit
def _axes(H: Float[Array, "n h"], mask: Mask) -> Float[Array, "h h"]:
    """On the principal axes, the Hessian is near enough to diagonal for its diagonal to precondition it."""
    return principal_axes(gram((H - column_means(H, mask)).__getitem__, len(H), mask), H.shape[1])[1]


@jit
def _solve_on_axes(
    H: Array, axes: Array, labels: Labels, C: Number, unlabeled_weight: Number, mask: Mask
) -> Hyperplanes:
    signs = labels.present[:, None] * (2 * labels.targets - 1)
    y = jnp.zeros((len(H), signs.shape[1]), H.dtype).at[labels.rows].add(signs)
    labeled = y[:, 0] != 0
    unlabeled = ~labeled if mask is None else ~labeled & mask
    center = column_means(H, unlabeled | (labeled & (unlabeled.sum() < labeled.sum())))
    mean_label = column_means(y, labeled)
    G = cleared(matmul(H - center, axes), mask)

    def stage(w: Array, C_star: Array) -> tuple[Array, Array]:
        diagonal = 1 + matmul(2 * C * labeled + C_star * unlabeled, G**2)
        return jax.vmap(functools.partial(_descend, G, diagonal, C, C_star * unlabeled))(y.T, mean_label, w)

    schedule = unlabeled_weight * C * jnp.logspace(-2, 0, _STAGES, dtype=H.dtype)
    w, done = jax.lax.scan(stage, jnp.zeros((y.shape[1], G.shape[1]), H.dtype), schedule)
    coef = matmul(axes, w.T)
    status = jnp.maximum(flag(~done[-1].all(), Status.NOT_CONVERGED), flag_not_finite((coef, mean_label)))
    return Hyperplanes(coef, mean_label - matmul(center, coef), status)


def _descend(
    G: Array, diagonal: Array, C: Number, C_star: Array, y: Array, bias: Array, w: Array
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
