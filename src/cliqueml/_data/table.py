"""What the rest of the package needs from a table, whatever library holds it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_numbers, column_from_series
from cliqueml._messages import first_line, show, suggestion
from cliqueml._typing import Array

#: Column position -> (values in the table's own column type, which value each batch row takes).
Swaps: TypeAlias = Mapping[int, tuple[Any, Array]]


def evenly_spaced(n: int, most: int) -> Array:
    """Give up to `most` positions spread over ``range(n)``, both ends included."""
    return np.linspace(0, n - 1, min(n, most)).astype(np.intp)


def random_sample(rows: Array, most: int) -> Array:
    """Give up to `most` of some ascending rows, and always the same ones."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


class Table(ABC):
    """The caller's table. Rows and columns are addressed by position, and never written to."""

    #: "numpy", "sparse", "pandas", "polars" or "pyarrow".
    library: str
    #: Whether the caller named the columns.
    named = True

    def __init__(self, native: Any, names: Sequence[Hashable]) -> None:
        self.native = native
        self.names = list(names)
        self.n_rows: int = native.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.native, self.names)  # Cached columns would double its size.

    @abstractmethod
    def batch(self, rows: Array, swaps: Swaps) -> Any:
        """Copy `rows` into a new table of the caller's type, with some columns replaced."""

    @abstractmethod
    def select(self, columns: Sequence[int]) -> Self:
        """Keep these columns, in this order."""

    @abstractmethod
    def series(self, j: int) -> pd.Series:
        """Give column `j` as pandas would hold it."""

    @abstractmethod
    def _values(self, j: int) -> Any:
        """Give column `j` as an array, in the library's own type."""

    @abstractmethod
    def convert(self, j: int, values: pd.Series) -> Any:
        """Put new values for column `j` in the form that `batch` swaps in."""

    @abstractmethod
    def row_bytes(self) -> int:
        """Estimate the memory of one batch row."""

    def gather(self, j: int, rows: Array) -> Any:
        """Pick values of column `j`, in the form that `batch` swaps in."""
        return self._values(j).take(rows)

    def take(self, rows: Array, swaps: Swaps | None = None) -> Self:
        return type(self)(self.batch(rows, swaps or {}), self.names)

    def takes_as_it_is(self, other: "Table") -> bool:
        """Say whether a model of this table can take the other, whose columns are in this order."""
        return False

    def of_columns(self, columns: Sequence[Any]) -> Self:
        """Build a table like this one from a NumPy or pandas array for each column."""
        rows = np.arange(len(columns[0]))
        swaps = {}
        for j, values in enumerate(columns):
            try:
                swaps[j] = (self.convert(j, pd.Series(values, dtype=values.dtype)), rows)
            except Exception as error:  # Each library has errors of its own.
                raise ValueError(
                    f"Column {show(self.names[j])} does not fit its type: {first_line(error)}"
                ) from error
        return self.take(np.zeros_like(rows), swaps)

    def stack(self, batches: Sequence[Any]) -> Any:
        """Join batches, or give None where that could change a dtype."""
        return None

    def column(self, j: int) -> Column:
        if self.holds_plain_numbers(j):
            return column_from_numbers(self._values(j))
        return column_from_series(self.series(j), self.names[j])

    def factorized(self, j: int) -> tuple[Array, list[Any]]:
        """Give each row's place among the distinct keys of column `j`, or -1 if it is missing, and those."""
        column = self.column(j)
        keys = column.keys.astype(object)
        keys[column.missing] = None
        codes, distinct = pd.factorize(keys)
        return codes, distinct.tolist()

    def holds_plain_numbers(self, j: int) -> bool:
        """Say whether the keys of column `j` can be swapped in as they are."""
        return False

    def numbers(self, columns: list[int]) -> Iterator[tuple[Iterable[int], Array]]:
        """Copy plain numbers. Give each dtype's places among `columns`, and ``(places, rows)``."""
        keys = [self.column(j).keys for j in columns]
        for dtype in {one.dtype for one in keys}:
            places = [k for k, one in enumerate(keys) if one.dtype == dtype]
            yield places, np.array([keys[k] for k in places])

    def n_categories(self, j: int) -> int:
        """Count the categories in the type of column `j`, where a model can see them."""
        return 0

    def to_pandas(self) -> pd.DataFrame:
        """Copy the table into a pandas frame."""
        frame = pd.DataFrame({j: self.series(j) for j in range(len(self.names))})
        return frame.set_axis(pd.Index(self.names, tupleize_cols=False), axis=1)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: j for j, name in enumerate(self.names)}

    def has(self, name: Any) -> bool:
        return pd.api.types.is_hashable(name) and name in self._positions

    def position(self, name: Any, argument: str) -> int:
        """Find a column by label or, when no label is an integer, by position."""
        if not isinstance(name, bool) and self.has(name):
            return self._positions[name]
        if (
            isinstance(name, Integral)
            and not isinstance(name, bool)
            and 0 <= int(name) < len(self.names)
            and not any(isinstance(label, Integral) for label in self.names)
        ):
            return int(name)
        raise ValueError(
            f"{argument} names {show(name)}, which is not a feature column. "
            f"{suggestion(name, self.names)}"
        )


def native_of(batch: Any) -> Any:
    """Give a batch as a model takes it, whether or not it is wrapped."""
    return batch.native if isinstance(batch, Table) else batch
