"""Lichen (Figures 8 to 10)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.ensemble import RandomForestClassifier

from reproduce import figures
from reproduce.claims import Claim, by_seed, near, on_average
from reproduce.methods import compare, explain, overview, size_ratio
from reproduce.setting import Setting, load

FILES = ("lichen.csv",)
SUBJECT = "Conifer age matters at warm sites"
SETUP = (
    "6 seeds, 200 trees, `max_features=10`. SHAP runs on two seeds, and LIME on 200 rows of one. "
    "Data: Lichen Air Quality surveys; Cutler et al., Ecology 88(11), 2007. The ACONIF ratio "
    "depends on the grid, as the table shows. The authors' published R code does not give the "
    "paper's 11.25 either: with their settings it gives 20.7, or 24.4 when one model supplies both "
    "terms of the difference, as ours does."
)


def trial(setting: Setting, seed: int) -> dict[str, Any]:
    X, y = load(*FILES, "LobaOreg")
    model = RandomForestClassifier(setting.size(200), max_features=10)
    found = compare(
        model, X, y, seed, setting.size(len(X), 30) * (seed < 2), setting.size(200) * (seed == 0)
    )
    found["uniform"] = explain(found["folds"], X, y, seed, grid="uniform").to_frame()
    if seed == 0:
        found |= overview(found, X, y, ["ACONIF", "MinTempAve"], setting.size(3, 1))
    del found["folds"]
    return found


def run(setting: Setting) -> list[dict[str, Any]]:
    return setting.over_seeds(6, trial)


def claims(runs: list[dict[str, Any]]) -> Iterator[Claim]:
    warm = runs[0]["exp"].data.MinTempAve > 65
    ratios = {
        m: [size_ratio(r[m].ACONIF, warm) for r in runs if m in r]
        for m in ("CLIQUE", "uniform", "SHAP")
    }
    leaders = [{"ACONIF", "MinTempAve"} <= set(r["exp"].summary().index[:5]) for r in runs]
    yield by_seed("Lichen: ACONIF and MinTempAve are in the top five", leaders)
    yield near("Lichen: ACONIF's size, MinTempAve > 65 over the rest", 11.25, ratios["CLIQUE"])
    yield near("Lichen: the same with the uniform grid", 11.25, ratios["uniform"])
    yield near("Lichen: the same for SHAP", 3.52, ratios["SHAP"])
    yield on_average(
        "Lichen: CLIQUE's contrast is sharper than SHAP's",
        "",
        ratios["CLIQUE"],
        lambda mean: mean > max(ratios["SHAP"]),
    )
    for row, leader in ((1, "PctVegCov"), (2, "MinTempAve")):
        yield by_seed(
            f"Lichen: row {row} is led by {leader}",
            [r["exp"].top(row - 1).index[0] == leader for r in runs],
        )


def draw(runs: list[dict[str, Any]]) -> Iterator[tuple[str, str, Any]]:
    yield (
        "8",
        "Lichen: global importance and partial dependence.",
        figures.ranking_and_curves(runs[0]),
    )
    yield (
        "9",
        "Lichen: ACONIF at cold and warm sites.",
        figures.boxes_by_method(runs[0], [("ACONIF", "MinTempAve", 65)]),
    )
    yield (
        "10",
        "Lichen: two rows, for one seed. Single rows are noisy.",
        figures.rows_by_method(runs[0], [1, 2]),
    )
