"""Plots of pairs of features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cliqueml._messages import check_integer
from cliqueml._result.contents import Contents
from cliqueml._result.explanation import Explanation, contents_of
from cliqueml._result.figures import numbers
from cliqueml.plot import _style as style
from cliqueml.plot._fonts import with_fonts
from cliqueml.plot._grids import column_labels
from cliqueml.plot._rows import positions


@with_fonts
def pairs(
    explanation: Explanation, pair: Any = None, *, k: int = 15, ax: Axes | None = None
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
    ax : Axes, optional
    """
    contents = contents_of(explanation)
    contents = contents.pairs or contents
    if not contents.are_pairs:
        raise ValueError("This explanation has no pairs. Run it again with pairs=10.")
    return _matrix(contents, k, ax) if pair is None else _surface(contents, pair, ax)


def _matrix(contents: Contents, k: int, ax: Axes | None) -> Axes:
    means = contents.ranking["mean"].head(check_integer("k", k, 1))
    names = list(dict.fromkeys(name for pair in means.index for name in pair))
    tiles = np.full((len(names), len(names)), np.nan)
    reach = means.abs().max() or 1
    ax = style.list_axes(
        ax, names, max(5.5, 3 + 0.5 * len(names)), step=max(0.45, 2.4 / len(names)), margin=1.8
    )
    for (pair, mean), label in zip(means.items(), numbers(means), strict=True):
        places = [names.index(name) for name in pair]  # type: ignore[attr-defined]
        for i, j in (places, places[::-1]):
            tiles[i, j] = mean
            colour = "white" if abs(mean) > 0.6 * reach else "black"
            ax.text(j, i, label, ha="center", va="center", fontsize=7, color=colour)
    colours = style.DIVERGING.with_extremes(bad="#F0F0F0")
    image = ax.imshow(tiles, cmap=colours, vmin=-reach, vmax=reach, aspect="auto")
    bar = style.colour_bar(
        ax, image, style.text(style.importance_label(contents, "Mean importance"), 28)
    )
    bar.ax.set_ylim(min(0, means.min()), max(means.max(), 1e-3 * reach))
    column_labels(ax, names)
    style.remark(ax, f"the leading {len(means)} pairs; grey: not among them")
    return ax


def _surface(contents: Contents, pair: Any, ax: Axes | None) -> Axes:
    f = contents.position(pair)
    rows = style.sample(contents.scored)
    effects = contents.matrix("effects")[:, f]
    rows = rows[np.argsort(np.abs(effects[rows]), kind="stable")]
    names = pair if tuple(pair) == contents.names[f][::-1] else contents.names[f]
    first, second = (
        contents.variable(contents.members[name][0], "pair").iloc[rows] for name in names
    )
    ax = style.axes(ax, 6.8, 4.8)
    x, has_x = positions(ax.xaxis, first)
    y, has_y = positions(ax.yaxis, second)
    shown = has_x & has_y
    reach = np.quantile(np.abs(effects[rows]), 0.98) or np.abs(effects[rows]).max() or 1
    dots = ax.scatter(
        x[shown],
        y[shown],
        c=effects[rows[shown]],
        s=18,
        cmap=style.DIVERGING,
        vmin=-reach,
        vmax=reach,
        edgecolors="#BBBBBB",
        linewidths=0.25,
    )
    style.colour_bar(
        ax,
        dots,
        style.text(style.quantity_label(contents, "effects"), 44),
        extend="both",
        aspect=30,
    )
    ax.set(xlabel=style.text(first.name, 70), ylabel=style.text(second.name, 50))
    ax.set_title(style.text(contents.title(f)), loc="left")
    style.remark(ax, style.share_of(int(shown.sum()), len(contents.scored), "rows"))
    return ax
