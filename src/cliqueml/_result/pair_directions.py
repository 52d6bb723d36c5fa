"""Which way the two features of a pair work together."""

import numpy as np
import pandas as pd

from cliqueml._analysis.directions import MIXED, NONE, Direction
from cliqueml._result.contents import Contents
from cliqueml._typing import Array

#: The share of the effects' variance that the four corners must explain, for a direction.
_LEAST_SHARE = 0.2


def sides(contents: Contents, name: object, rows: Array) -> tuple[Array, str, str] | None:
    """Split a feature's rows into low (-1) and high (1), with gaps at 0, and name both sides."""
    columns = contents.members[name]
    column = contents.column(columns[0], rows)
    codes = column.codes()[~column.missing]
    if len(columns) > 1 or not codes.any() or (column.kind == "level" and codes.max() > 1):
        return None
    cut = np.abs(np.cumsum(np.bincount(codes))[:-1] - len(codes) / 2).argmin()
    found = np.zeros(len(rows))
    found[~column.missing] = np.where(codes > cut, 1, -1)
    if codes.max() > 1:
        return found, "low", "high"
    low, high = pd.Series(column.keys[[(found == side).argmax() for side in (-1, 1)]]).astype(str)
    return found, low.removesuffix(".0"), high.removesuffix(".0")


def pair_direction(contents: Contents, f: int, rows: Array) -> Direction:
    """Give how much more the first feature's step from low to high adds where the second is high."""
    effects = contents.matrix("effects")[rows, f]
    if not effects.any():
        return NONE
    first, second = (sides(contents, name, rows) for name in contents.names[f])
    if first is None or second is None:
        return MIXED
    root = np.sqrt(contents.design.weights[rows])
    main = np.column_stack([np.ones(len(rows)), first[0], second[0]]) * root[:, None]
    both = np.column_stack([effects, first[0] * second[0]]) * root[:, None]
    left, product = (both - main @ np.linalg.lstsq(main, both)[0]).T
    if (left @ product) ** 2 <= _LEAST_SHARE * (left @ left) * max(product @ product, 1):
        return MIXED
    change = float(4 * (left @ product) / (product @ product))
    return Direction("up" if change > 0 else "down", change, first[1:], second[1:])
