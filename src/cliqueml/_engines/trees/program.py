"""Turn each tree into a straight list of operations, which `jumps.py` runs on 64 rows at a time.

With the other features fixed, a tree's output is a step function of a feature's slots. For any row,
two slots that follow one another part ways at one node at most. So the step between them is

    jump = reach × (the subtree's output at the later slot − that at the earlier one)

where `reach` says that the row passes every node above that tests another feature. The first slot
has a jump from the row's own output, at each node that is the first on its path to test the feature.
Missing values, levels and groups need no cases of their own: all are slots that go left or right.
Every jump is a difference of two leaves, so a cell that nothing changes gets only exact zeros.

A subtree's output is a *blend* of its children's by the rows' own values, and equal blends are
shared. Within a tree, nodes have *places* in breadth-first order, so that the children of its
``i``-th split are at ``2i + 1`` and ``2i + 2``. With room for ``n`` places, they are numbered:

    masks:    place: the rows that would go there from its parent;  n + place: those that get there;
              from 2n on: the `meets`
    vectors:  place: a leaf;  n: zero;  from n + 1 on, eight apart: the `blends`
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy import int64 as i64

from cliqueml._engines.compiler import Int, compiled_in_place, inlined, subroutine
from cliqueml._engines.trees.layout import Nodes
from cliqueml._engines.trees.slots import SlotPlan, split_slots
from cliqueml._engines.trees.vectors import LANES, PARTS, lowest_bit
from cliqueml._typing import Array

#: An array of records. In a kernel, their fields are attributes.
Records: TypeAlias = Any
#: Entries are numbered in 16 bits, so that more of the processor's cache is left for the sums.
MOST_NUMBERS = 2**16
#: The lists, as columns of `Program.ends`.
SPLITS, LEAVES, MEETS, BLENDS, JUMPS = range(5)


def records(**names: str) -> np.dtype:
    """Make a dtype from the names of the fields of each kind."""
    fields = [(name, kind) for kind, listed in names.items() for name in listed.split()]
    return np.dtype((np.record, fields), align=True)


_SPLIT = records(i8="bound", i4="levels_at", u2="column place")
#: Its rows are those that both masks hold.
_MEET = records(u2="first second")
#: A blend takes `new` in the rows of its mask, and else `old`. A jump adds `new − old` to its line.
#: The parts of a vector are a step apart, which is 0 for a leaf, since all rows share its value.
_BLEND = records(u2="old new mask", u1="old_step new_step")
_JUMP = records(u2="old new mask line", u1="old_step new_step")
#: What a pass says of a node: its children, its feature or -1, and the rest of `Pass` for that.
_NODE = records(i8="left right feature test full is_interval line stop")
#: `left` is 0 at a leaf, and the right child is next to it. Bit ``f % 64`` of `below` is set if the
#: subtree tests feature ``f``. `own` is its output for rows as they are, and `newest` its last blend.
_PLACE = records(i8="node parent left feature below own newest found")


class Program(NamedTuple):
    """Tree ``t`` has the entries of each list from ``ends[t]`` up to ``ends[t + 1]``.

    Each pass of the slots goes over all trees again. Feature ``f`` has its slots' lines from
    ``start[f]``, and then a spare one. The rows' own outputs are summed in line ``start[-1]``.
    """

    ends: Array  # (passes × trees + 1, 5)
    splits: Records  # Their fields are as in `Nodes`.
    leaves: Array  # Their places,
    values: Array  # and their values (outputs, leaves).
    meets: Records
    blends: Records
    jumps: Records
    first_output: Array  # (passes × trees,)
    levels: Array
    start: Array
    n_places: int


class _Draft(NamedTuple):
    """The lists as they grow, and the tree in hand. Entries beyond their room go to the last."""

    nodes: Records
    places: Records
    queue: Array
    order: Array  # The node and the place of each split and leaf, as (2, entries, 2).
    meets: Records
    blends: Records
    earlier: Array  # For each blend, the one before it at the same place, or -1.
    jumps: Records
    ends: Array  # The tree's first entry in each list, and the next free one.


def write_program(nodes: Nodes, slots: SlotPlan, values: Array, most: int) -> Program | None:
    """Give None if a list would have `most` entries, or anything is too large to number."""
    n_passes = len(slots.passes)
    n_nodes = len(nodes.column)
    start = slots.slot_at + np.arange(len(slots.slot_at))
    draft = _Draft(
        np.empty(n_nodes, _NODE),
        np.zeros(np.diff(nodes.roots, append=n_nodes).max(), _PLACE),
        np.empty(n_nodes, np.int64),
        np.empty((2, n_passes * n_nodes, 2), np.int32),
        np.empty(most + 1, _MEET),
        np.empty(most + 1, _BLEND),
        np.empty(most + 1, np.int64),
        np.empty(most + 1, _JUMP),
        np.zeros((2, 5), np.int64),
    )
    ends = np.zeros((n_passes * len(nodes.roots) + 1, 5), np.int64)
    draft.nodes["left"] = np.where(nodes.column < 0, -1, nodes.left)
    draft.nodes["right"] = nodes.right
    for k, plan in enumerate(slots.passes):
        f = np.append(plan.owner, -1)[nodes.column]
        draft.nodes["feature"] = np.where(plan.full[f] != 0, f, -1)
        draft.nodes["test"] = plan.test
        draft.nodes["full"] = plan.full[f]
        draft.nodes["is_interval"] = plan.is_interval[f]
        draft.nodes["line"] = (start[:-1] + plan.first)[f]
        draft.nodes["stop"] = np.where(
            plan.stop < np.diff(slots.slot_at), plan.stop - plan.first, 0
        )[f]
        write_trees(nodes.roots, draft, ends[k * len(nodes.roots) :], -1 if k else start[-1])
    count = ends[-1]
    most_in_tree = np.diff(ends, axis=0).max(axis=0)
    largest = 2 * len(draft.places) + most_in_tree[MEETS] + PARTS * most_in_tree[BLENDS]
    if count[MEETS:].max() >= most or max(largest, start[-1], nodes.n_columns) >= MOST_NUMBERS:
        return None
    listed, places = draft.order[SPLITS, : count[SPLITS]].T
    fields = [nodes.bound[listed], nodes.levels_at[listed], nodes.column[listed], places]
    splits = np.asarray(np.rec.fromarrays(fields, dtype=_SPLIT))
    leaves, places = draft.order[LEAVES, : count[LEAVES]].T
    return Program(
        ends,
        splits,
        leaves=places.astype(np.uint16),
        values=np.ascontiguousarray(values[leaves].T),
        meets=draft.meets[: count[MEETS]].copy(),
        blends=_with_steps(draft.blends[: count[BLENDS]], len(draft.places)),
        jumps=_with_steps(draft.jumps[: count[JUMPS]], len(draft.places)),
        first_output=np.tile(nodes.first_output, n_passes),
        levels=nodes.levels,
        start=start,
        n_places=len(draft.places),
    )


def _with_steps(entries: Array, zero: int) -> Array:
    """The kernel could work these out, but LLVM would turn that into branches, which mispredict."""
    entries = entries.copy()
    for name in ("old", "new"):
        entries[f"{name}_step"] = LANES * (entries[name] > zero)
    return entries


@compiled_in_place
def write_trees(roots: Array, draft: _Draft, ends: Array, own_line: Int) -> None:
    """Add one pass. Only the first has an `own_line`."""
    places = draft.places
    for t in range(len(roots)):
        n_places = _lay_out(draft, roots[t])
        for k in range(n_places - 1, -1, -1):
            place = places[k]
            place.own = k
            place.below = 0
            if place.left:
                left = places[place.left]
                right = places[place.left + 1]
                place.own = _blend(draft, i64(k), left.own, right.own)
                tested = (place.feature >= 0) << (place.feature & 63)
                place.below = tested | left.below | right.below
        if own_line >= 0:
            _add_jump(draft, own_line, len(places), places[0].own, len(places))
        for k in range(n_places):
            if places[k].feature >= 0:
                _add_jumps_at(draft, k)
        for kind in range(5):
            ends[t + 1, kind] = draft.ends[0, kind] = draft.ends[1, kind]


@inlined
def _lay_out(draft: _Draft, root: Int) -> Int:
    """Give the tree's nodes their places, list them, and count them."""
    places = draft.places
    places[0].node = root
    n_places = 1
    k = 0
    while k < n_places:
        place = places[k]
        node = draft.nodes[place.node]
        place.newest = -1
        place.feature = node.feature
        place.left = n_places if node.left >= 0 and n_places + 2 <= len(places) else 0
        kind = SPLITS if place.left else LEAVES
        draft.order[kind, draft.ends[1, kind], 0] = place.node
        draft.order[kind, draft.ends[1, kind], 1] = k
        draft.ends[1, kind] += 1
        if place.left:
            places[n_places].node = node.left
            places[n_places + 1].node = node.right
            places[n_places].parent = places[n_places + 1].parent = k
            n_places += 2
        k += 1
    return n_places


