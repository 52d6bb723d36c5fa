"""Evaluate a block of rows from the model's trees, by the jump kernel or by the walk."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import numpy as np

from cliqueml._data.table import Table
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.columnwise import grid_batches
from cliqueml._engines.compiler import require, worth_waiting
from cliqueml._engines.predict import predict_rows
from cliqueml._engines.runs import factors_of_scores, laid_out
from cliqueml._engines.trees import jumper, totals, walk
from cliqueml._engines.trees import pairs as pair_kernel
from cliqueml._engines.trees.joined import UNKNOWN, TreeModel
from cliqueml._engines.trees.jumps import run_blocks
from cliqueml._engines.trees.layout import Batch, Differences, Lines, Nodes, Scored, Tracked
from cliqueml._engines.trees.model import has_counters, read_model
from cliqueml._engines.trees.nodes import pack_nodes, to_keys
from cliqueml._engines.trees.program import Program, write_trees
from cliqueml._engines.trees.slots import fill_tests, plan_slots
from cliqueml._engines.trees.vectors import ROWS
from cliqueml._grids.grids import Grid
from cliqueml._grids.kept import Trace
from cliqueml._messages import Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.reducers import Changes, Outputs, Quadratic
from cliqueml._typing import Array, Scale

#: Rows walked together. More spread each node's cost; fewer keep the sums in cache.
_WALK_ROWS = 1024
_WALK_BYTES = 16 * 2**20
#: Row-tree pairs per task, which keeps a task under about a second.
_TASK_WORK = 1_000_000
#: About how many seconds a model's predict takes: for a call, for a row, and to move a row past a
#: node or to add one output of a leaf.
_SECONDS_A_CALL = 4e-3
_SECONDS_A_ROW = 2e-7
_SECONDS_A_STEP = 5e-9
#: About how many seconds it takes to compile the walk or the jump kernel, with their companions.
_TO_COMPILE = 7.0
_UNTRACKED = Tracked(np.empty(0), np.empty(0, np.intp), np.empty((0, 0, 0)), np.empty((0, 0)))


def read_packed(predictor: Predictor, scale: Scale, table: Table) -> tuple[TreeModel, Nodes, Array]:
    """Give the model, its packed nodes and the columns that they test. A predictor is read once."""
    known: dict[Scale, tuple[TreeModel, Nodes, Array]] = predictor.read_trees
    if scale not in known:
        model = read_model(predictor, len(table.names), scale)
        known[scale] = (model, *pack_nodes(model.ensemble.trees, model.ensemble.n_columns))
    return known[scale]


def adds_up(predictor: Predictor, scale: Scale, table: Table) -> bool:
    """Trees behind a calibrator or a target transform do not add up on the scale of the pairs.

    Nor do those behind a step that mixes columns.
    """
    if has_counters(predictor.model):
        return False
    try:
        model, _, used = read_packed(predictor, scale, table)
    except Unsupported:
        return False
    return model.adds_up and UNKNOWN not in model.sources[used]


def _seconds_by_predict(setup: Setup) -> float:
    """Estimate how long the predict engine would take for the whole job."""
    ensemble = read_packed(setup.predictor, setup.scale, setup.carriers)[0].ensemble
    n_nodes, width = ensemble.trees.values.shape
    n_trees = len(ensemble.trees.roots)
    depth = 1.3 * math.log2(n_nodes / n_trees)  # Trees are seldom balanced.
    n_steps = n_trees * (depth + width) + ensemble.n_columns
    n_calls = setup.n_models * (1 + len(setup.replacement.grids))
    per_row = _SECONDS_A_ROW + n_steps * _SECONDS_A_STEP
    return float(n_calls * _SECONDS_A_CALL + setup.n_rows * setup.n_slots * per_row)


class PlannedTrees:
    """A model's trees, with the grid slots that go left at each node. That is all that pairs need."""

    def __init__(
        self, predictor: Predictor, scale: Scale, carriers: Table, grids: list[Grid]
    ) -> None:
        if len(grids) >= walk.MOST_FEATURES:
            raise Unsupported(f"there are over {walk.MOST_FEATURES - 1:,} features")
        self.predictor = predictor
        self.model, self.nodes, self.used = read_packed(predictor, scale, carriers)
        self.ensemble = self.model.ensemble
        layers = []
        for layer, _, batch in grid_batches(carriers, grids):
            owner = np.full(len(carriers.names) + 1, -1, dtype=np.int32)  # The last is UNKNOWN's.
            for f in layer:
                owner[list(grids[f].feature.columns)] = (
                    -1 if self.model.mixes(grids[f].feature) else f
                )
            keys = to_keys(self.model.encode(batch, self.used))
            layers.append((owner[self.model.sources[self.used]], keys))
        self.slots = plan_slots(self.nodes, layers, [grid.weights for grid in grids])
        self.n_layers = len(layers)

    def rounding(self, outputs: Array) -> float:
        start = self.ensemble.link(self.ensemble.base[None])
        return self.ensemble.tolerance * float(max(np.abs(outputs).max(), np.abs(start).max()))

    def walk_pairs(self, block: Block, pairs: Array) -> tuple[Array, Array]:
        """Give the interactions ``(pairs, scores, rows)``, and the rows' own raw scores."""
        if self.n_layers > 1:
            raise Unsupported("some features share a column")
        votes, divisor = self._votes(block.rows)
        keys = to_keys(self.model.encode_table(block.table, self.used))
        sums = pair_kernel.walk_pairs(
            self.nodes, self._paths, keys, votes, pairs, len(self.ensemble.base)
        )
        if self.ensemble.average:
            sums /= divisor
        return sums[:-1], self.ensemble.base + sums[-1].T

    @cached_property
    def _paths(self) -> pair_kernel.Paths:
        return pair_kernel.read_paths(self.nodes, self.slots, self.ensemble.trees.values)

    def _votes(self, rows: Array) -> tuple[Array, Array]:
        """Give the `votes` and the `divisor` of a `Batch`."""
        votes = self.predictor.votes
        votes = np.zeros((0, 0), bool) if votes is None else np.ascontiguousarray(votes[:, rows])
        divisor = np.ones(len(rows))
        if self.ensemble.average:
            divisor *= votes.sum(axis=0) if len(votes) else len(self.nodes.roots)
        return votes, divisor


