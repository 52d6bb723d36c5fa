"""Sampled Shapley values for any model: walk from a reference row to the row, a feature at a time.

Each of a few reference rows takes one random order of the features, and then its reverse. Every
path adds up, so their mean does. All rows share the paths, so no row depends on its batch.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import Column, column_from_numbers
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._engines.base import Block, Setup
from cliqueml._engines.runs import batch_rows
from cliqueml._engines.shapley.method import Basis, Method
from cliqueml._models.calling.additive import AdditiveScale, additive_scale, offset_scale
from cliqueml._question.offsets import Shift
from cliqueml._typing import Array

N_STARTS = 32
N_PATHS = 2 * N_STARTS
#: The starts are chosen among this many rows of the reference.
CANDIDATES = 1000
_BINS = 8


class SampledMethod(Method):
    is_exact = False
    most_rows = 64

    def __init__(
        self, setup: Setup, players: Array, basis: Basis, shift: Shift | None, seed: int
    ) -> None:
        self.predictor = predictor = setup.predictor
        # The columns that are in no feature move together, which saves their steps.
        self.players = np.minimum(players, len(setup.replacement.grids))
        rows = basis.rows[evenly_spaced(len(basis.rows), CANDIDATES)]
        (table,) = Basis(basis.table, rows).pieces(CANDIDATES)
        # Out of bag, the starts' own positions choose their trees. Other models ignore them.
        self.additive: AdditiveScale = (
            additive_scale(predictor, setup.scale, table, np.arange(len(rows)))
            if shift is None
            else offset_scale(predictor, setup.scale, shift)
        )
        self.scale = self.additive.name
        with predictor.running():
            scores = self._scores(predictor.builder(table), rows)
        columns = [table.column(j) for j in range(len(table.names))]
        chosen = _representatives([*columns, *map(column_from_numbers, scores.T[:_BINS])])
        self.starts = table.take(chosen)
        self.shares = _matching_mean(scores[chosen], scores.mean(axis=0))
        self.mean = self.shares @ scores[chosen]
        turns = np.tile(np.arange(self.players.max() + 1), (len(chosen), 1))
        turns = np.random.default_rng(seed).permuted(turns, axis=1)
        #: The step ``(paths, players)`` at which each player takes the row's own value.
        self.turns = np.vstack([turns, turns.max() - turns])
        self.batch_rows = batch_rows(setup.carriers, predictor, setup.task_bytes // 2)

    def outputs(self, scores: Array) -> Array:
        return self.additive.outputs(scores)

    def _scores(self, build: Any, rows: Array) -> Array:
        with self.predictor.turn:
            return self.additive.scores(build(), rows)

    def split(self, block: Block, weights: Array) -> tuple[Array, Array]:
        table = block.table
        n_paths, n_players = self.turns.shape
        shape = (table.n_rows, n_paths, n_players + 1)
        pools = [_pool(table, self.starts, j) for j in range(len(self.players))]
        staged = self.predictor.stage(table)
        heights = np.empty(shape)
        first_scores = np.empty((*shape[:2], len(self.mean)))
        for first in range(0, heights.size, self.batch_rows):
            entries = np.arange(first, min(first + self.batch_rows, heights.size))
            row, path, step = np.unravel_index(entries, shape)
            start = table.n_rows + path % self.starts.n_rows
            swaps = {
                j: (pool, np.where(self.turns[path, player] < step, row, start))
                for j, (pool, player) in enumerate(zip(pools, self.players, strict=True))
            }
            scores = self._scores(partial(staged.batch, row, swaps), block.rows[row])
            heights.flat[entries] = scores @ weights
            first_scores[row[step == 0], path[step == 0]] = scores[step == 0]
        gains = np.take_along_axis(np.diff(heights), self.turns[None], axis=2)
        shares = np.tile(self.shares, 2) / 2
        return shares @ gains, shares @ first_scores


def _pool(table: Table, starts: Table, j: int) -> Any:
    """Give column `j` of the rows and then of the starts, in the form that a batch swaps in."""
    own, other = table.series(j), starts.series(j)
    if isinstance(own.dtype, pd.CategoricalDtype):
        new = pd.Index(other.dropna().astype(object).unique()).difference(own.cat.categories)
        own = own.cat.add_categories(new) if len(new) else own
        other = other.astype(object).astype(own.dtype)
    return table.convert(j, pd.concat([own, other], ignore_index=True))


def _representatives(columns: list[Column]) -> Array:
    """Choose rows that have each column's levels, or eighths of its range of ranks, in due share."""
    n_rows = len(columns[0].keys)
    bins = np.column_stack([one.codes() for one in columns])
    for j, column in enumerate(columns):
        if column.kind != "level":
            bins[:, j] = np.sort(bins[:, j]).searchsorted(bins[:, j]) * _BINS // n_rows
    bins += n_rows * _BINS * np.arange(len(columns))
    bins = np.unique(bins, return_inverse=True)[1].reshape(bins.shape)
    due = np.bincount(bins.ravel()) / n_rows
    owed = np.zeros(len(due))
    chosen: list[int] = []
    while len(chosen) < min(N_STARTS, n_rows):
        owed += due
        merits = owed[bins].sum(axis=1)
        merits[chosen] = -np.inf
        chosen.append(int(merits.argmax()))
        owed[bins[chosen[-1]]] -= 1
    return np.array(chosen)


def _matching_mean(scores: Array, mean: Array) -> Array:
    """Give nearly equal weights. If there is one score, their mean of it is exactly the reference's."""
    shares = np.full(len(scores), 1 / len(scores))
    deviations = scores[:, 0] - scores[:, 0].mean()
    if len(mean) > 1 or np.ptp(deviations) <= 1e-9 * np.abs(scores).max():
        return shares
    return np.asarray(shares + (mean - shares @ scores) * deviations / (deviations @ deviations))
