"""The native boosters of LightGBM, XGBoost and CatBoost."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from cliqueml._data.target import Task
from cliqueml._models.anatomy import inherits, library_of
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array

_CLASSIFYING = {
    "lightgbm": ("binary", "multiclass", "multiclassova"),
    "xgboost": ("binary:logistic", "binary:logitraw", "binary:hinge", "multi:softprob", "multi:softmax"),
    "catboost": ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"),
}  # fmt: skip
_LABELS_ONLY = ("binary:hinge", "multi:softmax")


def is_native_booster(model: Any) -> bool:
    if library_of(model) == "catboost":
        return type(model).__name__ == "CatBoost"
    return inherits(model, "lightgbm", "Booster") or inherits(model, "xgboost", "Booster")


def _describe(model: Any) -> tuple[str, str, int]:
    """Give the booster's library, objective and number of classes."""
    if inherits(model, "lightgbm"):
        header = model.dump_model(num_iteration=1)
        return "lightgbm", header.get("objective", "custom").split()[0], header["num_class"]
    if inherits(model, "xgboost"):
        learner = json.loads(model.save_config())["learner"]
        n_classes = int(learner["learner_model_param"]["num_class"])
        return "xgboost", learner["objective"]["name"], n_classes
    objective = model.get_all_params()["loss_function"].partition(":")[0]
    return "catboost", objective, len(model.classes_)


class BoosterPredictor(Predictor):
    """A native booster. Its objective gives the task; `fix_classes` completes a classifier."""

    def __init__(self, model: Any) -> None:
        self.library, objective, self.n_classes = _describe(model)
        task: Task = "classification" if objective in _CLASSIFYING[self.library] else "regression"
        if objective in ("MultiLogloss", "MultiCrossEntropy"):
            task = "multilabel"
        super().__init__(model, task, 1, None)
        self.counts = objective in ("Poisson", "Tweedie")  # CatBoost leaves out their link.
        self.has_probabilities = objective not in _LABELS_ONLY

    def fix_classes(self, classes: Array) -> None:
        self.classes = self.own_classes = classes
        self.n_outputs = len(classes)

    def scores(self, batch: Any, rows: Array) -> Any:
        if self.library == "lightgbm":
            return self.model.predict(batch, num_threads=1)
        if self.library == "xgboost":
            import xgboost

            return self.model.predict(xgboost.DMatrix(batch, enable_categorical=True, nthread=1))
        kind = (
            "Probability"
            if self.task != "regression"
            else "Exponent"
            if self.counts
            else "RawFormulaVal"
        )
        return self.model.predict(batch, prediction_type=kind, thread_count=1)

    def labels(self, batch: Any) -> Any:
        if self.has_probabilities or self.classes is None:
            return None
        return self.classes[self.scores(batch, np.empty(0)).astype(int)]
