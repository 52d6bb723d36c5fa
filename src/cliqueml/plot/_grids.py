"""Plots made of coloured tiles, and those of pairs."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullFormatter

from cliqueml._answers.formatting import format_ratio, numbers
from cliqueml._answers.reasons.one_row import row_title
from cliqueml._answers.regions.search import regions_of
from cliqueml._answers.summary.loss_words import measure_of, rises
from cliqueml._answers.summary.means import ranking_of
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._messages import check_integer, show
from cliqueml._question.tasks import REGRESSION
from cliqueml._result.arguments import (
    as_labelled,
    find_cohort,
    find_feature,
    find_row,
    find_variable,
)
from cliqueml._result.labels import Labels
from cliqueml._result.result import Result
from cliqueml._typing import Array
from cliqueml.plot import _style as style

_MOST_COHORTS = 24


def _cohort_means(result: Result, what: str, by: Any) -> tuple[Array, list[Any], Any]:
    """Give the means ``(cohorts, features)``, the cohorts, and what they are cohorts of."""
    cohort = find_cohort(result, by).iloc[result.scored]
    codes, names = style.common_levels(cohort, _MOST_COHORTS)
    shares = (codes == np.arange(len(names))[:, None]) * result.design.weights[result.scored]
    total = shares.sum(axis=1, keepdims=True)
    shares = shares / np.where(total > 0, total, np.nan)
    return style.sizes(result, what, result.scored, shares), names, cohort.name


def _signed_tiles(ax: Axes, tiles: Array, label: str, **options: Any) -> None:
    reach = np.nanmax(np.abs(tiles)) or 1
    image = ax.imshow(
        tiles, cmap=style.DIVERGING, vmin=-reach, vmax=reach, interpolation="nearest", **options
    )
    bar = style.colour_bar(ax, image, style.text(label, 24), aspect=25)
    bar.ax.set_ylim(min(0, np.nanmin(tiles)), max(np.nanmax(tiles), 1e-3 * reach))


@style.finished
def heatmap(
    explanation: Explanation,
    *,
    by: Any = "target",
    k: int = 15,
    what: str = "values",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean ``"values"``, ``"effects"`` or ``"shapley"`` values by cohort, for the `k` largest features.

    A numeric target is cut into quarters.
    """
    result = result_of(explanation, labels)
    is_target = isinstance(by, str) and by == "target"
    if is_target and result.target is None and not result.table.has(by):
        raise ValueError("These rows have no target to group by. Pass by= a column or cohorts.")
    if is_target and result.task is REGRESSION:
        by = pd.qcut(find_variable(result, by, "by"), 4, duplicates="drop").array
    means, cohorts, name = _cohort_means(result, what, by)
    top = np.argsort(-np.nanmax(np.abs(means), axis=0), kind="stable")[: check_integer("k", k, 1)]
    width = max(5.5, 3 + 0.35 * len(cohorts))
    ax = style.list_axes(ax, result.names[top], width, step=max(0.3, 2 / len(top)))
    label = style.quantity_label(result, what, mean=True)
    _signed_tiles(ax, means[:, top].T, label, aspect="auto")
    style.column_labels(ax, cohorts)
    ax.set_xlabel(style.text("" if name is None else name))
    style.remark(ax, style.share_of(len(top), len(result.names), "features"))
    return ax


@style.finished
def region_map(
    explanation: Explanation, *, k: int = 12, labels: Labels = None, ax: Axes | None = None
) -> Axes:
    """Draw which column governs which feature, for the `k` strongest regions."""
    result = result_of(explanation, labels)
    regions = regions_of(result)[: check_integer("k", k, 1)]
    if not regions:
        ax = style.axes(ax, height=2)
        ax.text(0.5, 0.5, "No region was confirmed.", ha="center", va="center")
        ax.set_axis_off()
        return ax
    governors = list(dict.fromkeys(c.column for region in regions for c in region.rule.conditions))
    width = max(5.5, 3.2 + 0.6 * len(governors))
    features = [region.feature for region in regions]
    ax = style.list_axes(ax, features, width, step=max(0.42, 2.2 / len(regions)))
    measure = measure_of(result.run)
    ratios = [measure.ratio(region.ratio) for region in regions]
    norm = LogNorm(1, max([10, *(ratio for ratio in ratios if ratio < np.inf)]))
    tiles = np.full((len(regions), len(governors)), np.nan)
    for line, (region, ratio) in enumerate(zip(regions, ratios, strict=True)):
        for j in {governors.index(condition.column) for condition in region.rule.conditions}:
            tiles[line, j] = shade = min(ratio, norm.vmax or 10)
            label = "only" if ratio == np.inf else format_ratio(ratio)
            style.tile_label(ax, j, line, label, is_dark=norm(shade) > 0.6, size=8)
    image = ax.imshow(tiles, cmap="Blues", norm=norm, aspect="auto")
    ax.set_yticks(np.arange(len(regions) + 1) - 0.5, minor=True)
    ax.set_xticks(np.arange(len(governors) + 1) - 0.5, minor=True)
    ax.grid(which="minor", color="#E5E5E5")
    style.column_labels(ax, governors)
    ax.tick_params(which="minor", length=0)
    label = style.text(f"Ratio of importance (in {measure.name})", 24)
    bar = style.colour_bar(ax, image, label, format="{x:g}×", aspect=25)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="… depends on this column", ylabel="Reliance on this feature …")
    style.remark(ax, style.share_of(len(regions), len(regions_of(result)), "regions"))
    return ax