class TreeEngine(PlannedTrees, Engine):
    def __init__(self, setup: Setup) -> None:
        seconds = _seconds_by_predict(setup)
        require([fill_tests], seconds, _TO_COMPILE, setup.n_models)
        grids = setup.replacement.grids
        super().__init__(setup.predictor, setup.scale, setup.carriers, grids)
        self.replacement = setup.replacement
        self.setup = setup
        self.lines = self._lay_out_lines()
        self.program = self._program_to_jump(seconds)
        if self.program is None:
            require([walk.walk_trees], seconds, _TO_COMPILE, setup.n_models)
        row_bytes = 8 * len(self.ensemble.base) * (len(self.lines.weights) + 6 * len(grids))
        in_cache = int(np.clip(_WALK_BYTES // row_bytes, 64, _WALK_ROWS))
        self.walk_rows = max(1, min(in_cache, setup.task_bytes // (2 * row_bytes)))
        row_bytes = 3 * setup.carriers.row_bytes() + 16 * self.ensemble.n_columns + 48 * len(grids)
        self.most_task_rows = setup.task_bytes // (2 * row_bytes)

    def _program_to_jump(self, seconds: float) -> Program | None:
        """Give the jump kernel's program, or None if the trees are to be walked.

        Jumps are added up over the slots, which rounds away a change in a leaf's last bits.
        """
        is_ready = worth_waiting([write_trees, run_blocks], seconds, _TO_COMPILE)
        if self.setup.meets_steps or not is_ready:
            return None
        can_walk = worth_waiting([walk.walk_trees], seconds, _TO_COMPILE)
        return jumper.program_if_faster(
            self.nodes, self.slots, self.ensemble, self.setup.task_bytes, can_walk
        )

    def _lay_out_lines(self) -> Lines:
        slots = self.slots
        sizes = np.diff(slots.grid_at)
        slot_at = slots.slot_at
        weights = slots.weights
        position = np.arange(sizes.sum()) - np.repeat(slots.grid_at[:-1], sizes)
        grid_slot = position[(position == 0) | (np.diff(slots.merged, prepend=0) != 0)]
        if per_row := self.replacement.per_row:  # A line is then one of the row's own picks.
            slot_at = per_row * np.arange(len(sizes) + 1)
            weights = np.full(slot_at[-1], 1 / per_row)
            grid_slot = np.tile(np.arange(per_row), len(sizes))
            sizes = np.full(len(sizes), per_row)
        return Lines(
            start=slot_at + np.arange(len(slot_at)),
            weights=np.insert(weights, slot_at[1:], 0),
            grid_slot=np.insert(grid_slot, slot_at[1:], sizes),
        )

    def digest(self) -> str:
        return self.ensemble.trees.digest()

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Many tasks even out the load, but each should fill a walk.
        even = max(min(self.walk_rows, -(-n_rows // n_workers)), -(-n_rows // (16 * n_workers)))
        wanted = n_rows if n_workers == 1 else even
        return max(1, min(wanted, self.most_task_rows, _TASK_WORK // len(self.nodes.roots)))

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        """Walk all rows, and then let the model's own predict redo those with a near-tie."""
        tied = np.zeros(len(block.rows), dtype=bool)
        can_sum = self.predictor.is_aligned and not self.setup.with_labels
        matrix = self.model.encode_table(block.table, self.used)
        parts = self._cut(len(matrix))
        # Other links and losses, offsets and curves, which have one feature, all need the list.
        is_plain = self.ensemble.link.curve and not self.setup.exact_zeros and block.offset is None
        to_list = not (can_sum and is_plain) or len(self.replacement.grids) == 1
        batches = (self._batch(block, matrix, part) for part in parts)
        if self.program is None:
            found = self._walk(batches)
        else:
            model = (self.program, self.ensemble, self.lines)
            found = jumper.score(*model, batches, block.is_checked, to_list)
        for part, scored in zip(parts, found, strict=True):
            own, decision, tied[part] = self._outputs(scored.own)
            has_shortcut = can_sum and scored.sum_quadratics is not None
            shortcut = partial(self._sum_quadratics, scored) if has_shortcut else None
            changes = self._changes(scored, tied[part])
            yield Outputs(part, own, changes, shortcut, decision, scored.rarity)
        yield from predict_rows(self.setup, block, np.flatnonzero(tied))

    def _walk(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """Score each batch. All sum into the same memory, so use one up before asking for the next."""
        seen = np.zeros(len(self.nodes.column), dtype=bool)
        space = np.empty(0)
        for matrix, votes, picks, divisor, tracked in batches:
            shape = (len(self.lines.weights), len(self.ensemble.base), len(divisor))
            space = space if len(space) else np.zeros(math.prod(shape))  # The first is the largest.
            steps = space[: math.prod(shape)].reshape(shape)
            sums, rarity = walk.walk(self.nodes, self.slots, matrix, votes, picks, steps, seen)
            own = np.ascontiguousarray(self.ensemble.base + (sums / divisor).T)
            walked = Differences(steps, *self.lines, 1 / divisor, own)
            is_linear = bool(self.ensemble.link.slopes)
            shortcut = partial(totals.sum_quadratics, walked, tracked) if is_linear else None
            yield Scored(own, rarity, partial(Differences, *walked), shortcut, tracked)

    def _cut(self, n_rows: int) -> list[slice]:
        """Share the rows evenly between the fewest batches."""
        step = -(-n_rows // -(-n_rows // self.walk_rows))
        if self.program is not None:
            step = min(step + -step % ROWS, self.walk_rows)
        elif step % 64 == 0 and n_rows > step:  # Lines a power of two apart collide in the cache.
            step += 1
        return [slice(first, first + step) for first in range(0, n_rows, step)]

    def _batch(self, block: Block, matrix: Array, part: slice) -> Batch:
        votes, divisor = self._votes(block.rows[part])
        picks = (
            np.zeros((0, 0, 0), np.int32) if block.draws is None else self._picks(block.draws[part])
        )
        tracked = self._tracked(None if block.shares is None else block.shares[part])
        return Batch(matrix[part], votes, picks, divisor, tracked)

    @cached_property
    def _line_of_slot(self) -> Array:
        starts = np.repeat(self.lines.start[:-1], np.diff(self.slots.grid_at))
        return np.asarray(starts + self.slots.merged)

    @cached_property
    def _place_of_line(self) -> Array:
        """Several kept slots may have one line, and then share a place."""
        is_kept = np.zeros(len(self.lines.weights), dtype=bool)
        is_kept[self._line_of_slot[self.replacement.kept.slots]] = True
        return np.where(is_kept, np.cumsum(is_kept) - 1, -1)

    def _tracked(self, shares: Array | None) -> Tracked:
        if shares is None:
            return _UNTRACKED
        if self.program is not None:
            shares = np.append(shares, np.zeros(-len(shares) % ROWS))
        places = self._place_of_line
        n_scores = len(self.ensemble.base)
        at_kept = np.empty((places.max() + 1, n_scores, len(shares)))
        return Tracked(shares, places, at_kept, np.zeros((len(places), n_scores)))

    def _picks(self, draws: Array) -> Array:
        """Give each row's merged slots in ascending order, as ``(features, rows, M)``."""
        shape = (len(self.replacement.grids), len(draws), self.replacement.per_row or 0)
        picks = np.empty(shape, dtype=np.int32)
        for f in range(len(picks)):
            slots, _ = self.replacement.choose(f, draws)
            picks[f] = self.slots.merged[self.slots.grid_at[f] + slots]
        picks.sort(axis=2)
        return picks

    def _outputs(self, raw: Array) -> tuple[Array, Array | None, Array]:
        return laid_out(self.setup, self.ensemble.link(raw), self.ensemble.tolerance)

    def _sum_quadratics(self, scored: Scored, forms: list[Quadratic]) -> tuple[Array, Trace | None]:
        curve = self.ensemble.link.curve
        assert curve is not None
        assert scored.sum_quadratics is not None
        slopes = np.array(curve.slopes)
        factors = factors_of_scores(forms, slopes)
        square, linear = (np.ascontiguousarray(one.transpose(0, 2, 1)) for one in factors)
        sums = scored.sum_quadratics(square, linear).transpose(0, 2, 1)
        tracked = scored.tracked
        if tracked is _UNTRACKED:
            return sums, None
        kept = self.replacement.kept
        steps = kept.steps_of(tracked.at_kept, tracked.places[self._line_of_slot[kept.slots]])
        return sums, Trace(
            steps[:, :, : len(scored.own)], tracked.totals[self._line_of_slot], slopes
        )

    def _changes(self, scored: Scored, tied: Array) -> Iterator[Changes]:
        """List the changed outputs, and mark in `tied` the rows that have a near-tie."""
        walked = scored.differences()
        n_rows, n_scores = walked.own.shape
        room = max(int(np.diff(walked.start).max()) * n_rows, 32_768 // n_scores)
        cells, first_slot, stop_slot = np.empty((3, room), np.int64)
        weights = np.empty(room)
        raw = np.empty((room, n_scores))
        first = 0
        while first < len(walked.start) - 1:
            stop, n = totals.list_changes(
                walked, first, (cells, first_slot, stop_slot, weights, raw)
            )
            if n:
                rows = cells[:n] % n_rows
                outputs, decision, is_tied = self._outputs(raw[:n])
                tied[rows[is_tied]] = True
                runs = (first_slot[:n], stop_slot[:n], weights[:n])
                answers = (outputs, decision, bool(self.replacement.per_row))
                yield Changes(slice(first, stop), cells[:n], rows, *runs, *answers)
            first = stop
