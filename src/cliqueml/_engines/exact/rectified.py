"""The compiled output of a single layer of rectified units, at all slots of a feature at once."""

import numpy as np

from cliqueml._engines.compiler import choose, compiled
from cliqueml._typing import Array

#: About what NumPy takes to add one unit's term to one changed row.
_SECONDS_A_TERM = 2e-9
#: Units added in one pass over the rows, which spares loading and storing the totals.
_TOGETHER = 4


class RectifiedLayer:
    """The `weights` ``(units,)`` of the output, for a job of `n_changes` changed rows."""

    def __init__(self, weights: Array, n_changes: float) -> None:
        self.weights = weights.copy()
        self.kernels = choose(n_changes * len(weights) * _SECONDS_A_TERM)

    def sum_maxima(self, sums: Array, floors: Array) -> Array:
        """Give ``Σ_u weights[u] · max(sums[u, row], floors[slot, u])`` as ``(slots, rows)``."""
        if not len(sums) == floors.shape[1] == len(self.weights):
            raise ValueError("sums, floors and weights must have the same units")
        out = np.zeros((len(floors), sums.shape[1]))
        add = self.kernels.either(_add_units, _add_units_uncompiled)
        add(np.ascontiguousarray(sums), np.ascontiguousarray(floors), self.weights, out)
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
