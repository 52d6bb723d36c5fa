"""Settle the task: from the caller's word, the model's kind, the loss, or else the target."""

import inspect
from typing import Any

from cliqueml._data.rows import Rows
from cliqueml._models.calling.detectors import is_detector
from cliqueml._models.libraries import estimator_type, objective_of
from cliqueml._models.nesting import final_step, name_of, unwrap
from cliqueml._note import option
from cliqueml._question.options import Options
from cliqueml._question.tasks import ANOMALY, CLASSIFICATION, MULTILABEL, REGRESSION, SURVIVAL, Task

#: What forecasters call the first argument of `predict`.
_HORIZONS = ("h", "fh", "horizon", "steps", "n_periods")


def known_task(model: Any, data: Rows, options: Options) -> Task | None:
    """Give the task as far as it is known without calling the model. A preset has no `model` yet.

    Without `y`, or with another loss, a survival model's score is explained as any other number.
    """
    loss = options.loss
    if options.task is None and (
        data.y_is_survival
        or loss.name == "integrated_brier"
        or (data.y is not None and loss.is_open and _predicts_survival(model))
    ):
        return SURVIVAL
    if model is not None and is_detector(model, options.task):
        return ANOMALY
    if options.task is not None or estimator_type(model) is not None:
        return options.task
    # Counts look like classes, so a loss that only regression has settles it. No preset's
    # classifier takes an offset.
    has_offset = model is None and data.offset is not None and not loss.classifiers_only
    return REGRESSION if loss.regressors_only or has_offset else None


def _predicts_survival(model: Any) -> bool:
    objective = objective_of(model)
    has_curves = hasattr(type(unwrap(model)[1]), "predict_survival_function")
    return has_curves or (objective is not None and objective.predicts in ("risk", "time"))


def estimator_task(estimator: Any, task: Task | None, several_outputs: bool) -> Task:
    """Take the task from what the estimator says it is, never from the target's dtype."""
    kind = estimator_type(estimator)
    name = name_of(final_step(estimator)[1])
    if kind not in ("classifier", "regressor"):
        check_takes_rows(estimator)
        if task is not None:
            return task
        if kind is not None:
            raise TypeError(f"{name} is a {kind}. Pass a regressor or a classifier.")
        kind = "classifier" if hasattr(estimator, "predict_proba") else "regressor"
    if task is not None and task.categorical != (kind == "classifier"):
        raise ValueError(
            f"{option('task', task.name)}, but {name} is a {kind}. Leave task as 'auto'."
        )
    if kind == "regressor":
        return REGRESSION
    return MULTILABEL if several_outputs else task or CLASSIFICATION


def check_takes_rows(model: Any) -> None:
    method = getattr(model, "predict", model)
    arguments = list(inspect.signature(method).parameters) if inspect.ismethod(method) else []
    if arguments and arguments[0] in _HORIZONS:
        raise TypeError(
            f"{name_of(method.__self__)} is a forecaster: its predict takes a horizon, not rows. "
            "Explain the regressor inside it, on the table of lags that it is trained on. In "
            "MLForecast, those are models_[name] and preprocess(df)."
        )
