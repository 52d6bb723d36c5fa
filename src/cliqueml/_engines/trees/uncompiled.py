"""NumPy stand-ins for the kernels, so that a small job need not wait for the compiler.

Each has the name and the arguments of its kernel, which documents them. Trees are walked a level at
a time. The terms are then added in the kernel's order, so that the sums are equal to the last bit.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from cliqueml._engines.trees.layout import (
    NAN_KEY,
    Differences,
    Entries,
    Nodes,
    Pass,
    Paths,
    Tracked,
)
from cliqueml._typing import Array

#: The row-tree pairs, or node-slot pairs, that are in memory at a time.
_BATCH = 8192


def _goes_right(nodes: Nodes, node: Array, keys: Array) -> Array:
    """`node` and `keys` broadcast."""
    right: Array = keys + nodes.missing_left[node] > nodes.bound[node]
    if not len(nodes.levels):
        return right
    at = np.maximum(nodes.levels_at[node], 0)
    is_missing = keys == NAN_KEY
    code = np.trunc(np.copysign(np.abs(np.where(is_missing, 0, keys)).view(np.float64), keys))
    place = np.where((code >= 0) & (code < nodes.levels[at]), code + 1, 0).astype(np.int64)
    side = np.where(is_missing, nodes.missing_left[node] == 0, nodes.levels[at + 1 + place] == 1)
    return np.where(nodes.levels_at[node] >= 0, side, right)


def fill_tests(nodes: Nodes, plan: Pass, keys: Array, example: Array, slot_at: Array) -> None:
    sizes = plan.stop - plan.first
    slots = np.arange(sizes.max())
    feature = np.append(plan.owner, -1)[nodes.column]
    owned = np.flatnonzero(feature >= 0)
    for node in np.array_split(owned, 1 + len(owned) * len(slots) // (8 * _BATCH)):
        f = feature[node]
        in_piece = slots < sizes[f, None]
        piece = example[((slot_at[f] + plan.first[f])[:, None] + slots) * in_piece]
        left = in_piece & ~_goes_right(nodes, node[:, None], keys[nodes.column[node, None], piece])
        mask = left[:, :63] @ (1 << slots[:63])
        plan.test[node] = np.where(plan.is_interval[f], left.sum(axis=1), mask)


def levels_of(nodes: Nodes) -> tuple[Array, list[Array]]:
    """Give each node's parent, and the splits at each depth."""
    parent = np.full(len(nodes.column), -1)
    levels = []
    level = nodes.roots
    while len(splits := level[nodes.column[level] >= 0]):
        levels.append(splits)
        level = np.concatenate([nodes.left[splits], nodes.right[splits]])
        parent[level] = np.tile(splits, 2)
    return parent, levels


def _rank(nodes: Nodes, levels: list[Array]) -> Array:
    """Give each leaf's turn in a depth-first walk."""
    n_leaves = np.ones(len(nodes.column), np.int64)
    for splits in reversed(levels):
        n_leaves[splits] = n_leaves[nodes.left[splits]] + n_leaves[nodes.right[splits]]
    rank = np.zeros(len(nodes.column), np.int64)
    rank[nodes.roots] = np.cumsum(n_leaves[nodes.roots]) - n_leaves[nodes.roots]
    for splits in levels:
        rank[nodes.left[splits]] = rank[splits]
        rank[nodes.right[splits]] = rank[splits] + n_leaves[nodes.left[splits]]
    return rank


def _reach(nodes: Nodes, plan: Pass, parent: Array, levels: list[Array], feature: Array) -> Array:
    """Give the set of slots of its parent's feature that reach each node."""
    reach = np.zeros(len(feature), np.int64)
    tested_above = np.where(parent >= 0, feature[parent], -1)
    for depth, splits in enumerate(levels):
        splits = splits[feature[splits] >= 0]
        f = feature[splits]
        above = splits
        for _ in range(depth):
            above = np.where(tested_above[above] == f, above, parent[above])
        slots = np.where(tested_above[above] == f, reach[above], plan.full[f])
        test = plan.test[splits]
        start = slots >> 32
        stop = slots & (2**32 - 1)
        cut = np.minimum(np.maximum(test, start), stop)
        left = (start << 32 | cut) * (start < cut)
        right = (cut << 32 | stop) * (cut < stop)
        reach[nodes.left[splits]] = np.where(plan.is_interval[f], left, slots & test)
        reach[nodes.right[splits]] = np.where(plan.is_interval[f], right, slots & ~test)
    return reach


