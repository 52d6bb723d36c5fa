"""The directions of a result's features, and of its pairs."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.directions import MIXED, NONE, Direction, find_direction
from cliqueml._analysis.means import mean_interval
from cliqueml._result.contents import Contents
from cliqueml._typing import Array

_MOST_ROWS = 20_000
#: A feature that does not clearly help has a direction only if its effects reach this share of
#: the spread of the predictions.
_LEAST_SIZE = 0.1
_CUTS = np.linspace(0.2, 0.8, 7)
#: The share of the effects' variance that the four corners must explain, for a direction.
_LEAST_SHARE = 0.3


def by_output(contents: Contents, f: int, rows: Array) -> dict[int, Direction]:
    """Give a feature's direction for each output that these rows follow, strongest first."""
    rows = sampled(contents, rows)
    followed = contents.followed[rows]
    found = {int(k): _direction(contents, f, rows[followed == k]) for k in np.unique(followed)}
    return dict(sorted(found.items(), key=lambda item: -abs(np.nan_to_num(item[1].change))))


def direction_labels(contents: Contents, rows: Array) -> list[Any]:
    """Give every feature's direction in a word. Classes are never pooled: together they are mixed."""
    rows = sampled(contents, rows)
    if contents.effects is None or not len(rows):
        return [None] * len(contents.names)
    if len(np.unique(contents.followed[rows])) == 1:
        return [_direction(contents, f, rows).label for f in range(len(contents.names))]
    negligible = [_is_negligible(contents, f, rows) for f in range(len(contents.names))]
    return ["none" if one else "mixed" for one in negligible]


def sampled(contents: Contents, rows: Array) -> Array:
    rows = rows[contents.design.weights[rows] > 0]
    if len(rows) <= _MOST_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))


def _is_negligible(contents: Contents, f: int, rows: Array) -> bool:
    effects = contents.matrix("effects")[rows, f]
    if not effects.any():
        return True
    design = contents.design.take(rows)
    predictions = contents.followed_prediction[rows]
    spread = np.abs(predictions - np.average(predictions, weights=design.weights))
    if design.weights @ np.abs(effects) >= _LEAST_SIZE * (design.weights @ spread):
        return False
    _, low, _ = mean_interval(contents.values[rows, f, None], design)
    return not low[0] > contents.rounding


def _direction(contents: Contents, f: int, rows: Array) -> Direction:
    if contents.are_pairs:
        return _pair_direction(contents, f, rows)
    if _is_negligible(contents, f, rows):
        return NONE
    first, *others = contents.columns[contents.names[f]]
    if others:  # A group's values have no order.
        return MIXED
    deviation = contents.deviation(f, rows)
    column = deviation or contents.column(first, rows)
    bounded = contents.settings["scale"] in ("probability", "label")
    effects = contents.matrix("effects")[rows, f]
    found = find_direction(effects, column, contents.design.weights[rows], bounded)
    if deviation is None or found.kind not in ("up", "down"):
        return found
    span = found.end - found.start
    if contents.column(first, rows[:1]).kind == "date":
        span = pd.Timedelta(seconds=round(span))
    return replace(found, start=None, end=span, quartiles=False, against_similar=True)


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


def _pair_direction(contents: Contents, f: int, rows: Array) -> Direction:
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
