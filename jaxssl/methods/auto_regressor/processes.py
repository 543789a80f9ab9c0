"""Gaussian processes for each view, kernel, noise level and warp of the target, averaged by evidence.

A process with the kernel matrix K and the noise s predicts k(x)ᵀ(K + sI)⁻¹t for the warped targets t. With
the noise's variance at its most likely value, its log evidence from l labels is, up to a constant,

    −(l − 1)/2 · log tᵀ(I + K/s)⁻¹t  −  ½ log det(I + K/s)  +  Σ log (the warp's slope at each label)

One eigendecomposition of K serves every noise level and warp.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.methods.auto_regressor.table import Folds
from jaxssl.numerics import lapack
from jaxssl.numerics.distances import squared_distances
from jaxssl.numerics.linalg import gram, inner, matmul, reciprocal
from jaxssl.numerics.rows import evenly

MOST_EXACT = 256
MOST_CENTERS = 1024
NOISES = (1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
BENDS = (1e-9, 1.25, -1.25)
"""A warp is v ↦ log(1 + bend·v)/bend for v from −½ to ½: straight, or for a long tail on either side."""
_OVERSHOOT = 0.5  # predictions may leave the labels' range by this share of it
_ENOUGH_FOR_SIGN = 10


class TargetWarps(NamedTuple):
    """Each warp takes the labels' range to [−½, ½], bends it, and takes off the mean."""

    middle: Float[Array, ""]
    width: Float[Array, ""]
    means: Float[Array, "warps"]
    floor: Float[Array, ""]
    """The least value to predict."""


class ProcessMixture(NamedTuple):
    """The members, summed into one function for each warp."""

    factors: Float[Array, "2 d"]
    origin: Float[Array, "2 d"]
    centers: Float[Array, "2 m d"]
    coef: Float[Array, "kernels m warps"]
    warps: TargetWarps
    warp_shares: Float[Array, "warps"]
    scatter: Float[Array, "warps"]
    """The variance of each warped target about its function."""
    kernel_shares: Float[Array, "kernels"]
    noise: Float[Array, ""]
    explained: Float[Array, "m m"]
    """One process, with the mean kernel k, stands for all in the variance k(x, x) − ‖k(x)·explained‖²."""

    def place(self, points: Float[Array, "2 n d"]) -> Float[Array, "2 n d"]:
        return (points - self.origin[:, None]) * self.factors[:, None]


def kernels(A: Float[Array, "2 n d"], B: Float[Array, "2 m d"]) -> Float[Array, "kernels n m"]:
    """A linear, a Matérn and an exponential kernel in each view, each with a constant for the mean."""
    # The root would magnify rounding errors near zero.
    r = jnp.sqrt(jax.vmap(squared_distances)(A, B) + 1000 * jnp.finfo(A.dtype).eps) / 2
    decay = jnp.exp(-r)
    return 1 + jnp.concatenate([jax.vmap(inner)(A, B), 4 * (1 + r) * decay, 1.5 * decay])


def predict(mixture: ProcessMixture, points: Float[Array, "2 n d"]) -> tuple[Array, Array]:
    """Return each row's expected target, and a number in proportion to the error to expect of it."""
    U, warps, bends = mixture.place(points), mixture.warps, jnp.array(BENDS, points.dtype)
    K = kernels(U, mixture.centers)
    # Undoing a logarithm gives the median. Half the variance moves that to the mean.
    warped = matmul(K, mixture.coef).sum(0) + warps.means + bends * mixture.scatter / 2
    values = jnp.clip(jnp.expm1(bends * warped) / bends, -0.5 - _OVERSHOOT, 0.5 + _OVERSHOOT)
    mean = jnp.maximum(warps.middle + warps.width * matmul(values, mixture.warp_shares), warps.floor)
    slope = matmul(1 + bends * jnp.clip(values, -0.5, 0.5), mixture.warp_shares)
    own = jax.vmap(lambda row: kernels(row[:, None], row[:, None]), 1, 1)(U)[:, :, 0, 0]
    known = matmul(blend(mixture, K), mixture.explained)
    return mean, slope * jnp.sqrt(jnp.maximum(blend(mixture, own) - (known**2).sum(1), 0) + mixture.noise)


def blend(mixture: ProcessMixture, K: Float[Array, "kernels ..."]) -> Array:
    """The members' mean kernel."""
    return jnp.tensordot(mixture.kernel_shares, K, 1, precision="highest")


def fit_mixture(folds: Folds, copies: Float[Array, "l"], factors: Float[Array, "2 d"]) -> ProcessMixture:
    """Fit to the rows whose `copies` are positive."""
    exact = _fit_exact(folds, copies, factors)
    if len(copies) <= MOST_EXACT:
        return exact
    full = _fit_all(folds, copies, exact)

    def choose(full: Array, exact: Array) -> Array:
        """Padding alone must not switch the method."""
        widths = [(0, a - b) for a, b in zip(full.shape, exact.shape, strict=True)]
        return jnp.where((copies > 0).sum() > MOST_EXACT, full, jnp.pad(exact, widths) if widths else exact)

    return jax.tree.map(choose, full, exact)


