"""What SS-ELM does when it is given neither C nor lam: it fits a few candidates, and the labels choose.

A graph helps where neighbors share a class, and hurts where they don't, so one candidate ignores it. A user's
own graph, such as citations, may join rows whose features are unlike. No function of a single row can follow
such a graph closely, so a third candidate learns from features that are propagated over it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxssl.features.hidden import Features, Layer, LazyFeatures, hidden_features, outputs
from jaxssl.graphs.propagation import propagate
from jaxssl.methods.elm import solve_elm
from jaxssl.numerics.blocks import sum_blocks
from jaxssl.numerics.compiled import jit
from jaxssl.numerics.linalg import ROWS_PER_PRODUCT, gram, matmul, reciprocal
from jaxssl.numerics.rows import Mask, Rows, column_means
from jaxssl.numerics.sparse import SparseMatrix
from jaxssl.numerics.status import usable
from jaxssl.solvers.left_out import Fit, HeldOut, Targets, read_solution, with_outputs, with_probes_for
from jaxssl.solvers.ridge import solve_in_features

USUAL_C, USUAL_LAM = 1e4, 100.0
_JUDGES = 128  # how many labels choose
# The candidates' handicaps, in explained share: a fixed part, and one that is divided by the labels' number.
_HANDICAPS = ((0.0, 0.0), (0.0, 1.2), (0.1, 1.2))
_PANEL = 128


class Choice(NamedTuple):
    C: Float[Array, ""]
    lam: Float[Array, ""]
    propagated: Bool[Array, ""]


def choose_fit(
    solve: Callable[[Targets, float, float], Fit],
    H: Features,
    layer: Layer,
    Z: Rows,
    targets: Targets,
    graph: SparseMatrix | None,
    mask: Mask,
    leave_one_out: bool | int,
) -> Fit:
    """Let the labels choose between `solve(targets, C, lam)` at the usual settings and its rivals.

    H holds the features of `layer` on the scaled rows Z. `graph` is the user's own, or None.
    """
    if leave_one_out is not True and leave_one_out < _JUDGES:
        targets = with_probes_for(targets, Z, mask, _JUDGES)
    smooth = solve(targets, USUAL_C, USUAL_LAM)
    return _best_candidate(
        smooth, H, LazyFeatures(layer, Z), targets, graph, mask, nested=leave_one_out is True
    )


@jit
def _best_candidate(
    smooth: Fit,
    H: Features,
    lazy: LazyFeatures,
    targets: Targets,
    graph: SparseMatrix | None,
    mask: Mask,
    *,
    nested: bool,
) -> Fit:
    """Return the candidate whose held-out outputs explain most of the labels.

    If `nested`, each label's held-out output is that of the candidate which the other labels choose.
    """
    C = targets.labels.present.sum() / targets.labels.weights.sum()  # each label then weighs about one
    plain = read_solution(H, targets, solve_elm(H, targets.labels, C))
    fits = [smooth, plain._replace(fitted=outputs(H, plain.coef, targets.mean))]
    if graph is not None:
        fits.append(_taught_by_graph(lazy, H, targets, graph, mask, C))
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *fits)
    held, judges = stacked.held_out, stacked.held_out.testable[0, :_JUDGES]
    fixed, fading = jnp.array(_HANDICAPS[: len(fits)]).T
    handicaps = fixed + fading / jnp.maximum(judges.sum(), 1) + 3 * ~usable(stacked.status)
    best = (_explained(held.outputs[:, :_JUDGES], held.targets[0, :_JUDGES], judges) - handicaps).argmax()
    fit = jax.tree.map(lambda each: each[best], stacked)
    if nested:
        by_others = (jax.vmap(_explained_without_each)(held).T - handicaps).argmax(1)
        own = held.outputs[by_others, jnp.arange(len(by_others))]
        fit = fit._replace(held_out=with_outputs(fit.held_out, targets, own))
    choice = Choice(jnp.where(best == 0, USUAL_C, C), USUAL_LAM * (best == 0), best == 2)
    return fit._replace(choice=choice)


def _explained(scores: Float[Array, "... k c"], targets: Float[Array, "k c"], counted: Array) -> Array:
    """The squared correlation of the scores with the labels, which a candidate's scale does not change."""
    scores = jnp.where(counted[..., None], scores - scores.mean(-1, keepdims=True), 0)
    targets = counted[..., None] * (targets - targets.mean(-1, keepdims=True))
    product = jnp.maximum((scores * targets).sum((-2, -1)), 0)
    return jnp.nan_to_num(product**2 * reciprocal((scores**2).sum((-2, -1)) * (targets**2).sum((-2, -1))))


def _explained_without_each(held: HeldOut) -> Float[Array, "k"]:
    """Leave out label i as well as each judge j, by eliminating i from M = I − hat."""
    assert held.hat is not None
    M, judges = jnp.eye(len(held.hat), dtype=held.hat.dtype) - held.hat, slice(_JUDGES)
    own, misses = jnp.diag(M), held.targets - held.outputs
    residuals = (own[:, None] * misses)[judges] - M.T[:, judges, None] * misses[:, None]
    remainders = own[judges] - M.T[:, judges] * M[:, judges] / own[:, None]
    others = held.testable[judges] & (jnp.arange(len(M))[:, None] != jnp.arange(len(M))[judges])
    scores = held.targets[judges] - residuals * reciprocal(others * remainders)[..., None]
    return _explained(scores, held.targets[judges], others)


def _taught_by_graph(
    lazy: LazyFeatures, H: Features, targets: Targets, graph: SparseMatrix, mask: Mask, C: Array
) -> Fit:
    """Fit ELM to the propagated features. New rows have no edges, so for them H is fitted to its outputs."""
    labels, (n, h) = targets.labels, lazy.shape

    def spread(F: Array) -> Array:
        return propagate(F - column_means(F, mask), graph, mask=mask)

    def propagated(columns: Array) -> Array:
        return spread(hidden_features(lazy.units(columns).layer, lazy.X))[labels.rows].T

    panels = jnp.arange(-(-h // _PANEL) * _PANEL).reshape(-1, _PANEL) % h
    labeled = jax.lax.map(propagated, panels).reshape(panels.size, -1)[:h].T
    C *= reciprocal((labeled**2).sum(1).mean(where=labels.present))  # as if the rows had the length one
    compact = labels._replace(rows=jnp.arange(len(labels.rows)))
    teacher = read_solution(labeled, targets._replace(labels=compact), solve_elm(labeled, compact, C))
    taught = spread(outputs(H, teacher.coef))
    cross = sum_blocks(lambda rows, real: matmul(taught[rows].T * real, H[rows]), n, ROWS_PER_PRODUCT).T
    coef, status = solve_in_features(gram(H.__getitem__, n, mask), cross)
    return Fit(coef, jnp.maximum(teacher.status, status), taught + targets.mean, teacher.held_out)
