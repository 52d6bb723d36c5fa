"""The walk for small trees, which holds a set of rows as bits and so moves 64 rows at a time.

1. `route` tests every row at every node, with vector instructions, and finds each row's own leaves.
2. `add_changes` takes one feature at a time. From each *top*, a node that tests the feature while
   none above it does, it follows the rows that reach that node: by their own values at nodes on
   other features, and down every side that holds a slot at nodes on this one.

The cost grows with the number of nodes, where that of `walk.py` grows with the depth. In return,
only a few features' sums are in memory at a time, so they stay in the processor's cache. Each sum
gets the same terms in the same order as there, so the results are equal to the last bit.
Categorical nodes and picks are not served.
"""

from typing import NamedTuple

import numpy as np
from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Choice, Int, compiled, inlined, lowest_bit, subroutine
from cliqueml._engines.trees.layout import Nodes, Pass
from cliqueml._engines.trees.nodes import check_array
from cliqueml._engines.trees.slots import first_run, split_slots
from cliqueml._engines.trees.walk import Cover, raise_rarity
from cliqueml._typing import Array

WORD = 64


class Tops(NamedTuple):
    """The tops of feature ``f`` are ``node[at[f] : at[f + 1]]``, in the order of their `tree`.

    `above` is for all nodes: twice the parent, plus 1 for a right child; or -1 at a root.
    """

    node: Array
    tree: Array
    at: Array
    above: Array


class Routes(NamedTuple):
    """Where a block of rows goes. Sets of rows have one bit for each, in ``words`` of 64."""

    bits: Array  # (nodes, words): at a split, all rows that would go right; at a leaf, its rows.
    voters: Array  # (trees, words): the rows that each tree scores.
    own_leaf: Array  # (trees, rows)
    sets: Array  # (depth + 2, words): those on the path to the node in hand.
    words: Array  # A queue of words that still have a bit set,
    first_rows: Array  # and the row of each one's bit 0.
    rows: Array  # The rows of the set that was last listed.
    stack: Array


def is_chosen(kernels: Choice) -> bool:
    """Say whether to run these kernels, which have no stand-ins."""
    return all(map(kernels.has, (_list_tops, _route_trees, _add_features)))


def find_tops(nodes: Nodes, plan: Pass) -> Tops:
    feature = np.append(plan.owner, -1)[nodes.column]
    above = np.full(len(feature), -1, np.int32)
    found = np.empty((3, len(feature)), np.int32)
    n_tops = _list_tops(nodes, feature, above, np.zeros(len(plan.first), np.int64), found)
    feature, node, tree = found[:, :n_tops]
    order = np.argsort(feature.astype(np.min_scalar_type(len(plan.first))), kind="stable")
    at = np.append(0, np.cumsum(np.bincount(feature, minlength=len(plan.first))))
    return Tops(node[order], tree[order], at, above)


@compiled
def _list_tops(nodes: Nodes, feature: Array, above: Array, n_tests: Array, found: Array) -> int:
    """Fill `above`, and each top's feature, node and tree in `found`. Give their number."""
    stack = np.empty(2 * nodes.depth + 2, np.int64)
    n_tops = 0
    for tree in range(len(nodes.roots)):
        stack[0] = nodes.roots[tree]
        top = 1
        while top:
            top -= 1
            node = stack[top]
            if node < 0:  # Both children of a node on feature ``~node`` are done.
                n_tests[~node] -= 1
            elif nodes.column[node] >= 0:
                f = feature[node]
                if f >= 0:
                    found[0, n_tops] = f
                    found[1, n_tops] = node
                    found[2, n_tops] = tree
                    n_tops += n_tests[f] == 0
                    n_tests[f] += 1
                    stack[top] = ~f
                    top += 1
                above[nodes.left[node]] = 2 * node
                above[nodes.right[node]] = 2 * node + 1
                stack[top] = nodes.left[node]
                stack[top + 1] = nodes.right[node]
                top += 2
    return n_tops


