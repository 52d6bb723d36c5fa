"""The direction of each of a result's features and pairs, and what setting a feature would do."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import value_text
from cliqueml._answers.summary.means import rounding_of
from cliqueml._data.column import Column
from cliqueml._data.table import random_sample
from cliqueml._grids.grids import like_column
from cliqueml._result.mean_curves import cells_of
from cliqueml._result.result import Result
from cliqueml._stats.directions import (
    Direction,
    Kind,
    Trend,
    agree,
    along_effects,
    along_values,
    is_telling,
)
from cliqueml._stats.rules import round_between
from cliqueml._stats.significance import mean_test
from cliqueml._typing import Array

_MOST_ROWS = 20_000
#: A feature earns a direction by helping the model at this level, with the variance doubled.
_ALPHA = 0.05
#: In a selection of fewer rows, it does so by this share of the largest effect.
_FEWEST_TESTED = 30
_LEAST_SIZE = 0.1
#: A level of fewer rows is not named, unless all are so rare.
_FEWEST_IN_LEVEL = 3
#: One with a smaller share of the rows is named only if the common ones hardly differ.
_COMMON = 0.02
#: A group's other columns scatter its curve, so that is averaged in fewer bands.
_BANDS_OF_GROUP = 4
_CUTS = np.linspace(0.2, 0.8, 7)
#: The share of the effects' variance that the four corners must explain, for a direction.
_LEAST_SHARE = 0.3
_NONE = Direction("none")
_MIXED = Direction("mixed")


def by_output(result: Result, f: int, rows: Array) -> dict[int, Direction]:
    """Give a feature's direction for each output that these rows follow, with common and strong ones first."""
    rows = rows[result.design.weights[rows] > 0]
    followed = result.followed[rows]
    found = {int(k): _direction(result, f, rows[followed == k]) for k in np.unique(followed)}
    sizes = np.bincount(followed, np.abs(result.matrix("effects")[rows, f]))
    return {k: found[k] for k in sorted(found, key=lambda k: -sizes[k])}


def direction_table(result: Result, rows: Array) -> pd.DataFrame:
    """Give every feature's direction and what-if, as `Explanation.summary` shows them."""
    rows = rows[result.design.weights[rows] > 0]
    lines = [(None, np.nan, np.nan, np.nan)] * len(result.names)
    if result.effects is not None and len(rows):
        found = [_direction(result, f, rows) for f in range(len(result.names))]
        found = [Direction(one.kind) if result.are_pairs else one for one in found]
        lines = [(one.label, one.start, one.end, one.change) for one in found]
    columns = ["direction", "from_value", "to_value", "change"]
    return pd.DataFrame(lines, result.names, columns, object).astype({"change": float})


def sampled(result: Result, rows: Array) -> Array:
    return random_sample(rows[result.design.weights[rows] > 0], _MOST_ROWS)


def trend_of(result: Result, f: int, rows: Array) -> Trend:
    """Give the model's mean curve over the whole run if there is one, else these rows' mean effects."""
    curves = result.curves
    if curves is None:
        rows = sampled(result, rows)
        column = result.deviation(f, rows) or result.first_column(f, rows)
        effects = result.matrix("effects")[rows, f]
        return Trend.of_effects(effects, column, result.design.weights[rows])
    line = result.followed[rows[0]] if result.run.output is None else 0
    heights = curves.heights[curves.slots[f], line]
    weights = curves.weights[curves.slots[f]]
    return Trend(curves.values[f], heights - np.average(heights, weights=weights), weights)


def row_counts(result: Result, f: int, trend: Trend, n_rows: int) -> Array:
    """Give the rows behind each value. A grid that leaves levels out overstates its rare ones."""
    if len(result.columns[result.names[f]]) > 1:
        codes = trend.values.codes()  # Several slots may share the first column's value.
        return np.asarray(np.round(np.bincount(codes, trend.weights)[codes] * n_rows))
    if trend.values.kind == "level" and result.curves:
        own = Counter(cells_of(result.first_column(f, result.scored)))
        levels = cells_of(trend.values)
        if not own.keys() <= {*levels, None}:
            return np.array([own[level] for level in levels])
    return np.asarray(np.round(trend.weights * n_rows))


