"""Choose the loss for a model, in view of what it was trained to predict."""

from typing import Any

import numpy as np

from cliqueml._method.losses import LOSSES, Loss, loss_name, loss_parameter, resolve_loss
from cliqueml._method.tasks import REGRESSION, Task
from cliqueml._models.libraries import objective_of
from cliqueml._models.nesting import final_step, name_of
from cliqueml._models.objective import Objective
from cliqueml._typing import LossLike


def choose_loss(
    given: LossLike, model: Any, task: Task, has_probabilities: bool, labelled: bool
) -> Loss:
    """Resolve the `loss` argument for any task but survival."""
    name = loss_name(given)
    reads_model = name in ("objective", "pinball", "tweedie") or (name == "auto" and labelled)
    objective = objective_of(model) if reads_model and loss_parameter(given) is None else None
    if name == "objective":
        given = _own_loss(objective, model)
    elif name == "auto" and objective is not None and not task.categorical:
        _check_predicts_target(objective)
        given = ("pinball", objective.parameter) if objective.loss == "pinball" else given
    elif objective is not None and name is not None and objective.loss == name:
        given = (name, objective.parameter)
    return resolve_loss(given, task, has_probabilities)


def _own_loss(objective: Objective | None, model: Any) -> LossLike:
    if objective is None or objective.loss is None:
        own = "is not known" if objective is None else f"{objective.name!r} is not a built-in loss"
        raise ValueError(
            f"loss='objective' cannot be used: the objective of this {name_of(final_step(model)[1])} "
            f"{own}. Name a loss, or pass a function."
        )
    _check_predicts_target(objective)
    return (objective.loss, objective.parameter) if LOSSES[objective.loss].takes else objective.loss


def _check_predicts_target(objective: Objective) -> None:
    if objective.predicts != "target":
        raise ValueError(
            f"With the objective {objective.name!r}, the model does not predict y itself, so no "
            "built-in loss fits. Pass a function as loss, or use explain_fitted without y to see "
            "what moves its output."
        )


def task_of_loss(given: LossLike) -> Task | None:
    """Counts look like classes, so a loss that only regression has settles the task."""
    loss = LOSSES.get(loss_name(given) or "")
    return REGRESSION if loss and loss.regressors_only else None


def several_quantiles(model: Any, given: LossLike) -> tuple[float, ...] | None:
    """Give the levels of a model that predicts several quantiles of one target."""
    objective = objective_of(model)
    levels = objective.parameter if objective and objective.loss == "pinball" else None
    if loss_name(given) == "pinball" and loss_parameter(given) is not None:
        stated = LOSSES["pinball"].with_parameter(loss_parameter(given)).parameter
        if isinstance(levels, tuple) and np.size(stated) != len(levels):
            raise ValueError(
                f"loss names {np.size(stated)} quantiles, but the model predicts {len(levels)}. "
                "Pass loss='pinball' to use the model's own."
            )
        levels = stated
    return levels if isinstance(levels, tuple) else None