def _fit_exact(folds: Folds, copies: Array, factors: Array) -> ProcessMixture:
    """Fit every member to at most `MOST_EXACT` labels."""
    rows, real = evenly(copies > 0, MOST_EXACT)
    weights = jnp.sqrt(copies[rows] * real)[:, None]  # the mean of several labels is less noisy
    warps, targets, slopes = _warp(folds.targets[rows], real)
    origin = matmul(real.astype(weights.dtype), folds.points[:, rows]) / jnp.maximum(real.sum(), 1)
    centers = (folds.points[:, rows] - origin[:, None]) * factors[:, None]
    K = kernels(centers, centers) * weights * weights.T
    values, vectors = jax.vmap(lapack.eigh)(K)
    along = matmul(vectors.mT, weights * targets)
    noises = jnp.array(NOISES, K.dtype)
    gains = 1 / (jnp.maximum(values, 0)[..., None] + noises)
    misfit = matmul(gains.mT, along**2) * noises[:, None]
    shares, warp_shares, scatter = _weigh(
        misfit, -jnp.log(gains * noises).sum(1), slopes, copies[rows] * real
    )
    coef = weights * matmul(vectors, along * matmul(gains, shares))
    overall = matmul(shares, warp_shares)
    noise = matmul(overall.sum(0), noises)
    mixture = ProcessMixture(
        factors, origin, centers, coef, warps, warp_shares, scatter, overall.sum(1), noise, weights
    )
    values, vectors = lapack.eigh(blend(mixture, K))
    return mixture._replace(explained=weights * vectors / jnp.sqrt(jnp.maximum(values, 0) + noise))


def _fit_all(folds: Folds, copies: Array, exact: ProcessMixture) -> ProcessMixture:
    """Fit all labels with the mean of the members' kernels, through `MOST_CENTERS` of them (Nyström)."""
    rows, real = evenly(copies > 0, MOST_CENTERS)
    warps, targets, slopes = _warp(folds.targets, copies > 0)
    # More labels can show what a few could not, so no kernel is ruled out.
    mixture = exact._replace(kernel_shares=0.7 * exact.kernel_shares + 0.3 / len(exact.kernel_shares))
    centers, m = mixture.place(folds.points[:, rows]), len(rows)
    K = blend(mixture, kernels(centers, centers)) * real * real[:, None]
    values, vectors = lapack.eigh(K)
    whitener = real[:, None] * vectors / jnp.sqrt(jnp.abs(values) + jnp.finfo(K.dtype).eps * values[-1])

    def features_and_targets(block: Array) -> Array:
        features = matmul(blend(mixture, kernels(mixture.place(folds.points[:, block]), centers)), whitener)
        return jnp.hstack([features, targets[block]]) * jnp.sqrt(copies[block, None])

    moments = gram(features_and_targets, len(copies))
    values, vectors = lapack.eigh(moments[:m, :m])
    values, along, noises = jnp.maximum(values, 0), matmul(vectors.T, moments[:m, m:]), jnp.array(NOISES)
    gains = 1 / (values[:, None] + noises)
    misfit = jnp.diag(moments)[m:] - matmul(gains.T, along**2)
    volume = -jnp.log(gains * noises).sum(0)
    (shares,), warp_shares, scatter = _weigh(misfit[None], volume[None], slopes, copies)
    axes, noise = matmul(whitener, vectors), matmul(matmul(shares, warp_shares), noises)
    return mixture._replace(
        centers=centers,
        coef=mixture.kernel_shares[:, None, None] * matmul(axes, along * matmul(gains, shares)),
        warps=warps,
        warp_shares=warp_shares,
        scatter=scatter,
        noise=noise,
        explained=axes * jnp.sqrt(values / (values + noise)),
    )


def _warp(targets: Array, real: Array) -> tuple[TargetWarps, Float[Array, "l warps"], Float[Array, "warps"]]:
    """Return the warps, the warped targets, and the sum of each warp's log slopes."""
    count, bends = real.sum(), jnp.array(BENDS, targets.dtype)
    targets = jnp.where(real, targets, targets[real.argmax()])
    low, high = targets.min(), targets.max()
    middle, width = (low + high) / 2, high - low
    logs = real[:, None] * jnp.log1p(bends * (targets[:, None] - middle) * reciprocal(width))
    means = logs.sum(0) / jnp.maximum(count, 1) / bends
    floor = jnp.where((low >= 0) & (count >= _ENOUGH_FOR_SIGN), 0, low - width)
    return TargetWarps(middle, width, means, floor), real[:, None] * (logs / bends - means), -logs.sum(0)


def _weigh(
    misfit: Float[Array, "kernels noises warps"],
    volume: Float[Array, "kernels noises"],
    slopes: Array,
    copies: Float[Array, "l"],
) -> tuple[Float[Array, "kernels noises warps"], Float[Array, "warps"], Float[Array, "warps"]]:
    """From tᵀ(I + K/s)⁻¹t and log det(I + K/s): shares within each warp, the warps' shares, and `scatter`."""
    count = jnp.maximum((copies > 0).sum(), 1).astype(misfit.dtype)
    misfit = jnp.maximum(misfit, 1e-12)
    evidence = -(count - 1) / 2 * jnp.log(misfit) - volume[..., None] / 2 + slopes
    # No member is the truth, and the columns were weighed on these labels, so the evidence is discounted.
    evidence *= jnp.minimum(2 / jnp.sqrt(count), 1)
    shares = jax.nn.softmax(evidence, (0, 1))
    scatter = (shares * misfit).sum((0, 1)) * reciprocal(copies.sum())
    return shares, jax.nn.softmax(evidence, None).sum((0, 1)), scatter