def own_curve(result: Result, f: int) -> Trend | None:
    """Give the mean curve of a number or date, if it is that of these rows and of one output."""
    is_single = len(result.columns[result.names[f]]) == 1
    if not (result.curves and result.curves.exact and is_single):
        return None
    if result.curves.values[f].kind == "level" or result.run.output is None:
        return None
    return trend_of(result, f, result.weighted_rows)


def _direction(result: Result, f: int, rows: Array) -> Direction:
    """The `rows` all have weight. Classes are never pooled: together they are mixed."""
    if result.are_pairs:
        found = _pair_direction(result, f, sampled(result, rows))
    elif len(result.columns[result.names[f]]) == 1 or _has_what_if(result, f):
        found = _FeatureInRows(result, f, rows).direction()
    else:
        found = _MIXED
    if not _has_earned_one(result, f, rows):
        return Direction("none", found.change, found.start, found.end)
    if np.ptp(result.followed[rows]):
        return Direction("mixed", found.change, found.start, found.end)
    return found


def _has_what_if(result: Result, f: int) -> bool:
    return result.curves is not None and result.curves.is_kept[result.curves.slots[f]].sum() > 1


def _has_earned_one(result: Result, f: int, rows: Array) -> bool:
    effects = result.matrix("effects")
    if not effects[rows, f].any():
        return False
    if result.are_pairs or not result.run.labelled:
        return True
    design = result.design.take(rows)
    is_selection = result.run.selected_from is not None or len(rows) < len(result.weighted_rows)
    if design.n_units() < (_FEWEST_TESTED if is_selection else 2):
        sizes = design.weights @ np.abs(effects[rows])
        return bool(sizes[f] >= _LEAST_SIZE * sizes.max())
    tested = result.values if result.adjusted is None else result.adjusted
    mean, p_value = mean_test(tested[rows, f, None], design, 2.0)
    return bool(p_value[0] < _ALPHA and mean[0] > rounding_of(result))


