"""Score rows with the jump kernel, and say for which models that is faster than the walk."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

from cliqueml._engines.trees import jumps
from cliqueml._engines.trees.blocks import as_masks, as_words, room_for_cells
from cliqueml._engines.trees.layout import Batch, Differences, JumpBatch, Lines, Nodes, Scored
from cliqueml._engines.trees.moments import CURVES
from cliqueml._engines.trees.program import BLENDS, JUMPS, MEETS, Program, write_program
from cliqueml._engines.trees.slots import SlotPlan
from cliqueml._engines.trees.vectors import LANES, ROWS, aligned_zeros
from cliqueml._models.reading.ensemble import Ensemble
from cliqueml._typing import Array

#: Nanoseconds for each row, fitted to `python -m benchmarks kernels` with AVX-512. The jump kernel's
#: are for a split, and for a blend or a jump of one output. The walk's are for a tree, times the
#: square of the logarithm of its size.
_SPLIT = 0.45
_BLEND = 0.35
_JUMP = 0.45
_WALKED_LEVEL = 5.5
#: How much slower the jump kernel is with narrower vectors, by the processor's best feature.
_SLOWDOWNS = {"+avx512f": 1.0, "+avx2": 1.5, "": 3.0}
#: A block's sums may always take the first, and up to the second if `max_memory` allows.
_SUM_BYTES = (2**20, 8 * 2**20)


def program_if_faster(
    nodes: Nodes, slots: SlotPlan, ensemble: Ensemble, task_bytes: int, can_walk: bool
) -> Program | None:
    """Write the trees as a program, unless the walk is faster. The rows play no part in that."""
    n_sums = (slots.slot_at[-1] + len(slots.slot_at)) * len(ensemble.base) * ROWS
    if 8 * n_sums > np.clip(task_bytes // 2, *_SUM_BYTES):
        return None
    values = ensemble.trees.values
    n_splits = len(slots.passes) * np.count_nonzero(nodes.column >= 0)
    depths = np.log2(np.diff(nodes.roots, append=len(values)) + 1)
    walking = len(slots.passes) * _WALKED_LEVEL * np.square(depths).sum() / _slowdown()
    # What is left for one output's blends and jumps, of which a split has about 1.5 each or more.
    left = (walking - _SPLIT * n_splits) / values.shape[1] if can_walk else np.inf
    if left < 1.5 * (_BLEND + _JUMP) * n_splits:
        return None
    most = int(min(left / _BLEND, 40 * len(values)))
    written = write_program(nodes, slots, values, most)
    if written is None or _BLEND * len(written.blends) + _JUMP * len(written.jumps) > left:
        return None
    return written


def score(
    program: Program,
    ensemble: Ensemble,
    lines: Lines,
    batches: Iterable[Batch],
    with_rarity: bool,
    to_list: bool,
) -> Iterator[Scored]:
    """Score each batch. Unless the changes are kept `to_list`, asking for them takes a second run."""
    run = partial(_run, program, ensemble, lines)

    def differences(batch: Batch, own: Array, kept: Array) -> Differences:
        steps = kept if len(kept) else run(batch, True, 0).steps
        return Differences(steps, *lines, 1 / batch.divisor, own)

    unseen = np.ones(len(program.leaves) * with_rarity, dtype=bool)
    for batch in batches:
        n_rows = len(batch.divisor)
        rows = run(batch, to_list, len(unseen))
        own = np.ascontiguousarray(rows.own[:, :n_rows].T)
        counts, first_rows = rows.visitors.T
        new = np.flatnonzero((counts > 0) & unseen)
        unseen[new] = False
        rarity = np.bincount(first_rows[new], 1 / counts[new], n_rows)
        found = rows.moments.reshape(2, -1, *rows.own.shape)[..., :n_rows]
        shortcut = partial(_sum_quadratics, *found) if ensemble.link.curve else None
        listed = partial(differences, batch, own, rows.steps)
        yield Scored(own, rarity, listed, shortcut, batch.tracked)


def _run(
    program: Program,
    ensemble: Ensemble,
    lines: Lines,
    batch: Batch,
    with_steps: bool,
    n_watched: int,
) -> JumpBatch:
    """Run the kernel on a batch, and count the rows that reach the first `n_watched` leaves."""
    n_scores = len(ensemble.base)
    n_given = len(batch.divisor)
    n_rows = -(-n_given // ROWS) * ROWS
    votes = batch.votes if len(batch.votes) else np.ones((1, n_given), bool)
    rows = JumpBatch(
        bits=as_words(batch.matrix),
        voters=as_masks(votes),
        picks=_padded(batch.picks, n_rows),
        scale=_padded(1 / batch.divisor[None], n_rows)[0],
        own=np.repeat(ensemble.base[:, None], n_rows, axis=1).astype(np.float64),
        steps=np.empty((len(lines.weights) * with_steps, n_scores, n_given)),
        visitors=np.zeros((n_watched, 2), np.int32),
        moments=np.empty(2 * (len(lines.start) - 1) * n_scores * n_rows),
        start=lines.start,
        weights=lines.weights,
        curve=CURVES.index(ensemble.link.curve.name) if ensemble.link.curve else 0,
        gain=ensemble.link.curve.gain if ensemble.link.curve else 1.0,
        outputs=aligned_zeros(n_scores * ROWS),
        tracked=batch.tracked,
    )
    jumps.run_blocks(program, rows, _space(program, lines, batch, n_scores))
    return rows


def _space(program: Program, lines: Lines, batch: Batch, n_scores: int) -> jumps.Space:
    most = np.diff(program.ends, axis=0).max(axis=0)
    n_places = program.n_places
    width = n_scores * ROWS
    masks = np.empty(2 * n_places + most[MEETS], np.int64)
    return jumps.Space(
        cells=room_for_cells(batch.matrix.shape[1], program.levels),
        masks=masks,
        mask_bytes=masks.view(np.uint8),
        values=aligned_zeros(LANES * (n_places + 1) + ROWS * most[BLENDS]),
        live=np.empty(most[JUMPS] + 1, np.uint32),
        sums=aligned_zeros((program.start[-1] + 1) * width),
        picked=aligned_zeros(len(lines.weights) * width if len(batch.picks) else 0),
    )


@cache
def _slowdown() -> float:
    features = config.CPU_FEATURES
    features = get_host_cpu_features() if features is None else features
    return next(factor for feature, factor in _SLOWDOWNS.items() if feature in features)


def _padded(array: Array, n_rows: int) -> Array:
    """Add zeros along the second axis, up to a whole number of blocks."""
    if array.shape[1] == n_rows:
        return array
    padded = np.zeros((len(array), n_rows, *array.shape[2:]), array.dtype)
    padded[:, : array.shape[1]] = array
    return padded


def _sum_quadratics(mean: Array, mean_square: Array, square: Array, linear: Array) -> Array:
    sums = np.einsum("fkr,qkr->qfr", mean, linear)
    for form in np.flatnonzero(square.any(axis=(1, 2))):
        sums[form] += np.einsum("fkr,kr->fr", mean_square, square[form])
    return np.asarray(sums)
