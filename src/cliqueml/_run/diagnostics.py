"""Describe a finished sweep: its settings, the model's score, and any notes."""

from typing import Any

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._messages import Unsupported
from cliqueml._method.conditional.misfit import misfit_values
from cliqueml._method.replacements import Conditional
from cliqueml._method.skill import score_in_loss, score_with_offset
from cliqueml._method.tasks import Errors
from cliqueml._models.calling.detectors import isolates
from cliqueml._models.held_out import HeldOut
from cliqueml._note import Note
from cliqueml._run import data_notes, notes
from cliqueml._run.class_weights import weighted_classes
from cliqueml._run.plan import Plan
from cliqueml._run.sweep import SweepResult
from cliqueml._typing import Array, ConditionalFit

_ONE_SIDED = 1.64
#: The share of a mean value that casts doubt. A second model finds only some of the misfit.
_MISFIT = 0.1
_MISFIT_ROWS = 1000
#: On fewer rows, it cannot outdo a model that learnt from more. One that needed trees is in doubt.
_ENOUGH_ROWS = 300


def describe(plan: Plan, held_out: HeldOut, fallback: Unsupported | None) -> dict[str, Any]:
    predictor = held_out.predictor
    settings: dict[str, Any] = {
        **held_out.settings,
        "task": predictor.task.name,
        "classes": None if predictor.classes is None else predictor.classes.tolist(),
        "labelled": held_out.target is not None,
        "loss": plan.loss.name,
        "grid": plan.options.grid_name,
        "n_grid": plan.options.n_grid,
        "reference_rows": plan.reference.n_rows,
        "random_state": plan.resources.seed,
        "fallback": None if fallback is None else str(fallback),
    }
    if plan.loss.parameter is not None:
        settings["loss_parameter"] = np.asarray(plan.loss.parameter).tolist()
    if predictor.horizon is not None:
        settings["times"] = predictor.horizon.times.tolist()
    if shift := held_out.folds[0].shift:
        settings["offset"] = shift.link.name
    return settings


