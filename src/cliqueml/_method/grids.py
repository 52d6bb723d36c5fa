"""The values ``g[j, m]`` that replace each feature, and their weights ``w[j, m]``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_numbers, column_from_series
from cliqueml._data.features import Feature
from cliqueml._data.inputs import cast_like
from cliqueml._data.table import Swaps, Table
from cliqueml._messages import check_choice, show
from cliqueml._method.donors import distinct_rows, spread_rows
from cliqueml._typing import Array

GRIDS = ("quantile", "interpolated", "midpoint", "uniform", "all", "permutation")
MAX_N_GRID = 10_000

#: Grids of new values: (sorted finite values, M) -> M points.
_COMPUTED: dict[str, Callable[[Array, int], Array]] = {
    "interpolated": lambda x, m: np.quantile(x, np.linspace(0, 1, m)),
    "uniform": lambda x, m: np.linspace(x[0], x[-1], m),
}


@dataclass(frozen=True)
class Grid:
    """The distinct replacement values of one feature, called slots.

    `values` and `keys` have one entry per column of the feature: the slots in the table's own
    column type, and in comparable form. `slot_of_row` is set for the permutation grid alone,
    and gives the slot that each reference row holds.
    """

    feature: Feature
    values: tuple[Any, ...]
    keys: tuple[Column, ...]
    weights: Array
    slot_of_row: Array | None = None

    def swaps(self, slots: Array) -> Swaps:
        return {j: (v, slots) for j, v in zip(self.feature.columns, self.values, strict=True)}


def build_grids(
    reference: Table, features: Sequence[Feature], grid: Any, n_grid: int
) -> list[Grid]:
    """Build every feature's grid from the reference rows."""
    given: dict[Any, Any] = {}
    if isinstance(grid, Mapping):
        given, grid = _resolve_mapping(grid, reference, features), "quantile"
    check_choice("grid", grid, GRIDS, "a mapping from features to values")
    return [
        _given_grid(reference, feature, given[feature.name])
        if feature.name in given
        else _named_grid(reference, feature, grid, n_grid)
        for feature in features
    ]


def draw_donors(rows: range, n_reference: int, n_grid: int, seed: int) -> Array:
    """Draw CLIP's permutations: each row takes the values of `n_grid` reference rows.

    Every feature uses the same donors, so the result does not depend on the column order. Each
    round of `n_reference` rows has its own seed, so any range of rows can be drawn on its own.
    """
    ordered = np.arange(n_reference, dtype=np.min_scalar_type(n_reference))
    parts = []
    for start in range(rows.start - rows.start % n_reference, rows.stop, n_reference):
        rng, wanted = (
            np.random.default_rng([seed, start]),
            slice(max(0, rows.start - start), rows.stop - start),
        )
        parts.append(
            np.column_stack([rng.permutation(ordered)[wanted].copy() for _ in range(n_grid)])
        )
    return np.concatenate(parts)


def _named_grid(table: Table, feature: Feature, name: str, n_grid: int) -> Grid:
    columns = [table.column(j) for j in feature.columns]
    slot_of_row = None
    if name in ("all", "permutation"):
        rows, codes, counts = distinct_rows(columns)
        weights = counts / table.n_rows
        slot_of_row = codes.astype(np.int32) if name == "permutation" else None
    elif len(columns) > 1 or columns[0].kind == "level" or columns[0].missing.all():
        rows, weights = spread_rows(columns, n_grid)
    elif name in _COMPUTED:
        return _computed_grid(table, feature, columns[0], _COMPUTED[name], n_grid)
    else:
        return _quantile_grid(table, feature, columns[0], n_grid, midpoint=name == "midpoint")
    values = tuple(table.gather(j, rows) for j in feature.columns)
    return Grid(feature, values, tuple(c.take(rows) for c in columns), weights, slot_of_row)


@cache
def _ranks(n: int, n_grid: int, midpoint: bool) -> Array:
    """Give the sorted positions that ``np.quantile(..., method="nearest")`` picks."""
    shares = (np.arange(n_grid) + 0.5) / n_grid if midpoint else np.linspace(0, 1, n_grid)
    return np.around((n - 1) * shares).astype(np.intp)


