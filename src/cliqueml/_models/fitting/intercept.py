"""Fit a booster's intercept beside an offset.

Given an offset, boosters start from it alone, and spend their trees on reaching the level of y.
So the fit starts from the offset plus an intercept, which then becomes part of the model.
"""

from typing import Any

import numpy as np
from scipy import optimize

from cliqueml._method.links import Link
from cliqueml._models.libraries import library_of
from cliqueml._typing import Array


def with_intercept(
    booster: Any, y: Array, has_classes: bool, params: dict[str, Any]
) -> tuple[float, dict[str, Any]]:
    """Give the intercept, or 0 without an offset, and the arguments of `fit` that start from it."""
    library = library_of(booster)
    name = library.fitting.offset_argument
    key = next((key for key in params if key.rpartition("__")[2] == name), None)
    link = library.objectives.link(booster) if key else None
    if name is None or key is None or link is None:
        return 0.0, params
    prefix = key.removesuffix(name)
    own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
    target = y == np.unique(y)[-1] if has_classes else y.ravel()
    intercept = _intercept(link, params[key], target, own.get("sample_weight"))
    moved = library.fitting.validation_offsets(own, intercept, float(params[key].mean()))
    moved[name] = params[key] + intercept
    return intercept, params | {prefix + k: v for k, v in moved.items()}


def _intercept(link: Link, offset: Array, y: Array, weights: Array | None) -> float:
    """Give the constant with which the offset alone predicts the mean of y."""
    mean = np.average(y, weights=weights)
    level = link.inverted(mean)
    if not np.isfinite(level):  # There are no counts, or one class.
        return -float(offset.mean())

    def excess(intercept: float) -> float:
        return float(np.average(link(offset + intercept), weights=weights) - mean)

    return float(optimize.brentq(excess, level - offset.max() - 1, level - offset.min() + 1))
