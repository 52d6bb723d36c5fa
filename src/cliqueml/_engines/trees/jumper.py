"""Score rows with the jump kernel, and say for which models that is faster than the walk."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Self

import numpy as np
from numba import config
from numba.core.codegen import get_host_cpu_features

from cliqueml._engines.compiler import Choice
from cliqueml._engines.trees import jumps, program
from cliqueml._engines.trees.layout import Batch, Differences, Lines, Nodes, Scored
from cliqueml._engines.trees.moments import CURVES, Moments
from cliqueml._engines.trees.program import BLENDS, JUMPS, MEETS, Program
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


class Jumper:
    def __init__(self, written: Program, ensemble: Ensemble, lines: Lines) -> None:
        self.program = written
        self.base = ensemble.base
        self.link = ensemble.link
        self.lines = lines
        self.most = np.diff(written.ends, axis=0).max(axis=0)

    @classmethod
    def if_faster(
        cls,
        nodes: Nodes,
        slots: SlotPlan,
        ensemble: Ensemble,
        lines: Lines,
        task_bytes: int,
        kernels: Choice,
    ) -> Self | None:
        """The choice depends on the model and the grids alone, and so is the same for any rows."""
        n_sums = (slots.slot_at[-1] + len(slots.slot_at)) * len(ensemble.base) * ROWS
        is_ready = kernels.has(jumps.run_blocks) and kernels.has(program.write_trees)
        if not is_ready or 8 * n_sums > np.clip(task_bytes // 2, *_SUM_BYTES):
            return None
        values = ensemble.trees.values
        n_splits = len(slots.passes) * np.count_nonzero(nodes.column >= 0)
        depths = np.log2(np.diff(nodes.roots, append=len(values)) + 1)
        walking = len(slots.passes) * _WALKED_LEVEL * np.square(depths).sum() / _slowdown()
        # What is left for one output's blends and jumps, of which a split has about 1.5 each or more.
        left = (walking - _SPLIT * n_splits) / values.shape[1]
        if left < 1.5 * (_BLEND + _JUMP) * n_splits:
            return None
        most = int(min(left / _BLEND, 40 * len(values)))
        written = program.write_program(nodes, slots, values, most)
        if written is None or _BLEND * len(written.blends) + _JUMP * len(written.jumps) > left:
            return None
        return cls(written, ensemble, lines)

    def score(self, batches: Iterable[Batch], with_rarity: bool, to_list: bool) -> Iterator[Scored]:
        """Unless the changes are kept `to_list`, asking for them takes a second run."""
        unseen = np.ones(len(self.program.leaves) * with_rarity, dtype=bool)
        for batch in batches:
            n_rows = len(batch.divisor)
            rows, moments = self._run(batch, to_list, len(unseen))
            own = np.ascontiguousarray(rows.own[:, :n_rows].T)
            counts, first_rows = rows.visitors.T
            new = np.flatnonzero((counts > 0) & unseen)
            unseen[new] = False
            rarity = np.bincount(first_rows[new], 1 / counts[new], n_rows)
            found = moments.found.reshape(2, -1, len(self.base), moments.n_rows)[..., :n_rows]
            shortcut = partial(_sum_quadratics, *found) if self.link.curve else None
            differences = partial(self._differences, batch, own, rows.steps)
            yield Scored(own, rarity, differences, shortcut, batch.tracked)

    def _differences(self, batch: Batch, own: Array, kept: Array) -> Differences:
        steps = kept if len(kept) else self._run(batch, True, 0)[0].steps
        return Differences(steps, *self.lines, 1 / batch.divisor, own)

    def _run(self, batch: Batch, with_steps: bool, n_watched: int) -> tuple[jumps.Rows, Moments]:
        n_scores = len(self.base)
        n_given = len(batch.divisor)
        n_rows = -(-n_given // ROWS) * ROWS
        votes = batch.votes if len(batch.votes) else np.ones((1, n_given), bool)
        rows = jumps.Rows(
            bits=np.array(batch.matrix, np.float64, order="C").view(np.int64),
            voters=np.packbits(_padded(votes, n_rows), axis=1, bitorder="little").view(np.int64),
            picks=_padded(batch.picks, n_rows),
            scale=_padded(1 / batch.divisor[None], n_rows)[0],
            own=np.repeat(self.base[:, None], n_rows, axis=1).astype(np.float64),
            steps=np.empty((len(self.lines.weights) * with_steps, n_scores, n_given)),
            visitors=np.zeros((n_watched, 2), np.int32),
        )
        moments = Moments(
            found=np.empty(2 * (len(self.lines.start) - 1) * n_scores * n_rows),
            n_rows=n_rows,
            start=self.lines.start,
            weights=self.lines.weights,
            curve=CURVES.index(self.link.curve.name) if self.link.curve else 0,
            gain=self.link.curve.gain if self.link.curve else 1.0,
            outputs=aligned_zeros(n_scores * ROWS),
            tracked=batch.tracked,
        )
        jumps.run_blocks(self.program, rows, self._space(batch), moments)
        return rows, moments

    def _space(self, batch: Batch) -> jumps.Space:
        n_columns = batch.matrix.shape[1]
        n_places = self.program.n_places
        width = len(self.base) * ROWS
        masks = np.empty(2 * n_places + self.most[MEETS], np.int64)
        return jumps.Space(
            keys=aligned_zeros(n_columns * ROWS, np.int64),
            levels=np.empty((n_columns, ROWS + 1, 2), np.int64),
            masks=masks,
            mask_bytes=masks.view(np.uint8),
            values=aligned_zeros(LANES * (n_places + 1) + ROWS * self.most[BLENDS]),
            live=np.empty(self.most[JUMPS] + 1, np.uint32),
            sums=aligned_zeros((self.program.start[-1] + 1) * width),
            picked=aligned_zeros(len(self.lines.weights) * width if len(batch.picks) else 0),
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
