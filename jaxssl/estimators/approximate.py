"""Approximate neighbors for large tables, from faiss's inverted-file index."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxssl.graphs.neighbors import Neighbors, nearest_neighbors
from jaxssl.numerics.rows import row_keys
from jaxssl.numerics.sparse import SparseMatrix

# Exact search takes about n²(d + 200) of these steps; the limit is near two seconds on two cores.
_EXACT_STEPS = 6e11
_ROWS_PER_CELL = 200
_LEAST_PROBES = 4  # with fewer, the graph can break along the borders of the cells
_MOST_ROWS_PROBED = 4800
_RECALL = 0.97
_MOST_COLUMNS = 128
_KEPT_VARIANCE = 0.9
_QUERY_ROWS = 2**16


def is_approximate(X: Any, neighbor_search: str) -> bool:
    n, d = X.shape
    if isinstance(X, SparseMatrix):
        if neighbor_search == "approximate":
            raise ValueError('neighbor_search="approximate" needs dense rows. Use "auto", or pass a graph.')
        return False
    return neighbor_search == "approximate" or (
        neighbor_search == "auto" and n * n * (d + 200) > _EXACT_STEPS
    )


def exact_search(Z: Any, *, n_neighbors: int, neighbor_search: str = "auto") -> Neighbors:
    """What `search` stands in for, with its parameters."""
    return nearest_neighbors(Z, n_neighbors)


def search(Z: np.ndarray, *, n_neighbors: int, neighbor_search: str = "auto") -> Neighbors:
    """The neighbor stage outside JAX, for centered rows. A table of only a few cells is searched exactly."""
    if is_approximate(Z, neighbor_search) and len(Z) >= _LEAST_PROBES * max(_ROWS_PER_CELL, n_neighbors + 1):
        return approximate_neighbors(Z, n_neighbors)
    return nearest_neighbors(Z, n_neighbors)


def approximate_neighbors(Z: np.ndarray, k: int) -> Neighbors:
    """Find candidates along the leading principal axes, then rank them by their true distances."""
    import faiss

    # An order that depends on content alone gives faiss the same samples however the rows came.
    order = np.argsort(np.asarray(jax.jit(row_keys)(Z)), kind="stable")
    rows = np.ascontiguousarray(Z, np.float32)
    points = _leading_axes(rows, sample=order[:: -(-len(rows) // 8000)])
    candidates = _candidates(points, order, k + 1 if points is rows else 3 * k + 1)

    squared = np.empty(candidates.shape, np.float32)
    pointers = map(faiss.swig_ptr, (squared, rows, rows, candidates))
    faiss.fvec_L2sqr_by_idx(*pointers, rows.shape[1], *candidates.shape)  # type: ignore[attr-defined]
    squared[candidates == np.arange(len(rows))[:, None]] = np.inf
    nearest = np.argsort(squared, axis=1, kind="stable")[:, :k]
    indices, squared = (np.take_along_axis(array, nearest, 1) for array in (candidates, squared))
    return Neighbors(jnp.asarray(indices, jnp.int32), jnp.asarray(np.sqrt(squared, dtype=Z.dtype)))


def _leading_axes(rows: np.ndarray, sample: np.ndarray) -> np.ndarray:
    if rows.shape[1] <= _MOST_COLUMNS:
        return rows
    variances, axes = np.linalg.eigh(rows[sample].T @ rows[sample])
    kept = max(int((np.cumsum(variances) > (1 - _KEPT_VARIANCE) * variances.sum()).sum()), _MOST_COLUMNS)
    return rows @ axes[:, -kept:]


def _candidates(points: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    import faiss
    from faiss.contrib.inspect_tools import get_invlist

    n, d = points.shape
    # Every row is compared with every cell's center, so in a very large table the cells must grow.
    count, n_cells = min(count, n), min(n // _ROWS_PER_CELL, int(2 * n**0.5))
    index: Any = faiss.index_factory(d, f"IVF{n_cells},Flat")
    index.cp.niter = 4
    index.train(points[order[:: n // (40 * n_cells)]])
    index.add_with_ids(points[order], order)
    # Queries from one cell read the same cells, which then stay in cache.
    by_cell = np.concatenate([get_invlist(index.invlists, cell)[0] for cell in range(n_cells)])

    sample = points[order[:: -(-n // 200)]]
    radius = faiss.knn(sample, points, count)[0][:, -1:]
    for index.nprobe in range(_LEAST_PROBES, max(_MOST_ROWS_PROBED * n_cells // n, _LEAST_PROBES) + 1):
        if (index.search(sample, count)[0] <= radius * (1 + 1e-4)).mean() >= _RECALL:
            break

    found = np.empty((n, count), np.int64)
    for block in np.array_split(by_cell, -(-n // _QUERY_ROWS)):
        found[block] = index.search(points[block], count)[1]
    if (short := found[:, -1] < 0).any():  # the cells that these rows probed held too few
        found[short] = faiss.knn(points[short], points, count)[1]
    return found
