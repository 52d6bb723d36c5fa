"""pandas, polars and Arrow frames as tables.

Batches gather rows of the original columns. Filling a column with a literal would lose
its category list, unit or time zone.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._data.table import Swaps, Table
from cliqueml._machine import Turns
from cliqueml._typing import Array

#: Setting more columns one by one is slower than building the frame anew.
_MOST_SET_COLUMNS = 4
_FLOAT = np.dtype(np.float64)
_HASHING = Turns()


def hashed(index: pd.Index) -> pd.Index:
    """Fill the hash table of an index that threads may share.

    pandas 2 fills it at the first lookup, during which other threads find it half empty.
    """
    with _HASHING:
        if len(index):
            index.__contains__(index[0])
    return index


def _shared(values: Any) -> Any:
    """A column shares its categories with every batch that is taken from it."""
    if isinstance(values, pd.Categorical):
        hashed(values.categories)
    return values


def storage_of(series: pd.Series) -> Any:
    """Give the NumPy array behind a column, or its extension array."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def _keeping_dtype(values: Any) -> Any:
    """pandas would infer another dtype from a bare array of objects."""
    is_bare = isinstance(values, np.ndarray) and values.dtype.kind == "O"
    return pd.Series(values, dtype=object, copy=False) if is_bare else values


def _picked(values: Any, slots: Array) -> Any:
    return _keeping_dtype(_shared(values).take(slots))


def is_like(own: Any, given: Any) -> bool:
    """Say whether values need no cast. Objects may be anything, and categories must keep their codes."""
    if isinstance(own, np.dtype) and isinstance(given, np.dtype):
        return bool(own == given and own.kind != "O")
    if own is given or not isinstance(own, pd.CategoricalDtype):
        return own is given or bool(own == given)
    return isinstance(given, pd.CategoricalDtype) and own.categories.equals(given.categories)


class PandasTable(Table):
    library = "pandas"

    @cached_property
    def arrays(self) -> list[Any]:
        """The NumPy or pandas array behind each column."""
        if self.native.columns.dtype.kind != "O":  # Batches share these labels too.
            hashed(self.native.columns)
        dtypes = self.native.dtypes.tolist()
        if all(dtype == _FLOAT for dtype in dtypes):
            return list(self.native.to_numpy().T)
        return [_shared(storage_of(series)) for _, series in self.native.items()]

    def batch(self, rows: Array, swaps: Swaps) -> pd.DataFrame:
        if len(swaps) > _MOST_SET_COLUMNS:
            every = {j: (values, rows) for j, values in enumerate(self.arrays)} | dict(swaps)
            frame = pd.DataFrame({j: _picked(*swap) for j, swap in every.items()})
            return frame.set_axis(self.native.columns, axis=1)
        out: pd.DataFrame = self.native.take(rows)
        if swaps:  # Repeated labels would derail a model that aligns on the index.
            out.index = pd.RangeIndex(len(rows))
        for j, swap in swaps.items():
            out.isetitem(j, _picked(*swap))
        return out

    def takes_as_it_is(self, other: Table) -> bool:
        if not isinstance(other, PandasTable) or other.names != self.names:
            return False
        pairs = zip(self.arrays, other.arrays, strict=True)
        return all(is_like(own.dtype, given.dtype) for own, given in pairs)

    def of_columns(self, columns: Sequence[Any]) -> Self:
        if all(isinstance(one, np.ndarray) and one.dtype == _FLOAT for one in columns):
            frame = pd.DataFrame(np.array(columns).T, copy=False)  # One block is far quicker.
        else:
            frame = pd.DataFrame(dict(enumerate(map(_keeping_dtype, columns))), copy=False)
        frame.columns = self.native.columns
        table = type(self)(frame, self.names)
        table.arrays = list(columns)
        return table

    def factorized(self, j: int) -> tuple[Array, list[Any]]:
        values = self.arrays[j]
        if isinstance(values, pd.Categorical) and len(values.categories) <= len(values):
            return values.codes, values.categories.tolist()
        if isinstance(values, pd.arrays.ArrowStringArray):  # No Python text is made for each row.
            coded = values.__arrow_array__().combine_chunks().dictionary_encode()
            return coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
        return super().factorized(j)

    def n_categories(self, j: int) -> int:
        return len(getattr(self.arrays[j].dtype, "categories", ()))

    def stack(self, batches: Sequence[pd.DataFrame]) -> pd.DataFrame | None:
        dtypes = batches[0].dtypes
        same = all(dtypes.equals(batch.dtypes) for batch in batches[1:])
        joined = pd.concat(batches, ignore_index=True) if same else None
        return joined if joined is not None and dtypes.equals(joined.dtypes) else None

    def select(self, columns: Sequence[int]) -> Self:
        return type(self)(self.native.iloc[:, list(columns)], [self.names[j] for j in columns])

    def with_categories(self, names: Iterable[Hashable]) -> Self:
        """Turn these columns into categories. Whole numbers give integer levels despite gaps."""
        if not (names := list(names)):
            return self
        frame = self.native.copy(deep=False)
        for name in names:
            if not isinstance(frame[name].dtype, pd.CategoricalDtype):
                levels = frame[name].astype("category")
                known = levels.cat.categories
                whole = known.dtype.kind == "f" and (known % 1 == 0).all()
                frame[name] = (
                    levels.cat.rename_categories(known.astype(np.int64)) if whole else levels
                )
        return type(self)(frame, self.names)

    def series(self, j: int) -> pd.Series:
        values = self.arrays[j]
        return pd.Series(values, dtype=values.dtype, copy=False)

    def column(self, j: int) -> Column:
        values = self.arrays[j]
        if isinstance(values, pd.Categorical):  # Going through a Series costs ten times as much.
            levels = values.categories
            missing = values.codes < 0
            if levels.dtype.kind == "O" or (levels.dtype == np.int64 and not missing.any()):
                keys = np.full(len(missing), None)
                keys[~missing] = np.asarray(levels.array, dtype=object)[values.codes[~missing]]
                return Column("level", keys, missing)
        return super().column(j)

    def holds_plain_numbers(self, j: int) -> bool:
        values = self.arrays[j]
        return isinstance(values, np.ndarray) and values.dtype.kind in "iuf"

    def _values(self, j: int) -> Any:
        return self.arrays[j]

    def convert(self, j: int, values: pd.Series) -> Any:
        return storage_of(values)

    def row_bytes(self) -> int:
        return sum(8 if dtype.kind in "iufb" else 64 for dtype in self.native.dtypes) + 8

    def to_pandas(self) -> pd.DataFrame:
        frame: pd.DataFrame = self.native.copy()
        return frame


