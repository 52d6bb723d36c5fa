"""Links from raw tree sums ``(rows, outputs)`` to what the model's own prediction returns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from cliqueml._typing import Array

#: A mean of leaf shares below this is rounding left over from a true zero.
_ROUNDING = 1e-13


def identity(raw: Array) -> Array:
    return raw


def shares(raw: Array) -> Array:
    """Probabilities that the leaves hold directly."""
    return np.where(raw < _ROUNDING, 0.0, np.where(raw > 1 - _ROUNDING, 1.0, raw))


def second_share(raw: Array) -> Array:
    """Two classes, of which the leaves hold the second's probability."""
    return shares(np.hstack([1 - raw, raw]))


def sigmoid(raw: Array) -> Array:
    return np.asarray(special.expit(raw))


def scaled_sigmoid(scale: float, raw: Array) -> Array:
    return sigmoid(scale * raw)


def two_classes(link: Callable[[Array], Array], raw: Array) -> Array:
    """Add the first class to a link that gives the second's probability."""
    second = link(raw)
    return np.hstack([1 - second, second])


def softmax(raw: Array) -> Array:
    return np.asarray(special.softmax(raw, axis=1))


def exp(raw: Array) -> Array:
    return np.asarray(np.exp(raw))


def softplus(raw: Array) -> Array:
    return np.asarray(np.logaddexp(0, raw))


def signed_square(raw: Array) -> Array:
    return np.asarray(raw * np.abs(raw))


def certain(raw: Array) -> Array:
    """The probability of the only class that a model saw."""
    return np.ones((len(raw), 1))
