"""The values ``g[j, m]`` that replace each feature, and their weights ``w[j, m]``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_numbers, column_from_series
from cliqueml._data.features import Feature
from cliqueml._data.inputs import cast_like
from cliqueml._data.table import Swaps, Table, evenly_spaced
from cliqueml._grids import points
from cliqueml._grids.representatives import distinct_rows, spread_rows, weighted_rows
from cliqueml._grids.tied import tied_points
from cliqueml._messages import show
from cliqueml._typing import Array

_SORTED_CELLS = 2**19
_MOST_TIED_ROWS = 3000


@dataclass(frozen=True)
class Grid:
    """The distinct replacement values of one feature, called slots.

    `values` and `keys` have one entry per column of the feature: the slots in the table's own
    column type, and in comparable form. `weights` is ``(slots,)``, and sums to 1.
    """

    feature: Feature
    values: tuple[Any, ...]
    keys: tuple[Column, ...]
    weights: Array
    #: If only some of the values are slots, their positions.
    kept: Array | None = None
    #: Whether the caller listed the values.
    is_given: bool = False
    #: Of tied columns: the slots at the quartiles of the leading one, if it has some made for that.
    quartiles: Sequence[int] = ()

    def swaps(self, slots: Array) -> Swaps:
        slots = slots if self.kept is None else self.kept[slots]
        return {j: (v, slots) for j, v in zip(self.feature.columns, self.values, strict=True)}

    def as_series(self, table: Table) -> list[pd.Series]:
        """Give the slots of each of the feature's columns, as pandas would hold them."""
        slots = np.arange(len(self.weights))
        rows = table.take(np.zeros_like(slots), self.swaps(slots))
        return [rows.series(j) for j in self.feature.columns]


def weighted_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    if feature.is_tied:
        return _tied_grid(table, feature, n_grid)
    return _ranked_grid(table, feature, n_grid, points.weighted, weighted_rows)


def quantile_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    return _ranked_grid(table, feature, n_grid, points.quantiles, spread_rows)


def midpoint_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    return _ranked_grid(table, feature, n_grid, points.midpoints, spread_rows)


def interpolated_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    return _computed_grid(table, feature, n_grid, np.quantile)


def uniform_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    return _computed_grid(table, feature, n_grid, lambda x, at: np.linspace(x[0], x[-1], len(at)))


def observed_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    columns = [table.column(j) for j in feature.columns]
    rows, _, counts = distinct_rows(columns)
    return _grid_of_rows(table, feature, columns, rows, counts / table.n_rows)


def thinned(values: Column, weights: Array, most: int) -> Array:
    """Mark the commonest levels, or about `most` numbers at even steps of rank, with both ends."""
    if values.kind == "level":
        return np.asarray(np.argsort(np.argsort(-weights, kind="stable")) < most)
    bands = np.cumsum(weights) * most // 1
    is_last = np.append(values.missing[1:], True)
    return np.asarray((np.diff(bands, prepend=-1) > 0) | is_last)


def _tied_grid(table: Table, feature: Feature, n_grid: int) -> Grid:
    rows = evenly_spaced(table.n_rows, _MOST_TIED_ROWS)
    columns = [table.column(j).take(rows) for j in feature.columns]
    triples, weights, n_ends = tied_points(columns, n_grid)
    values = []
    for j, column in zip(feature.columns, columns, strict=True):
        own = table.series(j).iloc[rows[triples[0]]].reset_index(drop=True)
        if column.kind != "level":
            a, b, c = column.keys[triples]
            is_finite = np.isfinite(column.floats()[triples[0]])
            with np.errstate(invalid="ignore"):
                own = own.mask(is_finite, like_column(a + (b - c), own)) if is_finite.any() else own
        values.append(own)
    first, codes, _ = distinct_rows([column_from_series(one, feature.name) for one in values])
    grid = grid_of(table, feature, [one.iloc[first] for one in values], np.bincount(codes, weights))
    return replace(grid, quartiles=codes[:n_ends].tolist())


