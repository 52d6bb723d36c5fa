"""Send a block of 64 rows through one node at a time. A set of its rows is a mask."""

from typing import NamedTuple

import numpy as np
from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, inlined, subroutine
from cliqueml._engines.trees.layout import NAN_KEY
from cliqueml._engines.trees.nodes import level_side
from cliqueml._engines.trees.vectors import ROWS, above, aligned_zeros, lowest_bit
from cliqueml._typing import Array

_LOWEST = np.int64(np.iinfo(np.int64).min)
_INFINITY = np.float64(np.inf).view(np.int64)


class Cells(NamedTuple):
    """Room for a block's rows, and the `sides` of the categorical nodes, as in `Nodes.levels`."""

    keys: Array  # (columns, ROWS)
    levels: Array  # (columns, ROWS + 1, 2): each distinct key with its mask, and then a mask of 0
    sides: Array


def room_for_cells(n_columns: int, sides: Array) -> Cells:
    keys = aligned_zeros(n_columns * ROWS, np.int64)
    return Cells(keys, np.empty((n_columns, ROWS + 1, 2), np.int64), sides)


def as_words(matrix: Array) -> Array:
    """Give the floats ``(rows, columns)`` as `read_block` takes them."""
    return np.array(matrix, np.float64, order="C").view(np.int64)


def as_masks(flags: Array) -> Array:
    """Pack ``(lines, rows)`` flags into ``(lines, blocks)`` masks."""
    whole = np.zeros((len(flags), -(-flags.shape[1] // ROWS) * ROWS), bool)
    whole[:, : flags.shape[1]] = flags
    return np.packbits(whole, axis=1, bitorder="little").view(np.int64)


@subroutine
def read_block(bits: Array, first: Int, cells: Cells) -> None:
    """Do as `to_keys` for one block. A column's levels are listed when a node asks for them."""
    keys, levels, _ = cells
    for row in range(min(ROWS, len(bits) - first)):
        for c in range(len(levels)):
            word = bits[u(first + row), u(c)]
            size = word & NAN_KEY
            keys[u(c * ROWS + row)] = NAN_KEY if size > _INFINITY else -size if word < 0 else size
    for c in range(len(levels)):
        levels[c, 0, 1] = 0


@inlined
def going_right(cells: Cells, column: Int, levels_at: Int, bound: Int) -> Int:
    """Give the mask of the rows that go right at a node, whose fields are as in `Nodes`."""
    if levels_at < 0:
        return above(cells.keys, column * ROWS, -1 - levels_at, bound)
    return _by_level(cells.sides, levels_at, cells.keys[column * ROWS :], cells.levels[column])


@subroutine
def _by_level(sides: Array, at: Int, keys: Array, levels: Array) -> Int:
    """Give the mask of the rows that go right at a categorical node."""
    k = 0
    unlisted = i64(0 if levels[0, 1] else -1)
    while unlisted:
        levels[k, 0] = keys[lowest_bit(unlisted)]
        shift = -levels[k, 0] ^ _LOWEST  # Only this key then wraps round to the lowest.
        levels[k, 1] = ~above(keys, 0, shift, _LOWEST)
        unlisted &= ~levels[k, 1]
        k += 1
        levels[k, 1] = 0
    k = 0
    right = i64(0)
    while levels[k, 1]:
        right |= levels[k, 1] * level_side(sides, at, levels[k, 0])
        k += 1
    return right