@inlined
def _add_jumps_at(draft: _Draft, k: Int) -> None:
    """Add a jump for each two slots that part ways at this place."""
    places = draft.places
    node = draft.nodes[places[k].node]
    slots = node.full
    top = child = k
    while child:
        parent = places[places[child].parent]
        if parent.feature == node.feature:
            left, right = split_slots(slots, draft.nodes[parent.node].test, node.is_interval != 0)
            slots = left if child == parent.left else right
            top = places[child].parent
        child = places[child].parent
    if top == k:
        near = _child_for(draft, k, i64(0))
        first = _output_at(draft, k, i64(0), node.feature)
        # Unless the feature is tested again, only the rows that go the other way are changed.
        changed = 2 * places[k].left + 1 - near if first == places[near].own else k
        _add_jump(draft, node.line, places[k].own, first, len(places) + changed)
        if node.stop:  # The feature's next pass starts from the own output again.
            last = _output_at(draft, k, node.stop - 1, node.feature)
            _add_jump(draft, node.line + node.stop, last, places[k].own, len(places) + k)
    left, right = split_slots(slots, node.test, node.is_interval != 0)
    # A bit for each slot that goes another way than the one before it. An interval has one at most.
    later = (left << 1 & right) | (right << 1 & left)
    if node.is_interval:
        later = i64(left != 0 and right != 0)
    reach = _reach(draft, k, top) if later else 0
    while later:
        slot = node.test if node.is_interval else lowest_bit(later)
        old = _output_at(draft, k, slot - 1, node.feature)
        _add_jump(draft, node.line + slot, old, _output_at(draft, k, slot, node.feature), reach)
        later &= later - 1


