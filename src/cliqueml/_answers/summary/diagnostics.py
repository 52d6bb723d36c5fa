"""Describe a finished sweep: how it was made, the model's score, and what the data show."""

from typing import Any

import numpy as np

from cliqueml._answers.notes.notes import FEWEST_ROWS
from cliqueml._answers.summary.skill import score_in_loss, score_with_offset
from cliqueml._data.table import evenly_spaced
from cliqueml._grids.conditional.misfit import misfit_values
from cliqueml._grids.replacements import Conditional
from cliqueml._models.held_out import HeldOut
from cliqueml._question.tasks import Errors
from cliqueml._sweep.sweeper import Answers, Sweeper
from cliqueml._typing import Array, ConditionalFit

_ONE_SIDED = 1.64
#: The share of a mean value that casts doubt. A second model finds only some of the misfit.
_MISFIT = 0.1
_MISFIT_ROWS = 1000
#: On fewer rows, it cannot outdo a model that learnt from more. One that needed trees is in doubt.
_ENOUGH_ROWS = 300


def describe(sweeper: Sweeper, held_out: HeldOut) -> dict[str, Any]:
    """Give the fields of `Run` that are known before the sweep."""
    predictor = held_out.predictor
    found: dict[str, Any] = {
        **held_out.fitting,
        "task": predictor.task.name,
        "classes": None if predictor.classes is None else predictor.classes.tolist(),
        "labelled": held_out.target is not None,
        "loss": sweeper.question.loss.name,
        "grid": sweeper.options.grid_name,
        "n_grid": sweeper.options.n_grid,
        "reference_rows": sweeper.reference.n_rows,
        "random_state": sweeper.options.random_state,
        "fallback": None if sweeper.fallback is None else str(sweeper.fallback),
    }
    if sweeper.question.loss.parameter is not None:
        found["loss_parameter"] = np.asarray(sweeper.question.loss.parameter).tolist()
    if predictor.horizon is not None:
        found["times"] = predictor.horizon.times.tolist()
    if shift := held_out.folds[0].shift:
        found["offset"] = shift.link.name
    return found


def assess(answers: Answers, weights: Array, by_class: dict[Any, float] | None) -> dict[str, Any]:
    """Give the fields of `Run` on the model and the data. The rows' `weights` include those `by_class`."""
    sweeper = answers.sweeper
    found = _scores(answers, answers.scored, weights[answers.scored])
    if by_class:
        found["class_weight"] = by_class
    if isinstance(sweeper.replacement, Conditional):
        doubtful = _doubtful(answers, sweeper.replacement, weights[answers.scored])
        found["conditional"] = [
            ConditionalFit(
                feature=sweeper.grids[f].feature.name,
                predictability=max(0.0, one.predictability),
                reliable=f not in doubtful,
            )
            for f, one in enumerate(sweeper.replacement.fitted.distributions)
        ]
    if sweeper.sets:
        names = answers.held_out.table.names
        found["collinear_sets"] = [
            [names[j] for j in one.feature.columns] for one in sweeper.sets.grids
        ]
    return found


def _doubtful(answers: Answers, replacement: Conditional, weights: Array) -> list[int]:
    """Give the features whose mean value may be a finding, and may come from misfit."""
    if answers.held_out.target is None or np.count_nonzero(weights) < 2:
        return []
    rows = answers.scored
    values = answers.values[rows]
    means = np.average(values, axis=0, weights=weights)
    errors = np.linalg.norm((values - means) * weights[:, None], axis=0) / weights.sum()
    findings = np.flatnonzero(means > _ONE_SIDED * errors).tolist()
    fitted = replacement.fitted
    found = []
    if len(rows) < min(_ENOUGH_ROWS, len(fitted.rows)):
        found = [f for f in findings if getattr(fitted.distributions[f], "trees", None)]
    if len(rows) < FEWEST_ROWS or not findings:
        return found
    few = np.flatnonzero(weights)[evenly_spaced(int(np.count_nonzero(weights)), _MISFIT_ROWS)]
    table = answers.held_out.table.take(rows[few])
    draws = np.asarray(answers.block.draws)[rows[few]]
    inputs = fitted.encoder(table)
    for f in findings:
        slots, _ = replacement.choose(f, draws)
        misfit = misfit_values(
            fitted.encoder, table, inputs, answers.sweeper.grids[f], slots, values[few, f]
        )
        if np.average(misfit, weights=weights[few]) > _MISFIT * means[f]:
            found.append(f)
    return found


def _scores(answers: Answers, rows: Array, weights: Array) -> dict[str, Any]:
    if answers.held_out.target is None or not weights.any():
        return {"score": None}
    target = answers.held_out.target.take(rows)
    loss = answers.sweeper.question.loss
    errors = Errors(
        squared=float(np.average(answers.squared_error[rows], weights=weights)),
        accuracy=float(np.average(answers.correct[rows], weights=weights)),
        as_labels=loss.uses_labels or loss.uses_margins,
        prediction=answers.prediction[rows] if target.horizon else None,
    )
    found: dict[str, Any] = {"score": target.task.score(target, weights, errors)}
    row_losses = answers.baseline_loss[rows]
    shift = answers.held_out.folds[0].shift
    if shift is not None and answers.held_out.offset is not None:
        offset = answers.held_out.offset[rows]
        found["loss_score"] = score_with_offset(loss, target, weights, row_losses, shift, offset)
    elif not (loss.is_squared or (loss.name == "zero_one" and target.task.has_classes)):
        n_outputs = answers.held_out.predictor.n_outputs
        found["loss_score"] = score_in_loss(loss, target, weights, row_losses, n_outputs)
    return found
