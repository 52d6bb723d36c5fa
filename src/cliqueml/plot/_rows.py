"""Plots of one feature's importance or effects over the rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from cliqueml._analysis.contrasts import sides_of
from cliqueml._data.column import column_from_series
from cliqueml._messages import check_choice, show
from cliqueml._result.contents import Contents
from cliqueml._result.explanation import Explanation, contents_of
from cliqueml._typing import Array
from cliqueml.plot import _style as style
from cliqueml.plot._fonts import with_fonts


def _is_auto(argument: Any, contents: Contents) -> bool:
    return isinstance(argument, str) and argument == "auto" and not contents.table.has("auto")


def _region_sides(contents: Contents, f: int) -> pd.Series | None:
    """Label each row as in or out of the feature's region."""
    for region in contents.regions(f):
        codes = np.full(len(contents.fold), -1)
        codes[contents.scored] = ~region.inside
        return pd.Series(
            pd.Categorical.from_codes(codes, pd.Index([str(region.rule), "elsewhere"]))
        )
    return None


@with_fonts
def scatter(
    explanation: Explanation, feature: Any, *, color: Any = "auto", ax: Axes | None = None
) -> Axes:
    """Draw a feature's importance against its value.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
        A group is drawn against its first column.
    color : column name, "target", array of shape (n_rows,), "auto" or None
        ``"auto"`` colours by the feature's region, if it has one.
    ax : Axes, optional
    """
    return _against_value(contents_of(explanation), feature, "values", color, ax)


@with_fonts
def effects(
    explanation: Explanation, feature: Any, *, color: Any = "auto", ax: Axes | None = None
) -> Axes:
    """Draw a feature's effect on the prediction against its value.

    The arguments are those of `scatter`. Where effects follow each row's own class, ``"auto"``
    colours by that class.
    """
    return _against_value(contents_of(explanation), feature, "effects", color, ax)


def _against_value(
    contents: Contents, feature: Any, what: str, color: Any, ax: Axes | None
) -> Axes:
    matrix = contents.matrix(what)
    f = contents.position(feature)
    rows = style.sample(contents.scored)
    colour: pd.Series | None
    if _is_auto(color, contents) and what == "effects" and contents.settings["output"] is None:
        classes = pd.Index(contents.settings["outputs"], dtype=object)
        colour = pd.Series(pd.Categorical.from_codes(contents.followed, classes), name="class")
    elif _is_auto(color, contents):
        colour = _region_sides(contents, f)
    else:
        colour = None if color is None else contents.variable(color, "color")
    own = contents.variable(contents.columns[contents.names[f]][0], "feature").iloc[rows]
    ax = style.axes(ax, 7.0)
    x, shown = positions(ax.xaxis, own)
    rows = rows[shown]
    style.points(ax, x[shown], matrix[rows, f], None if colour is None else colour.iloc[rows])
    style.zero_line(ax, vertical=False)
    ax.set(
        xlabel=style.text(own.name, 70), ylabel=style.text(style.quantity_label(contents, what), 48)
    )
    ax.set_title(style.text(contents.title(f)), loc="left")
    gaps = None if shown.all() else f"{(~shown).sum():,} missing or infinite not drawn"
    style.remark(ax, style.share_of(len(shown), len(contents.scored), "rows"), gaps)
    return ax


def positions(axis: Axis, series: pd.Series) -> tuple[Array, Array]:
    """Place values along an axis, and say which have a place."""
    column = column_from_series(series, series.name)
    if column.kind == "level":
        codes, names = style.common_levels(series, 12)
        slanted: dict[str, Any] = (
            {"rotation": 35, "ha": "right"} if sum(len(str(n)) for n in names) > 45 else {}
        )
        axis.set_ticks(range(len(names)), [style.text(name, 24) for name in names], **slanted)
        return codes + np.random.default_rng(int(axis is axis.axes.yaxis)).uniform(
            -0.25, 0.25, len(codes)
        ), codes >= 0
    if column.keys.dtype.kind == "M":
        axis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        return column.keys, ~column.missing
    return column.floats(), np.isfinite(column.floats())


