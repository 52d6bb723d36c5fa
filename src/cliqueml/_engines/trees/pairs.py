"""One walk for the interaction of every pair of features.

    D[j, k] = sum over leaves of  v * (s_j - w_j) * (s_k - w_k) * product over other m of s_m

`s_m` is 1 if the row meets the leaf's conditions on feature m, and `w_m` is the share of m's grid
that does. So only leaves that the row misses on at most two features count. The factors of `v` add
up to zero over a tree, so `v` may be measured from the row's own leaf, which then drops out.

An *entry* is a row with the features that it has missed so far. Entries are dealt down each tree in
lists, as in `walk.py`. Compiled code checks no bounds, so `walk_pairs` checks its arguments.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled_in_place, inlined, subroutine
from cliqueml._engines.trees.layout import Nodes, Pass
from cliqueml._engines.trees.nodes import check_rows
from cliqueml._engines.trees.slots import SlotPlan, first_run, split_slots
from cliqueml._engines.trees.walk import ROW_BITS, goes_right, node_test
from cliqueml._messages import Unsupported
from cliqueml._typing import Array

#: An entry holds its row, then the first and the second missed feature. They count from 1.
MOST = (1 << ROW_BITS) - 1


class Paths(NamedTuple):
    """For each node: its `parent`, the `feature` that it tests (or -1), and its leaf `values`.

    `weight` is the share of the parent's feature's grid that reaches the node.
    """

    parent: Array
    feature: Array
    weight: Array
    values: Array


class _Work(NamedTuple):
    keys: Array
    line_of: Array
    out: Array  # A line for each pair, one for the own leaves, and a spare one.
    lists: Array  # Two for each depth. A row reaches a node in at most one entry.
    own_leaf: Array
    path: Array  # The wanted features that are tested above a leaf.
    weight: Array  # Their weights there, and -1 for all others.
    stack: Array


def read_paths(nodes: Nodes, slots: SlotPlan, values: Array) -> Paths:
    """Trace each node's path from its root. The features must share no column."""
    feature = np.append(slots.passes[0].owner, -1)[nodes.column].astype(np.int64)
    paths = Paths(np.full(len(feature), -1), feature, np.zeros(len(feature)), values)
    below = np.append(0, np.cumsum(slots.weights))
    level = nodes.roots
    splits = level[:0]  # Parents come before their children.
    while len(level := level[nodes.column[level] >= 0]):
        splits = np.append(splits, level)
        children = np.append(nodes.left[level], nodes.right[level])
        paths.parent[children] = np.tile(level, 2)
        level = children
    reach = np.empty(len(feature), np.int64)
    children = np.column_stack([nodes.left, nodes.right])
    for one in slots.passes:
        _add_weights(children, one, splits, below, slots.slot_at, paths, reach)
    return paths


@compiled_in_place
def _add_weights(
    children: Array,
    plan: Pass,
    splits: Array,
    below: Array,
    slot_at: Array,
    paths: Paths,
    reach: Array,
) -> None:
    """Add the weight of this pass's slots. `below` is the summed weight of all earlier slots."""
    for node in splits:
        f = paths.feature[node]
        if f < 0:
            continue
        above = np.int64(node)
        while paths.parent[above] >= 0 and paths.feature[paths.parent[above]] != f:
            above = paths.parent[above]
        arriving = reach[above] if paths.parent[above] >= 0 else plan.full[f]
        sides = split_slots(arriving, plan.test[node], plan.is_interval[f])
        for side in range(2):
            child = children[node, side]
            reach[child] = rest = sides[side]
            while rest:
                start, stop, rest = first_run(plan, f, rest)
                paths.weight[child] += below[slot_at[f] + stop] - below[slot_at[f] + start]


def walk_pairs(
    nodes: Nodes, paths: Paths, keys: Array, votes: Array, pairs: Array, n_scores: int
) -> Array:
    """Give ``(pairs + 1, scores, rows)``: the sum over trees of D, and last that of the own leaves.

    `pairs` is ``(pairs, 2)`` features, and holds no pair twice.
    """
    n_rows = keys.shape[1]
    wanted, places = np.unique(pairs, return_inverse=True)
    if max(n_rows, len(wanted)) > MOST:
        raise Unsupported(f"a walk of pairs takes at most {MOST:,} features and rows")
    check_rows(nodes, keys, votes)
    number = np.zeros(max(paths.feature.max(), wanted.max()) + 2, np.int64)
    number[wanted] = np.arange(1, len(wanted) + 1)
    first, second = places.reshape(-1, 2).T + 1
    spare_line = len(pairs) + 1
    line_of = np.full((len(wanted) + 1, len(wanted) + 1), spare_line, np.int32)
    line_of[first, second] = line_of[second, first] = np.arange(len(pairs))
    work = _Work(
        keys,
        line_of,
        out=np.zeros((len(pairs) + 2, max(n_scores, nodes.n_outputs), n_rows)),
        lists=np.empty((2 * nodes.depth + 2, n_rows + 1), np.int64),
        own_leaf=np.empty(n_rows, np.int64),
        path=np.empty(nodes.depth + 1, np.int64),
        weight=np.full(len(wanted) + 1, -1.0),
        stack=np.empty((nodes.depth + 2, 3), np.int64),
    )
    _walk_trees(nodes, paths._replace(feature=number[paths.feature]), work, votes)
    return work.out[:-1]


