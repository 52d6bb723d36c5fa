"""Trees and rows in the form that the kernel compares fastest.

Floats become integer keys of the same order, with NaN as the largest. Adding 1 wraps that one
key round to the smallest, so ``key + missing_left > bound`` settles a node with one comparison.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cliqueml._engines.trees.compiler import Int, compiled
from cliqueml._models.ensemble import Trees
from cliqueml._typing import Array

NAN_KEY = np.iinfo(np.int64).max


class Nodes(NamedTuple):
    """`column` counts among the columns that some node tests.

    The level set of a categorical node starts at ``levels[levels_at[node]]``: its length, the
    side for other codes, then one side per code (1 is right). The non-zero values of a leaf
    are entries ``entry_at[node]`` to ``entry_at[node + 1]``. Leaves with equal `leaf_key` are
    equal: it is the value of a `scalar` leaf, the class of a pure one, and otherwise NaN.
    """

    roots: Array
    first_output: Array
    column: Array
    bound: Array
    missing_left: Array
    left: Array
    right: Array
    levels_at: Array
    levels: Array
    scalar: bool
    leaf_key: Array
    entry_at: Array
    entry_output: Array
    entry_value: Array
    depth: int


def pack_nodes(trees: Trees, n_columns: int) -> tuple[Nodes, Array]:
    """Give the kernel's nodes, and the columns that they test."""
    tested = np.zeros(n_columns + 1, dtype=bool)
    tested[trees.column] = True
    used = np.flatnonzero(tested[:-1])
    renumbered = np.full(n_columns + 1, -1, dtype=np.int32)
    renumbered[used] = np.arange(len(used))
    levels_at = np.full(len(trees.column), -1, dtype=np.int32)
    pool, size = [np.zeros(0, np.int32)], 0
    for node, (goes_left, others_left) in trees.level_sets.items():
        levels_at[node] = size
        pool += [np.array([len(goes_left), not others_left]), ~goes_left]
        size += 2 + len(goes_left)
    missing_left = trees.missing_left.astype(np.uint8)
    scalar = trees.values.shape[1] == 1
    entry_at, entry_output, entry_value, sole = _leaf_entries(
        trees.values, trees.column[: 0 if scalar else None]
    )
    nodes = Nodes(
        roots=trees.roots,
        first_output=trees.first_output,
        column=renumbered[trees.column],
        bound=to_keys(trees.threshold[:, None])[0] + missing_left,
        missing_left=missing_left,
        left=trees.left,
        right=trees.right,
        levels_at=levels_at,
        levels=np.concatenate(pool).astype(np.int32),
        scalar=scalar,
        leaf_key=trees.values.ravel() if scalar else sole,
        entry_at=entry_at,
        entry_output=entry_output,
        entry_value=entry_value,
        depth=_depth(trees.roots, trees.column, trees.left, trees.right),
    )
    return nodes, used


def to_keys(matrix: Array) -> Array:
    """Turn ``(rows, columns)`` floats into ``(columns + 1, rows)`` keys, with a scratch line."""
    floats = np.empty((matrix.shape[1] + 1, len(matrix)))
    floats[:-1], floats[-1] = matrix.T, 0
    keys = floats.view(np.int64)
    _order_bits(keys.reshape(-1))
    return keys


@compiled
def _order_bits(bits: Array) -> None:
    for i in range(len(bits)):
        size = bits[i] & NAN_KEY
        bits[i] = NAN_KEY if size > 0x7FF0000000000000 else (size if bits[i] >= 0 else -size)


@compiled
def level_side(levels: Array, at: int, key: Int, missing_left: Int) -> Int:
    """Give the side, 1 for right, to which a categorical node sends a key."""
    if key == NAN_KEY:
        return 1 - missing_left
    exponent = (abs(key) >> 52) - 1023
    code = 0  # Truncate the float towards zero, straight from its bits.
    if exponent >= 0:
        if key < 0 or exponent > 30:
            return levels[at + 1]
        code = ((key & (2**52 - 1)) | 2**52) >> (52 - exponent)
    return levels[at + 2 + code] if code < levels[at] else levels[at + 1]


@compiled
def _leaf_entries(values: Array, column: Array) -> tuple[Array, Array, Array, Array]:
    at = np.empty(len(column) + 1, np.uint32)
    size = (len(column) + 1) * values.shape[1]
    outputs, amounts = np.empty(size, np.uint32), np.empty(size, np.float64)
    sole = np.empty(len(column), np.float64)
    n = 0
    for node in range(len(column)):
        at[node] = n
        if column[node] < 0:
            for k in range(values.shape[1]):
                outputs[n], amounts[n] = k, values[node, k]
                n += values[node, k] != 0
            pure = n == at[node] + 1 and amounts[n - 1] == 1
            sole[node] = outputs[n - 1] if pure else np.nan
    at[len(column)] = n
    return at, outputs[:n], amounts[:n], sole


@compiled
def _depth(roots: Array, column: Array, left: Array, right: Array) -> int:
    """Give the longest path. Pruned nodes may linger, so only reachable ones count."""
    nodes, depths = np.empty(len(column) + 1, np.int32), np.empty(len(column) + 1, np.int32)
    deepest = 0
    for root in roots:
        nodes[0], depths[0], top = root, 0, 1
        while top:
            top -= 1
            node, depth = nodes[top], depths[top]
            deepest = max(deepest, depth)
            if column[node] >= 0:
                nodes[top], nodes[top + 1] = left[node], right[node]
                depths[top] = depths[top + 1] = depth + 1
                top += 2
    return deepest
