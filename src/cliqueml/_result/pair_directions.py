"""Which way the two features of a pair work together."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cliqueml._analysis.directions import MIXED, NONE, Direction
from cliqueml._result.contents import Contents
from cliqueml._typing import Array

_CUTS = np.linspace(0.2, 0.8, 7)
#: The share of the effects' variance that the four corners must explain, for a direction.
_LEAST_SHARE = 0.3


def _splits(
    contents: Contents, name: Hashable, rows: Array
) -> tuple[Array, tuple[str, str]] | None:
    """Give ways ``(rows, cuts)`` to part low (0) from high (1), centred, and both sides' names."""
    columns = contents.members[name]
    column = contents.column(columns[0], rows)
    codes = column.codes()
    present = codes[~column.missing]
    if len(columns) > 1 or not present.any() or (column.kind == "level" and present.max() > 1):
        return None
    cuts = np.unique(np.minimum(np.quantile(present, _CUTS, method="lower"), present.max() - 1))
    is_high = codes[:, None] > cuts
    centred = (is_high - is_high[~column.missing].mean(axis=0)) * ~column.missing[:, None]
    if present.max() > 1:
        return centred, ("low", "high")
    low, high = pd.Series(column.keys[[(codes == k).argmax() for k in (0, 1)]]).astype(str)
    return centred, (low.removesuffix(".0"), high.removesuffix(".0"))


def pair_direction(contents: Contents, f: int, rows: Array) -> Direction:
    """Give how much more the first feature's step from low to high adds where the second is high."""
    effects = contents.matrix("effects")[rows, f]
    if not effects.any():
        return NONE
    first, second = (_splits(contents, name, rows) for name in contents.names[f])
    if first is None or second is None:
        return MIXED
    weights = contents.design.weights[rows]
    effects = effects - np.average(effects, weights=weights)
    sums = (first[0].T * (weights * effects)) @ second[0]
    sizes = np.maximum((np.square(first[0]).T * weights) @ np.square(second[0]), 1e-300)
    explained = np.square(sums) / sizes
    j, k = np.unravel_index(explained.argmax(), explained.shape)
    if explained[j, k] <= _LEAST_SHARE * (weights @ np.square(effects)):
        return MIXED
    a = first[0][:, j]
    b = second[0][:, k]
    root = np.sqrt(weights)
    design = np.column_stack([a * b, a, b, np.ones(len(rows))]) * root[:, None]
    change = float(np.linalg.lstsq(design, effects * root)[0][0])
    return Direction("up" if change > 0 else "down", change, first[1], second[1])
