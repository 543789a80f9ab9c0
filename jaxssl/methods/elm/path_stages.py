"""Stages that sweep a least-squares method along its path.

A method supplies "query_features", whose first rows are those of the fit, "prepared" labels and an
"intercept". With a graph it also supplies "H" and "laplacian".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.core.stages import Stages, reading
from jaxssl.features.hidden import Features, LazyFeatures, outputs
from jaxssl.features.labels import Labels
from jaxssl.numerics.linalg import inner, matmul
from jaxssl.solvers.path import RidgePath, Spectrum, factorize, leave_one_out, path_weights, ridge_path
from jaxssl.solvers.ridge import Solution

# Up to this many labels per output, it is cheaper to evaluate the path's directions than β for each C.
_LABELS_PER_OUTPUT = 32


class Basis(NamedTuple):
    """Features Z = H·rotation that are not multiplied out. None stands for the identity."""

    H: Features
    rotation: Float[Array, "h r"] | None = None


def plain_basis(query_features: Features) -> Basis:
    return Basis(query_features)


def rotated_basis(query_features: Features, spectrum: Spectrum) -> Basis:
    if isinstance(query_features, LazyFeatures):
        return Basis(query_features, spectrum.vectors)
    return Basis(matmul(query_features, spectrum.vectors))


def labeled_features(basis: Basis, prepared: Labels) -> Float[Array, "l r"]:
    rows = basis.H[prepared.rows]
    return rows if basis.rotation is None else matmul(rows, basis.rotation)


def smooth_path(labeled_features: Array, prepared: Labels, spectrum: Spectrum, lam: Array) -> RidgePath:
    return ridge_path(labeled_features, prepared, lam * spectrum.values)


def readout(basis: Basis, path: RidgePath) -> Float[Array, "m n"] | None:
    """The value of each of the path's directions on every row, where that is the cheaper way."""
    few = path.directions.shape[1] <= _LABELS_PER_OUTPUT * path.labels.targets.shape[1]
    return inner(path.directions.T, basis.H) if few and not isinstance(basis.H, LazyFeatures) else None


def path_outputs(
    basis: Basis, path: RidgePath, readout: Array | None, weights: Solution, intercept: Array
) -> Array:
    if readout is not None:
        return matmul(weights.coef.T, readout).T + intercept
    coef = matmul(path.directions, weights.coef)
    return outputs(basis.H, coef if basis.rotation is None else matmul(basis.rotation, coef)) + intercept


def left_out(
    path: RidgePath, C: Array, intercept: Array, *, fit_intercept: bool = False
) -> Float[Array, "l c"]:
    predictions = leave_one_out(path, C) + intercept
    if not fit_intercept:
        return predictions
    # Without a label the mean moves too, and the fit to the other labels takes up part of that move.
    labels = path.labels
    move = -labels.targets / jnp.maximum(labels.present.sum() - 1, 1)
    constant = path._replace(labels=labels._replace(targets=jnp.ones_like(labels.targets[:, :1])))
    return predictions + move * (1 - leave_one_out(constant, C))


def path_status(weights: Solution) -> Int[Array, ""]:
    return weights.status


PLAIN_PATH: Stages = {
    "basis": plain_basis,
    "labeled_features": labeled_features,
    "path": reading(ridge_path, Z="labeled_features", labels="prepared"),
    "readout": readout,
    "weights": path_weights,
    "outputs": path_outputs,
    "left_out": left_out,
    "status": path_status,
}
GRAPH_PATH: Stages = {**PLAIN_PATH, "spectrum": factorize, "basis": rotated_basis, "path": smooth_path}
