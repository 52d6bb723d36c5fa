"""How well the model predicts, against always guessing the mean or the class shares."""

from __future__ import annotations

from typing import Any

import numpy as np

from cliqueml._data.target import Target
from cliqueml._typing import Array


def model_score(
    target: Target | None, fit: Array, weights: Array | None, as_labels: bool
) -> dict[str, Any] | None:
    """Give the `metric`, its `value`, the `baseline`'s value, and the `skill`.

    Skill is the share of the baseline's error that the model removes: R² for regression, and
    otherwise from the Brier loss or, where only labels were predicted, from the error rate.
    """
    scored = ~np.isnan(fit[:, 0])
    w = (np.ones(len(fit)) if weights is None else weights)[scored]
    if target is None or not w.any():
        return None
    error, accuracy = np.average(fit[scored, 1:], axis=0, weights=w)
    values = target.values[scored]
    if target.classes is None:
        mean = np.average(values, axis=0, weights=w)
        spread = np.average(np.square(values - mean).mean(axis=1), weights=w)
        if as_labels:
            spread = np.minimum(mean, 1 - mean).mean()
        if (values == values[0]).all() or not spread:
            return None
        skill = float(1 - error / spread)
        metric = "R²" if target.task == "regression" else "skill"
        return {"metric": metric, "value": skill, "baseline": 0.0, "skill": skill}
    shares = np.bincount(values, w, len(target.classes)) / w.sum()
    if np.count_nonzero(shares) < 2:
        return None
    skill = 1 - (
        (1 - accuracy) / (1 - shares.max()) if as_labels else error / np.mean(shares * (1 - shares))
    )
    return {
        "metric": "accuracy",
        "value": float(accuracy),
        "baseline": float(shares.max()),
        "skill": float(skill),
    }
