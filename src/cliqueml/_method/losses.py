"""The per-row loss ``L(prediction, truth)``. Both arguments are ``(rows, outputs)`` matrices."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.target import Task
from cliqueml._messages import check_choice
from cliqueml._typing import Array

#: Log loss clips probabilities to at least this, so that it stays finite.
SMALLEST_PROBABILITY = 1e-15


def _squared_error(truth: Array, prediction: Array) -> Array:
    error = truth - prediction
    return np.asarray(np.einsum("ij,ij->i", error, error) / error.shape[1])


def _absolute_error(truth: Array, prediction: Array) -> Array:
    return np.asarray(np.abs(truth - prediction).mean(axis=1))


def _log_loss(truth: Array, prediction: Array) -> Array:
    return np.asarray(-(truth * np.log(np.clip(prediction, SMALLEST_PROBABILITY, 1))).sum(axis=1))


def _multilabel_log_loss(truth: Array, prediction: Array) -> Array:
    both = _log_loss(truth, prediction) + _log_loss(1 - truth, 1 - prediction)
    return np.asarray(both / truth.shape[1])


def _zero_one(truth: Array, prediction: Array) -> Array:
    return np.asarray((truth != prediction).any(axis=1), dtype=np.float64)


_FORMULAS = {
    "squared_error": _squared_error,
    "absolute_error": _absolute_error,
    "brier": _squared_error,
    "log_loss": _log_loss,
    "zero_one": _zero_one,
}
LOSSES = ("auto", *_FORMULAS)
_FOR_CLASSES = ("brier", "log_loss", "zero_one")


class _NotFiniteError(ValueError):
    pass


@dataclass(frozen=True)
class Loss:
    name: str
    function: Callable[[Array, Array], Array]

    @property
    def uses_labels(self) -> bool:
        """Say whether predictions must be the model's chosen labels, one-hot encoded."""
        return self.function is _zero_one

    @property
    def is_squared(self) -> bool:
        return self.function is _squared_error

    def __call__(self, truth: Array, prediction: Array) -> Array:
        return self.function(truth, prediction)

    def try_out(self, truth: Array) -> None:
        """Let a loss of the wrong shape fail before any model is fitted."""
        guess = np.full_like(truth, 1 / truth.shape[1]) if truth.shape[1] > 1 else truth
        with np.errstate(all="ignore"), suppress(_NotFiniteError):
            self(truth, guess)


@dataclass(frozen=True)
class _CheckedLoss:
    """The caller's loss. It gets copies, flat for a single output, and its answer is checked."""

    function: Callable[[Array, Array], Any]

    def __call__(self, truth: Array, prediction: Array) -> Array:
        shape = len(truth) if truth.shape[1] == 1 else truth.shape
        result = self.function(truth.reshape(shape).copy(), prediction.reshape(shape).copy())
        values = np.array(result, dtype=np.float64)
        if values.shape not in ((len(truth),), (len(truth), 1)):
            raise ValueError(
                f"loss must return one value per row: {len(truth)} rows gave shape "
                f"{values.shape}. Leave out the mean over rows that a scikit-learn metric takes."
            )
        if not np.isfinite(values).all():
            raise _NotFiniteError(
                "loss returned NaN or infinity. Clip its inputs to keep it finite."
            )
        return values.ravel()


def resolve_loss(loss: Any, task: Task, has_probabilities: bool) -> Loss:
    """Resolve the `loss` argument for a task."""
    if callable(loss):
        return Loss(
            f"custom ({getattr(loss, '__name__', type(loss).__name__)})", _CheckedLoss(loss)
        )
    name = check_choice("loss", loss, LOSSES, "a function of (y_true, y_pred)")
    if task == "regression":
        if name in _FOR_CLASSES:
            raise ValueError(
                f"loss={name!r} is for classifiers, but the task is regression. "
                "Use 'squared_error' or 'absolute_error'."
            )
        name = "squared_error" if name == "auto" else name
    elif name == "auto":
        name = "brier" if has_probabilities else "zero_one"
    elif name != "zero_one" and not has_probabilities:
        raise ValueError(
            f"loss={name!r} needs probabilities, but the model has no predict_proba. "
            "Use loss='zero_one', or wrap the model in CalibratedClassifierCV."
        )
    if name == "log_loss" and task == "multilabel":
        return Loss(name, _multilabel_log_loss)
    return Loss(name, _FORMULAS[name])
