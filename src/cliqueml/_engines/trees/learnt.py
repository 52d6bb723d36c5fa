"""Trees behind a step that we cannot read, such as the caller's own function.

We learn which of the trees' columns each input moves. A column that one input moves is treated as
any encoded column is. The inputs of the others, such as a ratio's, are left to the model's predict.
Trials can miss a rare dependence, so every block of rows is tried again.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cliqueml._data.table import Swaps, Table
from cliqueml._engines.base import Block, Setup, model_may_refuse
from cliqueml._engines.columnwise import grid_batches
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.trees.engine import TreeEngine, read_packed
from cliqueml._engines.trees.joined import UNKNOWN, TreeModel
from cliqueml._messages import Mismatch, Unsupported
from cliqueml._question.reducers import Outputs
from cliqueml._typing import Array

_TRIED_ROWS = 256
#: If a larger share of the inputs are mixed, predict might as well do it all.
_MOST_MIXED = 2 / 3


def _encoded(model: TreeModel, used: Array, table: Table, rows: Array, swaps: Swaps) -> Array:
    with model_may_refuse(Exception):
        return np.array(model.encode(table.batch(rows, swaps), used), np.float64)


def _differs(one: Array, other: Array) -> Array:
    """Mark the columns that differ in any row."""
    if one.shape != other.shape:
        raise Unsupported("a step of its pipeline changes the number of rows")
    return np.asarray(((one != other) & ~(np.isnan(one) & np.isnan(other))).any(axis=0))


def _learn(setup: Setup, model: TreeModel, used: Array) -> TreeModel:
    """Shuffle one input at a time, in rows that mix the grids' values at random."""
    rng = np.random.default_rng(0)
    swaps: Swaps = {}
    for grid in setup.replacement.grids:
        swaps = {**swaps, **grid.swaps(rng.permutation(_TRIED_ROWS) % len(grid.weights))}
    rows = np.arange(_TRIED_ROWS)
    probes = setup.carriers.take(rows % setup.carriers.n_rows, swaps)
    own = _encoded(model, used, probes, rows, {})
    if _differs(own[::-3], _encoded(model, used, probes, rows[::-3], {})).any():
        raise Unsupported("a step of its pipeline depends on the other rows")
    shuffled = (
        {j: (probes.gather(j, rows), rng.permutation(rows))} for j in range(len(probes.names))
    )
    moves = np.array([_differs(own, _encoded(model, used, probes, rows, one)) for one in shuffled])
    n_movers = moves.sum(axis=0)
    sources = model.sources.copy()
    sources[used] = np.where(n_movers == 1, moves.argmax(axis=0), UNKNOWN)
    mixed = np.flatnonzero(moves[:, n_movers > 1].any(axis=1))
    if len(mixed) > _MOST_MIXED * len(moves):
        raise Unsupported("a step of its pipeline mixes most of the columns")
    return replace(model, sources=sources, mixed=frozenset(mixed.tolist()))


class LearntEngine(TreeEngine):
    def __init__(self, setup: Setup) -> None:
        model, nodes, used = read_packed(setup.predictor, setup.scale, setup.carriers)
        if model.mixed is None:
            setup.predictor.read_trees[setup.scale] = (_learn(setup, model, used), nodes, used)
        super().__init__(setup)
        if self.n_layers > 1:
            raise Unsupported("some features share a column, behind a step that cannot be read")
        grids = setup.replacement.grids
        ((_, _, batch),) = grid_batches(setup.carriers, grids)
        self.at_slots = self.model.encode(batch, used)
        self.by_predict = [f for f, grid in enumerate(grids) if self.model.mixes(grid.feature)]
        self.predict = PredictEngine(setup, self.by_predict)
        #: Each other feature's columns, among those that the trees test.
        self.owned = {
            f: np.flatnonzero(np.isin(self.model.sources[used], grid.feature.columns))
            for f, grid in enumerate(grids)
            if f not in self.by_predict
        }

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        self._confirm(block)
        for outputs in super().evaluate(block):
            if self.by_predict and isinstance(
                outputs.rows, slice
            ):  # Near-ties are predicted whole.
                rows = block.take(np.arange(len(block.rows))[outputs.rows])
                changes = chain(outputs.changes, self.predict.changes(rows))
                outputs = replace(outputs, changes=changes, sum_quadratics=None)
            yield outputs

    def _confirm(self, block: Block) -> None:
        """Give half of the features random grid values, and then the others. Only their columns may move."""
        rng = np.random.default_rng(block.rows[0])
        table, grids = block.table, self.replacement.grids
        rows = np.arange(max(table.n_rows, _TRIED_ROWS)) % table.n_rows
        own = _encoded(self.model, self.used, table, np.arange(table.n_rows), {})[rows]
        for half in np.array_split(rng.permutation(list(self.owned)), 2):
            expected = own.copy()
            swaps: Swaps = {}
            for f in half.tolist():
                slots = rng.integers(len(grids[f].weights), size=len(rows))
                swaps = {**swaps, **grids[f].swaps(slots)}
                expected[:, self.owned[f]] = self.at_slots[:, self.owned[f]][slots]
            if _differs(expected, _encoded(self.model, self.used, table, rows, swaps)).any():
                raise Mismatch("a step of its pipeline mixes columns in some rows only")
