"""The values that each feature may take, within the caller's limits, and what a change costs."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._data.request_cells import as_cells
from cliqueml._data.requests import Schema
from cliqueml._data.table import Table
from cliqueml._grids.grids import Grid, grid_of, thinned
from cliqueml._messages import listing, show, suggestion
from cliqueml._sweep.reference import Extent
from cliqueml._typing import Array

_MOST_VALUES = 100
#: The cost of a change of level, or from a gap, where a shift over the whole range costs 1.
_LEVEL_COST = 0.5
#: A number with fewer distinct values than this takes no others.
_CONTINUOUS = 13
_BETWEEN = 16
_ANY_DECIMALS = 300


def read_vary(vary: Any, grids: Sequence[Grid], columns: Sequence[Hashable]) -> dict[int, Any]:
    """Give the position and the limit of each feature that may change."""
    names = [grid.feature.name for grid in grids]
    if vary is None:
        return dict.fromkeys(range(len(names)))
    if not isinstance(vary, Mapping):
        is_one = pd.api.types.is_hashable(vary) and (vary in names or not np.iterable(vary))
        vary = dict.fromkeys([vary] if is_one or isinstance(vary, str) else vary)
    limits = {}
    for name, limit in vary.items():
        is_position = type(name) is int and not any(isinstance(one, int) for one in names)
        name = names[name] if is_position and 0 <= name < len(names) else name
        if name not in names:
            homes = [
                g.feature.name for g in grids if name in [columns[j] for j in g.feature.columns]
            ]
            fix = f"Name its group, {show(homes[0])}." if homes else suggestion(name, names)
            raise ValueError(f"vary names {show(name)}, which is not a feature. {fix}")
        is_list = pd.api.types.is_list_like(limit) and not isinstance(limit, tuple)
        limits[names.index(name)] = list(limit) if is_list else limit
    if not limits:
        raise ValueError("vary is empty, so nothing could change. Name a feature, or leave it out.")
    return limits


def _places(series: pd.Series) -> Array:
    """Put values in order as numbers, with NaN for a gap and for levels that have no order."""
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        return np.where(series.isna(), np.nan, series.cat.codes)
    if pd.api.types.infer_dtype(series) == "boolean":
        return as_cells(series).astype(np.float64)
    column = column_from_series(series, series.name)
    return np.full(len(series), np.nan) if column.kind == "level" else column.floats()


@dataclass(frozen=True, eq=False)
class Choices:
    """A feature's allowed `values`, as a Series for each of its columns.

    `known` holds the same of the whole grid `source`. `way` is 1 or -1 if it may only go up or down.
    Unless `decimals` is None, a value may also lie between two allowed ones, with that many.
    """

    source: Grid
    known: list[pd.Series]
    values: list[pd.Series]
    way: int = 0
    decimals: int | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return self.source.feature.columns

    @cached_property
    def changes(self) -> list[dict[int, Any]]:
        """Each allowed value, as a cell for each column's position."""
        lines = zip(*map(as_cells, self.values), strict=True)
        return [dict(zip(self.columns, cells, strict=True)) for cells in lines]

    @cached_property
    def places(self) -> list[Array]:
        return [_places(series) for series in self.values]

    @cached_property
    def _rulers(self) -> list[tuple[Array, Array]]:
        """For each column, the grid's places in order and their ranks, from 0 to 1."""
        rulers = []
        for places in map(_places, self.known):
            is_known = np.isfinite(places)
            distinct, codes = np.unique(places[is_known], return_inverse=True)
            weights = np.bincount(codes, self.source.weights[is_known])
            rulers.append((distinct, (np.cumsum(weights) - weights / 2) / (weights.sum() or 1)))
        return rulers

    def grid(self, example: Table) -> Grid:
        weights = np.full(len(self.changes), 1 / len(self.changes))
        return grid_of(example, self.source.feature, self.values, weights)

    def own_places(self, table: Table) -> Array:
        return _places(table.series(self.columns[0]))

    def shift(self, own: Array, new: Array, k: int = 0) -> Array:
        """Give the cost of moving between places in the feature's column `k`."""
        places, ranks = self._rulers[k]
        if not len(places):
            return np.full(np.broadcast_shapes(np.shape(own), np.shape(new)), _LEVEL_COST)
        shifts = np.abs(np.interp(new, places, ranks) - np.interp(own, places, ranks))
        return np.asarray(np.nan_to_num(shifts, nan=_LEVEL_COST))

    def costs(self, table: Table) -> Array:
        """Give the cost ``(rows, values)`` of each change, and infinity where it is none or is barred."""
        slots = np.arange(len(self.changes))[None]
        total = np.zeros((table.n_rows, slots.size))
        is_change = np.zeros(total.shape, dtype=bool)
        for k, j in enumerate(self.columns):
            differs = ~table.column(j).matches(column_from_series(self.values[k], j), slots)
            own = _places(table.series(j))[:, None]
            total += differs * self.shift(own, self.places[k], k) / len(self.columns)
            is_change |= differs & (self.way * (self.places[k] - own) > 0 if self.way else True)
        return np.where(is_change, total, np.inf)

    def rounded(self, x: Array) -> Array:
        """Write computed numbers as the column does: with its decimals, or as one of its few values."""
        if self.decimals is not None:
            return x if self.decimals == _ANY_DECIMALS else x.round(self.decimals)
        known = self._rulers[0][0]
        nearest = known[np.abs(np.nan_to_num(x)[:, None] - known).argmin(axis=1)]
        step = np.diff(known).max(initial=0)
        return np.where(np.abs(nearest - x) <= step / 2, nearest, np.nan)

    def allows(self, own: Array, new: Array) -> Array:
        """Say whether the column may go from its `own` cells to the `new` ones."""
        is_allowed = pd.Series(new, dtype=object).isin(as_cells(self.values[0])).to_numpy()
        dtype = self.known[0].dtype if self.source.keys[0].kind != "number" else np.float64
        start, end = (_places(pd.Series(one, dtype=object).astype(dtype)) for one in (own, new))
        if self.decimals is not None:
            is_allowed = (end >= self.places[0].min()) & (end <= self.places[0].max())
        return np.asarray(is_allowed & ~(self.way * (end - start) < 0))

    def on_the_way(self, own: float, slot: int) -> tuple[list[dict[int, Any]], Array]:
        """Give the changes that go less far than that to `slot`, nearest first, with their places."""
        places = self.places[0]
        end = places[slot]
        if len(self.columns) > 1 or np.isnan(end - own):
            return [], np.empty(0)
        side = np.sign(end - own)
        slots = np.flatnonzero((side * (places - own) > 0) & (side * (end - places) > 0))
        slots = slots[np.argsort(side * places[slots])]
        between = np.empty(0)
        if self.decimals is not None:
            last = places[slots[-1]] if len(slots) else np.clip(own, places.min(), places.max())
            decimals = min(self.decimals, 2 - int(np.floor(np.log10(abs(end - last) or 1))))
            between = np.unique(np.linspace(last, end, _BETWEEN).round(decimals))[:: int(side)]
            between = between[(side * (between - last) > 0) & (side * (end - between) > 0)]
            rounder = round(end + side * 10.0**-decimals / 2, decimals)  # It reads better.
            if self.decimals == _ANY_DECIMALS and places.min() <= rounder <= places.max():
                between = np.append(between, rounder)
        changes = [self.changes[k] for k in slots] + [
            {self.columns[0]: x} for x in between.tolist()
        ]
        return changes, np.concatenate([places[slots], between])


