"""Which of a column's sorted numbers become grid points, and how much each point weighs.

Each rule takes a `block` of sorted columns, as ``(columns, rows)`` with missing values last, and the
number of values `n_present` in each, as ``(columns, 1)``. It gives two ``(columns, n_grid)`` arrays:
the ascending positions of the points, and their relative weights. A point may repeat.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from cliqueml._typing import Array

Rule: TypeAlias = Callable[[Array, Array, int], tuple[Array, Array]]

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
    weights, variance_shares = _split_rows(numbers, ranks)
    has_ties = (np.diff(np.take_along_axis(numbers, ranks, axis=1)) == 0).any(axis=1)
    uneven = np.flatnonzero(has_ties | (variance_shares > _MOST_VARIANCE).any(axis=1))
    for k in uneven:
        n = n_present[k, 0]
        better = _moved_points(block[k, :n], numbers[k, :n], ranks[k])
        ranks[k] = n - 1  # The last point is the maximum, and spare points repeat it.
        n_inner = max(1, len(better) - 1)
        ranks[k, :n_inner] = better[:n_inner]
    if len(uneven):
        weights[uneven] = _split_rows(numbers[uneven], ranks[uneven])[0]
    return ranks, weights


def _nearest_ranks(n_present: Array, shares: Array) -> Array:
    """Give the positions that ``np.quantile(x, shares, method="nearest")`` picks."""
    return np.asarray(np.rint((n_present - 1) * shares), dtype=np.intp)


def _split_rows(numbers: Array, ranks: Array) -> tuple[Array, Array]:
    """Give the rows that each point stands for, and each interval's share of the grid's variance.

    The last point of a column must be its last present value.
    """
    points = np.take_along_axis(numbers, ranks, axis=1)
    widths = np.diff(points)
    counts = np.diff(ranks)
    starts = ranks + numbers.shape[1] * np.arange(len(numbers))[:, None]
    starts = starts.ravel()
    offsets = numbers.ravel() - np.repeat(points, np.diff(starts, append=numbers.size))
    sums = np.add.reduceat(offsets, starts).reshape(ranks.shape)[:, :-1]
    upper = np.divide(sums, widths, out=np.zeros(widths.shape), where=widths > 0)
    weights = np.ones(ranks.shape)
    weights[:, :-1] = counts - upper
    weights[:, 1:] += upper
    mean = np.average(points, axis=1, weights=weights, keepdims=True)
    squares = (weights * np.square(points - mean)).sum(axis=1, keepdims=True)
    within = np.square(widths) * upper * (1 - upper / np.maximum(counts, 1))
    return weights, within / np.maximum(squares, 1e-300)


def _moved_points(values: Array, numbers: Array, ranks: Array) -> Array:
    """Give better positions for one column with ties or a long tail. `numbers` are `values` as floats."""
    n_grid = len(ranks)
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    if len(starts) <= n_grid:
        return starts
    # A value that holds several points passes some to the values beside it. Otherwise the real
    # values next to a code such as -999 would all count as the first point beyond them.
    held, times = np.unique(starts.searchsorted(ranks, "right") - 1, return_counts=True)
    beside = np.clip([held[times > 1] - 1, held[times > 1] + 1], 0, len(starts) - 1)
    ranks = starts[np.union1d(held, np.setdiff1d(beside, held)[: n_grid - len(held)])]
    for _ in range(n_grid // 3):
        closed = np.append(ranks, len(values) - 1)
        variance_shares = _split_rows(numbers[None], closed[None])[1][0]
        k = variance_shares.argmax()
        inside = numbers[numbers.searchsorted(numbers[closed[k]], "right") : closed[k + 1]]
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
