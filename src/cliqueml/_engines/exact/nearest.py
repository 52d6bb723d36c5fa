"""The compiled search for a row's neighbours at all slots of a feature at once.

A key is a distance whose last bits hold the point's number. Positive floats sort as their bits do,
so each slot keeps its best keys in order by minima and maxima alone, without a branch.
"""

from typing import NamedTuple

import numpy as np

from cliqueml._engines.compiler import compiled, inlined
from cliqueml._typing import Array

_FARTHEST = 1e300
#: Slots are padded to a multiple of this, so that the loops over them have no scalar tail.
_LANES = 16


class Rule(NamedTuple):
    k: int
    squared: bool
    weighted: bool


@inlined
def _term(gap: float, squared: bool) -> float:
    return gap * gap if squared else abs(gap)


@compiled
def search(
    rule: Rule,
    distances: Array,
    seeds: Array,
    points: Array,
    old: Array,
    new: Array,
    targets: Array,
    raw: Array,
    gap: Array,
    closest: Array,
) -> None:
    """Fill `raw` ``(rows, M, scores)``, and `gap` and `closest` ``(rows, M)``.

    `points` ``(columns, points)``, `old` ``(rows, columns)`` and `new` ``(1 or rows, columns, M)``
    hold the feature's columns only. `gap` lies between the last neighbour and the next point.
    """
    k, squared, weighted = rule
    n_columns, n_points = points.shape
    n_slots = new.shape[2]
    width = -(-n_slots // _LANES) * _LANES
    mask = 1
    while mask < n_points:
        mask = 2 * mask + 1
    rest = np.empty(n_points)
    queue = np.empty(n_points + 1, np.uint64)
    values = np.empty((n_columns, width))
    trial = np.empty(width)
    bits = trial.view(np.int64)
    best = np.empty((k + 1, width))
    keys = best.view(np.int64)
    for row in range(len(distances)):
        for s in range(n_points):
            rest[s] = distances[row, s]
        for c in range(n_columns):
            own = old[row, c]
            for s in range(n_points):
                rest[s] -= _term(own - points[c, s], squared)
            for m in range(width):
                values[c, m] = new[min(row, len(new) - 1), c, min(m, n_slots - 1)]
        best[:] = _FARTHEST
        n_queued = seeds.shape[1]
        for q in range(n_queued):
            queue[q] = seeds[row, q]
        for stage in range(2):
            for q in range(n_queued):
                point = queue[q]
                start = max(rest[point], 0.0)
                for m in range(width):
                    trial[m] = start
                for c in range(n_columns):
                    at = points[c, point]
                    for m in range(width):
                        trial[m] += _term(values[c, m] - at, squared)
                n_nearer = 0
                for m in range(width):
                    n_nearer += trial[m] < best[k, m]
                if not n_nearer:
                    continue
                for m in range(width):
                    bits[m] = bits[m] & ~mask | np.int64(point)
                for place in range(k + 1):
                    for m in range(width):
                        held = keys[place, m]
                        offered = bits[m]
                        keys[place, m] = min(held, offered)
                        bits[m] = max(held, offered)
            if stage == 0:
                for q in range(n_queued):
                    rest[queue[q]] = np.inf
                bound = best[k].max()
                n_queued = 0
                for s in range(n_points):
                    queue[np.uint64(n_queued)] = s
                    n_queued += rest[s] < bound
        for m in range(n_slots):
            gap[row, m] = best[k, m] - best[k - 1, m]
            closest[row, m] = best[0, m]
            total = 0.0
            for place in range(k):
                weight = 1.0
                if weighted:
                    distance = max(best[place, m], 1 / _FARTHEST)
                    weight /= np.sqrt(distance) if squared else distance
                total += weight
                point = np.uint64(min(keys[place, m] & mask, n_points - 1))
                for score in range(targets.shape[1]):
                    raw[row, m, score] += weight * targets[point, score]
            for score in range(targets.shape[1]):
                raw[row, m, score] /= total
