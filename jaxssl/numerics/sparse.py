"""Compressed sparse rows, multiplied by gathers alone: on a CPU a scatter is five times slower."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxssl.numerics import blocks
from jaxssl.numerics.compiled import is_concrete
from jaxssl.numerics.records import brief
from jaxssl.numerics.sizes import round_up

_ENTRIES_PER_STEP = 4
_FEW_ROWS = 1024  # below this, ordering the rows takes longer to compile than it saves
_ROWS_PER_BLOCK = 256


@brief
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """A matrix in compressed sparse rows, which JAX can trace: a sparse X, or a graph's affinities.

    Attributes:
        pointers: Row i holds the entries `pointers[i]:pointers[i + 1]`.
        columns: The column of each entry.
        values: The value of each entry. Any after the last row's are zero.
        n_columns: The width of the matrix.

    >>> from jaxssl import SparseMatrix
    >>> import scipy.sparse
    >>> SparseMatrix.from_scipy(scipy.sparse.eye_array(3)).shape
    (3, 3)
    """

    pointers: Int[Array, "n+1"]
    columns: Int[Array, "entries"]
    values: Float[Array, "entries"]
    n_columns: int = jax.tree.static()

    @classmethod
    def from_scipy(cls, A: Any) -> "SparseMatrix":
        """Convert a SciPy sparse matrix, with room to spare, so that like ones share compiled code."""
        A = A.tocsr().astype(np.result_type(A.dtype, np.float32))
        A.sum_duplicates()
        spare = (0, round_up(A.nnz, per_doubling=2) - A.nnz)
        return cls(A.indptr, np.pad(A.indices, spare), np.pad(A.data, spare), A.shape[1])  # type: ignore[arg-type]

    def to_scipy(self) -> Any:
        """Return the same matrix as a SciPy CSR array."""
        import scipy.sparse  # slow to import, and the methods don't need it

        values, columns, pointers = map(np.array, (self.values, self.columns, self.pointers))
        return scipy.sparse.csr_array((values[: pointers[-1]], columns[: pointers[-1]], pointers), self.shape)

    def __len__(self) -> int:
        return self.pointers.shape[0] - 1

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            "A SparseMatrix can't be made an array or cut into folds. To choose settings on your own graph, "
            "use jaxssl.sweep(estimator, X, y, splits, grid, graph=W)."
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def dtype(self) -> jnp.dtype:
        return self.values.dtype

    @property
    def entry_rows(self) -> Int[Array, "entries"]:
        """The row of each entry, as `columns` holds its column."""
        starts = jnp.zeros_like(self.columns).at[self.pointers[1:-1]].add(1, mode="drop")
        return jnp.cumsum(starts, dtype=starts.dtype)

    def with_values(self, values: Float[Array, "entries"]) -> "SparseMatrix":
        """The same entries with other values. Multiply the old ones, so that the spare entries stay zero."""
        return dataclasses.replace(self, values=values)

    def row_sums(self) -> Float[Array, "n"]:
        return jnp.bincount(self.entry_rows, self.values, length=len(self))

    def column_sums(self) -> Float[Array, "d"]:
        return jnp.bincount(self.columns, self.values, length=self.n_columns)

    def dense_rows(self, rows: Int[Array, "b"]) -> Float[Array, "b d"]:
        def place(j: Array, dense: Array) -> Array:
            columns, values = self._entry(rows, j)
            return dense.at[jnp.arange(len(rows)), columns].add(values)

        zeros = jnp.zeros((len(rows), self.n_columns), self.dtype)
        return jax.lax.fori_loop(0, self._longest(rows), place, zeros)

    def times(self, B: Float[Array, "d m"], rows: Int[Array, "b"] | None = None) -> Float[Array, "b m"]:
        """Return `self[rows] @ B`, at a cost of m for each entry."""
        return _product(self, jnp.asarray(B), jnp.arange(len(self)) if rows is None else rows)

    def _longest(self, rows: Array) -> Array:
        return (self.pointers[rows + 1] - self.pointers[rows]).max()

    def _entry(self, rows: Array, j: Array) -> tuple[Array, Array]:
        """The column and value of each row's j-th entry; zeros where it has none."""
        at = self.pointers[rows] + j
        real = at < self.pointers[rows + 1]
        take = functools.partial(jnp.take, indices=at, mode="clip")
        return jnp.where(real, take(self.columns), 0), jnp.where(real, take(self.values), 0)


