"""Approximate neighbors for large tables, from faiss's inverted-file index, which runs outside JAX."""

import functools
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxssl.numerics.blocks import on_accelerator
from jaxssl.numerics.linalg import gram, principal_axes
from jaxssl.numerics.rows import Mask, Rows, column_means, count, radius, row_keys
from jaxssl.numerics.sizes import standard_rows
from jaxssl.numerics.sparse import SparseMatrix

# Exact search takes about n²(d + 200) of these steps; the limit is near two seconds on two cores.
_EXACT_STEPS = 6e11
_ACCELERATOR_SPEEDUP = 300
_ROWS_PER_CELL = 200
_LEAST_PROBES = 4  # with fewer, the graph can break along the borders of the cells
_MOST_ROWS_PROBED = 4800
_RECALL = 0.97
_MOST_COLUMNS = 128
_KEPT_VARIANCE = 0.9
_QUERY_ROWS = 2**16
_SAMPLED_ROWS = 8000


def is_approximate(X: Rows, k: int, neighbor_search: str) -> bool:
    """Whether to search for k neighbors approximately. A table of only a few cells is searched exactly."""
    n, d = standard_rows(len(X)), X.shape[1]  # so that padding does not change the choice
    if isinstance(X, SparseMatrix):
        if neighbor_search == "approximate":
            raise ValueError('neighbor_search="approximate" needs dense rows. Use "auto", or pass a graph.')
        return False
    slow = n * n * (d + 200) > _EXACT_STEPS * (_ACCELERATOR_SPEEDUP if on_accelerator() else 1)
    wanted = neighbor_search == "approximate" or (neighbor_search == "auto" and slow)
    return wanted and n >= _LEAST_PROBES * max(_ROWS_PER_CELL, k + 1)


def approximate_neighbors(X: Float[Array, "n d"], k: int, mask: Mask) -> Int[Array, "n k"]:
    """Find candidates along the leading principal axes, then rank them by their true distances."""
    (n, d), unit = X.shape, radius(X, mask)
    rows = ((X - column_means(X, mask)) / unit).astype(jnp.float32)
    # An order that depends on content alone gives faiss the same samples however the rows came.
    order = jnp.argsort(row_keys(X) if mask is None else jnp.where(mask, row_keys(X, mask), 2))
    spectrum = None
    if d > _MOST_COLUMNS:
        size = min(n, _SAMPLED_ROWS)
        sample = order[(jnp.arange(size) / size * count(X, mask)).astype(int)]
        spectrum = principal_axes(gram(lambda block: rows[sample[block]], size), d)
    shape = jax.ShapeDtypeStruct((n, k), jnp.int32)
    return jax.pure_callback(
        functools.partial(_search, k), shape, rows, order, count(X, mask), spectrum, vmap_method="sequential"
    )


def _search(k: int, *arrays: Any) -> np.ndarray:
    import faiss

    # On macOS scikit-learn brings a second OpenMP, whose threads crash with faiss's.
    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)
    rows, order, n_real, spectrum = jax.tree.map(np.asarray, arrays)
    order, points = order[: int(n_real)].astype(np.int64), rows
    if spectrum is not None:
        variances, axes = spectrum
        kept = int((np.cumsum(variances) < _KEPT_VARIANCE * variances.sum()).sum()) + 1
        points = rows @ axes[:, : max(kept, _MOST_COLUMNS)]
    candidates = _candidates(points, order, k + 1 if points is rows else 3 * k + 1)

    squared = np.empty(candidates.shape, np.float32)
    pointers = map(faiss.swig_ptr, (squared, rows, rows, candidates))
    faiss.fvec_L2sqr_by_idx(*pointers, rows.shape[1], *candidates.shape)  # type: ignore[attr-defined]
    squared[(candidates == np.arange(len(rows))[:, None]) | (candidates < 0)] = np.inf
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :k]
    indices, squared = (np.take_along_axis(array, nearest, 1) for array in (candidates, squared))
    return np.where(squared < np.inf, indices, -1).astype(np.int32)


def _candidates(points: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Return `count` near rows for each row in `order`, among those rows; -1 for the others."""
    import faiss
    from faiss.contrib.inspect_tools import get_invlist

    n, d = len(order), points.shape[1]
    # Every row is compared with every cell's center, so in a very large table the cells must grow.
    n_cells = max(min(n // _ROWS_PER_CELL, int(2 * n**0.5)), 1)
    index: Any = faiss.index_factory(d, f"IVF{n_cells},Flat")
    index.cp.niter = 4
    real = points[order]
    index.train(real[:: max(n // (40 * n_cells), 1)])
    index.add_with_ids(real, order)
    # Queries from one cell read the same cells, which then stay in cache.
    by_cell = np.concatenate([get_invlist(index.invlists, cell)[0] for cell in range(n_cells)])

    def search(queries: np.ndarray, probes: int) -> tuple[np.ndarray, np.ndarray]:
        index.nprobe = probes
        return index.search(points[queries], count)

    sample = order[:: -(-n // 200)]
    reach = faiss.knn(points[sample], real, count)[0][:, -1:]
    for probes in range(_LEAST_PROBES, max(_MOST_ROWS_PROBED * n_cells // n, _LEAST_PROBES) + 1):
        if (search(sample, probes)[0] <= reach * (1 + 1e-4)).mean() >= _RECALL:
            break

    found = np.full((len(points), count), -1, np.int64)
    for block in np.array_split(by_cell, -(-n // _QUERY_ROWS)):
        found[block] = search(block, probes)[1]
    short = order[found[order, -1] < 0]  # the cells that these rows probed held too few
    found[short] = search(short, n_cells)[1]
    return found