def all_choices(
    grids: Sequence[Grid], limits: dict[int, Any], schema: Schema, extents: Sequence[Extent]
) -> list[Choices]:
    known = defaultdict(lambda: Extent(None, has_gaps=False), enumerate(extents))
    found = [
        _choices(grids[f], limit, schema, known[grids[f].feature.columns[0]])
        for f, limit in limits.items()
    ]
    if not any(one.changes for one in found):
        raise ValueError("The grids in vary hold only gaps, or values unlike the reference's.")
    return [one for one in found if one.changes]


def _choices(grid: Grid, limit: Any, schema: Schema, extent: Extent) -> Choices:
    """Take the values that the reference could hold, and then those within the `limit`."""
    known = grid.as_series(schema.example)
    is_usable = ~np.any([series.isna() for series in known], axis=0)
    if len(grid.weights) > _MOST_VALUES:
        is_usable &= thinned(grid.keys[0], grid.weights, _MOST_VALUES)
    values = [series[is_usable].reset_index(drop=True) for series in known]
    found = Choices(grid, known, values)
    if len(known) == 1 and grid.keys[0].kind != "level":
        found = _within(found, extent)
    elif len(known) == 1 and not grid.is_given and len(extent.levels) <= _MOST_VALUES:
        found = _with_every_level(found, schema, extent)
    try:
        if isinstance(limit, list):
            return _listed(found, limit, schema, extent)
        return found if limit is None else _ordered(found, limit, schema, extent)
    except (TypeError, ValueError) as error:
        raise ValueError(f"vary[{show(grid.feature.name)}] is {show(limit)}. {error}") from None


