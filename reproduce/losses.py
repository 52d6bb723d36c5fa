"""Absolute and squared error on the regression (Figure J4)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average, spread
from reproduce.methods import explain
from reproduce.setting import Setting
from reproduce.simulations import leakage, model_for

FILES = ()
SUBJECT = "Either loss finds the same region"
SETUP = (
    "10 seeds of the regression simulation, with its forest. Where v3 > 0, the true function gives "
    "v1 the importance v1² + 1/3 under squared error, and (v1² + 1)/2 under absolute error. The "
    "distance from that curve is the summed absolute gap, over the curve's sum."
)
#: The true function's importance: the mean loss between v1 and a uniform draw from (-1, 1).
EXACT = {
    "squared_error": lambda v1: v1**2 + 1 / 3,
    "absolute_error": lambda v1: (v1**2 + 1) / 2,
}


def trial(setting: Setting, seed: int) -> dict[str, Any]:
    X, y = cq.datasets.interaction(random_state=seed)
    model = model_for("interaction", setting.size(500))
    folds = cq.cross_fit(model, X, y, n_jobs=1, random_state=seed, progress=False)
    found: dict[str, Any] = {"v1": X.v1, "active": X.v3 > 0}
    for loss in EXACT:
        exp = explain(folds, X, y, seed, loss=loss, features=["v1"])
        found[loss] = exp.to_frame().v1
    found["R²"] = exp.settings["score"]["value"]
    return found


def run(setting: Setting) -> list[dict[str, Any]]:
    return setting.over_seeds(10, trial)


def distance(found: dict[str, Any], loss: str) -> float:
    exact = EXACT[loss](found["v1"][found["active"]])
    return float((found[loss][found["active"]] - exact).abs().sum() / exact.sum())


def _label(loss: str) -> str:
    return loss.replace("_", " ").capitalize()


def claims(runs: list[dict[str, Any]]) -> Iterator[Claim]:
    leaks = {loss: [leakage(r[loss], r["active"]) for r in runs] for loss in EXACT}
    for loss in EXACT:
        yield on_average(
            f"{_label(loss)}: leakage is at most the preprint's 0.043",
            "",
            leaks[loss],
            lambda mean: mean <= 0.043,
        )
        yield on_average(
            f"{_label(loss)}: the values are within 0.25 of the true curve",
            "",
            [distance(r, loss) for r in runs],
            lambda mean: mean < 0.25,
        )
    yield on_average(
        "The two losses agree (correlation over 0.9)",
        "",
        [r["squared_error"].corr(r["absolute_error"]) for r in runs],
        lambda mean: mean > 0.9,
    )
    yield by_seed(
        "Squared error leaks less", list(np.less(leaks["squared_error"], leaks["absolute_error"]))
    )


def remarks(runs: list[dict[str, Any]]) -> Iterator[str]:
    yield f"The held-out R² is {spread([r['R²'] for r in runs])}."


def draw(runs: list[dict[str, Any]]) -> Iterator[tuple[str, str, Any]]:
    found, line = runs[0], np.linspace(-1, 1, 101)
    figure, axes = figures.panels(1, 2, 9, 3, sharey=True)
    for ax, (loss, exact) in zip(axes, EXACT.items(), strict=True):
        figures.scatter_by_region(ax, found["v1"], found[loss], found["active"], "v3 > 0")
        ax.plot(line, exact(line), color="black", linewidth=1, label="true function")
        ax.set(title=_label(loss), xlabel="v1")
    axes[0].set_ylabel("Importance of v1")
    figures.legend(figure, axes[0])
    yield (
        "J4",
        "Each loss, for one seed. The low outlier is a row at the boundary, where v3 is nearly 0.",
        figure,
    )
