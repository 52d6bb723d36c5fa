"""Digits (Figures 11 to 15, 19 and 20)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import phate
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average
from reproduce.methods import compare, explain, overview, size_ratio
from reproduce.setting import Setting

FILES = ()
SUBJECT = "Which pixels matter depends on the digit, and on their neighbours"
SETUP = (
    "6 seeds, 200 trees, `max_features=16`. SHAP runs on 400 rows of one seed and LIME on 200, "
    "both for the predicted class. The authors' script gives an integer column each distinct "
    "value with equal weight; the table shows what that grid changes. Data: Alpaydin and Kaynak, UCI."
)
PAIR = ["x4y6", "x3y6"]


def trial(setting: Setting, seed: int) -> dict[str, Any]:
    X, y = (part[: setting.size(1797, 300)] for part in cq.datasets.digits())
    model, first = RandomForestClassifier(setting.size(200), max_features=16), seed == 0
    found = compare(model, X, y, seed, setting.size(400) * first, setting.size(200) * first)
    found["equal"] = explain(
        found["folds"], X, y, seed, grid={name: X[name].unique() for name in X}
    ).to_frame()
    if first:
        found |= overview(found, X, y, PAIR, 1)
        found["phate"] = phate.PHATE(random_state=0, verbose=0).fit_transform(X.to_numpy(float))
    del found["folds"]
    return found


def run(setting: Setting) -> list[dict[str, Any]]:
    return setting.over_seeds(6, trial)


def claims(runs: list[dict[str, Any]]) -> Iterator[Claim]:
    X, y = runs[0]["exp"].data, runs[0]["exp"].target
    for feature, by, at in (("x4y6", "x3y6", 7.5), ("x3y6", "x4y6", 4.5)):
        ratios = [size_ratio(r["CLIQUE"][feature], X[by] < at) for r in runs]
        yield on_average(
            f"Digits: {feature} matters more where {by} < {at} (ratio)",
            "",
            ratios,
            lambda mean: mean > 1.25,
        )
    means, equal = ([r[grid].groupby(y).mean() for r in runs] for grid in ("CLIQUE", "equal"))
    yield by_seed(
        "Digits: x4y6 is highest for 3 and 9",
        [set(m.x4y6.nlargest(2).index) == {3, 9} for m in means],
    )
    yield by_seed(
        "Digits: x3y6 is highest for 5, 6, 8 and 9",
        [set(m.x3y6.nlargest(4).index) == {5, 6, 8, 9} for m in means],
    )
    yield by_seed(
        "Digits: x6y3 leads 5 and 6",
        [(m.loc[[5, 6]].idxmax(axis=1) == "x6y3").all() for m in means],
    )
    yield by_seed(
        "Digits: x5y5 and x5y4 lead 0",
        [set(m.loc[0].nlargest(2).index) == {"x5y5", "x5y4"} for m in means],
    )
    at_edge = [
        any(name[1] in "18" for _, row in m.iterrows() for name in row.nlargest(5).index)
        for m in means
    ]
    yield by_seed(
        "Digits: no x1 or x8 pixel is in a class's top five", [not found for found in at_edge]
    )
    for label, tables in (
        ("the quantile grid", means),
        ("distinct values weighted equally", equal),
    ):
        yield by_seed(
            f"Digits: x4y6 leads 3 and 9, with {label}",
            [(m.loc[[3, 9]].idxmax(axis=1) == "x4y6").all() for m in tables],
        )


def _image(ax: Any, pixels: pd.Series, title: str) -> None:
    ax.imshow(pixels.to_numpy().reshape(8, 8), cmap="Greys", extent=(0.5, 8.5, 8.5, 0.5))
    ax.set(title=title, xticks=[1, 4, 8], yticks=[1, 4, 8])


def _embedding(found: dict[str, Any]) -> Any:
    figure, axes = figures.panels(1, 3, 11, 3.4)
    x, y = found["phate"].T
    dots = axes[0].scatter(x, y, c=found["exp"].target, cmap="tab10", s=4)
    axes[0].set_title("Digit")
    for digit in range(10):
        middle = np.median(found["phate"][found["exp"].target == digit], axis=0)
        axes[0].annotate(str(digit), middle, fontsize=13, weight="bold")
    for ax, pixel in zip(axes[1:], PAIR, strict=True):
        dots = ax.scatter(
            x,
            y,
            c=pd.qcut(found["CLIQUE"][pixel].rank(method="first"), 3, labels=False),
            cmap="viridis",
            s=4,
        )
        ax.legend(dots.legend_elements()[0], ["low", "middle", "high"], frameon=False)
        ax.set_title(f"Importance of {pixel}")
    for ax in axes:
        ax.set(xticks=[], yticks=[], xlabel="PHATE 1", ylabel="PHATE 2")
    return figure


def draw(runs: list[dict[str, Any]]) -> Iterator[tuple[str, str, Any]]:
    found, exp = runs[0], runs[0]["exp"]
    figure, axes = figures.panels(2, 5, 8, 1.8)
    for ax, (digit, pixels) in zip(
        axes, exp.data.groupby(exp.target).mean().iterrows(), strict=True
    ):
        _image(ax, pixels, str(digit))
    yield "11", "Digits: the mean image of each class.", figure
    yield (
        "12",
        "Digits: global importance and partial dependence per class.",
        figures.ranking_and_curves(found),
    )
    yield (
        "13",
        "Digits: two neighbouring pixels, each by the other.",
        figures.boxes_by_method(found, [("x4y6", "x3y6", 7.5), ("x3y6", "x4y6", 4.5)]),
    )
    figure, axes = figures.panels(1, 2, 10, 3.6)
    for ax, pixel in zip(axes, PAIR, strict=True):
        cq.plot.box(exp, pixel, by="target", ax=ax)
    yield "14", "Digits: the two pixels by class.", figure
    yield "15", "Digits: PHATE, by class and by thirds of importance.", _embedding(found)
    figure, axes = figures.panels(2, 5, 11, 1.9, sharex=True)
    for ax, (digit, means) in zip(
        axes, found["CLIQUE"].groupby(exp.target).mean().iterrows(), strict=True
    ):
        top = means.nlargest(5)[::-1]
        ax.barh(top.index, top, color=figures.COLOURS[0])
        ax.set_title(str(digit))
    yield "19", "Digits: each class's five leading pixels, by mean importance.", figure
    ones = np.flatnonzero(exp.target == 1)
    central = (
        KMeans(2, n_init=10, random_state=0).fit_transform(found["phate"][ones]).argmin(axis=0)
    )
    figure, axes = figures.panels(2, 2, 8, 3.2, width_ratios=[1, 2])
    for (left, right), row in zip(axes.reshape(2, 2), ones[central], strict=True):
        _image(left, exp.data.iloc[row], "")
        cq.plot.row(exp, int(row), ax=right)
    yield "20", "Digits: the central sample of each of digit 1's two clusters.", figure
