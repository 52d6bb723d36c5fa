"""The dates that put a table's rows in order, and whether something persists along them.

Something *persists* along a date if both its values and its ranks differ between stretches of time,
in an analysis of variance. Three lengths of stretch are tried, from a fifth of the rows to about
three rows, at a joint level of 1% for the target and 2% for the errors. Where the target persists,
the errors' level is 30%, since a slow column may have taken up the drift. That needs 50 rows and 10
distinct times.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._data.column import ISO_DATE, column_from_series
from cliqueml._data.table import Table
from cliqueml._messages import show
from cliqueml._typing import Array

_FEWEST_ROWS = 50
_FEWEST_TIMES = 10
_MOST_COLUMNS = 500
_MOST_SERIES = 10
#: The stretches that count as draws number about the square root of the rows, within these bounds.
_N_STRETCHES = (20, 100)
_FEWEST_IN_STRETCH = 4
#: Two shuffled folds put a quarter of the test rows between two training rows, and more put more.
_MIXED_SHARE = 0.15
#: The search for an unusual period compares the means of up to this many stretches.
_N_SEARCHED = 60
#: Its level for one period. It tries up to 1,800, and their memory is only estimated.
_PERIOD_LEVEL = 3e-6


@dataclass(frozen=True)
class Timeline:
    """`steps` numbers each row's time from 0, in order. `name` says where the times are, in words.

    `dates` are the times as the table holds them.
    """

    name: str
    steps: Array
    dates: pd.Series | None = None

    def take(self, rows: Array) -> "Timeline":
        steps = np.unique(self.steps[rows], return_inverse=True)[1]
        return Timeline(self.name, steps, None if self.dates is None else self.dates.iloc[rows])

    @property
    def is_short(self) -> bool:
        return bool(len(self.steps) < _FEWEST_ROWS or self.steps.max() + 1 < _FEWEST_TIMES)

    def stretches(self, count: int | None = None, shift: float = 0.0) -> Array:
        """Number the rows by stretches of time with about equally many rows. A time is never split.

        A `shift` from 0 to 1 moves the cuts, so that one stretch joins the two ends.
        """
        n = len(self.steps)
        count = count or min(int(np.clip(np.sqrt(n), *_N_STRETCHES)), n // _FEWEST_IN_STRETCH)
        sizes = np.bincount(self.steps)
        middles = ((np.cumsum(sizes) - sizes / 2) / n + shift) % 1
        return np.asarray(np.unique(middles * count // 1, return_inverse=True)[1][self.steps])

    def persists(self, series: Array, level: float) -> bool:
        """Test whether rows that are near in time are alike, in any column of ``(rows, series)``.

        It is an analysis of variance between stretches: long ones for a slow drift, and short ones for
        a memory of a few rows. Independent rows pass with a chance of at most `level`. The ranks must
        pass, since one wild value could fool the values; and so must the values, since the ranks
        show a drift that is far too small to matter.
        """
        n = len(self.steps)
        if self.is_short:
            return False
        series = series[:, np.ptp(series, axis=0) > 0][:, :_MOST_SERIES]
        p_values = [
            max(
                _p_value(column, stretches),
                _p_value(pd.Series(column).rank().to_numpy(), stretches),
            )
            for stretches in map(self.stretches, (5, None, n // 3))
            for column in series.T
        ]
        return any(p_value * len(p_values) < level for p_value in p_values)

    def high_period(self, series: Array, weights: Array) -> Array | None:
        """Mark the rows of a period in which `series` is higher than its memory can account for."""
        if self.is_short:
            return None
        stretches = self.stretches(min(_N_SEARCHED, len(series) // _FEWEST_IN_STRETCH))
        means = np.bincount(stretches, weights * series) / np.bincount(stretches, weights)
        chosen = _high_stretches(means)
        if chosen is None:
            return None
        # The ends move to the times that best part the two levels.
        middle = (means[chosen].mean() + means[~chosen].mean()) / 2
        excess = np.append(0, np.bincount(self.steps, weights * (series - middle)).cumsum())
        stop = (excess - np.minimum.accumulate(excess)).argmax()
        inside = (self.steps >= excess[: stop + 1].argmin()) & (self.steps < stop)
        return inside if _FEWEST_IN_STRETCH <= inside.sum() < len(inside) else None

    def is_mixed(self, train: Array, test: Array) -> bool:
        """Say whether the test rows lie among the training rows, rather than in stretches of their own."""
        same, before, after = (np.isin(self.steps[test] + k, self.steps[train]) for k in (0, -1, 1))
        return bool(np.mean(same | (before & after)) > _MIXED_SHARE)


def _high_stretches(means: Array) -> Array | None:
    """Mark the run of stretches that stands highest above the rest, if it passes a t test.

    The variance allows for the correlation between neighbours, as in a first-order autoregression.
    """
    n = len(means)
    if n < 5 or not np.ptp(means):
        return None
    starts, stops = np.triu_indices(n + 1, 2)
    runs = (starts[:, None] <= np.arange(n)) & (np.arange(n) < stops[:, None])
    runs = runs[stops - starts <= n - 2]
    contrasts = runs - runs.mean(axis=1, keepdims=True)
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
    heights = contrasts @ means
    best = heights.argmax()
    rest = means - means.mean() - heights[best] * contrasts[best]
    squares = max(rest @ rest, 1e-300)
    memory = max(0, rest[1:] @ rest[:-1] / squares)
    error = np.sqrt(squares / (n - 2) * (1 + memory) / (1 - memory))
    return runs[best] if special.stdtr(n - 2, -heights[best] / error) < _PERIOD_LEVEL else None


def _p_value(values: Array, stretches: Array) -> float:
    """Give the p-value of the F test that all stretches have one mean."""
    centred = values - values.mean()
    sizes = np.bincount(stretches)
    between = (np.bincount(stretches, centred) ** 2 / sizes).sum() / (centred @ centred)
    return float(
        special.betaincc((len(sizes) - 1) / 2, (len(values) - len(sizes)) / 2, min(between, 1))
    )


def timelines(table: Table) -> Iterator[Timeline]:
    """Give one for each level of the index and each column that holds dates, or ISO text of dates."""
    if table.n_rows < _FEWEST_ROWS:
        return
    for name, series in _candidates(table):
        seconds = _seconds(series)
        if seconds is None or np.isnan(seconds).mean() > 0.5:
            continue
        # A row without a date joins a random time, so that it is in some fold.
        unknown = np.isnan(seconds)
        seconds[unknown] = np.random.default_rng(0).choice(seconds[~unknown], unknown.sum())
        yield Timeline(name, np.unique(seconds, return_inverse=True)[1], series.mask(unknown))


def _candidates(table: Table) -> Iterator[tuple[str, pd.Series]]:
    if isinstance(table.native, pd.DataFrame):
        index = table.native.index
        for level in map(index.get_level_values, range(index.nlevels)):
            if level.dtype.kind not in "iuf":
                yield "the index" if level.name is None else show(level.name), pd.Series(level)
    for j, name in enumerate(table.names[:_MOST_COLUMNS]):
        if table.library != "sparse" and not table.holds_plain_numbers(j):
            yield show(name), pd.Series(table.series(j), name=name)


def _seconds(series: pd.Series) -> Array | None:
    first = next(iter(series.iloc[:1000].dropna()), None)
    if isinstance(first, str) and ISO_DATE.match(first):
        series = pd.to_datetime(series.astype(object), format="ISO8601", errors="coerce", utc=True)
    elif not hasattr(first, "year"):
        return None
    column = column_from_series(series, "time")
    return column.floats() if column.kind == "date" else None
