"""The search for a row's neighbours at all slots of a feature at once.

A key is a distance whose last bits hold the point's number. Positive floats sort as their bits do,
so each slot keeps its best keys in order by minima and maxima alone, without a branch.
"""

from typing import NamedTuple

import numpy as np

from cliqueml._engines.compiler import Int, compiled, inlined
from cliqueml._typing import Array

_FARTHEST = 1e300
#: Slots are padded to a multiple of this, so that the loops over them have no scalar tail.
_LANES = 16


class Query(NamedTuple):
    """`distances` ``(rows, points)`` are those of the rows as they are, and `seeds` some near points.

    `points` ``(columns, points)``, `old` ``(rows, columns)`` and `new` ``(1 or rows, columns, M)``
    hold the feature's columns only. `targets` is ``(points, scores)``.
    """

    distances: Array
    seeds: Array
    points: Array
    old: Array
    new: Array
    targets: Array
    k: int
    squared: bool
    weighted: bool
    mask: int  # The bits of a key that hold the point's number.


@inlined
def _term(gap: float, squared: bool) -> float:
    return gap * gap if squared else abs(gap)


@compiled
def search(query: Query, raw: Array, gap: Array, closest: Array) -> None:
    """Add the neighbours' mean to `raw` ``(rows, M, scores)``; fill `gap` and `closest` ``(rows, M)``.

    `gap` lies between the last neighbour and the next point. The seeds set a bound, and a point
    that is beyond it on the other columns alone is not tried.
    """
    n_columns, n_points = query.points.shape
    width = -(-raw.shape[1] // _LANES) * _LANES
    rest = np.empty(n_points)
    queue = np.empty(n_points + 1, np.uint64)
    values = np.empty((n_columns, width))
    trial = np.empty(width)
    bits = trial.view(np.int64)
    best = np.empty((query.k + 1, width))
    keys = best.view(np.int64)
    for row in range(len(raw)):
        _start_row(query, row, rest, values)
        best[:] = _FARTHEST
        for point in query.seeds[row]:
            _measure(query, point, rest, values, trial)
            _insert(point, query.mask, bits, keys)
            rest[point] = np.inf
        bound = best[query.k].max()
        n_queued = 0
        for point in range(n_points):
            queue[np.uint64(n_queued)] = point
            n_queued += rest[point] < bound
        for q in range(n_queued):
            _measure(query, queue[q], rest, values, trial)
            _insert(queue[q], query.mask, bits, keys)
        for m in range(raw.shape[1]):
            gap[row, m] = best[query.k, m] - best[query.k - 1, m]
            closest[row, m] = best[0, m]
            _average(query, best[:, m], keys[:, m], raw[row, m])


@inlined
def _start_row(query: Query, row: Int, rest: Array, values: Array) -> None:
    """Fill `rest` with the distances on the other columns, and `values` with the padded slots."""
    new = query.new[min(row, len(query.new) - 1)]
    for point in range(len(rest)):
        rest[point] = query.distances[row, point]
    for c in range(len(values)):
        own = query.old[row, c]
        for point in range(len(rest)):
            rest[point] -= _term(own - query.points[c, point], query.squared)
        for m in range(values.shape[1]):
            values[c, m] = new[c, min(m, new.shape[1] - 1)]


@inlined
def _measure(query: Query, point: Int, rest: Array, values: Array, out: Array) -> None:
    """Fill `out` with a point's distance at each slot."""
    start = max(rest[point], 0.0)
    for m in range(len(out)):
        out[m] = start
    for c in range(len(query.points)):
        at = query.points[c, point]
        for m in range(len(out)):
            out[m] += _term(values[c, m] - at, query.squared)


@inlined
def _insert(point: Int, mask: Int, bits: Array, keys: Array) -> None:
    """Sort a point, with the `bits` of its distances, into each slot's `keys` ``(k + 1, slots)``."""
    n_nearer = 0
    for m in range(len(bits)):
        n_nearer += bits[m] < keys[len(keys) - 1, m]
    if not n_nearer:
        return
    for m in range(len(bits)):
        bits[m] = bits[m] & ~mask | np.int64(point)
    for place in range(len(keys)):
        for m in range(len(bits)):
            held = keys[place, m]
            offered = bits[m]
            keys[place, m] = min(held, offered)
            bits[m] = max(held, offered)


@inlined
def _average(query: Query, best: Array, keys: Array, out: Array) -> None:
    total = 0.0
    for place in range(query.k):
        weight = 1.0
        if query.weighted:
            distance = max(best[place], 1 / _FARTHEST)
            weight /= np.sqrt(distance) if query.squared else distance
        total += weight
        point = np.uint64(min(keys[place] & query.mask, len(query.targets) - 1))
        for score in range(len(out)):
            out[score] += weight * query.targets[point, score]
    for score in range(len(out)):
        out[score] /= total
