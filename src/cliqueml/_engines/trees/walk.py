"""The walk: what every grid slot of every feature adds to a row's raw output.

Only a feature that is tested on a row's own path can change that tree's output. So each tree
is visited depth first by a whole block of rows, twice:

1. `_own_walk` sends the rows down their own paths.
2. `_side_walk` follows *pairs* of a row and a feature. A pair starts where some slots of a node's
   feature go the way that the row does not. Below, it follows the row's own values at nodes on
   other features, and takes every side that still holds a slot at nodes on that feature.

The loops that deal rows to a node's children write to both and advance one, because a branch on
the comparison is hard to predict. Indices are unsigned, ``u(i)``, to spare Numba's check for
negative ones. Compiled code checks no bounds, so `walk` checks its arguments first.
"""

from typing import NamedTuple

import numpy as np
from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled_in_place, inlined, subroutine
from cliqueml._engines.trees.layout import Nodes, Pass
from cliqueml._engines.trees.nodes import check_array, check_rows, level_side, to_keys
from cliqueml._engines.trees.slots import SlotPlan, first_run, split_slots
from cliqueml._typing import Array

#: A pair is ``feature << ROW_BITS | row``, in 32 bits.
ROW_BITS = 12
MOST_ROWS = 1 << ROW_BITS
MOST_FEATURES = 1 << (32 - ROW_BITS)
_ROW = MOST_ROWS - 1
#: In place of a node: both children are done, so give the feature its earlier slots back.
_RESTORE = -1
#: Room to write past a full list of pairs. It also keeps lists from lying a power of two apart.
_PAD = 9
#: Of one feature: the `slots` that reach the node, as a first run `start` to `stop` and the `rest`;
#: the places in `changes` of slots 0, `start` and `stop`; and how many nodes above test it.
_REACH_FIELDS = ("slots", "start", "stop", "rest", "origin", "low", "high", "n_tests")
_REACH = np.dtype((np.record, [(name, np.int64) for name in _REACH_FIELDS]), align=True)


class _Block(NamedTuple):
    """The arrays that `walk` is given, and its working space."""

    keys: Array
    picks: Array
    change_at: Array  # Each feature's first line.
    changes: Array  # The `steps`, flattened.
    seen: Array
    own: Array
    rarity: Array
    order: Array  # The rows, sorted so that those of each node are a range.
    middles: Array  # Where each node's range splits between its children.
    own_leaf: Array
    own_value: Array  # The `leaf_key` of `own_leaf`.
    pairs: Array  # Two lists for each depth. A row reaches a node in at most one pair.
    reach: Array
    stack: Array  # Each level above a node leaves a `_RESTORE` and a right child waiting.


class _Visit(NamedTuple):
    """A node, with its own rows ``order[start:stop]`` and its pairs ``pairs[first:last]``."""

    node: Int
    depth: Int
    start: Int
    stop: Int
    first: Int
    last: Int
    feature: Int  # The feature that the parent tests, or -1.
    slots: Int  # Those of its slots that come this way.


class _Test(NamedTuple):
    """A row goes right if ``keys[row] + shift > bound``, where the sum wraps round."""

    keys: Array
    shift: Int
    bound: Int


