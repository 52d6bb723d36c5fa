"""Rules that pick rows, and the search for them.

A rule is one condition on a column, or two joined by "and" or "or".
"""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, look_like_years
from cliqueml._typing import Array

_BINS = 128  # The last is for missing values, and the one before it for rare levels.
_MOST_LEVELS = 30
_SMALLEST_SHARE = 0.05
_FEWEST_ROWS = 10
#: First conditions that get a second one tried. A two-sided gate starts out weak.
_BEAM = 3
_LEVELS_IN_SENTENCE = 3
#: A second condition must raise the squared z-score by this much, and by this factor.
_SECOND_GAIN = 14.0
_SECOND_FACTOR = 1.25


@dataclass(frozen=True)
class Condition:
    """`test` is ">" or "≤" with a `threshold`, "in" with `levels`, or "present".

    Rows with a missing value pass if `with_missing` is set. Dates compare in UTC. `words` restate a test,
    and `in_short` stands in sentences for a long list of levels.
    """

    column: Hashable
    test: str
    threshold: Any = np.nan
    levels: tuple[Any, ...] = ()
    with_missing: bool = False
    words: str = ""
    in_short: str = ""

    def mask(self, column: Column) -> Array:
        if self.test == "in":
            passes = pd.Series(column.keys, dtype=object).isin(self.levels).to_numpy()
        elif self.test == "present":
            passes = ~column.missing
        else:
            is_date = column.kind == "date"
            bound = self.threshold.to_numpy() if is_date else np.float64(self.threshold)
            passes = (column.keys > bound) == (self.test == ">")
        return np.where(column.missing, self.with_missing, passes)

    def __str__(self) -> str:
        if self.test == "present":
            return f"{self.column} is not missing"
        if self.test == "in":
            names = [*map(_level_name, self.levels), *(["missing"] if self.with_missing else [])]
            return f"{self.column} is {'either ' if names[1:] else ''}{_any_of(names)}"
        words = self.words or f"{self.test} {self._bound(grouped=False)}"
        return f"{self.column} {words}{' (or missing)' if self.with_missing else ''}"

    def _bound(self, grouped: bool) -> str:
        bound = f"{self.threshold:,}" if grouped else str(self.threshold)
        return bound.removesuffix(".0").removesuffix(" 00:00:00")

    def _short_list(self, column: Column) -> str:
        """Name the few levels that fail, or else the two commonest that pass."""
        passes = self.mask(column)
        inside, outside = (
            list(
                map(
                    _level_name, pd.Series(column.keys[side & ~column.missing]).value_counts().index
                )
            )
            for side in (passes, ~passes)
        )
        outside += ["missing"] if (column.missing & ~passes).any() else []
        if 0 < len(outside) <= _LEVELS_IN_SENTENCE:
            return f"is not {_any_of(outside)}"
        n_others = len(self.levels) + self.with_missing - 2
        return f"is {', '.join(inside[:2])} or one of {n_others} others"

    def worded(self, column: Column) -> "Condition":
        """Word the condition to suit its column, which must have all the rows."""
        if len(self.levels) + self.with_missing > _LEVELS_IN_SENTENCE:
            return replace(self, in_short=f"{self.column} {self._short_list(column)}")
        if self.test not in (">", "≤"):
            return self
        above = self.test == ">"
        x = column.floats()[~column.missing]
        if column.keys.dtype.kind == "M":
            time = self.threshold if (x % 86_400).any() else self.threshold.date()
            words = f"is {'after' if above else 'on or before'} {time}"
            return replace(self, words=f"{words} UTC" if column.had_zone else words)
        if column.kind == "date":
            return self
        comma = "" if look_like_years(x) else ","
        words = f"{self.test} {self._bound(grouped=bool(comma))}"
        if np.isfinite(x).all() and not (x % 1).any():
            inside = np.unique(column.keys[self.mask(column) & ~column.missing])
            if len(inside) == 1 and (inside[0] == 0 or len(np.unique(x)) == 2):
                words = f"is {int(inside[0]):{comma}}"
            elif self.threshold % 1:
                whole = int(self.threshold // 1)
                words = f"≥ {whole + 1:{comma}}" if above else f"≤ {whole:{comma}}"
        return replace(self, words=words)


def _any_of(names: list[str]) -> str:
    """Write "a, b or c"."""
    *first, last = names
    return f"{', '.join(first)} or {last}" if first else last


def _level_name(level: Any) -> str:
    """Quote a level that could be read as a missing value, or as part of the rule."""
    name = str(level)
    return repr(name) if re.search(r"^\s*$|^missing$|,| or | and ", name) else name


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...]
    joint: str = "and"

    def mask(self, column_of: Callable[[Hashable], Column]) -> Array:
        masks = [condition.mask(column_of(condition.column)) for condition in self.conditions]
        return np.asarray(np.all(masks, axis=0) if self.joint == "and" else np.any(masks, axis=0))

    def worded(self, column_of: Callable[[Hashable], Column]) -> "Rule":
        return Rule(tuple(one.worded(column_of(one.column)) for one in self.conditions), self.joint)

    def table_columns(self, inside: Array) -> dict[str, object]:
        """Give the columns that describe a rule in every table of rules."""
        first, *more = self.conditions
        n_inside = int(inside.sum())
        return {
            "by": first.column,
            "threshold": first.threshold,
            "rule": str(self),
            "n_inside": n_inside,
            "n_outside": len(inside) - n_inside,
            "by2": more[0].column if more else None,
            "threshold2": more[0].threshold if more else np.nan,
        }

    def __str__(self) -> str:
        return self._joined(list(map(str, self.conditions)))

    def _joined(self, texts: list[str]) -> str:
        """A comma keeps a list of levels apart from the next condition."""
        ends_a_list = len(self.conditions[0].levels) + self.conditions[0].with_missing > 1
        return f"{',' if ends_a_list else ''} {self.joint} ".join(texts)

    @property
    def in_short(self) -> str:
        return self._joined([one.in_short or str(one) for one in self.conditions])