def route(nodes: Nodes, keys: Array, votes: Array, own: Array, cover: Cover) -> Routes:
    """Add each row's leaves to `own`. The arguments are those of `walk.walk`."""
    n_rows = keys.shape[-1]
    n_trees = len(nodes.roots)
    if len(nodes.levels):
        raise ValueError("bit sets do not serve categorical nodes")
    check_array("keys", keys, np.int64, (nodes.n_columns + 1, n_rows))
    check_array("own", own, np.float64, (max(len(own), nodes.n_outputs), n_rows))
    check_array("cover.seen", cover.seen, np.bool_, nodes.column.shape)
    check_array("cover.rarity", cover.rarity, np.float64, (n_rows,))
    n_words = -(-n_rows // WORD)
    padded = np.zeros((len(keys), n_words * WORD), np.int64)
    padded[:, :n_rows] = keys
    scored = np.zeros((n_trees, n_words * WORD), bool)
    scored[:, :n_rows] = votes if len(votes) else True
    routes = Routes(
        bits=np.empty((len(nodes.column), n_words), np.uint64),
        voters=np.packbits(scored, axis=1, bitorder="little").view("<u8").astype(np.uint64),
        own_leaf=np.empty((n_trees, n_rows), np.uint32),
        sets=np.empty((nodes.depth + 2, n_words), np.uint64),
        words=np.empty(n_rows + 1, np.uint64),
        first_rows=np.empty(n_rows + 1, np.uint32),
        rows=np.empty(n_rows, np.uint32),
        stack=np.empty((nodes.depth + 2, 4), np.int64),
    )
    _route_trees(nodes, padded, routes, own, cover)
    return routes


@compiled
def _route_trees(nodes: Nodes, keys: Array, routes: Routes, own: Array, cover: Cover) -> None:
    bits = routes.bits
    for tree in range(len(nodes.roots)):
        _copy(routes.voters[tree], routes.sets[0])
        top = _push(routes.stack, 0, nodes.roots[tree], 0, -1, 0)
        while top:
            top -= 1
            node, level, turn, _ = _read(routes.stack, top)
            if turn >= 0:
                level += 1
                _narrow(routes.sets[u(level - 1)], bits, turn, routes.sets[u(level)])
            if nodes.column[u(node)] >= 0:
                line = keys[u(nodes.column[u(node)])]
                _test_rows(line, nodes.missing_left[u(node)], nodes.bound[u(node)], bits[u(node)])
                top = _push(routes.stack, top, nodes.right[u(node)], level, 2 * node + 1, 0)
                top = _push(routes.stack, top, nodes.left[u(node)], level, 2 * node, 0)
                continue
            n_words = 0
            for w in range(bits.shape[1]):
                word = bits[u(node), w] = routes.sets[u(level), w]
                n_words = _enqueue(routes, n_words, word, w * WORD)
            rows = routes.rows[: u(_list_rows(routes, n_words))]
            if len(rows) and not cover.seen[u(node)]:
                cover.seen[u(node)] = True
                raise_rarity(cover.rarity, rows)
            _add_own(nodes, node, rows, routes.own_leaf[tree], own, nodes.first_output[tree])


@subroutine
def _test_rows(keys: Array, shift: Int, bound: Int, goes_right: Array) -> None:
    for w in range(len(goes_right)):
        word = u(0)
        for bit in range(WORD):
            word |= u(i64(u(keys[u(w * WORD + bit)]) + u(shift)) > bound) << u(bit)
        goes_right[w] = word


@inlined
def _add_own(nodes: Nodes, leaf: Int, rows: Array, own_leaf: Array, own: Array, at: Int) -> None:
    if nodes.scalar:
        value = nodes.leaf_key[u(leaf)]
        for i in range(len(rows)):
            own_leaf[rows[i]] = leaf
            own[u(at), rows[i]] += value
        return
    for i in range(len(rows)):
        own_leaf[rows[i]] = leaf
        for e in range(nodes.entry_at[u(leaf)], nodes.entry_at[u(leaf + 1)]):
            own[u(at + nodes.entry_output[e]), rows[i]] += nodes.entry_value[e]


def add_changes(
    nodes: Nodes, plan: Pass, tops: Tops, routes: Routes, first: int, start: Array, steps: Array
) -> None:
    """Add to `steps` ``(lines, outputs, rows)`` what `walk.walk` adds to its `changes`.

    Feature ``first + k`` has the lines from ``start[k]`` to ``start[k + 1]``, the last one spare.
    """
    n_outputs = max(steps.shape[1], nodes.n_outputs)
    check_array("steps", steps, np.float64, (int(start[-1]), n_outputs, routes.own_leaf.shape[1]))
    n_slots = plan.stop[first : first + len(start) - 1]
    if start[0] < 0 or len(n_slots) != len(start) - 1 or (start[1:] <= start[:-1] + n_slots).any():
        raise ValueError("start must leave each feature its slots and a spare one")
    _add_features(nodes, plan, tops, routes, first, start, steps)


@compiled
def _add_features(
    nodes: Nodes, plan: Pass, tops: Tops, routes: Routes, first: int, start: Array, steps: Array
) -> None:
    for k in range(len(start) - 1):
        f = first + k
        lines = steps[start[k] : start[k + 1]]
        for t in range(tops.at[f], tops.at[f + 1]):
            rows = routes.sets[0]
            _copy(routes.voters[u(tops.tree[t])], rows)
            turn = tops.above[u(tops.node[t])]
            while turn >= 0:
                for w in range(len(rows)):
                    rows[w] &= routes.bits[u(turn >> 1), w] ^ _flip(turn)
                turn = tops.above[u(turn >> 1)]
            _follow(nodes, plan, routes, f, tops.tree[t], tops.node[t], lines)


@inlined
def _follow(
    nodes: Nodes, plan: Pass, routes: Routes, f: Int, tree: Int, root: Int, lines: Array
) -> None:
    """Send ``routes.sets[0]`` down from a top. A visit narrows the set of its `level` by a `turn`."""
    bits = routes.bits
    top = _push(routes.stack, 0, root, 0, -1, plan.full[f]) if plan.full[f] else 0
    while top:
        top -= 1
        node, level, turn, slots = _read(routes.stack, top)
        if turn >= 0:
            level += 1
            if not _narrow(routes.sets[u(level - 1)], bits, turn, routes.sets[u(level)]):
                continue
        column = nodes.column[u(node)]
        if column < 0:
            n_words = 0
            for w in range(bits.shape[1]):
                strays = routes.sets[u(level), w] & ~bits[u(node), w]
                n_words = _enqueue(routes, n_words, strays, w * WORD)
            if n_words:
                _add_leaf(nodes, plan, routes, f, tree, node, slots, n_words, lines)
        elif plan.owner[u(column)] == f:
            is_interval = bool(plan.is_interval[f])
            to_left, to_right = split_slots(slots, plan.test[u(node)], is_interval)
            if to_right:
                top = _push(routes.stack, top, nodes.right[u(node)], level, -1, to_right)
            if to_left:
                top = _push(routes.stack, top, nodes.left[u(node)], level, -1, to_left)
        else:
            top = _push(routes.stack, top, nodes.right[u(node)], level, 2 * node + 1, slots)
            top = _push(routes.stack, top, nodes.left[u(node)], level, 2 * node, slots)


@inlined
def _add_leaf(
    nodes: Nodes,
    plan: Pass,
    routes: Routes,
    f: Int,
    tree: Int,
    leaf: Int,
    slots: Int,
    n_words: Int,
    lines: Array,
) -> None:
    """Add ``leaf - own leaf`` for the queued rows where each run of slots starts, and take it off after."""
    rows = routes.rows[: u(_list_rows(routes, n_words))]
    own_leaf = routes.own_leaf[u(tree)]
    output = nodes.first_output[u(tree)]
    value = nodes.leaf_key[u(leaf)]
    while slots:
        start, stop, slots = first_run(plan, f, slots)
        low = lines[u(start)]
        high = lines[u(stop)]
        if nodes.scalar:
            _add_scalars(nodes.leaf_key, value, own_leaf, rows, low[u(output)], high[u(output)])
            continue
        for i in range(len(rows)):
            row = rows[i]
            if value == nodes.leaf_key[own_leaf[row]]:
                continue
            for node, sign in ((u(leaf), 1.0), (u(own_leaf[row]), -1.0)):
                for e in range(nodes.entry_at[node], nodes.entry_at[node + u(1)]):
                    step = sign * nodes.entry_value[e]
                    low[u(output + nodes.entry_output[e]), row] += step
                    high[u(output + nodes.entry_output[e]), row] -= step


@inlined
def _add_scalars(
    values: Array, value: float, own_leaf: Array, rows: Array, low: Array, high: Array
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        step = value - values[own_leaf[row]]
        low[row] += step
        high[row] -= step


@inlined
def _list_rows(routes: Routes, n_words: Int) -> Int:
    """Empty the queue into ``routes.rows``, and give their number.

    A word gives up one bit and goes to the back, because a loop over each word's bits would end
    at a point that is hard to predict.
    """
    n_rows = 0
    while n_rows < n_words:
        word = routes.words[u(n_rows)]
        first_row = routes.first_rows[u(n_rows)]
        routes.rows[u(n_rows)] = first_row + lowest_bit(word)
        n_words = _enqueue(routes, n_words, word & (word - u(1)), first_row)
        n_rows += 1
    return n_rows


@inlined
def _enqueue(routes: Routes, n_words: Int, word: Int, first_row: Int) -> Int:
    routes.words[u(n_words)] = word
    routes.first_rows[u(n_words)] = first_row
    return n_words + (word != u(0))


@inlined
def _narrow(rows: Array, bits: Array, turn: Int, out: Array) -> bool:
    """Keep the rows that take a turn, given as in `Tops.above`, and say whether there are any."""
    goes_right = bits[u(turn >> 1)]
    flip = _flip(turn)
    kept = u(0)
    for w in range(len(out)):
        word = out[w] = rows[w] & (goes_right[w] ^ flip)
        kept |= word
    return bool(kept)


@inlined
def _flip(turn: Int) -> Int:
    """Give all ones for a left turn, and none for a right one."""
    return u(i64(turn & 1) - i64(1))


@inlined
def _copy(rows: Array, out: Array) -> None:
    for w in range(len(out)):
        out[w] = rows[w]


@inlined
def _push(stack: Array, top: Int, node: Int, level: Int, turn: Int, slots: Int) -> Int:
    stack[u(top), 0] = node
    stack[u(top), 1] = level
    stack[u(top), 2] = turn
    stack[u(top), 3] = slots
    return top + 1


@inlined
def _read(stack: Array, top: Int) -> tuple[Int, Int, Int, Int]:
    line = stack[u(top)]
    return line[0], line[1], line[2], line[3]