@inlined
def _child_for(draft: _Draft, k: Int, slot: Int) -> Int:
    node = draft.nodes[draft.places[k].node]
    goes_left = slot < node.test if node.is_interval else node.test >> slot & 1 == 1
    return draft.places[k].left + 1 - goes_left


@subroutine
def _output_at(draft: _Draft, top: Int, slot: Int, f: Int) -> Int:
    """Give the vector of a subtree's output, where feature `f` takes this slot."""
    places = draft.places
    queue = draft.queue
    queue[0] = top
    n_queued = 1
    i = 0
    while i < n_queued:
        place = places[queue[i]]
        if place.feature == f:
            queue[n_queued] = _child_for(draft, queue[i], slot)
            n_queued += 1
        elif place.below >> (f & 63) & 1:
            queue[n_queued] = place.left
            queue[n_queued + 1] = place.left + 1
            n_queued += 2
        i += 1
    for i in range(n_queued - 1, -1, -1):
        place = places[queue[i]]
        if place.feature == f:
            place.found = places[_child_for(draft, queue[i], slot)].found
        elif place.below >> (f & 63) & 1:
            place.found = _blend(
                draft, queue[i], places[place.left].found, places[place.left + 1].found
            )
        else:
            place.found = place.own
    return places[top].found


@inlined
def _reach(draft: _Draft, k: Int, top: Int) -> Int:
    """Give the mask of the rows that reach `top`, and then pass the nodes on other features."""
    places = draft.places
    mask = len(places) + top
    child = k
    while child != top:
        if places[places[child].parent].feature != places[k].feature:
            entry = _next_entry(draft.ends, MEETS, len(draft.meets))
            draft.meets[entry].first = mask
            draft.meets[entry].second = child
            mask = 2 * len(places) + entry - draft.ends[0, MEETS]
        child = places[child].parent
    return mask


@subroutine
def _blend(draft: _Draft, k: Int, left: Int, right: Int) -> Int:
    """Give the vector that takes one of these two, by the way that each row goes at a place."""
    blends = draft.blends
    entry = draft.places[k].newest
    while entry >= 0 and (blends[entry].old != left or blends[entry].new != right):
        entry = min(draft.earlier[entry], entry - 1)
    if entry < 0:
        entry = _next_entry(draft.ends, BLENDS, len(blends))
        blends[entry].old = left
        blends[entry].new = right
        blends[entry].mask = draft.places[k].left + 1
        draft.earlier[entry] = draft.places[k].newest if entry + 1 < len(blends) else -1
        draft.places[k].newest = entry
    return len(draft.places) + 1 + PARTS * (entry - draft.ends[0, BLENDS])


@subroutine
def _add_jump(draft: _Draft, line: Int, old: Int, new: Int, mask: Int) -> None:
    entry = draft.jumps[_next_entry(draft.ends, JUMPS, len(draft.jumps))]
    entry.line = line
    entry.old = old
    entry.new = new
    entry.mask = mask


@inlined
def _next_entry(ends: Array, kind: Int, room: Int) -> Int:
    entry = ends[1, kind]
    ends[1, kind] = min(entry + 1, room - 1)
    return entry