def _quantile_grid(
    table: Table, feature: Feature, column: Column, n_grid: int, *, midpoint: bool
) -> Grid:
    (j,) = feature.columns
    n_missing = np.count_nonzero(column.missing)
    ranks = _ranks(table.n_rows - int(n_missing), n_grid, midpoint)
    if not n_missing and table.holds_plain_numbers(j):  # Sorting is faster than finding rows.
        points = np.sort(column.keys)[ranks]
        first, weights = _merge(points)
        values = points[first]
        return Grid(feature, (values,), (column_from_numbers(values),), weights)
    present = np.flatnonzero(~column.missing)
    rows = present[np.argsort(column.keys[present])[ranks]]
    first, weights = _merge(column.keys[rows])
    rows = rows[first]
    if n_missing:
        share = n_missing / table.n_rows
        rows = np.append(rows, np.argmax(column.missing))
        weights = np.append(weights * (1 - share), share)
    return Grid(feature, (table.gather(j, rows),), (column.take(rows),), weights)


def _merge(points: Array) -> tuple[Array, Array]:
    """Find the first of each run of equal sorted points, and the run's summed weight."""
    edge = np.ones(len(points) + 1, dtype=bool)
    edge[1:-1] = points[1:] != points[:-1]
    starts = edge.nonzero()[0]
    return starts[:-1], (starts[1:] - starts[:-1]) / len(points)


def _computed_grid(
    table: Table, feature: Feature, column: Column, rule: Callable[[Array, int], Array], n_grid: int
) -> Grid:
    """Place points between the finite values. Gaps and infinities keep their own share."""
    series = table.series(feature.columns[0])
    finite = ~column.missing & np.isfinite(column.keys)
    known = np.sort(column.keys[finite])
    if not len(known) or known[0] == known[-1]:
        return _quantile_grid(table, feature, column, n_grid, midpoint=False)
    if column.kind == "date":
        steps = rule((known - known[0]).astype(np.float64), n_grid)
        points = known[0] + np.round(steps).astype(np.int64)
    else:
        points = rule(known.astype(np.float64), n_grid)
    first, weights = _merge(points)
    new = _like_column(points[first], series)
    weights = weights * len(known) / table.n_rows
    if not finite.all():
        others = np.flatnonzero(~finite)
        rows, _, counts = distinct_rows([column.take(others)])
        new = pd.concat([new, series.iloc[others[rows]].astype(new.dtype)], ignore_index=True)
        weights = np.append(weights, counts / table.n_rows)
    return _grid_of(table, feature, [new], weights)


def _like_column(points: Array, series: pd.Series) -> pd.Series:
    """Hold computed points in the column's dtype, or in floats if it has integers."""
    new: pd.Series = pd.Series(points)
    dtype = series.dtype
    if dtype.kind in "iu":
        return new if isinstance(dtype, np.dtype) else new.astype("Float64")
    if points.dtype.kind == "M":
        if isinstance(dtype, pd.PeriodDtype):
            return pd.Series(new.dt.to_period(series.dt.freq))
        example = series.dropna().iloc[0]
        if not hasattr(example, "hour"):
            return pd.Series(new.dt.date, dtype=dtype)
        if example.tzinfo is not None:
            new = new.dt.tz_localize("UTC").dt.tz_convert(example.tzinfo)
    return new.astype(dtype)


def _resolve_mapping(
    grid: Mapping[Any, Any], table: Table, features: Sequence[Feature]
) -> dict[Any, Any]:
    names = {feature.name for feature in features}
    given = {}
    for label, values in grid.items():
        name = label if label in names else table.names[table.position(label, "grid")]
        if name not in names:
            raise ValueError(
                f"grid gives values for {show(label)}, which is not among features. "
                "Add it there, or remove it from grid."
            )
        given[name] = values
    return given


def _given_grid(table: Table, feature: Feature, values: Any) -> Grid:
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
        return _grid_of(table, feature, [c.iloc[rows] for c in columns], counts / len(items))
    except (TypeError, ValueError, KeyError) as error:
        raise ValueError(
            f"grid[{show(feature.name)}] does not fit the feature: {error}. Got {show(values)}."
        ) from error


def _grid_of(table: Table, feature: Feature, columns: list[pd.Series], weights: Array) -> Grid:
    values = tuple(table.convert(j, c) for j, c in zip(feature.columns, columns, strict=True))
    return Grid(
        feature, values, tuple(column_from_series(c, feature.name) for c in columns), weights
    )
