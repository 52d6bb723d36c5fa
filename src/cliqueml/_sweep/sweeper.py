"""The `Sweeper` answers one question for any rows, with the fastest engine that can."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.independence import check_independent
from cliqueml._engines.prepared import Prepared
from cliqueml._engines.registry import ENGINES, first_engine
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement
from cliqueml._messages import Mismatch, OtherKind, TooSmall, Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._question.losses import LOSSES
from cliqueml._question.options import Options
from cliqueml._question.question import Question
from cliqueml._sweep import limits
from cliqueml._sweep.reference import Reference
from cliqueml._sweep.tasks import run_tasks
from cliqueml._typing import Array
from cliqueml._workers import Workers, choose_workers
from cliqueml._workers.threads import Threads

Found = TypeVar("Found")
_CARRIER_ROWS = 24
_PROBED_FOLDS = 5
_SAMPLED_ROWS = 500


@dataclass(frozen=True)
class Sweeper:
    """A question and its grids. Once it is `ready`, it has each fold's model `prepared` on one `engine`.

    `failed` says why the engines before that one cannot run the model.
    """

    options: Options
    question: Question
    replacement: Replacement
    reference: Reference
    #: The grids of the sets of tied columns, if there are any.
    sets: Replacement | None = None
    #: The size of the whole job, if its rows come in several sweeps. Infinite means "always compile".
    n_rows: float | None = None
    engine: str = ""
    prepared: Sequence[Prepared] = ()
    failed: dict[str, Unsupported] = field(default_factory=dict)

    @property
    def grids(self) -> list[Grid]:
        return self.replacement.grids

    @property
    def calls_model(self) -> bool:
        """Whether every output is the model's own, so that there is nothing to check."""
        return ENGINES[self.engine].calls_model

    @property
    def fallback(self) -> Unsupported | None:
        """Why no faster engine ran, in the words of the one that came nearest."""
        near = [reason for reason in self.failed.values() if not isinstance(reason, OtherKind)]
        near.sort(key=lambda reason: not isinstance(reason, Mismatch | TooSmall))
        return next(iter(near or (self.failed.values() if self.calls_model else [])), None)

    def quiet(self) -> "Sweeper":
        """Give the same sweeper for a small side job: on this machine, and with no progress bar."""
        return replace(self, options=replace(self.options, client=None, progress=False))

    def with_grids(self, replacement: Replacement) -> "Sweeper":
        return replace(self, replacement=replacement, sets=None, prepared=())

    def for_sets(self) -> "Sweeper | None":
        """Give the sweeper whose features are the sets of tied columns."""
        if self.sets is None:
            return None
        return replace(self.with_grids(self.sets), options=replace(self.options, pairs=None))

    def threads(self, predictor: Predictor) -> Threads:
        if self.options.n_jobs is None and not predictor.threads_by_default:
            return Threads(1, limit=False)
        affordable = self.options.max_memory // self.options.task_bytes
        return Threads(max(1, min(self.options.n_threads, affordable)))

    def workers(self, predictor: Predictor) -> Workers:
        return choose_workers(self.options.client, self.threads(predictor))

    def block(self, held_out: HeldOut) -> Block:
        """Give all the rows as an engine takes them, with what the grids draw for each."""
        table = held_out.table
        rows = np.arange(table.n_rows)
        positions = rows if held_out.positions is None else held_out.positions
        draws = self.replacement.draw(table, positions, self.reference.holds(table))
        return Block(table, rows, held_out.target, draws, held_out.offset)

    def attempt(self, held_out: HeldOut, work: Callable[["Sweeper"], Found]) -> Found:
        """Give `work` a ready sweeper. Whenever an engine gives up, the next one starts over."""
        sweeper = self
        while True:
            failed = dict(sweeper.failed)
            engine = sweeper.engine
            try:
                if not sweeper.prepared:
                    engine = first_engine(held_out.predictor.model, self.options.engine, failed)
                    prepared = self._prepare(engine, held_out)
                    sweeper = replace(self, engine=engine, prepared=prepared, failed=failed)
                return work(sweeper)
            except Unsupported as reason:
                sweeper = replace(self, prepared=(), failed=failed | {engine: reason})

    def ready(self, held_out: HeldOut) -> "Sweeper":
        return self.attempt(held_out, lambda sweeper: sweeper)

    def sweep(
        self,
        held_out: HeldOut,
        wanted: Sequence[str] = ("values", "effects"),
        *,
        weights: Array | None = None,
        checked: str | None = None,
        workers: Workers | None = None,
    ) -> "Answers":
        """Evaluate these rows at every grid value. `wanted` names the reducers.

        The rows' `weights` ask for what-ifs, which take a grid that all rows share. The engine named in
        `checked` has passed the run-time check on rows like these, and so is spared it.
        """
        if held_out.target is not None:
            self.question.loss.check_target(held_out.target.values)

        def work(sweeper: Sweeper) -> Answers:
            return sweeper.sweep_once(held_out, wanted, weights, sweeper.engine != checked, workers)

        return self.attempt(held_out, work)

    def sweep_once(
        self,
        held_out: HeldOut,
        wanted: Sequence[str] = ("values", "effects"),
        weights: Array | None = None,
        check: bool = True,
        workers: Workers | None = None,
    ) -> "Answers":
        """Sweep with the prepared engine. Raise `Unsupported` if it gives up, or fails the check."""
        block = replace(self.block(held_out), is_checked=check and not self.calls_model)
        workers = workers or self.workers(held_out.predictor)
        found = run_tasks(
            held_out.folds, self.prepared, block, wanted, weights, workers, self.options.progress
        )
        return Answers(self, held_out, block, **found)

    def _prepare(self, name: str, held_out: HeldOut) -> list[Prepared]:
        """Build one engine for every fold's model."""
        folds = held_out.folds
        n_held_out = sum(len(fold.test_rows) for fold in folds)
        limits.check_exact_cost(name, self.options, n_held_out, self.grids)
        n_rows = self._job_rows(name, n_held_out)
        setups = [self.setup(held_out, fold, n_rows) for fold in folds]
        threads = self.threads(held_out.predictor)
        run = (threads if len(folds) > 1 else Threads(1)).map
        engines = list(run(ENGINES[name].build, zip(setups)))
        found = [
            Prepared(fold.predictor, self.replacement, self.question, fold.shift, engine)
            for fold, engine in zip(folds, engines, strict=True)
        ]
        if self.question.has_raw:
            raw = [
                replace(one, scale="margin", with_labels=False, exact_zeros=False) for one in setups
            ]
            found = list(map(_with_link, found, run(ENGINES[name].build, zip(raw))))
        if ENGINES[name].calls_model and not held_out.predictor.is_probed:
            pairs = zip(setups[:_PROBED_FOLDS], folds, strict=False)
            tasks = [(setup, held_out.table, fold.test_rows) for setup, fold in pairs]
            list(Threads(1, threads.limit).map(check_independent, tasks))
            held_out.predictor.is_probed = True
        return found

    def _job_rows(self, engine: str, n_held_out: int) -> float:
        """Give the size of the job in rows, from which an engine decides whether to compile."""
        if self.options.engine != "auto":
            return math.inf
        n_rows = self.n_rows or n_held_out
        if engine != "trees" or self.replacement.per_row:
            return n_rows
        return n_rows + limits.pairs_as_rows(self.options, self.grids, n_held_out)

    def setup(self, held_out: HeldOut, fold: Fold, n_rows: float) -> Setup:
        carriers = fold.test_rows[evenly_spaced(len(fold.test_rows), _CARRIER_ROWS)]
        return Setup(
            predictor=fold.predictor,
            where=fold.where,
            carriers=held_out.table.take(carriers),
            replacement=self.replacement,
            scale=self.question.scale,
            with_labels=self.question.loss.uses_labels,
            task_bytes=self.options.task_bytes,
            exact_zeros=not self.question.loss.is_squared,
            n_rows=n_rows,
            n_models=len(held_out.folds),
        )


