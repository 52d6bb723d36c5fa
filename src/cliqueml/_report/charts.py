"""The geometry of the report's small charts, which the templates draw without a script."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cliqueml._result import pushes
from cliqueml._result.contents import Contents
from cliqueml._result.directions import trend_of
from cliqueml._result.figures import axis_text, cell_text, number, numbers
from cliqueml._result.mean_curves import cells_of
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
    """Give a feature's trend: by level as bars, or by band of its values as a line."""
    first, *others = contents.columns[contents.names[f]]
    if others:
        return None
    trend = trend_of(contents, f, contents.weighted_rows)
    n_rows = contents.settings["reference_rows"] if contents.curves else len(contents.weighted_rows)
    if trend.values.kind == "level" or len(trend.weights) <= 2:
        commonest = np.argsort(-trend.weights, kind="stable")[:_LEVELS]
        shown = [k for k in commonest if round(trend.weights[k] * n_rows) >= FEWEST_ROWS]
        shown.sort(key=lambda k: -trend.heights[k])
        levels = cells_of(trend.values)
        entries = [(cell_text(levels[k]), trend.heights[k]) for k in shown]
        return {
            "bars": bars(entries, [pushes.signed_amount(contents, mean) for _, mean in entries])
        }
    centres, heights = trend.bands(int(np.clip(n_rows // FEWEST_ROWS, 1, _BANDS)))
    if len(centres) < 2:
        return None
    ends = [axis_text(trend.values, end) for end in centres[[0, -1]]]
    scale = Scale(heights)
    labels = [pushes.signed_amount(contents, height) for height in (scale.low, scale.high)]
    across = str(first) if contents.centres is None else f"{first}, against similar rows"
    across += ", in all rows of the run" * bool(
        contents.curves and "selected_from" in contents.settings
    )
    return _line_chart(centres, [heights], scale, ends, labels) | {"across": across}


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