def _with_every_level(choices: Choices, schema: Schema, extent: Extent) -> Choices:
    (values,) = choices.values
    others = sorted(extent.levels - set(values), key=str)
    if not others:
        return choices
    return replace(choices, values=[_cast(schema, choices.columns[0], [*values, *others])])


def _within(choices: Choices, extent: Extent) -> Choices:
    """Keep a column's range and, if it has only whole numbers, those."""
    (values,) = choices.values
    is_number = choices.source.keys[0].kind == "number"
    is_given = choices.source.is_given
    if is_number and extent.is_whole:
        if is_given:
            values = values[np.isclose(_places(values), _places(values.round()), rtol=0, atol=1e-9)]
        values = values.round().drop_duplicates()
    places = _places(values)
    values = values[np.isfinite(places) & ~(places < extent.low) & ~(places > extent.high)]
    decimals = None
    if is_number and not is_given and max(len(values), extent.n_distinct) >= _CONTINUOUS:
        places = _places(values)
        exact = (d for d in range(9) if np.allclose(places.round(d), places, rtol=2e-7, atol=0))
        decimals = next(exact, _ANY_DECIMALS)
    return replace(choices, values=[values.reset_index(drop=True)], decimals=decimals)


def _cast(schema: Schema, j: int, cells: Any) -> pd.Series:
    values = schema.types[j].cast(as_cells(list(cells)))
    return pd.Series(values, dtype=values.dtype)


def _listed(choices: Choices, limit: list[Any], schema: Schema, extent: Extent) -> Choices:
    if len(choices.columns) > 1:
        raise ValueError("A group takes only values that were seen together, so give it None.")
    (j,) = choices.columns
    values = _cast(schema, j, limit).drop_duplicates().reset_index(drop=True) if limit else None
    if values is None or values.isna().any():
        raise ValueError("List one or more values, and no gap.")
    if extent.levels and (unknown := [one for one in values if one not in extent.levels]):
        fix = suggestion(unknown[0], sorted(extent.levels, key=str))
        raise ValueError(f"The reference has no level {listing(unknown)}. {fix}")
    places = _places(values)
    if (places < extent.low).any() or (places > extent.high).any():
        span = "within a narrower range" if choices.source.is_given else _span(choices)
        raise ValueError(f"The reference holds only values {span}.")
    if extent.is_whole and choices.source.keys[0].kind == "number" and (places % 1).any():
        raise ValueError("The reference holds only whole numbers there.")
    return replace(choices, values=[values], decimals=None)


def _ordered(choices: Choices, limit: Any, schema: Schema, extent: Extent) -> Choices:
    is_way = isinstance(limit, str) and limit in ("up", "down")
    if not is_way and not (isinstance(limit, tuple) and len(limit) == 2):
        raise ValueError("Give None, 'up', 'down', (low, high) or a list of values.")
    (j, *others) = choices.columns
    places = choices.places[0]
    if others or np.isnan(places).any():
        raise ValueError(
            "This feature has no order. Give None or, for a category, a list of levels."
        )
    if is_way:
        return replace(choices, way=1 if limit == "up" else -1)
    ends = _cast(schema, j, limit)
    if extent.levels and not ends.dropna().isin(extent.levels).all():
        raise ValueError(f"Its levels are {listing(extent.levels)}.")
    low, high = np.nan_to_num(_places(ends), nan=0) + np.where(ends.isna(), [-np.inf, np.inf], 0)
    cells = as_cells(ends)
    if extent.is_whole and choices.source.keys[0].kind == "number":
        cells = np.array([np.ceil(low), np.floor(high)], dtype=object)
        low, high = cells
    inside = [
        cell for cell, end in zip(cells, (low, high), strict=True) if extent.low < end < extent.high
    ]
    kept = [
        *choices.values[0][(places >= low) & (places <= high)],
        *([] if choices.source.is_given else inside),
    ]
    if low > high or not kept:
        source = "its grid" if choices.source.is_given else "the reference"
        raise ValueError(f"No value lies within it: {source} has values {_span(choices)}.")
    values = _cast(schema, j, kept).drop_duplicates().sort_values(ignore_index=True)
    return replace(choices, values=[values])


def _span(choices: Choices) -> str:
    known = choices.known[0].dropna()
    return f"from about {known.min()} to {known.max()}"