def _has_order(columns: list[Column]) -> bool:
    return len(columns) == 1 and columns[0].kind != "level" and not columns[0].missing.all()


def _grid_of_rows(
    table: Table, feature: Feature, columns: list[Column], rows: Array, weights: Array
) -> Grid:
    values = tuple(table.gather(j, rows) for j in feature.columns)
    return Grid(feature, values, tuple(column.take(rows) for column in columns), weights)


def _ranked_grid(
    table: Table,
    feature: Feature,
    n_grid: int,
    rule: points.PointRule,
    choose_rows: Callable[[Sequence[Column], int], tuple[Array, Array]],
) -> Grid:
    """Pick observed values: by the `rule` if they have an order, and otherwise by `choose_rows`."""
    if found := ranked_grids(table, [feature], n_grid, rule):
        return found[feature]
    columns = [table.column(j) for j in feature.columns]
    if not _has_order(columns):
        return _grid_of_rows(table, feature, columns, *choose_rows(columns, n_grid))
    column = columns[0]
    present = np.flatnonzero(~column.missing)
    order = present[np.argsort(column.keys[present])]
    keys = column.keys[order]
    numbers = keys.astype(np.int64) if column.kind == "date" else keys
    (ranks,), (counts,) = rule(numbers[None], np.array([[len(order)]]), n_grid)
    first, weights = _merge(keys[ranks], counts)
    rows = order[ranks[first]]
    if n_missing := table.n_rows - len(order):
        share = n_missing / table.n_rows
        rows = np.append(rows, np.argmax(column.missing))
        weights = np.append(weights * (1 - share), share)
    return _grid_of_rows(table, feature, columns, rows, weights)