@dataclass(frozen=True)
class _FeatureInRows:
    """One feature, in some rows. A *place* is a position among the values of its `trend`.

    A group's trend runs along its first column.
    """

    result: Result
    f: int
    rows: Array

    @property
    def columns(self) -> list[Hashable]:
        return self.result.columns[self.result.names[self.f]]

    @cached_property
    def size(self) -> float:
        """The mean absolute effect."""
        return float(self.weights @ np.abs(self.effects))

    @cached_property
    def trend(self) -> Trend:
        trend = trend_of(self.result, self.f, self.rows)
        return trend if len(self.columns) == 1 else replace(trend, n_bands=_BANDS_OF_GROUP)

    @cached_property
    def weights(self) -> Array:
        weights = self.result.design.weights[self.rows]
        return np.asarray(weights / weights.sum())

    @cached_property
    def effects(self) -> Array:
        return np.asarray(self.result.matrix("effects")[self.rows, self.f])

    @cached_property
    def outputs(self) -> dict[int, Array]:
        """The rows' outputs at each kept place, less those at the first."""
        curves = self.result.curves
        if curves is None or self.result.changes is None:
            return {}
        places = np.flatnonzero(curves.is_kept[curves.slots[self.f]]).tolist()
        changes = self.result.changes[self.rows, curves.steps[self.f]]
        return dict(zip(places, [np.zeros(len(self.rows)), *changes.T], strict=True))

    @cached_property
    def has_own_trend(self) -> bool:
        """Whether the trend is the mean over just these rows."""
        result = self.result
        if result.curves is None:
            return True
        is_whole = result.curves.exact and len(self.rows) == len(result.weighted_rows)
        return is_whole and result.run.output is not None

    @cached_property
    def heights(self) -> dict[int, Any]:
        """The mean output at each place where it is known, and a group's other columns are typical."""
        if self.has_own_trend and len(self.columns) == 1:
            return dict(enumerate(self.trend.heights))
        return {place: self.weights @ outputs for place, outputs in self.outputs.items()}

    def direction(self) -> Direction:
        if self.trend.values.kind == "level" or not len(self.trend.order):
            return self._between_levels()
        missing = self.trend.values.missing
        kept = [place for place in self.outputs if not missing[place]]
        start, end = (kept[0], kept[-1]) if kept else self.trend.order[[0, -1]]
        absent = len(missing) - 1
        if not missing[absent] or absent not in self.heights:
            return self._along_numbers(start, end)
        lead = self.heights[absent] - (self.heights[start] + self.heights[end]) / 2
        share = self.trend.weights[absent]
        if is_telling(2 * share * (1 - share) * lead, self.size):
            best = None if lead > 0 else "present"
            return replace(self._what_if("level", start, absent), best=best)
        return replace(self._along_numbers(start, end), if_missing=self._if_missing(absent))

    def _along_numbers(self, start: int, end: int) -> Direction:
        kind = None
        if self.outputs:
            moves = self.outputs[end] - self.outputs[start]
            kind = along_values(self.trend, (start, end), moves, self.size, self.weights)
        found = self._what_if(kind or self._beyond_quartiles(self.size), start, end)
        if found.kind == "mixed":
            return self._with_shape(found)
        is_its_way = (found.change > 0) == (found.kind == "up")
        if found.kind == "none" or (is_its_way and is_telling(found.change, self.size)):
            return found
        ends = self.trend.widest(found.kind)
        return self._what_if(found.kind, *ends) if set(ends) <= set(self.heights) else found

    def _with_shape(self, mixed: Direction) -> Direction:
        shape = self.trend.shape(self.size) if self.has_own_trend else None
        places = self.trend.turn(shape) if shape and self.outputs else []
        if len(set(places) & set(self.heights)) < 3:
            return replace(mixed, shape=shape)
        rises = [float(self.heights[place] - self.heights[places[1]]) for place in places]
        return replace(mixed, shape=shape, turn=tuple(zip(self._cells(places), rises, strict=True)))

    def _if_missing(self, absent: int) -> float | None:
        """Give what a missing value does, if that is more than the feature's usual effect."""
        shares = self.trend.weights
        n_rows = shares[absent] * self.result.run.reference_rows
        if not (self.outputs and self.has_own_trend) or n_rows < _FEWEST_IN_LEVEL:
            return None
        change = float(self.trend.heights[absent] / (1 - shares[absent] / shares.sum()))
        return change if abs(change) > self.size else None

    def _beyond_quartiles(self, size: float) -> Kind:
        """Where the rows' changes tell nothing, their effects must bear the trend out."""
        rise, fall = self.trend.swings()
        if self.outputs and self.has_own_trend and is_telling(rise - fall, size):
            return "up" if rise > fall else "down"
        column = self.result.deviation(self.f, self.rows)
        column = column or self.result.first_column(self.f, self.rows)
        kind = along_effects(self.effects, column, self.weights)
        if len(self.trend.order) < 2 or kind == ("up" if rise > fall else "down"):
            return kind
        return "mixed" if self.has_own_trend or min(rise, fall) > 1e-9 * size else "none"

    def _between_levels(self) -> Direction:
        n_rows = self.result.run.reference_rows if self.outputs else len(self.rows)
        counts = row_counts(self.result, self.f, self.trend, n_rows)
        places = ascending = sorted(self.heights, key=self.heights.__getitem__)
        for fewest in (_FEWEST_IN_LEVEL, max(_FEWEST_IN_LEVEL, _COMMON * n_rows)):
            common = [place for place in ascending if counts[place] >= fewest]
            spread = self.heights[common[-1]] - self.heights[common[0]] if common else 0
            if len(common) > 1 and (fewest == _FEWEST_IN_LEVEL or is_telling(spread, self.size)):
                places = common
        start, end = places[0], places[-1]
        agrees = self.heights[end] > self.heights[start]
        if start in self.outputs and end in self.outputs:
            agrees &= agree(self.outputs[end] - self.outputs[start], self.weights)
        elif not self.outputs:
            codes = self.result.first_column(self.f, self.rows).codes()
            signs = np.sign(np.bincount(codes, self.weights * self.effects))
            agrees &= agree(self.effects * signs[codes], self.weights)
        found = self._what_if(
            "level" if agrees else "none" if start == end else "mixed", start, end
        )
        return replace(found, best=cells_of(self.trend.values)[end])

    def _what_if(self, kind: Kind, start: int, end: int) -> Direction:
        """Means of different rows say nothing of what a change would do, and one value is no change."""
        if not self.outputs or start == end:
            return Direction(kind)
        change = float(self.heights[end] - self.heights[start])
        return Direction(kind, change, *self._cells([start, end]))

    def _cells(self, places: list[int]) -> list[Any]:
        """Give values as the user's column holds them, or a tuple of them for a group."""
        others = self.result.curves.others[self.f] if self.result.curves else []
        cells = []
        for name, column in zip(self.columns, [self.trend.values, *others], strict=False):
            values = column.take(np.array(places))
            own = self.result.series(name) if values.keys.dtype.kind == "M" else None
            is_plain = own is None or values.missing.any() or own.isna().all()
            cells.append(
                cells_of(values)
                if own is None or is_plain
                else like_column(values.keys, own).tolist()
            )
        return list(zip(*cells, strict=True)) if others else cells[0]


