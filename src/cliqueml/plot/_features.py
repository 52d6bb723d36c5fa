"""Plots with one line per feature."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.summary.loss_words import rises
from cliqueml._answers.summary.means import ranking_of
from cliqueml._api.comparison import Comparison
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._messages import check_integer
from cliqueml._result.labels import Labels
from cliqueml._result.result import Result
from cliqueml._stats.means import summarise
from cliqueml._typing import Array
from cliqueml.plot import _style as style


@style.finished
def ranking(
    explanation: Explanation,
    *,
    k: int = 15,
    what: str = "values",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the `k` leading features' mean importance, with 95% intervals for the fitted models.

    The bars are those of the report: for a squared loss, the rise in the typical error.
    With ``what="effects"`` or ``"shapley"``, they are the mean sizes of those.
    """
    result = result_of(explanation, labels)
    k = check_integer("k", k, 1)
    if what == "values":
        names = ranking_of(result).index[:k]
        top = pd.DataFrame(
            rises(result, names, result.scored), names, ["mean", "ci_low", "ci_high"]
        )
        label = style.quantity_label(result, what)
    else:
        sizes = np.abs(style.sizes(result, what, result.scored))
        top = summarise(sizes, result.scored_design, result.names).head(k)
        label = f"Mean size of the {style.signed_name(result, what)}"
    ax = style.list_axes(ax, top.index)
    ax.barh(range(len(top)), top["mean"], height=0.7, color=style.BLUE)
    ax.hlines(range(len(top)), top.ci_low, top.ci_high, color="black", linewidth=1.2)
    ax.set_xlabel(style.text(label, 60))
    shown = style.share_of(len(top), len(result.names), "features")
    style.remark(ax, shown, "95% intervals, for the fitted models")
    return ax


@style.finished
def beeswarm(
    explanation: Explanation,
    *,
    k: int = 12,
    what: str = "values",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows' ``"values"``, ``"effects"`` or ``"shapley"`` values for the `k` leading features.

    The colour is the feature's own value. A category's levels are ordered by their mean effect, and
    its name shows the lowest and the highest.
    """
    result = result_of(explanation, labels)
    names = ranking_of(result).index
    if what != "values":
        names = result.names[style.by_effect(result, what)]
    names = names[: check_integer("k", k, 1)]
    rows = style.sample(result.scored, 1500)
    places = [result.position(name) for name in names]
    texts, ranks = zip(*(_shades(result, f, rows) for f in places), strict=True)
    ax = style.list_axes(ax, texts, step=0.38)
    values = style.sizes(result, what, rows)[:, places]
    shades = ScalarMappable(cmap="viridis")
    for line, rank in enumerate(ranks):
        colours = np.where(np.isnan(rank)[:, None], (0.6, 0.6, 0.6, 1), shades.cmap(rank))
        y = line + _spread(values[:, line], float(np.ptp(values)))
        ax.scatter(values[:, line], y, c=colours, s=7, linewidths=0, alpha=0.8)
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.quantity_label(result, what), 60))
    bar = style.colour_bar(ax, shades, "Feature value\n(grey: none)", aspect=35)
    bar.set_ticks([0, 1], labels=["low", "high"])
    features = style.share_of(len(names), len(result.names), "features")
    style.remark(ax, features, style.share_of(len(rows), len(result.scored), "rows"))
    return ax


def _shades(result: Result, f: int, rows: Array) -> tuple[str, Array]:
    """Give a feature's label, and each row's place from low (0) to high (1), or NaN."""
    column = result.first_column(f, rows)
    is_level = column.kind == "level"
    has_order = result.effects is not None or not is_level
    if len(result.columns[result.names[f]]) > 1 or column.missing.all() or not has_order:
        return result.title(f), np.full(len(rows), np.nan)
    if not is_level:
        return result.title(f), pd.Series(column.floats()).rank(pct=True).to_numpy()
    levels = pd.Series(column.keys.astype(str)).mask(column.missing)
    means = pd.Series(result.matrix("effects")[rows, f]).groupby(levels).mean().sort_values()
    places = pd.Series(np.linspace(0, 1, len(means)), means.index)
    ends = f"low: {means.index[0]}, high: {means.index[-1]}"
    return f"{result.title(f)} ({ends})", levels.map(places).to_numpy(float)


def _spread(values: Array, span: float) -> Array:
    """Fan out dots that would overlap, alternately up and down."""
    place = pd.Series(values).groupby(np.round(values / (span or 1) * 100)).cumcount().to_numpy()
    offset = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return np.asarray(offset * min(0.05, 0.4 / max(1, np.abs(offset).max())))


@style.finished
def comparison(
    comparison: Comparison, *, k: int = 12, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Draw the `k` features that carry most of the difference, each from its mean in a to that in b.

    The bar through b is the 95% interval of the difference. A gap in the mean prediction is drawn
    as its parts, of both signs, and the remainder.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"Pass a Comparison, from compare; got {type(comparison).__name__}.")
    gap = comparison._gap.relabelled(labels)
    top = gap.leading.head(check_integer("k", k, 1))
    shares = [f" ({share:.0%} of the gap)" if share >= 0.1 else "" for share in top.share_of_gap]
    texts = [f"{name}{share}" for name, share in zip(top.index, shares, strict=True)]
    texts += ["Remainder", "Whole difference"] if gap.has_parts else []
    ax = style.list_axes(ax, texts, 7.2, step=0.34, margin=2.0)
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
