"""The engine for any model: build the changed rows in batches, and call the model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cliqueml._data.table import Swaps, Table
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.failures import Predict, error_in_grid, error_in_rows
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array

#: Larger batches fall out of the processor's cache, and gain nothing.
_MOST_BATCH_ROWS = 32_768
_MOST_BATCH_BYTES = 24 * 2**20
#: Allowed per batch row for what the model allocates itself.
_MODEL_ROW_BYTES = 1024


def batch_rows(table: Table, predictor: Predictor, task_bytes: int) -> int:
    row_bytes = table.row_bytes()
    # The batch, up to two copies in the model, and the loss's temporaries.
    needed = 3 * row_bytes + 48 * predictor.n_outputs + _MODEL_ROW_BYTES
    return max(1, min(task_bytes // needed, _MOST_BATCH_BYTES // row_bytes, _MOST_BATCH_ROWS))


class PredictEngine(Engine):
    def __init__(self, setup: Setup) -> None:
        self.predictor = setup.predictor
        self.where = setup.where
        self.replacement = setup.replacement
        self.scale = setup.scale
        self.with_labels = setup.with_labels
        self.batch_rows = batch_rows(setup.carriers, self.predictor, setup.task_bytes)

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Ignoring n_workers keeps the batches, and so the model's rounding, the same for all.
        slots = max(len(grid.weights) for grid in self.replacement.grids)
        return max(1, min(self.batch_rows // min(slots, 32), max(256, -(-n_rows // 8))))

    def rounding(self, outputs: Array) -> float:
        return 0.0

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        staged = self.predictor.stage(block.table)

        def predict(rows: Array, swaps: Swaps) -> tuple[Array, Array | None]:
            build = partial(staged.batch, rows, swaps)
            return self.predictor.respond(build, block.rows[rows], self.scale, self.with_labels)

        everyone = np.arange(len(block.rows))
        try:
            own, decision = predict(everyone, {})
            if self.predictor.decides and decision is None:
                batch = staged.batch(everyone, {})
                decision = self.predictor.predict(batch, block.rows, as_labels=True)
        except Exception as error:
            raise error_in_rows(
                self.where, self.replacement.grids, block, predict, error
            ) from error
        yield Outputs(everyone, own, self._changes(block, predict), decision=decision)

    def _changes(self, block: Block, predict: Predict) -> Iterator[Changes]:
        everyone = np.arange(len(block.rows))
        step = max(1, self.batch_rows // len(everyone))
        for f, grid in enumerate(self.replacement.grids):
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
                if not len(rows):
                    continue
                try:
                    outputs = predict(rows, grid.swaps(slots))
                except Exception as error:
                    raise error_in_grid(self.where, grid, rows, slots, predict, error) from error
                yield Changes(slice(f, f + 1), rows, rows, slots, slots + 1, weights, *outputs)


def predict_rows(setup: Setup, block: Block, rows: Array) -> Iterator[Outputs]:
    """Evaluate the rows of a block that a faster engine leaves to the model."""
    if len(rows):
        engine = PredictEngine(setup)
        step = engine.rows_per_task(len(rows), 1)
        for part in np.split(rows, range(step, len(rows), step)):
            yield from (replace(found, rows=part) for found in engine.evaluate(block.take(part)))
