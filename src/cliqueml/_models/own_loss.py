"""Choose the loss for a model, in view of what it was trained to predict."""

from typing import Any

from cliqueml._method.losses import Loss, pinball_loss, resolve_loss
from cliqueml._method.tasks import Task
from cliqueml._models.libraries import objective_of
from cliqueml._typing import LossLike


def choose_loss(
    given: LossLike, model: Any, task: Task, has_probabilities: bool, labelled: bool
) -> Loss:
    """The default compares predictions with y, which is wrong for some objectives."""
    objective = objective_of(model) if given == "auto" and labelled else None
    if objective is None or task.categorical:
        return resolve_loss(given, task, has_probabilities)
    if objective.predicts != "target" or isinstance(objective.parameter, tuple):
        raise ValueError(
            f"With the objective {objective.name!r}, the model does not predict y itself, so no "
            "built-in loss fits. Pass a function as loss, or use explain_fitted without y to see "
            "what moves its output."
        )
    if objective.loss == "pinball" and objective.parameter is not None:
        return pinball_loss(objective.parameter)
    return resolve_loss(given, task, has_probabilities)
