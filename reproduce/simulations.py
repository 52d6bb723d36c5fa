"""The three simulations (Figures 1 to 7)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average, spread
from reproduce.methods import compare
from reproduce.setting import Setting

FILES = ()
SUBJECT = "CLIQUE is near zero where a feature does nothing, unlike SHAP and LIME"
SETUP = (
    "20 seeds of 400 rows. Forests have 500 trees; the regression tries every feature at each "
    "split. Corners uses scikit-learn's default gradient boosting. Leakage is the mean absolute "
    "value where it should be zero, over the feature's largest. LIME runs on one seed."
)
#: Simulation, feature, where it matters, and the authors' leakage for CLIQUE, SHAP and LIME.
CASES = [
    ("and_gate", "v1", "v2 > -1/3", (0.009, 0.23, 0.41)),
    ("corners", "v1", "abs(v2) > 1/4", (0.037, 0.36, 0.87)),
    ("corners", "v2", "v1 > 0", (0.010, 0.16, 0.60)),
    ("interaction", "v1", "v3 > 0", (0.043, 0.17, 0.28)),
]
TITLES = {"and_gate": "AND gate", "corners": "Corners", "interaction": "Regression"}


def model_for(name: str, n_trees: int) -> Any:
    return {
        "and_gate": RandomForestClassifier(n_trees, max_features=2),
        "corners": GradientBoostingClassifier(),
        "interaction": RandomForestRegressor(n_trees),
    }[name]


def leakage(values: pd.Series, active: pd.Series) -> float:
    return float(values[~active.loc[values.index]].abs().mean() / values.abs().max())


def trial(setting: Setting, seed: int, name: str) -> dict[str, Any]:
    X, y = getattr(cq.datasets, name)(random_state=seed)
    found = compare(
        model_for(name, setting.size(500)), X, y, seed, len(X), setting.size(400) * (seed == 0)
    )
    del found["folds"]
    return found


def run(setting: Setting) -> dict[str, Any]:
    return {name: setting.over_seeds(20, trial, name) for name in TITLES}


def _roughness(found: dict[str, Any], method: str, feature: str, rule: str) -> float:
    """Give the spread among rows that are neighbours in the feature's value."""
    data = found["exp"].data
    active = data[data.eval(rule)].sort_values(feature).index
    return float(found[method].loc[active, feature].diff().abs().median())


def claims(results: dict[str, Any]) -> Iterator[Claim]:
    for name, feature, rule, (clique, shap, lime) in CASES:
        runs, case = results[name], f"{TITLES[name]}, {feature}"
        leak = {
            method: [
                leakage(r[method][feature], r["exp"].data.eval(rule)) for r in runs if method in r
            ]
            for method in ("CLIQUE", "SHAP", "LIME")
        }
        yield on_average(
            f"{case}: CLIQUE's leakage is at most the authors'",
            f"{clique}",
            leak["CLIQUE"],
            lambda mean, most=clique: mean <= most,
        )
        for method, paper in (("SHAP", shap), ("LIME", lime)):
            holds = np.mean(leak[method]) >= 10 * np.mean(leak["CLIQUE"])
            yield Claim(
                f"{case}: {method} leaks 10× as much or more",
                f"{paper}",
                spread(leak[method]),
                "yes" if holds else "no",
            )
    every = [(r, feature, rule) for name, feature, rule, _ in CASES for r in results[name]]
    agreement = [r["CLIQUE"][feature].corr(r["CLIP"][feature]) for r, feature, _ in every]
    yield on_average(
        "CLIP follows CLIQUE (correlation over 0.9)", "", agreement, lambda mean: mean > 0.9
    )
    rougher = [
        _roughness(r, "CLIP", f, rule) > _roughness(r, "CLIQUE", f, rule) for r, f, rule in every
    ]
    unit = f"({len(every) // len(CASES)} seeds of {len(CASES)} regions)"
    yield by_seed("CLIP varies more between neighbouring rows", rougher, unit)
    fits = []
    for r in results["interaction"]:
        active = r["exp"].data.query("v3 > 0").v1
        fits.append(r["CLIQUE"].v1[active.index].corr(active**2) ** 2)
    yield on_average(
        "Regression: importance is quadratic in v1 (R² over 0.5)", "", fits, lambda mean: mean > 0.5
    )


def _data_figure(exp: cq.Explanation, x: str, y: str, colour: str) -> Any:
    figure, (ax,) = figures.panels(1, 1, 4, 3.2)
    data = exp.data.assign(y=exp.target)
    figure.colorbar(
        ax.scatter(data[x], data[y], c=data[colour], s=10, cmap="cividis"), label=colour
    )
    ax.set(xlabel=x, ylabel=y)
    return figure


def draw(results: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    yield "1", "The AND gate's data.", _data_figure(results["and_gate"][0]["exp"], "v1", "v2", "y")
    yield "3", "The corners data.", _data_figure(results["corners"][0]["exp"], "v1", "v2", "y")
    yield (
        "6",
        "The regression's data.",
        _data_figure(results["interaction"][0]["exp"], "v1", "y", "v3"),
    )
    for number, (name, feature, rule, _) in zip("2457", CASES, strict=True):
        first = results[name][0]
        caption = f"{TITLES[name]}: {feature} should matter only where {rule}."
        yield (
            number,
            caption,
            figures.scatter_by_method(first, feature, first["exp"].data.eval(rule), rule),
        )
