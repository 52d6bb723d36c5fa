"""Give the rows of a request the columns and types of the reference, whatever form they come in."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.arrays import DenseTable
from cliqueml._data.frames import is_like, storage_of
from cliqueml._data.inputs import as_array, as_table, cast_like
from cliqueml._data.table import Table
from cliqueml._messages import first_line, listing, show
from cliqueml._typing import Array


class Records(DenseTable):
    """Rows that came as dicts: their cells are Python objects, and their columns have names."""

    named = True


def is_one_row(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and not pd.api.types.is_list_like(X[0])
    return isinstance(X, Mapping) or getattr(X, "ndim", None) == 1


def as_request(X: Any) -> Table:
    """Wrap any table, a list of dicts, or one row as a dict, a Series or a 1-D array."""
    if isinstance(X, pd.Series):
        if not X.index.is_unique:
            raise ValueError("X is one row with duplicate column names. Rename or drop them.")
        return Records(X.to_numpy(dtype=object)[None], list(X.index))
    rows = [X] if isinstance(X, Mapping) else X
    if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
        names = [name for name in rows[0] if all(name in row for row in rows[1:])]
        cells = np.fromiter((row[name] for row in rows for name in names), dtype=object)
        return Records(cells.reshape(len(rows), len(names)), names)
    if is_one_row(X):
        return as_table((X if hasattr(X, "tocsr") else as_array(X)).reshape(1, -1))
    return as_table(X)


def as_cells(values: Any) -> Array:
    """Copy values as Python objects, with None for every kind of gap."""
    cells = np.array(values, dtype=object)
    cells[pd.isna(cells)] = None
    return cells


class Schema:
    """The columns that a model takes, from some `example` rows in the form that it takes them.

    `order` lists the caller's columns, for rows that come without names; some may be unused.
    Unless the caller or the model `named` them, a frame's columns also count by position.
    """

    def __init__(self, example: Table, order: Sequence[Hashable], named: bool) -> None:
        self.example = example
        self.order = list(order)
        self.named = named
        self.types = [_ColumnType(example, j) for j in range(len(example.names))]

    def has_names(self, table: Table) -> bool:
        """Say whether the table's columns are matched by name."""
        if not table.named or self.named or isinstance(table, Records):
            return table.named
        return all(map(table.has, self.example.names))

    def conform(self, table: Table) -> Table:
        example = self.example
        columns = self._find_columns(table)
        if isinstance(table, Records):
            cells = as_cells(table.native).T
            cast = [own.cast(cells[j]) for own, j in zip(self.types, columns, strict=True)]
            return example.of_columns(cast)
        if columns != list(range(len(table.names))):
            table = table.select(columns)
        if example.takes_as_it_is(table):
            is_alike = table.names == example.names
            return table if is_alike else type(table)(table.native, example.names)
        cast = [own.of_series(table.series(j)) for j, own in enumerate(self.types)]
        return example.of_columns(cast)

    def _find_columns(self, table: Table) -> list[int]:
        names = self.example.names
        if self.has_names(table):
            places = {name: j for j, name in enumerate(table.names)}
            if absent := [name for name in names if name not in places]:
                raise ValueError(
                    f"X lacks these columns of the reference: {listing(absent)}. Add them, with "
                    "None for a value that is not known."
                )
        elif len(table.names) == len(self.order):
            places = {name: j for j, name in enumerate(self.order)}
        else:
            raise ValueError(
                f"X has {len(table.names)} columns, but the reference has {len(self.order)}. "
                "Pass the same columns, in the same order."
            )
        return [places[name] for name in names]


