"""The extreme learning machine of Huang et al.: ridge regression on random hidden features H.

    minimize  ½‖β‖² + (C/2) Σ_labeled w_i ‖y_i − h_i β‖²

A fit keeps a summary of its labeled rows, of size h·min(l, h), to which later batches can be added.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxssl.features.hidden import Activation, Features, LazyFeatures, features, hidden_layer
from jaxssl.features.labels import Labels, unbalanced
from jaxssl.features.scaling import Standardize, fit_scaler, scale
from jaxssl.methods.checks import fit_function
from jaxssl.methods.models import ELMModel
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import Number
from jaxssl.numerics.rows import Mask, Rows
from jaxssl.solvers.gram import label_moments, with_probes
from jaxssl.solvers.left_out import Targets, prepare_targets, read_solution
from jaxssl.solvers.path import solve_on_path
from jaxssl.solvers.ridge import Solution, solve_in_features, solve_in_rows


@fit_function
def fit_elm(
    key: PRNGKeyArray,
    X: Rows,
    labels: Labels,
    C: Number = 1.0,
    weight_scale: Number = 1.0,
    mask: Mask = None,
    feature_map: Callable | None = None,
    *,
    n_hidden: int = 1000,
    activation: Activation = "sigmoid",
    standardize: Standardize = "auto",
    balanced: bool = False,
    fit_intercept: bool = False,
    path: bool = False,
    leave_one_out: bool | int = False,
) -> ELMModel:
    """Fit the extreme learning machine: minimize ½‖β‖² + (C/2)‖Y − Hβ‖² over the labeled rows.

    Unlabeled rows serve only to scale the columns. Costs O(lh·min(l, h)), and H is never stored.

    Args:
        key: A JAX random key, which decides the hidden layer.
        X: The rows, n×d, as an array or a `SparseMatrix`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of each labeled row.
        weight_scale: How fast the hidden features vary, relative to the spread of the rows.
        mask: True on the real rows. The others are padding, and change no result.
        n_hidden: The number of hidden units, h.
        activation: The kind of unit: "sigmoid", "gaussian", "tanh", "relu", "fourier", "broad" for the broad
            learning system's layer, or any JAX function of one number.
        feature_map: A JAX function from scaled rows to their features, to use in place of the hidden layer.
            It may be a pytree, such as a `Partial` or an equinox module, and `grad` reaches its arrays.
        standardize: True gives every column variance one. False keeps the columns' relative scales, which
            suits pixels. "auto" is like True, except on sparse columns and principal components; see
            `fit_scaler`.
        balanced: Whether to divide each row's weight by the number of labels in its class, as SS-ELM does.
        fit_intercept: Whether to fit the targets less their mean, so that their origin does not matter.
        path: Whether to solve by an eigendecomposition. One fit is then slower, but under `vmap` all values
            of C share it. Only C can then be differentiated.
        leave_one_out: Whether the model's `left_out` holds each labeled row's output from a fit without its
            label. A number asks that for at most so many labels, which is cheaper.

    >>> import jax, jax.numpy as jnp
    >>> from jaxssl import class_labels, fit_elm
    >>> X, y = jnp.array([[0.0], [1.0], [8.0], [9.0]]), jnp.array([0, 0, 1, 1])
    >>> labels = class_labels(y, jnp.array([True, False, False, True]), n_classes=2)
    >>> fit_elm(jax.random.key(0), X, labels, n_hidden=20)(X).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    scaler = fit_scaler(X, mask, standardize=standardize)
    Z = scale(scaler, X, mask)
    layer = hidden_layer(key, Z, weight_scale, mask, n_hidden, activation, feature_map)
    targets = prepare_targets(
        Z, labels, mask, fit_intercept=fit_intercept, balanced=balanced, leave_one_out=leave_one_out
    )
    if path:
        fit, summary = solve_on_path(features(layer, Z), targets, C), None
    else:
        H = LazyFeatures(layer, Z)
        summary, solution = _summarize_and_solve(H, targets, C)
        fit = read_solution(H, targets, solution)
    return ELMModel(
        scaler=scaler,
        layer=layer,
        coef=fit.coef,
        intercept=targets.mean,
        status=fit.status,
        fitted=fit.fitted,
        held_out=fit.held_out,
        summary=summary and (summary, targets.mean),
    )


