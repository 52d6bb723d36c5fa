"""The per-row loss ``L(prediction, truth)``. Both arguments are ``(rows, outputs)`` matrices."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cliqueml._messages import check_choice
from cliqueml._method.tasks import Task
from cliqueml._typing import Array, LossLike

#: Log loss clips probabilities to at least this, so that it stays finite.
SMALLEST_PROBABILITY = 1e-15
Formula: TypeAlias = Callable[[Array, Array], Array]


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


def pinball_loss(quantile: float) -> Loss:
    return Loss("pinball", "pinball loss", partial(_pinball, quantile))


def _pinball(quantile: float, truth: Array, prediction: Array) -> Array:
    error = truth - prediction
    return np.asarray(np.maximum(quantile * error, (quantile - 1) * error).mean(axis=1))


class _NotFiniteError(ValueError):
    pass


@dataclass(frozen=True)
class Loss:
    """A formula, and what the rest of the package may assume about it.

    With `uses_labels`, predictions are the model's chosen labels, one-hot encoded. `is_squared`
    promises the mean squared difference, which engines can sum without forming each prediction.
    """

    name: str
    title: str
    formula: Formula
    multilabel_formula: Formula | None = None
    classifiers_only: bool = False
    uses_labels: bool = False
    is_squared: bool = False

    def __call__(self, truth: Array, prediction: Array) -> Array:
        return self.formula(truth, prediction)

    def try_out(self, truth: Array) -> None:
        """Let a loss of the wrong shape fail before any model is fitted."""
        guess = np.full_like(truth, 1 / truth.shape[1]) if truth.shape[1] > 1 else truth
        with np.errstate(all="ignore"), suppress(_NotFiniteError):
            self(truth, guess)


_LOSSES = [
    Loss("squared_error", "squared error", _squared_error, is_squared=True),
    Loss("absolute_error", "absolute error", _absolute_error),
    Loss("brier", "Brier loss", _squared_error, classifiers_only=True, is_squared=True),
    Loss("log_loss", "log loss", _log_loss, _multilabel_log_loss, classifiers_only=True),
    Loss("zero_one", "0/1 loss", _zero_one, classifiers_only=True, uses_labels=True),
]
LOSSES = {loss.name: loss for loss in _LOSSES}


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


def resolve_loss(given: LossLike, task: Task, has_probabilities: bool) -> Loss:
    """Resolve the `loss` argument for a task."""
    labels_only = task.categorical and not has_probabilities
    if callable(given):
        name = f"custom ({getattr(given, '__name__', type(given).__name__)})"
        return Loss(name, "custom loss", _CheckedLoss(given), uses_labels=labels_only)
    name = check_choice("loss", given, ["auto", *LOSSES], "a function of (y_true, y_pred)")
    if name == "auto":
        name = "zero_one" if labels_only else task.default_loss
    loss = LOSSES[name]
    if loss.classifiers_only and not task.categorical:
        raise ValueError(
            f"loss={name!r} is for classifiers, but the task is regression. "
            "Use 'squared_error' or 'absolute_error'."
        )
    if labels_only and not loss.uses_labels:
        raise ValueError(
            f"loss={name!r} needs probabilities, but the model has no predict_proba. "
            "Use loss='zero_one', or wrap the model in CalibratedClassifierCV."
        )
    if loss.multilabel_formula and not task.has_classes:
        return replace(loss, formula=loss.multilabel_formula)
    return loss
