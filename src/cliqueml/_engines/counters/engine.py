"""Evaluate a block of rows for a CatBoost model with categories."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._engines.base import Block, Engine, Setup, model_may_refuse
from cliqueml._engines.columnwise import grid_batches, trace_steps
from cliqueml._engines.compiler import require
from cliqueml._engines.counters import update
from cliqueml._engines.runs import laid_out, link_to, settle
from cliqueml._engines.trees.joined import TreeModel
from cliqueml._messages import Unsupported
from cliqueml._models.libraries.catboost import output_link
from cliqueml._models.libraries.catboost_counters import level_hashes, level_text, read_counters
from cliqueml._models.libraries.catboost_trees import trees_of_bits
from cliqueml._models.nesting import transformed, unwrap
from cliqueml._models.reading.ensemble import Ensemble
from cliqueml._question.reducers import Changes, Outputs
from cliqueml._typing import Array

_TOLERANCE = 1e-9
#: A shift this small beside the largest leaf is what rounding leaves of a row's own value.
_NOISE = 1e-12
#: More rows spread the cost of fetching each lookup table; fewer keep the bits in cache.
_WALK_ROWS = 1000
#: About what CatBoost's predict takes for one row: for each column, and for each tree.
_SECONDS_A_COLUMN = 1e-7
_SECONDS_A_TREE = 1e-8
#: About how many seconds it takes to compile the kernels.
_TO_COMPILE = 3.0


class CounterEngine(Engine):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.predictor = setup.predictor
        self.steps, final = unwrap(self.predictor.model)
        link = output_link(final)
        self.model = model = read_counters(final)
        self.link = link_to(setup.scale, self.predictor, link, len(model.base), average=False)
        self.base = model.base
        self.nan_is_high = model.nan_is_high
        cuts = np.array([cut for _, cut in model.tests], np.float64)
        self._digest = hashlib.sha256(model.leaves.T.tobytes() + cuts.tobytes()).hexdigest()
        self.noise = _NOISE * np.abs(model.leaves).max()
        self.hashes: dict[str, int] = {}
        self.sources = sources = trace_steps(self.steps, len(setup.carriers.names))
        if len(sources) != len(model.is_level):
            raise Unsupported(f"the trees take {len(model.is_level)} columns, not {len(sources)}")
        seconds = len(sources) * _SECONDS_A_COLUMN + len(model.trees) * _SECONDS_A_TREE
        require(
            [update.refresh], setup.n_rows * setup.n_slots * seconds, _TO_COMPILE, setup.n_models
        )
        self.packed = update.pack(model)
        grids = setup.replacement.grids
        self.owned = [np.flatnonzero(np.isin(sources, grid.feature.columns)) for grid in grids]
        self.values: dict[int, Array] = {}  # Each feature's grid, as (owned columns, slots).
        for layer, _, batch in grid_batches(setup.carriers, grids):
            encoded = self._encode(batch)
            self.values.update({f: encoded[self.owned[f]] for f in layer})

    def _encode(self, batch: Any) -> Array:
        """Give ``(columns, rows)``: numbers as CatBoost rounds them, and levels as their hashes."""
        with model_may_refuse(ValueError, TypeError, KeyError):
            batch = transformed(self.steps, batch)
            if scipy.sparse.issparse(batch):
                raise Unsupported("its categories come in a sparse matrix")
            table = as_table(batch)
            columns = np.empty((len(self.nan_is_high), table.n_rows))
            texts = {}
            for j, is_level in enumerate(self.packed.is_level):
                if is_level:
                    codes, levels = pd.factorize(table.series(j), use_na_sentinel=False)
                    texts[j] = codes, [level_text(level) for level in levels]
                else:
                    with np.errstate(over="ignore"):
                        columns[j] = table.series(j).to_numpy(np.float32, na_value=np.nan)
        columns[self.nan_is_high[:, None] & np.isnan(columns)] = np.inf
        if new := {text for _, own in texts.values() for text in own if text not in self.hashes}:
            self.hashes.update(level_hashes(sorted(new)))
        for j, (codes, own) in texts.items():
            columns[j] = np.array([self.hashes[text] for text in own])[codes]
        return columns

    def as_trees(self) -> tuple[TreeModel, list[Array]]:
        """Give ordinary trees that test the bits, and the columns of X that each bit depends on."""
        model = self.model
        columns = [[column] for column, _ in model.tests]
        columns += [[]] * (len(self.packed.side_at) - len(columns))
        for one in model.combinations:
            for bit in one.bits:
                columns[bit] = [*one.columns, *(model.tests[test][0] for test in one.tests)]

        def read_bits(table: Table) -> Array:
            batch = table.batch(np.arange(table.n_rows), {})
            return update.own_state(self.packed, self._encode(batch)).bits.T

        trees = trees_of_bits(model.trees, model.leaves)
        ensemble = Ensemble(trees, self.base, self.link, read_bits, len(columns))
        return TreeModel([], ensemble, self.sources), [self.sources[own] for own in columns]

    def rows_per_task(self, n_rows: int, n_workers: int) -> int:
        row_bytes = 3 * self.setup.carriers.row_bytes() + 16 * len(self.nan_is_high)
        most = min(self.setup.task_bytes // (2 * row_bytes), 4 * _WALK_ROWS)
        return max(1, min(-(-n_rows // n_workers), most))

    def rounding(self, outputs: Array) -> float:
        start = self.link(self.base[None])
        return _TOLERANCE * float(max(np.abs(outputs).max(), np.abs(start).max()))

    def digest(self) -> str:
        return self._digest

    def evaluate(self, block: Block) -> Iterator[Outputs]:
        everyone = np.arange(len(block.rows))
        columns = self._encode(block.table.batch(everyone, {}))
        replacement = self.setup.replacement
        n_slots = replacement.per_row or max(len(grid.weights) for grid in replacement.grids)
        row_bytes = 2 * len(self.packed.side_at) + 4 * len(self.packed.leaf_at)
        row_bytes += n_slots * (64 + 48 * self.predictor.n_outputs)
        step = int(np.clip(self.setup.task_bytes // (2 * row_bytes), 1, _WALK_ROWS))
        for rows in np.array_split(everyone, -(-len(everyone) // step)):
            own = update.own_state(self.packed, columns[:, rows])
            raw = self.base + own.scores.T
            prediction, decision, tied = laid_out(self.setup, self.link(raw), _TOLERANCE)
            settle(self.setup, block, rows, tied, prediction, decision)
            changes = self._changes(block.take(rows), own, raw)
            yield Outputs(rows, prediction, changes, decision=decision)

    def _changes(self, block: Block, own: update.State, raw: Array) -> Iterator[Changes]:
        n_rows = len(block.rows)
        for f, owned in enumerate(self.owned):
            values = self.values[f]
            slots, weights = self.setup.replacement.choose(f, block.draws)
            if len(slots) > 1:  # A row's own picks weigh the same. In order, they cross less.
                slots = np.sort(slots, axis=1)
            shifts = update.shifts(self.packed, own, owned, values[:, slots].transpose(2, 0, 1))
            places, rows = np.nonzero((np.abs(shifts) > self.noise).any(axis=1))
            if len(rows):
                scores = self.link(raw[rows] + shifts[places, :, rows])
                outputs, decision, tied = laid_out(self.setup, scores, _TOLERANCE)
                first = np.broadcast_to(slots, (n_rows, len(weights)))[rows, places]
                runs = (first, first + 1, weights[places])
                settle(self.setup, block, rows, tied, outputs, decision, (f, first))
                yield Changes(slice(f, f + 1), rows, rows, *runs, outputs, decision)