def walk(
    nodes: Nodes,
    slots: SlotPlan,
    matrix: Array,
    votes: Array,
    picks: Array,
    steps: Array,
    seen: Array,
) -> tuple[Array, Array]:
    """Give the sum of each row's leaves ``(outputs, rows)``, and the rows' rarity. Add to `steps`.

    `matrix`, `votes` and `picks` are those of a `Batch`, and `steps` is as in `Differences`. Summed
    over a feature's slots up to ``s``, it gains the sum over trees of
    ``leaf(row with the feature at slot s) - leaf(row)``.

    The run-time check wants rows that between them reach every leaf. So the first time that a leaf
    is reached it becomes `seen` ``(nodes,)``, and one of its rows gains ``1 / its rows`` in rarity.
    """
    n_rows = len(matrix)
    n_features = len(slots.slot_at) - 1
    if n_rows > MOST_ROWS:
        raise ValueError(f"a walk takes at most {MOST_ROWS:,} rows, not {n_rows:,}")
    if n_features > MOST_FEATURES:
        raise ValueError(f"a walk takes at most {MOST_FEATURES:,} features, not {n_features:,}")
    n_slots = np.full(n_features, picks.shape[-1]) if len(picks) else np.diff(slots.slot_at)
    change_at = np.append(0, np.cumsum(n_slots + 1))
    n_outputs = max(steps.shape[1], nodes.n_outputs)
    keys = to_keys(matrix)
    check_rows(nodes, keys, votes)
    check_array("steps", steps, np.float64, (int(change_at[-1]), n_outputs, n_rows))
    check_array("seen", seen, np.bool_, nodes.column.shape)
    if len(picks):
        check_array("picks", picks, np.integer, (n_features, n_rows, picks.shape[-1]))
    block = _Block(
        *(keys, picks, change_at, steps.ravel(), seen),
        own=np.empty((n_outputs, n_rows)),
        rarity=np.zeros(n_rows),
        order=np.empty(n_rows + 1, np.uint32),
        middles=np.empty(len(nodes.column), np.min_scalar_type(MOST_ROWS)),
        own_leaf=np.empty(n_rows, np.uint32),
        own_value=np.empty(n_rows, np.float64),
        pairs=np.empty(2 * nodes.depth * (n_rows + _PAD), np.uint32),
        reach=np.zeros(n_features, _REACH),
        stack=np.empty((2 * nodes.depth + 1, len(_Visit._fields)), np.int64),
    )
    for plan in slots.passes:
        block.own[:] = 0
        block.reach["slots"] = plan.full
        walk_trees(nodes, plan, block, votes)
    return block.own, block.rarity


@compiled_in_place
def walk_trees(nodes: Nodes, plan: Pass, block: _Block, votes: Array) -> None:
    """Walk each tree with the rows that it scores. The shapes and the formula are in `walk`."""
    order = block.order
    for tree in range(len(nodes.roots)):
        n_scored = 0
        for row in range(block.keys.shape[1]):
            order[u(n_scored)] = row
            n_scored += votes[tree, row] if len(votes) else True
        root = _rows_only(nodes.roots[tree], 0, n_scored)
        _own_walk(nodes, block, root, nodes.first_output[tree])
        _side_walk(nodes, plan, block, root, nodes.first_output[tree])


@subroutine
def _own_walk(nodes: Nodes, block: _Block, root: _Visit, output: Int) -> None:
    """Add each row's leaf to `own`, and fill `order`, `middles`, `own_leaf` and `own_value`."""
    top = _push(block.stack, 0, root)
    while top:
        top -= 1
        visit = _read(block.stack, top)
        node = u(visit.node)
        if nodes.column[node] >= 0:
            test = node_test(nodes, block.keys, node, block.order[u(visit.start) : u(visit.stop)])
            middle = _deal_rows(test, block.order, block.pairs, visit)
            block.middles[node] = middle
            top = _push(block.stack, top, _rows_only(nodes.right[node], middle, visit.stop))
            top = _push(block.stack, top, _rows_only(nodes.left[node], visit.start, middle))
            continue
        if not block.seen[node]:
            block.seen[node] = True
            raise_rarity(block.rarity, block.order[u(visit.start) : u(visit.stop)])
        value = nodes.leaf_key[node]
        for i in range(visit.start, visit.stop):
            row = block.order[u(i)]
            block.own_value[row] = value
            if nodes.scalar:
                block.own[u(output), row] += value
            else:
                block.own_leaf[row] = node
                for e in range(nodes.entry_at[node], nodes.entry_at[node + u(1)]):
                    block.own[u(output + nodes.entry_output[e]), row] += nodes.entry_value[e]


@subroutine
def raise_rarity(rarity: Array, rows: Array) -> None:
    """Let the rarest of a leaf's rows stand for it, so that few rows cover all leaves."""
    rarest = rows[0]
    for row in rows:
        if rarity[row] > rarity[rarest]:
            rarest = row
    rarity[rarest] += 1 / len(rows)


@subroutine
def _deal_rows(test: _Test, order: Array, spare: Array, visit: _Visit) -> Int:
    """Move a node's rows that go left before those that go right, and give the boundary."""
    middle = visit.start
    n_right = 0
    for i in range(visit.start, visit.stop):
        row = order[u(i)]
        is_right = goes_right(test, row)
        order[u(middle)] = spare[u(n_right)] = row
        middle += 1 - is_right
        n_right += is_right
    for i in range(n_right):
        order[u(middle + i)] = spare[u(i)]
    return middle


