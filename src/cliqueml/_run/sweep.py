"""The sweep: split each model's rows into tasks, run them, and add the answers up."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from cliqueml._data.table import Table
from cliqueml._data.target import Target
from cliqueml._engines import choose
from cliqueml._engines.base import Block, Engine, Question
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.trees.ensemble import UnwalkableError
from cliqueml._method.grids import Grid, draw_donors
from cliqueml._method.losses import Loss
from cliqueml._run import limits
from cliqueml._run.members import Member, Panel
from cliqueml._run.options import Resources, SweepOptions
from cliqueml._run.progress import progress_bar
from cliqueml._run.tally import Tally
from cliqueml._run.workers import Threads, choose_workers
from cliqueml._typing import Array


@dataclass(frozen=True)
class Rows:
    """What tasks take their blocks from."""

    table: Table
    target: Target | None
    donors: Array | None


def sweep_task(engine: Engine, data: Rows, rows: Array) -> tuple[Array, Array]:
    """Explain some rows with one model. Every kind of run is made of this task.

    Returns the values and, per row, the baseline loss, the squared error and whether the
    class was right.
    """
    truth = None if data.target is None else data.target.truth(rows)
    donors = None if data.donors is None else data.donors[rows]
    with engine.question.predictor.running():
        answer = engine(Block(data.table.take(rows), rows, truth, donors))
    fit = np.zeros((len(rows), 3))
    fit[:, 0] = answer.baseline_loss
    if truth is not None:
        fit[:, 1] = np.square(truth - answer.prediction).mean(axis=1)
        fit[:, 2] = truth.argmax(axis=1) == answer.prediction.argmax(axis=1)
    if not np.isfinite(answer.values).all():
        raise ValueError("The loss overflowed. Rescale the target, or check the model's outputs.")
    return answer.values, fit


def donors_for(rows: range, grids: list[Grid], n_grid: int, seed: int) -> Array | None:
    slots = grids[0].slot_of_row
    return None if slots is None else draw_donors(rows, len(slots), n_grid, seed)


def local_threads(panel: Panel, options: SweepOptions, resources: Resources) -> Threads:
    if resources.n_jobs is None and not panel.members[0].predictor.threads_by_default:
        return Threads(1, limit=False)
    return Threads(max(1, min(resources.n_threads, options.max_memory // options.task_bytes)))


@contextmanager
def running(members: list[Member]) -> Iterator[None]:
    with ExitStack() as stack:
        for member in members:
            stack.enter_context(member.predictor.running())
        yield


def build_engines(
    panel: Panel, grids: list[Grid], loss: Loss, options: SweepOptions, threads: Threads
) -> tuple[list[Engine], UnwalkableError | None]:
    """Give each model its engine, and the reason if the tree engine was tried in vain."""
    members, table = panel.members, panel.table
    questions = [Question(m.predictor, grids, loss, options.task_bytes, m.where) for m in members]
    reason = None
    if options.engine != "predict":
        n_picks = options.n_grid if options.grid_name == "permutation" else 0
        tasks = [(q, table, m.rows, n_picks) for q, m in zip(questions, members, strict=True)]
        builders = threads if len(tasks) > 1 else Threads(1)
        built = list(builders.map(choose.tree_engine, tasks))
        reason = next((one for one in built if isinstance(one, UnwalkableError)), None)
        if reason is None:
            return built, None
        if options.engine == "trees":
            raise choose.refusal(reason)
    if options.grid_name == "all":
        limits.check_exact_cost(sum(len(member.rows) for member in members), grids)
    return [PredictEngine(question, table) for question in questions], reason


def sweep(
    panel: Panel, engines: list[Engine], options: SweepOptions, resources: Resources
) -> Tally:
    members, table = panel.members, panel.table
    workers = choose_workers(resources.client, local_threads(panel, options, resources))
    grids = engines[0].question.grids
    donors = donors_for(range(table.n_rows), grids, options.n_grid, resources.seeds("donors", 1)[0])
    data = workers.share(Rows(table, panel.target, donors))
    n_rows = sum(len(member.rows) for member in members)
    jobs = []
    for member, engine in zip(members, engines, strict=True):
        n_tasks = -(
            -len(member.rows) // engine.rows_per_task(n_rows // (members[-1].repeat + 1), workers.n)
        )
        shared = workers.share(engine)
        jobs += [
            (member, k, shared, rows) for k, rows in enumerate(np.array_split(member.rows, n_tasks))
        ]
    # Take turns between folds, since a model may serve only one thread at a time. A row that
    # several folds hold out must be added up in a fixed order instead.
    if np.bincount(np.concatenate([m.rows + m.repeat * table.n_rows for m in members])).max() == 1:
        jobs.sort(key=lambda job: (job[0].repeat, job[1]))
    tally = Tally(table.n_rows, len(grids))
    with running(members), progress_bar(resources.progress, "Explaining", n_rows, "row") as advance:
        answers = workers.map(sweep_task, ((engine, data, rows) for _, _, engine, rows in jobs))
        for _, repeat in itertools.groupby(
            zip(jobs, answers, strict=True), lambda pair: pair[0][0].repeat
        ):
            tally.start_repeat()
            for (member, _, _, rows), (values, fit) in repeat:
                tally.add(rows, member.fold, values, fit)
                advance(len(rows))
    tally.finish()
    return tally
