"""The compiled output of a single layer of rectified units, at all slots of a feature at once."""

import numpy as np

from cliqueml._engines.compiler import compiled, worth_waiting
from cliqueml._typing import Array

#: About how many seconds a matrix product takes for one unit's term, and the kernel to compile.
_SECONDS_A_TERM = 2e-9
_TO_COMPILE = 1.0
#: Units added in one pass over the rows, which spares loading and storing the totals.
_TOGETHER = 4


def is_worth_compiling(n_terms: float) -> bool:
    """Say whether to wait for the kernel. Otherwise the layer is run as those of deeper networks are."""
    return worth_waiting([_add_units], n_terms * _SECONDS_A_TERM, _TO_COMPILE)


def sum_maxima(sums: Array, floors: Array, weights: Array) -> Array:
    """Give ``Σ_u weights[u] · max(sums[u, row], floors[slot, u])`` as ``(slots, rows)``."""
    if not len(sums) == floors.shape[1] == len(weights):
        raise ValueError("sums, floors and weights must have the same units")
    out = np.zeros((len(floors), sums.shape[1]))
    _add_units(np.ascontiguousarray(sums), np.ascontiguousarray(floors), weights.copy(), out)
    return out


@compiled
def _add_units(sums: Array, floors: Array, weights: Array, out: Array) -> None:
    n_together = len(weights) - len(weights) % _TOGETHER
    for first in range(0, n_together, _TOGETHER):
        for slot in range(len(out)):
            for row in range(out.shape[1]):
                total = out[slot, row]
                for k in range(_TOGETHER):
                    unit = np.uint64(first + k)
                    total += weights[unit] * max(sums[unit, row], floors[slot, unit])
                out[slot, row] = total
    for last in range(n_together, len(weights)):
        for slot in range(len(out)):
            for row in range(out.shape[1]):
                out[slot, row] += weights[last] * max(sums[last, row], floors[slot, last])
