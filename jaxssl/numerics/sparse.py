"""Compressed sparse rows, multiplied by gathers alone: on a CPU a scatter is five times slower."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxssl.numerics.blocks import map_blocks

_ENTRIES_PER_STEP = 4
_ROWS_PER_BLOCK = 256


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SparseMatrix:
    """Row i holds the entries `pointers[i]:pointers[i + 1]`. Entries after the last row's are zero."""

    pointers: Int[Array, "n+1"]
    columns: Int[Array, "entries"]
    values: Float[Array, "entries"]
    n_columns: int = dataclasses.field(metadata={"static": True})

    def __len__(self) -> int:
        return self.pointers.shape[0] - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def dtype(self) -> jnp.dtype:
        return self.values.dtype

    @property
    def entry_rows(self) -> Int[Array, "entries"]:
        starts = jnp.zeros_like(self.columns).at[self.pointers[1:-1]].add(1, mode="drop")
        return jnp.cumsum(starts, dtype=starts.dtype)

    def with_values(self, values: Float[Array, "entries"]) -> "SparseMatrix":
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


def from_entries(rows: Int[Array, "e"], columns: Int[Array, "e"], values: Array, n: int) -> SparseMatrix:
    """Build an n×n matrix from entries in any order. Those in row n are left out."""
    order = jnp.argsort(rows)
    pointers = jnp.cumsum(jnp.bincount(rows + 1, length=n + 1))
    return SparseMatrix(pointers, columns[order], jnp.where(rows < n, values, 0)[order], n)


@jax.custom_vjp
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

    if len(rows) <= 2 * _ROWS_PER_BLOCK:
        return multiply(rows)
    # A block takes as long as its longest row, so rows of like length go together.
    order = jnp.argsort(A.pointers[rows + 1] - A.pointers[rows])
    in_order = map_blocks(lambda block: multiply(rows[order[block]]), len(rows), _ROWS_PER_BLOCK)
    return in_order[jnp.zeros_like(order).at[order].set(jnp.arange(len(rows)))]


def _product_backward(saved: tuple[SparseMatrix, Array, Array], cotangent: Array) -> tuple:
    """JAX cannot reverse a loop whose length depends on the data."""
    A, B, rows = saved
    per_entry = jnp.zeros((len(A), B.shape[1]), cotangent.dtype).at[rows].add(cotangent)[A.entry_rows]
    used = jnp.arange(len(A.values)) < A.pointers[-1]
    for_values = used * (per_entry * B[A.columns]).sum(1)
    for_B = jnp.zeros_like(B).at[A.columns].add(A.values[:, None] * per_entry)
    return SparseMatrix(None, None, for_values, A.n_columns), for_B, None  # type: ignore[arg-type]


_product.defvjp(lambda *args: (_product(*args), args), _product_backward)
