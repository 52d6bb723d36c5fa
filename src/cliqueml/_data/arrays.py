"""NumPy arrays and SciPy sparse matrices as tables."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._data.table import Swaps, Table
from cliqueml._typing import Array

_NEIGHBOURS = 8
#: So many cells stay in the cache while they are transposed.
_TILE_CELLS = 2**13
#: The key of a stored zero: next to zero in order, but not equal to an absent cell.
_STORED_ZERO = np.finfo(np.float64).smallest_subnormal


class _Matrix(Table):
    """A table with one dtype and no column names."""

    named = False

    def _batch_dtype(self, swaps: Swaps) -> Any:
        return np.result_type(self.native.dtype, *{values.dtype for values, _ in swaps.values()})

    def takes_as_it_is(self, other: Table) -> bool:
        """Zeros must become absent cells for a model of a sparse matrix."""
        if other.library not in (self.library, "sparse"):
            return False
        if other.library == "sparse":
            return self.native.dtype.kind in "biuf" and other.native.dtype.kind in "biuf"
        return self.native.dtype.kind in "biuf" and other.native.dtype == self.native.dtype

    def select(self, columns: Sequence[int]) -> Self:
        return type(self)(self.native[:, list(columns)], [self.names[j] for j in columns])

    def series(self, j: int) -> pd.Series:
        values = self._values(j)
        return pd.Series(values, dtype=object if values.dtype.kind in "OUS" else None)

    def holds_plain_numbers(self, j: int) -> bool:
        return self.native.dtype.kind in "iuf"

    def convert(self, j: int, values: pd.Series) -> Array:
        if self.native.dtype.kind in "US":
            return values.to_numpy().astype(self.native.dtype.kind)
        return values.to_numpy()


class DenseTable(_Matrix):
    library = "numpy"
    _neighbours: tuple[int, Array] = (0, np.empty(0))

    def batch(self, rows: Array, swaps: Swaps) -> Array:
        # take is faster, but would first copy the whole of an array that is not in row order.
        out: Array = (
            self.native.take(rows, 0) if self.native.flags.c_contiguous else self.native[rows]
        )
        out = out.astype(self._batch_dtype(swaps), copy=False)
        for j, (values, slots) in swaps.items():
            out[:, j] = values[slots]
        return out

    def of_columns(self, columns: Sequence[Any]) -> Self:
        if self.native.dtype.kind not in "iuf":
            return super().of_columns(columns)
        return type(self)(np.column_stack(columns), self.names)

    def stack(self, batches: Sequence[Array]) -> Array | None:
        return np.vstack(batches) if len({batch.dtype for batch in batches}) == 1 else None

    def _values(self, j: int) -> Array:
        """Columns are mostly read in order, so neighbours that share cache lines come along."""
        start, block = self._neighbours
        if not start <= j < start + len(block):
            block = np.ascontiguousarray(self.native[:, j : j + _NEIGHBOURS].copy().T)
            start, _ = self._neighbours = j, block
        return np.asarray(block[j - start])

    def numbers(self, columns: list[int]) -> Iterator[tuple[Iterable[int], Array]]:
        block = np.empty((len(columns), self.n_rows), self.native.dtype)
        step = max(1, _TILE_CELLS // len(columns))
        chosen = np.array(columns)
        for start in range(0, self.n_rows, step):
            block[:, start : start + step] = self.native[start : start + step].T[chosen]
        yield range(len(columns)), block

    def row_bytes(self) -> int:
        return max(8, int(self.native.itemsize)) * len(self.names)

    def to_pandas(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.native.copy(), columns=self.names, copy=False)
        return frame.infer_objects() if self.native.dtype.kind == "O" else frame


class _ColumnWithStoredZeros(Column):
    def floats(self) -> Array:
        return np.where(self.keys == _STORED_ZERO, 0.0, self.keys)


class _Cells(NamedTuple):
    """Values of a sparse column, and which of them are stored."""

    values: Array
    stored: Array

    @property
    def dtype(self) -> Any:
        return self.values.dtype


class SparseTable(_Matrix):
    """A CSR or CSC matrix.

    A stored zero and an absent cell are different values, because XGBoost reads the second as
    missing. A zero that does not come from a stored cell is swapped in as absent.
    """

    library = "sparse"

    @cached_property
    def _by_row(self) -> Any:
        return self.native.tocsr()

    @cached_property
    def _by_column(self) -> Any:
        matrix = self.native.tocsc(copy=True)
        matrix.sum_duplicates()
        return matrix

    def _values(self, j: int) -> Array:
        matrix = self._by_column
        stored = slice(matrix.indptr[j], matrix.indptr[j + 1])
        values = np.zeros(self.n_rows, matrix.dtype)
        values[matrix.indices[stored]] = matrix.data[stored]
        return values

    def _stored_zeros(self, j: int) -> Array:
        """Give the rows that store a zero in column `j`."""
        matrix = self._by_column
        stored = slice(matrix.indptr[j], matrix.indptr[j + 1])
        return np.asarray(matrix.indices[stored][matrix.data[stored] == 0])

    def holds_plain_numbers(self, j: int) -> bool:
        return super().holds_plain_numbers(j) and not len(self._stored_zeros(j))

    def column(self, j: int) -> Column:
        zeros = self._stored_zeros(j)
        if not len(zeros):
            return super().column(j)
        keys = self._values(j).astype(np.float64)
        keys[zeros] = _STORED_ZERO
        return _ColumnWithStoredZeros("number", keys, np.isnan(keys))

    def gather(self, j: int, rows: Array) -> _Cells:
        values = self._values(j)
        stored = values != 0
        stored[self._stored_zeros(j)] = True
        return _Cells(values[rows], stored[rows])

    def batch(self, rows: Array, swaps: Swaps) -> Any:
        out = self._by_row[rows]
        if not swaps:
            return out.asformat(self.native.format)
        old = out.tocoo()
        kept = ~np.isin(old.col, list(swaps))
        parts = [(old.data[kept], old.row[kept], old.col[kept])]
        for j, (cells, slots) in swaps.items():
            values, stored = cells if isinstance(cells, _Cells) else (cells, cells != 0)
            at = np.flatnonzero(stored[slots]).astype(old.row.dtype)
            parts.append((values[slots[at]], at, np.full_like(at, j)))
        data, row, col = (np.concatenate(part) for part in zip(*parts, strict=True))
        return type(self.native)(
            (data, (row, col)), shape=out.shape, dtype=self._batch_dtype(swaps)
        )

    def row_bytes(self) -> int:
        return 48 * (2 + int(self.native.nnz) // max(1, self.n_rows))
