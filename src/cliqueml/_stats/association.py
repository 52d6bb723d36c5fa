"""How strongly two columns of any kind go together, from 0 to 1."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._typing import Array

_FEWEST_ROWS = 10
#: A category with more levels is not compared, and nor are any beyond this many levels in all.
_MOST_LEVELS = 200
_MOST_FLAGS = 5000


def associations(columns: Sequence[Column]) -> Array:
    """Give ``(columns, columns)``, on the rows where both numbers are present.

    Two numbers have Spearman's correlation, a number and a category the correlation ratio of the
    ranks, and two categories Cramér's V. The last two are corrected for their number of levels.
    """
    found = np.zeros((len(columns), len(columns)))
    numbers = [j for j, column in enumerate(columns) if column.kind != "level"]
    categories, flags, starts = _level_flags(columns)
    if numbers:
        ranks = ranked(np.column_stack([columns[j].floats() for j in numbers]))
        found[np.ix_(numbers, numbers)] = np.abs(correlations(ranks))
    if categories:
        found[np.ix_(categories, categories)] = _cramer(flags, starts)
    if categories and numbers:
        ratios = _correlation_ratio(flags, starts, ranks)
        found[np.ix_(categories, numbers)] = ratios
        found[np.ix_(numbers, categories)] = ratios.T
    np.fill_diagonal(found, 1)
    return np.minimum(found, 1)


def ranked(x: Array) -> Array:
    """Rank each column of ``(rows, columns)``. Equal values share a rank, and NaN stays."""
    return pd.DataFrame(x).rank().to_numpy()


def standardised(x: Array) -> Array:
    """Give each column a mean of 0 and a variance of 1 over its finite values. The others get 0."""
    known = np.isfinite(x)
    counts = np.maximum(known.sum(axis=0), 1)
    x = np.where(known, x, 0)
    x = x / np.maximum(np.abs(x).max(axis=0), 1e-300)  # So that no square overflows.
    x = (x - x.sum(axis=0) / counts) * known
    spread = np.sqrt(np.square(x).sum(axis=0) / counts)
    return np.asarray(x / np.where(spread > 1e-13, spread, np.inf))


def correlations(x: Array) -> Array:
    """Give Pearson's correlation of every two columns, on the rows where both are finite."""
    known = np.isfinite(x).astype(np.float64)
    x = standardised(x)
    if known.all():
        return np.asarray(x.T @ x / len(x))
    counts = known.T @ known
    sums = x.T @ known / np.sqrt(np.maximum(counts, 1))
    squares = np.square(x).T @ known - np.square(sums)
    spread = np.sqrt(np.maximum(squares * squares.T, 0))
    is_known = (counts >= _FEWEST_ROWS) & (np.minimum(squares, squares.T) > 1e-9)
    return np.asarray((x.T @ x - sums * sums.T) / np.where(is_known, spread, np.inf))


def _level_flags(columns: Sequence[Column]) -> tuple[list[int], Array, Array]:
    """Give the categories to compare, their levels' flags ``(rows, levels)``, and where each starts."""
    chosen = []
    flags = []
    starts = [0]
    for j, column in enumerate(columns):
        if column.kind == "level":
            codes, levels = pd.factorize(column.keys, use_na_sentinel=False)
            most = min(len(codes) / 2, _MOST_LEVELS, _MOST_FLAGS - starts[-1])
            if 1 < len(levels) <= most:
                chosen.append(j)
                flags.append(codes[:, None] == np.arange(len(levels)))
                starts.append(starts[-1] + len(levels))
    return chosen, np.hstack(flags or [[]], dtype=np.float32), np.array(starts[:-1])


def _correlation_ratio(flags: Array, starts: Array, ranks: Array) -> Array:
    """Give ``(categories, numbers)``: the root of the adjusted R² of the ranks on the levels."""
    known = np.isfinite(ranks)
    scores = standardised(ranks)
    counts = flags.T @ known.astype(np.float32)
    between = np.add.reduceat(np.square(flags.T @ scores) / np.maximum(counts, 1), starts)
    n_rows = known.sum(axis=0)
    freedom = n_rows - np.add.reduceat(counts > 0, starts, dtype=np.intp)
    left = (1 - between / np.maximum(n_rows, 1)) * (n_rows - 1) / np.maximum(freedom, 1)
    return np.asarray(np.sqrt(np.maximum(1 - left, 0)) * (freedom >= _FEWEST_ROWS))


def _cramer(flags: Array, starts: Array) -> Array:
    """Give Cramér's V of every two categories, with Bergsma's (2013) correction."""
    n_rows = len(flags)
    scaled = flags / np.sqrt(flags.sum(axis=0))
    shares = np.square(scaled.T @ scaled)
    phi = np.add.reduceat(np.add.reduceat(shares, starts, dtype=np.float64), starts, axis=1) - 1
    freedom = np.diff(starts, append=flags.shape[1]) - 1
    excess = phi - np.outer(freedom, freedom) / (n_rows - 1)
    room = freedom - np.square(freedom) / (n_rows - 1)
    return np.asarray(np.sqrt(np.maximum(excess, 0) / np.minimum.outer(room, room)))
