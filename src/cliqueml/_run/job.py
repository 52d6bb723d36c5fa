"""One whole job: grids, engines, the sweep, and the notes on its result."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cliqueml._data.features import resolve_features
from cliqueml._data.inputs import match_reference
from cliqueml._data.table import Table
from cliqueml._data.target import Task
from cliqueml._engines import choose
from cliqueml._engines.base import Engine
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.trees.ensemble import MismatchError, UnwalkableError
from cliqueml._messages import listing
from cliqueml._method.grids import Grid, build_grids
from cliqueml._method.losses import Loss, resolve_loss
from cliqueml._run import limits, notes
from cliqueml._run.crossfit import FitPlan
from cliqueml._run.members import Panel
from cliqueml._run.options import Resources, SweepOptions
from cliqueml._run.problem import Problem
from cliqueml._run.score import model_score
from cliqueml._run.sweep import build_engines, local_threads, sweep
from cliqueml._run.tally import Tally
from cliqueml._run.workers import Threads
from cliqueml._typing import Array

_RECHECKED_ROWS = 75
#: Cells from which sorting the columns is worth several threads.
_LARGE_TABLE = 1_000_000


@dataclass(frozen=True)
class Method:
    """The grids and the loss, and the rows that the grids come from."""

    grids: list[Grid]
    loss: Loss
    reference: Table


@dataclass(frozen=True)
class Outcome:
    tally: Tally
    engine: str
    columns: dict[Any, list[Any]]
    settings: dict[str, Any]
    notes: tuple[str, ...]


def _plan_method(
    problem: Problem,
    table: Table,
    options: SweepOptions,
    task: Task,
    has_probabilities: bool,
    n_threads: int,
    *,
    repeats: int = 1,
    reference: Any = None,
) -> Method:
    """Check the sweep's options against the data. This needs no fitted model."""
    loss = resolve_loss(options.loss, task, has_probabilities)
    order = (problem.table if problem.table.named else table).names
    features = resolve_features(options.features, table, order)
    n_picks = options.n_grid if options.grid_name == "permutation" else 0
    limits.check_result_size(table.n_rows, len(features), repeats, n_picks)
    if reference is None and table.n_rows == 1 and isinstance(options.grid, str):
        raise ValueError(
            "X has one row, so each grid would hold only that row's own value. "
            "Pass reference=, such as the training rows."
        )
    source = table if reference is None else match_reference(reference, table, problem.table)
    n_parts = (
        n_threads
        if source.n_rows * len(features) >= _LARGE_TABLE and isinstance(options.grid, str)
        else 1
    )
    step = -(-len(features) // n_parts)
    tasks = [
        (copy.copy(source), features[k : k + step], options.grid, options.n_grid)
        for k in range(0, len(features), step)
    ]
    grids = [
        grid for part in Threads(len(tasks), limit=False).map(build_grids, tasks) for grid in part
    ]
    if source is not table:
        _check_kinds(table, grids)
    return Method(grids, loss, source)


def plan_before_fit(plan: FitPlan, options: SweepOptions, n_threads: int) -> Method:
    problem, repeats = plan.problem, len(plan.splits)
    has_probabilities = hasattr(plan.inner, "predict_proba")
    method = _plan_method(
        problem,
        problem.table,
        options,
        plan.target.task,
        has_probabilities,
        n_threads,
        repeats=repeats,
    )
    method.loss.try_out(plan.target.truth(slice(100)))
    if options.engine == "trees" and (reason := choose.obstacle(plan.inner)):
        raise choose.refusal(reason)
    if options.grid_name == "all" and (options.engine == "predict" or choose.obstacle(plan.inner)):
        limits.check_exact_cost(problem.table.n_rows * repeats, method.grids)
    return method


def plan_for(
    panel: Panel, problem: Problem, options: SweepOptions, n_threads: int, reference: Any = None
) -> Method:
    predictor = panel.members[0].predictor
    return _plan_method(
        problem,
        panel.table,
        options,
        predictor.task,
        predictor.has_probabilities,
        n_threads,
        repeats=panel.settings["repeats"],
        reference=reference,
    )


def _check_kinds(table: Table, grids: list[Grid]) -> None:
    odd = []
    for grid in grids:
        for j, keys in zip(grid.feature.columns, grid.keys, strict=True):
            if not (table.holds_plain_numbers(j) and keys.kind == "number"):
                own = table.column(j)
                if own.kind != keys.kind and not (own.missing.all() or keys.missing.all()):
                    odd.append(table.names[j])
    if odd:
        raise ValueError(
            f"reference and X hold different kinds of values in {listing(odd)}. "
            "Give both the same dtypes."
        )


def describe(
    panel: Panel,
    method: Method,
    options: SweepOptions,
    resources: Resources,
    reason: UnwalkableError | None,
) -> dict[str, Any]:
    predictor = panel.members[0].predictor
    return {
        **panel.settings,
        "task": predictor.task,
        "classes": None if predictor.classes is None else predictor.classes.tolist(),
        "labelled": panel.target is not None,
        "loss": method.loss.name,
        "grid": options.grid_name,
        "n_grid": options.n_grid,
        "reference_rows": method.reference.n_rows,
        "random_state": resources.seed,
        "fallback": None if reason is None else str(reason),
    }


def engine_name(engine: Engine) -> str:
    return "predict" if isinstance(engine, PredictEngine) else "trees"


def mismatch_note(reason: UnwalkableError | None) -> str | None:
    if not isinstance(reason, MismatchError):
        return None
    return f"The slower predict engine ran, because {reason}. The values are still right."


def run(
    panel: Panel, method: Method, weights: Array | None, options: SweepOptions, resources: Resources
) -> Outcome:
    threads = local_threads(panel, options, resources)
    engines, reason = build_engines(panel, method.grids, method.loss, options, threads)
    tally = sweep(panel, engines, options, resources)
    return conclude(
        panel, method, tally, engine_name(engines[0]), reason, weights, options, resources
    )


def conclude(
    panel: Panel,
    method: Method,
    tally: Tally,
    engine: str,
    reason: UnwalkableError | None,
    weights: Array | None,
    options: SweepOptions,
    resources: Resources,
) -> Outcome:
    """Add the score and the notes to a finished sweep."""
    scored = np.flatnonzero(tally.fold >= 0)
    score = model_score(panel.target, tally.fit, weights, method.loss.uses_labels)
    size = np.abs(tally.values[scored[:: max(1, len(scored) // 500)]]).mean(axis=0)
    shrinkage = partial(_midpoint_ratio, panel, method, tally, options, resources)
    has_ends = options.grid_name in ("quantile", "interpolated")
    found = (
        mismatch_note(reason),
        panel.members[0].predictor.caution or notes.guessed_classes(panel),
        notes.unscored_rows(tally.fold),
        notes.absent_classes(panel.members, panel.target),
        notes.few_trees(panel.members),
        notes.no_skill(score, len(scored)),
        notes.duplicate_rows(panel),
        notes.collinear_features(method.reference, method.grids, size),
        notes.extreme_grid_values(method.grids, size, shrinkage) if has_ends else None,
    )
    return Outcome(
        tally,
        engine,
        {g.feature.name: [panel.table.names[j] for j in g.feature.columns] for g in method.grids},
        describe(panel, method, options, resources, reason) | {"score": score},
        tuple(note for note in found if note),
    )


def _midpoint_ratio(
    panel: Panel,
    method: Method,
    tally: Tally,
    options: SweepOptions,
    resources: Resources,
    chosen: list[int],
) -> Array:
    """Explain a few rows again on the midpoint grid, and compare the features' sizes."""
    features = [method.grids[f].feature for f in chosen]
    grids = build_grids(method.reference, features, "midpoint", options.n_grid)
    first = [member for member in panel.members if member.repeat == 0]
    first = first[: -(-_RECHECKED_ROWS // len(first[0].rows))]
    few = replace(
        panel,
        members=[replace(m, rows=m.rows[:: max(1, len(m.rows) // _RECHECKED_ROWS)]) for m in first],
    )
    quiet = replace(resources, client=None, progress=False)
    engines, _ = build_engines(few, grids, method.loss, options, local_threads(few, options, quiet))
    again = sweep(few, engines, options, quiet)
    rows = again.fold >= 0
    before = np.abs(tally.values[rows][:, chosen]).sum(axis=0)
    return np.asarray(np.abs(again.values[rows]).sum(axis=0) / np.where(before > 0, before, np.nan))
