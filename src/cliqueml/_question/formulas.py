"""The loss of each row. `truth` and `prediction` are ``(rows, outputs)``; the result is ``(rows,)``."""

import numpy as np
from scipy import special

from cliqueml._note import option
from cliqueml._typing import Array

#: Log loss clips probabilities to at least this, so that it stays finite.
SMALLEST_PROBABILITY = 1e-15
#: A prediction this little below zero is rounding left over from a true zero.
_ROUNDING = 1e-12


def squared_error(truth: Array, prediction: Array) -> Array:
    error = truth - prediction
    return np.asarray(np.einsum("ij,ij->i", error, error) / error.shape[1])


def absolute_error(truth: Array, prediction: Array) -> Array:
    return np.asarray(np.abs(truth - prediction).mean(axis=1))


def log_loss(truth: Array, prediction: Array) -> Array:
    return np.asarray(-(truth * np.log(np.clip(prediction, SMALLEST_PROBABILITY, 1))).sum(axis=1))


def multilabel_log_loss(truth: Array, prediction: Array) -> Array:
    both = log_loss(truth, prediction) + log_loss(1 - truth, 1 - prediction)
    return np.asarray(both / truth.shape[1])


def zero_one(truth: Array, prediction: Array) -> Array:
    return np.asarray((truth != prediction).any(axis=1), dtype=np.float64)


def hinge(truth: Array, margins: Array) -> Array:
    """Two classes have the margins ``-d`` and ``d``. More follow Crammer and Singer (2001)."""
    own = np.einsum("ij,ij->i", truth, margins)
    rival = np.where(truth == 1, -np.inf, margins).max(axis=1)
    lead = (own - rival) / (2 if truth.shape[1] == 2 else 1)
    return np.asarray(np.maximum(0, 1 - lead))


def multilabel_hinge(truth: Array, margins: Array) -> Array:
    return np.asarray(np.maximum(0, 1 - (2 * truth - 1) * margins).mean(axis=1))


def pinball(truth: Array, prediction: Array, parameter: float | tuple[float, ...]) -> Array:
    """`parameter` is the quantile of all outputs, or of each."""
    error = truth - prediction
    return np.asarray((error * (np.asarray(parameter) - (error < 0))).mean(axis=1))


def deviance(truth: Array, prediction: Array, parameter: float) -> Array:
    """Give Tweedie's unit deviance for the power `parameter`: 1 is Poisson's, and 2 is gamma's."""
    power = parameter
    if power == 0:
        return squared_error(truth, prediction)
    mean = prediction if prediction.min() > 0 else _above_zero(truth, prediction)
    if power == 1:
        half = special.xlogy(truth, truth) - truth * np.log(mean) - truth + mean
    elif power == 2:
        ratio = truth / mean
        half = ratio - np.log(ratio) - 1
    else:
        half = np.maximum(truth, 0) ** (2 - power) / ((1 - power) * (2 - power))
        half = half + mean ** (1 - power) * (mean / (2 - power) - truth / (1 - power))
    return np.asarray(2 * half.mean(axis=1))


def _above_zero(truth: Array, prediction: Array) -> Array:
    """Let a prediction of zero stand where it is right. Elsewhere the deviance is not finite."""
    outside = (prediction < -_ROUNDING) | ((prediction <= 0) & (truth != 0))
    if outside.any():
        raise ValueError(
            f"A deviance needs predictions above zero, but the model gave "
            f"{prediction[outside].min():g}. Train it with a Poisson, gamma or Tweedie "
            f"objective, or use {option('loss', 'squared_error')}."
        )
    return np.asarray(np.maximum(prediction, 1e-300))