class ArrowTable(Table):
    """A polars frame or a PyArrow table, reached through narwhals."""

    def __init__(self, native: Any, names: Sequence[Hashable]) -> None:
        super().__init__(native, names)
        self.library = str(self._frame.implementation)

    @property
    def _frame(self) -> nw.DataFrame[Any]:
        frame: nw.DataFrame[Any] = nw.from_native(self.native, eager_only=True)
        return frame

    def _values(self, j: int) -> nw.Series[Any]:
        return self._frame.get_column(str(self.names[j]))

    def batch(self, rows: Array, swaps: Swaps) -> Any:
        out = self._frame[rows]
        if swaps:
            out = out.with_columns(
                nw.from_native(values, series_only=True)[slots].alias(str(self.names[j]))
                for j, (values, slots) in swaps.items()
            )
        return out.to_native()

    def takes_as_it_is(self, other: Table) -> bool:
        return other.library == self.library and bool(other.native.schema == self.native.schema)

    def select(self, columns: Sequence[int]) -> Self:
        return type(self)(
            self._frame[:, list(columns)].to_native(), [self.names[j] for j in columns]
        )

    def series(self, j: int) -> pd.Series:
        return series_from_arrow(self._values(j))

    def gather(self, j: int, rows: Array) -> Any:
        return self._values(j)[rows].to_native()

    def convert(self, j: int, values: pd.Series) -> Any:
        import pyarrow as pa

        own = self._values(j)
        new = nw.from_arrow(pa.table({"v": pa.array(values)}), backend=own.implementation)["v"]
        if own.dtype.is_integer() and new.dtype.is_float():
            return new.to_native()
        if self.library == "pyarrow":
            return new.to_native().cast(own.to_native().type)
        text = new.cast(nw.String) if new.dtype in (nw.Categorical, nw.Enum) else new
        return text.to_native().cast(own.to_native().dtype)

    def row_bytes(self) -> int:
        return sum(8 if dtype.is_numeric() else 64 for dtype in self._frame.schema.dtypes())


def series_from_arrow(series: nw.Series[Any]) -> pd.Series:
    """Convert to pandas, keeping integers and booleans with gaps exact."""
    import pyarrow as pa

    values = series.to_arrow()
    if pa.types.is_dictionary(values.type):  # polars uses unsigned codes, which pandas refuses
        text = values.type.value_type
        text = pa.large_string() if pa.types.is_string_view(text) else text
        values = values.cast(pa.dictionary(pa.int32(), text, values.type.ordered))
    nullable = None
    if values.null_count and (series.dtype.is_integer() or series.dtype == nw.Boolean):
        name = "boolean" if series.dtype == nw.Boolean else str(series.dtype)
        nullable = {values.type: pd.api.types.pandas_dtype(name)}.get
    result: pd.Series = values.to_pandas(types_mapper=nullable)
    return result
