"""The compiled output of a single layer of rectified units, at all slots of a feature at once."""

import numpy as np

from cliqueml._engines.compiler import compiled
from cliqueml._engines.trees import allowance
from cliqueml._typing import Array

#: NumPy takes this many terms in the time of one of `allowance`'s steps.
_TERMS_A_STEP = 25
#: Units added in one pass over the rows, which spares loading and storing the totals.
_TOGETHER = 4


def sum_maxima(sums: Array, floors: Array, weights: Array) -> Array:
    """Give ``Σ_u weights[u] · max(sums[u, row], floors[slot, u])`` as ``(slots, rows)``."""
    if not len(sums) == floors.shape[1] == len(weights):
        raise ValueError("sums, floors and weights must have the same units")
    allowance.spend(sums.size * len(floors) / _TERMS_A_STEP)
    out = np.zeros((len(floors), sums.shape[1]))
    add = allowance.either(_add_units, _add_units_uncompiled)
    add(np.ascontiguousarray(sums), np.ascontiguousarray(floors), weights.copy(), out)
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


def _add_units_uncompiled(sums: Array, floors: Array, weights: Array, out: Array) -> None:
    """Add the same terms in the same order, so that both give the same bits."""
    space = np.empty_like(out)
    for unit, weight in enumerate(weights):
        space[:] = floors[:, unit, None]  # A maximum is slower when it broadcasts a column.
        np.maximum(space, sums[unit], out=space)
        space *= weight
        out += space
