"""Kernel-β (Yeung and Chang 2007; a reconstruction): a new weight for each eigenvector of a kernel."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxssl.core.stages import Method
from jaxssl.features.labels import Labels
from jaxssl.graphs.scatter import label_scatters
from jaxssl.methods.kernel_machine import apply_kernel_machine
from jaxssl.methods.metric.kernel_space import KERNEL_SPACE


def solve_kernel_beta(coordinates: Float[Array, "n r"], labels: Labels) -> Float[Array, "r r"]:
    """Return the diagonal map from the coordinates √l_r·v_r to β_r·v_r.

    β minimizes the mean squared distance of labeled pairs of one class, subject to Σβ_r = Σ√l_r: so β_r is
    proportional to 1/mean (v_r[i] − v_r[j])². Costs O(nr + lr²).

    >>> from jaxssl import class_labels
    >>> V = jnp.array([[1.0, 1.0], [0.9, -1.0], [-1.0, 1.0], [-0.9, -1.0]])
    >>> A = solve_kernel_beta(V, class_labels(jnp.array([0, 0, 1, 1]), jnp.ones(4, bool), n_classes=2))
    >>> bool(A[0, 0] > 100 * A[1, 1])
    True
    """
    roots = jnp.linalg.norm(coordinates, axis=0)
    divisors = jnp.where(roots > 0, roots, 1)
    spread = jnp.diag(label_scatters(coordinates / divisors, labels)[0])
    beta = (roots > 0) / (spread + jnp.finfo(roots.dtype).eps / len(coordinates))
    return jnp.diag(beta / beta.sum() * roots.sum() / divisors)


KERNEL_BETA = Method(stages={**KERNEL_SPACE, "A": solve_kernel_beta}, apply=apply_kernel_machine)
