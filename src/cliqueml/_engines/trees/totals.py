"""From the walk's difference arrays to losses. Both functions leave `changes` all zero."""

from __future__ import annotations

import numpy as np

from cliqueml._engines.trees.compiler import compiled
from cliqueml._typing import Array


@compiled
def squared_rise(
    changes: Array, change_at: Array, weights: Array, scale: Array, error: Array, out: Array
) -> None:
    """Write the weighted rise in summed squared error to `out` ``(features, rows)``.

    For outputs that are linear in the leaves, a shift ``d`` adds ``d * (d + 2 * error)``.
    """
    _, n_outputs, n_rows = changes.shape
    running = np.empty(n_rows)
    for f in range(len(change_at) - 1):
        first, last = change_at[f], change_at[f + 1] - 1
        total = out[f]
        for k in range(n_outputs):
            own_error = error[k]
            for row in range(n_rows):
                running[row] = 0.0
            for slot in range(first, last + 1):
                steps = changes[slot, k]
                weight = weights[slot - f] if slot < last else 0.0
                for row in range(n_rows):
                    running[row] += steps[row]
                    steps[row] = 0.0
                    shift = running[row] * scale[row]
                    total[row] += weight * shift * (shift + 2 * own_error[row])


@compiled
def changed_outputs(
    changes: Array,
    change_at: Array,
    weights: Array,
    scale: Array,
    own: Array,
    f: int,
    cells: Array,
    shares: Array,
    raw: Array,
) -> tuple[int, int]:
    """List the distinct changed outputs of the features from `f` on, as far as `cells` has room.

    Each entry is a cell (``feature * rows + row``), a summed weight and the raw outputs.
    Returns the next feature and the number of entries.
    """
    _, n_outputs, n_rows = changes.shape
    running, entry = np.empty((n_rows, n_outputs)), np.empty(n_rows, np.int64)
    moved = np.empty(n_rows, np.bool_)
    n = 0
    while f < len(change_at) - 1 and n + (change_at[f + 1] - change_at[f]) * n_rows <= len(cells):
        first, last = change_at[f], change_at[f + 1] - 1
        for row in range(n_rows):
            entry[row] = -1
            for k in range(n_outputs):
                running[row, k] = 0.0
        for slot in range(first, last + 1):
            for row in range(n_rows):
                moved[row] = False
            for k in range(n_outputs):
                for row in range(n_rows):
                    moved[row] |= changes[slot, k, row] != 0
            for row in range(n_rows):
                if moved[row]:
                    differs = False
                    for k in range(n_outputs):
                        running[row, k] += changes[slot, k, row]
                        changes[slot, k, row] = 0.0
                        raw[n, k] = own[row, k] + running[row, k] * scale[row]
                        differs |= raw[n, k] != own[row, k]
                    cells[n], shares[n] = f * n_rows + row, 0.0
                    entry[row] = n if differs else -1
                    n += differs and slot < last
                if entry[row] >= 0 and slot < last:
                    shares[entry[row]] += weights[slot - f]
        f += 1
    return f, n
