"""Describe a finished sweep: its settings, the model's score, and any notes."""

from dataclasses import replace
from functools import partial

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._method.replacements import build_replacement, grid_kind
from cliqueml._method.tasks import Errors
from cliqueml._run import notes
from cliqueml._run.plan import Plan
from cliqueml._run.sweep import SweepResult, sweep
from cliqueml._typing import Array, Score, SweepSettings

_RECHECKED_ROWS = 75


def describe(plan: Plan, fallback: Unsupported | None) -> SweepSettings:
    predictor = plan.held_out.predictor
    return {
        **plan.held_out.settings,
        "task": predictor.task.name,
        "classes": None if predictor.classes is None else predictor.classes.tolist(),
        "labelled": plan.held_out.target is not None,
        "loss": plan.loss.name,
        "grid": plan.options.grid_name,
        "n_grid": plan.options.n_grid,
        "reference_rows": plan.reference.n_rows,
        "random_state": plan.resources.seed,
        "fallback": None if fallback is None else str(fallback),
    }


def model_score(plan: Plan, result: SweepResult, weights: Array | None) -> Score | None:
    target = plan.held_out.target
    rows = np.flatnonzero(result.fold >= 0)
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    if target is None or not weights.any():
        return None
    errors = Errors(
        squared=float(np.average(result.answers["squared_error"][rows], weights=weights)),
        accuracy=float(np.average(result.answers["correct"][rows], weights=weights)),
        as_labels=plan.loss.uses_labels,
    )
    return target.task.score(target.take(rows), weights, errors)


def collect_notes(plan: Plan, result: SweepResult, score: Score | None) -> tuple[str, ...]:
    held_out = plan.held_out
    values = result.answers["values"]
    scored = np.flatnonzero(result.fold >= 0)
    size = np.abs(values[scored[:: max(1, len(scored) // 500)]]).mean(axis=0)
    found = [
        notes.engine_mismatch(result.engine, result.fallback),
        held_out.predictor.caution or notes.guessed_classes(held_out),
        notes.unscored_rows(result.fold),
        notes.absent_classes(held_out.folds, held_out.target),
        notes.few_trees(held_out.folds),
        notes.no_skill(score, held_out.predictor.task, len(scored)),
        notes.duplicate_rows(held_out),
        notes.collinear_features(plan.reference, plan.grids, size),
    ]
    if grid_kind(plan.options.grid).has_extremes:
        shrinkage = partial(_midpoint_ratio, plan, values)
        found.append(notes.extreme_grid_values(plan.grids, size, shrinkage))
    return tuple(note for note in found if note)


def _midpoint_ratio(plan: Plan, values: Array, chosen: list[int]) -> Array:
    """Explain a few rows again on the midpoint grid, and compare the features' sizes."""
    features = [plan.grids[f].feature for f in chosen]
    folds = [fold for fold in plan.held_out.folds if fold.repeat == 0]
    few = [
        replace(fold, test_rows=fold.test_rows[:: max(1, len(fold.test_rows) // _RECHECKED_ROWS)])
        for fold in folds[: -(-_RECHECKED_ROWS // len(folds[0].test_rows))]
    ]
    small = replace(
        plan,
        held_out=replace(plan.held_out, folds=few),
        replacement=build_replacement(plan.reference, features, "midpoint", plan.options.n_grid, 0),
        resources=replace(plan.resources, client=None, progress=False),
    )
    again = sweep(small)
    rows = again.fold >= 0
    before = np.abs(values[rows][:, chosen]).sum(axis=0)
    after = np.abs(again.answers["values"][rows]).sum(axis=0)
    return np.asarray(after / np.where(before > 0, before, np.nan))
