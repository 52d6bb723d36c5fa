"""The walk: what every grid slot of every feature adds to a row's raw output.

Only a feature that is tested on a row's own path can change that tree's output. So each tree
is visited depth first by a whole block of rows, twice:

1. `_route_rows` sends the rows down their own paths.
2. `_route_strays` follows the *strays*. A row strays at a node when some slots of the node's
   feature go the way that the row does not. Below, it follows its own values at nodes on other
   features, and takes every side that still holds a slot at nodes on that feature.

The slots that reach a node depend on the node alone, so a stray is just a row and a feature. At
a leaf, ``leaf - own leaf`` goes to a run of slots: two additions in a difference array. The
loops over rows have no branches, which is where the speed comes from. Indices are unsigned to
spare Numba's check for negative ones.
"""

from __future__ import annotations

import numpy as np
from numpy import uint64 as u

from cliqueml._engines.trees.compiler import Int, compiled
from cliqueml._engines.trees.nodes import Nodes, level_side
from cliqueml._engines.trees.slots import Pass
from cliqueml._typing import Array

#: A stray is ``feature << ROW_BITS | row``.
ROW_BITS = 12
MOST_ROWS = 1 << ROW_BITS
MOST_FEATURES = 1 << (32 - ROW_BITS)
_ROW = MOST_ROWS - 1
_LOW = 2**32 - 1
#: Position of the lowest set bit, looked up by that bit modulo 67.
_BIT = np.zeros(67, dtype=np.int64)
_BIT[[2**k % 67 for k in range(64)]] = np.arange(64)


@compiled
def walk(
    nodes: Nodes,
    plan: Pass,
    keys: Array,
    votes: Array,
    picks: Array,
    change_at: Array,
    own: Array,
    changes: Array,
) -> None:
    """Add each row's leaves to `own`, and each slot's differences to `changes`.

    `keys` is ``(columns + 1, rows)``; its last line is scratch space. `votes` is ``(trees,
    rows)``, or empty if every tree scores every row. `picks` is ``(features, rows, M)`` sorted
    slots for the permutation grid, or empty. `own` is ``(outputs, rows)``. `changes` is
    ``(slots, outputs, rows)`` flattened, where feature ``f`` starts at slot ``change_at[f]``.
    """
    n_rows, n_features = keys.shape[1], len(plan.first)
    order, spare = np.empty(n_rows + 1, np.uint32), np.empty(n_rows + 1, np.uint32)
    own_leaf, own_value = np.empty(n_rows, np.uint32), np.empty(n_rows, np.float64)
    middles = np.empty(len(nodes.column), np.uint16)
    stack = np.empty((3 * nodes.depth + 3, 8), np.int64)
    strays = np.empty((2 * nodes.depth + 2) * (n_rows + 9), np.uint32)
    sets = np.empty((n_features, 5), np.int64)
    for f in range(n_features):
        sets[f, 0], sets[f, 4] = plan.full[f], 0
    for t in range(len(nodes.roots)):
        n = np.int64(0)  # A plain 0 would have Numba compile the callees twice.
        for row in range(n_rows):
            order[u(n)] = row
            n += votes[t, row] if len(votes) else True
        if n:
            _route_rows(nodes, t, n, keys, order, spare, middles, stack, own_leaf, own_value, own)
            _route_strays(
                nodes, plan, t, n, keys, order, middles, stack, strays, sets,
                picks, change_at, own_leaf, own_value, len(own), changes,
            )  # fmt: skip


