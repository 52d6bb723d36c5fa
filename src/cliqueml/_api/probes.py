"""Try an engine on made-up rows, so that later requests need no check of their own.

The rows mix the grids' values at random. Some then get what the reference may lack: gaps, unseen
levels, and numbers beyond its range. The same rows can be made again where the reference is not.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._data.frames import storage_of
from cliqueml._data.request_cells import as_cells
from cliqueml._data.requests import Schema
from cliqueml._data.table import Table
from cliqueml._grids.grids import Grid
from cliqueml._messages import Mismatch, Unsupported
from cliqueml._models.held_out import HeldOut
from cliqueml._sweep.sweeper import Sweeper
from cliqueml._typing import Array

_ROWS = 256
#: The share of the cells that get an odd value, besides one in each row.
_ODD_SHARE = 0.2
#: Up to this many columns, those in which the model refuses a kind of value are found one by one.
_MOST_TRIED_COLUMNS = 200
_UNSEEN = "an unseen level"


def probe_rows(table: Table, grids: Sequence[Grid], n_rows: int = _ROWS) -> Table:
    """Fill rows like the table's at random, from grids that cover all its columns."""
    return rows_at(table, grids, probe_slots(table, grids, n_rows))


def probe_slots(table: Table, grids: Sequence[Grid], n_rows: int) -> Array:
    """Draw ``(grids, rows)`` slots. For a sparse table they follow the weights, so its rows stay sparse."""
    rng = np.random.default_rng(0)
    chances = [grid.weights if table.library == "sparse" else None for grid in grids]
    return np.array(
        [rng.choice(len(g.weights), n_rows, p=p) for g, p in zip(grids, chances, strict=True)]
    )


def rows_at(table: Table, grids: Sequence[Grid], slots: Array) -> Table:
    swaps: dict[int, Any] = {}
    for grid, own in zip(grids, slots.astype(np.intp), strict=True):
        swaps |= grid.swaps(own)
    return table.take(np.zeros(slots.shape[1], np.intp), swaps)


def _gaps(series: pd.Series, column: Column) -> list[Any]:
    return [None]


def _infinities(series: pd.Series, column: Column) -> list[Any]:
    return [np.inf, -np.inf] if column.kind == "number" else []


def _beyond(series: pd.Series, column: Column) -> list[Any]:
    known = column.floats() if column.kind == "number" else np.empty(0)
    if not len(known := known[np.isfinite(known)]):
        return []
    step = np.ceil(np.ptp(known)) + 1
    return [
        0,
        *(known.min() - step * np.array([1, 100])),
        *(known.max() + step * np.array([1, 100])),
    ]


def _new_levels(series: pd.Series, column: Column) -> list[Any]:
    levels = column.keys[~column.missing]
    if column.kind != "level" or not len(levels):
        return []
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.categories.dtype.kind in "iuf":
        return [series.cat.categories.max() + 1]
    return [_UNSEEN] if isinstance(levels[0], str) else []


@dataclass(frozen=True)
class Doubts:
    """The columns in which an odd value could not be tried, because the model refused it.

    An engine may answer where the model would not, so a request that has one is checked.
    `levels` gives the number of categories that a column is known to have.
    """

    gaps: Sequence[int] = ()
    infinities: Sequence[int] = ()
    levels: Sequence[tuple[int, int]] = ()

    def arise_in(self, table: Table) -> bool:
        if not table.named and table.native.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                if np.isfinite(table.native.sum()):
                    return False
        return (
            any(table.column(j).missing.any() for j in self.gaps)
            or any(np.isinf(table.column(j).keys).any() for j in self.infinities)
            or any(table.n_categories(j) > known for j, known in self.levels)
        )


@dataclass(frozen=True)
class Trial:
    """Tries a ready `sweeper` on the probes, which `held_out` holds."""

    sweeper: Sweeper
    held_out: HeldOut
    schema: Schema

    def run(self) -> Doubts:
        """Raise `Unsupported` unless the engine agrees with the model."""
        probes = self.held_out.table
        if self.sweeper.calls_model:
            self._sweep(probes.take(np.arange(1)))
            return Doubts()
        self._sweep(probes)
        self._compile_the_rest(self.held_out.of_table(probes.take(np.arange(1))))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The caller never passed these values.
            self._try_odd(_beyond)
            refused = self._try_odd(_new_levels)
            levels = [(j, probes.n_categories(j)) for j in refused if probes.n_categories(j)]
            return Doubts(self._try_odd(_gaps), self._try_odd(_infinities), levels)

    def _compile_the_rest(self, row: HeldOut) -> None:
        """A request may have its changes summed or listed, whichever the checked sweep did."""
        self.sweeper.sweep_once(row, ["effects"], check=False)
        with row.predictor.running():
            for outputs in self.sweeper.prepared[0].engine.evaluate(self.sweeper.block(row)):
                list(outputs.changes)

    def _sweep(self, table: Table) -> None:
        self.sweeper.sweep_once(self.held_out.of_table(table))

    def _try_odd(self, odd_values: Callable[[pd.Series, Column], list[Any]]) -> list[int]:
        """Check the engine on one kind of odd value, and give the columns where that failed."""
        probes = self.held_out.table
        found = [odd_values(probes.series(j), probes.column(j)) for j in range(len(probes.names))]
        odd = {j: values for j, values in enumerate(found) if values}
        taken = odd
        if odd and not self._model_takes(odd):
            few = odd if len(odd) <= _MOST_TRIED_COLUMNS else {}
            taken = {j: values for j, values in few.items() if self._model_takes({j: values})}
        try:
            if taken:
                self._sweep(self._with_odd(taken, _ROWS // 2))
        except Mismatch:
            raise
        except (Unsupported, ValueError):
            return list(odd)
        return [j for j in odd if j not in taken]

    def _model_takes(self, odd: dict[int, list[Any]]) -> bool:
        predictor = self.held_out.predictor
        rows = np.arange(max(8, min(len(odd), _ROWS // 2)))
        try:
            table = self._with_odd(odd, len(rows))
            with predictor.running():
                predictor.respond(
                    lambda: table.batch(rows, {}), rows, self.sweeper.question.scale, False
                )
        except Exception:  # A model may refuse in any way.
            return False
        return True

    def _with_odd(self, odd: dict[int, list[Any]], n_rows: int) -> Table:
        """Build the rows as those of a request are built."""
        probes = self.held_out.table.take(np.arange(n_rows))
        rng = np.random.default_rng(0)
        columns = [storage_of(probes.series(j)) for j in range(len(probes.names))]
        for k, (j, values) in enumerate(odd.items()):
            cells = as_cells(probes.series(j))
            is_odd = (rng.random(n_rows) < _ODD_SHARE) | (np.arange(n_rows) % len(odd) == k)
            cells[is_odd] = np.resize(np.array(values, dtype=object), is_odd.sum())
            columns[j] = self.schema.types[j].cast(cells)
        return probes.of_columns(columns)