@compiled_in_place
def _walk_trees(nodes: Nodes, paths: Paths, work: _Work, votes: Array) -> None:
    """Here `paths.feature` numbers the wanted features from 1, and is 0 for all others."""
    for tree in range(len(nodes.roots)):
        n_entries = 0
        for row in range(work.keys.shape[1]):
            work.lists[0, n_entries] = row
            n_entries += votes[tree, row] if len(votes) else True
        for may_miss in (False, True):
            _walk_tree(nodes, paths, work, tree, n_entries, may_miss)


@subroutine
def _walk_tree(
    nodes: Nodes, paths: Paths, work: _Work, tree: Int, n_entries: Int, may_miss: bool
) -> None:
    """Without `may_miss`, only add each row's own leaf. A visit is a node, its list and their length."""
    top = _push(work.stack, 0, nodes.roots[tree], 0, n_entries)
    while top:
        top -= 1
        node = work.stack[top, 0]
        place = work.stack[top, 1]
        entries = work.lists[u(place), : u(work.stack[top, 2])]
        if nodes.column[u(node)] >= 0:
            to_left = place // 2 * 2 + 2
            feature = paths.feature[u(node)] * may_miss
            n_left, n_right = _deal(nodes, paths, work, node, feature, entries, to_left)
            top = _push(work.stack, top, nodes.right[u(node)], to_left + 1, n_right)
            top = _push(work.stack, top, nodes.left[u(node)], to_left, n_left)
        elif may_miss:
            _add_leaf(paths, work, node, entries, nodes.first_output[tree])
        else:
            for i in range(len(entries)):
                row = u(entries[u(i)])
                work.own_leaf[row] = node
                for k in range(paths.values.shape[1]):
                    work.out[-2, u(nodes.first_output[tree] + k), row] += paths.values[u(node), k]


@inlined
def _push(stack: Array, top: Int, node: Int, place: Int, n_entries: Int) -> Int:
    stack[top, 0] = node
    stack[top, 1] = place
    stack[top, 2] = n_entries
    return top + (n_entries > 0)


@subroutine
def _deal(
    nodes: Nodes, paths: Paths, work: _Work, node: Int, feature: Int, entries: Array, to_left: Int
) -> tuple[Int, Int]:
    """Send each entry its own way and, if it can miss this feature too, the other way."""
    test = node_test(nodes, work.keys, u(node), entries)
    left = work.lists[u(to_left)]
    right = work.lists[u(to_left + 1)]
    opens_left = (feature > 0) & (paths.weight[u(nodes.left[u(node)])] > 0)
    opens_right = (feature > 0) & (paths.weight[u(nodes.right[u(node)])] > 0)
    n_left = n_right = 0
    for i in range(len(entries)):
        entry = entries[u(i)]
        is_right = goes_right(test, entry & MOST)
        first = (entry >> ROW_BITS) & MOST
        second = entry >> 2 * ROW_BITS
        is_new = (first != feature) & (second != feature)
        can_miss = (second == 0) | (not is_new)
        mark = (feature * is_new) << (ROW_BITS + ROW_BITS * (first != 0))
        left[u(n_left)] = entry | (mark * is_right)
        right[u(n_right)] = entry | (mark * (1 - is_right))
        n_left += (1 - is_right) | (can_miss & opens_left)
        n_right += is_right | (can_miss & opens_right)
    return n_left, n_right


@subroutine
def _add_leaf(paths: Paths, work: _Work, leaf: Int, entries: Array, output: Int) -> None:
    weight = work.weight
    n_path = 0
    node = leaf
    while paths.parent[u(node)] >= 0:
        feature = paths.feature[u(paths.parent[u(node)])]
        if feature > 0 and weight[u(feature)] < 0:
            weight[u(feature)] = paths.weight[u(node)]
            work.path[n_path] = feature
            n_path += 1
        node = paths.parent[u(node)]
    for k in range(paths.values.shape[1]):
        value = paths.values[u(leaf), k]
        score = u(output + k)
        for i in range(len(entries)):
            row = u(entries[u(i)] & MOST)
            first = u((entries[u(i)] >> ROW_BITS) & MOST)
            second = u(entries[u(i)] >> 2 * ROW_BITS)
            step = (value - paths.values[u(work.own_leaf[row]), k]) * weight[first]
            if second:
                work.out[u(work.line_of[first, second]), score, row] += step * weight[second]
            elif step:
                for j in range(n_path):
                    other = u(work.path[j])
                    line = u(work.line_of[first, other])
                    work.out[line, score, row] -= step * (1 - weight[other])
    for j in range(n_path):
        weight[u(work.path[j])] = -1.0
