"""Whether a column of new rows is broken, as opposed to drifting with the season.

Rows are taken to be in the order of time. How much a column wanders within each period then says how
much it may move between them.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._typing import Array

_FEWEST_ROWS = 20
#: Missing values must rise by this share of the rows, and their odds by this factor. Or else
#: they must pass their highest in any old stretch by the last share.
_MORE_MISSING = 0.15
_MISSING_ODDS = 20
_FAR_MORE_MISSING = 0.3
#: A column is stuck if it holds one value for this many times as long as it ever did.
_LONGER = 4
#: New levels must have this share of the rows, besides thrice the share that rare levels foretell.
_NEW_SHARE = 0.03
#: A change of unit multiplies the size by at least this factor, and by so many standard errors.
_LEAST_FACTOR = 1.4
_CLEARLY = 6
#: A factor this large is a fault whatever becomes of the spread.
_HUGE_FACTOR = 8
_STRETCHES = 6


class Fault(NamedTuple):
    """The `size` is a share of the new rows or, for a unit, a factor. Some name a `value`."""

    kind: Literal["missing", "type", "stuck", "unit", "levels"]
    size: float = np.nan
    value: object = None


def find_fault(old: Column, new: Column, is_calendar: bool) -> Fault | None:
    """A column that `is_calendar`, such as the month, may well hold one new value for a while."""
    if min(len(old.keys), len(new.keys)) < _FEWEST_ROWS:
        return None
    before, after = ((one.missing.sum() + 0.5) / (len(one.keys) + 1) for one in (old, new))
    odds = after / (1 - after) * (1 - before) / before
    highest = max(part.mean() for part in np.array_split(old.missing, _STRETCHES))
    is_far_more = after - highest > _FAR_MORE_MISSING
    if is_far_more or (after - before > _MORE_MISSING and odds > _MISSING_ODDS):
        return Fault("missing", float(new.missing.mean()))
    old, new = (one.take(np.flatnonzero(~one.missing)) for one in (old, new))
    if min(len(old.keys), len(new.keys)) < _FEWEST_ROWS:
        return None
    if old.kind != new.kind:
        return Fault("type", value=new.kind)
    if is_calendar or old.kind == "date":
        return None
    return _stuck(old, new) or (_new_levels if old.kind == "level" else _other_unit)(old, new)


def _stuck(old: Column, new: Column) -> Fault | None:
    if (new.keys != new.keys[0]).any():
        return None
    changes = np.flatnonzero(old.keys[1:] != old.keys[:-1])
    longest = np.diff(changes, prepend=-1, append=len(old.keys) - 1).max()
    is_new = not (old.keys == new.keys[0]).any()
    # A value that never occurred needs no long run, unless the column only ever steps slowly.
    is_clear = len(changes) >= _FEWEST_ROWS if is_new else len(new.keys) > _LONGER * longest
    return Fault("stuck", 1.0, new.keys[0]) if is_clear else None


def _new_levels(old: Column, new: Column) -> Fault | None:
    counts = pd.Series(old.keys).value_counts()
    unseen = pd.Series(new.keys)[~pd.Index(new.keys).isin(counts.index)]
    foretold = ((counts == 1).sum() + 1) / len(old.keys)  # Good and Turing's estimate.
    # Levels may come in clumps, as a tour's bookings do. Those of one old stretch alone show it.
    stretch = pd.Series(np.arange(len(old.keys)) * _STRETCHES // len(old.keys))
    is_passing = stretch.groupby(old.codes()).transform("nunique") == 1
    foretold = max(foretold, is_passing.groupby(stretch).mean().max())
    share = len(unseen) / len(new.keys)
    return Fault("levels", share, unseen.mode()[0]) if share > _NEW_SHARE + 3 * foretold else None


def _other_unit(old: Column, new: Column) -> Fault | None:
    """A new unit scales the size and the spread alike, or takes the values out of their range."""
    a, b = (x[np.isfinite(x) & (x != 0)] for x in (old.floats(), new.floats()))
    if min(len(a), len(b)) < _FEWEST_ROWS:
        return None
    (size_a, error_a), (size_b, error_b) = _log_size(a), _log_size(b)
    step = size_b - size_a
    sureness = abs(step) / (np.hypot(error_a, error_b) or 1e-300)
    if abs(step) < np.log(_LEAST_FACTOR) or sureness < _CLEARLY:
        return None
    spreads = [np.ptp(np.quantile(x, [0.1, 0.9])) for x in (a, b)]
    widening = np.log(spreads[1] / spreads[0]) if all(spreads) else 0.0
    is_outside = np.mean((b < a.min()) | (b > a.max())) > 0.5
    is_scaled = abs(widening - step) < abs(step) / 3
    is_shifted = is_outside and widening * np.sign(step) > np.log(_LEAST_FACTOR)
    if is_scaled or is_shifted or abs(step) > np.log(_HUGE_FACTOR):
        return Fault("unit", float(np.exp(step)))
    return None


def _log_size(x: Array) -> tuple[float, float]:
    """Give the mean logarithm of the sizes, and its standard error over stretches of the rows."""
    means = [part.mean() for part in np.array_split(np.log(np.abs(x)), _STRETCHES)]
    return float(np.mean(means)), float(np.std(means, ddof=1) / np.sqrt(_STRETCHES))
