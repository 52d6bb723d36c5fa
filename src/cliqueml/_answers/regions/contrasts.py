"""Compare a feature's importance between sets of rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.formatting import cell_text, format_ratio, number
from cliqueml._answers.summary.loss_words import mean_loss, measure_of, size_table
from cliqueml._data.column import column_from_series
from cliqueml._messages import listing, show
from cliqueml._printout import Printout, as_html, as_text
from cliqueml._result.arguments import find_feature, find_variable, why_no_values
from cliqueml._result.result import Result
from cliqueml._stats.means import size_ratio, summarise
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
    _printout: Printout = ()

    def __repr__(self) -> str:
        return as_text(self._printout)

    def _repr_html_(self) -> str:
        return as_html(self._printout)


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
        bound = number(float(at), 12, grouped=False) if pd.api.types.is_float(at) else cell_text(at)
        names = [f"{name} {sign} {bound}" for sign in "≤>"]
    return np.where(column.missing, -1, upper.to_numpy(dtype=bool, na_value=False)), names


def contrast(result: Result, feature: Any, by: Any, at: Any) -> Contrast:
    """Compare a feature's values between the sides of `by`."""
    if reason := why_no_values(result):
        raise ValueError(reason)
    f = find_feature(result, feature)
    values = result.values[result.scored, f]
    design = result.scored_design
    by = find_variable(result, by, "by").iloc[result.scored]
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
    name = next(name for name, side in zip(names, sides, strict=True) if side is filled[order[-1]])
    is_rule = at is not None or name not in set(by.dropna().unique())
    where = cell_text(name) if is_rule or by.name is None else f"{by.name} = {cell_text(name)}"
    if (codes < 0).any():
        sides = [*sides, codes < 0]
        names = [*names, "missing"]
    table = pd.concat(
        summarise(values[side, None], design.take(side), pd.Index([0])) for side in sides
    )
    table.insert(0, "n", [int(side.sum()) for side in sides])
    table.index = pd.Index(names, name=by.name)
    lines = [_side_line(result, result.names[f], result.scored[side]) for side in sides]
    printed = pd.concat(lines).set_axis(table.index).fillna("")
    printed.insert(0, "rows", table.n.to_numpy())
    return Contrast(table, ratio, (low, high), [printed, _verdict(result, where, ratio, low, high)])


def _side_line(result: Result, feature: Hashable, rows: Array) -> pd.DataFrame:
    """Write the printed line of one side."""
    table = size_table(result, [feature], rows)
    if result.run.labelled:
        measure = measure_of(result.run)
        table.insert(0, measure.name, number(measure.size(mean_loss(result, rows))))
    return table


def _verdict(result: Result, where: str, ratio: float, low: float, high: float) -> str:
    """Say whether the sides differ, with ratios on the scale of the printed sizes."""
    if np.isnan(ratio):
        return "It does not matter on any side."
    if np.isinf(ratio):
        return "It matters on one side, and not at all on another."
    times, *ends = (format_ratio(measure_of(result.run).ratio(one)) for one in (ratio, low, high))
    if np.isnan(low):
        return f"It matters {times} more for {where}, in too few rows for an interval."
    interval = f"95% interval {' to '.join(ends)}, for these models"
    if low <= 1:
        return f"The sides do not clearly differ: the ratio is {times} ({interval})."
    text = f"It matters {times} more for {where} ({interval})."
    caveat = " That also counts the rows that it misleads, so it is not the ratio of the rises."
    return text + caveat if result.run.labelled else text