def ranked_grids(
    table: Table,
    features: Sequence[Feature],
    n_grid: int,
    rule: points.PointRule,
    run: Callable[..., Any] = starmap,
) -> dict[Feature, Grid]:
    """Do as `_ranked_grid` for those features that are plain numbers, a block of columns at a time."""
    plain = [f for f in features if len(f.columns) == 1 and table.holds_plain_numbers(f.columns[0])]
    width = max(8, _SORTED_CELLS // (table.n_rows + n_grid))  # Eight share a cache line.
    blocks = [(table, plain[k : k + width], n_grid, rule) for k in range(0, len(plain), width)]
    built = (run if len(blocks) > 1 else starmap)(_ranked_block, blocks)
    return {grid.feature: grid for block in built for grid in block if not grid.keys[0].missing[0]}


def _ranked_block(
    table: Table, features: list[Feature], n_grid: int, rule: points.PointRule
) -> list[Grid]:
    """Each ``(columns, n_grid + 1)`` array has a last point for the missing values."""
    grids = []
    for places, block in table.numbers([feature.columns[0] for feature in features]):
        block.sort()
        has_missing = np.isnan(block[:, -1])
        n_missing = np.zeros((len(block), 1), np.intp)
        n_missing[has_missing] = np.isnan(block[has_missing]).sum(axis=1, keepdims=True)
        ranks = np.full((len(block), n_grid + 1), -1)
        counts = np.zeros(ranks.shape)
        ranks[:, :-1], counts[:, :-1] = rule(block, np.maximum(table.n_rows - n_missing, 1), n_grid)
        values = np.take_along_axis(block, ranks, axis=1)
        is_slot = np.ones(values.shape, dtype=bool)
        is_slot[:, 1:-1] = values[:, 1:-1] != values[:, :-2]
        weights = np.zeros(values.shape)
        weights[is_slot] = np.add.reduceat(counts.ravel(), np.flatnonzero(is_slot))
        weights = weights / counts.sum(axis=1, keepdims=True) * (1 - n_missing / table.n_rows)
        weights[:, -1:] = n_missing / table.n_rows
        is_slot[:, -1] = has_missing
        for k, kept, line, weight in zip(places, is_slot, values, weights, strict=True):
            keys = column_from_numbers(line[kept])
            grids.append(Grid(features[k], (keys.keys,), (keys,), weight[kept]))
    return grids


def _merge(values: Array, counts: Array) -> tuple[Array, Array]:
    """Find the first of each run of equal sorted values, and the run's share of the `counts`."""
    first = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return first, np.add.reduceat(counts, first) / counts.sum()


def _computed_grid(
    table: Table, feature: Feature, n_grid: int, rule: Callable[[Array, Array], Array]
) -> Grid:
    """Place points at ``rule(sorted finite values, shares)``. Gaps and infinities keep their share."""
    columns = [table.column(j) for j in feature.columns]
    if not _has_order(columns):
        return quantile_grid(table, feature, n_grid)
    column = columns[0]
    series = table.series(feature.columns[0])
    finite = ~column.missing & np.isfinite(column.keys)
    known = np.sort(column.keys[finite])
    if not len(known) or known[0] == known[-1]:
        return quantile_grid(table, feature, n_grid)
    shares = np.linspace(0, 1, n_grid)
    if column.kind == "date":
        steps = rule((known - known[0]).astype(np.float64), shares)
        values = known[0] + np.round(steps).astype(np.int64)
    else:
        values = rule(known.astype(np.float64), shares)
    first, weights = _merge(values, np.ones(n_grid))
    new = like_column(values[first], series)
    weights = weights * len(known) / table.n_rows
    if not finite.all():
        others = np.flatnonzero(~finite)
        rows, _, counts = distinct_rows([column.take(others)])
        new = pd.concat([new, series.iloc[others[rows]].astype(new.dtype)], ignore_index=True)
        weights = np.append(weights, counts / table.n_rows)
    return grid_of(table, feature, [new], weights)


def like_column(values: Array, series: pd.Series) -> pd.Series:
    """Hold computed values in the column's dtype, or in floats if it has integers."""
    new: pd.Series = pd.Series(values)
    dtype = series.dtype
    if dtype.kind in "iu":
        return new if isinstance(dtype, np.dtype) else new.astype("Float64")
    if values.dtype.kind == "M":
        if isinstance(dtype, pd.PeriodDtype):
            return pd.Series(new.dt.to_period(series.dt.freq))
        example = series.dropna().iloc[0]
        if not hasattr(example, "hour"):
            return pd.Series(new.dt.date, dtype=dtype)
        if example.tzinfo is not None:
            new = new.dt.tz_localize("UTC").dt.tz_convert(example.tzinfo)
    return new.astype(dtype)


def given_grid(table: Table, feature: Feature, values: Any) -> Grid:
    width = len(feature.columns)
    try:
        if isinstance(values, pd.DataFrame):
            values = values[[table.names[j] for j in feature.columns]].to_numpy(dtype=object)
        if not pd.api.types.is_list_like(values) or not len(items := list(values)):
            raise ValueError("give a list of one or more values")
        parts = [items] if width == 1 else [list(part) for part in zip(*items, strict=True)]
        if len(parts) != width:
            raise ValueError(f"give one value for each of its {width} columns in every entry")
        columns = [
            cast_like(pd.Series(part), table.series(j))
            for j, part in zip(feature.columns, parts, strict=True)
        ]
        rows, _, counts = distinct_rows([column_from_series(c, feature.name) for c in columns])
        grid = grid_of(table, feature, [c.iloc[rows] for c in columns], counts / len(items))
        return replace(grid, is_given=True)
    except (TypeError, ValueError, KeyError) as error:
        raise ValueError(
            f"grid[{show(feature.name)}] does not fit the feature: {error}. Got {show(values)}."
        ) from error


def grid_of(table: Table, feature: Feature, columns: list[pd.Series], weights: Array) -> Grid:
    values = tuple(table.convert(j, c) for j, c in zip(feature.columns, columns, strict=True))
    keys = tuple(column_from_series(c, feature.name) for c in columns)
    return Grid(feature, values, keys, weights)
