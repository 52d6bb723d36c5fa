"""One row, explained."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cliqueml._result import pushes
from cliqueml._result.contents import Contents
from cliqueml._result.explanation import Explanation, contents_of
from cliqueml._result.figures import cell_text
from cliqueml._result.words import outcome_sentence, row_title
from cliqueml.plot import _style as style
from cliqueml.plot._fonts import with_fonts

#: Inches. In a caller's axes that are narrower, the labels of two panels would run together.
_ROOM_FOR_TWO = 6.0
#: Characters of the title that fit in an inch.
_TITLE_DENSITY = 12


@with_fonts
def row(
    explanation: Explanation, row: int, *, k: int = 8, by: str = "size", ax: Axes | None = None
) -> Axes:
    """Draw what helped or hurt one row's prediction and, beside it, which way each feature pushed.

    With `repeats`, the error bars reach one standard error each way.

    Parameters
    ----------
    explanation : Explanation
    row : int
        The row's position.
    k : int, default=8
        How many features to draw.
    by : {"size", "effect", "importance"}, default="size"
        Their order, as in `Explanation.top`.
    ax : Axes, optional
        It holds the importance, and gives half of its room to the effects. If it is narrow, they
        are written beside the bars instead.
    """
    contents = contents_of(explanation)
    top = explanation.top(row, k, by)
    i = contents.row(row)
    labels = (
        f"{contents.title(contents.position(name))} = {_short(value)}"
        for name, value in top.value.items()
    )
    has_effects = contents.effects is not None
    inches = math.inf if ax is None else ax.bbox.width / ax.figure.dpi
    is_narrow = inches < _ROOM_FOR_TWO
    ax = style.list_axes(ax, labels, 8.6 if has_effects else 6.4, margin=1.9)
    colours = [style.BLUE if value >= 0 else style.ORANGE for value in top.importance]
    bars = ax.barh(
        range(len(top)), top.importance, height=0.7, color=colours, xerr=top.get("stderr")
    )
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.importance_label(contents), 36))
    ax.locator_params(axis="x", nbins=4)
    heading = [row_title(contents, i)]
    if has_effects:
        heading.append(outcome_sentence(contents, i))
    width = max(24, int(_TITLE_DENSITY * inches)) if is_narrow else 72
    title = ax.set_title("\n".join(style.text(line, width) for line in heading), loc="left")
    title.set_fontsize(11)
    last = ax
    if has_effects and is_narrow:
        _write_effects(ax, bars, contents, i, top)
    elif has_effects:
        last = _draw_effects(ax, contents, i, top, colours)
    shown = style.share_of(
        len(top), len(contents.names), "pairs" if contents.are_pairs else "features"
    )
    remarks = "\n".join(filter(None, [shown, "± one standard error" * ("stderr" in top)]))
    if contents.settings["labelled"]:
        handles = [Patch(color=style.BLUE), Patch(color=style.ORANGE)]
        style.legend(last, handles, ["helped", "hurt"], remarks or None)
    elif remarks:
        style.legend(last, [], [], remarks)
    return ax


def _write_effects(ax: Axes, bars: Any, contents: Contents, i: int, top: pd.DataFrame) -> None:
    _label_with_effects(ax, bars, contents, top)
    low, high = ax.get_xlim()
    room = 0.5 * (high - low)  # For the labels.
    ax.set_xlim(low - room * (top.importance < 0).any(), high + room * (top.importance >= 0).any())
    ax.locator_params(axis="x", nbins=3)
    name = pushes.output_name(contents, contents.followed[i])
    ax.set_xlabel(f"{ax.get_xlabel()}\n{style.text(f'Labels: effect on {name}', 42)}")


def _draw_effects(ax: Axes, contents: Contents, i: int, top: pd.DataFrame, colours: Any) -> Axes:
    place = ax.get_subplotspec()
    if place is None:
        box = ax.get_position()
        ax.set_position((box.x0, box.y0, 0.46 * box.width, box.height))
        beside = ax.inset_axes((1.17, 0, 1, 1), sharey=ax)
    else:
        halves = place.subgridspec(1, 2, wspace=0.08)
        ax.set_subplotspec(halves[0])
        beside = ax.figure.add_subplot(halves[1], sharey=ax)
    style.axes(beside).spines["left"].set_visible(False)
    beside.tick_params(axis="y", length=0, labelleft=False)
    bars = beside.barh(range(len(top)), top.effect, height=0.7, color=colours)
    _label_with_effects(beside, bars, contents, top)
    reach = top.effect.abs().max() or 1
    room = 0.7 * reach  # For the labels.
    low = top.effect.min() - room if (top.effect < 0).any() else 0
    beside.set_xlim(low, max(0, top.effect.max()) + room)
    beside.locator_params(axis="x", nbins=4)
    style.zero_line(beside, vertical=True)
    name = pushes.output_name(contents, contents.followed[i])
    beside.set_xlabel(style.text(f"Effect on {name}", 36))
    return beside


def _label_with_effects(ax: Axes, bars: Any, contents: Contents, top: pd.DataFrame) -> None:
    texts = [pushes.signed_amount(contents, effect) for effect in top.effect]
    ax.bar_label(bars, texts, padding=3, fontsize=8)


def _short(value: Any) -> str:
    """Write a cell as it is in the data or, where that is long, say that it is rounded."""
    if isinstance(value, tuple):
        return cell_text(tuple(map(_short, value)))
    text = cell_text(value)
    return f"≈{value:.5g}" if pd.api.types.is_float(value) and len(text) > 12 else text
