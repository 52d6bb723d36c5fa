"""From the walk's differences to what reducers take. Both kernels leave `steps` all zero."""

import numpy as np

from cliqueml._engines.compiler import Int, compiled, subroutine
from cliqueml._engines.trees.layout import Differences, Tracked
from cliqueml._engines.trees.vectors import LANES, added, load, repeated
from cliqueml._typing import Array


@compiled
def sum_quadratics(walked: Differences, tracked: Tracked, square: Array, linear: Array) -> Array:
    """Give the weighted sum of ``square · shift² + linear · shift`` over each feature's slots.

    `square` and `linear` are ``(forms, scores, rows)``, and the sums ``(forms, features, rows)``.
    """
    _, n_scores, n_rows = walked.steps.shape
    out = np.zeros((len(square), len(walked.start) - 1, n_rows))
    scale = walked.scale
    running = np.empty(n_rows)
    mean = np.empty(n_rows)
    mean_square = np.empty(n_rows)
    for f in range(len(walked.start) - 1):
        for k in range(n_scores):
            for row in range(n_rows):
                running[row] = mean[row] = mean_square[row] = 0.0
            for line in range(walked.start[f], walked.start[f + 1]):
                steps = walked.steps[line, k]
                weight = walked.weights[line]
                for row in range(n_rows):
                    shift = running[row] + steps[row]
                    running[row] = shift
                    steps[row] = 0.0
                    mean[row] += weight * shift
                    mean_square[row] += weight * shift * shift
                if len(tracked.shares):
                    _track(running, scale, line, k, tracked)
            for form in range(len(square)):
                total = out[form, f]
                curvature = square[form, k]
                slope = linear[form, k]
                for row in range(n_rows):
                    second_order = curvature[row] * scale[row] * mean_square[row]
                    total[row] += scale[row] * (second_order + slope[row] * mean[row])
    return out


@subroutine
def _track(running: Array, scale: Array, line: Int, k: Int, into: Tracked) -> None:
    n_whole = len(running) - len(running) % LANES
    lanes = repeated(0.0)
    for row in range(0, n_whole, LANES):
        lanes = lanes + load(running, row) * load(scale, row) * load(into.shares, row)
    total = added(lanes)
    for row in range(n_whole, len(running)):
        total += running[row] * scale[row] * into.shares[row]
    into.totals[line, k] = total
    if into.places[line] >= 0:
        kept = into.at_kept[into.places[line], k]
        for row in range(len(running)):
            kept[row] = running[row] * scale[row]


@compiled
def list_changes(
    walked: Differences, first_feature: int, out: tuple[Array, ...]
) -> tuple[int, int]:
    """List each run of slots with one changed score, for as many features as `out` has room for.

    `out` takes the fields of `Changes`, with raw scores in place of outputs.
    Returns the next feature and the number of entries.
    """
    steps, start, weights, grid_slot, scale, own = walked
    cells, first_slot, stop_slot, run_weights, raw = out
    _, n_scores, n_rows = steps.shape
    running = np.empty((n_rows, n_scores))
    open_entry = np.empty(n_rows, np.int64)
    moved = np.empty(n_rows, np.bool_)
    n = 0
    for f in range(first_feature, len(start) - 1):
        if n + (start[f + 1] - start[f]) * n_rows > len(cells):
            return f, n
        for row in range(n_rows):
            open_entry[row] = -1
            for k in range(n_scores):
                running[row, k] = 0.0
        for line in range(start[f], start[f + 1] - 1):
            for row in range(n_rows):
                moved[row] = False
            for k in range(n_scores):
                for row in range(n_rows):
                    moved[row] |= steps[line, k, row] != 0
            for row in range(n_rows):
                if moved[row]:
                    differs = False
                    for k in range(n_scores):
                        running[row, k] += steps[line, k, row]
                        steps[line, k, row] = 0.0
                        raw[n, k] = own[row, k] + running[row, k] * scale[row]
                        differs |= raw[n, k] != own[row, k]
                    cells[n] = (f - first_feature) * n_rows + row
                    first_slot[n] = grid_slot[line]
                    run_weights[n] = 0.0
                    open_entry[row] = n if differs else -1
                    n += differs
                if open_entry[row] >= 0:
                    run_weights[open_entry[row]] += weights[line]
                    stop_slot[open_entry[row]] = grid_slot[line + 1]
        for k in range(n_scores):
            for row in range(n_rows):
                steps[start[f + 1] - 1, k, row] = 0.0
    return len(start) - 1, n