@with_fonts
def box(
    explanation: Explanation,
    feature: Any,
    *,
    by: Any = "auto",
    at: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw box plots of a feature's importance. Whiskers span all rows; diamonds mark means.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
    by : column name, "target", array of shape (n_rows,) or "auto"
        ``"auto"`` compares the feature's region with the other rows.
    at : value or list of levels, optional
        As in `Explanation.contrast`.
    ax : Axes, optional
    """
    contents = contents_of(explanation)
    f = contents.position(feature)
    rows = contents.scored
    variable = _region_sides(contents, f) if _is_auto(by, contents) else contents.variable(by, "by")
    if variable is None:
        variable = pd.Series(["all rows (no region found)"] * len(contents.fold))
    codes, names = sides_of(variable.iloc[rows], at)
    parts = [
        (name, rows[codes == k])
        for k, name in [*enumerate(names), (-1, "missing")]
        if (codes == k).any()
    ]
    labels = [f"{name} (n = {len(own):,})" for name, own in parts]
    ax = style.list_axes(ax, labels, step=0.7 if len(parts) < 4 else 0.35)
    weights = contents.design.weights
    for line, (_, own) in enumerate(parts):
        values = contents.values[own, f]
        w = weights[own] if weights[own].any() else None
        low, q1, median, q3, high = np.quantile(
            values, np.linspace(0, 1, 5), weights=w, method="inverted_cdf"
        )
        colour = style.PALETTE[line] if len(parts) == 2 else style.BLUE
        ax.hlines(line, low, high, color=colour, linewidth=1.2)
        ax.barh(line, q3 - q1, 0.55, q1, color=colour, edgecolor=colour, zorder=2)
        ax.vlines(median, line - 0.275, line + 0.275, color="black", linewidth=1.2, zorder=3)
        ax.plot(
            np.average(values, weights=w),
            line,
            "D",
            color="white",
            markeredgecolor="black",
            markersize=5,
            zorder=4,
        )
    ax.use_sticky_edges = False
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.importance_label(contents))
    title = (
        contents.names[f] if variable.name is None else f"{contents.names[f]} by {variable.name}"
    )
    ax.set_title(style.text(title), loc="left")
    return ax


@with_fonts
def embedding(
    explanation: Explanation, feature: Any, *, coordinates: Any = "pca", ax: Axes | None = None
) -> Axes:
    """Draw a feature's importance over any two coordinates, such as a map.

    Parameters
    ----------
    explanation : Explanation
    feature : feature name
    coordinates : "pca", "phate", a pair of column names, or array of shape (n_rows, 2)
        ``"pca"`` and ``"phate"`` embed the numeric columns, standardised unless all have a
        similar range, as pixels do. PHATE needs the ``embed`` extra.
    ax : Axes, optional
    """
    contents = contents_of(explanation)
    f = contents.position(feature)
    rows = style.sample(contents.scored)
    if isinstance(coordinates, str):
        check_choice("coordinates", coordinates, ["pca", "phate"], "two columns")
        xy = _embed(contents, rows, coordinates)
        labels = [f"{coordinates.upper()} {k}" for k in (1, 2)]
    else:
        if not isinstance(coordinates, list | tuple) or len(coordinates) != 2:
            frame = pd.DataFrame(coordinates)
            if frame.shape != (len(contents.fold), 2):
                raise ValueError(
                    f"coordinates must be two column names or have shape ({len(contents.fold)}, 2); "
                    f"got shape {frame.shape}."
                )
            coordinates = [frame.iloc[:, 0], frame.iloc[:, 1]]
        pair = [contents.variable(one, "coordinates").iloc[rows] for one in coordinates]
        if any(one.dtype.kind not in "iuf" for one in pair):
            raise TypeError(
                f"coordinates must be numbers; got {show([str(one.dtype) for one in pair])}."
            )
        xy = np.column_stack([one.to_numpy(float, na_value=np.nan) for one in pair])
        labels = [style.text(one.name) if isinstance(one.name, str) else "" for one in pair]
    ax = style.axes(ax, 6.4, 4.8)
    values = contents.values[rows, f]
    order = np.argsort(np.abs(values))
    reach = np.quantile(np.abs(values), 0.98) or np.abs(values).max() or 1
    dots = ax.scatter(
        xy[order, 0],
        xy[order, 1],
        c=values[order],
        s=16,
        cmap=style.DIVERGING,
        vmin=-reach,
        vmax=reach,
        edgecolors="#BBBBBB",
        linewidths=0.25,
    )
    style.colour_bar(ax, dots, style.importance_label(contents), extend="both", aspect=30)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.set_title(style.text(contents.title(f)), loc="left")
    style.remark(ax, style.share_of(len(rows), len(contents.scored), "rows"))
    return ax


def _embed(contents: Contents, rows: Array, method: str) -> Array:
    table = contents.table.take(rows)
    columns = [table.column(j) for j in range(len(table.names))]
    frame = pd.DataFrame({j: c.floats() for j, c in enumerate(columns) if c.kind != "level"})
    frame = frame.where(np.isfinite(frame))
    frame = frame.loc[:, frame.std() > 0]
    if frame.shape[1] < 2:
        raise ValueError("An embedding needs two numeric columns that vary. Pass coordinates.")
    spans = frame.max() - frame.min()
    frame = (frame - frame.mean()).fillna(0) / (
        1 if spans.max() <= 1.5 * spans.median() else frame.std()
    )
    if method == "pca":
        from sklearn.decomposition import PCA

        return np.asarray(PCA(2, random_state=0).fit_transform(frame.to_numpy()))
    try:
        import phate
    except ImportError as error:
        raise ImportError(
            "PHATE is not installed. Install cliqueml's embed extra, or use 'pca'."
        ) from error
    return np.asarray(phate.PHATE(random_state=0, verbose=0).fit_transform(frame.to_numpy()))