def _splits(
    result: Result, name: Hashable, rows: Array
) -> tuple[Array, list[tuple[str, str]]] | None:
    """Give ways ``(rows, cuts)`` to part low (0) from high (1), centred, and their sides' names."""
    columns = result.members[name]
    column = result.column(columns[0], rows)
    codes = column.codes()
    present = codes[~column.missing]
    if len(columns) > 1 or not present.any() or (column.kind == "level" and present.max() > 1):
        return None
    cuts = np.unique(np.minimum(np.quantile(present, _CUTS, method="lower"), present.max() - 1))
    is_high = codes[:, None] > cuts
    centred = (is_high - is_high[~column.missing].mean(axis=0)) * ~column.missing[:, None]
    zone = " UTC" if column.had_zone else ""
    if present.max() > 1:
        bounds = [_bound_text(column, codes, cut) + zone for cut in cuts]
        return centred, [(f"up to {bound}", f"over {bound}") for bound in bounds]
    low, high = pd.Series(column.keys[[(codes == k).argmax() for k in (0, 1)]]).astype(str)
    return centred, [(low.removesuffix(".0") + zone, high.removesuffix(".0") + zone)]


def _bound_text(column: Column, codes: Array, cut: int) -> str:
    """Write the last value below a cut or, for fractions, a round one that cuts at the same place."""
    sides = np.array([(codes == cut).argmax(), (codes == cut + 1).argmax()])
    low, high = cells_of(column.take(sides))
    is_fraction = isinstance(low, float) and (low % 1 or high % 1)
    return value_text(round_between(low, high, column) if is_fraction else low)


def _pair_direction(result: Result, f: int, rows: Array) -> Direction:
    """Give the difference of differences between the mean effects in four corners of the rows."""
    effects = result.matrix("effects")[rows, f]
    if not effects.any():
        return _NONE
    first, second = (_splits(result, name, rows) for name in result.names[f])
    if first is None or second is None:
        return _MIXED
    weights = result.design.weights[rows]
    effects = effects - np.average(effects, weights=weights)
    sums = (first[0].T * (weights * effects)) @ second[0]
    sizes = np.maximum((np.square(first[0]).T * weights) @ np.square(second[0]), 1e-300)
    # A corner without rows has no mean.
    sides = [[one[0] < 0, one[0] > 0] for one in (first, second)]
    fewest = np.min([a.T.astype(float) @ b for a, b in product(*sides)], axis=0)
    explained = np.square(sums) / sizes * (fewest >= _FEWEST_IN_LEVEL)
    j, k = np.unravel_index(explained.argmax(), explained.shape)
    if explained[j, k] <= _LEAST_SHARE * (weights @ np.square(effects)):
        return _MIXED
    a = first[0][:, j]
    b = second[0][:, k]
    root = np.sqrt(weights)
    design = np.column_stack([a * b, a, b, np.ones(len(rows))]) * root[:, None]
    change = float(np.linalg.lstsq(design, effects * root)[0][0])
    return Direction("up" if change > 0 else "down", change, first[1][j], second[1][k])
