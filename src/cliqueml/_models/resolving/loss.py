"""Settle the loss that the caller asked for, in view of the task and of what the model was trained on."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.libraries import objective_of
from cliqueml._models.nesting import final_step, name_of
from cliqueml._note import option
from cliqueml._question import survival
from cliqueml._question.losses import LOSSES, Loss
from cliqueml._question.tasks import Target, Task
from cliqueml._typing import Array


def choose_loss(
    asked: Loss, model: Any, outputs: Target | Predictor, has_probabilities: bool, labelled: bool
) -> Loss:
    """Give the loss of a run. `outputs` says what the model predicts, whether or not it is fitted yet."""
    if outputs.horizon is not None:
        return _survival_loss(asked, outputs.horizon.times, labelled)
    task = outputs.task
    labels_only = task.categorical and not has_probabilities
    loss = _from_objective(asked, model, task, labelled)
    if loss.name == "auto":
        loss = LOSSES["zero_one" if labels_only else task.default_loss]
    if loss.name not in LOSSES:  # The caller's function takes whatever the model gives.
        return replace(loss, uses_labels=labels_only)
    _check_suits(loss, task, labels_only)
    if loss.multilabel and not task.has_classes:
        return replace(loss, formula=loss.multilabel)
    return loss.with_parameter(None) if loss.takes and loss.parameter is None else loss


def _survival_loss(asked: Loss, times: Array, labelled: bool) -> Loss:
    loss = LOSSES["integrated_brier"]
    if not asked.is_open and asked.name != loss.name:
        raise ValueError(
            f"{option('loss', asked.name)} cannot judge censored times. Use 'integrated_brier', the default."
        )
    formula = partial(loss.formula, times=times, labelled=labelled)
    terms = partial(survival.brier_terms, times=times, labelled=labelled)
    return replace(loss, formula=formula, terms=terms)


def _from_objective(asked: Loss, model: Any, task: Task, labelled: bool) -> Loss:
    """Take the model's own loss if it was asked for or is a quantile's, and any parameter left out."""
    lacks_parameter = asked.takes and asked.parameter is None
    is_own_quantile = asked.name == "auto" and labelled and not task.categorical
    if not (asked.name == "objective" or lacks_parameter or is_own_quantile):
        return asked
    objective = objective_of(model)
    if asked.name == "objective" and (objective is None or objective.loss is None):
        own = "is not known" if objective is None else f"{objective.name!r} is not a built-in loss"
        raise ValueError(
            f"{option('loss', 'objective')} cannot be used: the objective of this {name_of(final_step(model)[1])} "
            f"{own}. Name a loss, or pass a function."
        )
    if objective is None:
        return asked
    if asked.is_open and objective.predicts != "target":
        raise ValueError(
            f"With the objective {objective.name!r}, the model does not predict y itself, so no "
            "built-in loss fits. Pass a function as loss, or use explain_fitted without y to see "
            "what moves its output."
        )
    wanted = {"objective": objective.loss, "auto": "pinball"}.get(asked.name, asked.name)
    if objective.loss is None or objective.loss != wanted:
        return asked
    loss = LOSSES[objective.loss]
    return loss.with_parameter(objective.parameter) if loss.takes else loss


def _check_suits(loss: Loss, task: Task, labels_only: bool) -> None:
    name = loss.name
    if name == "integrated_brier":
        raise ValueError(f"{option('loss', name)} is for survival, but the task is {task.title}.")
    if loss.regressors_only and task.categorical:
        raise ValueError(
            f"{option('loss', name)} is for regression, but the task is {task.title}. "
            "Use a regressor, or 'brier' or 'log_loss'."
        )
    if loss.classifiers_only and not task.categorical:
        raise ValueError(
            f"{option('loss', name)} is for classifiers, but the task is regression. "
            "Use 'squared_error' or 'absolute_error'."
        )
    if labels_only and not (loss.uses_labels or loss.uses_margins):
        raise ValueError(
            f"{option('loss', name)} needs probabilities, but the model has no predict_proba. "
            f"Use {option('loss', 'zero_one')}, or wrap the model in CalibratedClassifierCV."
        )


def several_quantiles(model: Any, asked: Loss) -> tuple[float, ...] | None:
    """Give the levels of a model that predicts several quantiles of one target."""
    objective = objective_of(model)
    levels = objective.parameter if objective and objective.loss == "pinball" else None
    if asked.name == "pinball" and asked.parameter is not None:
        if isinstance(levels, tuple) and np.size(asked.parameter) != len(levels):
            raise ValueError(
                f"loss names {np.size(asked.parameter)} quantiles, but the model predicts "
                f"{len(levels)}. Pass {option('loss', 'pinball')} to use the model's own."
            )
        levels = asked.parameter
    return levels if isinstance(levels, tuple) else None
