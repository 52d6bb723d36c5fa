"""The one pipeline: a `Plan` and rows go in, and a `SweepResult` comes out, wherever tasks run."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._engines.base import Block, Engine, Setup
from cliqueml._engines.check import Sample, check_answers
from cliqueml._engines.independence import check_independent
from cliqueml._engines.prepared import Prepared, explain_rows
from cliqueml._engines.registry import ENGINES, first_engine
from cliqueml._messages import Unsupported
from cliqueml._method.losses import LOSSES
from cliqueml._method.reducers import REDUCERS
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._run import limits
from cliqueml._run.averages import RowMeans
from cliqueml._run.plan import Plan
from cliqueml._typing import Array
from cliqueml._workers import Workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

_CARRIER_ROWS = 24
_PROBED_FOLDS = 5
_BY_REPEAT = ("changes", *(name for name, reducer in REDUCERS.items() if reducer.by_repeat))


@dataclass(frozen=True)
class SweepResult:
    """`answers` has a ``(rows, ...)`` array for each reducer, "prediction" and `FIT_MEASURES`.

    Rows that no split held out are NaN there, and -1 in `fold`. `stderr` is that of "values".
    A sweep with weights also has each row's "changes", and their weighted sum of "curves".
    `prepared` has the model of each fold, with the engine that ran.
    """

    held_out: HeldOut
    prepared: list[Prepared]
    answers: dict[str, Array]
    fold: Array
    stderr: Array | None
    engine: str
    fallback: Unsupported | None


def prepare(
    plan: Plan, held_out: HeldOut, failed: dict[str, Unsupported] | None = None
) -> list[Prepared]:
    """Give every fold the first engine that can run them all, and has not `failed`."""
    folds = held_out.folds
    n_held_out = sum(len(fold.test_rows) for fold in folds)
    n_rows = _job_rows(plan, held_out, n_held_out)
    setups = [(_setup(plan, held_out, fold, n_rows),) for fold in folds]
    on_margins = [
        (replace(setup, scale="margin", with_labels=False, exact_zeros=False),)
        for (setup,) in setups
        if plan.followed.has_raw
    ]
    threads = plan.threads(held_out.predictor) if len(folds) > 1 else Threads(1)
    failed = dict(failed or {})
    while True:
        name = first_engine(held_out.predictor.model, plan.options.engine, failed)
        limits.check_exact_cost(name, plan.options, n_held_out, plan.grids)
        try:
            engines = list(threads.map(ENGINES[name].build, setups))
            on_link = list(threads.map(ENGINES[name].build, on_margins))
        except Unsupported as reason:
            failed[name] = reason
            continue
        if ENGINES[name].calls_model and not held_out.predictor.is_probed:
            _probe(plan, held_out, [setup for (setup,) in setups[:_PROBED_FOLDS]])
        method = (plan.replacement, plan.loss, plan.followed)
        found = [
            Prepared(fold.predictor, *method, fold.shift, engine, name, failed)
            for fold, engine in zip(folds, engines, strict=True)
        ]
        return list(map(_with_link, found, on_link)) or found


def _job_rows(plan: Plan, held_out: HeldOut, n_held_out: int) -> float:
    """Give the size of the job in rows, from which an engine decides whether to compile."""
    if plan.options.engine != "auto":
        return math.inf
    n_rows = plan.n_rows or n_held_out
    if first_engine(held_out.predictor.model, "auto", {}) != "trees" or plan.replacement.per_row:
        return n_rows
    return n_rows + limits.pairs_as_rows(plan.options, plan.grids, n_held_out)


def _with_link(prepared: Prepared, engine: Engine) -> Prepared:
    """An offset adds the same to all of a row's raw scores, and their loss is not used."""
    followed = replace(prepared.followed, scale="margin")
    loss = LOSSES["squared_error"]
    on_link = replace(prepared, loss=loss, followed=followed, shift=None, engine=engine)
    return replace(prepared, on_link=on_link)


def _probe(plan: Plan, held_out: HeldOut, setups: list[Setup]) -> None:
    """Probe the first folds' models, on this thread."""
    pairs = zip(setups, held_out.folds, strict=False)
    tasks = [(setup, held_out.table, fold.test_rows) for setup, fold in pairs]
    list(Threads(1, plan.threads(held_out.predictor).limit).map(check_independent, tasks))
    held_out.predictor.is_probed = True


def _setup(plan: Plan, held_out: HeldOut, fold: Fold, n_rows: float) -> Setup:
    carriers = fold.test_rows[evenly_spaced(len(fold.test_rows), _CARRIER_ROWS)]
    return Setup(
        predictor=fold.predictor,
        where=fold.where,
        carriers=held_out.table.take(carriers),
        replacement=plan.replacement,
        scale=plan.followed.scale,
        with_labels=plan.loss.uses_labels,
        task_bytes=plan.options.task_bytes,
        exact_zeros=not plan.loss.is_squared,
        n_rows=n_rows,
        n_models=len(held_out.folds),
    )


