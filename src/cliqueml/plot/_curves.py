"""ICE and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cliqueml._answers.formatting import number
from cliqueml._api.curves import Curves
from cliqueml._data.column import column_from_series
from cliqueml._messages import listing, show
from cliqueml._result.labels import Labels, key_of, parse_labels
from cliqueml.plot import _style as style

_MOST_ICE_LINES = 150
_MOST_TIMES = 5


@style.finished
def curves(
    result: Curves,
    *,
    output: Any = None,
    ice: bool = True,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw partial dependence, over the ICE curves of single rows.

    Parameters
    ----------
    result : Curves
        What `cliqueml.curves` returned.
    output : class label or output position, optional
        By default, the second of two classes, or else the partial dependence of each of the
        ten outputs that move most. Survival curves are drawn at five of their ``times``.
    ice : bool, default=True
        Whether to draw single rows, when there is one output to draw.
    labels : mapping, optional
        Words to show for the feature and the classes. Other names in it are ignored.
    ax : Axes, optional
    """
    if not isinstance(result, Curves):
        raise TypeError(f"Pass the result of cliqueml.curves; got {type(result).__name__}.")
    names = result.classes or list(range(len(result.ice)))
    pdp = result.pdp
    if output is not None and output not in names:
        raise ValueError(f"output must be one of {listing(names)}; got {show(output)}.")
    chosen = sorted(np.argsort(-np.ptp(pdp, axis=1))[: len(style.PALETTE)])
    if result.times:  # Times from first to last, since those that move most are neighbours.
        chosen = sorted(set(np.linspace(0, len(names) - 1, _MOST_TIMES).round().astype(int)))
    if output is not None or (result.classes and len(names) == 2):
        chosen = [1 if output is None else names.index(output)]
    texts = parse_labels({} if labels is None else labels)
    names = [texts.get(key_of(name), name) for name in names] if result.classes else names
    feature = texts.get(key_of(result.feature), result.feature)
    ax = style.axes(ax)
    column = column_from_series(pd.Series(result.grid), result.feature)
    if column.kind == "level":
        x = shown = np.arange(len(result.grid))
        levels = [style.text("missing" if pd.isna(level) else level, 24) for level in result.grid]
        ax.set_xticks(x, levels, rotation=35, ha="right")
    else:
        shown = np.flatnonzero(np.isfinite(column.floats()))
        x = (column.keys if column.keys.dtype.kind == "M" else column.floats())[shown]
        if column.keys.dtype.kind == "m":
            style.tick_durations(ax.xaxis, x)
    scored = np.flatnonzero(~np.isnan(result.ice[0, :, 0]))
    sampled = None
    if ice and len(chosen) == 1:
        rows = style.sample(scored, _MOST_ICE_LINES)
        own = result.ice[chosen[0]][rows][:, shown]
        ax.plot(x, own.T, color=style.GREY, linewidth=0.6, alpha=0.3)
        sampled = style.share_of(len(rows), len(scored), "rows")
    marks = "o-" if column.kind == "level" else "-"
    lines = [
        ax.plot(x, pdp[k, shown], marks, color=colour, linewidth=2.2)[0]
        for k, colour in zip(chosen, style.PALETTE, strict=False)
    ]
    label = "Probability" if result.classes else "Prediction"
    if result.times and len(chosen) > 1:
        label = "Chance of surviving"
        style.legend(ax, lines, [number(result.times[k]) for k in chosen], "Time")
    elif result.times:
        label = f"Chance of surviving to time {number(result.times[chosen[0]])}"
    elif len(chosen) > 1:
        style.legend(ax, lines, [names[k] for k in chosen], "Class" if result.classes else "Output")
    elif len(names) > 1:
        label += f" of {'class' if result.classes else 'output'} {names[chosen[0]]}"
    ax.set(xlabel=style.text(feature, 70), ylabel=style.text(label))
    unit = "times" if result.times else "outputs"
    left_out = style.share_of(len(chosen), len(names), unit) if len(chosen) > 1 else None
    style.remark(ax, sampled, left_out)
    return ax
