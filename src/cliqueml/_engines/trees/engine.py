"""Evaluate a block of rows from the model's trees, by the jump kernel or by the walk."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from cliqueml._data.table import Table
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.columnwise import grid_batch, layers_of
from cliqueml._engines.compiler import require, worth_waiting
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.runs import laid_out
from cliqueml._engines.trees import jumper, totals, walk
from cliqueml._engines.trees import pairs as pair_kernel
from cliqueml._engines.trees.joined import TreeModel
from cliqueml._engines.trees.jumps import run_blocks
from cliqueml._engines.trees.layout import Batch, Differences, Lines, Nodes, Scored, Tracked
from cliqueml._engines.trees.model import read_model
from cliqueml._engines.trees.nodes import pack_nodes, to_keys
from cliqueml._engines.trees.program import Program, write_trees
from cliqueml._engines.trees.slots import fill_tests, plan_slots
from cliqueml._engines.trees.vectors import ROWS
from cliqueml._grids.kept import Trace
from cliqueml._messages import Unsupported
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


def _read(setup: Setup) -> tuple[TreeModel, Nodes, Array]:
    """Give the model, its packed nodes and the columns that they test. A predictor is read once."""
    known: dict[Scale, tuple[TreeModel, Nodes, Array]] = setup.predictor.read_trees
    if setup.scale not in known:
        model = read_model(setup.predictor, len(setup.carriers.names), setup.scale)
        known[setup.scale] = (model, *pack_nodes(model.ensemble.trees, model.ensemble.n_columns))
    return known[setup.scale]


class TreeEngine(Engine):
    def __init__(self, setup: Setup) -> None:
        self.predictor = setup.predictor
        self.replacement = setup.replacement
        self.setup = setup
        self.tie_breaker = PredictEngine(setup)
        self.model, self.nodes, self.used = _read(setup)
        self.ensemble = self.model.ensemble
        self.adds_up = self.model.adds_up
        grids = self.replacement.grids
        if len(grids) >= walk.MOST_FEATURES:
            raise Unsupported(f"there are over {walk.MOST_FEATURES - 1:,} features")
        seconds = self._seconds_by_predict()
        require([fill_tests], seconds, _TO_COMPILE, setup.n_models)
        layers = [self._encode_layer(setup.carriers, layer) for layer in layers_of(grids)]
        self.slots = plan_slots(self.nodes, layers, [grid.weights for grid in grids])
        self.n_layers = len(layers)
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

    def _seconds_by_predict(self) -> float:
        """Estimate how long the predict engine would take for the whole job."""
        setup = self.setup
        n_nodes, width = self.ensemble.trees.values.shape
        n_trees = len(self.nodes.roots)
        depth = 1.3 * math.log2(n_nodes / n_trees)  # Trees are seldom balanced.
        n_steps = n_trees * (depth + width) + self.ensemble.n_columns
        n_calls = setup.n_models * (1 + len(self.replacement.grids))
        per_row = _SECONDS_A_ROW + n_steps * _SECONDS_A_STEP
        return float(n_calls * _SECONDS_A_CALL + setup.n_rows * setup.n_slots * per_row)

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

    def _encode_layer(self, table: Table, layer: list[int]) -> tuple[Array, Array]:
        """Send the grids through the pipeline once, and say which feature owns each column."""
        grids = self.replacement.grids
        owner = np.full(len(table.names), -1, dtype=np.int32)
        for f in layer:
            for j in grids[f].feature.columns:
                owner[j] = f
        slots = np.arange(max(len(grids[f].weights) for f in layer))
        encoded = self.model.encode(grid_batch(table, [grids[f] for f in layer], slots), self.used)
        return owner[self.model.sources[self.used]], to_keys(encoded)

    def _encode(self, table: Table) -> Array:
        """A step may work in place, so it gets a copy. Readers take a table, whose columns are at hand."""
        batch = table.batch(np.arange(table.n_rows), {}) if self.model.steps else table
        return self.model.encode(batch, self.used)

    def rounding(self, outputs: Array) -> float:
        start = self.ensemble.link(self.ensemble.base[None])
        return self.ensemble.tolerance * float(max(np.abs(outputs).max(), np.abs(start).max()))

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
        matrix = self._encode(block.table)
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
        unsure = np.flatnonzero(tied)
        step = self.tie_breaker.rows_per_task(len(unsure), 1)
        for first in range(0, len(unsure), step):
            rows = unsure[first : first + step]
            for outputs in self.tie_breaker.evaluate(block.take(rows)):
                yield replace(outputs, rows=rows)

    def _walk(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """Score each batch. All sum into the same memory, so use one up before asking for the next."""
        seen = np.zeros(len(self.nodes.column), dtype=bool)
        space = np.empty(0)
        for matrix, votes, picks, divisor, tracked in batches:
            shape = (len(self.lines.weights), len(self.ensemble.base), len(divisor))
            space = space if len(space) else np.zeros(math.prod(shape))  # The first is the largest.
            steps = space[: math.prod(shape)]
            rarity = np.zeros(len(divisor))
            given = (to_keys(matrix), votes, picks, self.lines.start)
            for one in self.slots.passes:
                sums = np.zeros(shape[1:])
                walk.walk(self.nodes, one, *given, sums, steps, seen, rarity)
            own = np.ascontiguousarray(self.ensemble.base + (sums / divisor).T)
            walked = Differences(steps.reshape(shape), *self.lines, 1 / divisor, own)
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
        rows = block.rows[part]
        votes = self._votes(rows)
        picks = (
            np.zeros((0, 0, 0), np.int32) if block.draws is None else self._picks(block.draws[part])
        )
        tracked = self._tracked(None if block.shares is None else block.shares[part])
        return Batch(matrix[part], votes, picks, self._count(votes, len(rows)), tracked)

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

    def _votes(self, rows: Array) -> Array:
        votes = self.predictor.votes
        return np.zeros((0, 0), bool) if votes is None else np.ascontiguousarray(votes[:, rows])

    def _count(self, votes: Array, n_rows: int) -> Array:
        """Give what each row's sum of leaves is divided by."""
        count = np.ones(n_rows)
        if self.ensemble.average:
            count *= votes.sum(axis=0) if len(votes) else len(self.nodes.roots)
        return count

    @cached_property
    def _paths(self) -> pair_kernel.Paths:
        return pair_kernel.read_paths(self.nodes, self.slots, self.ensemble.trees.values)

    def interactions(self, block: Block, pairs: Array) -> Array:
        if self.n_layers > 1:
            raise Unsupported("some features share a column")
        if len(np.unique(pairs)) > pair_kernel.MOST:
            raise Unsupported(f"the pairs hold over {pair_kernel.MOST:,} features")
        votes = self._votes(block.rows)
        keys = to_keys(self._encode(block.table))
        sums = pair_kernel.walk_pairs(
            self.nodes, self._paths, keys, votes, pairs, len(self.ensemble.base)
        )
        if self.ensemble.average:
            sums /= self._count(votes, len(block.rows))
        return sums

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
        shape = (len(forms), *scored.own.shape, -1)
        square = np.reshape([form.square for form in forms], shape) @ np.square(slopes)
        linear = np.reshape([form.linear for form in forms], shape) @ slopes
        square, linear = (np.ascontiguousarray(one.transpose(0, 2, 1)) for one in (square, linear))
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
