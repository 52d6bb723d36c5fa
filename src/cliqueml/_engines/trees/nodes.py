"""Trees and rows in the form that the kernel compares fastest.

Floats become integer keys of the same order, with NaN as the largest. Adding 1 wraps that one
key round to the smallest, so ``key + missing_left > bound`` settles a node with one comparison.
"""

from typing import NamedTuple

import numpy as np

from cliqueml._engines.compiler import Int, compiled, inlined
from cliqueml._engines.trees import uncompiled
from cliqueml._engines.trees.allowance import either
from cliqueml._messages import Unsupported
from cliqueml._models.reading.ensemble import Trees
from cliqueml._typing import Array

NAN_KEY = np.iinfo(np.int64).max
#: Nodes, level sets, leaf entries and a feature's slots are numbered in 32 bits, with a sign.
MOST_ITEMS = 2**31 - 1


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
    n_columns: int
    n_outputs: int


def check_array(name: str, array: Array, dtype: type, shape: tuple[int, ...]) -> None:
    """Refuse an array that compiled code would misread or overrun."""
    if array.shape != shape or not issubclass(array.dtype.type, dtype):
        wanted = f"{dtype.__name__} {shape}"
        raise ValueError(f"{name} must be {wanted}, not {array.dtype} {array.shape}")
    if not array.flags.c_contiguous:
        raise ValueError(f"{name} must be C-contiguous")


def pack_nodes(trees: Trees, n_columns: int) -> tuple[Nodes, Array]:
    """Give the kernel's nodes, and the columns that they test."""
    n_levels = sum(2 + len(goes_left) for goes_left, _ in trees.level_sets.values())
    if max(trees.values.size, n_levels) > MOST_ITEMS:
        raise Unsupported(f"the trees hold over {MOST_ITEMS:,} node values or category levels")
    if trees.column.min() < -1 or trees.column.max() >= n_columns:
        raise Unsupported(f"the trees test a column outside 0 to {n_columns - 1}")
    is_finite = np.isfinite(trees.values)
    if not (is_finite.all() or is_finite[trees.column < 0].all()):
        raise Unsupported("some of its leaves hold NaN or infinity")
    tested = np.zeros(n_columns + 1, dtype=bool)
    tested[trees.column] = True
    used = np.flatnonzero(tested[:-1])
    renumbered = np.full(n_columns + 1, -1, dtype=np.int32)
    renumbered[used] = np.arange(len(used))
    levels_at = np.full(len(trees.column), -1, dtype=np.int32)
    pool = [np.zeros(0, np.int32)]
    size = 0
    for node, (goes_left, others_left) in trees.level_sets.items():
        levels_at[node] = size
        pool += [np.array([len(goes_left), not others_left]), ~goes_left]
        size += 2 + len(goes_left)
    scalar = trees.values.shape[1] == 1
    vector_nodes = trees.column[: 0 if scalar else None]
    entry_at, entry_output, entry_value, sole = either(_leaf_entries, uncompiled.leaf_entries)(
        trees.values, vector_nodes
    )
    nodes = Nodes(
        roots=trees.roots,
        first_output=trees.first_output,
        column=renumbered[trees.column],
        bound=to_keys(trees.threshold[:, None])[0] + trees.missing_left,
        missing_left=trees.missing_left.astype(np.uint8),
        left=trees.left,
        right=trees.right,
        levels_at=levels_at,
        levels=np.concatenate(pool).astype(np.int32),
        scalar=scalar,
        leaf_key=trees.values.ravel() if scalar else sole,
        entry_at=entry_at,
        entry_output=entry_output,
        entry_value=entry_value,
        depth=_depth(trees),
        n_columns=len(used),
        n_outputs=int(trees.first_output.max()) + trees.values.shape[1],
    )
    return nodes, used


def to_keys(matrix: Array) -> Array:
    """Turn ``(rows, columns)`` floats into ``(columns + 1, rows)`` keys, with a scratch line."""
    floats = np.empty((matrix.shape[1] + 1, len(matrix)))
    floats[:-1] = matrix.T
    floats[-1] = 0
    keys = floats.view(np.int64)
    either(_order_bits, uncompiled.order_bits)(keys.reshape(-1))
    return keys


@compiled
def _order_bits(bits: Array) -> None:
    """Turn the bits of each float into ``sign * magnitude``, or `NAN_KEY`, in place."""
    for i in range(len(bits)):
        size = bits[i] & NAN_KEY
        bits[i] = NAN_KEY if size > 0x7FF0000000000000 else (size if bits[i] >= 0 else -size)


@inlined
def level_side(levels: Array, at: Int, key: Int, missing_left: Int) -> Int:
    """Give the side, 1 for right, to which a categorical node sends a key."""
    if key == NAN_KEY:
        return 1 - missing_left
    exponent = (abs(key) >> 52) - 1023
    # Truncate the float towards zero, straight from its bits.
    code = ((key & (2**52 - 1)) | 2**52) >> min(max(52 - exponent, 0), 63)
    is_listed = (code < levels[np.uint64(at)]) & ((key >= 0) | (exponent < 0))
    return levels[np.uint64(at + 1 + is_listed * (code + 1))]


@compiled
def _leaf_entries(values: Array, column: Array) -> tuple[Array, Array, Array, Array]:
    """Turn ``(nodes, outputs)`` values into the three `entry_` arrays and `leaf_key`."""
    at = np.empty(len(column) + 1, np.uint32)
    size = (len(column) + 1) * values.shape[1]
    outputs = np.empty(size, np.uint32)
    amounts = np.empty(size, np.float64)
    sole = np.empty(len(column), np.float64)
    n = 0
    for node in range(len(column)):
        at[node] = n
        if column[node] < 0:
            for k in range(values.shape[1]):
                outputs[n] = k
                amounts[n] = values[node, k]
                n += values[node, k] != 0
            pure = n == at[node] + 1 and amounts[n - 1] == 1
            sole[node] = outputs[n - 1] if pure else np.nan
    at[len(column)] = n
    return at, outputs[:n], amounts[:n], sole


def _depth(trees: Trees) -> int:
    """Give the longest path. Pruned nodes may linger, so only reachable ones count."""
    level = trees.roots
    n_seen = 0
    depth = -1
    while len(level):
        n_seen += len(level)
        if n_seen > len(trees.column) or level.min() < 0 or level.max() >= len(trees.column):
            raise Unsupported("the model's nodes do not form trees")
        splits = level.compress(trees.column.take(level) >= 0)
        level = np.concatenate([trees.left.take(splits), trees.right.take(splits)])
        depth += 1
    return depth
