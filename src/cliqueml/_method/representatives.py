"""Choose the real rows that stand for a categorical feature or a feature group."""

from collections.abc import Sequence

import numpy as np

from cliqueml._data.column import Column
from cliqueml._typing import Array


def distinct_rows(columns: Sequence[Column]) -> tuple[Array, Array, Array]:
    """Give the first row of each distinct value, each row's value number, and the counts."""
    codes = columns[0].codes()
    for column in columns[1:]:
        more = column.codes()
        codes = np.unique(codes * (more.max() + 1) + more, return_inverse=True)[1]
    first = np.empty(codes.max() + 1, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first, codes, np.bincount(codes)


def spread_rows(columns: Sequence[Column], n_grid: int) -> tuple[Array, Array]:
    """Give rows and weights: every distinct value if they are few, else evenly spaced picks.

    Levels are lined up by frequency, and a group's rows along its first principal component.
    A single column's missing value keeps its own share.
    """
    rows, codes, counts = distinct_rows(columns)
    n = len(codes)
    gap = len(columns) == 1 and bool(columns[0].missing.any())
    n_values = len(rows) - gap
    if n_values <= n_grid:
        return rows, counts / n
    if len(columns) == 1:
        order = np.argsort(-counts[:n_values], kind="stable")
    else:
        order = np.lexsort((rows, _main_axis(columns)[rows]))
    ends = np.cumsum(counts[order])
    ranks = np.around(np.linspace(0, 1, n_grid) * (ends[-1] - 1))
    picked, times = np.unique(order[np.searchsorted(ends, ranks, side="right")], return_counts=True)
    weights = times / n_grid * (ends[-1] / n)
    if gap:
        return np.append(rows[picked], rows[-1]), np.append(weights, counts[-1] / n)
    return rows[picked], weights


def _main_axis(columns: Sequence[Column]) -> Array:
    """Score rows on the first principal component of the ranks, whatever the column order."""
    ranks = []
    for column in columns:
        codes = column.codes()
        counts = np.bincount(codes)
        rank = (np.cumsum(counts) - counts / 2)[codes] - len(codes) / 2
        ranks.append(rank / (rank.std() or 1.0))
    matrix = np.column_stack(sorted(ranks, key=lambda rank: rank.tobytes()))
    axis = np.linalg.eigh(matrix.T @ matrix)[1][:, -1]
    axis *= np.sign(axis[np.argmax(np.abs(axis) > 1e-6)])
    return np.asarray(np.round(matrix @ axis, 9))
