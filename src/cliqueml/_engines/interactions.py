"""The interaction ``D = f - E_j f - E_k f + E_jk f`` of pairs of features, on the additive scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from cliqueml._data.table import Swaps
from cliqueml._engines.base import Block
from cliqueml._method.grids import Grid
from cliqueml._models.calling.additive import AdditiveScale
from cliqueml._models.calling.predictor import Predictor
from cliqueml._typing import Array


@runtime_checkable
class Interactions(Protocol):
    def interactions(self, block: Block, pairs: Array) -> Array:
        """Give ``(pairs, scores, rows)``, for ``(pairs, 2)`` positions among the features."""


@dataclass(frozen=True)
class PredictedInteractions:
    """For any model: call it on the product of the two grids."""

    predictor: Predictor
    scale: AdditiveScale
    grids: Sequence[Grid]
    batch_rows: int

    def interactions(self, block: Block, pairs: Array) -> Array:
        own = self._mean(block, [])
        alone = {f: self._mean(block, [f]) for f in np.unique(pairs)}
        found = [own - alone[j] - alone[k] + self._mean(block, [j, k]) for j, k in pairs]
        return np.transpose(found, (0, 2, 1))

    def _mean(self, block: Block, features: list[int]) -> Array:
        """Give the weighted mean scores ``(rows, scores)`` over all combinations of these grids."""
        staged = self.predictor.stage(block.table)
        n_rows = len(block.rows)
        grids = [self.grids[f] for f in features]
        shape = [len(grid.weights) for grid in grids] or [1]
        n_cells = int(np.prod(shape))
        step = max(1, self.batch_rows // n_rows)
        total = np.zeros(1)
        for start in range(0, n_cells, step):
            slots = np.unravel_index(np.arange(start, min(start + step, n_cells)), shape)
            rows = np.tile(np.arange(n_rows), len(slots[0]))
            weights = np.ones(len(slots[0]))
            swaps: Swaps = {}
            for grid, chosen in zip(grids, slots, strict=False):
                swaps = {**swaps, **grid.swaps(np.repeat(chosen, n_rows))}
                weights = weights * grid.weights[chosen]
            scores = self.scale.scores(staged.batch(rows, swaps), block.rows[rows])
            total = total + np.tensordot(weights, scores.reshape(len(weights), n_rows, -1), 1)
        return total