def sweep(
    plan: Plan,
    held_out: HeldOut,
    prepared: list[Prepared] | None = None,
    workers: Workers | None = None,
    check: bool = True,
    weights: Array | None = None,
) -> SweepResult:
    """Run the plan on these rows. If an engine gives up part-way, the next one starts over.

    The `check` may be left out only for engines that have passed it on rows like these. The rows'
    `weights` ask for what-ifs, which take a grid that all rows share.
    """
    if held_out.target is not None:
        plan.loss.check_target(held_out.target.values)
    prepared = prepared or prepare(plan, held_out)
    workers = workers or plan.workers(held_out.predictor)
    while True:
        try:
            return sweep_once(plan, held_out, prepared, workers, check, weights)
        except Unsupported as reason:
            prepared = prepare(plan, held_out, prepared[0].failed_with(reason))
            check = True


def sweep_once(
    plan: Plan,
    held_out: HeldOut,
    prepared: list[Prepared],
    workers: Workers,
    check: bool,
    weights: Array | None = None,
) -> SweepResult:
    """Raise `Unsupported` if the engine gives up, or fails the check."""
    folds = held_out.folds
    n_rows = held_out.table.n_rows
    draws = plan.draws(held_out)
    everything = workers.share(
        Block(held_out.table, np.arange(n_rows), held_out.target, draws, held_out.offset, check)
    )
    shared = [workers.share(one) for one in prepared]
    tasks = _cut_tasks(held_out, prepared, workers.n)
    means: dict[str, RowMeans] = {}
    first_fold = np.full(n_rows, -1, dtype=np.int64)
    check &= not prepared[0].calls_model
    samples = [Sample(len(fold.test_rows)) for fold in folds] if check else []
    shares = None if weights is None or draws is not None else _shares(held_out, weights)
    summed: dict[str, Array] = {}
    with ExitStack() as stack:
        for fold in folds:
            stack.enter_context(fold.predictor.running())
        total = sum(len(rows) for _, rows in tasks)
        advance = stack.enter_context(
            progress_bar(plan.resources.progress, "Explaining", total, "row")
        )
        calls = (
            (shared[k], everything, rows, plan.answers, shares and shares[folds[k].repeat][rows])
            for k, rows in tasks
        )
        for (k, rows), answers in zip(tasks, workers.map(explain_rows, calls), strict=True):
            rarity = answers.pop("rarity")
            if "curves" in answers:
                summed["curves"] = summed.get("curves", 0) + answers.pop("curves")
            if samples:
                samples[k].offer(rows, rarity, answers)
            for name, answer in answers.items():
                means[name] = means.get(name) or RowMeans(n_rows, with_stderr=name == "values")
                means[name].add(rows, answer, folds[k].repeat if name in _BY_REPEAT else 0)
            first_fold[rows[first_fold[rows] < 0]] = folds[k].number
            advance(len(rows))
    if isinstance(workers, Threads) and len(samples) <= 1:  # A pool would only add its polling.
        workers = Threads(1, workers.limit)
    checks = ((shared[k], everything, sample) for k, sample in enumerate(samples))
    list(workers.map(check_answers, checks))
    answers = {name: mean.mean() for name, mean in means.items()} | summed
    stderr = means["values"].stderr() if "values" in means else None
    engine = (prepared[0].engine_name, prepared[0].fallback)
    return SweepResult(held_out, prepared, answers, first_fold, stderr, *engine)


def _shares(held_out: HeldOut, weights: Array) -> list[Array]:
    """Give each row's weight in one split of each repeat, so that it counts as in `RowMeans`."""
    n_splits = np.zeros((held_out.folds[-1].repeat + 1, len(weights)))
    for fold in held_out.folds:
        n_splits[fold.repeat, fold.test_rows] += 1
    return list(weights / np.maximum(n_splits * np.count_nonzero(n_splits, axis=0), 1))


def _cut_tasks(
    held_out: HeldOut, prepared: list[Prepared], n_workers: int
) -> list[tuple[int, Array]]:
    """Give each task's position among the folds, and its rows."""
    folds = held_out.folds
    rows_per_repeat = sum(len(fold.test_rows) for fold in folds) // (folds[-1].repeat + 1)
    tasks = []
    turns = []
    for k, fold in enumerate(folds):
        step = prepared[k].engine.rows_per_task(rows_per_repeat, n_workers)
        n_tasks = -(-len(fold.test_rows) // step)
        parts = np.array_split(fold.test_rows, n_tasks) if n_tasks > 1 else [fold.test_rows]
        tasks += [(k, rows) for rows in parts]
        turns += [(fold.repeat, turn) for turn in range(n_tasks)]
    if len(folds) == 1:
        return tasks
    # Take turns between folds, since a model may serve only one thread at a time. A row that
    # several folds hold out must be added up in a fixed order instead.
    held = [fold.test_rows + fold.repeat * held_out.table.n_rows for fold in folds]
    if np.bincount(np.concatenate(held)).max() > 1:
        return tasks
    return [tasks[k] for k in sorted(range(len(tasks)), key=turns.__getitem__)]
