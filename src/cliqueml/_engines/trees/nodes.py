"""Trees and rows in the form that the kernel compares fastest.

Floats become integer keys of the same order, with NaN as the largest. Adding 1 wraps that one
key round to the smallest, so ``key + missing_left > bound`` settles a node with one comparison.
"""

import numpy as np

from cliqueml._engines.compiler import Int, inlined
from cliqueml._engines.trees.layout import NAN_KEY, Nodes, tested_columns
from cliqueml._messages import Unsupported
from cliqueml._models.reading.ensemble import Trees
from cliqueml._typing import Array

#: Nodes, level sets, leaf entries and a feature's slots are numbered in 32 bits, with a sign.
MOST_ITEMS = 2**31 - 1


def check_array(name: str, array: Array, dtype: type, shape: tuple[int, ...]) -> None:
    """Refuse an array that compiled code would misread or overrun."""
    if array.shape != shape or not issubclass(array.dtype.type, dtype):
        wanted = f"{dtype.__name__} {shape}"
        raise ValueError(f"{name} must be {wanted}, not {array.dtype} {array.shape}")
    if not array.flags.c_contiguous:
        raise ValueError(f"{name} must be C-contiguous")


def check_rows(nodes: Nodes, keys: Array, votes: Array) -> None:
    check_array("keys", keys, np.int64, (nodes.n_columns + 1, keys.shape[1]))
    if len(votes):
        check_array("votes", votes, np.bool_, (len(nodes.roots), keys.shape[1]))


def pack_nodes(trees: Trees, n_columns: int) -> tuple[Nodes, Array]:
    """Give the kernel's nodes, and the columns that they test."""
    n_levels = sum(3 + len(goes_left) for goes_left, _ in trees.level_sets.values())
    if max(trees.values.size, n_levels) > MOST_ITEMS:
        raise Unsupported(f"the trees hold over {MOST_ITEMS:,} node values or category levels")
    if trees.column.min() < -1 or trees.column.max() >= n_columns:
        raise Unsupported(f"the trees test a column outside 0 to {n_columns - 1}")
    is_finite = np.isfinite(trees.values)
    if not (is_finite.all() or is_finite[trees.column < 0].all()):
        raise Unsupported("some of its leaves hold NaN or infinity")
    used, column = tested_columns(trees.column, n_columns)
    levels_at = -1 - trees.missing_left.astype(np.int32)
    pool = [np.zeros(0, np.int32)]
    size = 0
    for node, (goes_left, others_left) in trees.level_sets.items():
        levels_at[node] = size
        pool += [
            np.array([len(goes_left), not trees.missing_left[node], not others_left]),
            ~goes_left,
        ]
        size += 3 + len(goes_left)
    scalar = trees.values.shape[1] == 1
    vector_nodes = trees.column[: 0 if scalar else None]
    entry_at, entry_output, entry_value, sole = _leaf_entries(trees.values, vector_nodes)
    nodes = Nodes(
        roots=trees.roots,
        first_output=trees.first_output,
        column=column,
        bound=to_keys(trees.threshold[:, None])[0] + trees.missing_left,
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
    keys = np.zeros((matrix.shape[1] + 1, len(matrix)), np.int64)
    bits = keys[:-1]
    bits.view(np.float64)[:] = matrix.T
    is_missing = np.isnan(bits.view(np.float64))
    signs = 1 - 2 * (bits < 0).view(np.int8)
    bits &= NAN_KEY  # The bits of a float's magnitude sort as the magnitude does.
    bits *= signs
    bits[is_missing] = NAN_KEY
    return keys


@inlined
def level_side(levels: Array, at: Int, key: Int) -> Int:
    """Give the side, 1 for right, to which a categorical node sends a key."""
    if key == NAN_KEY:
        return levels[np.uint64(at + 1)]
    exponent = (abs(key) >> 52) - 1023
    # Truncate the float towards zero, straight from its bits.
    code = ((key & (2**52 - 1)) | 2**52) >> min(max(52 - exponent, 0), 63)
    is_listed = (code < levels[np.uint64(at)]) & ((key >= 0) | (exponent < 0))
    return levels[np.uint64(at + 2 + is_listed * (code + 1))]


def _leaf_entries(values: Array, column: Array) -> tuple[Array, Array, Array, Array]:
    """Turn ``(nodes, outputs)`` values into the three `entry_` arrays and `leaf_key`."""
    leaves = np.flatnonzero(column < 0)
    values = values.take(leaves, axis=0)
    entries = np.flatnonzero(values != 0)
    leaf, output = np.divmod(entries, values.shape[1])
    node = leaves[leaf]
    amounts = values.take(entries)
    counts = np.bincount(node, minlength=len(column))
    sole = np.full(len(column), np.nan)
    sole[node] = np.where((counts[node] == 1) & (amounts == 1), output, np.nan)
    at = np.append(0, np.cumsum(counts)).astype(np.uint32)
    return at, output.astype(np.uint32), amounts, sole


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