def _runs(plan: Pass, feature: Array, slots: Array) -> tuple[Array, Array, Array]:
    """List the runs of some sets, in order: each one's set, first slot and stop."""
    is_mask = ~plan.is_interval[feature]
    intervals = np.flatnonzero(~is_mask & (slots != 0))
    masks = np.flatnonzero(is_mask)
    edges = (slots[masks] ^ (slots[masks] << 1)).astype("<i8").view(np.uint8)
    which, bit = np.divmod(np.flatnonzero(np.unpackbits(edges, bitorder="little")), 64)
    sets = np.concatenate([intervals, masks[which[::2]]])
    start = np.concatenate([slots[intervals] >> 32, bit[::2]]) + plan.first[feature[sets]]
    stop = np.concatenate([slots[intervals] & (2**32 - 1), bit[1::2]]) + plan.first[feature[sets]]
    order = np.argsort(sets, kind="stable")
    return sets[order], start[order], stop[order]


def _scored(nodes: Nodes, votes: Array, n_rows: int) -> Iterator[tuple[Array, Array]]:
    """Give batches of the trees and the rows that they score, tree by tree."""
    scored = votes if len(votes) else np.ones((len(nodes.roots), n_rows), bool)
    step = max(1, _BATCH // max(n_rows, 1))
    for first in range(0, len(scored), step):
        tree, row = scored[first : first + step].nonzero()
        yield first + tree, row


def _descend(
    nodes: Nodes, keys: Array, tree: Array, row: Array, branch: Any
) -> tuple[Array, Array]:
    """Give each row's own leaf, and ``(4, entries)`` for all others: leaf, origin, and two marks.

    The origin is a position in `tree` and `row`. The marks are 0 on a row's own path. At each level,
    ``branch(node, near, far, first mark, second mark)`` gives the entries that go to the row's own
    child and those that go to the other one, each as (positions, first mark, second mark).
    """
    zeros = np.zeros(len(row), np.int64)
    entries = np.array([nodes.roots[tree], np.arange(len(row)), zeros, zeros])
    children = np.array([nodes.left, nodes.right]).T.ravel()
    done = [entries[:, :0]]
    while entries.size:
        is_leaf = nodes.column[entries[0]] < 0
        done.append(entries.compress(is_leaf, axis=1))
        node, origin, *marks = entries.compress(~is_leaf, axis=1)
        turn = 2 * node + _goes_right(nodes, node, keys[nodes.column[node], row[origin]])
        sides = (children[turn], children[turn ^ 1])
        ways = zip(sides, branch(node, *sides, *marks), strict=True)
        entries = np.hstack([[side[at], origin[at], a[at], b[at]] for side, (at, a, b) in ways])
    entries = np.hstack(done)
    is_own = entries[2] == 0
    own_leaf = np.empty(len(row), np.int64)
    own_leaf[entries[1, is_own]] = entries[0, is_own]
    return own_leaf, entries.compress(~is_own, axis=1)


def _leaf_values(nodes: Nodes) -> Array:
    if nodes.scalar:
        return nodes.leaf_key[:, None]
    values = np.zeros((len(nodes.column), nodes.n_outputs - nodes.first_output.max()))
    leaves = np.repeat(np.arange(len(values)), np.diff(nodes.entry_at))
    values[leaves, nodes.entry_output] = nodes.entry_value
    return values


def walk_trees(nodes: Nodes, plan: Pass, block: Any, votes: Array) -> None:
    parent, levels = levels_of(nodes)
    rank = _rank(nodes, levels)
    feature = np.append(plan.owner, -1)[nodes.column]
    branch = partial(_follow_slots, feature, _reach(nodes, plan, parent, levels, feature))
    values = _leaf_values(nodes)
    n_rows = block.own.shape[1]
    outputs = np.arange(values.shape[1]) * n_rows
    for tree, row in _scored(nodes, votes, n_rows):
        own_leaf, strays = _descend(nodes, block.keys, tree, row, branch)
        cells = (nodes.first_output[tree] * n_rows + row)[:, None] + outputs
        np.add.at(block.own.ravel(), cells.ravel(), values[own_leaf].ravel())
        _cover(block.seen, block.rarity, own_leaf, row)
        leaf, origin, mark, slots = strays
        pairs = np.flatnonzero(nodes.leaf_key[leaf] != nodes.leaf_key[own_leaf[origin]])
        pairs = pairs[np.argsort(rank[leaf[pairs]])]
        sets, start, stop = _runs(plan, mark[pairs] - 1, slots[pairs])
        leaf, origin, mark, _ = strays[:, pairs[sets]]
        terms = np.stack([values[leaf], -values[own_leaf[origin]]], axis=1)
        terms = terms.sum(axis=1, keepdims=True) if nodes.scalar else terms
        _add_runs(block, mark - 1, row[origin], start, stop, cells[origin], terms)


def _follow_slots(
    feature: Array, reach: Array, node: Array, near: Array, far: Array, mark: Array, slots: Array
) -> Any:
    """Branch for `_descend`. `mark` is 1 + a pair's feature, or 0 for a row on its own path."""
    tested = feature[node] + 1
    is_retest = (mark == tested) & (mark > 0)
    stays = np.flatnonzero(~is_retest | (reach[near] != 0))
    strays = np.flatnonzero((is_retest | (mark == 0)) & (reach[far] != 0))
    return (stays, mark, np.where(is_retest, reach[near], slots)), (strays, tested, reach[far])


def _add_runs(
    block: Any, feature: Array, row: Array, start: Array, stop: Array, cells: Array, terms: Array
) -> None:
    """Add `terms` ``(runs, leaves, outputs)`` where each run starts, and take them off after it.

    `cells` ``(runs, outputs)`` are their places within one slot of ``block.changes``.
    """
    ends = np.column_stack([start, stop])
    if len(block.picks):
        ends = (block.picks[feature, row, None] < ends[:, :, None]).sum(axis=2)
    terms = terms * (ends[:, 0] != ends[:, 1])[:, None, None]
    lines = block.change_at[feature, None] + ends
    at = lines[:, None, :, None] * block.own.size + cells[:, None, None]
    signed = np.stack([terms, -terms], axis=2)  # (runs, leaves, start and stop, outputs)
    np.add.at(block.changes, np.broadcast_to(at, signed.shape).ravel(), signed.ravel())


def _cover(seen: Array, rarity: Array, leaf: Array, row: Array) -> None:
    """Let the row that is most often in small leaves stand for each new leaf."""
    row = row[~seen[leaf]]
    leaves, which, counts = np.unique(leaf[~seen[leaf]], return_inverse=True, return_counts=True)
    loneliness = rarity + np.bincount(row, 1 / counts[which], len(rarity))
    rarest = row[np.lexsort((loneliness[row], which))[np.cumsum(counts) - 1]]
    rarity += np.bincount(rarest, 1 / counts, len(rarity))
    seen[leaves] = True


def sum_quadratics(
    walked: Differences, square: Array, linear: Array, out: Array, tracked: Tracked
) -> None:
    scale = walked.scale
    for f in range(len(walked.start) - 1):
        lines = slice(walked.start[f], walked.start[f + 1])
        shift = np.cumsum(walked.steps[lines], axis=0)
        if len(tracked.shares):
            places = tracked.places[lines]
            tracked.totals[lines] = shift @ (scale * tracked.shares)
            tracked.at_kept[places[places >= 0]] = shift[places >= 0] * scale
        weighted = walked.weights[lines, None, None] * shift
        mean = np.cumsum(weighted, axis=0)[-1]  # Unlike `sum`, this adds in order.
        mean_square = np.cumsum(weighted * shift, axis=0)[-1]
        for term in (scale * (square * scale * mean_square + linear * mean)).swapaxes(0, 1):
            out[:, f] += term
    walked.steps[:] = 0


def list_changes(walked: Differences, first_feature: int, out: Entries) -> tuple[int, int]:
    steps, start, weights, grid_slot, scale, own = walked
    n_rows = len(own)
    n = 0
    for f in range(first_feature, len(start) - 1):
        if n + (start[f + 1] - start[f]) * n_rows > len(out.cells):
            return f, n
        lines = steps[start[f] : start[f + 1] - 1]
        raw = own + (np.cumsum(lines, axis=0) * scale).transpose(0, 2, 1)
        differs = (raw != own).any(axis=2)
        line, row = (lines.any(axis=1) & differs).nonzero()
        new = slice(n, n + len(row))
        out.cells[new] = (f - first_feature) * n_rows + row
        out.first_slot[new] = grid_slot[start[f] + line]
        out.raw[new] = raw[line, row]
        entry = np.zeros(differs.shape, np.int64)
        entry[line, row] = np.arange(len(row))
        entry = np.maximum.accumulate(entry, axis=0)[differs]  # The run that each slot is in.
        line = start[f] + differs.nonzero()[0]
        out.weights[new] = np.bincount(entry, weights[line], len(row))
        out.stop_slot[new] = 0
        np.maximum.at(out.stop_slot[new], entry, grid_slot[line + 1])
        steps[start[f] : start[f + 1]] = 0
        n = new.stop
    return len(start) - 1, n


def add_weights(nodes: Nodes, plan: Pass, below: Array, slot_at: Array, paths: Paths) -> None:
    parent, levels = levels_of(nodes)
    reach = _reach(nodes, plan, parent, levels, paths.feature)
    reached = np.flatnonzero(reach)
    f = paths.feature[parent[reached]]
    sets, start, stop = _runs(plan, f, reach[reached])
    at = slot_at[f[sets]]
    np.add.at(paths.weight, reached[sets], below[at + stop] - below[at + start])


def walk_pairs(nodes: Nodes, paths: Paths, work: Any, votes: Array) -> None:
    _, levels = levels_of(nodes)
    rank = _rank(nodes, levels)
    weight = np.ones((len(nodes.column), len(work.line_of)))  # Of each feature, at each node.
    for splits in levels:
        for child in (nodes.left[splits], nodes.right[splits]):
            weight[child] = weight[splits]
            weight[child, paths.feature[splits]] = paths.weight[child]
    weight[:, 0] = 1
    _, n_scores, n_rows = work.out.shape

    def branch(node: Array, near: Array, far: Array, first: Array, second: Array) -> Any:
        tested = paths.feature[node]
        is_new = (first != tested) & (second != tested)
        strays = np.flatnonzero((tested > 0) & (paths.weight[far] > 0) & ((second == 0) | ~is_new))
        marks = (np.where(first, first, tested), np.where(is_new & (first > 0), tested, second))
        return (slice(None), first, second), (strays, *marks)

    for tree, row in _scored(nodes, votes, n_rows):
        own_leaf, (leaf, origin, first, second) = _descend(nodes, work.keys, tree, row, branch)
        once = np.flatnonzero(second == 0)
        twice = np.flatnonzero(second)
        which, other = (weight[leaf[once]] != 1).nonzero()
        entry = np.concatenate([twice, once[which]])
        other = np.concatenate([second[twice], other])
        order = np.argsort(rank[leaf[entry]])
        entry, other = entry[order], other[order]
        leaf, origin, first = leaf[entry], origin[entry], first[entry]
        factor = np.where(second[entry], weight[leaf, other], -(1 - weight[leaf, other]))
        step = (paths.values[leaf] - paths.values[own_leaf[origin]]) * weight[leaf, first, None]
        line = work.line_of[first, other].astype(np.int64) * n_scores
        scores = (line + nodes.first_output[tree[origin]])[:, None] + np.arange(step.shape[1])
        at = scores * n_rows + row[origin, None]
        np.add.at(work.out.ravel(), at.ravel(), (step * factor[:, None]).ravel())
