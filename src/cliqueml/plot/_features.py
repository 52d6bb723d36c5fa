"""Plots with one line per feature."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.formatting import numbers
from cliqueml._answers.summary.loss_words import mean_loss, measure_of
from cliqueml._answers.summary.means import ranking_of
from cliqueml._api.comparison import Comparison
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._messages import check_integer
from cliqueml._stats.means import summarise
from cliqueml._typing import Array
from cliqueml.plot import _style as style


@style.with_fonts
def ranking(
    explanation: Explanation, *, k: int = 15, what: str = "values", ax: Axes | None = None
) -> Axes:
    """Draw the `k` leading features' mean importance, with 95% intervals for the fitted models.

    The bars are in units of loss. If those are squared, the upper axis gives the typical error.
    With ``what="effects"`` or ``"shapley"``, they are the mean sizes of those.
    """
    result = result_of(explanation)
    matrix = result.matrix(what)
    table = ranking_of(result)
    label = style.quantity_label(result, "values", mean=True)
    if what != "values":
        table = summarise(np.abs(matrix[result.scored]), result.scored_design, result.names)
        label = style.text(f"Mean size of the {style.signed_name(result, what)}", 60)
    top = table.head(check_integer("k", k, 1))
    ax = style.list_axes(ax, top.index)
    ax.barh(range(len(top)), top["mean"], height=0.7, color=style.BLUE)
    ax.hlines(range(len(top)), top.ci_low, top.ci_high, color="black", linewidth=1.2)
    ax.set_xlabel(label)
    if what == "values" and (measure := measure_of(result.run)).is_root:
        loss = mean_loss(result, result.scored)
        ticks = np.linspace(0, top["mean"].max(), 4)
        upper = ax.secondary_xaxis("top")
        upper.set_xticks(ticks, numbers(measure.size(loss + ticks)))
        upper.set_xlabel(style.text(f"The {measure.title} if the feature is shuffled", 70))
    shown = style.share_of(len(top), len(result.names), "features")
    style.remark(ax, shown, "95% intervals, for the fitted models")
    return ax


@style.with_fonts
def beeswarm(
    explanation: Explanation, *, k: int = 12, what: str = "values", ax: Axes | None = None
) -> Axes:
    """Draw the rows' ``"values"``, ``"effects"`` or ``"shapley"`` values for the `k` leading features.

    The colour is the feature's own value.
    """
    result = result_of(explanation)
    matrix = result.matrix(what)
    names = ranking_of(result).index
    if what != "values":
        names = result.names[style.by_effect(result, what)]
    names = names[: check_integer("k", k, 1)]
    rows = style.sample(result.scored, 1500)
    ax = style.list_axes(ax, names, step=0.38)
    values = matrix[rows][:, [result.position(name) for name in names]]
    shades = ScalarMappable(cmap="viridis")
    for line, name in enumerate(names):
        first, *others = result.columns[name]
        column = result.table.column(result.table.position(first, "feature")).take(rows)
        colours = np.full((len(rows), 4), (0.6, 0.6, 0.6, 1))
        if column.kind != "level" and not others:
            shade = pd.Series(column.floats()).rank(pct=True).to_numpy()
            colours = np.where(np.isnan(shade)[:, None], colours, shades.cmap(shade))
        y = line + _spread(values[:, line], float(np.ptp(values)))
        ax.scatter(values[:, line], y, c=colours, s=7, linewidths=0, alpha=0.8)
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.quantity_label(result, what), 60))
    bar = style.colour_bar(ax, shades, "Feature value (grey: no order)", aspect=35)
    bar.set_ticks([0, 1], labels=["low", "high"])
    features = style.share_of(len(names), len(result.names), "features")
    style.remark(ax, features, style.share_of(len(rows), len(result.scored), "rows"))
    return ax


def _spread(values: Array, span: float) -> Array:
    """Fan out dots that would overlap, alternately up and down."""
    place = pd.Series(values).groupby(np.round(values / (span or 1) * 100)).cumcount().to_numpy()
    offset = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return np.asarray(offset * min(0.05, 0.4 / max(1, np.abs(offset).max())))


@style.with_fonts
def comparison(comparison: Comparison, *, k: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the `k` features that carry most of the difference, each from its mean in a to that in b.

    The bar through b is the 95% interval of the difference. A gap in the mean prediction is drawn
    as its parts, of both signs, and the remainder.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"Pass a Comparison, from compare; got {type(comparison).__name__}.")
    gap = comparison._gap
    top = gap.leading.head(check_integer("k", k, 1))
    shares = [f" ({share:.0%} of the gap)" if share >= 0.1 else "" for share in top.share_of_gap]
    labels = [f"{name}{share}" for name, share in zip(top.index, shares, strict=True)]
    labels += ["Remainder", "Whole difference"] if gap.has_parts else []
    ax = style.list_axes(ax, labels, 7.2, step=0.34, margin=2.0)
    shown = style.share_of(len(top), len(gap.table), "features")
    (_draw_parts if gap.has_parts else _draw_means)(ax, gap, top, shown)
    style.zero_line(ax, vertical=True)
    ax.set_title(style.text(gap_words.verdict(gap), 56, most=280), loc="left", fontsize=10)
    return ax


def _draw_parts(ax: Axes, gap: Gap, top: pd.DataFrame, shown: str | None) -> None:
    totals = pd.DataFrame([gap_words.remainder(gap), gap.overall])
    parts = gap_words.scale_of(gap).size(pd.concat([top, totals]))
    colours = [style.BLUE if part >= 0 else style.ORANGE for part in top.difference]
    ax.barh(range(len(parts)), parts.difference, 0.7, color=[*colours, style.GREY, style.GREY])
    intervals = ax.hlines(range(len(parts)), parts.ci_low, parts.ci_high, "black", linewidth=1.2)
    ax.use_sticky_edges = False
    style.legend(ax, [intervals], ["95% interval"], shown)
    a, b = gap.names.values()
    ax.set_xlabel(style.text(f"Part of the gap in {gap_words.measure(gap)}: {b} less {a}", 60))


def _draw_means(ax: Axes, gap: Gap, top: pd.DataFrame, shown: str | None) -> None:
    top = pd.DataFrame(gap_words.feature_sizes(gap, len(top)), columns=gap.overall.index)
    lines = np.arange(len(top))
    ax.hlines(lines, top.a, top.b, color=style.GREY, linewidth=1, zorder=1)
    interval = (top.a + top.ci_low, top.a + top.ci_high)
    ax.hlines(lines, *interval, color=style.ORANGE, linewidth=5, alpha=0.35)
    dots_a = ax.scatter(top.a, lines, color=style.BLUE, zorder=3)
    dots_b = ax.scatter(top.b, lines, color=style.ORANGE, zorder=3)
    style.legend(ax, [dots_a, dots_b], list(gap.names.values()), shown)
    ax.set_xlabel(style.text(gap_words.feature_title(gap), 60))
