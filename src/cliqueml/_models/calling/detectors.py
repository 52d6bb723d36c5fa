"""Anomaly detectors, whose scores are turned so that a higher one is a more unusual row."""

from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest

from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.libraries import estimator_type
from cliqueml._models.nesting import inherits, name_of, unwrap
from cliqueml._note import option
from cliqueml._question.tasks import ANOMALY, Task
from cliqueml._typing import Array

_FALLING = ("score_samples", "decision_function", "predict")


class DetectorPredictor(EstimatorPredictor):
    def scores(self, batch: Any, rows: Array) -> Any:
        if _follows_pyod(self.model):
            return self._call("decision_function", batch)
        return -np.asarray(self._call("score_samples", batch))


def _follows_pyod(model: Any) -> bool:
    """PyOD's `decision_function` rises for unusual rows. scikit-learn's scores fall."""
    return inherits(unwrap(model)[1], "pyod", "BaseDetector")


def is_detector(model: Any, stated: Task | None) -> bool:
    """Say whether to follow the model's own anomaly score. A function is followed as it is."""
    check_scores_new_rows(model)
    kind = estimator_type(model)
    if stated is not ANOMALY and (stated is not None or kind != "outlier_detector"):
        is_density = stated is None and kind == "density_estimator"
        if hasattr(model, "score_samples") and (is_density or not has_outputs(model)):
            raise TypeError(
                f"{name_of(unwrap(model)[1])} models a density. Pass {option('task', 'anomaly')} to explain why "
                "a row is unusual. Pass a regressor or a classifier to predict a target."
            )
        return False
    if callable(model) and not hasattr(model, "fit"):
        _check_rises(model)
        return False
    if not (_follows_pyod(model) or hasattr(model, "score_samples")):
        raise TypeError(
            f"The task is anomaly detection, but {name_of(unwrap(model)[1])} has no known anomaly "
            "score. Pass a detector, or give explain_fitted a function that is higher for a more "
            "unusual row."
        )
    return True


def isolates(predictor: Predictor) -> bool:
    """Say whether the output is an isolation forest's score, whose logarithm adds up its trees."""
    return predictor.task is ANOMALY and isinstance(unwrap(predictor.model)[1], IsolationForest)


def has_outputs(model: Any) -> bool:
    return callable(model) or hasattr(model, "predict") or hasattr(model, "predict_proba")


def _check_rises(function: Any) -> None:
    owner = getattr(function, "__self__", None)
    if hasattr(owner, "score_samples") and name_of(function) in _FALLING:
        raise ValueError(
            f"{option('task', 'anomaly')} needs a score that is higher for a more unusual row, which "
            f"{name_of(function)} is not. Pass the {name_of(owner)} itself."
        )


def check_scores_new_rows(model: Any) -> None:
    final = unwrap(model)[1]
    if inherits(final, "sklearn", "LocalOutlierFactor") and not final.novelty:
        raise TypeError(
            "This LocalOutlierFactor scores only the rows that it was fitted on, so it cannot "
            "score a changed one. Pass LocalOutlierFactor(novelty=True) to explain, which scores "
            "each row with a fit that has not seen it."
        )