@compiled
def _route_rows(
    nodes: Nodes,
    t: int,
    n: Int,
    keys: Array,
    order: Array,
    spare: Array,
    middles: Array,
    stack: Array,
    own_leaf: Array,
    own_value: Array,
    own: Array,
) -> None:
    """Sort `order` so that each node's rows are a range, which splits at ``middles[node]``."""
    column, levels = nodes.column, nodes.levels
    output, scratch = nodes.first_output[t], keys.shape[0] - 1
    stack[0, 0], stack[0, 1], stack[0, 2] = nodes.roots[t], 0, n
    top = 1
    while top:
        top -= 1
        node, start, stop = u(stack[top, 0]), stack[top, 1], stack[top, 2]
        c: Int = np.int64(column[node])
        if c < 0:
            if nodes.scalar:
                value = nodes.leaf_key[node]
                for i in range(start, stop):
                    own_value[order[u(i)]] = value
                    own[u(output), order[u(i)]] += value
            else:
                for i in range(start, stop):
                    own_leaf[order[u(i)]], own_value[order[u(i)]] = node, nodes.leaf_key[node]
                    for e in range(nodes.entry_at[node], nodes.entry_at[node + u(1)]):
                        own[nodes.entry_output[e], order[u(i)]] += nodes.entry_value[e]
            continue
        bound, wrap = nodes.bound[node], np.int64(nodes.missing_left[node])
        if nodes.levels_at[node] >= 0:
            for i in range(start, stop):
                row = order[u(i)]
                keys[scratch, row] = level_side(levels, nodes.levels_at[node], keys[c, row], wrap)
            c, bound, wrap = scratch, 0, np.int64(0)
        middle, n_right = start, 0
        for i in range(start, stop):
            row = order[u(i)]
            right = np.int64(u(keys[u(c), row]) + u(wrap)) > bound
            order[u(middle)] = spare[u(n_right)] = row
            middle += 1 - right
            n_right += right
        for i in range(n_right):
            order[u(middle + i)] = spare[u(i)]
        middles[node] = middle
        stack[top, 0], stack[top, 1], stack[top, 2] = nodes.right[node], middle, stop
        top += middle < stop
        stack[top, 0], stack[top, 1], stack[top, 2] = nodes.left[node], start, middle
        top += start < middle


@compiled
def _split(slots: int, test: int, is_interval: bool) -> tuple[int, int]:
    """Split a set of slots into those that go left and right. An empty set is 0."""
    if not is_interval:
        return slots & test, slots & ~test
    start, stop = slots >> 32, slots & _LOW
    cut = min(max(test, start), stop)
    return (start << 32 | cut) * (start < cut), (cut << 32 | stop) * (cut < stop)


@compiled
def _first_run(mask: int) -> tuple[int, int, Int]:
    """Give the start and stop of a mask's lowest run of ones, and the mask without it."""
    lowest = mask & -mask
    carried = u(mask) + u(lowest)
    stop = _BIT[(carried & (~carried + u(1))) % u(67)]
    return _BIT[u(lowest) % u(67)], stop, np.int64(u(mask) & carried)


