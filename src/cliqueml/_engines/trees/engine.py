"""Explain a block of rows by walking the model's trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._engines.base import Answer, Block, Engine, Question
from cliqueml._engines.trees import kernel, links
from cliqueml._engines.trees.ensemble import MismatchError, UnwalkableError
from cliqueml._engines.trees.nodes import pack_nodes, to_keys
from cliqueml._engines.trees.readers import read_model
from cliqueml._engines.trees.slots import plan_slots
from cliqueml._engines.trees.totals import changed_outputs, squared_rise
from cliqueml._method.grids import Grid
from cliqueml._typing import Array

#: Rows walked together. More spread each node's cost; fewer keep the sums in cache.
_WALK_ROWS = 1024
_WALK_BYTES = 16 * 2**20
_CHECKED_ROWS = 24
#: Row-tree pairs per task, which keeps a task under about a second.
_TASK_WORK = 1_000_000


class TreeEngine:
    """`fallback` settles near-ties for the 0/1 loss, and reports rows that the model refuses."""

    def __init__(
        self, question: Question, table: Table, rows: Array, n_picks: int, fallback: Engine
    ) -> None:
        self.question, self.fallback = question, fallback
        self.model = read_model(question.predictor, len(table.names))
        self.ensemble = self.model.ensemble
        grids = question.grids
        if len(grids) >= kernel.MOST_FEATURES:
            raise UnwalkableError(f"there are over {kernel.MOST_FEATURES - 1:,} features")
        self.nodes, self.used = pack_nodes(self.ensemble.trees, self.ensemble.n_columns)
        sample = rows[evenly_spaced(len(rows), _CHECKED_ROWS)]
        layers = [self._encode_layer(table, sample, layer) for layer in _layers(grids)]
        self.plan = plan_slots(self.nodes, layers, [grid.weights for grid in grids])
        self.weights, slot_at = self.plan.weights, self.plan.slot_at
        if n_picks:
            self.weights = np.full(n_picks * len(grids), 1 / n_picks)
            slot_at = n_picks * np.arange(len(grids) + 1)
        self.change_at = slot_at + np.arange(len(slot_at))  # A spare slot ends each feature.
        row_bytes = 8 * int(self.change_at[-1]) * len(self.ensemble.base)
        wanted = np.clip(_WALK_BYTES // row_bytes, 64, _WALK_ROWS)
        self.walk_rows = max(1, min(int(wanted), question.task_bytes // (2 * row_bytes)))
        self.task_row_bytes = 3 * table.row_bytes() + 16 * self.ensemble.n_columns + 16 * len(grids)
        self._check(table, sample, layers[0][1])

    def _keys(self, batch: Any) -> Array:
        return to_keys(self.ensemble.matrix(self.model.encode(batch), self.used))

    def _grid_batch(self, table: Table, rows: Array, layer: list[int], slots: Array) -> Any:
        """Build rows in which all features of a layer take these slots at once."""
        swaps: dict[int, tuple[Any, Array]] = {}
        for f in layer:
            grid = self.question.grids[f]
            swaps.update(grid.swaps(slots % len(grid.weights)))
        return table.batch(rows[slots % len(rows)], swaps)

    def _encode_layer(self, table: Table, rows: Array, layer: list[int]) -> tuple[Array, Array]:
        """Send the grids through the pipeline once, and say which feature owns each column."""
        grids = self.question.grids
        owner = np.full(len(table.names), -1, dtype=np.int32)
        for f in layer:
            for j in grids[f].feature.columns:
                owner[j] = f
        slots = np.arange(max(len(grids[f].weights) for f in layer))
        keys = self._keys(self._grid_batch(table, rows, layer, slots))
        return owner[self.model.sources[self.used]], keys

    def _check(self, table: Table, rows: Array, grid_keys: Array) -> None:
        """Compare with the model itself, on real rows and on rows made of grid values."""
        slots = evenly_spaced(grid_keys.shape[1], 64)
        made = self._grid_batch(table, rows, _layers(self.question.grids)[0], slots)
        real, as_labels = table.batch(rows, {}), self.question.loss.uses_labels
        keys = np.ascontiguousarray(
            np.hstack([self._keys(table.batch(rows, {})), grid_keys[:, slots]])
        )
        positions = np.concatenate([rows, rows[slots % len(rows)]])
        ours, tied = self._output(self._walk(keys, positions, None, np.zeros((0, 0, 0)))[0])
        joined = table.stack(real, made)  # A forest's predict has a high fixed cost.
        calls = [(joined, positions)]
        if joined is None:
            calls = [(real, rows), (made, positions[len(rows) :])]
        predict = self.question.predictor.predict
        theirs = np.vstack([predict(batch, at, as_labels=as_labels) for batch, at in calls])
        size = max(np.abs(theirs).max(), np.abs(self.ensemble.link(self.ensemble.base[None])).max())
        if not (np.abs(ours - theirs)[~tied] <= self.ensemble.tolerance * size).all():
            raise MismatchError("its trees, as read, do not give its own predictions")

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Many tasks even out the load, but each should fill a walk.
        even = max(min(self.walk_rows, -(-n_rows // n_workers)), -(-n_rows // (16 * n_workers)))
        fits = self.question.task_bytes // (2 * self.task_row_bytes)
        return max(
            1, min(n_rows if n_workers == 1 else even, fits, _TASK_WORK // len(self.nodes.roots))
        )

    def __call__(self, block: Block) -> Answer:
        n, n_outputs, batch = len(block.rows), len(self.ensemble.base), block.table.native
        answer = Answer(
            values=np.empty((n, len(self.question.grids))),
            baseline_loss=np.empty(n),
            prediction=np.empty((n, self.question.predictor.n_outputs)),
        )
        if self.model.steps:  # A step may work in place, and the fallback needs the rows intact.
            batch = block.table.batch(np.arange(n), {})
        try:
            matrix = self.ensemble.matrix(self.model.encode(batch), self.used)
        except Exception:
            return self._redo(block, np.arange(n), answer)
        unsure = np.zeros(n, dtype=bool)
        step = -(-n // -(-n // self.walk_rows))
        step += step % 64 == 0 and n > step  # Lines a power of two apart collide in the cache.
        space = np.zeros(self.change_at[-1] * n_outputs * step)
        for start in range(0, n, step):
            part = slice(start, start + step)
            rows = block.rows[part]
            changes = space[: len(space) // step * len(rows)].reshape(-1, n_outputs, len(rows))
            donors = None if block.donors is None else block.donors[part]
            raw, scale = self._walk(to_keys(matrix[part]), rows, donors, changes)
            own, unsure[part] = self._output(raw)
            truth = own if block.truth is None else block.truth[part]
            answer.prediction[part] = own
            answer.baseline_loss[part] = baseline = self.question.loss(truth, own)
            if self._is_quadratic():
                answer.values[part] = self._quadratic_rise(changes, scale, own - truth).T
            else:
                answer.values[part] = self._any_rise(
                    changes, scale, raw, truth, baseline, unsure[part]
                ).T
        return self._redo(block, np.flatnonzero(unsure), answer)

    def _redo(self, block: Block, rows: Array, answer: Answer) -> Answer:
        """Explain these rows through the model's own predict."""
        step = self.fallback.rows_per_task(len(rows), 1)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            redone = self.fallback(block.take(part))
            answer.values[part], answer.baseline_loss[part] = redone.values, redone.baseline_loss
            answer.prediction[part] = redone.prediction
        return answer

    def _walk(
        self, keys: Array, rows: Array, donors: Array | None, changes: Array
    ) -> tuple[Array, Array]:
        """Fill `changes`, unless it has no rows. Give the raw outputs, and a leaf's weight in them."""
        votes = self.question.predictor.votes
        votes = np.zeros((0, 0), bool) if votes is None else np.ascontiguousarray(votes[:, rows])
        picks = np.zeros((0, 0, 0), np.int32) if donors is None else self._picks(donors)
        passes = self.plan.passes
        if not changes.size:
            passes = [passes[0]._replace(owner=np.full_like(passes[0].owner, -1))]
        for one in passes:
            own = np.zeros((len(self.ensemble.base), len(rows)))
            kernel.walk(
                self.nodes, one, keys, votes, picks, self.change_at, own, changes.reshape(-1)
            )
        count = np.ones(len(rows))
        if self.ensemble.average:
            count *= votes.sum(axis=0) if len(votes) else len(self.nodes.roots)
        return np.ascontiguousarray(self.ensemble.base + (own / count).T), 1 / count

    def _picks(self, donors: Array) -> Array:
        picks = np.empty((len(self.question.grids), *donors.shape), dtype=np.int32)
        for f, grid in enumerate(self.question.grids):
            assert grid.slot_of_row is not None
            picks[f] = self.plan.merged[self.plan.grid_at[f] + grid.slot_of_row[donors]]
        picks.sort(axis=2)
        return picks

    def _output(self, raw: Array) -> tuple[Array, Array]:
        """Give what the loss takes, and the rows whose label only the model itself can settle."""
        predictor, scores = self.question.predictor, self.ensemble.link(raw)
        as_labels = self.question.loss.uses_labels
        tied: Any = np.zeros(len(raw), dtype=bool)
        if as_labels and predictor.classes is None:
            tied = (np.abs(scores - 0.5) <= self.ensemble.tolerance).any(axis=1)
        elif as_labels:
            tied = (scores >= scores.max(axis=1, keepdims=True) - self.ensemble.tolerance).sum(
                axis=1
            ) > 1
        return predictor.align(scores, as_labels=as_labels), tied

    def _is_quadratic(self) -> bool:
        linear = self.ensemble.link in (links.identity, links.shares, links.second_share)
        return self.question.loss.is_squared and linear and self.question.predictor.is_aligned

    def _quadratic_rise(self, changes: Array, scale: Array, error: Array) -> Array:
        n_outputs = changes.shape[1]  # With two classes, the second stands for both.
        rise = np.zeros((len(self.question.grids), len(scale)))
        error = np.ascontiguousarray(error[:, -n_outputs:].T)
        squared_rise(changes, self.change_at, self.weights, scale, error, rise)
        return rise if n_outputs == 1 else rise / n_outputs

    def _any_rise(
        self, changes: Array, scale: Array, raw: Array, truth: Array, baseline: Array, unsure: Array
    ) -> Array:
        n_rows, n_features = len(raw), len(self.question.grids)
        room = max(int(np.diff(self.change_at).max()) * n_rows, 32_768 // raw.shape[1])
        cells, shares, outputs = (
            np.empty(room, np.int64),
            np.empty(room),
            np.empty((room, raw.shape[1])),
        )
        rise = np.zeros(n_features * n_rows)
        f = 0
        while f < n_features:
            start = f * n_rows
            f, n = changed_outputs(
                changes, self.change_at, self.weights, scale, raw, f, cells, shares, outputs
            )
            if n:
                rows = cells[:n] % n_rows
                changed, tied = self._output(outputs[:n])
                unsure[rows[tied]] = True
                each = (self.question.loss(truth[rows], changed) - baseline[rows]) * shares[:n]
                rise[start : f * n_rows] = np.bincount(cells[:n] - start, each, f * n_rows - start)
        return rise.reshape(n_features, n_rows)


def _layers(grids: list[Grid]) -> list[list[int]]:
    """Sort features into layers within which no two share a column."""
    layers: list[tuple[list[int], set[int]]] = []
    for f, grid in enumerate(grids):
        layer = next((one for one in layers if one[1].isdisjoint(grid.feature.columns)), None)
        if layer is None:
            layers.append(layer := ([], set()))
        layer[0].append(f)
        layer[1].update(grid.feature.columns)
    return [features for features, _ in layers]