@subroutine
def _side_walk(nodes: Nodes, plan: Pass, block: _Block, root: _Visit, output: Int) -> None:
    """Send the pairs down the tree that `_own_walk` has just walked, and add to `changes`.

    The slots that reach a node depend on the node alone, so `reach` holds them for all its pairs.
    It is back to every slot of every feature when the tree is done.
    """
    is_simple = nodes.scalar and plan.one_run_each and len(block.picks) == 0
    output_at = output * block.own.shape[1]
    top = _push(block.stack, 0, root)
    while top:
        top -= 1
        visit = _read(block.stack, top)
        if visit.feature >= 0:
            reach = block.reach[u(visit.feature)]
            reach.slots = visit.slots
            reach.n_tests -= visit.node == _RESTORE
            reach.start, reach.stop, reach.rest = first_run(plan, visit.feature, visit.slots)
            reach.origin = block.change_at[u(visit.feature)] * block.own.size + output_at
            reach.low = reach.origin + reach.start * block.own.size
            reach.high = reach.origin + reach.stop * block.own.size
        if visit.node == _RESTORE:
            continue
        if nodes.column[u(visit.node)] >= 0:
            top = _push_children(nodes, plan, block, visit, top)
        elif is_simple:
            _add_single_runs(block, visit, nodes.leaf_key[u(visit.node)])
        else:
            _add_any_runs(nodes, plan, block, visit)


@inlined
def _push_children(nodes: Nodes, plan: Pass, block: _Block, visit: _Visit, top: Int) -> Int:
    """Share a node's slots and pairs between its children, push them, and give the new top."""
    node = u(visit.node)
    feature = i64(plan.owner[u(nodes.column[node])])
    to_left = to_right = 0
    is_retested = False
    if feature >= 0:
        reach = block.reach[u(feature)]
        to_left, to_right = split_slots(reach.slots, plan.test[node], plan.is_interval[u(feature)])
        is_retested = reach.n_tests > 0
        reach.n_tests += 1
        top = _push(block.stack, top, _Visit(_RESTORE, 0, 0, 0, 0, 0, feature, reach.slots))
    # `middles` is stale at a node that no row reaches on its own path.
    middle = i64(block.middles[node]) if visit.start < visit.stop else visit.start
    depth = visit.depth + 1
    at = 2 * visit.depth * (block.keys.shape[1] + _PAD)
    left = _Visit(i64(nodes.left[node]), depth, visit.start, middle, at, at, feature, to_left)
    at += block.keys.shape[1] + _PAD
    right = _Visit(i64(nodes.right[node]), depth, middle, visit.stop, at, at, feature, to_right)
    pairs = block.pairs[u(visit.first) : u(visit.last)]
    test = node_test(nodes, block.keys, node, pairs)
    left_last, right_last = _deal_pairs(test, pairs, block.pairs, left, right, is_retested)
    top = _push(block.stack, top, _start_pairs(block.order, block.pairs, right, right_last, left))
    return _push(block.stack, top, _start_pairs(block.order, block.pairs, left, left_last, right))


@subroutine
def _deal_pairs(
    test: _Test, pairs: Array, lists: Array, left: _Visit, right: _Visit, is_retested: bool
) -> tuple[Int, Int]:
    """Copy a node's pairs to its children's lists, and give the ends of both lists.

    A pair of the node's own feature, which only a retest can meet, follows its slots.
    """
    left_last = left.first
    right_last = right.first
    slot_sides = (left.slots != 0) + 2 * (right.slots != 0)
    for i in range(len(pairs)):
        pair = pairs[u(i)]
        is_right = goes_right(test, pair & _ROW)
        lists[u(left_last)] = lists[u(right_last)] = pair
        if is_retested:  # Bit 0 of `sides` is left, and bit 1 is right.
            sides = slot_sides if i64(pair) >> ROW_BITS == left.feature else 1 + is_right
            left_last += sides & 1
            right_last += sides >> 1
        else:
            left_last += 1 - is_right
            right_last += is_right
    return left_last, right_last


