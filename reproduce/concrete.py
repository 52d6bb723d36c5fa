"""Concrete (Figures 16 to 18)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.ensemble import RandomForestRegressor

from reproduce import figures
from reproduce.claims import Claim, by_seed, near
from reproduce.methods import compare, overview, size_ratio
from reproduce.setting import Setting, load

FILES = ("concrete.csv",)
SUBJECT = "Cement matters more in young concrete"
SETUP = (
    "6 seeds, 200 trees, `max_features=5`. SHAP runs on two seeds, and LIME on 200 rows of one. "
    "Data: I-Cheng Yeh, Cement and Concrete Research 28(12), 1998."
)


def trial(setting: Setting, seed: int) -> dict[str, Any]:
    X, y = load(*FILES, "Strength")
    model = RandomForestRegressor(setting.size(200), max_features=5)
    found = compare(
        model, X, y, seed, setting.size(len(X), 30) * (seed < 2), setting.size(200) * (seed == 0)
    )
    if seed == 0:
        found |= overview(found, X, y, ["Age", "Cement"], setting.size(3, 1))
    del found["folds"]
    return found


def run(setting: Setting) -> list[dict[str, Any]]:
    return setting.over_seeds(6, trial)


def claims(runs: list[dict[str, Any]]) -> Iterator[Claim]:
    young, values = runs[0]["exp"].data.Age < 75, [r["CLIQUE"] for r in runs]
    yield by_seed(
        "Concrete: Age and Cement lead",
        [set(v.mean().nlargest(2).index) == {"Age", "Cement"} for v in values],
    )
    yield near(
        "Concrete: mean Cement value, Age < 75 over Age > 75",
        2.15,
        [v.Cement[young].mean() / v.Cement[~young].mean() for v in values],
    )
    yield near(
        "Concrete: the same for SHAP's size",
        1.36,
        [size_ratio(r["SHAP"].Cement, young) for r in runs if "SHAP" in r],
    )
    yield by_seed(
        "Concrete: row 1 has the largest Cement value", [v.Cement.idxmax() == 0 for v in values]
    )
    yield near("Concrete: row 1's Water value", 200, [v.Water[0] for v in values])
    leaders = [set(v.loc[2].nlargest(3).index) == {"Water", "Superplast", "Age"} for v in values]
    yield by_seed("Concrete: row 3 is led by Water, Superplast and Age", leaders)
    yield near("Concrete: row 3's Water value", 90, [v.Water[2] for v in values])


def draw(runs: list[dict[str, Any]]) -> Iterator[tuple[str, str, Any]]:
    yield (
        "16",
        "Concrete: global importance and partial dependence.",
        figures.ranking_and_curves(runs[0]),
    )
    yield (
        "17",
        "Concrete: Cement in young and old samples.",
        figures.boxes_by_method(runs[0], [("Cement", "Age", 75)]),
    )
    yield "18", "Concrete: two rows, for one seed.", figures.rows_by_method(runs[0], [1, 3])
