"""The geometry of the report's small charts, which the templates draw without a script."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.directions.directions import by_output, own_curve, row_counts, trend_of
from cliqueml._answers.formatting import axis_text, number, told_apart, value_text
from cliqueml._answers.output_scale import effect_scale, prediction_scale, time_unit
from cliqueml._answers.summary import timeline
from cliqueml._data.column import column_from_series
from cliqueml._present.report.formats import Format
from cliqueml._present.report.variables import in_local_time
from cliqueml._result.mean_curves import cells_of
from cliqueml._result.result import Result
from cliqueml._stats.directions import Direction, Trend
from cliqueml._typing import Array

#: A mean of fewer rows would be noise, and could give those rows away.
FEWEST_ROWS = 5
_BANDS = 10
_LEVELS = 8
_TIMES = 400
_TIME_TICKS = 5


class Strip:
    """Places values along a strip, in per cent, with an `anchor` in view."""

    def __init__(self, values: Any, anchor: float = 0) -> None:
        known = np.nan_to_num(np.asarray(values, dtype=float))
        self.low = float(known.min(initial=anchor))
        self.high = float(known.max(initial=anchor))

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low or 1), 2)

    def span(self, a: float, b: float) -> str:
        if np.isnan([a, b]).any():
            return "display:none"
        return f"left:{self.at(min(a, b))}%;width:{abs(self.at(b) - self.at(a)):.2f}%"


def bars(
    labels: Sequence[str], values: Any, texts: Sequence[str], scale: Strip | None = None
) -> list[dict[str, Any]]:
    scale = scale or Strip(values)
    return [
        {"label": label, "text": text, "span": scale.span(0, value), "is_negative": value < 0}
        for label, value, text in zip(labels, values, texts, strict=True)
    ]


def effect_chart(result: Result, f: int) -> dict[str, Any] | None:
    """Draw a feature's trend, as bars or a line, with the two values that its sentence names."""
    first, *others = result.columns[result.names[f]]
    trend = trend_of(result, f, result.weighted_rows)
    if others and (not result.curves or trend.values.kind == "level" or len(trend.weights) <= 2):
        return None
    (direction,) = by_output(result, f, result.scored).values()
    named = named_places(trend, direction)
    n_rows = result.run.reference_rows if result.curves else len(result.weighted_rows)
    factor = effect_scale(result).factor
    write = Format.of_sizes(factor * trend.heights, effect_scale(result).unit)
    is_yes_or_no = len(trend.weights) <= 2 and result.centres is None
    has_levels = trend.values.kind == "level" or is_yes_or_no
    if has_levels or (direction.kind == "level" and len(named) == 2):
        if result.curves and not result.curves.exact:  # They would be those of other rows.
            return None
        counts = row_counts(result, f, trend, n_rows)
        commonest = np.argsort(-counts, kind="stable")[: _LEVELS * has_levels]
        common = [k for k in commonest if counts[k] >= FEWEST_ROWS]
        shown = sorted({*common, *named}, key=lambda k: -trend.heights[k])
        cells = cells_of(trend.values.take(np.array(shown, int)))
        levels = [value_text(cell, trend.values.kind == "level") for cell in cells]
        heights = factor * trend.heights[shown]
        return {"bars": bars(levels, heights, [write(one, signed=True) for one in heights])}
    x, heights = trend.bands(int(np.clip(n_rows // FEWEST_ROWS, 1, _BANDS)))
    marks = []
    if own_curve(result, f):  # The sentence was read off this very curve.
        extremes = {trend.order[0], trend.order[-1]} if len(trend.order) > _BANDS else set()
        places = [k for k in trend.order if k in named or k not in extremes]
        x = trend.values.floats()[places]
        heights = trend.heights[places]
        marks = [places.index(k) for k in named if k in places and len(named) > 1]
    if len(x) < 2:
        return None
    across = str(first) if result.centres is None else f"{first}, against similar rows"
    if result.curves and result.run.selected_from is not None:
        across += ", in all rows of the run"
    ends = [axis_text(trend.values, end) for end in x[[0, -1]]]
    if trend.values.kind == "number":
        ends = list(map(Format.of_cells(trend.values.floats(), noise=1e-7), x[[0, -1]]))
    chart = _line_chart(x, {"": factor * heights}, write, ends, across, marks=marks)
    is_what_if = marks and not direction.turn
    return chart | {"marked": told_apart(direction.start, direction.end) if is_what_if else None}


def named_places(trend: Trend, direction: Direction) -> list[int]:
    """Give the places, among a trend's values, of those that a direction's sentence names."""
    is_what_if = direction.kind != "mixed" and np.isfinite(direction.change)
    names = [direction.start, direction.end] if is_what_if else []
    names = names or [value for value, _ in direction.turn]
    if direction.kind == "level" and not names:
        names = [direction.best]
    cells = cells_of(trend.values)
    return sorted({cells.index(name) for name in names if name in cells})


def survival_chart(result: Result) -> dict[str, Any] | None:
    """Give the mean curve of the rows in each third of the predicted survival time."""
    rows = result.weighted_rows
    if len(rows) < 3 * FEWEST_ROWS:
        return None
    thirds = np.array_split(rows[np.argsort(-result.followed_prediction[rows])], 3)
    chances = 100 * np.asarray(result.predictions)
    curves = {
        f"{risk} risk": np.average(chances[third], 0, result.design.weights[third])
        for risk, third in zip(["Lowest", "Middle", "Highest"], thirds, strict=True)
    }
    times = np.array(result.run.times)
    ends = [number(time) for time in times[[0, -1]]]
    across = f"Time, in {time_unit(result)}"
    return _line_chart(times, curves, Format(0, unit="%"), ends, across, Strip([100]))


def timeline_chart(result: Result) -> dict[str, Any] | None:
    """Give the prediction and the truth over time, if the rows are in the order of their dates."""
    times = timeline.dated(result)
    if len(times) != 1 or not times[0].is_monotonic_increasing or times[0].nunique() < 3:
        return None
    if result.effects is None or result.run.output is None:
        return None
    lines = np.column_stack([result.followed_prediction, result.followed_truth])
    x, means, remark = timeline.means_over_time(result, in_local_time(times[0]), lines, _TIMES)
    is_tested = ~np.isnan(means[:, 0])
    if is_tested.sum() < 2:
        return None
    output = prediction_scale(result)
    prediction, truth = output.factor * means[is_tested].T
    named = {"The prediction": prediction} | ({} if np.isnan(truth).any() else {"The truth": truth})
    column = column_from_series(pd.Series(x[is_tested]), "time")
    first, last = column.floats()[[0, -1]]
    ends = [axis_text(column, tick) for tick in np.linspace(first, last, _TIME_TICKS)]
    scale = Strip(list(named.values()), anchor=prediction[0])
    write = Format.of_sizes(scale.high - scale.low or scale.high, output.level_unit)
    return _line_chart(column.floats(), named, write, ends, remark, scale)


def _line_chart(
    x: Array,
    lines: Mapping[str, Array],
    write: Format,
    ends: list[str],
    across: str,
    scale: Strip | None = None,
    marks: Sequence[int] = (),
) -> dict[str, Any]:
    """`marks` are points of the first line."""
    scale = scale or Strip(list(lines.values()))
    lefts = (100 * (x - x[0]) / (x[-1] - x[0])).round(1)
    points = {
        name: [(left, round(100 - scale.at(y), 1)) for left, y in zip(lefts, line, strict=True)]
        for name, line in lines.items()
    }
    return {
        "lines": points,
        "marks": [next(iter(points.values()))[k] for k in marks],
        "zero": 100 - np.clip(scale.at(0), 0, 100),
        "heights": [write(end, signed=scale.low < 0) for end in (scale.high, scale.low)],
        "ends": ends,
        "across": across,
    }
