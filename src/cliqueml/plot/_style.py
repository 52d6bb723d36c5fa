"""What all plots share: axes, labels, colours, fonts and sampling."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any, ParamSpec

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from cliqueml._answers.formatting import axis_text, capitalised
from cliqueml._answers.output_scale import OutputScale, effect_scale
from cliqueml._answers.shapley.parts import shapley_scale
from cliqueml._answers.summary.loss_words import measure_of, own_losses
from cliqueml._answers.summary.words import importance_name
from cliqueml._data.column import column_from_series
from cliqueml._result.result import Result
from cliqueml._typing import Array

#: Okabe and Ito's colour-blind-safe palette, extended from Paul Tol's.
PALETTE = [
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#000000",
]
BLUE = PALETTE[0]
ORANGE = PALETTE[1]
GREY = "#999999"
DIVERGING = LinearSegmentedColormap.from_list("cliqueml", ["#B35806", "#FFFFFF", "#08519C"])
MOST_POINTS = 4000
_SECONDS = {"days": 86_400, "h": 3600, "min": 60, "s": 1}
_LEGEND: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "title_fontsize": 9,
    "alignment": "left",
}
Arguments = ParamSpec("Arguments")


def axes(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(name: Any, width: int = 42, most: int = 130) -> str:
    """Wrap a name, and keep matplotlib from reading dollar signs as mathematics."""
    lines = textwrap.wrap(str(name), width, max_lines=max(3, most // width + 1), placeholder="…")
    return "\n".join(lines).replace("$", r"\$")


def list_axes(
    ax: Axes | None,
    labels: Iterable[Any],
    width: float = 6.4,
    step: float = 0.3,
    margin: float = 1.3,
) -> Axes:
    """Give axes with one labelled line per entry, the first on top."""
    texts = [text(" × ".join(map(str, one)) if isinstance(one, tuple) else one) for one in labels]
    tallest = max(label.count("\n") + 1 for label in texts)
    widest = max(len(line) for label in texts for line in label.split("\n"))
    height = margin + len(texts) * max(step, 0.19 * tallest)
    ax = axes(ax, width + 0.08 * max(0, widest - 18), height)
    ax.set_yticks(range(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def column_labels(ax: Axes, names: Iterable[Any]) -> None:
    texts = [text(name, 28) for name in names]
    is_crowded = len(texts) * max(map(len, texts)) > 40
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(texts)), texts, **(slanted if is_crowded else {}))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def tile_label(ax: Axes, x: int, y: int, label: str, is_dark: bool, size: int) -> None:
    colour = "white" if is_dark else "black"
    ax.text(x, y, label, ha="center", va="center", fontsize=size, color=colour)


def quantity_label(result: Result, what: str, mean: bool = False) -> str:
    """Name the "values", the "effects" or the "shapley" values, as `sizes` gives them."""
    if what == "values":
        return f"Importance: {importance_name(result.run)}"
    return capitalised(f"{'mean ' if mean else ''}{signed_name(result, what)}")


def _scale(result: Result, what: str) -> OutputScale:
    return effect_scale(result) if what == "effects" else shapley_scale(result)


def signed_name(result: Result, what: str) -> str:
    scale = _scale(result, what)
    name = f"{'effect on' if what == 'effects' else 'Shapley value in'} {scale.name()}"
    return f"{name} (in {scale.unit})" if scale.unit else name


def sizes(result: Result, what: str, rows: Any, shares: Array | None = None) -> Array:
    """Give ``(rows, features)`` in the reader's units, as the report does.

    With `shares` ``(cohorts, rows)`` that sum to one, give a line for each cohort.
    """
    matrix = result.matrix(what)[rows]
    losses = own_losses(result, rows)[:, None]
    if shares is not None:
        matrix, losses = shares @ matrix, shares @ losses
    if what == "values":
        return np.asarray(measure_of(result.run).rise(losses, matrix))
    return np.asarray(_scale(result, what).factor * matrix)


def by_effect(result: Result, what: str = "effects") -> Array:
    """Give the features' positions, from the largest mean absolute effect down."""
    rows = result.scored
    sizes = result.design.weights[rows] @ np.abs(result.matrix(what)[rows])
    return np.argsort(-sizes, kind="stable")


def zero_line(ax: Axes, vertical: bool) -> None:
    (ax.axvline if vertical else ax.axhline)(0, color=GREY, linewidth=0.8, zorder=0)


def remark(ax: Axes, *parts: str | None) -> None:
    """Say above the plot what was left out."""
    if any(parts):
        ax.set_title("\n".join(filter(None, parts)), loc="right", fontsize=8, color="#555555")


def share_of(shown: int, total: int, what: str) -> str | None:
    return f"{shown:,} of {total:,} {what}" if shown < total else None


def sample(rows: Array, most: int = MOST_POINTS) -> Array:
    """Draw rows in a fixed random order, so that no cohort is painted over the others."""
    return np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[Any], title: Any = None) -> None:
    title = None if title is None else "\n".join(text(s, 24) for s in str(title).split("\n"))
    texts = [text(label, 24) for label in labels]
    ax.legend(handles, texts, title=title, **_LEGEND, loc="upper left", bbox_to_anchor=(1, 1))


def colour_bar(ax: Axes, mappable: ScalarMappable, label: str, **options: Any) -> Any:
    bar = ax.figure.colorbar(mappable, ax=ax, label=label, **options)
    bar.outline.set_visible(False)
    return bar


