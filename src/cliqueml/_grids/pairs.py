"""Which pairs of features to explain."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from cliqueml._grids.grids import Grid
from cliqueml._messages import check_integer, show, suggestion
from cliqueml._typing import Array


@dataclass(frozen=True)
class IfCheap:
    """The leading `count` pairs, unless that would slow the run much. It is the command's default."""

    count: int


def resolve_pairs(given: Any, grids: Sequence[Grid]) -> int | Array:
    """Give the number of leading pairs to find, or the ``(pairs, 2)`` positions of those named."""
    if not len(all_pairs(range(min(len(grids), 50)), grids)):
        raise ValueError("pairs needs two features that share no column. Explain more features.")
    if isinstance(given, Integral):
        return check_integer("pairs", given, 1)
    names: list[Hashable] = [grid.feature.name for grid in grids]
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not listed or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in listed):
        raise TypeError(
            f"pairs must be a number of pairs, or a list such as [('a', 'b')]; got {show(given)}."
        )
    positions = (tuple(sorted(_position(name, names) for name in pair)) for pair in listed)
    pairs = list(dict.fromkeys(positions))
    for j, k in pairs:
        if j == k or not len(all_pairs([j, k], grids)):
            raise ValueError(
                f"pairs joins {show(names[j])} with {show(names[k])}, which share a column. "
                "Name two separate features."
            )
    return np.array(pairs)


def _position(name: Any, names: list[Hashable]) -> int:
    if name in names:
        return names.index(name)
    by_position = isinstance(name, Integral) and not any(isinstance(n, Integral) for n in names)
    if by_position and 0 <= int(name) < len(names):
        return int(name)
    raise ValueError(
        f"pairs names {show(name)}, which is not an explained feature. {suggestion(name, names)}"
    )


def all_pairs(features: Iterable[int], grids: Sequence[Grid]) -> Array:
    """Give ``(pairs, 2)``, each in ascending order, leaving out those that share a column."""
    chosen = np.sort(np.fromiter(features, np.intp))
    pairs = chosen[np.column_stack(np.triu_indices(len(chosen), 1))]
    columns = {f: set(grids[f].feature.columns) for f in chosen.tolist()}
    if len(set().union(*columns.values())) == sum(map(len, columns.values())):
        return pairs
    return pairs[[columns[j].isdisjoint(columns[k]) for j, k in pairs.tolist()]]


def fewest_cells(sizes: Array, count: int) -> float:
    """Give the least number of combinations of values that `count` pairs of these grid sizes have."""
    distinct, n = np.unique(np.sort(sizes)[: count + 1], return_counts=True)
    j, k = np.triu_indices(len(distinct))
    cells = distinct[j] * distinct[k]
    n_alike = np.where(j == k, n[j] * (n[j] - 1) // 2, n[j] * n[k])
    order = np.argsort(cells)
    n_taken = np.diff(np.minimum(np.cumsum(n_alike[order]), count), prepend=0)
    return float(n_taken @ cells[order])


def coarse(grid: Grid, n_slots: int) -> Grid:
    """Keep a few evenly spread slots, for screening."""
    if len(grid.weights) <= n_slots:
        return grid
    picks = np.searchsorted(np.cumsum(grid.weights), (np.arange(n_slots) + 0.5) / n_slots)
    slots, counts = np.unique(picks, return_counts=True)
    return replace(grid, weights=counts / n_slots, kept=slots)
