"""The grid slots at which every row's output is kept, so that what-ifs hold for any subset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cliqueml._grids.grids import Grid
from cliqueml._typing import Array

_MOST_LEVELS = 12
_QUARTILES = np.array([[0.25], [0.75]])
_ROUNDING = 1e-9
#: Values whose ranks differ by about this share of the rows are near each other.
_NEAR = 0.07
#: How much more it counts to be near the quartile than to be typical in the other columns.
_LEADERS_PULL = 5


class Kept:
    """A number keeps its quartiles and its missing value, and a category its commonest levels.

    A group does the same in its first column, at slots where its other columns are typical.

    Slots count along all grids, and feature ``f`` has those from ``origins[f]`` on. `slots` lists the
    kept ones in order, and ``n_before[s]`` of them precede slot ``s``. A *step* goes from a feature's
    first kept slot to another; `starts` and `ends` give each step's places in `slots`.
    """

    def __init__(self, grids: Sequence[Grid]) -> None:
        sizes = [len(grid.weights) for grid in grids]
        self.origins = np.cumsum([0, *sizes])
        weights = np.concatenate([grid.weights for grid in grids])
        is_kept = np.concatenate([grid.keys[0].missing for grid in grids])
        is_kept[_quartiles(weights * ~is_kept, self.origins)] = True
        for f, grid in enumerate(grids):
            if len(grid.keys) > 1 or grid.keys[0].kind == "level":
                own = is_kept[self.origins[f] : self.origins[f + 1]]
                own[:] = False
                commonest = np.argsort(-grid.weights, kind="stable")[:_MOST_LEVELS]
                own[commonest if len(grid.keys) == 1 else _typical_slots(grid)] = True
        self.slots = np.flatnonzero(is_kept)
        self.n_before = np.append(0, np.cumsum(is_kept))
        firsts = np.repeat(self.n_before[self.origins[:-1]], sizes)[self.slots]
        self.ends = np.flatnonzero(firsts != np.arange(len(firsts)))
        self.starts = firsts[self.ends]

    @cached_property
    def visits(self) -> list[list[tuple[int, int, bool]]]:
        """For each feature: a slot, a step that has it, and whether that step starts there."""
        found: list[list[tuple[int, int, bool]]] = [[] for _ in self.origins[1:]]
        features = self.origins.searchsorted(self.slots[self.ends], "right") - 1
        for step, f in enumerate(features):
            found[f].append((self.slots[self.starts[step]], step, True))
            found[f].append((self.slots[self.ends[step]], step, False))
        return found

    def steps_of(self, array: Array, lines: Array) -> Array:
        """Take each step's end less its start, where kept slot ``k`` is ``array[lines[k]]``."""
        steps = array[lines[self.ends]]
        steps -= array[lines[self.starts]]
        return np.asarray(steps)


def _typical_slots(grid: Grid) -> list[int]:
    """Give a group's slot for each quartile or common level of its first column."""
    if grid.quartiles:
        return list(grid.quartiles)
    leader = grid.keys[0]
    codes = leader.codes()
    shares = np.bincount(codes, grid.weights * ~leader.missing)
    if not shares.any():
        return []
    ranks = np.column_stack([_ranks(one.codes(), grid.weights) for one in grid.keys])
    if leader.kind == "level":
        wanted = np.argsort(-shares, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(shares))]
        distances = np.where(codes == wanted[:, None], 0, np.inf)
    else:
        quartiles = _quartiles(shares, np.array([0, len(shares)]))
        distances = np.square((ranks[:, 0] - _ranks(codes, grid.weights, quartiles)) / _NEAR)
        distances[:, leader.missing] = np.inf
    slots = []
    for distance in distances:
        usual = np.average(ranks[:, 1:], 0, grid.weights * np.exp(-distance / 2))
        oddness = np.square((ranks[:, 1:] - usual) / _NEAR).mean(axis=1)
        slots.append(int(np.argmin(_LEADERS_PULL * distance + oddness)))
    return slots


def _ranks(codes: Array, weights: Array, wanted: Array | None = None) -> Array:
    """Give the middle rank, from 0 to 1, of each slot's value or of the `wanted` ones."""
    shares = np.bincount(codes, weights)
    return np.asarray((np.cumsum(shares) - shares / 2)[codes if wanted is None else wanted])


def _quartiles(weights: Array, origins: Array) -> Array:
    """Give ``(2, features)`` slots. If one value holds both, the other is the middle of the rest."""
    reached = np.append(0, np.cumsum(weights))
    start = reached[origins[:-1]]
    stop = reached[origins[1:]]

    def slot_at(amount: Array) -> Array:
        found = np.searchsorted(reached, amount - _ROUNDING) - 1
        return np.asarray(np.clip(found, origins[:-1], origins[1:] - 1))

    low, high = slot_at(start + _QUARTILES * (stop - start))
    below = reached[low] - start
    above = stop - reached[high + 1]
    rest = slot_at(np.where(above >= below, stop - above / 2, start + below / 2))
    return np.array([low, np.where(low == high, rest, high)])


@dataclass(frozen=True)
class Trace:
    """What an engine's shortcut saw of its scores, with which the outputs move by `slopes`.

    `steps` is ``(steps, scores, rows)``, where one row may stand for all. `totals`, ``(slots, scores)``,
    sums over the rows by their shares, up to a constant for each feature.
    """

    steps: Array
    totals: Array
    slopes: Array


class Recorder:
    """Builds a `Trace` for an engine that forms every change, a few slots at a time."""

    def __init__(self, kept: Kept, shares: Array, n_scores: int, slopes: Array) -> None:
        self.kept = kept
        self.shares = shares
        self.n_scores = n_scores
        self.slopes = slopes

    @cached_property
    def trace(self) -> Trace:
        steps = np.zeros((len(self.kept.ends), self.n_scores, len(self.shares)))
        return Trace(steps, np.zeros((self.kept.origins[-1], self.n_scores)), self.slopes)

    def record(self, f: int, first: int, change: Array) -> None:
        """Take the `change` ``(slots, rows, scores)`` at feature `f`'s slots from `first` on."""
        start = self.kept.origins[f] + first
        stop = start + len(change)
        if change.shape[2] == 1:  # One product, rather than one for each slot.
            self.trace.totals[start:stop, 0] = change[:, :, 0] @ self.shares
        else:
            self.trace.totals[start:stop] = self.shares @ change
        for slot, step, is_start in self.kept.visits[f]:
            if start <= slot < stop:
                steps = self.trace.steps[step]
                np.subtract(change[slot - start].T, 0 if is_start else steps, out=steps)