@jit
def solve_elm(H: Features, labels: Labels, C: Number) -> Solution:
    """Minimize ½‖β‖² + (C/2) Σ w_i ‖y_i − h_i β‖² over the labeled rows, with w the labels' weights.

    It works in the smaller of h and l, at a cost of O(lh·min(l, h)), and can be differentiated.

    Args:
        H: The features of all rows, n×h: an array or `LazyFeatures`.
        labels: The labeled rows, from `class_labels` or `real_labels`.
        C: The weight of the labels. `class_labels` divides it among the labels of each class.

    >>> import jax.numpy as jnp
    >>> from jaxssl import real_labels, solve_elm
    >>> labels = real_labels(jnp.array([[2.0], [9.0]]), jnp.array([True, False]))
    >>> solve_elm(jnp.ones((2, 1)), labels, C=3.0).coef
    Array([[1.5]], dtype=float32)
    """
    if H.shape[1] <= len(labels.rows):
        gram, cross = label_moments(H, labels)
        return solve_in_features(C * gram, C * cross)
    labeled = H[labels.rows]
    return solve_in_rows(labeled, C * labels.weights[:, None] * labeled, C * labels.weighted_targets)


class LabeledFeatures(NamedTuple):
    """The summary of fewer rows than units: the rows themselves."""

    H: Float[Array, "l h"]
    labels: Labels


class Moments(NamedTuple):
    """The summary of more: sums over rows. Y ends in a column of ones, to tell how its mean moves."""

    gram: Float[Array, "h h"]
    cross: Float[Array, "h c+1"]
    totals: Float[Array, "c+1"]


@jit
def add_batch(
    model: ELMModel, X: Rows, labels: Labels, C: Number, mask: Mask = None, *, fit_intercept: bool = False
) -> ELMModel:
    """Add labeled rows to a model's summary, and solve again. `origin` is the first batch's mean target."""
    (earlier, origin), H = model.summary, LazyFeatures(model.layer, scale(model.scaler, X, mask))
    batch = _moments(H, unbalanced(labels)._replace(targets=labels.targets - origin))
    summary = jax.tree.map(jnp.add, earlier if isinstance(earlier, Moments) else _moments(*earlier), batch)
    gram, cross, totals = summary
    move = totals[:-1] / totals[-1] * fit_intercept
    coef, status = solve_in_features(C * gram, C * (cross[:, :-1] - cross[:, -1:] * move))
    return ELMModel(model.scaler, model.layer, coef, origin + move, status, summary=(summary, origin))


@jit
def _summarize_and_solve(
    H: Features, targets: Targets, C: Number
) -> tuple[LabeledFeatures | Moments, Solution]:
    labels, plain = targets.labels, targets.without_probes
    if len(labels.rows) < H.shape[1]:
        labeled, rows = H[labels.rows], jnp.arange(len(labels.rows))
        return LabeledFeatures(labeled, plain._replace(rows=rows)), solve_elm(
            labeled, labels._replace(rows=rows), C
        )
    summary = _moments(H, plain)
    cross = with_probes(summary.cross[:, : labels.targets.shape[1]], H, labels)
    return summary, solve_in_features(C * summary.gram, C * cross)


def _moments(H: Features, labels: Labels) -> Moments:
    targets = jnp.pad(labels.targets, ((0, 0), (0, 1)), constant_values=1)
    totals = (labels.weights[:, None] * targets).sum(0)
    return Moments(*label_moments(H, labels._replace(targets=targets)), totals)
