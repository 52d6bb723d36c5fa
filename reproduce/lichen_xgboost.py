"""Lichen with a tuned XGBoost (Figure J5)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.model_selection import GridSearchCV, StratifiedKFold
from xgboost import XGBClassifier

from reproduce import figures
from reproduce.claims import Claim, by_seed, on_average, spread
from reproduce.methods import compare, probability_shap_values, size_ratio
from reproduce.setting import Setting, load

FILES = ("lichen.csv",)
SUBJECT = "The lichen finding does not depend on the forest"
SETUP = (
    "6 seeds. Each tunes the depth (2, 4, 6), the learning rate (0.03, 0.1) and the trees (100, 300) "
    "by Brier loss on all rows, which flatters the score a little. Each tree sees 80% of the rows and "
    "columns. LIME runs on 200 rows of one seed. "
    "The ratio is ACONIF's mean absolute value where MinTempAve > 65, over that elsewhere."
)
SEARCHED = {"max_depth": [2, 4, 6], "learning_rate": [0.03, 0.1], "n_estimators": [100, 300]}


def trial(setting: Setting, seed: int) -> dict[str, Any]:
    X, y = load(*FILES, "LobaOreg")
    search = GridSearchCV(
        XGBClassifier(subsample=0.8, colsample_bytree=0.8, n_jobs=1, random_state=seed),
        {"n_estimators": [10]} if setting.quick else SEARCHED,
        scoring="neg_brier_score",
        cv=StratifiedKFold(setting.size(5, 2), shuffle=True, random_state=seed),
    )
    found = compare(search, X, y, seed, len(X), setting.size(200, 4) * (seed == 0))
    folds = found.pop("folds")
    found["SHAP, probability"] = probability_shap_values(folds.final_model, X, seed)
    return found


def run(setting: Setting) -> list[dict[str, Any]]:
    return setting.over_seeds(6, trial)


def claims(runs: list[dict[str, Any]]) -> Iterator[Claim]:
    warm = runs[0]["exp"].data.MinTempAve > 65
    ratios = {
        method: [size_ratio(r[method].ACONIF, warm) for r in runs if method in r]
        for method in ("CLIQUE", "SHAP", "SHAP, probability", "LIME")
    }
    leaders = [{"ACONIF", "MinTempAve"} <= set(r["exp"].summary().index[:5]) for r in runs]
    yield by_seed("ACONIF and MinTempAve are in the top five", leaders)
    yield on_average("CLIQUE's ratio is over 5", "", ratios["CLIQUE"], lambda mean: mean > 5)
    for method, label in (
        ("SHAP", "SHAP's ratio, in log-odds,"),
        ("SHAP, probability", "SHAP's ratio, in probability,"),
        ("LIME", "LIME's ratio"),
    ):
        yield on_average(
            f"{label} is below CLIQUE's lowest",
            "",
            ratios[method],
            lambda mean: mean < min(ratios["CLIQUE"]),
        )


def remarks(runs: list[dict[str, Any]]) -> Iterator[str]:
    scores = [r["exp"].settings["score"] for r in runs]
    yield (
        f"The held-out accuracy is {spread([score['value'] for score in scores])}, "
        f"against {scores[0]['baseline']:.2f} for the commoner class."
    )


def draw(runs: list[dict[str, Any]]) -> Iterator[tuple[str, str, Any]]:
    yield (
        "J5",
        "XGBoost: ACONIF at cold and warm sites, for one seed. SHAP is in log-odds.",
        figures.boxes_by_method(runs[0], [("ACONIF", "MinTempAve", 65)]),
    )
