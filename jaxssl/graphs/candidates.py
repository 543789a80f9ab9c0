"""A float32 pass over all pairs of rows that narrows each row's neighbors to a few groups of rows.

Each pair of tiles is multiplied once and serves both. Selection, the slow part in few dimensions, sees only
the best distance in each group: the k nearest rows always lie in the k nearest groups.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxssl.numerics.linalg import inner

_TILE_ROWS = 8192
_FAR = 1e30


def nearest_groups(
    Z: Float[Array, "n d"], count: int, real: Bool[Array, "n"]
) -> tuple[Int[Array, "n m"], Float[Array, "n"]]:
    """Return the members of each row's `count` nearest groups, and a squared distance that all others exceed.

    `Z` is centered and of moderate size. Indices from n upward are padding, as are rows that aren't `real`.
    """
    n, d = Z.shape
    # Larger groups make selection cheaper and the rows to check more; this balances the two.
    group = int(np.clip(2 ** round(np.log2(8 * n / (count * (d + 10))) / 2), 2, 64))
    tiles = max(-(-n // _TILE_ROWS), 3)
    strip = 256 if d < 128 else 512
    size = -(-n // (tiles * strip)) * strip
    groups = size // group
    count = min(count, tiles * groups)

    padded = jnp.pad(Z.astype(jnp.float32), ((0, tiles * size - n), (0, 0)))
    lengths = jnp.where(jnp.pad(real, (0, len(padded) - n)), (padded**2).sum(1), _FAR)[:, None]
    # With these two columns, a row times a row with them swapped gives minus half the squared distance.
    rows = jnp.hstack([padded, -lengths / 2, jnp.ones_like(lengths)]).reshape(tiles, size, d + 2)

    def meet(best: tuple, pair: Array) -> tuple[tuple, None]:
        i, j = pair
        # Interleaved, a group's members lie a fixed stride apart, and their maximum vectorizes.
        others = rows[j].reshape(groups, group, -1).swapaxes(0, 1).reshape(size, -1)
        others = jnp.hstack([others[:, :d], others[:, : d - 1 : -1]])

        def reduce(block: Array) -> tuple[Array, Array]:
            closeness = inner(block, others)
            return closeness.reshape(strip, group, groups).max(1), closeness.reshape(-1, group, size).max(1)

        across, down = jax.lax.map(reduce, rows[i].reshape(-1, strip, d + 2))
        down = jnp.where(i == j, -jnp.inf, down.reshape(groups, group, groups).T)
        best = _merge(best, i, across.reshape(size, groups), j * groups)
        return _merge(best, j, down.reshape(size, groups), i * groups), None

    start = jnp.full((tiles, size, count), -jnp.inf, jnp.float32), jnp.zeros((tiles, size, count), jnp.int32)
    best, _ = jax.lax.scan(meet, start, jnp.array(np.triu_indices(tiles), jnp.int32).T)
    closeness, found = (array.reshape(-1, count)[:n] for array in best)
    farthest = -2 * closeness[:, -1]
    rounding = (8 + d**0.5) * jnp.finfo(jnp.float32).eps * (3 * lengths[:n, 0] + 2 * jnp.abs(farthest))
    members = found[:, :, None] * group + jnp.arange(group, dtype=jnp.int32)
    return members.reshape(n, -1), farthest - rounding


def _merge(best: tuple, tile: Array, closeness: Array, first_group: Array) -> tuple[Array, Array]:
    values, groups = best
    count = values.shape[-1]
    top, at = jax.lax.top_k(jnp.hstack([values[tile], closeness]), count)
    kept = jnp.take_along_axis(groups[tile], at, 1, mode="clip")
    return values.at[tile].set(top), groups.at[tile].set(
        jnp.where(at < count, kept, first_group + at - count)
    )
