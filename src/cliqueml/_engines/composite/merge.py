"""Line up the changes that several engines list, each in its own runs of slots.

Runs are an array ``(4, runs)``: the feature, the row, the first slot, and the slot at which to stop.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cliqueml._engines.base import Block, Engine
from cliqueml._grids.replacements import Replacement
from cliqueml._question.reducers import Changes
from cliqueml._typing import Array


class RowSlots:
    """The slots that each row of a block takes. Where rows differ, a row's are in ascending order.

    A *place* counts along such a line, so that on a shared grid it is the slot itself.
    """

    def __init__(self, replacement: Replacement, block: Block) -> None:
        self.replacement = replacement
        self.block = block
        self.n_rows = len(block.rows)
        self.per_row = replacement.per_row
        self.sizes = np.array([self.per_row or len(grid.weights) for grid in replacement.grids])

    @cached_property
    def picks(self) -> Array:
        """Give ``(features, rows, M)`` slots, where each row has its own."""
        chosen = [self.replacement.choose(f, self.block.draws)[0] for f in range(len(self.sizes))]
        return np.sort(chosen, axis=2)

    @cached_property
    def _keys(self) -> Array:
        """Put all picks in one ascending order, with their line in the upper bits."""
        lines = self.picks.reshape(-1, self.picks.shape[2])
        return np.asarray(lines + (np.arange(len(lines)) << 32)[:, None]).ravel()

    def places(self, runs: Array) -> Array:
        """Give the first and the stop of runs of slots as ``(2, runs)`` places among the picks."""
        line = runs[0] * self.n_rows + runs[1]
        found = self._keys.searchsorted((line << 32) + runs[2:])
        return np.asarray(found - line * self.picks.shape[2])

    def changes(self, places: Array, outputs: Array, decision: Array | None) -> Changes:
        features, rows, first, stop = places
        if self.per_row:
            weights = (stop - first) / self.per_row
            first = self.picks[features, rows, first]
            stop = self.picks[features, rows, stop - 1] + 1
        else:
            grids = self.replacement.grids
            below = np.concatenate([np.append(0, grid.weights.cumsum()) for grid in grids])
            origin = (np.cumsum(self.sizes + 1) - self.sizes - 1)[features]
            weights = below[origin + stop] - below[origin + first]
        cells = features * self.n_rows + rows
        everything = slice(0, len(self.sizes))
        return Changes(everything, cells, rows, first, stop, weights, outputs, decision)


def list_outputs(engine: Engine, lines: RowSlots, as_labels: bool) -> tuple[Array, Array, Array]:
    """Give one part's outputs (of the own rows, then of each run), its runs of places, and rarity."""
    everyone = np.arange(lines.n_rows)
    own = None
    latest = np.zeros(lines.n_rows, dtype=np.intp)
    rarity = np.zeros(lines.n_rows)
    found = []
    for turn, outputs in enumerate(engine.evaluate(lines.block)):
        rows = everyone[outputs.rows]
        prediction = outputs.decision if as_labels else outputs.prediction
        assert prediction is not None
        own = np.empty((lines.n_rows, prediction.shape[1])) if own is None else own
        own[rows] = prediction
        latest[rows] = turn
        rarity[rows] += outputs.rarity
        for changes in outputs.changes:  # The engine may reuse these arrays.
            features = changes.features.start + changes.cells // len(rows)
            fields = (features, rows[changes.rows], changes.first_slot, changes.stop_slot)
            changed = changes.judged if as_labels else changes.outputs
            block = np.array(fields, dtype=np.intp)
            if lines.per_row and not changes.in_places:
                block[2:] = lines.places(block)
            found.append((turn, block, changed.copy()))
    assert own is not None
    blocks = [np.empty((4, 0), dtype=np.intp)]
    tables = [own]
    for turn, block, changed in found:
        holds = latest[block[1]] == turn
        blocks.append(block if holds.all() else block[:, holds])
        tables.append(changed if holds.all() else changed[holds])
    return np.vstack(tables), np.hstack(blocks), rarity


def merge(
    outputs: Sequence[Array], runs: Sequence[Array], lines: RowSlots
) -> tuple[Array, list[Array]]:
    """Cut the runs wherever any part's do. Give them with each part's outputs."""
    n_rows = lines.n_rows
    if len(runs) == 1 and not lines.per_row:  # Only a row's own picks can repeat.
        return runs[0], [outputs[0][n_rows:]]
    sizes = np.repeat(lines.sizes, n_rows)
    origins = np.cumsum(sizes) - sizes
    is_cut = np.zeros(sizes.sum() + 1, dtype=bool)
    is_cut[origins] = is_cut[-1] = True
    bounds = []
    for own in runs:
        bounds.append(origins[own[0] * n_rows + own[1]] + own[2:])
        is_cut[bounds[-1]] = True
    cuts = np.flatnonzero(is_cut)
    rank = np.empty(len(is_cut), dtype=np.intp)
    rank[cuts] = np.arange(len(cuts))
    entries = [_covering(rank[first], rank[stop], len(cuts) - 1) for first, stop in bounds]
    changed = np.flatnonzero(np.logical_or.reduce(entries))
    line = np.repeat(np.arange(len(sizes)), np.diff(rank[origins], append=len(cuts) - 1))[changed]
    features, rows = np.divmod(line, n_rows)
    merged = np.array([features, rows, cuts[changed], cuts[changed + 1]])
    merged[2:] -= origins[line]
    found = []
    for table, entry in zip(outputs, entries, strict=True):
        number = entry[changed]
        found.append(table.take(np.where(number, number + (n_rows - 1), rows), axis=0))
    return merged, found


def _covering(first: Array, stop: Array, n_pieces: int) -> Array:
    """Give the number, from 1, of the run that covers each piece, or 0. A run may come twice."""
    numbers = np.arange(1, len(first) + 1)
    opened = np.zeros(n_pieces + 1, dtype=np.intp)
    opened[first] = numbers
    closed = np.zeros(n_pieces + 1, dtype=np.intp)
    closed[stop] = opened[first]
    return np.asarray(np.cumsum(opened - closed)[:-1])
