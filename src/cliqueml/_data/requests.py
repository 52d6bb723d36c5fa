"""Give the rows of a request the columns and types of the reference, whatever form they come in."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.arrays import DenseTable
from cliqueml._data.inputs import as_array, as_table
from cliqueml._data.request_cells import ColumnType, as_cells
from cliqueml._data.table import Table
from cliqueml._messages import listing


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


class Schema:
    """The columns that a model takes, from some `example` rows in the form that it takes them.

    `order` lists the caller's columns, for rows that come without names; some may be unused.
    Unless the caller or the model `named` them, a frame's columns also count by position. `levels`
    has those of the reference, by the position of their column.
    """

    def __init__(
        self,
        example: Table,
        order: Sequence[Hashable],
        named: bool,
        levels: Mapping[int, Collection[Any]],
    ) -> None:
        self.example = example
        self.order = list(order)
        self.named = named
        self.types = [ColumnType(example, j, levels.get(j, ())) for j in range(len(example.names))]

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
            # The keys of JSON are always text, so "0" is the column 0.
            places |= {n: places[str(n)] for n in names if n not in places and str(n) in places}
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
