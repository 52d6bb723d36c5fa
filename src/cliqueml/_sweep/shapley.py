"""Choose a method for each fold's Shapley values, and run it on threads or on Dask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cliqueml._data.table import Table
from cliqueml._engines.base import Block
from cliqueml._engines.registry import first_engine, library_may_differ
from cliqueml._engines.shapley.method import Basis, Breakdown, Method
from cliqueml._engines.shapley.sampled import N_PATHS, SampledMethod
from cliqueml._grids.grids import Grid
from cliqueml._messages import Mismatch, Unsupported, show
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._note import option
from cliqueml._question.options import Options
from cliqueml._sweep.limits import MOST_PREDICTIONS
from cliqueml._sweep.sweeper import Answers, Sweeper
from cliqueml._typing import Array
from cliqueml._workers import Workers
from cliqueml._workers.progress import progress_bar

#: The rows of each fold that are checked against the model's own output.
_CHECKED_ROWS = 64
#: With shapley="auto", the most seconds to spend, besides those for each row.
_AFFORDABLE = (10.0, 1e-4)


def players_of(grids: Sequence[Grid], table: Table) -> Array:
    """Give each column's player: its feature's position, or else a number of its own after those."""
    players = np.full(len(table.names), -1)
    for f, grid in enumerate(grids):
        for j in grid.feature.columns:
            if players[j] >= 0:
                both = (show(grids[k].feature.name) for k in (players[j], f))
                raise ValueError(
                    f"Shapley values cannot add up, since {' and '.join(both)} share the column "
                    f"{show(table.names[j])}. Put each column in one feature."
                )
            players[j] = f
    players[players < 0] = len(grids) + np.arange(np.count_nonzero(players < 0))
    return players


@dataclass(frozen=True)
class Splitter:
    """Each fold's method for Shapley values."""

    sweeper: Sweeper
    methods: list[Method]

    @classmethod
    def exact(cls, sweeper: Sweeper, held_out: HeldOut, basis: Basis | None = None) -> "Splitter":
        """Read the trees or the linear terms, or else raise `Unsupported`."""
        refuted = {k: one for k, one in sweeper.failed.items() if isinstance(one, Mismatch)}
        engine = first_engine(held_out.predictor.model, sweeper.options.engine, dict(refuted))
        if engine == "trees":
            from cliqueml._engines.shapley.trees import TreeMethod  # Loads Numba.

            return cls._built(sweeper, held_out, basis, library_may_differ()(TreeMethod))
        if engine == "linear":
            from cliqueml._engines.shapley.linear import LinearMethod

            return cls._built(sweeper, held_out, basis, library_may_differ()(LinearMethod))
        raise Unsupported("it is neither trees nor linear")

    @classmethod
    def sampled(cls, sweeper: Sweeper, held_out: HeldOut, basis: Basis | None = None) -> "Splitter":
        (seed,) = sweeper.options.seeds("paths", 1)
        build = partial(SampledMethod, shift=held_out.folds[0].shift, seed=seed)
        return cls._built(sweeper, held_out, basis, build)

    @classmethod
    def _built(
        cls, sweeper: Sweeper, held_out: HeldOut, basis: Basis | None, build: Callable[..., Method]
    ) -> "Splitter":
        """Without a `basis`, a fold's reference is its training rows, or else that of the grids."""
        players = players_of(sweeper.grids, held_out.table)

        def method_for(fold: Fold) -> Method:
            own = basis
            if own is None and fold.train_rows is not None:
                own = Basis(held_out.table, fold.train_rows)
            own = own or Basis(sweeper.reference.table, np.arange(sweeper.reference.n_rows))
            setup = replace(sweeper.setup(held_out, fold, math.inf), with_labels=False)
            method = build(setup, players, own)
            _ = method.signs
            return method

        threads = sweeper.threads(held_out.predictor)
        return cls(sweeper, list(threads.map(method_for, zip(held_out.folds))))

    @property
    def record(self) -> dict[str, Any]:
        """The fields of `Run`."""
        method = self.methods[0]
        return {"shapley": "exact" if method.is_exact else "sampled", "shapley_scale": method.scale}

    def breakdowns(self, held_out: HeldOut) -> list[Breakdown]:
        pairs = zip(self.methods, held_out.folds, strict=True)
        sweeper = self.sweeper
        return [
            Breakdown(one, sweeper.question, fold.shift, len(sweeper.grids)) for one, fold in pairs
        ]

    def split(
        self, answers: Answers, check: bool = True, workers: Workers | None = None
    ) -> "Split":
        """Split the rows of a sweep. Without a target, each follows its likeliest class."""
        question, target = self.sweeper.question, answers.held_out.target
        columns = question.columns(answers.prediction if target is None else target.truth())
        return Split(self, self.run(answers.held_out, columns, check, workers))

    def run(
        self, held_out: HeldOut, columns: Array, check: bool = True, workers: Workers | None = None
    ) -> dict[str, Array]:
        """Give the fields of `Result`, for rows that follow these `columns` of the outputs."""
        n_rows = held_out.table.n_rows
        workers = workers or self.sweeper.workers(held_out.predictor)
        block = workers.share(Block(held_out.table, np.arange(n_rows), None, None, held_out.offset))
        tasks = []
        for fold, breakdown in zip(held_out.folds, self.breakdowns(held_out), strict=True):
            shared = workers.share(breakdown)
            step = min(breakdown.method.most_rows, max(64, -(-len(fold.test_rows) // workers.n)))
            own = columns[fold.test_rows]
            for k, column in enumerate(np.unique(own).tolist()):
                rows = fold.test_rows[own == column]
                for first in range(0, len(rows), step):
                    n_checked = _CHECKED_ROWS if check and not (k or first) else 0
                    tasks.append((shared, block, rows[first:][:step], column, n_checked))
        sums: dict[str, Array] = {}
        n_splits = np.zeros(n_rows, np.float32)
        total = sum(len(fold.test_rows) for fold in held_out.folds)
        with progress_bar(self.sweeper.options.progress, "Shapley values", total, "row") as advance:
            for (_, _, rows, *_), found in zip(tasks, workers.map(_answer, tasks), strict=True):
                sums = sums or {k: np.zeros((n_rows, *one.shape[1:])) for k, one in found.items()}
                for name, answer in found.items():
                    sums[name][rows] += answer
                n_splits[rows] += 1
                advance(len(rows))
        # As for the predictions, a row's answer is the mean over the splits that held it out.
        if (n_splits != 1).any():
            for one in sums.values():
                np.divide(one.T, np.where(n_splits > 0, n_splits, np.nan), out=one.T)
        return sums


def _answer(
    breakdown: Breakdown, everything: Block, rows: Array, column: int, n_checked: int
) -> dict[str, Array]:
    block = everything if len(rows) == len(everything.rows) else everything.take(rows)
    with breakdown.method.predictor.running():
        return breakdown.answer(block, column, n_checked)


class Split(NamedTuple):
    """Some rows' `fields` of a `Result`, and the splitter that gave them."""

    splitter: Splitter
    fields: dict[str, Any]


def split(answers: Answers, n_rows: int | None = None) -> Split | None:
    """Give the Shapley values of a sweep's rows, if they are wanted. The whole job has `n_rows`."""
    sweeper, held_out = answers.sweeper, answers.held_out
    wanted = sweeper.options.shapley
    if not wanted or (wanted == "auto" and overlap(sweeper.grids)):
        return None
    n_rows = n_rows or held_out.table.n_rows * held_out.n_repeats
    try:
        splitter = Splitter.exact(sweeper, held_out)
        fixed, for_each_row = _AFFORDABLE
        if wanted == "auto" and n_rows * (splitter.methods[0].seconds_a_row - for_each_row) > fixed:
            return None
        return splitter.split(answers)
    except Unsupported:
        if wanted == "auto":
            return None
    check_sampled_cost(len(sweeper.grids), n_rows)
    splitter = Splitter.sampled(sweeper, held_out)
    return splitter.split(answers)


def overlap(grids: Sequence[Grid]) -> bool:
    columns = [j for grid in grids for j in grid.feature.columns]
    return len(set(columns)) < len(columns)


def check_job(model: Any, options: Options, grids: list[Grid], table: Table, n_rows: int) -> None:
    """Refuse Shapley values that could not add up or finish. The model need not be fitted."""
    players_of(grids, table)
    if first_engine(model, options.engine, {}) not in ("trees", "linear"):
        check_sampled_cost(len(grids), n_rows)


def check_sampled_cost(n_features: int, n_rows: int) -> None:
    n_predictions = n_rows * N_PATHS * (n_features + 1)
    if n_predictions > MOST_PREDICTIONS:
        raise ValueError(
            f"This model's Shapley values are sampled, and would send {n_predictions:,.0f} rows to its "
            f"predict; the limit is {MOST_PREDICTIONS:,}. Explain fewer rows, group columns with "
            f"{option('feature_groups')}, or use a tree model."
        )
