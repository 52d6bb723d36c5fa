"""How one column differs between two sets of rows, in a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import number
from cliqueml._data.column import Column, look_like_years
from cliqueml._typing import Array


def how_they_differ(
    columns: Sequence[Column], weights: Sequence[Array], names: Sequence[str]
) -> str:
    """Give the means, or the level whose share grows most. The sentence starts with a space."""
    kinds = {column.kind for column in columns}
    if kinds not in ({"number"}, {"level"}):
        return ""
    sides = list(zip(columns, weights, strict=True))
    shares = [pd.Series(w / w.sum()).groupby(_levels(column)).sum() for column, w in sides]
    level = shares[1].sub(shares[0], fill_value=0).idxmax() if kinds == {"level"} else "missing"
    first, second = (one.get(level, 0) for one in shares)
    if kinds == {"number"}:
        numbers = [(column.floats(), w * np.isfinite(column.floats())) for column, w in sides]
        known = [(x[w > 0], w[w > 0]) for x, w in numbers if w.any()]
        means = [float(np.average(x, weights=w)) for x, w in known]
        # Each difference is judged in standard deviations, which for a share is about a half.
        if len(known) == 2 and np.ptp(means) > 2 * abs(second - first) * known[0][0].std():
            a, b = _distinct(means)
            return f" It averages {b} for {names[1]}, and {a} for {names[0]}."
    if first == second:
        return ""
    return f" It is {level} in {second:.0%} of {names[1]}, and in {first:.0%} of {names[0]}."


def _levels(column: Column) -> Array:
    """Give each cell's level as text. A number is either known or missing."""
    own = column.keys.astype(str) if column.kind == "level" else "known"
    return np.where(column.missing, "missing", own)


def _distinct(means: list[float]) -> list[str]:
    """Write two numbers with three digits, or as many more as tell them apart."""
    for digits in range(3, 16):
        texts = [number(one, digits, grouped=not look_like_years(means)) for one in means]
        if texts[0] != texts[1]:
            break
    return texts
