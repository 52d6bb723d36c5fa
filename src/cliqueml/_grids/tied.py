"""The grid of a set of tied columns: made-up rows that keep the tie, each standing for a cell of rows.

A point is ``a + b - c``, of three real rows near the cell's centre. So a sum stays exact, whole
numbers stay whole, a smooth relation nearly holds, and a pickled explainer stores no real row.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._grids.representatives import distinct_rows
from cliqueml._typing import Array

#: A cell has at least this many rows, so that no point describes one person.
_FEWEST_ROWS = 3
_MOST_KINDS = 100
#: Past `n_grid` cells, and up to twice as many, they are split while they hide this share of the variance.
_MOST_HIDDEN = 0.03
_NEIGHBOURS = 6
#: A quartile's cell reaches over this share of the rows on each side.
_BAND = 0.015
_A, _B, _C = np.indices((_NEIGHBOURS,) * 3).reshape(3, -1)[:, ::-1]


def tied_points(columns: Sequence[Column], n_grid: int) -> tuple[Array, Array, int]:
    """Give the rows ``(3, points)`` that each point is made of, and the points' weights.

    The first points may lie at the leading column's quartiles, for what-ifs. Their number comes last.
    """
    kinds = _kinds(columns)
    rows = np.flatnonzero(kinds >= 0)
    numbers = [column.floats()[rows] for column in columns if column.kind != "level"]
    x = np.nan_to_num(np.column_stack(numbers or [np.zeros(len(rows))]), posinf=0, neginf=0)
    places = _places(x)
    cells = kinds[rows]
    bands = _at_quartiles(columns[0].take(rows), cells)
    for k, band in enumerate(bands):
        cells[band] = k - len(bands)
    cells = _split(places, np.unique(cells, return_inverse=True)[1], n_grid, len(bands))
    return rows[_triples(x, places, cells)], np.bincount(cells) / len(cells), len(bands)


def _at_quartiles(leader: Column, kinds: Array) -> list[Array]:
    """Give the rows nearest to each quartile, of the commonest kind there. Give none if those are alike."""
    if leader.kind == "level":
        return []
    x = leader.floats()
    order = np.argsort(x, kind="stable")[np.isfinite(np.sort(x))]
    reach = max(_NEIGHBOURS, round(_BAND * len(order)))
    if len(order) < 8 * reach:
        return []
    bands = [
        order[middle - reach : middle + reach] for middle in len(order) * np.array([1, 3]) // 4
    ]
    bands = [band[kinds[band] == np.bincount(kinds[band]).argmax()] for band in bands]
    are_apart = x[bands[0]].max() < x[bands[1]].min()
    return bands if are_apart and min(map(len, bands)) >= _FEWEST_ROWS else []


def _kinds(columns: Sequence[Column]) -> Array:
    """Number the rows by their levels and by which numbers they lack. Rare kinds are -1."""
    traits = [
        one if one.kind == "level" else Column("number", np.isfinite(one.floats()), one.missing)
        for one in columns
    ]
    _, codes, counts = distinct_rows(traits)
    common = np.argsort(-counts, kind="stable")[:_MOST_KINDS]
    common = common[counts[common] >= min(_FEWEST_ROWS, counts.max())]
    return pd.Index(common).get_indexer(pd.Index(codes))


def _places(x: Array) -> Array:
    """Scale each column. Its ranks resolve the bulk of the rows, and its values the tails."""
    both = np.stack([x / np.maximum(np.abs(x).max(axis=0), 1e-300), pd.DataFrame(x).rank()])
    both -= both.mean(axis=1, keepdims=True)
    return np.asarray((both / np.maximum(both.std(axis=1, keepdims=True), 1e-12)).sum(axis=0))


def _means(x: Array, cells: Array) -> Array:
    sums = np.column_stack([np.bincount(cells, column) for column in x.T])
    return np.asarray(sums / np.bincount(cells)[:, None])


def _split(places: Array, cells: Array, n_grid: int, n_whole: int) -> Array:
    """Cut the most varied cells in two, at the mean of their widest column. The first `n_whole` stay."""
    everyone = np.arange(len(cells))
    while True:
        sizes = np.bincount(cells)
        deviations = places - _means(places, cells)[cells]
        variances = _means(np.square(deviations), cells)
        hidden = sizes * variances.sum(axis=1)
        hidden[:n_whole] = 0
        is_coarse = hidden.sum() > _MOST_HIDDEN * np.square(places).sum()
        room = (2 * n_grid if is_coarse else n_grid) - len(sizes)
        is_upper = deviations[everyone, variances.argmax(axis=1)[cells]] > 1e-9
        n_upper = np.bincount(cells, is_upper)
        hidden[np.minimum(n_upper, sizes - n_upper) < _FEWEST_ROWS] = 0
        if room <= 0 or not hidden.any():
            return cells
        chosen = np.argsort(-hidden.round(6), kind="stable")[:room]
        chosen = chosen[hidden[chosen] > hidden.max() / 4]
        new = np.full(len(sizes), -1)
        new[chosen] = len(sizes) + np.arange(len(chosen))
        cells = np.where(is_upper & (new[cells] >= 0), new[cells], cells)


def _triples(x: Array, places: Array, cells: Array) -> Array:
    """Choose for each cell the ``a + b - c`` that is nearest to its mean, and is no row of its own."""
    sizes = np.bincount(cells)
    scale = np.maximum(np.abs(x - x.mean(axis=0)).mean(axis=0), 1e-300)
    distances = np.square(places - _means(places, cells)[cells]).sum(axis=1)
    steps = np.arange(_NEIGHBOURS) % sizes[:, None]
    near = np.lexsort((distances.round(9), cells))[(np.cumsum(sizes) - sizes)[:, None] + steps]
    # With the columns first, each test runs along all cells' candidates at once.
    around = x.T[:, near]
    points = around[..., _A] + (around[..., _B] - around[..., _C])
    misses = np.square((points - _means(x, cells).T[..., None]) / scale[:, None, None]).sum(axis=0)
    low, high = around.min(axis=2, keepdims=True), around.max(axis=2, keepdims=True)
    is_outside = ((points < low) | (points > high)).any(axis=0)
    rows = np.moveaxis(around, 2, 0)[..., None]
    n_alike = sum((np.abs(points - row) <= 1e-12 * np.abs(row)).all(axis=0) for row in rows)
    is_own = (n_alike > 0) & (n_alike < _FEWEST_ROWS)
    least, most = x.min(axis=0)[:, None, None], x.max(axis=0)[:, None, None]
    is_impossible = ((points < least) | (points > most)).any(axis=0)
    faults = 4 * is_impossible + 2 * is_own + is_outside
    is_best = faults == faults.min(axis=1, keepdims=True)
    best = np.where(is_best, misses.round(9), np.inf).argmin(axis=1)
    return np.take_along_axis(near, np.column_stack([_A[best], _B[best], _C[best]]), axis=1).T
