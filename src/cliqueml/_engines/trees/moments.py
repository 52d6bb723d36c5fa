"""The mean and the mean square, over each feature's slots, of the change in a block's outputs.

Those two give the effects, and the values under a squared loss, without listing any change.
"""

from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, inlined, subroutine
from cliqueml._engines.trees.layout import JumpBatch, Tracked
from cliqueml._engines.trees.vectors import LANES, ROWS, added, exp, larger, load, repeated, store
from cliqueml._typing import Array

#: The curves that the kernel can apply, as `Link.curve` names them.
CURVES = ("line", "sigmoid", "exp", "softmax")
_LINE, _SIGMOID, _EXP, _SOFTMAX = range(4)


@subroutine
def take_moments(sums: Array, own: Array, scale: Array, first: Int, into: JumpBatch) -> None:
    """Take the moments of the block of rows from `first` on, and leave `sums` all zero.

    Added up over a feature's lines and times `scale` ``(ROWS,)``, `sums` ``(lines, scores, ROWS)``
    gives the shift of the raw scores `own` ``(scores, ROWS)``. All are flattened.
    """
    width = len(own)
    if into.curve != _LINE:
        for at in range(0, width, LANES):
            store(into.outputs, at, load(own, at) * into.gain)
        _apply(into.curve, into.outputs, i64(0), width)
    for f in range(len(into.start) - 1):
        origin = into.start[f] * width
        stop = (into.start[f + 1] - 1) * width
        for at in range(0, width, LANES):
            shift = repeated(0.0)
            factor = load(scale, at % ROWS)
            for cell in range(origin + at, stop, width):
                shift = shift + load(sums, cell)
                moved = shift * factor
                store(
                    sums,
                    cell,
                    moved if into.curve == _LINE else (load(own, at) + moved) * into.gain,
                )
        if into.curve != _LINE:
            for line in range(origin, stop, width):
                _apply(into.curve, sums, line, width)
        if len(into.tracked.shares):
            for line in range(into.start[f], into.start[f + 1] - 1):
                _track(sums, line, first, into.outputs, into.tracked)
        for at in range(0, width, LANES):
            mean = mean_square = repeated(0.0)
            for line in range(into.start[f], into.start[f + 1] - 1):
                change = load(sums, line * width + at) - load(into.outputs, at)
                store(sums, line * width + at, 0.0)
                weighted = change * into.weights[u(line)]
                mean = mean + weighted
                mean_square = mean_square + weighted * change
            out = (f * width + at) // ROWS * len(into.scale) + first + at % ROWS
            store(into.moments, out, mean)
            store(into.moments, out + len(into.moments) // 2, mean_square)


@inlined
def _track(sums: Array, line: Int, first: Int, own: Array, into: Tracked) -> None:
    _, n_scores, n_rows = into.at_kept.shape
    place = into.places[u(line)]
    for k in range(n_scores):
        total = repeated(0.0)
        for row in range(0, ROWS, LANES):
            change = load(sums, line * len(own) + k * ROWS + row) - load(own, k * ROWS + row)
            total = total + change * load(into.shares, first + row)
            if place >= 0:
                store(into.at_kept, (place * n_scores + k) * n_rows + first + row, change)
        into.totals[u(line), u(k)] += added(total)


@subroutine
def _apply(curve: Int, space: Array, first: Int, width: Int) -> None:
    """Turn the raw scores ``(scores, ROWS)`` from `first` on into outputs, in place."""
    stop = first + width
    for row in range(first, first + ROWS * (curve == _SOFTMAX), LANES):
        highest = load(space, row)
        for at in range(row, stop, ROWS):
            highest = larger(highest, load(space, at))
        for at in range(row, stop, ROWS):
            store(space, at, load(space, at) - highest)
    for at in range(first, stop, LANES):
        power = exp(load(space, at))
        store(space, at, power / (1.0 + power) if curve == _SIGMOID else power)
    for row in range(first, first + ROWS * (curve == _SOFTMAX), LANES):
        total = repeated(0.0)
        for at in range(row, stop, ROWS):
            total = total + load(space, at)
        share = 1.0 / total
        for at in range(row, stop, ROWS):
            store(space, at, load(space, at) * share)