def _with_link(prepared: Prepared, engine: Engine) -> Prepared:
    """Add the engine of the raw scores. Their loss is not used, and an offset moves them all alike."""
    question = replace(prepared.question, scale="margin", loss=LOSSES["squared_error"])
    return replace(
        prepared, on_link=replace(prepared, question=question, shift=None, engine=engine)
    )


@dataclass(frozen=True)
class Answers:
    """What a `sweeper`, with the engine that ran, found for some rows.

    Each array has a line for each row. Rows that no split held out are NaN there, and -1 in `fold`.
    An answer that was not asked for is None.
    """

    sweeper: Sweeper
    held_out: HeldOut
    block: Block
    fold: Array
    prediction: Array
    baseline_loss: Array
    squared_error: Array
    correct: Array
    reduced: dict[str, Array]
    #: The standard error of the values over the repeats.
    stderr: Array | None = None
    link_prediction: Array | None = None
    #: Of a sweep with weights: each row's what-ifs, and the rows' weighted sum of curves.
    changes: Array | None = None
    curves: Array | None = None

    @property
    def values(self) -> Array:
        return self.reduced["values"]

    @property
    def effects(self) -> Array:
        return self.reduced["effects"]

    @cached_property
    def scored(self) -> Array:
        """The rows that some split held out."""
        return np.flatnonzero(self.fold >= 0)

    @cached_property
    def sizes(self) -> Array:
        """Each feature's mean absolute value, on a sample of the rows."""
        sample = self.values[self.scored[:: max(1, len(self.scored) // _SAMPLED_ROWS)]]
        return np.asarray(np.abs(sample).mean(axis=0))
