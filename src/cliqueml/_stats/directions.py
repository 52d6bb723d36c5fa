"""Which way a feature pushes the prediction.

A direction needs two things. The mean curve must mainly move one way, which a U or a peak does not.
And the rows must agree, which they do not where another feature turns the direction round.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cliqueml._data.column import Column
from cliqueml._typing import Array

_BANDS = 10
#: The share of the rows' total move that must go one way.
_LEAST_AGREEMENT = 0.8
#: The largest move against the trend, as a share of the move with it.
_MOST_SETBACK = 0.2
#: The quartiles stand for the feature if rows move between them by this share of the mean effect.
_TELLING = 0.5
#: They show the curve's main move if they cover this share of it.
_MAIN_SHARE = 0.3
#: A sentence names values outside this share of the rows, at each end, only if it must.
_TAIL = 0.02
Kind = Literal["up", "down", "mixed", "none", "level"]


@dataclass(frozen=True)
class Direction:
    """Setting the feature to `end` instead of `start` moves the output by `change`, on average.

    None is a missing value. For the kind "level", `best` is the one that raises the output most.
    A "mixed" one may have a `shape`, and then a `turn`: the values at which the curve starts, turns and
    ends, each with the output there less that at the turn.
    """

    kind: Kind
    change: float = np.nan
    start: Any = np.nan
    end: Any = np.nan
    best: Any = None
    shape: Literal["valley", "peak"] | None = None
    turn: tuple[tuple[Any, float], ...] = ()
    #: If it matters, what a missing value does, against the feature's other values.
    if_missing: float | None = None

    @property
    def label(self) -> Any:
        if self.kind != "level":
            return self.kind
        return "missing" if self.best is None else self.best


@dataclass(frozen=True)
class Trend:
    """The mean output at each of a feature's distinct `values`, against its weighted mean."""

    values: Column
    heights: Array
    weights: Array
    n_bands: int = _BANDS

    @classmethod
    def of_effects(cls, effects: Array, column: Column, weights: Array) -> "Trend":
        """Compare different rows, for want of what the model does to the same ones."""
        _, first, codes = np.unique(column.codes(), return_index=True, return_inverse=True)
        totals = np.bincount(codes, weights)
        heights = np.bincount(codes, weights * effects) / totals
        return cls(column.take(first), heights, totals / totals.sum())

    @property
    def order(self) -> Array:
        """The places of the finite numbers or dates, ascending."""
        x = self.values.floats()
        return np.asarray(np.argsort(x, kind="stable")[np.isfinite(np.sort(x))])

    def bands(self, most: int | None = None) -> tuple[Array, Array]:
        """Give the mean value and height in bands of about equal weight."""
        most = most or self.n_bands
        order = self.order
        weights = self.weights[order]
        bands = np.arange(len(order))
        if len(order) > most:
            middles = (np.cumsum(weights) - weights / 2) / weights.sum()
            bands = np.unique(middles * most // 1, return_inverse=True)[1]
        totals = np.bincount(bands, weights)
        centres = np.bincount(bands, weights * self.values.floats()[order]) / totals
        return centres, np.bincount(bands, weights * self.heights[order]) / totals

    def swings(self) -> tuple[float, float]:
        """Give the largest rise and the largest fall, from a band to a later one."""
        heights = self.bands()[1]
        rises = heights - np.minimum.accumulate(heights)
        falls = np.maximum.accumulate(heights) - heights
        return float(rises.max(initial=0)), float(falls.max(initial=0))

    def _usual(self) -> Array:
        """Give the places in order, less the far tails unless the curve moves mainly there."""
        order = self.order
        reached = np.cumsum(self.weights[order]) / self.weights[order].sum()
        inner = order[(reached > _TAIL) & (np.append(0, reached[:-1]) < 1 - _TAIL)]
        return inner if np.ptp(self.heights[inner]) >= _TELLING * max(self.swings()) else order

    def shape(self, size: float) -> Literal["valley", "peak"] | None:
        """Say whether the curve turns just once, with both arms large beside the mean effect `size`."""
        bands = self.bands()[1]
        for shape in ("valley", "peak"):
            heights = bands if shape == "valley" else -bands
            k = int(heights.argmin())
            arms = [heights[k::-1], heights[k:]]
            shorter, longer = sorted(arm.max() - arm[0] for arm in arms)
            setback = max((np.maximum.accumulate(arm) - arm).max() for arm in arms)
            if shorter > max(_MOST_SETBACK * longer, _TELLING * size, 2 * setback):
                return shape
        return None

    def turn(self, shape: str) -> list[int]:
        """Give the places at which a valley or a peak starts, turns and ends."""
        order = self._usual()
        heights = self.heights[order] * (1 if shape == "valley" else -1)
        k = int(heights.argmin())
        ends = (k - heights[k::-1].argmax(), k, k + heights[k:].argmax())
        return [int(order[end]) for end in ends]

    def widest(self, kind: Kind) -> tuple[int, int]:
        """Give the places between which the curve rises or falls most, as near as can be."""
        order = self._usual()
        heights = self.heights[order] * (1 if kind == "up" else -1)
        gains = heights - np.minimum.accumulate(heights)
        rounding = 1e-9 * gains.max()
        end = int(np.argmax(gains >= gains.max() - rounding))
        start = np.flatnonzero(heights[: end + 1] <= heights[: end + 1].min() + rounding)[-1]
        return int(order[start]), int(order[end])


def agree(moves: Array, weights: Array) -> bool:
    """Say whether most of the rows' total move goes one way."""
    return bool(abs(weights @ moves) >= (2 * _LEAST_AGREEMENT - 1) * (weights @ np.abs(moves)))


def is_telling(move: float, size: float) -> bool:
    """Say whether a move accounts for a feature whose mean absolute effect is `size`."""
    return abs(move) >= _TELLING * size


def along_values(
    trend: Trend, quartiles: tuple[int, int], moves: Array, size: float, weights: Array
) -> Kind | None:
    """Judge by the mean curve, and by each row's move between the quartiles. None if they cannot tell.

    `size` is the mean absolute effect, and the rows' `weights` sum to 1.
    """
    rise, fall = trend.swings()
    typical = float(weights @ np.abs(moves))
    way = _sign(float(weights @ moves))
    if min(rise, fall) > _MOST_SETBACK * max(rise, fall, typical):
        return "mixed"
    main = _sign(rise - fall)
    swing = max(rise, fall)
    sign = 1 if main == "up" else -1
    along = sign * (trend.heights[quartiles[1]] - trend.heights[quartiles[0]])
    against = (typical - sign * weights @ moves) / 2
    # The main move may lie beyond a quartile, and then outweighs what rows do between the two.
    is_minor = along < _MAIN_SHARE * swing and against < _MOST_SETBACK * swing
    if is_telling(typical, size):
        if is_minor and is_telling(swing, size):
            return main
        return way if agree(moves, weights) else "mixed"
    if moves.any() and (moves.min() >= 0 or moves.max() <= 0) and min(rise, fall) < 1e-9 * size:
        return way
    return None


def along_effects(effects: Array, column: Column, weights: Array) -> Kind:
    """Judge by whether the effects have one sign below some value, and the other above it."""
    rise, fall = Trend.of_effects(effects, column, weights).swings()
    if not rise and not fall:
        return "none"
    if min(rise, fall) >= 2 * _MOST_SETBACK * max(rise, fall):  # Means of other rows are noisy.
        return "mixed"
    known = ~column.missing
    signed = (weights * effects)[known] * np.sign(rise - fall)
    below = np.cumsum(np.append(0, np.bincount(column.codes()[known], signed)))
    agrees = below[-1] - 2 * below.min() >= (2 * _LEAST_AGREEMENT - 1) * np.abs(signed).sum()
    return _sign(rise - fall) if agrees else "mixed"


def _sign(move: float) -> Kind:
    return "up" if move > 0 else "down"