@inlined
def _start_pairs(order: Array, lists: Array, child: _Visit, last: Int, sibling: _Visit) -> _Visit:
    """Complete a child: if any slot reaches it, each of its sibling's rows starts a pair."""
    for i in range(sibling.start, sibling.stop if child.slots else sibling.start):
        lists[u(last)] = child.feature << ROW_BITS | order[u(i)]
        last += 1
    node, depth, start, stop, first, _, feature, slots = child
    return _Visit(node, depth, start, stop, first, last, feature, slots)


@inlined
def _add_single_runs(block: _Block, visit: _Visit, value: float) -> None:
    """Do as `_add_any_runs`, given scalar leaves, no picks and no gaps in any set of slots."""
    for i in range(visit.first, visit.last):
        row = u(block.pairs[u(i)] & _ROW)
        reach = block.reach[u(block.pairs[u(i)] >> ROW_BITS)]
        step = value - block.own_value[row]
        block.changes[u(reach.low) + row] += step
        block.changes[u(reach.high) + row] -= step


@inlined
def _add_any_runs(nodes: Nodes, plan: Pass, block: _Block, visit: _Visit) -> None:
    """Add ``leaf - own leaf`` where each run of a pair's slots starts, and take it off after."""
    value = nodes.leaf_key[u(visit.node)]
    for i in range(visit.first, visit.last):
        row = i64(block.pairs[u(i)] & _ROW)
        feature = i64(block.pairs[u(i)] >> ROW_BITS)
        if value == block.own_value[u(row)]:
            continue
        reach = block.reach[u(feature)]
        start = reach.start
        stop = reach.stop
        rest = reach.rest
        while True:
            if len(block.picks):
                start, stop = _count_below(block.picks[u(feature), u(row)], start, stop)
            low = reach.origin + start * block.own.size + row
            high = reach.origin + stop * block.own.size + row
            if nodes.scalar:
                step = (value - block.own_value[u(row)]) * (low != high)
                block.changes[u(low)] += step
                block.changes[u(high)] -= step
            elif low != high:
                for leaf, sign in ((u(visit.node), 1.0), (u(block.own_leaf[u(row)]), -1.0)):
                    for e in range(nodes.entry_at[leaf], nodes.entry_at[leaf + u(1)]):
                        offset = nodes.entry_output[e] * block.own.shape[1]
                        step = sign * nodes.entry_value[e]
                        block.changes[u(low + offset)] += step
                        block.changes[u(high + offset)] -= step
            if not rest:
                break
            start, stop, rest = first_run(plan, feature, rest)


@inlined
def _count_below(picks: Array, start: Int, stop: Int) -> tuple[Int, Int]:
    """Turn a run of slots into the run of a row's sorted picks that lie in it."""
    below_start = below_stop = 0
    for i in range(len(picks)):
        below_start += picks[u(i)] < start
        below_stop += picks[u(i)] < stop
    return below_start, below_stop


@inlined
def node_test(nodes: Nodes, keys: Array, node: Int, pairs: Array) -> _Test:
    """Give a node's test for these pairs or rows. Categories are settled into the scratch line."""
    line = keys[u(nodes.column[node])]
    if nodes.levels_at[node] < 0:
        return _Test(line, i64(-1 - nodes.levels_at[node]), nodes.bound[node])
    for i in range(len(pairs)):
        row = u(pairs[u(i)] & _ROW)
        keys[-1, row] = level_side(nodes.levels, nodes.levels_at[node], line[row])
    return _Test(keys[-1], 0, 0)


@inlined
def goes_right(test: _Test, row: Int) -> Int:
    return i64(i64(u(test.keys[u(row)]) + u(test.shift)) > test.bound)


@inlined
def _rows_only(node: Int, start: Int, stop: Int) -> _Visit:
    return _Visit(i64(node), 0, start, stop, first=0, last=0, feature=-1, slots=0)


@inlined
def _push(stack: Array, top: Int, visit: _Visit) -> Int:
    """Push a visit unless nothing reaches its node, and give the new top."""
    for i in range(len(visit)):
        stack[u(top), i] = visit[i]
    is_reached = (visit.start < visit.stop) | (visit.first < visit.last)
    return top + (is_reached | (visit.node == _RESTORE))


@inlined
def _read(stack: Array, top: Int) -> _Visit:
    line = stack[u(top)]
    return _Visit(line[0], line[1], line[2], line[3], line[4], line[5], line[6], line[7])
