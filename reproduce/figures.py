"""The layouts that several of the paper's figures share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import cliqueml as cq
from reproduce.methods import METHODS

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9")


def panels(
    rows: int, columns: int, width: float = 10, height: float = 2.7, **options: Any
) -> tuple[Figure, Any]:
    figure, axes = plt.subplots(
        rows,
        columns,
        figsize=(width, height * rows),
        layout="constrained",
        squeeze=False,
        **options,
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes.ravel()


def legend(figure: Figure, ax: Any, markerscale: float = 2) -> None:
    figure.legend(
        *ax.get_legend_handles_labels(),
        loc="outside right center",
        frameon=False,
        markerscale=markerscale,
    )


def ranges(ax: Any, groups: Any, shift: float, colour: str, label: str) -> None:
    """Draw the median and the middle 90% of each group of a series."""
    quantiles = groups.quantile([0.05, 0.5, 0.95]).unstack()
    low, middle, high = quantiles.T.to_numpy()
    places = np.arange(len(quantiles))
    ax.errorbar(
        places + shift,
        middle,
        [middle - low, high - middle],
        fmt="o",
        color=colour,
        markersize=4,
        label=label,
    )
    ax.set_xticks(places, quantiles.index)


def scatter_by_region(
    ax: Any, x: pd.Series, values: pd.Series, inside: pd.Series, rule: str
) -> None:
    for rows, colour, label in (
        (inside, COLOURS[0], rule),
        (~inside, COLOURS[1], "should be zero"),
    ):
        ax.scatter(x[rows], values[rows], s=7, color=colour, label=label, linewidths=0)


def scatter_by_method(
    found: Mapping[str, Any], feature: str, inside: pd.Series, rule: str
) -> Figure:
    figure, axes = panels(1, 4)
    for ax, method in zip(axes, METHODS, strict=True):
        values = found[method][feature]
        x, side = found["exp"].data[feature].loc[values.index], inside.loc[values.index]
        scatter_by_region(ax, x, values, side, rule)
        ax.set(title=method, xlabel=feature)
    axes[0].set_ylabel(f"Importance of {feature}")
    legend(figure, axes[0])
    return figure


def boxes_by_method(found: Mapping[str, Any], cases: Sequence[tuple[str, str, float]]) -> Figure:
    figure, axes = panels(len(cases), 4)
    for line, (feature, by, at) in zip(axes.reshape(-1, 4), cases, strict=True):
        for ax, method in zip(line, METHODS, strict=True):
            values = found[method][feature]
            upper = found["exp"].data[by].loc[values.index] > at
            drawn = ax.boxplot(
                [values[~upper], values[upper]],
                whis=(0, 100),
                widths=0.6,
                patch_artist=True,
                tick_labels=[f"≤ {at}", f"> {at}"],
                medianprops={"color": "black"},
            )
            for box, colour in zip(drawn["boxes"], COLOURS, strict=False):
                box.set_facecolor(colour)
            ax.axhline(0, color="grey", linewidth=0.6)
            ax.set(title=method, xlabel=by)
        line[0].set_ylabel(f"Importance of {feature}")
    return figure


def ranking_and_curves(found: Mapping[str, Any]) -> Figure:
    figure, (bars, *others) = panels(1, 3, 11, 3.4)
    top = found["permutation"].nlargest(10)[::-1]
    bars.barh(top.index, top, color=COLOURS[0])
    bars.set_xlabel("Permutation importance")
    for ax, curves in zip(others, found["curves"], strict=True):
        cq.plot.curves(curves, ice=False, ax=ax)
    return figure


def rows_by_method(found: Mapping[str, Any], rows: Sequence[int]) -> Figure:
    """`rows` count from 1, as in the paper."""
    figure, axes = panels(len(rows), 4, 11, 2.4)
    for line, row in zip(axes.reshape(-1, 4), rows, strict=True):
        for ax, method in zip(line, METHODS, strict=True):
            values = found[method].loc[row - 1]
            top = values[values.abs().nlargest(6).index[::-1]]
            ax.barh(top.index, top, color=np.where(top > 0, *COLOURS[:2]))
            ax.set_title(f"{method}, row {row}")
            ax.locator_params(axis="x", nbins=2)
            ax.tick_params(axis="x", labelsize=8, labelrotation=30)
    return figure
