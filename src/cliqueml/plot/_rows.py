"""Plots of single rows: one feature over all rows, or one row over its features."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from cliqueml._answers.directions.directions import own_curve
from cliqueml._answers.formatting import cell_text, number
from cliqueml._answers.output_scale import effect_scale
from cliqueml._answers.reasons.one_row import outcome_sentence, row_title, top_features
from cliqueml._answers.regions.contrasts import sides_of
from cliqueml._answers.regions.search import feature_regions
from cliqueml._answers.summary.loss_words import measure_of, own_losses
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._messages import check_choice, show
from cliqueml._result.arguments import find_feature, find_row, find_variable
from cliqueml._result.labels import Labels
from cliqueml._result.result import Result
from cliqueml._typing import Array
from cliqueml.plot import _style as style

#: Inches. In a caller's axes that are narrower, the labels of two panels would run together.
_ROOM_FOR_TWO = 6.0
#: Characters of the title that fit in an inch.
_TITLE_DENSITY = 12


def _is_auto(argument: Any, result: Result) -> bool:
    return isinstance(argument, str) and argument == "auto" and not result.table.has("auto")


def _region_sides(result: Result, f: int) -> pd.Series | None:
    """Label each row as in or out of the feature's region."""
    for region in feature_regions(result, f):
        codes = np.full(len(result.fold), -1)
        codes[result.scored] = ~region.inside
        sides = pd.Index([region.rule.in_short, "elsewhere"])
        return pd.Series(pd.Categorical.from_codes(codes, sides))
    return None


