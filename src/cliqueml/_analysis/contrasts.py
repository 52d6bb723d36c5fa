"""Compare a feature's importance between sets of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.means import Design, summarise, t_quantile
from cliqueml._analysis.rules import format_value
from cliqueml._data.column import column_from_series
from cliqueml._messages import listing, show
from cliqueml._printout import Printout, as_html, as_text
from cliqueml._typing import Array

MOST_SIDES = 50


@dataclass(frozen=True, eq=False)
class Contrast:
    """A feature's importance on each side of a threshold, or at each level.

    Attributes
    ----------
    table : DataFrame
        One line per side: ``n``, then the columns of `Explanation.summary`. Rows where ``by``
        is missing have a line of their own, which `ratio` leaves out.
    ratio : float
        The largest mean absolute value over the smallest. For a squared loss, its root is printed.
    interval : (float, float)
        The 95% interval of `ratio`, for these two sides.
    """

    table: pd.DataFrame
    ratio: float
    interval: tuple[float, float]
    _printed: pd.DataFrame | None = None
    #: Turns a ratio of losses into one of the printed sizes.
    _of_sizes: Callable[[float], float] = float

    def _printout(self) -> Printout:
        return [self.table if self._printed is None else self._printed, self._verdict()]

    def _verdict(self) -> str:
        if np.isnan(self.ratio):
            return "It does not matter on any side."
        if np.isinf(self.ratio):
            return "It matters on one side, and not at all on another."
        ratio, low, high = map(format_ratio, map(self._of_sizes, (self.ratio, *self.interval)))
        if np.isnan(self.interval[0]):
            return f"It matters {ratio} more on one side, in too few rows for an interval."
        interval = f"95% interval {low} to {high}, for these models"
        if self.interval[0] <= 1:
            return f"The sides do not clearly differ: the ratio is {ratio} ({interval})."
        return f"It matters {ratio} more on one side ({interval})."

    def __repr__(self) -> str:
        return as_text(self._printout())

    def _repr_html_(self) -> str:
        return as_html(self._printout())


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):,.0f}×"


def size_ratio(size: Array, high: Array, low: Array, design: Design) -> tuple[float, float, float]:
    """Give the ratio of two sides' mean sizes, and its 95% interval on the log scale."""
    w = design.weights
    top, bottom = (np.average(size[side], weights=w[side]) for side in (high, low))
    if not bottom:
        return (np.inf, np.inf, np.inf) if top else (np.nan, np.nan, np.nan)
    units = [design.take(side).n_units() for side in (high, low)]
    if not top or min(units) < 2 - 1e-9:
        return float(top / bottom), np.nan, np.nan
    terms = np.zeros(len(size))
    for sign, side, mean, n in zip((1, -1), (high, low), (top, bottom), units, strict=True):
        deviations = w[side] * (size[side] / mean - 1) / w[side].sum()
        terms[side] = sign * deviations * np.sqrt(n / (n - 1))
    squares = np.square(design.per_unit(terms))
    # Where a few rows hold most of the spread, it is poorly known: Satterthwaite's degrees.
    degrees = 2 * squares.sum() ** 2 / np.square(squares).sum() if squares.any() else np.inf
    reach = np.exp(t_quantile(min(degrees, sum(units) - 2)) * np.sqrt(squares.sum()))
    return float(top / bottom), float(top / bottom / reach), float(top / bottom * reach)


def sides_of(by: pd.Series, at: Any) -> tuple[Array, list[Any]]:
    """Number each row's side, with -1 where `by` is missing, and name the sides."""
    name = "by" if by.name is None else str(by.name)
    column = column_from_series(by, name)
    if at is None and (column.kind == "level" or by.nunique() <= 2):
        codes, levels = pd.factorize(by, sort=True)
        if len(levels) > MOST_SIDES:
            raise ValueError(f"{name!r} has {len(levels):,} levels. Choose some with at=[...].")
        return codes, list(levels)
    if column.kind == "level":
        chosen = list(at) if pd.api.types.is_list_like(at) else [at]
        unknown = [level for level in chosen if not by.isin([level]).any()]
        if unknown:
            raise ValueError(
                f"{name!r} has no level {listing(unknown)}; it has {listing(by.dropna().unique())}."
            )
        upper = by.isin(chosen)
        names = ["other", ", ".join(map(str, chosen))]
    else:
        if at is None:  # The lower median, or the value before it if that is the largest.
            present = by.dropna().sort_values()
            below_largest = present[present < present.iloc[-1]].iloc[-1]
            at = min(present.iloc[(len(present) - 1) // 2], below_largest)
        try:
            if not pd.api.types.is_scalar(at):
                raise TypeError
            upper = by > at
        except TypeError:
            raise TypeError(f"at must be one value of {name!r}; got {show(at)}.") from None
        names = [f"{name} {sign} {format_value(at)}" for sign in "≤>"]
    return np.where(column.missing, -1, upper.to_numpy(dtype=bool, na_value=False)), names


def contrast(
    values: Array, by: pd.Series, at: Any, design: Design, describe: Callable[[Array], pd.DataFrame]
) -> Contrast:
    """`describe` writes the printed line for a mask of rows."""
    codes, names = sides_of(by, at)
    sides = [codes == k for k in range(len(names))]
    filled = [side for side in sides if design.weights[side].any()]
    if len(filled) < 2:
        raise ValueError(
            f"All rows with values fall on one side of {listing(names)}, so there is nothing to "
            "compare. Choose another by or at."
        )
    sizes = [np.average(np.abs(values[side]), weights=design.weights[side]) for side in filled]
    order = np.argsort(sizes, kind="stable")
    ratio, low, high = size_ratio(np.abs(values), filled[order[-1]], filled[order[0]], design)
    if (codes < 0).any():
        sides = [*sides, codes < 0]
        names = [*names, "missing"]
    table = pd.concat(
        summarise(values[side, None], design.take(side), pd.Index([0])) for side in sides
    )
    table.insert(0, "n", [int(side.sum()) for side in sides])
    table.index = pd.Index(names, name=by.name)
    printed = pd.concat(map(describe, sides)).set_axis(table.index).fillna("")
    printed.insert(0, "rows", table.n.to_numpy())
    return Contrast(table, ratio, (low, high), printed)
