"""Predictions, the truth and the leading effects over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from cliqueml._answers.formatting import capitalised
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.summary.timeline import means_over_time, times_of
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._data.column import column_from_series
from cliqueml._messages import check_integer
from cliqueml._result.arguments import as_labelled
from cliqueml._result.labels import Labels
from cliqueml._typing import Array
from cliqueml.plot import _style as style

_MOST_POINTS = 600


@style.finished
def timeline(
    explanation: Explanation,
    time: Any = None,
    *,
    k: int = 4,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictions and the truth over time and, below them, the `k` largest effects.

    Rows of one time are averaged with their `sample_weight`, as are neighbouring times if there
    are over 600. Times at which no row was held out show only the truth.

    Parameters
    ----------
    explanation : Explanation
    time : name of a column or index level, or array of shape (n_rows,), optional
        Dates, periods, durations or numbers, in any order. By default, the dates in the index,
        or else the only date column, or else a numeric index.
    k : int, default=4
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
        It holds the predictions, and gives up room for the effects.
    """
    result = result_of(explanation, labels)
    effects = style.sizes(result, "effects", slice(None))
    features = style.by_effect(result)[: check_integer("k", k, 1)]
    times = times_of(result, as_labelled(result, time))
    lines = np.column_stack(
        [result.followed_truth, result.followed_prediction, effects[:, features]]
    )
    x, means, remark = means_over_time(result, times, lines, _MOST_POINTS)
    truth, prediction, *pushes = means.T

    ax = style.axes(ax, 8.6, 3.0 + 0.85 * len(features))
    drawn = {}
    if not np.isnan(truth).all():
        as_dots = result.task.categorical and set(truth) <= {0, 1}
        drawn["truth"] = _line(ax, x, truth, "#555555", as_dots)
    drawn["prediction"] = _line(ax, x, prediction, style.ORANGE)
    if (untested := np.isnan(prediction)).any():
        band: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": "#EEEEEE"}
        drawn["never held out"] = ax.fill_between(x, 0, 1, where=untested, zorder=0, **band)
    style.legend(ax, list(drawn.values()), list(drawn))
    name = prediction_scale(result).name(article="")
    ax.set_ylabel(style.text(capitalised(name), 24))
    style.remark(ax, remark, style.share_of(len(features), len(result.names), "features"))

    strips = _strips_below(ax, len(features))
    for strip, f, push in zip(strips, features, pushes, strict=True):
        _line(strip, x, push, style.BLUE)
        strip.fill_between(x, push, color=style.BLUE, alpha=0.25, linewidth=0)
        style.zero_line(strip, vertical=False)
        style.legend(strip, [], [], result.title(f))
    heading = style.text(style.quantity_label(result, "effects"), 80)
    strips[0].set_title(heading, loc="left", fontsize=10)
    _label_times(strips[-1], times)
    return ax


def _strips_below(ax: Axes, n: int) -> list[Axes]:
    """Give part of the room of `ax` to `n` axes that share its times, and one scale."""
    if (place := ax.get_subplotspec()) is None:
        box = ax.get_position()
        edges = {"left": box.x0, "right": box.x1, "bottom": box.y0, "top": box.y1}
        place = ax.figure.add_gridspec(1, 1, **edges)[0]
    is_laid_out = ax.figure.figure.get_layout_engine() is not None
    spacing = None if is_laid_out else 0.5  # Room for the heading.
    cells = place.subgridspec(n + 1, 1, height_ratios=[3] + [1] * n, hspace=spacing)
    ax.set_subplotspec(cells[0])
    strips = [ax.figure.add_subplot(cells[j + 1], sharex=ax) for j in range(n)]
    for upper, lower in zip([ax, *strips], strips, strict=False):
        upper.tick_params(labelbottom=False)
        style.axes(lower).sharey(strips[0])
    return strips


def _line(ax: Axes, x: Array, y: Array, colour: str, as_dots: bool = False) -> Any:
    """Draw a line, with a dot for each point that has no neighbour to join."""
    missing = np.pad(np.isnan(y), 1, constant_values=True)
    dots = (missing[:-2] & missing[2:] & ~missing[1:-1]) | as_dots
    shape = "." if as_dots else ".-" if dots.any() else "-"
    return ax.plot(x, y, shape, color=colour, linewidth=1, markersize=4, markevery=dots)[0]


def _label_times(ax: Axes, times: pd.Series) -> None:
    """Show dates in their own time zone."""
    kind = column_from_series(times, times.name).keys.dtype.kind
    zone = times.dt.tz if times.dtype.kind == "M" else None
    if kind == "M":
        locator = AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
    unit = "days" if kind == "m" else zone
    name = "Time" if times.name is None else times.name
    ax.set_xlabel(style.text(f"{name} ({unit})" if unit else name, 70))