def common_levels(series: pd.Series, most: int) -> tuple[Array, list[Any]]:
    """Number the commonest levels in their own order, then "other" and "missing" if needed."""
    codes, levels = pd.factorize(series, sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    names = [*levels[kept], "other"] if len(levels) > most else list(levels[kept])
    numbers = np.full(len(levels) + 1, len(kept))
    numbers[kept] = np.arange(len(kept))
    numbers[-1] = len(names)
    return numbers[codes], [*names, "missing"] if (codes < 0).any() else names


def positions(axis: Axis, series: pd.Series) -> tuple[Array, Array]:
    """Place values along an axis, and say which have a place."""
    column = column_from_series(series, series.name)
    if column.kind == "level":
        codes, names = common_levels(series, 12)
        is_crowded = sum(len(str(name)) for name in names) > 45
        slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if is_crowded else {}
        axis.set_ticks(range(len(names)), [text(name, 24) for name in names], **slanted)
        rng = np.random.default_rng(int(axis is axis.axes.yaxis))
        return codes + rng.uniform(-0.25, 0.25, len(codes)), codes >= 0
    if column.keys.dtype.kind == "M":
        axis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        return column.keys, ~column.missing
    if column.kind == "date":
        tick_durations(axis, column.floats()[~column.missing])
    return column.floats(), np.isfinite(column.floats())


def tick_durations(axis: Axis, seconds: Array) -> None:
    longest = np.abs(seconds).max(initial=0)
    unit = next((name for name, size in _SECONDS.items() if longest >= 3 * size), "s")
    ticks: Any = np.unique(seconds) / _SECONDS[unit]
    if len(ticks) > 1:
        ticks = MaxNLocator(6).tick_values(ticks[0], ticks[-1])
    axis.set_ticks(np.multiply(ticks, _SECONDS[unit]), [f"{tick:,.12g} {unit}" for tick in ticks])


def signed_points(
    ax: Axes, x: Array, y: Array, values: Array, label: str, size: int, shown: Any = slice(None)
) -> None:
    """Draw the `shown` rows as dots, coloured by signed values, on a scale that suits all rows."""
    reach = np.quantile(np.abs(values), 0.98) or np.abs(values).max() or 1
    scale: dict[str, Any] = {"cmap": DIVERGING, "vmin": -reach, "vmax": reach}
    edges: dict[str, Any] = {"edgecolors": "#BBBBBB", "linewidths": 0.25}
    dots = ax.scatter(x[shown], y[shown], size, values[shown], **scale, **edges)
    colour_bar(ax, dots, label, extend="both", aspect=30)


def points(ax: Axes, x: Array, y: Array, colour: pd.Series | None) -> None:
    """Draw rows as dots, coloured by a number, a date or a level."""
    style: dict[str, Any] = {"s": 14 if len(x) < 1500 else 7, "alpha": 0.75, "linewidths": 0}
    if colour is None:
        ax.scatter(x, y, color=BLUE, **style)
        return
    column = column_from_series(colour, colour.name)
    if column.kind == "level" or colour.nunique() <= 2:
        codes, names = common_levels(colour, len(PALETTE))
        n_own = min(len(PALETTE), colour.nunique())
        shades = [*PALETTE[:n_own], GREY, "#CCCCCC"]
        ax.scatter(x, y, c=[shades[code] for code in codes], **style)
        handles = [ax.plot([], [], "o", color=shade)[0] for shade in shades[: len(names)]]
        legend(ax, handles, names, colour.name)
        return
    numbers = column.floats()
    known = np.isfinite(numbers)
    ordered = np.sort(numbers[known])
    ax.scatter(x[~known], y[~known], color=GREY, **style)
    ranks = _ranks_among(ordered, numbers[known])  # So a skewed column uses all colours.
    dots = ax.scatter(x[known], y[known], c=ranks, cmap="viridis", vmin=0, vmax=1, **style)
    label = text("" if colour.name is None else colour.name)
    bar = colour_bar(ax, dots, label if known.all() else f"{label} (grey: missing)", aspect=30)
    marks = np.unique(np.quantile(ordered, np.linspace(0.02, 0.98, 5), method="nearest"))
    bar.set_ticks(_ranks_among(ordered, marks), labels=[axis_text(column, mark) for mark in marks])


def _ranks_among(ordered: Array, values: Array) -> Array:
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(below / (2 * len(ordered)))


def finished(plot: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    """Finish a plot. Large ticks get commas, and a name gets a font that has its letters."""

    @wraps(plot)
    def drawing(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Axes:
        ax = plot(*args, **kwargs)
        for axis in (ax.xaxis, ax.yaxis):
            is_plain = type(axis.get_major_formatter()) is ScalarFormatter
            if is_plain and 10_000 <= np.abs(axis.get_view_interval()).max() < 1e9:
                axis.set_major_formatter("{x:,.12g}")
        for label in ax.figure.findobj(Text):
            if not label.get_text().isascii():
                own = font_manager.get_font(font_manager.findfont(label.get_fontproperties()))
                printable = filter(str.isprintable, label.get_text())
                lacking = [one for one in printable if not own.get_char_index(ord(one))]
                families = filter(None, map(_family_with, lacking))
                label.set_fontfamily(list(dict.fromkeys([*label.get_fontfamily(), *families])))
        return ax

    return drawing


@cache
def _fonts() -> list[font_manager.FontEntry]:
    """List plain fonts, with those that were installed after matplotlib made its own list."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    upright = [entry for entry in manager.ttflist if entry.style == "normal"]
    plain = [entry for entry in upright if "Last Resort" not in entry.name]
    return sorted(plain, key=lambda entry: (entry.weight not in (400, "normal"), entry.name))


@cache
def _family_with(character: str) -> str | None:
    for entry in _fonts():
        with suppress(OSError, RuntimeError):
            if font_manager.get_font(entry.fname).get_char_index(ord(character)):
                return entry.name
    return None
