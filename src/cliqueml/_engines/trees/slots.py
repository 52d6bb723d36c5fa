"""Work out, once per model, which grid slots go left at each node.

A set of slots is one 64-bit word: a bit mask over at most 63 slots, or, where the slots are in
ascending order, an interval packed as ``start << 32 | stop``. Numbers, categories, missing
values, one-hot blocks and groups are then all the same to the kernel. A feature that fits
neither form is cut into pieces, and each piece takes its own pass over the trees.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled_in_place, inlined
from cliqueml._engines.trees.layout import NAN_KEY, Nodes, Pass
from cliqueml._engines.trees.nodes import MOST_ITEMS, check_array, level_side
from cliqueml._engines.trees.vectors import lowest_bit
from cliqueml._typing import Array

_MASK_BITS = 63  # The sign bit stays clear, so that shifts and sums cannot overflow.
_LOW_HALF = 2**32 - 1


class SlotPlan(NamedTuple):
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
    if wrong := [len(part) for part in weights if not 1 <= len(part) <= MOST_ITEMS]:
        raise ValueError(f"a grid takes 1 to {MOST_ITEMS:,} slots, not {wrong[0]:,}")
    grid_at = np.concatenate([[0], np.cumsum(sizes)])
    is_level = np.zeros(nodes.n_columns, dtype=bool)
    is_level[nodes.column[nodes.levels_at >= 0]] = True
    feature = np.repeat(np.arange(len(sizes)), sizes)
    position = np.arange(grid_at[-1]) - grid_at[feature]
    is_cut = np.zeros(grid_at[-1] + 1, dtype=bool)
    ascending = sizes.copy()  # Of each feature, the leading slots that rise in all its columns.
    for owner, keys in layers:
        check_array("owner", owner, np.integer, (nodes.n_columns,))
        n_slots = int(sizes[owner[owner >= 0]].max(initial=0))
        if len(keys) < len(owner) or keys.shape[1] < n_slots:
            raise ValueError(f"keys must be at least {(len(owner), n_slots)}, not {keys.shape}")
        n_ascending = _count_ascending(keys[: len(owner)]) * ~is_level
        np.minimum.at(ascending, owner[owner >= 0], n_ascending[owner >= 0])
        # With its ascending slots as one interval, a node's test is the slot at which it cuts them.
        cuts = np.zeros(len(nodes.column), np.int64)
        intervals = Pass(owner, 0 * sizes, ascending, ascending, sizes > 0, cuts, True)
        fill_tests(nodes, intervals, keys, position, grid_at)
        is_cut[np.append(grid_at[owner], 0)[nodes.column] + cuts] = True
    starts_run = is_cut[:-1] | (position == 0) | (position >= ascending[feature])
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
            test = np.zeros(len(nodes.column), np.int64)
            one_run_each = bool((is_interval | (size < 3)).all())
            passes.append(Pass(owner, first, first + size, full, is_interval, test, one_run_each))
            fill_tests(nodes, passes[-1], keys, example, slot_at)
            first = first + size
    summed = np.bincount(merged, np.concatenate(weights))
    return SlotPlan(passes, merged - slot_at[feature], grid_at, summed, slot_at)


def _count_ascending(keys: Array) -> Array:
    """Count the leading slots of each ``(columns, slots)`` line that are in order and not NaN."""
    in_order = keys != NAN_KEY
    in_order[:, 1:] &= keys[:, 1:] >= keys[:, :-1]
    return np.asarray(np.logical_and.accumulate(in_order, axis=1).sum(axis=1))


@compiled_in_place
def fill_tests(nodes: Nodes, plan: Pass, keys: Array, example: Array, slot_at: Array) -> None:
    """Fill ``plan.test``. ``keys[:, example[slot_at[f] + s]]`` stands for slot ``s`` of ``f``."""
    for node in range(len(nodes.column)):
        c = nodes.column[node]
        if c < 0 or plan.owner[c] < 0:
            continue
        f = plan.owner[c]
        piece = example[slot_at[f] + plan.first[f] : slot_at[f] + plan.stop[f]]
        if plan.is_interval[f]:
            plan.test[node] = _count_left(nodes, node, keys[c], piece)
        else:
            for s, slot in enumerate(piece):
                plan.test[node] |= int(_goes_left(nodes, node, keys[c, slot])) << s


@inlined
def _goes_left(nodes: Nodes, node: int, key: Int) -> Int:
    if nodes.levels_at[node] >= 0:
        return level_side(nodes.levels, nodes.levels_at[node], key) == 0
    wrap = np.int64(-1 - nodes.levels_at[node])
    return wrap == 1 if key == NAN_KEY else key + wrap <= nodes.bound[node]


@inlined
def _count_left(nodes: Nodes, node: int, keys: Array, slots: Array) -> Int:
    """Count the slots that go left at a numeric node, by bisection: their keys must ascend."""
    wrap = np.int64(-1 - nodes.levels_at[node])
    count = 0
    n = len(slots)
    while n:
        half = (n + 1) >> 1
        count += half * (keys[u(slots[u(count + half - 1)])] + wrap <= nodes.bound[node])
        n -= half
    return count


@inlined
def split_slots(slots: Int, test: Int, is_interval: bool) -> tuple[Int, Int]:
    """Split a set of slots into those that go left and right. An empty set is 0."""
    if not is_interval:
        return slots & test, slots & ~test
    start = slots >> 32
    stop = slots & _LOW_HALF
    cut = min(max(test, start), stop)
    return (start << 32 | cut) * (start < cut), (cut << 32 | stop) * (cut < stop)


@inlined
def first_run(plan: Pass, feature: Int, slots: Int) -> tuple[Int, Int, Int]:
    """Give the start and stop of a set's lowest run among the feature's slots, and the rest."""
    first = plan.first[u(feature)]
    if plan.is_interval[u(feature)]:
        return first + (slots >> 32), first + (slots & _LOW_HALF), 0
    carried = u(slots) + u(slots & -slots)
    stop = lowest_bit(carried & ~u(slots))
    return first + lowest_bit(slots), first + stop, np.int64(u(slots) & carried)
