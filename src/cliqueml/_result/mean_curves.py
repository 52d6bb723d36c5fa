"""What the model does on average as each feature moves over its grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_series
from cliqueml._grids.grids import Grid, thinned
from cliqueml._grids.kept import Kept
from cliqueml._result import tagged
from cliqueml._typing import Array

#: A longer grid is thinned to about this many values.
_MOST_SLOTS = 100


@dataclass(frozen=True, eq=False)
class MeanCurves:
    """Feature ``f`` has the grid ``values[f]``. The arrays run along all grids, one after another.

    That of a group is in its first column, and ``others[f]`` has its further columns.

    `heights` ``(slots, lines)`` is the mean output, up to a constant for each feature. It has one
    line for each class if rows follow their own, and otherwise just one. The rows' own changes lead
    from a feature's first slot that `is_kept` to each further one. Unless the means are `exact`,
    they are of other rows or weights than the result's, and tell only a shape.
    """

    values: list[Column]
    others: list[list[Column]]
    weights: Array
    is_kept: Array
    heights: Array
    exact: bool = True

    @classmethod
    def of_grids(cls, grids: Sequence[Grid], kept: Kept, heights: Array) -> Self:
        values = [grid.keys[0] for grid in grids]
        others = [list(grid.keys[1:]) for grid in grids]
        weights = np.concatenate([grid.weights for grid in grids])
        is_kept = np.diff(kept.n_before) > 0
        is_stored = np.ones(len(weights), dtype=bool)
        for f in np.flatnonzero(np.diff(kept.origins) > _MOST_SLOTS).tolist():
            own = slice(*kept.origins[f : f + 2])
            is_stored[own] = is_kept[own] | thinned(values[f], weights[own], _MOST_SLOTS)
            values[f], *others[f] = (one.take(is_stored[own]) for one in grids[f].keys)
            if values[f].kind != "level":  # Each value stands for those up to the next.
                slots = np.flatnonzero(is_stored[own])
                weights[own][slots] = np.add.reduceat(weights[own], slots)
        return cls(values, others, weights[is_stored], is_kept[is_stored], heights[is_stored])

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[Self, int]]) -> Self:
        """Put together features of other curves, each given with its position there."""
        arrays = (
            np.concatenate([getattr(curves, name)[curves.slots[f]] for curves, f in parts])
            for name in ("weights", "is_kept", "heights")
        )
        weights, is_kept, heights = arrays
        values = [curves.values[f] for curves, f in parts]
        others = [curves.others[f] for curves, f in parts]
        return cls(values, others, weights, is_kept, heights, parts[0][0].exact)

    @cached_property
    def slots(self) -> list[slice]:
        """Each feature's part of the arrays."""
        return _parts([len(column.keys) for column in self.values])

    @cached_property
    def steps(self) -> list[slice]:
        """Each feature's columns among the rows' changes."""
        return _parts([max(0, self.is_kept[own].sum() - 1) for own in self.slots])

    def to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Give the entry of the manifest, and the columns of the table."""
        values, *others = (
            [[one.kind, tagged.encode(cells_of(one))] for one in columns]
            for columns in (self.values, *self.others)
        )
        lines = {str(k): line for k, line in enumerate(self.heights.T)}
        columns = {"weight": self.weights, "kept": self.is_kept, **lines}
        return {"values": values, "others": others, "exact": self.exact}, columns

    @classmethod
    def from_file(cls, entry: dict[str, Any], table: dict[str, Any]) -> Self:
        values, *others = (
            [_column(kind, tagged.decode(cells)) for kind, cells in columns]
            for columns in (entry["values"], *entry.get("others", [[]] * len(entry["values"])))
        )
        weights, is_kept, *lines = (column.to_numpy() for column in table.values())
        if sum(len(column.keys) for column in values) != len(weights):
            raise ValueError("its curves do not fit their grids")
        return cls(values, others, weights, is_kept, np.column_stack(lines), entry["exact"])


def _parts(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def cells_of(column: Column) -> list[Any]:
    """Give Python's own numbers, dates and levels, with None for a missing value."""
    cells = pd.Series(column.keys, dtype=column.keys.dtype).tolist()
    return [None if absent else cell for cell, absent in zip(cells, column.missing, strict=True)]


def _column(kind: str, cells: list[Any]) -> Column:
    if kind != "level" and any(cell is not None for cell in cells):
        return column_from_series(pd.Series(pd.array(cells)), "grid")
    series = pd.Series(cells, dtype=object)
    return Column("level", series.to_numpy(), series.isna().to_numpy())