def assess(
    plan: Plan, result: SweepResult, weights: Array, by_class: dict[Any, float] | None
) -> tuple[dict[str, Any], tuple[Note, ...]]:
    """Give what the settings record of the model and the data, and the notes.

    The rows' `weights` include those `by_class`.
    """
    scored = np.flatnonzero(result.fold >= 0)
    weights = weights[scored]
    sample = result.answers["values"][scored[:: max(1, len(scored) // 500)]]
    size = np.abs(sample).mean(axis=0)
    found = _scores(plan, result, scored, weights)
    if by_class:
        found["class_weight"] = by_class
    if isinstance(plan.replacement, Conditional):
        doubtful = _doubtful(plan, plan.replacement, result, scored, weights)
        found["conditional"] = [
            ConditionalFit(
                feature=plan.grids[f].feature.name,
                predictability=max(0.0, one.predictability),
                reliable=f not in doubtful,
            )
            for f, one in enumerate(plan.replacement.fitted.distributions)
        ]
    if sets := data_notes.collinear_sets(plan.reference, plan.grids, size):
        names = result.held_out.table.names
        found["collinear_sets"] = [[names[j] for j in columns] for columns in sets]
    of_classes = weighted_classes(by_class, plan.options.class_weight) if by_class else None
    return found, tuple(filter(None, [of_classes, *_notes(plan, result, found, scored, size)]))


def _doubtful(
    plan: Plan, replacement: Conditional, result: SweepResult, rows: Array, weights: Array
) -> list[int]:
    """Give the features whose mean value may be a finding, and may come from misfit."""
    if result.held_out.target is None or np.count_nonzero(weights) < 2:
        return []
    values = result.answers["values"][rows]
    means = np.average(values, axis=0, weights=weights)
    errors = np.linalg.norm((values - means) * weights[:, None], axis=0) / weights.sum()
    findings = np.flatnonzero(means > _ONE_SIDED * errors).tolist()
    fitted = replacement.fitted
    found = []
    if len(rows) < min(_ENOUGH_ROWS, len(fitted.rows)):
        found = [f for f in findings if getattr(fitted.distributions[f], "trees", None)]
    if len(rows) < notes.FEWEST_ROWS or not findings:
        return found
    few = np.flatnonzero(weights)[evenly_spaced(int(np.count_nonzero(weights)), _MISFIT_ROWS)]
    table = result.held_out.table.take(rows[few])
    draws = np.asarray(plan.draws(result.held_out))[rows[few]]
    for f in findings:
        slots, _ = replacement.choose(f, draws)
        misfit = misfit_values(fitted.encoder, table, plan.grids[f], slots, values[few, f])
        if np.average(misfit, weights=weights[few]) > _MISFIT * means[f]:
            found.append(f)
    return found


def _scores(plan: Plan, result: SweepResult, rows: Array, weights: Array) -> dict[str, Any]:
    if result.held_out.target is None or not weights.any():
        return {"score": None}
    target = result.held_out.target.take(rows)
    loss = plan.loss
    errors = Errors(
        squared=float(np.average(result.answers["squared_error"][rows], weights=weights)),
        accuracy=float(np.average(result.answers["correct"][rows], weights=weights)),
        as_labels=loss.uses_labels or loss.uses_margins,
        prediction=result.answers["prediction"][rows] if target.horizon else None,
    )
    found: dict[str, Any] = {"score": target.task.score(target, weights, errors)}
    row_losses = result.answers["baseline_loss"][rows]
    shift = result.held_out.folds[0].shift
    if shift is not None and result.held_out.offset is not None:
        offset = result.held_out.offset[rows]
        found["loss_score"] = score_with_offset(loss, target, weights, row_losses, shift, offset)
    elif not (loss.is_squared or (loss.name == "zero_one" and target.task.has_classes)):
        n_outputs = result.held_out.predictor.n_outputs
        found["loss_score"] = score_in_loss(loss, target, weights, row_losses, n_outputs)
    return found


def _notes(
    plan: Plan, result: SweepResult, assessment: dict[str, Any], scored: Array, size: Array
) -> list[Note | None]:
    """`size` is each feature's mean absolute value."""
    held_out = result.held_out
    score = assessment.get("loss_score", assessment["score"])
    guess = held_out.predictor.task.constant_guess
    if "loss_score" in assessment and not held_out.predictor.horizon:
        guess = f"the best constant for the {plan.loss.title}"
    squared_errors = result.answers["squared_error"][scored]
    leader = plan.grids[size.argmax()].feature.columns[0]
    memorises = not isolates(held_out.predictor)  # Its splits are random, and follow no target.
    found = [
        notes.engine_mismatch(result.engine, result.fallback),
        held_out.predictor.caution or notes.guessed_classes(held_out, leader),
        notes.guessed_outputs(held_out),
        notes.folds_by_time(held_out),
        notes.unscored_rows(result.fold),
        notes.absent_classes(held_out),
        notes.few_trees(held_out.folds),
        notes.no_skill(held_out, score, guess, len(scored)),
        notes.coarse_outputs(held_out, squared_errors, result.answers.get("prediction")),
        notes.certain_chances(plan.followed, result.answers.get("prediction")),
        notes.softmax_scores(plan.followed),
        data_notes.training_rows(held_out.table, plan.reference) if memorises else None,
        data_notes.outside_reference(held_out.table, plan.reference),
        data_notes.beyond_training(result, plan.grids, size),
        data_notes.leaked_target(held_out, plan.grids, size, score),
    ]
    if "conditional" in assessment:
        found.append(notes.determined_features(assessment["conditional"]))
        found.append(notes.poor_conditional_models(assessment["conditional"]))
    else:
        found.append(data_notes.collinear_features(assessment.get("collinear_sets", [])))
    return found
