"""The engine for any model: build the changed rows in batches, and call the model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cliqueml._data.table import Swaps
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.failures import Predict, error_in_grid, error_in_rows
from cliqueml._engines.runs import batch_rows, respond_to_all, with_outputs
from cliqueml._messages import Unsupported
from cliqueml._models.calling.out_of_bag import FORESTS
from cliqueml._models.nesting import unwrap
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array


class PredictEngine(Engine):
    def __init__(self, setup: Setup, features: Sequence[int] | None = None) -> None:
        self.features = range(len(setup.replacement.grids)) if features is None else features
        self.predictor = setup.predictor
        self.where = setup.where
        self.replacement = setup.replacement
        self.scale = setup.scale
        self.with_labels = setup.with_labels
        self.batch_rows = batch_rows(setup.carriers, self.predictor, setup.task_bytes)
        # A forest spends about 20 ms on each call, so several features share its batches.
        is_forest = isinstance(unwrap(self.predictor.model)[1], FORESTS)
        self.shared_rows = self.batch_rows if is_forest else 0

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Ignoring n_workers keeps the batches, and so the model's rounding, the same for all.
        slots = max(len(grid.weights) for grid in self.replacement.grids)
        return max(1, min(self.batch_rows // min(slots, 32), max(256, -(-n_rows // 8))))

    def rounding(self, outputs: Array) -> float:
        return 0.0

    def _predicting(self, block: Block) -> Predict:
        staged = self.predictor.stage(block.table)

        def predict(rows: Array, swaps: Swaps) -> tuple[Array, Array | None]:
            build = partial(staged.batch, rows, swaps)
            return self.predictor.respond(build, block.rows[rows], self.scale, self.with_labels)

        return predict

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        predict = self._predicting(block)
        everyone = np.arange(len(block.rows))
        try:
            own, decision = predict(everyone, {})
            if self.predictor.decides and decision is None:
                batch = self.predictor.builder(block.table)()
                decision = self.predictor.predict(batch, block.rows, as_labels=True)
        except Exception as error:
            raise error_in_rows(
                self.where, self.replacement.grids, block, predict, error
            ) from error
        yield Outputs(everyone, own, self.changes(block, predict), decision=decision)

    def changes(self, block: Block, predict: Predict | None = None) -> Iterator[Changes]:
        predict = predict or self._predicting(block)
        batch: list[Changes] = []
        for changes in self._unanswered(block):
            if sum(len(one.rows) for one in [*batch, changes]) > self.shared_rows:
                yield from self._answered(block, batch, predict)
                batch = []
            batch.append(changes)
        yield from self._answered(block, batch, predict)

    def _answered(self, block: Block, batch: list[Changes], predict: Predict) -> list[Changes]:
        """Fill in the outputs. If a shared batch fails, find the feature that it failed on."""
        grids = [self.replacement.grids[one.features.start] for one in batch]
        requests = [
            (one.rows, grid.swaps(one.first_slot)) for one, grid in zip(batch, grids, strict=True)
        ]
        if len(batch) > 1:
            with suppress(Unsupported):
                found = respond_to_all(
                    self.predictor, block, requests, self.scale, self.with_labels
                )
                return with_outputs(batch, *found)
        answered = []
        for one, grid, request in zip(batch, grids, requests, strict=True):
            try:
                answered += with_outputs([one], *predict(*request))
            except Exception as error:
                raise error_in_grid(
                    self.where, grid, one.rows, one.first_slot, predict, error
                ) from error
        return answered

    def _unanswered(self, block: Block) -> Iterator[Changes]:
        """List each feature's changes, a batch at most at a time, with their outputs still empty."""
        everyone = np.arange(len(block.rows))
        step = max(1, self.batch_rows // len(everyone))
        for f in self.features:
            grid = self.replacement.grids[f]
            all_slots, all_weights = self.replacement.choose(f, block.draws)
            columns = [block.table.column(j) for j in grid.feature.columns]
            for start in range(0, len(all_weights), step):
                chosen = all_slots[:, start : start + step]
                # A row's own value changes nothing, so it is not sent to the model.
                same = [c.matches(keys, chosen) for c, keys in zip(columns, grid.keys, strict=True)]
                differs = ~np.logical_and.reduce(same)
                rows = np.broadcast_to(everyone[:, None], differs.shape)[differs]
                slots = np.broadcast_to(chosen, differs.shape)[differs]
                weights = np.broadcast_to(all_weights[start : start + step], differs.shape)[differs]
                if len(rows):
                    runs = (slots, slots + 1, weights)
                    yield Changes(slice(f, f + 1), rows, rows, *runs, outputs=np.empty(0))


def predict_rows(setup: Setup, block: Block, rows: Array) -> Iterator[Outputs]:
    """Evaluate the rows of a block that a faster engine leaves to the model."""
    if len(rows):
        engine = PredictEngine(setup)
        step = engine.rows_per_task(len(rows), 1)
        for part in np.split(rows, range(step, len(rows), step)):
            yield from (replace(found, rows=part) for found in engine.evaluate(block.take(part)))
