"""Work out, once per model, which grid slots go left at each node.

A set of slots is one 64-bit word: a bit mask over at most 64 slots, or, where the slots are in
ascending order, an interval packed as ``start << 32 | stop``. Numbers, categories, missing
values, one-hot blocks and groups are then all the same to the kernel. A feature that fits
neither form is cut into pieces, and each piece takes its own pass over the trees.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cliqueml._engines.trees.compiler import compiled
from cliqueml._engines.trees.nodes import NAN_KEY, Nodes, level_side
from cliqueml._typing import Array

_MASK_BITS = 63  # The sign bit stays clear, so that shifts and sums cannot overflow.


class Pass(NamedTuple):
    """One piece of each feature.

    `owner` gives the feature that each tested column belongs to, or -1. The piece of feature
    ``f`` starts at its slot ``first[f]``, and `full` is the set of all its slots. `test` holds
    each node's mask of slots that go left, or the first slot that goes right. With
    `one_run_each`, no set can have a gap.
    """

    owner: Array
    first: Array
    full: Array
    is_interval: Array
    test: Array
    one_run_each: bool


@dataclass(frozen=True)
class SlotPlan:
    """Slots that no node tells apart are merged, and `merged` maps the grid's slots to them.

    Both `merged` and `weights` hold all features end to end, from `grid_at` and `slot_at`.
    """

    passes: list[Pass]
    merged: Array
    grid_at: Array
    weights: Array
    slot_at: Array


def plan_slots(
    nodes: Nodes, layers: Sequence[tuple[Array, Array]], weights: Sequence[Array]
) -> SlotPlan:
    """Plan the passes.

    Each layer is (owner of each tested column, keys ``(columns, slots)``) for features that
    share no column.
    """
    sizes = np.array([len(part) for part in weights])
    grid_at = np.concatenate([[0], np.cumsum(sizes)])
    is_level = np.zeros(len(layers[0][0]), dtype=bool)
    is_level[nodes.column[nodes.levels_at >= 0]] = True
    starts_run = np.zeros(grid_at[-1], dtype=bool)
    starts_run[grid_at[:-1]] = True
    ascending = sizes.copy()
    for owner, keys in layers:
        _measure_ascent(owner, keys, is_level, ascending)
        _mark_cuts(nodes, owner, keys, ascending, grid_at, starts_run)
    feature = np.repeat(np.arange(len(sizes)), sizes)
    position = np.arange(grid_at[-1]) - grid_at[feature]
    starts_run |= position >= ascending[feature]
    merged = np.cumsum(starts_run) - 1
    slot_at = np.append(merged[grid_at[:-1]], merged[-1] + 1)
    counts = np.diff(slot_at)
    in_order = np.bincount(feature, starts_run & (position < ascending[feature])).astype(np.int64)
    in_order[(in_order < counts) & (counts <= _MASK_BITS)] = 0  # One mask takes it all.
    example = position[starts_run]
    passes: list[Pass] = []
    for owner, keys in layers:
        first = np.zeros(len(sizes), dtype=np.int64)
        stop = np.where(np.isin(np.arange(len(sizes)), owner), counts, 0)
        while not passes or (first < stop).any():
            is_interval = first < in_order
            size = np.where(is_interval, in_order, np.clip(stop - first, 0, _MASK_BITS))
            size[first >= stop] = 0
            full = np.where(is_interval, size, (1 << np.minimum(size, _MASK_BITS)) - 1)
            test = _node_tests(nodes, owner, keys, example, slot_at[:-1] + first, size, is_interval)
            passes.append(
                Pass(owner, first, full, is_interval, test, bool((is_interval | (size < 3)).all()))
            )
            first = first + size
    summed = np.bincount(merged, np.concatenate(weights))
    return SlotPlan(passes, merged - slot_at[feature], grid_at, summed, slot_at)


@compiled
def _measure_ascent(owner: Array, keys: Array, is_level: Array, ascending: Array) -> None:
    """Shorten each feature's count to the leading slots that rise in all its columns."""
    for c in range(len(owner)):
        if owner[c] >= 0:
            n = 0
            while n < ascending[owner[c]] and not is_level[c] and keys[c, n] != NAN_KEY:
                if n and keys[c, n] < keys[c, n - 1]:
                    break
                n += 1
            ascending[owner[c]] = n


@compiled
def _mark_cuts(
    nodes: Nodes, owner: Array, keys: Array, ascending: Array, grid_at: Array, starts_run: Array
) -> None:
    """Mark each ascending slot that some node separates from the one before."""
    for node in range(len(nodes.column)):
        c = nodes.column[node]
        if c >= 0 and owner[c] >= 0 and ascending[owner[c]]:
            bound, cut, n = nodes.bound[node] - nodes.missing_left[node], 0, ascending[owner[c]]
            while n > 1:
                half = n >> 1
                cut += half * (keys[c, cut + half - 1] <= bound)
                n -= half
            cut += keys[c, cut] <= bound
            if cut < ascending[owner[c]]:
                starts_run[grid_at[owner[c]] + cut] = True


@compiled
def _node_tests(
    nodes: Nodes,
    owner: Array,
    keys: Array,
    example: Array,
    at: Array,
    size: Array,
    is_interval: Array,
) -> Array:
    test = np.empty(len(nodes.column), np.int64)
    for node in range(len(nodes.column)):
        c, result = nodes.column[node], 0
        if c >= 0 and owner[c] >= 0 and size[owner[c]]:
            start, n = at[owner[c]], size[owner[c]]
            bound, wrap = nodes.bound[node], np.int64(nodes.missing_left[node])
            if is_interval[owner[c]]:
                while n > 1:
                    half = n >> 1
                    result += half * (keys[c, example[start + result + half - 1]] + wrap <= bound)
                    n -= half
                result += keys[c, example[start + result]] + wrap <= bound
            else:
                for s in range(n):
                    key = keys[c, example[start + s]]
                    if nodes.levels_at[node] >= 0:
                        goes_left = level_side(nodes.levels, nodes.levels_at[node], key, wrap) == 0
                    else:
                        goes_left = wrap == 1 if key == NAN_KEY else key + wrap <= bound
                    result |= int(goes_left) << s
        test[node] = result
    return test