@compiled
def _route_strays(
    nodes: Nodes,
    plan: Pass,
    t: int,
    n: Int,
    keys: Array,
    order: Array,
    middles: Array,
    stack: Array,
    strays: Array,
    sets: Array,
    picks: Array,
    change_at: Array,
    own_leaf: Array,
    own_value: Array,
    n_outputs: int,
    changes: Array,
) -> None:
    """Follow the strays of one tree.

    ``sets[f]`` holds the slots of feature ``f`` that reach the current node; then the places in
    `changes` where their first run starts and stops; then the mask of any further runs; then
    the number of nodes on the path that test the feature.
    """
    column, levels = nodes.column, nodes.levels
    entry_at, entry_output, entry_value = nodes.entry_at, nodes.entry_output, nodes.entry_value
    n_rows, scratch = keys.shape[1], keys.shape[0] - 1
    stride, output = n_outputs * n_rows, nodes.first_output[t] * n_rows
    scalar, per_row = nodes.scalar, len(picks) > 0
    # A frame: node (-1 only restores a set), own rows, strays, a feature and its set, depth.
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = nodes.roots[t], 0, n, 0
    stack[0, 4], stack[0, 5], stack[0, 7] = 0, -1, 0
    top = 1
    while top:
        top -= 1
        f, slots = stack[top, 5], stack[top, 6]
        if f >= 0:
            low, high, rest = slots >> 32, slots & _LOW, 0
            if not plan.is_interval[u(f)]:
                low, high, rest = _first_run(slots)
            at = change_at[u(f)] + plan.first[u(f)]
            sets[u(f), 0], sets[u(f), 3] = slots, rest
            sets[u(f), 1], sets[u(f), 2] = (
                (at + low) * stride + output,
                (at + high) * stride + output,
            )
        if stack[top, 0] < 0:
            sets[u(f), 4] -= 1
            continue
        node, start, stop = u(stack[top, 0]), stack[top, 1], stack[top, 2]
        first, last, depth = stack[top, 3], stack[top, 4], stack[top, 7]
        c: Int = np.int64(column[node])

        if c < 0:
            value = nodes.leaf_key[node]
            if scalar and plan.one_run_each and not per_row:
                for i in range(first, last):
                    own, g = u(strays[u(i)] & _ROW), u(strays[u(i)] >> ROW_BITS)
                    step = value - own_value[own]
                    changes[u(sets[g, 1]) + own] += step
                    changes[u(sets[g, 2]) + own] -= step
                continue
            for i in range(first, last):
                row, g = np.int64(strays[u(i)] & _ROW), u(strays[u(i)] >> ROW_BITS)
                low, high, rest = sets[g, 1], sets[g, 2], sets[g, 3]
                if value == own_value[u(row)]:
                    continue
                while True:
                    if per_row:  # Renumber the run by this row's own picks.
                        origin = change_at[g] * stride + output
                        a, b = (low - origin) // stride, (high - origin) // stride
                        low = high = origin
                        for m in range(picks.shape[2]):
                            low += stride * (picks[g, u(row), m] < a)
                            high += stride * (picks[g, u(row), m] < b)
                    if scalar:
                        step = (value - own_value[u(row)]) * (low != high)
                        changes[u(low + row)] += step
                        changes[u(high + row)] -= step
                    elif low != high:
                        for e in range(entry_at[node], entry_at[node + u(1)]):
                            place = entry_output[e] * n_rows + row
                            changes[u(low + place)] += entry_value[e]
                            changes[u(high + place)] -= entry_value[e]
                        leaf = own_leaf[u(row)]
                        for e in range(entry_at[leaf], entry_at[leaf + u(1)]):
                            place = entry_output[e] * n_rows + row
                            changes[u(low + place)] -= entry_value[e]
                            changes[u(high + place)] += entry_value[e]
                    if not rest:
                        break
                    low, high, rest = _first_run(rest)
                    at = change_at[g] + plan.first[g]
                    low, high = (at + low) * stride + output, (at + high) * stride + output
            continue

        f, to_left, to_right = np.int64(plan.owner[u(c)]), 0, 0
        if f >= 0:
            to_left, to_right = _split(sets[u(f), 0], plan.test[node], plan.is_interval[u(f)])
            stack[top, 0], stack[top, 5], stack[top, 6] = -1, f, sets[u(f), 0]
            sets[u(f), 4] += 1
            top += 1
        bound, wrap = nodes.bound[node], np.int64(nodes.missing_left[node])
        if nodes.levels_at[node] >= 0:
            for i in range(first, last):
                row = np.int64(strays[u(i)] & _ROW)
                keys[scratch, row] = level_side(levels, nodes.levels_at[node], keys[c, row], wrap)
            c, bound, wrap = scratch, 0, np.int64(0)
        left_first = 2 * depth * (n_rows + 9)
        right_first = left_first + n_rows + 9
        left_last, right_last = left_first, right_first
        any_left, any_right = np.int64(to_left != 0), np.int64(to_right != 0)
        line, shift = u(c), u(wrap)
        if f >= 0 and sets[u(f), 4] > 1:  # Some strays may be this very feature's.
            for i in range(first, last):
                stray = strays[u(i)]
                right = np.int64(np.int64(u(keys[line, u(stray & _ROW)]) + shift) > bound)
                same = np.int64(np.int64(stray) >> ROW_BITS == f)
                strays[u(left_last)] = strays[u(right_last)] = stray
                left_last += same & any_left | (1 - same) & (1 - right)
                right_last += same & any_right | (1 - same) & right
        else:
            for i in range(first, last):
                stray = strays[u(i)]
                right = np.int64(np.int64(u(keys[line, u(stray & _ROW)]) + shift) > bound)
                strays[u(left_last)] = strays[u(right_last)] = stray
                left_last += 1 - right
                right_last += right
        middle = np.int64(middles[node]) if start < stop else start
        for i in range(middle, stop if any_left else middle):
            strays[u(left_last)] = f << ROW_BITS | order[u(i)]
            left_last += 1
        for i in range(start, middle if any_right else start):
            strays[u(right_last)] = f << ROW_BITS | order[u(i)]
            right_last += 1
        stack[top, 0], stack[top, 1], stack[top, 2] = nodes.right[node], middle, stop
        stack[top, 3], stack[top, 4] = right_first, right_last
        stack[top, 5], stack[top, 6], stack[top, 7] = f, to_right, depth + 1
        top += (middle < stop) | (right_first < right_last)
        stack[top, 0], stack[top, 1], stack[top, 2] = nodes.left[node], start, middle
        stack[top, 3], stack[top, 4] = left_first, left_last
        stack[top, 5], stack[top, 6], stack[top, 7] = f, to_left, depth + 1
        top += (start < middle) | (left_first < left_last)
