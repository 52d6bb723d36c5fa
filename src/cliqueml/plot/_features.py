"""Plots with one line per feature."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from cliqueml._messages import check_integer
from cliqueml._result.explanation import Explanation, contents_of
from cliqueml._typing import Array
from cliqueml.plot import _style as style
from cliqueml.plot._fonts import with_fonts


@with_fonts
def ranking(explanation: Explanation, *, k: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the `k` leading features' mean importance, with 95% intervals."""
    contents = contents_of(explanation)
    top = contents.ranking.head(check_integer("k", k, 1))
    ax = style.list_axes(ax, top.index)
    ax.barh(range(len(top)), top["mean"], height=0.7, color=style.BLUE)
    ax.hlines(range(len(top)), top.ci_low, top.ci_high, color="black", linewidth=1.2)
    ax.set_xlabel(style.importance_label(contents, "Mean importance"))
    style.remark(ax, style.share_of(len(top), len(contents.names), "features"))
    return ax


@with_fonts
def beeswarm(
    explanation: Explanation, *, k: int = 12, what: str = "values", ax: Axes | None = None
) -> Axes:
    """Draw the rows' ``"values"`` or ``"effects"`` for the `k` leading features.

    The colour is the feature's own value.
    """
    contents = contents_of(explanation)
    matrix = contents.matrix(what)
    names = contents.ranking.index
    if what == "effects":
        sizes = contents.design.weights[contents.scored] @ np.abs(matrix[contents.scored])
        names = contents.names[np.argsort(-sizes, kind="stable")]
    names = names[: check_integer("k", k, 1)]
    rows = style.sample(contents.scored, 1500)
    ax = style.list_axes(ax, names, step=0.38)
    values = matrix[rows][:, [contents.position(name) for name in names]]
    for line, name in enumerate(names):
        first, *others = contents.columns[name]
        column = contents.table.column(contents.table.position(first, "feature")).take(rows)
        shade = np.full(len(rows), np.nan)
        if column.kind != "level" and not others:
            shade = pd.Series(column.floats()).rank(pct=True).to_numpy()
        colours = np.where(
            np.isnan(shade)[:, None], (0.6, 0.6, 0.6, 1), ScalarMappable(cmap="viridis").cmap(shade)
        )
        y = line + _spread(values[:, line], float(np.ptp(values)))
        ax.scatter(values[:, line], y, c=colours, s=7, linewidths=0, alpha=0.8)
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.quantity_label(contents, what), 60))
    bar = style.colour_bar(
        ax, ScalarMappable(cmap="viridis"), "Feature value (grey: no order)", aspect=35
    )
    bar.set_ticks([0, 1], labels=["low", "high"])
    features = style.share_of(len(names), len(contents.names), "features")
    style.remark(ax, features, style.share_of(len(rows), len(contents.scored), "rows"))
    return ax


def _spread(values: Array, span: float) -> Array:
    """Fan out dots that would overlap, alternately up and down."""
    place = pd.Series(values).groupby(np.round(values / (span or 1) * 100)).cumcount().to_numpy()
    offset = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return np.asarray(offset * min(0.05, 0.4 / max(1, np.abs(offset).max())))
