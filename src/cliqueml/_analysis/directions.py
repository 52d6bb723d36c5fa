"""Which way a feature pushes the prediction, read from its effects against its own values.

A direction needs two things. The mean effect must move one way from bin to bin of the feature,
which a U shape does not. And the rows' own effects must have the signs that this implies, which
they do not where another feature turns the direction round.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cliqueml._data.column import Column
from cliqueml._typing import Array

_BINS = 10
#: The share of the effects' total size that must have the expected sign.
_LEAST_AGREEMENT = 0.8
#: The largest move against the trend, as a share of the move with it. Effects on a probability
#: fade again where other features make it certain, so those may turn back further.
_MOST_SETBACK = 0.2
_MOST_SETBACK_BOUNDED = 0.4
#: The quartiles stand for the feature unless less than this share of the move lies between them.
_LEAST_BETWEEN_QUARTILES = 0.15
_FEWEST_IN_LEVEL = 3


@dataclass(frozen=True)
class Direction:
    """Going from `start` to `end` moves the prediction by `change`.

    They are the feature's quartiles or, without `quartiles`, typical low and high values. For the
    kind "level", they are the levels with the lowest and highest effect; None is the missing one.
    """

    kind: Literal["up", "down", "mixed", "none", "level"]
    change: float = np.nan
    start: Any = None
    end: Any = None
    quartiles: bool = False
    #: Whether `end` is a step up from the value of similar rows, and there is no `start`.
    against_similar: bool = False

    @property
    def label(self) -> Any:
        if self.kind != "level":
            return self.kind
        return "missing" if self.end is None else self.end


NONE = Direction("none")
MIXED = Direction("mixed")


def find_direction(effects: Array, column: Column, weights: Array, bounded: bool) -> Direction:
    """All arrays are ``(rows,)``, with positive weights. A probability is `bounded`."""
    codes = column.codes()
    if not effects.any() or not codes.any():
        return NONE
    present = ~column.missing
    if column.kind == "level" or not codes[present].any():
        return _between_levels(effects, column, codes, weights)
    if (found := _by_presence(effects, present, weights)) is not None:
        return found
    most_setback = _MOST_SETBACK_BOUNDED if bounded else _MOST_SETBACK
    parts = (effects[present], column.take(present), codes[present], weights[present])
    return _along_values(*parts, most_setback)


def _means(values: Array, bins: Array, weights: Array) -> Array:
    return np.asarray(np.bincount(bins, values * weights) / np.bincount(bins, weights))


def _by_presence(effects: Array, present: Array, weights: Array) -> Direction | None:
    """Give the direction of being missing, if that moves the prediction more than the values do."""
    if np.count_nonzero(~present) < _FEWEST_IN_LEVEL:
        return None
    sides = present.astype(np.intp)
    means = _means(effects, sides, weights)
    between = weights @ np.abs(means[sides] - np.average(effects, weights=weights))
    if between <= weights @ np.abs(effects - means[sides]):
        return None
    low, high = (None, "present") if means[1] > means[0] else ("present", None)
    return Direction("level", float(np.ptp(means)), low, high)


def _between_levels(effects: Array, column: Column, codes: Array, weights: Array) -> Direction:
    means = _means(effects, codes, weights)
    size = weights * np.abs(effects)
    if size[effects * means[codes] > 0].sum() < _LEAST_AGREEMENT * size.sum():
        return MIXED
    common = np.flatnonzero(np.bincount(codes) >= _FEWEST_IN_LEVEL)
    common = common if len(common) > 1 else np.arange(len(means))
    ends = common[[means[common].argmin(), means[common].argmax()]]
    rows = [int(np.argmax(codes == code)) for code in ends]
    low, high = (None if column.missing[row] else column.keys[row] for row in rows)
    change = float(means[ends[1]] - means[ends[0]])
    return Direction("level", change, low, high) if change else NONE


def _along_values(
    effects: Array, column: Column, codes: Array, weights: Array, most_setback: float
) -> Direction:
    shares = np.bincount(codes, weights) / weights.sum()
    bin_of_code = np.arange(len(shares))
    if len(shares) > _BINS:
        n_bins = int(np.clip(len(codes) // 5, 3, _BINS))
        middle = np.cumsum(shares) - shares / 2
        bin_of_code = np.unique((middle * n_bins).astype(np.intp), return_inverse=True)[1]
    bins = bin_of_code[codes]
    means = _means(effects, bins, weights)
    if not np.ptp(means):
        return MIXED if np.ptp(effects) else NONE
    squares = np.bincount(bins, np.square(weights * (effects - means[bins])))
    errors = np.sqrt(squares) / np.bincount(bins, weights)
    moves = np.triu(means - means[:, None])  # From the bin of the line to a later one.
    sure = np.maximum(np.abs(moves) - 2 * np.hypot(errors, errors[:, None]), 0) * np.sign(moves)
    sign = 1 if moves.max() >= -moves.min() else -1
    advance = (sign * moves).max()
    if (sign * sure).max() <= 0 or (-sign * sure).max() > most_setback * advance:
        return MIXED
    if _agreement(sign * effects, codes, weights) < _LEAST_AGREEMENT:
        return MIXED
    kind: Literal["up", "down"] = "up" if sign > 0 else "down"
    values = column.floats()
    finite = values[np.isfinite(values)]
    values = np.clip(values, finite.min(initial=np.inf), finite.max(initial=-np.inf))
    centres = _means(values, bins, weights)
    order = np.argsort(codes, kind="stable")
    reached = np.cumsum(weights[order]) / weights.sum()
    rows = order[np.searchsorted(reached, [0.25, 0.75])]
    change = float(np.diff(np.interp(values[rows], centres, means))[0])
    quartiles = bool(sign * change >= _LEAST_BETWEEN_QUARTILES * advance)
    if not quartiles:
        first, last = np.unravel_index((sign * moves).argmax(), moves.shape)
        rows = np.array([np.abs(values - centres[k]).argmin() for k in (first, last)])
        change = float(moves[first, last])
    start, end = column.keys[rows]
    return Direction(kind, change, start, end, quartiles)


def _agreement(effects: Array, codes: Array, weights: Array) -> float:
    """Give the share of the size that is negative below some value, and positive above it."""
    below = np.cumsum(np.append(0, np.bincount(codes, weights * effects)))
    return float(0.5 + 0.5 * (below[-1] - 2 * below.min()) / (weights @ np.abs(effects)))
