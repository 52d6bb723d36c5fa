"""The one pipeline: a `Plan` goes in, and a `SweepResult` comes out, wherever the tasks run."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.check import Sample, check_answers
from cliqueml._engines.job import FoldJob, explain_rows
from cliqueml._engines.registry import ENGINES, first_engine, nearest_reason
from cliqueml._messages import Unsupported
from cliqueml._method.reducers import REDUCERS
from cliqueml._models.held_out import Fold
from cliqueml._run import limits
from cliqueml._run.averages import RowMeans
from cliqueml._run.plan import Plan
from cliqueml._typing import Array
from cliqueml._workers import Workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads


@dataclass(frozen=True)
class Engines:
    """The engine of each fold. `failed` says why those before `name` in the registry cannot run."""

    name: str
    per_fold: list[Engine]
    failed: dict[str, Unsupported]

    @property
    def fallback(self) -> Unsupported | None:
        return nearest_reason(self.name, self.failed)


@dataclass(frozen=True)
class SweepResult:
    """`answers` has a ``(rows, ...)`` array for each reducer, "prediction" and `FIT_MEASURES`.

    Rows that no split held out are NaN there, and -1 in `fold`. `stderr` is that of "values".
    """

    answers: dict[str, Array]
    fold: Array
    stderr: Array | None
    engine: str
    fallback: Unsupported | None
    engines: Engines | None = None


def choose_engines(plan: Plan, failed: dict[str, Unsupported]) -> Engines:
    """Give every fold the first engine that can run them all."""
    held_out = plan.held_out
    shared = (
        plan.replacement,
        plan.followed.scale,
        plan.loss.uses_labels,
        plan.options.task_bytes,
        not plan.loss.is_squared,
        sum(len(fold.test_rows) for fold in held_out.folds),
    )
    setups = []
    for fold in held_out.folds:
        carriers = held_out.table.take(fold.test_rows[evenly_spaced(len(fold.test_rows), 24)])
        setups.append((Setup(fold.predictor, fold.where, carriers, *shared),))
    threads = plan.threads() if len(setups) > 1 else Threads(1)
    failed = dict(failed)
    while True:
        name = first_engine(held_out.predictor.model, plan.options.engine, failed)
        n_rows = sum(len(fold.test_rows) for fold in held_out.folds)
        limits.check_exact_cost(name, plan.options, n_rows, plan.grids)
        try:
            return Engines(name, list(threads.map(ENGINES[name].build, setups)), failed)
        except Unsupported as reason:
            failed[name] = reason


def sweep(
    plan: Plan, engines: Engines | None = None, workers: Workers | None = None
) -> SweepResult:
    """Run the plan. If an engine gives up part-way, the next one starts over."""
    if plan.held_out.target is not None:
        plan.loss.check_target(plan.held_out.target.values)
    engines = engines or choose_engines(plan, {})
    while True:
        try:
            return _sweep_with(plan, engines, workers or plan.workers())
        except Unsupported as reason:
            engines = choose_engines(plan, engines.failed | {engines.name: reason})


def _sweep_with(plan: Plan, engines: Engines, workers: Workers) -> SweepResult:
    held_out = plan.held_out
    n_rows = held_out.table.n_rows
    draws = plan.draws()
    everything = workers.share(
        Block(held_out.table, np.arange(n_rows), held_out.target, draws, held_out.offset)
    )
    tasks = _cut_tasks(plan, engines, workers)
    means: dict[str, RowMeans] = {}
    first_fold = np.full(n_rows, -1, dtype=np.int64)
    samples: dict[int, tuple[FoldJob, Sample]] = {}
    repeat = 0
    with ExitStack() as stack:
        for fold in held_out.folds:
            stack.enter_context(fold.predictor.running())
        total = sum(len(rows) for _, _, rows in tasks)
        advance = stack.enter_context(
            progress_bar(plan.resources.progress, "Explaining", total, "row")
        )
        results = workers.map(explain_rows, ((job, everything, rows) for _, job, rows in tasks))
        for (fold, job, rows), answers in zip(tasks, results, strict=True):
            rarity = answers.pop("rarity")
            if not ENGINES[engines.name].calls_model:
                if id(fold) not in samples:
                    samples[id(fold)] = (job, Sample(len(fold.test_rows)))
                _, sample = samples[id(fold)]
                sample.offer(rows, rarity, answers)
            for name, answer in answers.items():
                means[name] = means.get(name) or RowMeans(n_rows, with_stderr=name == "values")
                if fold.repeat != repeat and name in REDUCERS and REDUCERS[name].by_repeat:
                    means[name].end_repeat()
                means[name].add(rows, answer)
            repeat = fold.repeat
            first_fold[rows[first_fold[rows] < 0]] = fold.number
            advance(len(rows))
    if isinstance(workers, Threads) and len(samples) == 1:  # A pool would only add its polling.
        workers = Threads(1, workers.limit)
    list(workers.map(check_answers, ((job, everything, s) for job, s in samples.values())))
    answers = {name: mean.mean() for name, mean in means.items()}
    stderr = means["values"].stderr() if "values" in means else None
    return SweepResult(answers, first_fold, stderr, engines.name, engines.fallback, engines)


def _cut_tasks(plan: Plan, engines: Engines, workers: Workers) -> list[tuple[Fold, FoldJob, Array]]:
    folds = plan.held_out.folds
    rows_per_repeat = sum(len(fold.test_rows) for fold in folds) // (folds[-1].repeat + 1)
    tasks = []
    turns = []
    for fold, engine in zip(folds, engines.per_fold, strict=True):
        job = workers.share(
            FoldJob(
                fold.predictor,
                engine,
                plan.replacement,
                plan.loss,
                plan.followed,
                plan.answers,
                fold.shift,
            )
        )
        n_tasks = -(-len(fold.test_rows) // engine.rows_per_task(rows_per_repeat, workers.n))
        tasks += [(fold, job, rows) for rows in np.array_split(fold.test_rows, n_tasks)]
        turns += [(fold.repeat, k) for k in range(n_tasks)]
    # Take turns between folds, since a model may serve only one thread at a time. A row that
    # several folds hold out must be added up in a fixed order instead.
    held = [fold.test_rows + fold.repeat * plan.held_out.table.n_rows for fold in folds]
    if np.bincount(np.concatenate(held)).max() > 1:
        return tasks
    return [tasks[k] for k in sorted(range(len(tasks)), key=turns.__getitem__)]