def require_graph(graph: Any, n: int) -> None:
    """Check the shape and, where they are not traced, the weights."""
    if not (isinstance(graph, SparseMatrix) and graph.shape == (n, n)):
        raise TypeError(
            f"graph must be a {n}×{n} SparseMatrix, as from edge_graph or SparseMatrix.from_scipy."
        )
    if not is_concrete(graph):
        return
    pointers, columns, values = jax.tree.leaves(jax.device_get(graph))
    columns, values = columns[: pointers[-1]], values[: pointers[-1]]
    if not (values >= 0).all():
        raise ValueError("The graph's weights must not be negative or NaN.")
    rows, probe = np.repeat(np.arange(n), np.diff(pointers)), 2 + np.sin(np.arange(n))
    across, down = (
        np.bincount(rows, values * probe[columns], n),
        np.bincount(columns, values * probe[rows], n),
    )
    if not np.allclose(across, down, rtol=1e-4, atol=0):
        raise ValueError("The graph must be symmetric. Pass W + W.T, or list each edge once to edge_graph.")


def from_entries(rows: Int[Array, "e"], columns: Int[Array, "e"], values: Array, n: int) -> SparseMatrix:
    """Build an n×n matrix from entries in any order. Those in row n are left out."""
    if not len(rows):  # nothing can be gathered from an empty array
        rows, columns, values = jnp.full(1, n), jnp.zeros(1, int), jnp.zeros(1, values.dtype)
    with jax.enable_x64():  # XLA sorts plain numbers three times as fast as pairs
        order = jnp.sort((jnp.asarray(rows, jnp.int64) << 32) + jnp.arange(len(rows)), stable=False)
        order = (order & (2**32 - 1)).astype(jnp.int32)
    pointers = jnp.cumsum(jnp.bincount(rows + 1, length=n + 1))
    return SparseMatrix(pointers, columns[order], jnp.where(rows < n, values, 0)[order], n)


@jax.custom_jvp
def _product(A: SparseMatrix, B: Array, rows: Array) -> Array:
    def multiply(rows: Array) -> Array:
        def add(step: Array, total: Array) -> Array:
            at = step * _ENTRIES_PER_STEP + jnp.arange(_ENTRIES_PER_STEP)[:, None]
            # Without the barrier, XLA looks each entry up again for every column of B.
            for columns, values in zip(*jax.lax.optimization_barrier(A._entry(rows, at)), strict=True):
                total += values[:, None] * B.at[columns].get(
                    mode="promise_in_bounds", wrap_negative_indices=False
                )
            return total

        zeros = jnp.zeros((len(rows), B.shape[1]), jnp.result_type(A.dtype, B.dtype))
        return jax.lax.fori_loop(0, -(-A._longest(rows) // _ENTRIES_PER_STEP), add, zeros)

    if len(rows) <= 2 * _ROWS_PER_BLOCK or len(A) <= _FEW_ROWS or blocks.on_accelerator():
        return multiply(rows)
    # A block takes as long as its longest row, so rows of like length go together.
    order = jnp.argsort(A.pointers[rows + 1] - A.pointers[rows])
    in_order = blocks.map_blocks(lambda block: multiply(rows[order[block]]), len(rows), _ROWS_PER_BLOCK)
    return in_order[jnp.zeros_like(order).at[order].set(jnp.arange(len(rows)))]


def _product_derivative(primals: tuple[SparseMatrix, Array, Array], tangents: tuple) -> tuple[Array, Array]:
    """JAX cannot reverse a loop whose length depends on the data, so the derivative has no loop."""
    (A, B, rows), (change_of_A, change_of_B, _) = primals, tangents
    used = jnp.arange(len(A.values)) < A.pointers[-1]
    terms = (used * change_of_A.values)[:, None] * B[A.columns] + A.values[:, None] * change_of_B[A.columns]
    return _product(A, B, rows), jax.ops.segment_sum(terms, A.entry_rows, len(A))[rows]


_product.defjvp(_product_derivative)
