"""Line up the changes that several engines list, each in its own runs of slots."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cliqueml._engines.base import Engine
from cliqueml._engines.runs import Lines, Runs
from cliqueml._typing import Array


@dataclass(frozen=True)
class Listing:
    """One part's `outputs`: those of the block's own rows, and then those of each run of places."""

    outputs: Array
    runs: Runs
    rarity: Array


def list_outputs(engine: Engine, lines: Lines, as_labels: bool) -> Listing:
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
                block[2:] = lines.places(Runs(*block))
            found.append((turn, block, changed.copy()))
    assert own is not None
    blocks = [np.empty((4, 0), dtype=np.intp)]
    tables = [own]
    for turn, block, changed in found:
        holds = latest[block[1]] == turn
        blocks.append(block if holds.all() else block[:, holds])
        tables.append(changed if holds.all() else changed[holds])
    return Listing(np.vstack(tables), Runs(*np.hstack(blocks)), rarity)


def merge(listings: Sequence[Listing], lines: Lines) -> tuple[Runs, list[Array]]:
    """Cut the runs wherever any part's do. Give them with each part's outputs."""
    n_rows = lines.n_rows
    if len(listings) == 1 and not lines.per_row:  # Only a row's own picks can repeat.
        runs = listings[0].runs
        return runs, [listings[0].outputs[n_rows:]]
    sizes = np.repeat(lines.sizes, n_rows)
    origins = np.cumsum(sizes) - sizes
    is_cut = np.zeros(sizes.sum() + 1, dtype=bool)
    is_cut[origins] = is_cut[-1] = True
    bounds = []
    for listing in listings:
        origin = origins[listing.runs.features * n_rows + listing.runs.rows]
        first = origin + listing.runs.first
        stop = origin + listing.runs.stop
        is_cut[first] = is_cut[stop] = True
        bounds.append((first, stop))
    cuts = np.flatnonzero(is_cut)
    rank = np.empty(len(is_cut), dtype=np.intp)
    rank[cuts] = np.arange(len(cuts))
    entries = [_covering(rank[first], rank[stop], len(cuts) - 1) for first, stop in bounds]
    changed = np.flatnonzero(np.logical_or.reduce(entries))
    line = np.repeat(np.arange(len(sizes)), np.diff(rank[origins], append=len(cuts) - 1))[changed]
    features, rows = np.divmod(line, n_rows)
    runs = Runs(features, rows, cuts[changed] - origins[line], cuts[changed + 1] - origins[line])
    outputs = []
    for listing, entry in zip(listings, entries, strict=True):
        number = entry[changed]
        outputs.append(listing.outputs.take(np.where(number, number + (n_rows - 1), rows), axis=0))
    return runs, outputs


def _covering(first: Array, stop: Array, n_pieces: int) -> Array:
    """Give the number, from 1, of the run that covers each piece, or 0. A run may come twice."""
    numbers = np.arange(1, len(first) + 1)
    opened = np.zeros(n_pieces + 1, dtype=np.intp)
    opened[first] = numbers
    closed = np.zeros(n_pieces + 1, dtype=np.intp)
    closed[stop] = opened[first]
    return np.asarray(np.cumsum(opened - closed)[:-1])
