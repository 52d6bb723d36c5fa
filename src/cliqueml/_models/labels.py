"""Let XGBoost train on any class labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cliqueml._typing import Array


class NumberedClasses(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Train `estimator`, in place, on classes numbered from 0, and answer in the real labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Array, **params: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        for key in params:
            if key.rpartition("__")[2] == "eval_set":
                params[key] = [(rows, self._number(labels)) for rows, labels in params[key]]
        self.estimator.fit(X, codes, **params)
        return self

    def _number(self, labels: Any) -> Array:
        if not np.isin(labels, self.classes_).all():
            raise ValueError("eval_set holds a class that this fold's training rows lack.")
        return np.asarray(np.searchsorted(self.classes_, labels))

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator.feature_names_in_

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.estimator.predict(X)])

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(self.estimator.predict_proba(X))
