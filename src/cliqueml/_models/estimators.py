"""Fitted estimators that follow scikit-learn's protocol."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from cliqueml._data.target import Task
from cliqueml._models.anatomy import final_step, inherits, library_of, parts_of
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array

#: Libraries whose fitted models can predict from several threads at once.
_THREAD_SAFE = {"sklearn", "lightgbm", "xgboost", "catboost", "cliqueml"}
_ONE_THREAD = {"lightgbm": {"num_threads": 1}, "catboost": {"thread_count": 1}}


def is_well_known(model: Any) -> bool:
    return all(library_of(part) in _THREAD_SAFE for part in parts_of(model))


class _Turns:
    """A lock that can be sent to another process."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Turns, ()


class EstimatorPredictor(Predictor):
    def __init__(self, model: Any, task: Task, n_outputs: int, classes: Array | None) -> None:
        own = getattr(model, "classes_", None) if task == "classification" else None
        super().__init__(model, task, n_outputs, classes, own)
        self.has_probabilities = hasattr(model, "predict_proba")
        self._options = _ONE_THREAD.get(library_of(final_step(model)[1]), {})
        # An unknown model may keep state between calls, so its calls take turns.
        self._turns = None if is_well_known(model) else _Turns()

    def predict(self, batch: Any, rows: Array, *, as_labels: bool = False) -> Array:
        if self._turns is None:
            return super().predict(batch, rows, as_labels=as_labels)
        with self._turns.lock:
            return super().predict(batch, rows, as_labels=as_labels)

    def running(self) -> AbstractContextManager[Any]:
        if not any(inherits(part, "skorch") for part in parts_of(self.model)):
            return super().running()
        import torch

        guard: AbstractContextManager[Any] = torch.random.fork_rng()  # Its loader draws seeds.
        return guard

    def scores(self, batch: Any, rows: Array) -> Any:
        if self.task == "regression":
            return self.model.predict(batch, **self._options)
        output = self.model.predict_proba(batch, **self._options)
        return positive_shares(output, self.model) if self.task == "multilabel" else output

    def labels(self, batch: Any) -> Any:
        return self.model.predict(batch, **self._options)


def positive_shares(output: Any, model: Any) -> Any:
    """Reduce one probability matrix per label to each label's probability of 1."""
    if not isinstance(output, list):
        return output
    return np.column_stack(
        [
            shares @ (np.asarray(classes) == 1)
            for shares, classes in zip(output, model.classes_, strict=True)
        ]
    )
