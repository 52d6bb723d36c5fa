"""Choose the `Predictor` for a fitted model."""

import copy
import operator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

from cliqueml._data.table import Table, evenly_spaced
from cliqueml._messages import listing
from cliqueml._models.calling import detectors, functions
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.offsets import ZeroOffsetPredictor, requires_offset
from cliqueml._models.calling.predictor import Hints, Predictor, to_matrix
from cliqueml._models.libraries import (
    as_estimator,
    estimator_type,
    is_known_estimator,
    library_of,
    mlflow,
)
from cliqueml._models.nesting import final_step, inherits
from cliqueml._models.resolving.loss import several_quantiles
from cliqueml._models.resolving.task import check_takes_rows, estimator_task
from cliqueml._note import option
from cliqueml._question.options import Options
from cliqueml._question.tasks import ANOMALY, REGRESSION, Task

#: Rows on which a function or module is tried, to see what it returns.
_SAMPLE_ROWS = 256


def ready_to_predict(model: Any) -> Any:
    """Load a logged model, and unwrap or complete any that cannot predict as it is.

    A threshold on a fitted model predicts without a fit of its own, but hides its classes.
    """
    model = mlflow.load(model) if mlflow.is_logged(model) else model
    model = library_of(model).adopt(model)
    prefix, final = final_step(model)
    if prefix and (last := _ready_part(model[-1])) is not model[-1]:
        model = copy.copy(model)
        model.steps = [*model.steps[:-1], (model.steps[-1][0], last)]
    elif type(model) is FrozenEstimator:
        inner = _ready_part(model.estimator)
        model = model if inner is model.estimator else FrozenEstimator(inner)
    elif inherits(model, "sklearn", "VotingRegressor") and hasattr(model, "estimators_"):
        voters = list(map(_ready_part, model.estimators_))
        is_changed = any(map(operator.is_not, voters, model.estimators_))
        if is_changed and "classifier" not in map(estimator_type, voters):
            model = copy.copy(model)
            model.estimators_ = voters
    elif inherits(final, "sklearn", "FixedThresholdClassifier") and not hasattr(
        final, "estimator_"
    ):
        check_fitted(final.estimator)
        model = copy.copy(final)
        model.estimator_ = final.estimator
        if hasattr(final.estimator, "feature_names_in_"):
            model.feature_names_in_ = final.estimator.feature_names_in_
    return model


def _ready_part(part: Any) -> Any:
    """Only for a wrapper that has learned nothing from the part's raw scores, unlike a stack."""
    return ready_to_predict(as_estimator(part))


def check_fitted(model: Any) -> None:
    name = type(model).__name__
    detectors.check_scores_new_rows(model)
    predicts = detectors.has_outputs(model) or hasattr(model, "score_samples")
    if not predicts and (methods := [one for one in dir(model) if one.startswith("predict_")]):
        raise TypeError(
            f"This {name} has no predict. Pass as the model whichever of its methods gives one "
            f"number for each row: {listing(sorted(set(methods)), 10)}."
        )
    if isinstance(model, type | str) or not predicts:
        raise TypeError(
            "model must be a fitted estimator, a booster, a torch module, a function or an MLflow URI; got "
            f"{model if isinstance(model, type | str) else name!r}. "
            "To train and cross-validate, use explain."
        )
    final = final_step(model)[1]
    try:
        if is_known_estimator(final):
            library_of(final).check_fitted(final)
        else:
            check_takes_rows(final)
    except NotFittedError:
        raise NotFittedError(
            f"This {name} is not fitted. Fit it first, or pass it to explain, which "
            "cross-validates it."
        ) from None


def adapt_fitted(
    model: Any, table: Table, y: Any, stated: Task | None, options: Options
) -> Predictor:
    """Wrap any fitted model, whose task may be known. `table` supplies rows on which to try it."""
    if requires_offset(model) and hasattr(model, "predict"):
        return ZeroOffsetPredictor(model, estimator_task(model, stated, False))
    quantiles = several_quantiles(model, options.loss)
    if stated is ANOMALY:
        refuse_classes(options.classes, stated)
        if detectors.is_detector(model, stated):
            return detectors.DetectorPredictor(model, ANOMALY, 1, None)
    hints = Hints(table.take(evenly_spaced(table.n_rows, _SAMPLE_ROWS)), y, stated, options.classes)
    predictor = library_of(model).native_predictor(model, hints)
    if predictor is None:
        kind = estimator_type(model)
        if kind is not None and (kind != "classifier" or hasattr(model, "classes_")):
            predictor = _adapt_estimator(model, hints._replace(y=None) if quantiles else hints)
        else:
            predictor = _adapt_function(model, hints)
    if stated is ANOMALY and predictor.n_outputs != 1:
        raise ValueError(
            f"{option('task', 'anomaly')} needs one score for each row; got {predictor.n_outputs}."
        )
    if quantiles and len(quantiles) != predictor.n_outputs:
        raise ValueError(
            f"loss names {len(quantiles)} quantiles, but the model gives {predictor.n_outputs} "
            "outputs for each row. Name one for each."
        )
    predictor.quantiles = quantiles
    return predictor


def refuse_classes(classes: Any, task: Task) -> None:
    if classes is not None:
        raise ValueError(f"classes is for classification, but the task is {task.name}. Remove it.")


def _adapt_function(model: Any, hints: Hints) -> Predictor:
    sample, y, task, classes = hints
    function = getattr(model, "predict_proba", None) or getattr(model, "predict", model)
    output = function(sample.native)
    matrix = to_matrix(output, sample.n_rows)
    if task is None and hasattr(model, "fit") and isinstance(model, BaseEstimator):
        task = estimator_task(model, None, isinstance(y, pd.DataFrame))
    named = functions.named_classes(output, y)
    if classes is None and (task is None or task.categorical) and not isinstance(y, pd.DataFrame):
        owned = getattr(getattr(function, "__self__", None), "classes_", None)  # A bound method's.
        classes = owned if isinstance(owned, np.ndarray) and len(owned) else named
    return functions.adapt_function(function, matrix, Hints(sample, y, task, classes))


def _adapt_estimator(model: Any, hints: Hints) -> Predictor:
    sample, y, task, classes = hints
    plain = EstimatorPredictor(model, REGRESSION, 1, None)
    shape = (plain.labels(sample.batch(np.arange(1), {})) if y is None else y).shape
    width = 1 if len(shape) == 1 else int(shape[1])
    found = estimator_task(model, task, width > 1)
    if not found.has_classes:
        refuse_classes(classes, found)
        own = getattr(model, "classes_", None) if found.categorical else None
        if isinstance(own, list) and not all(np.isin(labels, (0, 1)).all() for labels in own):
            raise ValueError(
                "The model has several multi-class outputs. Explain each one on its own, "
                "through a function that returns its probabilities."
            )
        return EstimatorPredictor(model, found, width, None)
    own = getattr(model, "classes_", classes)
    if own is None or (isinstance(own, list) and np.ndim(own[0])):
        raise ValueError("y has one column, which does not fit this model. Pass one per output.")
    classes = functions.with_own_classes(np.asarray(own), classes)
    return EstimatorPredictor(model, found, len(classes), classes)