@dataclass(frozen=True)
class _Pick:
    """A set of bins of column `j`, and the squared z-score of the split that it makes."""

    gain: float
    j: int
    bins: Array
    form: int
    cut: int


class Search:
    """Finds the rule that best separates high scores from low ones, on binned columns."""

    def __init__(self, columns: Mapping[Hashable, Column], weights: Array) -> None:
        self.names = list(columns)
        self.columns = list(columns.values())
        self.weights = weights / weights.mean()
        self.bins = np.array([_bin(column) for column in self.columns])
        self.flat = self.bins + _BINS * np.arange(len(self.bins))[:, None]
        self.is_level = np.array([column.kind == "level" for column in self.columns])

    def _totals(self, values: Array, rows: Array) -> Array:
        q = len(self.names)
        totals = np.bincount(self.flat[:, rows].ravel(), np.tile(values[rows], q), q * _BINS)
        return totals.reshape(q, _BINS)

    def _picks(
        self, score: Array, allowed: Array, free: Array, kept: Array, most: int
    ) -> list[_Pick]:
        """Give the best pick of the best columns. `kept` rows are inside; a pick adds `free` ones."""
        w = self.weights
        n = len(score)
        sums = self._totals(score * w, free)
        sizes = self._totals(w, free)
        order = np.tile(np.arange(_BINS - 1), (len(sums), 1))
        means = np.where(sizes > 0, sums / np.maximum(sizes, 1e-300), -np.inf)[self.is_level, :-1]
        means[:, -1] = -np.inf
        order[self.is_level] = np.argsort(means, axis=1, kind="stable")

        def inside(totals: Array) -> Array:
            """Totals by (column, form, cut). The forms: above, up to, then both with missing values."""
            up_to = np.take_along_axis(totals, order, axis=1).cumsum(axis=1)
            plain = np.stack([up_to[:, -1:] - up_to, up_to], axis=1)
            return np.concatenate([plain, plain + totals[:, -1, None, None]], axis=1)

        total = inside(sums) + score[kept] @ w[kept]
        size = inside(sizes) + w[kept].sum()
        smallest = max(_FEWEST_ROWS, _SMALLEST_SHARE * n)
        valid = (total > 0) & (size >= smallest) & (size <= n - smallest) & allowed[:, None, None]
        valid[self.is_level, 1::2] = False
        n_empty = np.isinf(means).sum(axis=1)[:, None, None]
        valid[self.is_level, :] &= np.arange(_BINS - 1) >= n_empty - 1
        gain = np.where(valid, total**2 * n / np.maximum(size * (n - size), 1e-9), 0)
        gain[:, 2:] -= 1e-6  # On a tie, leave missing values out.
        n_levels = np.isfinite(means).sum(axis=1)[:, None, None]
        gain[self.is_level] -= n_levels / 2  # More ways to be lucky.
        gain = gain.reshape(len(gain), -1)
        picks = []
        for j in np.argsort(-gain.max(axis=1), kind="stable")[:most]:
            form, cut = divmod(int(gain[j].argmax()), _BINS - 1)
            chosen = np.zeros(_BINS, dtype=bool)
            chosen[order[j, : cut + 1] if form % 2 else order[j, cut + 1 :]] = True
            chosen[-1] = form >= 2
            if gain[j].max() > 0:
                picks.append(_Pick(float(gain[j].max()), int(j), chosen, form, cut))
        return picks

    def _first(self, score: Array, allowed: Array, most: int) -> list[_Pick]:
        everyone = np.ones(len(score), dtype=bool)
        return self._picks(score, allowed, everyone, ~everyone, most)

    def _second(self, score: Array, allowed: Array, first: _Pick, joint: str) -> _Pick | None:
        inside = first.bins[self.bins[first.j]]
        free, kept = (inside, np.zeros_like(inside)) if joint == "and" else (~inside, inside)
        return next(iter(self._picks(score, allowed, free, kept, 1)), None)

    def _standardised(self, score: Array) -> Array:
        score = score - np.average(score, weights=self.weights)
        return np.asarray(score / (np.sqrt(np.average(score**2, weights=self.weights)) or 1.0))

    def rules(self, score: Array, excluded: list[Hashable]) -> list[Rule]:
        """Give the best two-condition rule, if it earns its place, and the best simple one."""
        score = self._standardised(score)
        allowed = np.array([n not in excluded for n in self.names])
        firsts = self._first(score, allowed, _BEAM)
        if not firsts:
            return []
        rules = [Rule((self._condition(firsts[0]),))]
        pairs = [
            (second, first, joint)
            for first in firsts
            for joint in ("and", "or")
            if (second := self._second(score, allowed, first, joint))
        ]
        if pairs:
            second, first, joint = max(pairs, key=lambda pair: pair[0].gain)
            if second.gain > max(firsts[0].gain + _SECOND_GAIN, firsts[0].gain * _SECOND_FACTOR):
                same_column = np.arange(len(self.names)) == first.j
                first = self._second(score, same_column, second, joint) or first  # Place it again.
                pair = sorted([first, second], key=lambda pick: pick.cut * (first.j == second.j))
                rules.insert(0, Rule(tuple(map(self._condition, pair)), joint))
        return rules

    def near_copies(self, condition: Condition, excluded: list[Hashable]) -> tuple[Hashable, ...]:
        """Name the other columns on which one condition picks nearly the same rows."""
        inside = condition.mask(self.columns[self.names.index(condition.column)])
        allowed = np.array([name not in [*excluded, condition.column] for name in self.names])
        picks = self._first(self._standardised(inside * 1.0), allowed, 12)
        return tuple(self.names[pick.j] for pick in picks if pick.gain >= 0.8**2 * len(inside))

    def _condition(self, pick: _Pick) -> Condition:
        name = self.names[pick.j]
        column = self.columns[pick.j]
        bins = self.bins[pick.j]
        with_missing = bool(pick.bins[-1])
        passes = pick.bins[bins] & ~column.missing
        if column.kind == "level" or not passes.any():
            levels = sorted(pd.unique(column.keys[passes]), key=str)
            return Condition(name, "in", levels=tuple(levels), with_missing=with_missing)
        if (passes | column.missing).all():
            return Condition(name, "present")
        x = np.sort(column.floats()[~column.missing])
        n_below = int((bins <= pick.cut).sum())
        slack = len(x) // 400
        low = x[max(0, n_below - 1 - slack)]
        high = x[min(len(x) - 1, n_below + slack)]
        test = "≤" if pick.form % 2 else ">"
        return Condition(name, test, round_between(low, high, column), with_missing=with_missing)


