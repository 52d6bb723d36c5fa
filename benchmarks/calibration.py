"""How often regions are false or missed, how often the intervals cover, and what regions cost."""

from __future__ import annotations

import warnings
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
CORRELATIONS = (0, 0.5, 0.9)
TREES = ("forest", "boosting")
#: Simulation -> (feature, its gate, the gate's thresholds).
GATES = {
    "and_gate": [("v1", "v2", [-1 / 3])],
    "corners": [("v1", "v2", [-1 / 4, 1 / 4]), ("v2", "v1", [0])],
    "interaction": [("v1", "v3", [0]), ("v2", "v3", [0])],
}


def over_seeds(trial: Callable[..., object], *arguments: object) -> np.ndarray:
    return np.mean(Parallel(-1)(delayed(trial)(seed, *arguments) for seed in range(SEEDS)), axis=0)


def simulate(
    seed: int, n: int, correlation: float, slope: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Draw additive data, except that column 0 is `slope` times as steep where column 4 is > 0."""
    rng = np.random.default_rng(seed)
    shared = np.sqrt(correlation) * rng.normal(size=(n, 1))
    X = shared + np.sqrt(1 - correlation) * rng.normal(size=(n, 6))
    noise = rng.normal(size=n)
    gate = np.where(X[:, 4] > 0, slope, 1.0)
    if seed % 2:  # Bounded features and little noise, where trees bend most.
        X = 2 * ndtr(X) - 1
        return X, gate * X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] ** 2 + 0.1 * noise
    rest = 1.5 * np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] ** 2 + X[:, 3]
    return X, 2 * gate * X[:, 0] + rest + 0.5 * noise


def explained(model: str, X: np.ndarray, y: np.ndarray, seed: int) -> cq.Explanation:
    """Run a preset cheaply: a forest of 30 trees out of bag, or two folds."""
    if model != "forest":
        return cq.explain(model, X, y, cv=2, n_jobs=1, random_state=seed)
    forest = RandomForestRegressor(30, max_features=4)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* out of bag for fewer", cq.CliqueWarning)
        return cq.explain(forest, X, y, cv="oob", n_jobs=1, random_state=seed)


def additive_trial(seed: int, n: int, correlation: float | None) -> list[bool]:
    """With None, pairs of seeds take the correlations in turn."""
    X, y = simulate(seed, n, CORRELATIONS[seed // 2 % 3] if correlation is None else correlation)
    return [len(explained(model, X, y, seed).regions()) > 0 for model in (*TREES, "linear")]


def contrast_trial(seed: int, slope: float) -> list[bool]:
    X, y = simulate(seed, 2000, CORRELATIONS[seed // 2 % 2], slope)
    return [is_recovered(explained(m, X, y, seed).regions(), "x0", "x4", [0]) for m in TREES]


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


def shares(trial: Callable[..., object], *arguments: object) -> list[str]:
    return [f"{share:.0%}" for share in over_seeds(trial, *arguments)]


def error_rates() -> None:
    false = [[ROWS, r, *shares(additive_trial, ROWS, r)] for r in CORRELATIONS]
    false.append(["2,000", "0, 0.5 and 0.9 in turn", *shares(additive_trial, 2000, None)])
    header = ["Rows", "Correlation of features", "Forest", "Boosting", "Linear"]
    publish("regions.md", "false", table(header, false))
    planted = [
        ["√2", "2×", *shares(contrast_trial, np.sqrt(2))],
        ["2", "4×", *shares(contrast_trial, 2)],
    ]
    header = ["Ratio of slopes", "Ratio of importance", "Forest", "Boosting"]
    publish("regions.md", "planted", table(header, planted))
    found = [
        [f"`{name}`", feature, gate, share]
        for name, gates in GATES.items()
        for (feature, gate, _), share in zip(gates, shares(gate_trial, name), strict=True)
    ]
    header = ["Simulation", "Feature", "Gate", "Found, within 0.1"]
    publish("regions.md", "found", table(header, found))


def coverage_and_time() -> None:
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


def main() -> None:
    error_rates()
    coverage_and_time()
