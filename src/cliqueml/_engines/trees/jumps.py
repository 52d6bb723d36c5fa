"""The jump kernel: run the lists of `program.py` on 64 rows at a time, with no branch on a row.

Its work grows with the nodes of the trees, where that of `walk.py` grows with their depth. No row's
sums depend on the other rows of its block. Compiled code checks no bounds, so `jumper.py` sizes
every array from the program.
"""

from typing import Any, NamedTuple

from numpy import int64 as i64
from numpy import uint64 as u

from cliqueml._engines.compiler import Int, compiled_in_place, inlined, subroutine
from cliqueml._engines.trees.blocks import Cells, going_right, read_block
from cliqueml._engines.trees.layout import JumpBatch
from cliqueml._engines.trees.moments import take_moments
from cliqueml._engines.trees.program import BLENDS, JUMPS, LEAVES, MEETS, SPLITS, Program
from cliqueml._engines.trees.vectors import (
    LANES,
    PARTS,
    ROWS,
    count_bits,
    larger,
    load,
    lowest_bit,
    repeated,
    store,
    where,
)
from cliqueml._typing import Array

#: At a slot that changes nothing, a feature's jumps cancel to this share of their largest sum.
_ROUNDING = 1e-13


class Space(NamedTuple):
    """Working space for one block. Its sums are zero before and after."""

    cells: Cells
    masks: Array
    mask_bytes: Array  # The same memory.
    values: Array
    live: Array  # The jumps whose masks hold any row.
    sums: Array  # (lines + 1, scores, ROWS)
    picked: Array  # (features × (M + 1), scores, ROWS), where rows have their own slots


@compiled_in_place
def run_blocks(program: Program, rows: JumpBatch, space: Space) -> None:
    """Add to ``rows.own``, and fill ``rows.moments``, and ``rows.steps`` unless that is empty."""
    n_scores = len(rows.own)
    own = space.sums[len(space.sums) - n_scores * ROWS :]
    sums = space.picked if len(rows.picks) else space.sums
    for first in range(0, len(rows.scale), ROWS):
        read_block(rows.bits, first, space.cells)
        for tree in range(len(program.first_output)):
            space.masks[program.n_places] = rows.voters[tree % len(rows.voters), first // ROWS]
            _route(program, tree, space)
            if len(rows.visitors):
                _count_visitors(program, tree, space.masks, rows.visitors, first)
            _add_tree(program, tree, n_scores, space)
        for at in range(len(own)):
            row = first + at % ROWS
            own[at] = rows.own[at // ROWS, row] + own[at] * rows.scale[row]
            rows.own[at // ROWS, row] = own[at]
        if len(rows.picks):
            _pick(program.start, rows.picks, first, space.sums, space.picked, len(own))
        if len(rows.steps):
            _hand_over(sums, rows.steps, first)
        take_moments(sums, own, rows.scale[first:], first, rows)
        for at in range(0, len(own), LANES):
            store(own, at, 0.0)


@inlined
def _route(program: Program, tree: Int, space: Space) -> None:
    """Fill the tree's masks, from that of the rows which reach its root."""
    masks = space.masks
    n = u(program.n_places)
    left = u(1)
    for i in range(program.ends[tree, SPLITS], program.ends[tree + 1, SPLITS]):
        split = program.splits[u(i)]
        right = going_right(space.cells, split.column, split.levels_at, split.bound)
        reach = masks[n + split.place]
        masks[left] = ~right
        masks[left + u(1)] = right
        masks[n + left] = reach & ~right
        masks[n + left + u(1)] = reach & right
        left += u(2)
    out = n + n
    for i in range(program.ends[tree, MEETS], program.ends[tree + 1, MEETS]):
        masks[out] = masks[program.meets[u(i)].first] & masks[program.meets[u(i)].second]
        out += u(1)


@inlined
def _count_visitors(program: Program, tree: Int, masks: Array, visitors: Array, first: Int) -> None:
    for i in range(program.ends[tree, LEAVES], program.ends[tree + 1, LEAVES]):
        reach = masks[u(program.n_places) + program.leaves[u(i)]]
        if not visitors[u(i), 0]:
            visitors[u(i), 1] = first + lowest_bit(reach)
        visitors[u(i), 0] += count_bits(reach)


@inlined
def _add_tree(program: Program, tree: Int, n_scores: Int, space: Space) -> None:
    """Blend the tree's leaves, and add its jumps to the sums."""
    values = space.values
    start = program.ends[tree]
    stop = program.ends[tree + 1]
    n_live = 0
    for i in range(start[JUMPS], stop[JUMPS]):
        space.live[u(n_live)] = i
        n_live += space.masks[program.jumps[u(i)].mask] != 0
    for k in range(len(program.values)):
        for i in range(start[LEAVES], stop[LEAVES]):
            store(values, LANES * program.leaves[u(i)], program.values[u(k), u(i)])
        out = LANES * (program.n_places + 1)
        for i in range(start[BLENDS], stop[BLENDS]):
            old, new, mask, old_step, new_step = _operands(program.blends[u(i)])
            for part in range(PARTS):
                off = load(values, old + part * old_step)
                on = load(values, new + part * new_step)
                store(values, out + LANES * part, where(space.mask_bytes, mask + part, on, off))
            out += ROWS
        score = program.first_output[tree] + k
        for i in range(n_live):
            jump = program.jumps[space.live[u(i)]]
            old, new, mask, old_step, new_step = _operands(jump)
            out = (jump.line * n_scores + score) * ROWS
            for part in range(PARTS):
                rise = load(values, new + part * new_step) - load(values, old + part * old_step)
                before = load(space.sums, out + LANES * part)
                after = where(space.mask_bytes, mask + part, before + rise, before)
                store(space.sums, out + LANES * part, after)


@inlined
def _operands(entry: Any) -> tuple[Int, Int, Int, Int, Int]:
    """Give the places of a blend's or a jump's vectors and mask, and the vectors' steps."""
    old = LANES * i64(entry.old)
    new = LANES * i64(entry.new)
    return old, new, PARTS * i64(entry.mask), i64(entry.old_step), i64(entry.new_step)


@subroutine
def _pick(start: Array, picks: Array, first: Int, sums: Array, picked: Array, width: Int) -> None:
    """Turn the steps between all slots into those between each row's own, and clear the former."""
    n_picks = picks.shape[2]
    for f in range(len(picks)):
        spare = (start[f + 1] - 1) * width
        for cell in range(0, width, LANES):
            shifts = largest = repeated(0.0)
            for at in range(start[f] * width + cell, spare, width):
                shifts = shifts + load(sums, at)
                store(sums, at, shifts)
                largest = larger(largest, larger(shifts, 0.0 - shifts))
            store(sums, spare + cell, largest * _ROUNDING)
        for cell in range(width):
            before = 0.0
            for m in range(n_picks):
                shift = sums[u((start[f] + picks[f, first + cell % ROWS, u(m)]) * width + cell)]
                shift = shift if abs(shift) > sums[u(spare + cell)] else 0.0
                picked[u((f * (n_picks + 1) + m) * width + cell)] = shift - before
                before = shift
        for at in range(start[f] * width, spare + width, LANES):
            store(sums, at, 0.0)


@subroutine
def _hand_over(sums: Array, steps: Array, first: Int) -> None:
    n_lines, n_scores, n_rows = steps.shape
    for k in range(n_lines * n_scores):
        for row in range(min(ROWS, n_rows - first)):
            steps[k // n_scores, k % n_scores, u(first + row)] = sums[u(k * ROWS + row)]
