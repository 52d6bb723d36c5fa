"""Cut a sweep into tasks, run them on threads or Dask workers, and add up their answers."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from cliqueml._engines.base import Block
from cliqueml._engines.check import Sample, check_answers
from cliqueml._engines.prepared import Prepared, explain_rows
from cliqueml._models.held_out import Fold
from cliqueml._question.reducers import FIT_MEASURES, REDUCERS
from cliqueml._sweep.averages import RowMeans
from cliqueml._typing import Array
from cliqueml._workers import Workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

_BY_REPEAT = ("changes", *(name for name, reducer in REDUCERS.items() if reducer.by_repeat))


def run_tasks(
    folds: list[Fold],
    prepared: Sequence[Prepared],
    block: Block,
    wanted: Sequence[str],
    weights: Array | None,
    workers: Workers,
    progress: bool | None,
) -> dict[str, Any]:
    """Give the arrays of `Answers`, by name. If the block `is_checked`, check a sample of them."""
    n_rows = len(block.rows)
    everything = workers.share(block)
    shared = [workers.share(one) for one in prepared]
    tasks = _cut_tasks(folds, prepared, n_rows, workers.n)
    means: dict[str, RowMeans] = {}
    first_fold = np.full(n_rows, -1, dtype=np.int64)
    samples = [Sample(len(fold.test_rows)) for fold in folds] if block.is_checked else []
    shares = None if weights is None or block.draws is not None else _shares(folds, weights)
    summed: dict[str, Array] = {}
    with ExitStack() as stack:
        for fold in folds:
            stack.enter_context(fold.predictor.running())
        total = sum(len(rows) for _, rows in tasks)
        advance = stack.enter_context(progress_bar(progress, "Explaining", total, "row"))
        calls = (
            (shared[k], everything, rows, wanted, shares and shares[folds[k].repeat][rows])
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
    if isinstance(workers, Threads) and len(samples) <= 1:  # A pool would only add its start-up.
        workers = Threads(1, workers.limit)
    checks = ((shared[k], everything, sample) for k, sample in enumerate(samples))
    list(workers.map(check_answers, checks))
    found = {name: mean.mean() for name, mean in means.items() if name != "scores"} | summed
    stderr = means["values"].stderr() if "values" in means else None
    reduced = {name: found.pop(name) for name in wanted}
    # Effects on raw scores come without the outputs, and so without a loss.
    unknown = dict.fromkeys(("prediction", *FIT_MEASURES), np.full(n_rows, np.nan))
    return unknown | found | {"fold": first_fold, "stderr": stderr, "reduced": reduced}


def _shares(folds: list[Fold], weights: Array) -> list[Array]:
    """Give each row's weight in one split of each repeat, so that it counts as in `RowMeans`."""
    n_splits = np.zeros((folds[-1].repeat + 1, len(weights)))
    for fold in folds:
        n_splits[fold.repeat, fold.test_rows] += 1
    return list(weights / np.maximum(n_splits * np.count_nonzero(n_splits, axis=0), 1))


def _cut_tasks(
    folds: list[Fold], prepared: Sequence[Prepared], n_rows: int, n_workers: int
) -> list[tuple[int, Array]]:
    """Give each task's position among the folds, and its rows."""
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
    held = [fold.test_rows + fold.repeat * n_rows for fold in folds]
    if np.bincount(np.concatenate(held)).max() > 1:
        return tasks
    return [tasks[k] for k in sorted(range(len(tasks)), key=turns.__getitem__)]
