"""How often the first reason names a planted wild cell, beside shap on the same isolation forest."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
from sklearn.ensemble import IsolationForest

import cliqueml as cq
from benchmarks import cases
from benchmarks.measure import machine, publish, seconds, speed_up, table
from benchmarks.tables import real_tables

SEEDS = range(100, 120)
PLANTED = 0.02
DEVIATIONS = 6


def numeric_tables() -> dict[str, pd.DataFrame]:
    return {name: X.select_dtypes("number").astype(float) for name, (X, _) in real_tables().items()}


def with_wild_cells(X: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Put one cell of some rows far from its column's mean. Give those rows and columns too."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(X), round(PLANTED * len(X)), replace=False)
    columns = rng.choice(np.flatnonzero(X.nunique() > 10), len(rows))
    cells = X.to_numpy(copy=True)
    distance = rng.choice([-DEVIATIONS, DEVIATIONS], len(rows)) * cells.std(axis=0)[columns]
    cells[rows, columns] = cells.mean(axis=0)[columns] + distance
    return pd.DataFrame(cells, columns=X.columns), rows, columns


def our_first(forest: IsolationForest, X: pd.DataFrame) -> np.ndarray:
    reasons = cq.explain_fitted(forest, X, n_jobs=1).reasons(1)
    return X.columns.get_indexer(reasons.set_index("row").feature.reindex(X.index))


def shap_first(forest: IsolationForest, X: pd.DataFrame) -> np.ndarray:
    """shap explains the path length, which is shortest for an unusual row."""
    return shap.TreeExplainer(forest).shap_values(X).argmin(axis=1)


def processor_time(call: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        call(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def beside_shap() -> str:
    """The times are for all rows of the last table. shap treats each row alone, so hits need few."""
    cases.use_kernels()
    lines = []
    for name, clean in numeric_tables().items():
        hits = []
        for seed in SEEDS:
            X, rows, columns = with_wild_cells(clean, seed)
            forest = IsolationForest(random_state=seed).fit(X)
            named = our_first(forest, X)[rows]
            hits += list(np.transpose([named, shap_first(forest, X.iloc[rows])] == columns))
        ours, theirs = (processor_time(first, forest, X) for first in (our_first, shap_first))
        shares = [f"{share:.1%}" for share in np.mean(hits, axis=0)]
        times = [seconds(ours), seconds(theirs), speed_up(theirs, ours)]
        lines.append(["{}, {:,} × {}".format(name, *X.shape), f"{len(hits):,}", *shares, *times])
    named_by = ["Named by us", "By shap"]
    return table(["Table", "Wild cells", *named_by, "Our time", "shap's time", "Faster"], lines)


def turned_round() -> str:
    """Mark effects as firm on half of the rows, and explain those with a forest of the others."""
    turned = []
    firm = []
    for X in numeric_tables().values():
        for seed in SEEDS[:2]:
            half = X.sample(frac=0.5, random_state=seed)
            exp = cq.explain(IsolationForest(), half, stability=True, n_jobs=1, random_state=seed)
            other = IsolationForest(random_state=seed).fit(X.drop(half.index))
            turned += list((exp.effects * cq.explain_fitted(other, half).effects < 0).ravel())
            firm += list(exp.firm.ravel())
    is_turned, is_firm = np.array(turned), np.array(firm)
    return (
        f"On these tables, {is_firm.mean():.0%} of the effects were firm. A forest of other rows turned "
        f"{is_turned[is_firm].mean():.1%} of those round, and {is_turned[~is_firm].mean():.0%} of the rest."
    )


def main() -> None:
    publish(
        "evidence/error-rates.md",
        "wild-cells",
        f"{beside_shap()}\n\n{machine('scikit-learn', 'shap')}",
    )
    publish("evidence/error-rates.md", "firm", turned_round())
