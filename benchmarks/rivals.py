"""The tree engine against batched predict, TreeSHAP, woodelf and LIME, on one thread."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shap
import xgboost
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import gmean
from woodelf.explainer import WoodelfExplainer

from benchmarks.cases import Case, headline_cases, other_cases, use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, table

#: A rival that would run longer than about this many seconds is timed on a sample.
PATIENCE = 0.7
ROUNDS = 3


@dataclass(frozen=True)
class Rival:
    """``run(n)`` sets up and does the first `n` parts of the job. `work` is each part's size."""

    run: Callable[[int], object]
    work: np.ndarray

    def affordable_parts(self) -> int:
        self.run(0)
        fixed = once(partial(self.run, 0))
        n = 1
        while n < len(self.work):
            spent = once(partial(self.run, n)) - fixed
            if spent > PATIENCE / 8:
                return int(np.clip(n * PATIENCE / spent, 1, len(self.work)))
            n *= 4
        return len(self.work)


def batched_predict(case: Case) -> Rival:
    """One predict per feature, over the distinct grid values alone. No loss is computed."""
    X = case.X
    grids = [np.unique(np.quantile(x, np.linspace(0, 1, 25), method="nearest")) for x in X.T]
    order = np.random.default_rng(0).permutation(len(grids))

    def run(n: int) -> None:
        for j in order[:n]:
            batch = np.tile(X, (len(grids[j]), 1))
            batch[:, j] = np.repeat(grids[j], len(X))
            case.predict(batch)

    return Rival(run, np.array([len(grids[j]) for j in order]))


def tree_shap(case: Case) -> Rival:
    def run(n: int) -> None:
        explainer = shap.TreeExplainer(case.model)
        if n:
            explainer.shap_values(case.X[:n], check_additivity=False)

    return Rival(run, np.ones(len(case.X)))


def pred_contribs(case: Case) -> Rival | None:
    if not hasattr(case.model, "get_booster"):
        return None

    def run(n: int) -> None:
        if n:
            rows = xgboost.DMatrix(case.X[:n], nthread=1)
            case.model.get_booster().predict(rows, pred_contribs=True)

    return Rival(run, np.ones(len(case.X)))


def woodelf(case: Case) -> Rival | None:
    """Most of its time goes into tables, so it runs whole. They are too large for grown forests."""
    if hasattr(case.model, "estimators_"):
        return None

    def run(n: int) -> None:
        if n:
            WoodelfExplainer(case.model).shap_values(pd.DataFrame(case.X), verbose=False)

    return Rival(run, np.ones(1))


def lime(case: Case) -> Rival:
    mode = "classification" if hasattr(case.model, "classes_") else "regression"

    def run(n: int) -> None:
        explainer = LimeTabularExplainer(case.X, mode=mode, random_state=0)
        for row in case.X[:n]:
            explainer.explain_instance(row, case.predict, num_features=case.X.shape[1])

    return Rival(run, np.ones(len(case.X)))


SHAP = {"TreeExplainer": tree_shap, "`pred_contribs`": pred_contribs, "woodelf": woodelf}
RIVALS = {"Batched `predict`": batched_predict, **SHAP, "LIME": lime}


def race(case: Case) -> tuple[float, float, dict[str, tuple[float, bool]]]:
    """Give our time, that of one predict, and each rival's, with whether it is scaled up.

    All take turns for the same rounds. A rival's set-up is not scaled.
    """
    rivals = {name: rival for name, make in RIVALS.items() if (rival := make(case))}
    parts = {name: rival.affordable_parts() for name, rival in rivals.items()}
    calls = [partial(rival.run, n) for name, rival in rivals.items() for n in (0, parts[name])]
    ours, floor, *times = best_times(
        case.explain, partial(case.predict, case.X), *calls, rounds=ROUNDS
    )
    theirs = {}
    for (name, rival), fixed, spent in zip(rivals.items(), times[::2], times[1::2], strict=True):
        share = rival.work[: parts[name]].sum() / rival.work.sum()
        theirs[name] = (fixed + (spent - fixed) / share, bool(share < 1))
    return ours, floor, theirs


def cell(timed: tuple[float, bool] | None, ours: float) -> str:
    if timed is None:
        return "not run"
    time, is_scaled = timed
    return f"{'~' * is_scaled}{seconds(time)} ({time / ours:,.{int(time < 10 * ours)}f}×)"


def main() -> None:
    use_kernels()
    rows, against_predict, against_shap = [], [], []
    for case in [*headline_cases(), *other_cases()]:
        ours, floor, theirs = race(case)
        rows.append(
            [
                case.name,
                "{:,} × {}".format(*case.X.shape),
                f"**{seconds(ours)}**",
                *(cell(theirs.get(name), ours) for name in RIVALS),
                seconds(floor),
                seconds(case.fit_seconds),
            ]
        )
        against_predict.append(theirs["Batched `predict`"][0] / ours)
        against_shap.append(min(theirs[name][0] for name in SHAP if name in theirs) / ours)
    header = ["Case", "Rows × features", "cliqueml", *RIVALS, "One `predict`", "One fit"]
    summary = (
        f"Over the first four cases, the geometric mean against batched `predict` is "
        f"**{gmean(against_predict[:4]):.0f}×**, and the smallest lead over the fastest SHAP is "
        f"**{min(against_shap[:4]):.0f}×**."
    )
    packages = machine("scikit-learn", "numba", "lightgbm", "shap", "woodelf-explainer")
    packages = f"{packages.removesuffix('.')}, xgboost {xgboost.__version__}."
    publish("performance.md", "rivals", f"{table(header, rows)}\n\n{summary} {packages}")
