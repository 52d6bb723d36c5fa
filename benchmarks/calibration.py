"""How often regions are false or missed, how often the intervals cover, and what regions cost."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import ndtr
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from benchmarks.measure import once, publish, seconds, table

SEEDS, ROWS = 100, 400
#: Simulation -> (feature, its gate, the gate's thresholds).
GATES = {
    "and_gate": [("v1", "v2", [-1 / 3])],
    "corners": [("v1", "v2", [-1 / 4, 1 / 4]), ("v2", "v1", [0])],
    "interaction": [("v1", "v3", [0]), ("v2", "v3", [0])],
}


def over_seeds(trial: Callable[..., object], *arguments: object) -> np.ndarray:
    return np.mean(Parallel(-1)(delayed(trial)(seed, *arguments) for seed in range(SEEDS)), axis=0)


def additive_trial(seed: int, correlation: float) -> list[bool]:
    rng = np.random.default_rng(seed)
    X = np.sqrt(correlation) * rng.normal(size=(ROWS, 1)) + np.sqrt(1 - correlation) * rng.normal(
        size=(ROWS, 6)
    )
    y = (
        2 * X[:, 0]
        + 1.5 * np.sin(2 * X[:, 1])
        + 0.7 * X[:, 2] ** 2
        + X[:, 3]
        + 0.5 * rng.normal(size=ROWS)
    )
    if seed % 2:  # Bounded features and little noise, where trees bend most.
        X = 2 * ndtr(X) - 1
        y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] ** 2 + 0.1 * rng.normal(size=ROWS)
    models = (RandomForestRegressor(30, max_features=4), "boosting", "linear")
    return [
        len(cq.explain(model, X, y, n_jobs=1, random_state=seed).regions()) > 0 for model in models
    ]


def is_recovered(regions: pd.DataFrame, feature: str, gate: str, thresholds: list[float]) -> bool:
    for _, region in regions[regions.feature == feature].iterrows():
        pairs = ((region.by, region.threshold), (region.by2, region.threshold2))
        cuts = [cut for by, cut in pairs if by == gate]
        return len(cuts) == len(thresholds) and np.allclose(cuts, thresholds, rtol=0, atol=0.1)
    return False


def gate_trial(seed: int, name: str) -> list[bool]:
    X, y = getattr(cq.datasets, name)(ROWS, random_state=seed)
    regions = cq.explain("forest", X, y, cv="oob", n_jobs=1, random_state=seed).regions()
    return [is_recovered(regions, *gate) for gate in GATES[name]]


def coverage() -> list[list[str]]:
    """Hold one model fixed. The truth comes from 200,000 rows, and each sample has 400 of them."""

    def draw(n: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
        X, y = cq.datasets.interaction(n, random_state=seed)
        return X, y + 0.3 * X.v1 + 0.2 * np.random.default_rng([seed, 1]).normal(size=n)

    model = RandomForestRegressor(50, random_state=0).fit(*draw(ROWS, 0))
    everyone = cq.explain_fitted(model, *draw(200_000, 1))
    means, ratio = everyone.summary()["mean"], everyone.contrast("v1", "v3", 0).ratio
    hits: dict[str, list[bool]] = {"`summary`": [], "`contrast`": [], "`regions`": []}
    for start in range(0, len(everyone), ROWS):
        sample = everyone[start : start + ROWS]
        summary, (low, high) = (
            sample.summary().loc[means.index],
            sample.contrast("v1", "v3", 0).interval,
        )
        hits["`summary`"] += list(means.between(summary.ci_low, summary.ci_high))
        hits["`contrast`"].append(low <= ratio <= high)
        for _, region in sample.regions().iloc[: 2 * (start < SEEDS * ROWS)].iterrows():
            if pd.isna(region.by2):
                truth = everyone.contrast(region.feature, region.by, region.threshold).ratio
                hits["`regions`"].append(region.ci_low <= truth <= region.ci_high)
    return [[name, f"{np.mean(found):.1%}", f"{len(found):,}"] for name, found in hits.items()]


def main() -> None:
    false = [
        [r, *(f"{share:.0%}" for share in over_seeds(additive_trial, r))] for r in (0, 0.5, 0.9)
    ]
    found = [
        [f"`{name}`", feature, gate, f"{share:.0%}"]
        for name, gates in GATES.items()
        for (feature, gate, _), share in zip(gates, over_seeds(gate_trial, name), strict=True)
    ]
    publish(
        "regions.md",
        "false",
        table(["Correlation of features", "Forest", "Boosting", "Linear"], false),
    )
    publish(
        "regions.md", "found", table(["Simulation", "Feature", "Gate", "Found, within 0.1"], found)
    )
    publish(
        "regions.md", "coverage", table(["Interval", "Coverage", "Intervals checked"], coverage())
    )
    X, y = make_friedman1(100_000, 50, noise=1.0, random_state=0)
    results = []
    explaining = once(lambda: results.append(cq.explain("boosting", X, y)))
    searching = once(results[0].regions)
    text = (
        f"On 100,000 × 50 (`make_friedman1`), `regions()` takes {seconds(searching)}: "
        f"**{searching / explaining:.2f}** of the time of the `boosting` run that it searches."
    )
    publish("regions.md", "time", text)