@style.finished
def pixels(
    explanation: Explanation,
    *,
    row: int | None = None,
    by: Any = None,
    shape: tuple[int, int] | None = None,
    what: str = "values",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw importance or effects as an image, for features that are pixels in reading order.

    Parameters
    ----------
    explanation : Explanation
    row : int, optional
        The position of one row to draw. By default, the mean over rows.
    by : column name, "target" or array of shape (n_rows,), optional
        Draw one tile per class or cohort.
    shape : (height, width), optional
        By default, a square.
    what : {"values", "effects", "shapley"}, default="values"
        Effects that follow each row's own class get a tile per class.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
    """
    result = result_of(explanation, labels)
    p = len(result.names)
    height, width = (math.isqrt(p),) * 2 if shape is None else shape
    if height * width != p:
        raise ValueError(
            f"{p:,} features do not fill {show((height, width))} pixels. Pass shape=(height, width)."
        )
    if row is not None and by is not None:
        raise ValueError("Pass row or by, not both.")
    if row is not None:
        means = style.sizes(result, what, [find_row(result, row)])
        names = [row_title(result, find_row(result, row))]
    else:
        if by is None and what != "values" and result.run.output is None:
            by = np.array(result.run.outputs)[result.followed]
        by = np.full(len(result.fold), "All rows") if by is None else by
        means, names, _ = _cohort_means(result, what, by)
    across = min(len(names), 5 if len(names) <= 15 else 7)
    margin = max(1, height // 4)
    down = -(-len(names) // across)
    ax = style.axes(ax, 5 if across == 1 else 7.5, 3.8 if across == 1 else 1 + 1.5 * down)
    sheet = np.full((down * (height + margin), across * (width + 1) - 1), np.nan)
    for k, name in enumerate(names):
        top = k // across * (height + margin) + margin
        left = k % across * (width + 1)
        sheet[top : top + height, left : left + width] = means[k].reshape(height, width)
        x = left - 0.5 + np.array([0, 1, 1, 0, 0]) * width
        y = top - 0.5 + np.array([0, 0, 1, 1, 0]) * height
        ax.plot(x, y, color="#BBBBBB", linewidth=0.6, clip_on=False)
        title = style.text(name, 18 if across > 1 else 44)
        ax.text(x.min() + width / 2, top - 0.7, title, ha="center", va="bottom", fontsize=9)
    _signed_tiles(ax, sheet, style.quantity_label(result, what, mean=row is None))
    ax.set_axis_off()
    return ax


@style.finished
def pairs(
    explanation: Explanation,
    pair: Any = None,
    *,
    k: int = 15,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean importance of the leading pairs as a matrix, or one pair's effect.

    Parameters
    ----------
    explanation : Explanation
        A run with ``pairs=``, or its ``pairs``.
    pair : (feature, feature), optional
        Draw this pair's effect over its two features. A group is drawn by its first column.
    k : int, default=15
        How many pairs the matrix holds.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
    """
    result = result_of(explanation, labels)
    result = result.pairs or result
    if not result.are_pairs:
        raise ValueError("This explanation has no pairs. Run it again with pairs=10.")
    return _pair_matrix(result, k, ax) if pair is None else _pair_surface(result, pair, ax)


def _pair_matrix(result: Result, k: int, ax: Axes | None) -> Axes:
    leading = ranking_of(result).index[: check_integer("k", k, 1)]
    means = pd.Series(rises(result, leading, result.scored)[:, 0], leading)
    names = list(dict.fromkeys(name for pair in means.index for name in pair))
    tiles = np.full((len(names), len(names)), np.nan)
    reach = means.abs().max() or 1
    width = max(5.5, 3 + 0.5 * len(names))
    ax = style.list_axes(ax, names, width, step=max(0.45, 2.4 / len(names)), margin=1.8)
    for (pair, mean), label in zip(means.items(), numbers(means), strict=True):
        places = [names.index(name) for name in pair]  # type: ignore[attr-defined]
        for i, j in (places, places[::-1]):
            tiles[i, j] = mean
            style.tile_label(ax, j, i, label, is_dark=abs(mean) > 0.6 * reach, size=7)
    colours = style.DIVERGING.with_extremes(bad="#F0F0F0")
    image = ax.imshow(tiles, cmap=colours, vmin=-reach, vmax=reach, aspect="auto")
    label = style.text(style.quantity_label(result, "values", mean=True), 28)
    bar = style.colour_bar(ax, image, label)
    bar.ax.set_ylim(min(0, means.min()), max(means.max(), 1e-3 * reach))
    style.column_labels(ax, names)
    style.remark(ax, f"the leading {len(means)} pairs; grey: not among them")
    return ax


def _pair_surface(result: Result, pair: Any, ax: Axes | None) -> Axes:
    f = find_feature(result, pair)
    rows = style.sample(result.scored)
    effects = style.sizes(result, "effects", slice(None))[:, f]
    rows = rows[np.argsort(np.abs(effects[rows]), kind="stable")]
    names = result.names[f][:: 1 if as_labelled(result, pair) != result.names[f][::-1] else -1]
    first, second = (result.series(result.members[name][0]).iloc[rows] for name in names)
    ax = style.axes(ax, 6.8, 4.8)
    x, has_x = style.positions(ax.xaxis, first)
    y, has_y = style.positions(ax.yaxis, second)
    shown = has_x & has_y
    label = style.text(style.quantity_label(result, "effects"), 44)
    style.signed_points(ax, x, y, effects[rows], label, size=18, shown=shown)
    ax.set(xlabel=style.text(first.name, 70), ylabel=style.text(second.name, 50))
    ax.set_title(style.text(result.title(f)), loc="left")
    style.remark(ax, style.share_of(int(shown.sum()), len(result.scored), "rows"))
    return ax