@style.finished
def scatter(
    explanation: Explanation,
    feature: Any,
    *,
    color: Any = "auto",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a feature's importance against its value.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
        A group is drawn against its first column.
    color : column name, "target", array of shape (n_rows,), "auto" or None
        ``"auto"`` colours by the feature's region, if it has one.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
    """
    return _against_value(result_of(explanation, labels), feature, "values", color, ax)


@style.finished
def effects(
    explanation: Explanation,
    feature: Any,
    *,
    color: Any = "auto",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a feature's effect on the prediction against its value, with the model's mean curve.

    The arguments are those of `scatter`. Where effects follow each row's own class, ``"auto"``
    colours by that class.
    """
    return _against_value(result_of(explanation, labels), feature, "effects", color, ax)


def _against_value(result: Result, feature: Any, what: str, color: Any, ax: Axes | None) -> Axes:
    f = find_feature(result, feature)
    rows = style.sample(result.scored)
    colour: pd.Series | None
    if _is_auto(color, result) and what == "effects" and result.run.output is None:
        classes = pd.Index(result.run.outputs, dtype=object)
        colour = pd.Series(pd.Categorical.from_codes(result.followed, classes), name="class")
    elif _is_auto(color, result):
        colour = _region_sides(result, f)
    else:
        colour = None if color is None else find_variable(result, color, "color")
    own = result.series(result.columns[result.names[f]][0]).iloc[rows]
    ax = style.axes(ax, 7.0)
    x, shown = style.positions(ax.xaxis, own)
    rows = rows[shown]
    style.points(
        ax,
        x[shown],
        style.sizes(result, what, rows)[:, f],
        None if colour is None else colour.iloc[rows],
    )
    line = _draw_trend(ax, result, f) if what == "effects" else None
    style.zero_line(ax, vertical=False)
    ax.set_xlabel(style.text(own.name, 70))
    ax.set_ylabel(style.text(style.quantity_label(result, what), 48))
    ax.set_title(style.text(result.title(f)), loc="left")
    left_out = None if shown.all() else f"{(~shown).sum():,} missing or infinite not drawn"
    style.remark(ax, style.share_of(len(shown), len(result.scored), "rows"), left_out, line)
    return ax


def _draw_trend(ax: Axes, result: Result, f: int) -> str | None:
    """Draw the model's mean curve, if it is that of these rows, and say so."""
    if (trend := own_curve(result, f)) is None:
        return None
    x = trend.values.keys if trend.values.keys.dtype.kind == "M" else trend.values.floats()
    heights = effect_scale(result).factor * trend.heights
    ax.plot(x[trend.order], heights[trend.order], color="black", linewidth=1.4)
    return "line: the model's mean"


@style.finished
def box(
    explanation: Explanation,
    feature: Any,
    *,
    by: Any = "auto",
    at: Any = None,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw box plots of a feature's importance. Whiskers span all rows; a diamond is the
    importance in all of a box's rows together.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
    by : column name, "target", array of shape (n_rows,) or "auto"
        ``"auto"`` compares the feature's region with the other rows.
    at : value or list of levels, optional
        As in `Explanation.contrast`.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
    """
    result = result_of(explanation, labels)
    f = find_feature(result, feature)
    rows = result.scored
    variable = _region_sides(result, f) if _is_auto(by, result) else find_variable(result, by, "by")
    if variable is None:
        variable = pd.Series(["all rows (no region found)"] * len(result.fold))
    codes, names = sides_of(variable.iloc[rows], at)
    parts = [
        (name, rows[codes == k])
        for k, name in [*enumerate(names), (-1, "missing")]
        if (codes == k).any()
    ]
    texts = [f"{name} (n = {len(own):,})" for name, own in parts]
    ax = style.list_axes(ax, texts, step=0.7 if len(parts) < 4 else 0.35)
    weights = result.design.weights
    for line, (_, own) in enumerate(parts):
        values = style.sizes(result, "values", own)[:, f]
        w = weights[own] if weights[own].any() else None
        low, q1, median, q3, high = np.quantile(
            values, np.linspace(0, 1, 5), weights=w, method="inverted_cdf"
        )
        colour = style.PALETTE[line] if len(parts) == 2 else style.BLUE
        ax.hlines(line, low, high, color=colour, linewidth=1.2)
        ax.barh(line, q3 - q1, 0.55, q1, color=colour, edgecolor=colour, zorder=2)
        ax.vlines(median, line - 0.275, line + 0.275, color="black", linewidth=1.2, zorder=3)
        shares = np.full(len(own), 1 / len(own)) if w is None else w / w.sum()
        mean = style.sizes(result, "values", own, shares[None])[0, f]
        ax.plot(mean, line, "D", color="white", markeredgecolor="black", markersize=5, zorder=4)
    ax.use_sticky_edges = False
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.quantity_label(result, "values"), 60))
    by_what = "" if variable.name is None else f" by {variable.name}"
    ax.set_title(style.text(f"{result.names[f]}{by_what}"), loc="left")
    return ax


@style.finished
def embedding(
    explanation: Explanation,
    feature: Any,
    *,
    coordinates: Any = "pca",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a feature's importance over any two coordinates, such as a map.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
    coordinates : "pca", "phate", a pair of column names, or array of shape (n_rows, 2)
        ``"pca"`` and ``"phate"`` embed the numeric columns, standardised unless all have a
        similar range, as pixels do. PHATE needs the ``embed`` extra.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
    """
    result = result_of(explanation, labels)
    f = find_feature(result, feature)
    rows = style.sample(result.scored)
    if isinstance(coordinates, str):
        check_choice("coordinates", coordinates, ["pca", "phate"], "two columns")
        xy = _embed(result, rows, coordinates)
        texts = [f"{coordinates.upper()} {k}" for k in (1, 2)]
    else:
        if not isinstance(coordinates, list | tuple) or len(coordinates) != 2:
            frame = pd.DataFrame(coordinates)
            if frame.shape != (len(result.fold), 2):
                raise ValueError(
                    f"coordinates must be two column names or have shape ({len(result.fold)}, 2); "
                    f"got shape {frame.shape}."
                )
            coordinates = [frame.iloc[:, 0], frame.iloc[:, 1]]
        pair = [find_variable(result, one, "coordinates").iloc[rows] for one in coordinates]
        if any(one.dtype.kind not in "iuf" for one in pair):
            raise TypeError(
                f"coordinates must be numbers; got {show([str(one.dtype) for one in pair])}."
            )
        xy = np.column_stack([one.to_numpy(float, na_value=np.nan) for one in pair])
        texts = [style.text(one.name) if isinstance(one.name, str) else "" for one in pair]
    ax = style.axes(ax, 6.4, 4.8)
    values = style.sizes(result, "values", rows)[:, f]
    order = np.argsort(np.abs(values))
    label = style.text(style.quantity_label(result, "values"), 44)
    style.signed_points(ax, xy[order, 0], xy[order, 1], values[order], label, size=16)
    ax.set(xlabel=texts[0], ylabel=texts[1])
    ax.set_title(style.text(result.title(f)), loc="left")
    style.remark(ax, style.share_of(len(rows), len(result.scored), "rows"))
    return ax


def _embed(result: Result, rows: Array, method: str) -> Array:
    table = result.table.take(rows)
    columns = [table.column(j) for j in range(len(table.names))]
    frame = pd.DataFrame({j: c.floats() for j, c in enumerate(columns) if c.kind != "level"})
    frame = frame.where(np.isfinite(frame))
    frame = frame.loc[:, frame.std() > 0]
    if frame.shape[1] < 2:
        raise ValueError("An embedding needs two numeric columns that vary. Pass coordinates.")
    spans = frame.max() - frame.min()
    scale = 1 if spans.max() <= 1.5 * spans.median() else frame.std()
    points = ((frame - frame.mean()).fillna(0) / scale).to_numpy()
    if method == "pca":
        from sklearn.decomposition import PCA

        return np.asarray(PCA(2, random_state=0).fit_transform(points))
    try:
        import phate
    except ImportError as error:
        raise ImportError(
            "PHATE is not installed. Install cliqueml's embed extra, or use 'pca'."
        ) from error
    return np.asarray(phate.PHATE(random_state=0, verbose=0).fit_transform(points))


@style.finished
def row(
    explanation: Explanation,
    row: int,
    *,
    k: int = 8,
    by: str = "size",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each feature did to one row's error and, beside it, which way each feature pushed.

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
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional
        It holds the importance, and gives half of its room to the effects. If it is narrow, they
        are written beside the bars instead.
    """
    result = result_of(explanation, labels)
    top = top_features(result, row, k, by)
    i = find_row(result, row)
    texts = (
        f"{result.title(result.position(name))} = {_short(value)}"
        for name, value in top.value.items()
    )
    has_effects = result.effects is not None
    inches = math.inf if ax is None else ax.bbox.width / ax.figure.dpi
    is_narrow = inches < _ROOM_FOR_TWO
    ax = style.list_axes(ax, texts, 8.6 if has_effects else 6.4, margin=1.9)
    colours = [style.BLUE if value >= 0 else style.ORANGE for value in top.importance]
    rise, loss = measure_of(result.run).rise, own_losses(result, np.array([i]))
    errors = rise(loss + top.importance, top.stderr) if "stderr" in top else None
    bars = ax.barh(
        range(len(top)), rise(loss, top.importance), height=0.7, color=colours, xerr=errors
    )
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(style.quantity_label(result, "values"), 36))
    ax.locator_params(axis="x", nbins=4)
    heading = [row_title(result, i)]
    if has_effects:
        heading.append(outcome_sentence(result, i))
    width = max(24, int(_TITLE_DENSITY * inches)) if is_narrow else 72
    ax.set_title("\n".join(style.text(line, width) for line in heading), loc="left", fontsize=11)
    last = ax
    if has_effects and is_narrow:
        _write_effects(ax, bars, result, i, top)
    elif has_effects:
        last = _draw_effects(ax, result, i, top, colours)
    unit = "pairs" if result.are_pairs else "features"
    shown = style.share_of(len(top), len(result.names), unit)
    remarks = "\n".join(filter(None, [shown, "± one standard error" if "stderr" in top else None]))
    if result.run.labelled:
        handles = [Patch(color=style.BLUE), Patch(color=style.ORANGE)]
        style.legend(last, handles, ["less error", "more error"], remarks or None)
    elif remarks:
        style.legend(last, [], [], remarks)
    return ax


def _write_effects(ax: Axes, bars: Any, result: Result, i: int, top: pd.DataFrame) -> None:
    _label_with_effects(ax, bars, result, top)
    low, high = ax.get_xlim()
    room = 0.5 * (high - low)  # For the labels.
    ax.set_xlim(low - room * (top.importance < 0).any(), high + room * (top.importance >= 0).any())
    ax.locator_params(axis="x", nbins=3)
    name = effect_scale(result).name(result.followed[i])
    ax.set_xlabel(f"{ax.get_xlabel()}\n{style.text(f'Labels: effect on {name}', 42)}")


def _draw_effects(ax: Axes, result: Result, i: int, top: pd.DataFrame, colours: Any) -> Axes:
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
    effects = effect_scale(result).factor * top.effect
    bars = beside.barh(range(len(top)), effects, height=0.7, color=colours)
    _label_with_effects(beside, bars, result, top)
    reach = effects.abs().max() or 1
    room = 0.7 * reach  # For the labels.
    low = effects.min() - room if (top.effect < 0).any() else 0
    beside.set_xlim(low, max(0, effects.max()) + room)
    beside.locator_params(axis="x", nbins=4)
    style.zero_line(beside, vertical=True)
    name = effect_scale(result).name(result.followed[i])
    beside.set_xlabel(style.text(f"Effect on {name}", 36))
    return beside


def _label_with_effects(ax: Axes, bars: Any, result: Result, top: pd.DataFrame) -> None:
    scale = effect_scale(result)
    signs = np.where(top.effect > 0, "+", "\N{MINUS SIGN}")
    texts = [
        s + scale.amount(one) if one else "0" for s, one in zip(signs, top.effect, strict=True)
    ]
    ax.bar_label(bars, texts, padding=3, fontsize=8)


def _short(value: Any) -> str:
    """Write a cell as it is in the data or, where that is long, say that it is rounded."""
    if isinstance(value, tuple):
        return cell_text(tuple(map(_short, value)))
    text = cell_text(value)
    return (
        f"≈{number(float(value), 5)}" if pd.api.types.is_float(value) and len(text) > 12 else text
    )
