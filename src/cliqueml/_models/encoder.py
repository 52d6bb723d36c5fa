"""The presets' preprocessing: any table in, a matrix of numbers out, column by column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from cliqueml._data.column import Column
from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._typing import Array

_MISSING = "\0missing"
#: A flag for being missing has its full size from this many training rows on.
_FULL_FLAG = 5
#: Trees tell this many of the commonest levels apart, and any more that have enough rows.
_COMMON_LEVELS = 24
#: A level's mean target is pulled to the overall one, as if by this many more rows.
_ENOUGH_ROWS = 20
_MOST_CLASSES = 50


@dataclass(frozen=True)
class _Numbers:
    """Numbers and dates. Infinities are pulled in to the finite range."""

    low: float
    high: float
    centre: float
    scale: float
    fill: float | None
    flag_missing: bool
    flag_size: float = 1.0

    @property
    def width(self) -> int:
        return 1 + self.flag_missing

    def write(self, table: Table, j: int, out: Array) -> None:
        column = table.column(j)
        values = np.full(len(out), np.nan) if column.missing.all() else column.floats()
        if (is_infinite := np.isinf(values)).any():
            values[is_infinite] = np.clip(values[is_infinite], self.low, self.high)
        if self.fill is not None:
            values[column.missing] = self.fill
        out[:, 0] = (values - self.centre) / self.scale
        if self.flag_missing:
            out[:, 1] = column.missing * self.flag_size


@dataclass(frozen=True)
class _Levels:
    """A 0/1 column for each of the first `n_flags` levels, and perhaps one for the level's position.

    A level that is not listed has the position `unknown`, or else one after the last.
    """

    levels: pd.Index
    n_flags: int
    ranked: bool
    flag_size: float = 1.0
    unknown: float | None = None

    @property
    def width(self) -> int:
        return self.n_flags + self.ranked

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {level: k for k, level in enumerate(self.levels.tolist())}

    def write(self, table: Table, j: int, out: Array) -> None:
        own, levels = table.factorized(j)
        codes = np.array([self._places.get(level, -1) for level in [*levels, _MISSING]])[own]
        if self.n_flags:
            out[:, : self.n_flags] = codes[:, None] == np.arange(self.n_flags)
            # A row of zeros would be a flag too, so the commonest level takes the rest.
            out[own < 0] *= self.flag_size
            out[own < 0, 0] += 1 - self.flag_size
        if self.ranked:
            out[:, -1] = np.where(codes < 0, self.unknown or len(self.levels), codes)


def _by_target(column: Column, targets: Array) -> _Levels:
    """Order the levels by their mean of the centred `targets` ``(rows, outputs)``, so that one split parts them well.

    With several outputs, take the direction in which the levels differ most.
    """
    codes, levels = pd.factorize(_as_text(column))
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")
    kept = commonest[: max(_COMMON_LEVELS, np.count_nonzero(counts >= _ENOUGH_ROWS))]
    sums = np.column_stack([np.bincount(codes, one) for one in targets.T])[kept]
    means = sums / (counts[kept, None] + _ENOUGH_ROWS)
    direction = np.linalg.svd(means * np.sqrt(counts[kept, None]), full_matrices=False)[2][0]
    heights = means @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    ordered = pd.Index(levels[kept[np.argsort(heights, kind="stable")]], dtype=object)
    return _Levels(ordered, 0, ranked=True, unknown=np.count_nonzero(heights < 0) - 0.5)


def _centred(y: Any, has_classes: bool) -> Array:
    y = np.asarray(y)
    y = y["time"] if y.dtype.names else y
    if has_classes:
        codes = pd.factorize(y)[0]
        y = codes[:, None] == np.arange(min(codes.max() + 1, _MOST_CLASSES))
    y = y.reshape(len(y), -1).astype(np.float64)
    return np.asarray((y - y.mean(axis=0)) / (1 if has_classes else y.std(axis=0) + 1e-300))


def _flag_size(column: Column) -> float:
    """Shrink the flag of a few missing values, so that a penalty keeps its weight near zero.

    Otherwise every column's flag fits the error of one empty row, and so seems to matter.
    """
    return float(np.clip((column.missing.sum() - 1) / (_FULL_FLAG - 1), 0, 1) ** 2)


def _as_text(column: Column) -> Array:
    return np.where(column.missing, _MISSING, column.keys.astype(object))


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode numbers, dates and text. With `for_trees`, numbers and missing values pass as they are.

    With `order_by` "values" or "classes", a category is one column, in the order of that target.
    Otherwise it has a column for each level.
    """

    order_by: str | None = None  # Models that 1.x pickled lack it.

    def __init__(self, for_trees: bool = True, order_by: str | None = None) -> None:
        self.for_trees = for_trees
        self.order_by = order_by

    def fit(self, X: Any, y: Any = None) -> Self:
        table = as_table(X)
        self.n_features_in_ = len(table.names)
        if table.named and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        columns = [table.column(j) for j in range(self.n_features_in_)]
        levels: Callable[[Column], _Levels] = self._levels
        if self.order_by and any(column.kind == "level" for column in columns):
            levels = partial(_by_target, targets=_centred(y, self.order_by == "classes"))
        self.rules_ = [levels(c) if c.kind == "level" else self._numbers(c) for c in columns]
        return self

    def _levels(self, column: Column) -> _Levels:
        codes = column.codes()
        counts = np.bincount(codes)
        first = np.unique(codes, return_index=True)[1][np.argsort(-counts, kind="stable")]
        levels = pd.Index(_as_text(column)[first], dtype=object)
        n_flags = min(len(levels), _COMMON_LEVELS if self.for_trees else 100)
        if self.for_trees or not column.missing.any():
            return _Levels(levels, n_flags, ranked=self.for_trees and len(levels) > n_flags)
        return _Levels(levels, n_flags, ranked=False, flag_size=_flag_size(column))

    def _numbers(self, column: Column) -> _Numbers:
        values = column.floats()
        finite = values[np.isfinite(values)]
        if not len(finite):
            return _Numbers(0.0, 0.0, 0.0, 1.0, 0.0, flag_missing=False)
        low = float(finite.min())
        high = float(finite.max())
        if not self.for_trees:
            scale = float(finite.std()) or 1.0
            fill = float(np.median(finite))
            is_flagged = bool(column.missing.any())
            return _Numbers(low, high, finite.mean(), scale, fill, is_flagged, _flag_size(column))
        # Forests compare in float32 and ignore steps under 1e-7, so rescale what would blur.
        size = max(abs(low), abs(high))
        span = high - low
        blurs = span > 0 and (size > 1e3 * span or not 1e-3 < span < 1e30)
        centre, scale = (low, span / 1e3) if blurs else (0.0, 1.0)
        return _Numbers(low, high, centre, scale, None, flag_missing=False)

    def levels(self) -> list[list[Any]]:
        """Give the levels of each input column. Numbers and dates have none."""
        known = [list(rule.levels) if isinstance(rule, _Levels) else [] for rule in self.rules_]
        return [[level for level in levels if level != _MISSING] for levels in known]

    def sources(self) -> Array:
        """Give the input column behind each output column."""
        return np.repeat(np.arange(len(self.rules_)), [rule.width for rule in self.rules_])

    def transform(self, X: Any) -> Array:
        table = as_table(X)
        names = getattr(self, "feature_names_in_", None)
        if names is not None and table.named and table.names != list(names):
            table = table.select([table.position(name, "The model") for name in names])
        if len(table.names) != self.n_features_in_:
            raise ValueError(f"Expected {self.n_features_in_} columns; got {len(table.names)}.")
        ends = np.cumsum([rule.width for rule in self.rules_])
        out = np.empty((table.n_rows, ends[-1]), order="F")
        for j, (rule, end) in enumerate(zip(self.rules_, ends, strict=True)):
            rule.write(table, j, out[:, end - rule.width : end])
        return out
