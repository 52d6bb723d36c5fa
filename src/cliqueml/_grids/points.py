"""Which of a column's sorted numbers become grid points, and how much each point weighs.

Each rule takes a `block` of sorted columns, as ``(columns, rows)`` with missing values last, and the
number of values `n_present` in each, as ``(columns, 1)``. It gives two ``(columns, n_grid)`` arrays:
the ascending positions of the points, and their relative weights. A point may repeat.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cliqueml._typing import Array

PointRule: TypeAlias = Callable[[Array, Array, int], tuple[Array, Array]]

#: Infinities are weighed as this number, whose square does not overflow.
_HUGE = 1e100
#: A tail gets another point while one of its intervals holds this share of the grid's variance.
_MOST_VARIANCE = 0.01


def quantiles(block: Array, n_present: Array, n_grid: int) -> tuple[Array, Array]:
    """The paper's rule: evenly spaced quantiles from the minimum to the maximum, equally weighted."""
    ranks = _nearest_ranks(n_present, np.linspace(0, 1, n_grid))
    return ranks, np.ones(ranks.shape)


def midpoints(block: Array, n_present: Array, n_grid: int) -> tuple[Array, Array]:
    """The middles of `n_grid` bands of equally many rows, equally weighted."""
    ranks = _nearest_ranks(n_present, (np.arange(n_grid) + 0.5) / n_grid)
    return ranks, np.ones(ranks.shape)


def weighted(block: Array, n_present: Array, n_grid: int) -> tuple[Array, Array]:
    """Quantiles that lie closer in the tails, each weighted by the rows that it stands for.

    Each row is split between its two neighbouring points, in proportion to nearness. For example,
    a 3 between the points 2 and 6 gives 3/4 to the first. So the grid has the column's mean.
    """
    numbers = np.clip(block.astype(np.float64, copy=False), -_HUGE, _HUGE)
    ranks = _nearest_ranks(n_present, (1 - np.cos(np.linspace(0, np.pi, n_grid))) / 2)
    is_step = block[:, 1:] > block[:, :-1]
    points = np.take_along_axis(block, ranks, axis=1)
    has_ties = ((points[:, 1:] == points[:, :-1]) & (ranks[:, 1:] > ranks[:, :-1])).any(axis=1)
    for k in np.flatnonzero(has_ties | (np.count_nonzero(is_step, axis=1) < n_grid)):
        _set_points(ranks[k], _past_ties(np.flatnonzero(is_step[k]) + 1, ranks[k]))
    weights, variance_shares = _split_rows(numbers, n_present, ranks)
    long_tailed = np.flatnonzero((variance_shares > _MOST_VARIANCE).any(axis=1))
    for k in long_tailed:
        _set_points(ranks[k], _into_tails(numbers[k, : n_present[k, 0]], ranks[k]))
    if len(long_tailed):
        moved = (numbers[long_tailed], n_present[long_tailed], ranks[long_tailed])
        weights[long_tailed] = _split_rows(*moved)[0]
    return ranks, weights


def _set_points(ranks: Array, chosen: Array) -> None:
    """Overwrite a column's `ranks`. Any spare points repeat the last."""
    ranks[:] = chosen[-1]
    ranks[: len(chosen)] = chosen


def _nearest_ranks(n_present: Array, shares: Array) -> Array:
    """Give the positions that ``np.quantile(x, shares, method="nearest")`` picks."""
    return np.asarray(np.rint((n_present - 1) * shares), dtype=np.intp)


def _split_rows(numbers: Array, n_present: Array | int, ranks: Array) -> tuple[Array, Array]:
    """Give the rows that each point stands for, and each interval's share of the grid's variance.

    The last point of a column must be its maximum.
    """
    points = np.take_along_axis(numbers, ranks, axis=1)
    widths = np.diff(points)
    counts = np.diff(ranks)
    starts = ranks + numbers.shape[1] * np.arange(len(numbers))[:, None]
    starts = starts.ravel()
    offsets = numbers.ravel() - np.repeat(points, np.diff(starts, append=numbers.size))
    sums = np.add.reduceat(offsets, starts).reshape(ranks.shape)[:, :-1]
    upper = np.divide(sums, widths, out=np.zeros(widths.shape), where=widths > 0)
    weights = np.hstack([counts - upper, n_present - ranks[:, -1:]])
    weights[:, 1:] += upper
    mean = (weights * points).sum(axis=1, keepdims=True) / n_present
    squares = (weights * np.square(points - mean)).sum(axis=1, keepdims=True)
    within = np.square(widths) * upper * (1 - upper / np.maximum(counts, 1))
    return weights, within / np.maximum(squares, 1e-300)


def _past_ties(steps: Array, ranks: Array) -> Array:
    """Give the positions of distinct points, for a column whose value changes at these `steps`.

    A value that holds several points passes some to the values beside it. Otherwise the real values
    next to a code such as -999 would all count as the first point beyond them.
    """
    starts = np.append(0, steps)
    if len(starts) <= len(ranks):
        return starts
    held = np.bincount(steps.searchsorted(ranks, "right"))
    is_beside = np.convolve(held > 1, [1, 0, 1], "same") > 0
    n_spare = len(ranks) - np.count_nonzero(held)
    held[np.flatnonzero(is_beside & (held == 0))[:n_spare]] = 1
    return np.asarray(starts[held > 0])


def _into_tails(numbers: Array, ranks: Array) -> Array:
    """Give positions of distinct points, with more of them where an interval holds much variance."""
    n_grid = len(ranks)
    ranks = np.unique(numbers.searchsorted(numbers[ranks]))  # Each is the first of its ties.
    for _ in range(n_grid // 3):
        variance_shares = _split_rows(numbers[None], len(numbers), ranks[None])[1][0]
        k = variance_shares.argmax()
        inside = numbers[numbers.searchsorted(numbers[ranks[k]], "right") : ranks[k + 1]]
        if variance_shares[k] <= _MOST_VARIANCE or not len(inside):
            break
        ranks = np.union1d(ranks, numbers.searchsorted(min(inside.mean(), inside[-1])))
        if len(ranks) > n_grid:
            ranks = np.delete(ranks, _least_needed(numbers, ranks))
    return ranks


def _least_needed(numbers: Array, ranks: Array) -> int:
    """Find the inner point whose removal leaves the mildest interval, in rows and in variance."""
    share = (ranks[2:] - ranks[:-2]) / len(numbers)
    width = (numbers[ranks[2:]] - numbers[ranks[:-2]]) / numbers.std()
    return 1 + int(np.argmin(share**2 + share * width**2 / 4))
