"""Whether a region only reflects that probabilities move most near one half."""

import numpy as np
import pandas as pd

from cliqueml._data.column import Column
from cliqueml._typing import Array

_KNOTS = np.linspace(0, 1, 7)[:-1]
#: Below this ratio of effects, among rows alike in value and prediction, no contrast is left.
_LEAST_RATIO = 1.2


def is_saturation(
    effects: Array, chances: Array, own: Column, inside: Array, weights: Array
) -> bool:
    """If the log-odds are additive, a row's effect follows from its own value and its probability.

    So being inside the region then adds nothing to a smooth fit on those two. All are ``(rows,)``.
    """
    sizes = np.abs(effects)
    codes = own.codes()
    by_value = (
        np.eye(codes.max() + 1)[codes]
        if own.kind == "level" and codes.max() < 12
        else _hinges(codes)
    )
    by_chance = _hinges(chances)
    design = (by_value[:, :, None] * by_chance[:, None]).reshape(len(sizes), -1)
    if design.shape[1] > len(sizes) / 2:
        return False
    root = np.sqrt(weights)[:, None]
    targets = np.column_stack([np.log(sizes + 0.05 * sizes.mean()), inside]) * root
    size, lean = (targets - design * root @ np.linalg.lstsq(design * root, targets)[0]).T
    has_overlap = lean @ lean > 0.1 * np.cov(inside, aweights=weights) * weights.sum()
    return bool(has_overlap and size @ lean < np.log(_LEAST_RATIO) * (lean @ lean))


def _hinges(values: Array) -> Array:
    ranks = pd.Series(values).rank(pct=True).to_numpy()
    return np.column_stack([np.ones(len(ranks)), np.maximum(ranks[:, None] - _KNOTS, 0)])
