"""Step a block of rows through a feature's slots, and redo only what each step changes.

A changed column redoes its tests, those redo the combinations that hold them, and changed bits redo
their trees. Along an ascending grid each border is crossed once. Every inner loop runs over rows.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled, inlined, subroutine
from cliqueml._models.libraries.catboost_counters import CounterModel
from cliqueml._typing import Array

_MULTIPLIER = np.uint64(0x4906BA494954CB65)
#: Places per key in a lookup table, at least. Nearly every lookup then ends at its first place.
_SPREAD = 4


class Lists(NamedTuple):
    """List ``k`` is ``items[at[k]:at[k + 1]]``."""

    at: Array
    items: Array

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> "Lists":
        at = np.cumsum([0, *map(len, lists)])
        return cls(at, np.fromiter(chain.from_iterable(lists), np.int64))


class Packed(NamedTuple):
    """A `CounterModel` in arrays.

    CounterKey ``c`` has the places from ``table_at[c]`` on, ``2 ** (64 - shift[c])`` of them. Each
    holds a `key` and its `bucket`, or bucket 0. A counter's bit is ``sides[side_at[bit] + bucket]``.
    """

    column: Array
    cut: Array
    is_level: Array
    hashed: Lists
    joined: Lists
    counters: Lists
    table_at: Array
    shift: Array
    key: Array
    bucket: Array
    side_at: Array
    sides: Array
    trees: Lists
    leaf_at: Array
    leaves: Array


class State(NamedTuple):
    """Each field ends in an axis of rows. Levels in `columns` are their hashes."""

    columns: Array
    bits: Array
    leaf: Array
    scores: Array


def pack(model: CounterModel) -> Packed:
    combinations = model.combinations
    side_at = np.zeros(len(model.tests) + sum(len(one.bits) for one in combinations), np.int64)
    powers = np.array([(_SPREAD * len(c.keys) + 1).bit_length() for c in combinations], np.int64)
    table_at = np.append(0, np.cumsum(2**powers))
    key = np.zeros(table_at[-1], np.uint64)
    bucket = np.zeros(table_at[-1], np.uint32)
    n_sides = 0
    for c, one in enumerate(combinations):
        side_at[one.bits] = n_sides + one.sides.shape[1] * np.arange(len(one.bits))
        n_sides += one.sides.size
        places = slice(table_at[c], table_at[c + 1])
        _fill_table(one.keys, 64 - powers[c], key[places], bucket[places])
    return Packed(
        np.array([column for column, _ in model.tests], np.int64),
        np.array([cut for _, cut in model.tests], np.float64),
        model.is_level,
        Lists.of([one.columns for one in combinations]),
        Lists.of([one.tests for one in combinations]),
        Lists.of([one.bits for one in combinations]),
        table_at,
        64 - powers,
        key,
        bucket,
        side_at,
        np.concatenate([np.zeros(0, np.uint8), *(one.sides.ravel() for one in combinations)]),
        Lists.of(model.trees),
        np.cumsum([0, *(2 ** len(tree) for tree in model.trees)]),
        np.ascontiguousarray(model.leaves.T),
    )


@compiled
def _fill_table(keys: Array, shift: int, key: Array, bucket: Array) -> None:
    for k in range(len(keys)):
        place = _place(key, bucket, shift, keys[k])
        key[place] = keys[k]
        bucket[place] = k + 1


@inlined
def _place(key: Array, bucket: Array, shift: Int, wanted: Int) -> Int:
    """Find a key's place, or the vacant one at which it would be."""
    place = wanted >> u(shift)
    while min(key[place] ^ wanted, u(bucket[place])):
        place = (place + u(1)) & u(len(key) - 1)
    return place


def own_state(model: Packed, columns: Array) -> State:
    """Walk ``(columns, rows)`` as they are. The scores leave out the model's base."""
    n_rows = columns.shape[1]
    state = State(
        np.ascontiguousarray(columns, dtype=np.float64),
        np.zeros((len(model.side_at), n_rows), np.uint8),
        np.zeros((len(model.leaf_at) - 1, n_rows), np.uint16),
        np.repeat(model.leaves[:, model.leaf_at[:-1]].sum(axis=1)[:, None], n_rows, axis=1),
    )
    refresh(model, state, np.ones(len(columns), dtype=np.bool_))
    return state