def _bin(column: Column) -> Array:
    codes = column.codes()
    counts = np.bincount(codes[~column.missing], minlength=codes.max() + 1)
    if column.kind == "level":
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        bins = np.where((rank < _MOST_LEVELS) & (counts >= 3), rank, _BINS - 2)
    elif len(counts) < _BINS:
        bins = np.arange(len(counts))
    else:
        bins = np.minimum((np.cumsum(counts) - counts / 2) * (_BINS - 1) // counts.sum(), _BINS - 2)
    return np.where(column.missing, _BINS - 1, bins[codes]).astype(np.intp)


def round_between(low: float, high: float, column: Column) -> Any:
    """Give a round value in ``[low, high)``, near the middle."""
    low = low if np.isfinite(low) else min(high, 0) - 1
    high = high if np.isfinite(high) else low + max(1, abs(low))
    middle = (low + high) / 2
    span = high - low
    if column.kind == "date":
        steps = (np.round(middle / unit) * unit for unit in (86_400, 3600, 60, 1))
        seconds = next((value for value in steps if low <= value < high), low)
        kind = pd.Timestamp if column.keys.dtype.kind == "M" else pd.Timedelta
        return kind(int(seconds), unit="s") if seconds % 1 == 0 else kind(seconds, unit="s")
    if span == 1 and low % 1 == 0:
        return float(middle)
    digits = -int(np.ceil(np.log10(span))) if span > 0 else 15
    rounded = (round(float(middle), d) for d in range(digits - 1, digits + 3))
    return next((value + 0.0 for value in rounded if abs(value - middle) < 0.3 * span), float(low))
