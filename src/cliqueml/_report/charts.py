"""The geometry of the report's small charts, which the templates draw without a script."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._result import pushes
from cliqueml._result.contents import Contents
from cliqueml._result.figures import axis_text, cell_text, number, numbers
from cliqueml._typing import Array

#: A mean of fewer rows would be noise, and could give those rows away.
FEWEST_ROWS = 5
_BANDS = 10
_LEVELS = 8


class Scale:
    """Places values along a strip, in per cent, with zero in view."""

    def __init__(self, values: Any) -> None:
        known = np.nan_to_num(np.asarray(values, dtype=float))
        self.low = float(known.min(initial=0))
        self.high = float(known.max(initial=0))

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low or 1), 2)

    def span(self, a: float, b: float) -> str:
        if np.isnan([a, b]).any():
            return "display:none"
        return f"left:{self.at(min(a, b))}%;width:{abs(self.at(b) - self.at(a)):.2f}%"


def bars(entries: Sequence[tuple[str, float]], texts: Sequence[str] = ()) -> list[dict[str, Any]]:
    values = [value for _, value in entries]
    scale = Scale(values)
    return [
        {"label": label, "text": text, "span": scale.span(0, value), "is_negative": value < 0}
        for (label, value), text in zip(entries, texts or numbers(values), strict=True)
    ]


def effect_chart(contents: Contents, f: int) -> dict[str, Any] | None:
    """Give a feature's mean effect by level, as bars, or by band of its values, as a line."""
    first, *others = contents.columns[contents.names[f]]
    if others:
        return None
    rows = contents.weighted_rows
    deviation = contents.deviation(f, rows)
    column = deviation or contents.column(first, rows)
    weights = contents.design.weights[rows]
    weighted = weights * contents.matrix("effects")[rows, f]
    table = pd.DataFrame({"weight": weights, "effect": weighted})
    codes = column.codes()
    if column.kind == "level" or codes.max() < 2:
        sums = _sums(table, codes)
        commonest = sums.weight.nlargest(_LEVELS).index
        means = (sums.effect / sums.weight)[commonest].sort_values(ascending=False)
        values = contents.variable(first, "report").iloc[rows]
        levels = [cell_text(values.iloc[int((codes == code).argmax())]) for code in means.index]
        entries = list(zip(levels, means, strict=True))
        return {"bars": bars(entries, [pushes.signed_amount(contents, mean) for mean in means])}
    x = column.floats()
    known = np.isfinite(x)
    ranks = pd.Series(x[known]).rank(pct=True).to_numpy()
    bands = np.minimum(ranks * _BANDS // 1, _BANDS - 1)
    sums = _sums(table.assign(x=weights * x)[known], bands)
    if len(sums) < 2:
        return None
    centres = (sums.x / sums.weight).to_numpy()
    effects = (sums.effect / sums.weight).to_numpy()
    ends = [axis_text(column, end) for end in centres[[0, -1]]]
    scale = Scale(effects)
    heights = [pushes.signed_amount(contents, height) for height in (scale.low, scale.high)]
    across = f"{first}, against similar rows" if deviation else str(first)
    return _line_chart(centres, [effects], scale, ends, heights) | {"across": across}


def _sums(table: pd.DataFrame, groups: Array) -> pd.DataFrame:
    grouped = table.groupby(groups)
    return grouped.sum()[grouped.size() >= FEWEST_ROWS]


def survival_chart(contents: Contents) -> dict[str, Any] | None:
    """Give the mean curve of the rows in each third of the predicted survival time."""
    rows = contents.weighted_rows
    if len(rows) < 3 * FEWEST_ROWS:
        return None
    thirds = np.array_split(rows[np.argsort(-contents.followed_prediction[rows])], 3)
    predictions = np.asarray(contents.predictions)
    curves = [np.average(predictions[one], 0, contents.design.weights[one]) for one in thirds]
    times = np.array(contents.settings["times"])
    ends = [number(time) for time in times[[0, -1]]]
    return _line_chart(times, curves, Scale([1.0]), ends, ["0%", "100%"]) | {"across": "time"}


def _line_chart(
    x: Array, lines: list[Array], scale: Scale, ends: list[str], heights: list[str]
) -> dict[str, Any]:
    across = 100 * (x - x[0]) / (x[-1] - x[0])
    points = [
        " ".join(f"{a:.1f},{100 - scale.at(b):.1f}" for a, b in zip(across, line, strict=True))
        for line in lines
    ]
    return {"lines": points, "zero": 100 - scale.at(0), "ends": ends, "heights": heights}