class _ColumnType:
    """Casts values to the type of one column. Integers become floats only where they must."""

    def __init__(self, example: Table, j: int) -> None:
        self.name = example.names[j]
        series = example.series(j)
        self.dtype: Any = series.dtype
        self.kind: str = example.column(j).kind
        present = series if example.holds_plain_numbers(j) else series.dropna()
        self.sample = present.iloc[:1]
        self.first = next(iter(self.sample), None)
        # An imputer tells None from NaN.
        self.gap = np.nan if len(present) == len(series) else series[series.isna()].iloc[0]
        if isinstance(self.dtype, pd.CategoricalDtype):
            self.kind = "category"
            levels = self.dtype.categories.tolist()
            self.codes: dict[Any, int] = {str(level): k for k, level in enumerate(levels)}
            self.codes |= {level: k for k, level in enumerate(levels)} | {None: -1}
        elif isinstance(self.first, bool | np.bool_):
            self.kind = "flag"

    def of_series(self, series: pd.Series) -> Any:
        if (
            isinstance(series.dtype, np.dtype)
            and self.kind == "number"
            and series.dtype.kind in "iuf"
        ):
            return series.to_numpy()
        if series.dtype == self.dtype and is_like(self.dtype, series.dtype):
            return storage_of(series)
        return self.cast(as_cells(series))

    def cast(self, cells: Array) -> Any:
        """Turn objects, with None for a gap, into a NumPy or pandas array."""
        convert, wanted = _CASTS[self.kind]
        try:
            return convert(self, cells)
        except (TypeError, ValueError, OverflowError) as error:
            got = show(cells[0]) if len(cells) == 1 else f"other values ({first_line(error)})"
            raise ValueError(
                f"Column {show(self.name)} holds {wanted} in the reference, such as "
                f"{show(self.first)}, but X has {got}. Pass {wanted}, or None for a gap."
            ) from None

    def _numbers(self, cells: Array) -> Any:
        numbers = cells.astype(np.float64)
        if not isinstance(self.dtype, np.dtype):
            return storage_of(cast_like(pd.Series(numbers), self.sample))
        if self.dtype.kind == "f":
            return numbers.astype(self.dtype, copy=False)
        if self.dtype.kind == "O" or not all(map(float.is_integer, numbers.tolist())):
            return numbers
        limits = np.iinfo(self.dtype)
        fits = limits.min <= numbers.min() and numbers.max() <= limits.max
        exact = [
            cell if isinstance(cell, int) else n for cell, n in zip(cells, numbers, strict=True)
        ]
        return np.array(exact, self.dtype) if fits else numbers

    def _categories(self, cells: Array) -> Any:
        """A new level goes after the others, so that theirs keep their codes."""
        codes: list[Any] = [self.codes.get(cell, self.codes.get(str(cell))) for cell in cells]
        if None not in codes:
            return pd.Categorical.from_codes(codes, dtype=self.dtype, validate=False)
        known = self.dtype.categories
        is_new = np.array([code is None for code in codes])
        if known.dtype.kind in "iuf":
            new = pd.Index(pd.to_numeric(cells[is_new]))
        else:
            new = pd.Index(cells[is_new]).astype(
                str if isinstance(self.first, str) else known.dtype
            )
        levels = known.append(new.unique().difference(known, sort=False))
        found = np.array([-1 if code is None else code for code in codes])
        found[is_new] = levels.get_indexer(new)
        return pd.Categorical.from_codes(found, levels, self.dtype.ordered)

    def _flags(self, cells: Array) -> Any:
        if not set(cells) <= {True, False, None}:
            raise ValueError(listing(set(cells) - {True, False, None}))
        if self.dtype == np.dtype(bool) and None in cells:
            return cells.astype(np.float64)
        return self._holding([self.gap if cell is None else bool(cell) for cell in cells])

    def _levels(self, cells: Array) -> Any:
        if not all(map(pd.api.types.is_scalar, cells)):
            raise ValueError("lists or dicts")
        level = str if isinstance(self.first, str) else lambda cell: cell
        return self._holding([self.gap if cell is None else level(cell) for cell in cells])

    def _dates(self, cells: Array) -> Any:
        if any(isinstance(cell, Number) for cell in cells):
            raise ValueError("numbers, whose unit of time is not known")
        if self.dtype != np.dtype(object):
            return storage_of(pd.Series(cells, dtype=object).astype(self.dtype))
        stamps = pd.DatetimeIndex(cells)
        return stamps.to_numpy(dtype=object) if hasattr(self.first, "hour") else stamps.date

    def _holding(self, values: list[Any]) -> Any:
        is_plain = isinstance(self.dtype, np.dtype)
        return np.array(values, self.dtype) if is_plain else pd.array(values, self.dtype)


#: For each kind of column: how to cast to it, and what it holds.
_CASTS = {
    "number": (_ColumnType._numbers, "numbers"),
    "category": (_ColumnType._categories, "categories"),
    "flag": (_ColumnType._flags, "True or False"),
    "level": (_ColumnType._levels, "text"),
    "date": (_ColumnType._dates, "dates or times"),
}
