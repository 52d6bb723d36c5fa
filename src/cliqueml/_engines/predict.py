"""The engine for any model: build the changed rows in batches, and call the model."""

from __future__ import annotations

import numpy as np

from cliqueml._data.table import Table
from cliqueml._engines.base import Answer, Block, Question
from cliqueml._engines.blame import Predict, blame_grid, blame_rows
from cliqueml._method.grids import Grid
from cliqueml._typing import Array

#: Larger batches fall out of the processor's cache, and gain nothing.
_MOST_BATCH_ROWS = 32_768
_MOST_BATCH_BYTES = 24 * 2**20
#: Allowed per batch row for what the model allocates itself.
_MODEL_ROW_BYTES = 1024


class PredictEngine:
    def __init__(self, question: Question, table: Table) -> None:
        self.question = question
        row_bytes = table.row_bytes()
        # The batch, up to two copies in the model, and the loss's temporaries.
        needed = 3 * row_bytes + 48 * question.predictor.n_outputs + _MODEL_ROW_BYTES
        fits = min(question.task_bytes // needed, _MOST_BATCH_BYTES // row_bytes)
        self.batch_rows = max(1, min(fits, _MOST_BATCH_ROWS))

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        # Ignoring n_workers keeps the batches, and so the model's rounding, the same for all.
        slots = max(len(grid.weights) for grid in self.question.grids)
        return max(1, min(self.batch_rows // min(slots, 32), max(256, -(-n_rows // 8))))

    def _predict_for(self, block: Block) -> Predict:
        predictor, as_labels = self.question.predictor, self.question.loss.uses_labels
        staged = predictor.stage(block.table)
        return lambda rows, swaps: predictor.predict(
            staged.batch(rows, swaps), block.rows[rows], as_labels=as_labels
        )

    def _changed(self, predict: Predict, grid: Grid, rows: Array, slots: Array) -> Array:
        try:
            return predict(rows, grid.swaps(slots))
        except Exception as error:
            raise blame_grid(self.question, grid, rows, slots, predict, error) from error

    def outputs(self, block: Block, grid: Grid) -> Array:
        """Give the model's output at each slot, as ``(rows, slots, outputs)``."""
        shape = (len(block.rows), len(grid.weights))
        rows, slots = np.indices(shape).reshape(2, -1)
        return self._changed(self._predict_for(block), grid, rows, slots).reshape(*shape, -1)

    def __call__(self, block: Block) -> Answer:
        grids, predict = self.question.grids, self._predict_for(block)
        everyone = np.arange(len(block.rows))
        try:
            own = predict(everyone, {})
        except Exception as error:
            raise blame_rows(self.question, block, predict, error) from error
        truth = own if block.truth is None else block.truth
        baseline = self.question.loss(truth, own)
        values = np.zeros((len(everyone), len(grids)))
        step = max(1, self.batch_rows // len(everyone))
        for f, grid in enumerate(grids):
            slots, weights = _slots(grid, block)
            columns = [block.table.column(j) for j in grid.feature.columns]
            for start in range(0, len(weights), step):
                chosen = slots[:, start : start + step]
                # A row's own value changes nothing, so it is not sent to the model.
                same = [c.matches(keys, chosen) for c, keys in zip(columns, grid.keys, strict=True)]
                differs = ~np.logical_and.reduce(same)
                rows, picked, shares = (
                    np.broadcast_to(part, differs.shape)[differs]
                    for part in (everyone[:, None], chosen, weights[start : start + step])
                )
                if not len(rows):
                    continue
                changed = self._changed(predict, grid, rows, picked)
                rise = self.question.loss(truth.take(rows, 0), changed) - baseline[rows]
                values[:, f] += np.bincount(rows, rise * shares, len(everyone))
        return Answer(values, baseline, own)


def _slots(grid: Grid, block: Block) -> tuple[Array, Array]:
    """Give the slots, in one line for all rows or one for each, and their weights."""
    if block.donors is None or grid.slot_of_row is None:
        return np.arange(len(grid.weights))[None], grid.weights
    n_grid = block.donors.shape[1]
    return grid.slot_of_row[block.donors], np.full(n_grid, 1 / n_grid)
