"""What the notes need to know of the rows that the grids come from."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, Kind
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._grids.grids import Grid
from cliqueml._stats.typical import Typical
from cliqueml._typing import Array

SAMPLED_ROWS = 300
FIRST_COLUMNS = 4
_MOST_EXTENTS = 2000
_COUNTED_ROWS = 2000
_MOST_HASHED = 100
_MOST_SAVED_LEVELS = 1000
_BLOCK_CELLS = 2**16


class Extent(NamedTuple):
    """What one column holds. `kind` is None where only its gaps are known."""

    kind: Kind | None
    has_gaps: bool
    low: float = np.nan
    high: float = np.nan
    levels: frozenset[Any] = frozenset()
    #: The number of levels that only one row has.
    singletons: int = 0
    is_whole: bool = False
    #: Of numbers: how many distinct ones a sample of the rows has.
    n_distinct: int = 0


class RowHashes(NamedTuple):
    """The sorted hashes of all rows, those of a sample, and the sample's share that has a copy."""

    ordered: Array
    sample: Array
    share_repeated: float


class Reference:
    """Summaries of a table, each computed on first use, which can outlive its rows."""

    def __init__(self, table: Table) -> None:
        self._table: Table | None = table
        self.n_rows = table.n_rows
        self.typical: Typical | None = None

    @property
    def table(self) -> Table:
        assert self._table is not None, "The rows of the reference were forgotten."
        return self._table

    def holds(self, table: Table) -> bool:
        """Say whether these are the very rows that the grids come from."""
        return table is self._table

    @cached_property
    def extents(self) -> list[Extent]:
        n_columns = min(len(self.table.names), _MOST_EXTENTS)
        return [_extent(self.table.column(j)) for j in range(n_columns)]

    @cached_property
    def first_hashes(self) -> Array | None:
        """The sorted hashes of the first few columns, which rule out most rows cheaply."""
        return np.sort(hash_rows(self.table, FIRST_COLUMNS))

    @cached_property
    def row_hashes(self) -> RowHashes | None:
        hashes = hash_rows(self.table)
        ordered = np.sort(hashes)
        sample = hashes[evenly_spaced(self.n_rows, SAMPLED_ROWS)]
        return RowHashes(ordered, sample, float(np.mean(count_in(ordered, sample) > 1)))

    def forget_rows(self, grids: Sequence[Grid], ignored: Collection[int]) -> None:
        """Compute every summary but those of the `ignored` columns, and let go of the table."""
        _ = self.first_hashes, self.row_hashes
        unknown = Extent(None, has_gaps=True)
        self.extents = [unknown if j in ignored else one for j, one in enumerate(self.extents)]
        covered = [j for grid in grids for j in grid.feature.columns]
        every = dict.fromkeys([*covered, *range(len(self.table.names))])
        self.typical = Typical.of_table(self.table, [j for j in every if j not in ignored])
        self._table = None

    def state(self) -> dict[str, Any]:
        """Give the summaries that `forget_rows` kept as plain data, less any that grow with rows.

        Saved explainers hold this, so `from_state` must go on reading every released form.
        """
        extents = [
            Extent(None, one.has_gaps) if len(one.levels) > _MOST_SAVED_LEVELS else one
            for one in self.extents
        ]
        return {
            "n_rows": self.n_rows,
            "extents": [one._asdict() for one in extents],
            "typical": self.typical and vars(self.typical),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = cls.__new__(cls)
        self._table = self.first_hashes = self.row_hashes = None
        self.n_rows = state["n_rows"]
        self.extents = [Extent(**one) for one in state["extents"]]
        self.typical = Typical(**state["typical"]) if state.get("typical") else None
        return self


def _extent(column: Column) -> Extent:
    has_gaps = bool(column.missing.any())
    if column.missing.all():
        return Extent(None, has_gaps)
    if column.kind == "level":
        counts = Counter(column.keys[~column.missing])
        singletons = list(counts.values()).count(1)
        return Extent("level", has_gaps, levels=frozenset(counts), singletons=singletons)
    numbers = column.floats()
    bounds = (float(np.nanmin(numbers)), float(np.nanmax(numbers)))
    is_whole = bool(((np.rint(numbers) == numbers) | column.missing).all())
    sample = numbers[evenly_spaced(len(numbers), _COUNTED_ROWS)]
    n_distinct = len(pd.unique(sample[~np.isnan(sample)]))
    return Extent(column.kind, has_gaps, *bounds, is_whole=is_whole, n_distinct=n_distinct)


def column_blocks(table: Table, positions: Array) -> Iterator[tuple[Array, list[Column]]]:
    """Read columns in blocks that are small enough to stack, so that a few rows take one pass."""
    width = max(1, _BLOCK_CELLS // table.n_rows)
    for start in range(0, len(positions), width):
        block = positions[start : start + width]
        yield block, [table.column(j) for j in block.tolist()]


def hash_rows(table: Table, most_columns: int = _MOST_HASHED) -> Array:
    positions = evenly_spaced(len(table.names), _MOST_HASHED)[:most_columns]
    hashes = np.zeros(table.n_rows, np.uint64)
    for block, columns in column_blocks(table, positions):
        cells = np.array([_as_numbers(column) for column in columns], dtype=np.float64)
        cells[np.array([column.missing for column in columns])] = np.nan
        mixed = pd.util.hash_array(cells.ravel()).reshape(cells.shape)
        hashes += np.uint64(1_000_003) ** block.astype(np.uint64) @ mixed
    return hashes


def _as_numbers(column: Column) -> Array | list[int]:
    if column.kind == "level":
        return [zlib.crc32(str(key).encode(errors="replace")) for key in column.keys]
    return column.keys if column.kind == "number" else column.floats()


def count_in(ordered: Array, probes: Array) -> Array:
    return np.searchsorted(ordered, probes, "right") - np.searchsorted(ordered, probes)