def shifts(model: Packed, own: State, changed: Array, values: Array) -> Array:
    """Give what ``(slots, changed columns, rows)`` values add, as ``(slots, scores, rows)``."""
    state = State(own.columns.copy(), own.bits.copy(), own.leaf.copy(), np.zeros_like(own.scores))
    is_changed = np.isin(np.arange(len(own.columns)), changed)
    out = np.empty((len(values), *own.scores.shape))
    for slot, value in enumerate(values):
        state.columns[changed] = value
        refresh(model, state, is_changed)
        out[slot] = state.scores
    return out


@compiled
def refresh(model: Packed, state: State, is_changed: Array) -> None:
    """Bring the bits, the leaves and the scores in line with the changed columns."""
    n_rows = state.bits.shape[1]
    flipped = np.zeros(len(state.bits), np.bool_)
    hashes = np.empty(n_rows, np.uint64)
    buckets = np.empty(n_rows, np.uint32)
    leaf = np.empty(n_rows, np.uint16)
    for bit in range(len(model.column)):
        c = model.column[bit]
        if is_changed[c]:
            flipped[bit] = _test(
                state.columns[c], model.cut[bit], model.is_level[c], state.bits[bit]
            )
    for c in range(len(model.shift)):
        if not (_any(is_changed, model.hashed, c) or _any(flipped, model.joined, c)):
            continue
        _hash(model, state, c, hashes)
        start = model.table_at[c]
        stop = model.table_at[c + 1]
        _look_up(model.key[start:stop], model.bucket[start:stop], model.shift[c], hashes, buckets)
        for k in range(model.counters.at[c], model.counters.at[c + 1]):
            bit = model.counters.items[k]
            flipped[bit] = _gather(model.sides[model.side_at[bit] :], buckets, state.bits[bit])
    for tree in range(len(state.leaf)):
        if _any(flipped, model.trees, tree):
            _move_leaves(model, state, tree, leaf)


@inlined
def _any(flags: Array, lists: Lists, k: Int) -> bool:
    found = False
    for i in range(lists.at[k], lists.at[k + 1]):
        found |= flags[u(lists.items[u(i)])]
    return found


@subroutine
def _test(column: Array, cut: float, is_level: bool, bits: Array) -> bool:
    flips = np.uint8(0)
    for row in range(len(bits)):
        bit = np.uint8(column[row] == cut if is_level else column[row] > cut)
        flips = np.uint8(flips | (bit ^ bits[row]))
        bits[row] = bit
    return bool(flips)


@subroutine
def _hash(model: Packed, state: State, c: Int, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = 0
    for k in range(model.hashed.at[c], model.hashed.at[c + 1]):
        levels = state.columns[model.hashed.items[k]]
        for row in range(len(hashes)):
            hashes[row] = _MULTIPLIER * (hashes[row] + _MULTIPLIER * u(np.int64(levels[row])))
    for k in range(model.joined.at[c], model.joined.at[c + 1]):
        bits = state.bits[model.joined.items[k]]
        for row in range(len(hashes)):
            hashes[row] = _MULTIPLIER * (hashes[row] + (_MULTIPLIER if bits[row] else u(0)))


@subroutine
def _look_up(key: Array, bucket: Array, shift: Int, hashes: Array, buckets: Array) -> None:
    for row in range(len(hashes)):
        buckets[row] = bucket[_place(key, bucket, shift, hashes[row])]


@subroutine
def _gather(sides: Array, buckets: Array, bits: Array) -> bool:
    flips = np.uint8(0)
    for row in range(len(bits)):
        bit = sides[buckets[row]]
        flips = np.uint8(flips | (bit ^ bits[row]))
        bits[row] = bit
    return bool(flips)


@subroutine
def _move_leaves(model: Packed, state: State, tree: Int, leaf: Array) -> None:
    for row in range(len(leaf)):
        leaf[row] = 0
    for k in range(model.trees.at[tree + 1] - 1, model.trees.at[tree] - 1, -1):
        bits = state.bits[model.trees.items[k]]
        for row in range(len(leaf)):
            leaf[row] = leaf[row] + leaf[row] + bits[row]
    before = state.leaf[tree]
    for k in range(len(state.scores)):
        values = model.leaves[k, model.leaf_at[tree] :]
        scores = state.scores[k]
        for row in range(len(leaf)):
            scores[row] += values[leaf[row]] - values[before[row]]
    for row in range(len(leaf)):
        before[row] = leaf[row]
