"""The tree engine against batched predict, TreeSHAP, woodelf and LIME, on one thread."""

from __future__ import annotations

import numpy as np
import pandas as pd
import shap
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import gmean
from woodelf.explainer import WoodelfExplainer

from benchmarks.cases import Case, headline_cases, other_cases
from benchmarks.measure import best_times, machine, once, publish, seconds, table

#: A rival that would run longer than about this many seconds is timed on a sample.
PATIENCE = 6


def batched_predict(case: Case) -> tuple[float, bool]:
    """Time one predict per feature, over the distinct grid values alone. No loss is computed."""
    X, spent, rows_done = case.X, 0.0, 0
    grids = [np.unique(np.quantile(x, np.linspace(0, 1, 25), method="nearest")) for x in X.T]

    def one_feature(j: int) -> None:
        batch = np.tile(X, (len(grids[j]), 1))
        batch[:, j] = np.repeat(grids[j], len(X))
        case.predict(batch)

    for j in np.random.default_rng(0).permutation(len(grids)):
        spent += once(lambda j=j: one_feature(j))
        rows_done += len(grids[j])
        if spent > PATIENCE:
            break
    total = sum(map(len, grids))
    return spent * total / rows_done, rows_done < total


def tree_shap(case: Case) -> tuple[float, bool]:
    explainer = shap.TreeExplainer(case.model)
    loading = once(lambda: shap.TreeExplainer(case.model))
    per_row = once(lambda: explainer.shap_values(case.X[:20], check_additivity=False)) / 20
    n = min(len(case.X), int(PATIENCE / per_row))
    spent = once(lambda: explainer.shap_values(case.X[:n], check_additivity=False))
    return loading + spent * len(case.X) / n, n < len(case.X)


def woodelf(case: Case) -> tuple[float, bool] | None:
    """Its tables grow exponentially with depth, so fully grown forests are left out."""
    if hasattr(case.model, "estimators_"):
        return None
    return once(
        lambda: WoodelfExplainer(case.model).shap_values(pd.DataFrame(case.X), verbose=False)
    ), False


def lime(case: Case) -> tuple[float, bool]:
    mode = "classification" if hasattr(case.model, "classes_") else "regression"
    explainer = LimeTabularExplainer(case.X, mode=mode, random_state=0)
    p = case.X.shape[1]
    spent = once(
        lambda: [
            explainer.explain_instance(row, case.predict, num_features=p) for row in case.X[:4]
        ]
    )
    return spent * len(case.X) / 4, True


def main() -> None:
    rows, against_predict, against_shap = [], [], []
    for case in [*headline_cases(), *other_cases()]:
        ours, floor = best_times(case.explain, lambda case=case: case.predict(case.X))
        rivals = [rival(case) for rival in (batched_predict, tree_shap, woodelf, lime)]
        cells = [
            f"{'~' * timed[1]}{seconds(timed[0])} ({timed[0] / ours:,.{int(timed[0] < 10 * ours)}f}×)"
            if timed
            else "not run"
            for timed in rivals
        ]
        rows.append(
            [
                case.name,
                "{:,} × {}".format(*case.X.shape),
                f"**{seconds(ours)}**",
                *cells,
                seconds(floor),
                seconds(case.fit_seconds),
            ]
        )
        against_predict.append(rivals[0][0] / ours)
        against_shap.append(min(timed[0] for timed in rivals[1:3] if timed) / ours)
    header = [
        "Case",
        "Rows × features",
        "cliqueml",
        "Batched `predict`",
        "TreeExplainer",
        "woodelf",
        "LIME",
        "One `predict`",
        "One fit",
    ]
    summary = (
        f"Over the first four cases, the geometric mean against batched `predict` is "
        f"**{gmean(against_predict[:4]):.0f}×**, and the smallest lead over the faster SHAP is "
        f"**{min(against_shap[:4]):.0f}×**."
    )
    packages = machine("scikit-learn", "numba", "lightgbm", "shap", "woodelf-explainer")
    publish("performance.md", "rivals", f"{table(header, rows)}\n\n{summary} {packages}")
