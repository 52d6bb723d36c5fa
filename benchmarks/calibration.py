"""How often pairs and regions are false or missed, and how often the intervals cover."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import publish, table
from benchmarks.tables import real_tables
from cliqueml._answers.regions.search import Region, regions_of
from cliqueml._answers.summary.means import ranking_of
from cliqueml._stats import score_test
from cliqueml._stats.significance import mean_test

SEEDS, ROWS = 100, 400
GATE_SEEDS = 10
PLANTED_SEEDS = range(300, 312)
PLANTED_ROWS = 1000
LOG_ODDS_SPREAD = 2.5
SHAPES = (lambda x: x, np.tanh, lambda x: np.sin(2 * x), np.square, lambda x: x > np.median(x))
#: The model, the target's R² (None for two classes), and the slope that the pair adds.
CASES = [
    *product(["LightGBM"], [0.95, 0.7], [0, 0.8]),
    *product(["LightGBM"], [None], [0, 0.8, 1.6]),
    *product(["Forest"], [0.95], [0, 0.8]),
]
#: Simulation -> (feature, its gate, the gate's thresholds).
GATES = {
    "and_gate": [("v1", "v2", [-1 / 3])],
    "corners": [("v1", "v2", [-1 / 4, 1 / 4]), ("v2", "v1", [0])],
    "interaction": [("v1", "v3", [0]), ("v2", "v3", [0])],
}


def over_seeds(trial: Callable[..., object], *arguments: object) -> np.ndarray:
    return np.mean(
        Parallel(-1)(delayed(trial)(seed, *arguments) for seed in range(GATE_SEEDS)), axis=0
    )


def standard(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / x.std()


def planted_run(
    table_name: str, model: str, r_squared: float | None, slope: float, seed: int
) -> tuple[cq.Explanation, list[str], bool]:
    """Add up five real columns. The first is steeper, by `slope`, above the second's median."""
    rng = np.random.default_rng([seed, len(table_name), int(100 * (r_squared or 0))])
    X = real_tables()[table_name][0]
    X = X.sample(min(PLANTED_ROWS, len(X)), random_state=seed)
    numbers = X.select_dtypes("number")
    varied = [name for name in numbers if X[name].value_counts(normalize=True).iloc[0] < 0.5]
    names = list(map(str, rng.choice(varied, len(SHAPES), replace=False)))
    x = [np.clip(standard(X[name].to_numpy(float)), -3, 3) for name in names]
    signal = standard(sum(standard(shape(one)) for shape, one in zip(SHAPES, x, strict=True)))
    interaction = x[0] * (x[1] > np.median(x[1]))
    signal = standard(signal + slope * interaction)
    if r_squared is None:
        y = 1 * (rng.logistic(size=len(X)) < LOG_ODDS_SPREAD * signal)
    else:
        y = signal + np.sqrt(1 / r_squared - 1) * rng.normal(size=len(X))
    if model == "Forest":
        X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
        learner, cv = RandomForestRegressor(30, max_features=0.33, min_samples_leaf=3), "oob"
    else:
        kind = lightgbm.LGBMRegressor if r_squared else lightgbm.LGBMClassifier
        learner, cv = kind(n_estimators=80, num_leaves=12, max_bin=63, n_jobs=1, verbose=-1), 3
    exp = cq.explain(learner, X, y, cv=cv, pairs=10, n_jobs=1, random_state=seed)
    scale = "output" if r_squared else "log-odds"
    return exp, names[:2], bool(slope) and oracle(exp, names, interaction, y, scale)


def oracle(
    exp: cq.Explanation, names: list[str], interaction: np.ndarray, y: np.ndarray, scale: str
) -> bool:
    """Test the true interaction, with the inflation and correction that a product of ranks gets."""
    result = exp._result
    leading = list(ranking_of(result).index)
    rows = result.scored
    used = dict.fromkeys([*names, *leading[: score_test.MOST_FEATURES]])
    step = SHAPES[-1](result.data[names[-1]].to_numpy(float))[rows] * 1.0
    basis = score_test.additive_basis([step], (result.column(name, rows) for name in used))
    left = score_test.beyond_additive(
        interaction[rows, None, None], y[rows, None], basis, np.ones(len(rows)), scale
    )
    _, p_value = mean_test(left.terms(), result.scored_design, score_test.PRODUCT_INFLATION)
    shares = 1 / pd.Series(range(1, len(leading) + 1), leading)
    share = 2 * shares[names[:2]].prod() / (shares @ (shares.sum() - shares))
    return bool(score_test.CHANCES * p_value[0] <= 0.05 * share)


def outcomes(exp: cq.Explanation, pair: list[str], is_attainable: bool) -> dict[str, bool]:
    tests = exp.pairs.significance().query("selected")
    is_true = [set(pair) in map(set, [one, *copies]) for one, copies in tests.alternatives.items()]
    result = exp._result

    def has_planted(regions: list[Region]) -> bool:
        return any(
            pair[1] in [*(one.column for one in region.rule.conditions), *region.alternatives]
            for region in regions
            if region.feature == pair[0]
        )

    return {
        "oracle": is_attainable,
        "selected": set(pair) in map(set, tests.index),
        "named": any(is_true),
        "any_pair": len(tests) > 0,
        "other_pair": not all(is_true),
        "any_region": bool(regions_of(result)),
        "unmarked_region": not all(region.only_in_chance for region in regions_of(result)),
        "region": has_planted(regions_of(result)),
        "large_region": has_planted(regions_of(replace(result, target=None))),
    }


def planted_trial(*arguments: Any) -> dict[str, bool]:
    use_kernels()
    warnings.simplefilter("ignore")
    return outcomes(*planted_run(*arguments))


def counted(hits: pd.Series) -> str:
    return f"{hits.sum()} of {len(hits)}"


def planted_rates() -> None:
    runs = {}
    for model, r_squared, slope in CASES:
        trials = product(PLANTED_SEEDS, real_tables())
        found = Parallel(-1)(
            delayed(planted_trial)(name, model, r_squared, slope, seed) for seed, name in trials
        )
        runs[model, r_squared, slope] = pd.DataFrame(found)
    publish_planted(runs)


def publish_planted(runs: dict[tuple[str, float | None, float], pd.DataFrame]) -> None:
    pairs, regions = [], []
    for (model, r_squared, slope), found in runs.items():
        if not slope:
            continue
        additive = runs[model, r_squared, 0]
        case = [model, f"R² {r_squared}" if r_squared else "Two classes", slope]
        hits = [found.oracle, found.selected, found.named, found.other_pair, additive.any_pair]
        pairs.append([*case, *map(counted, hits)])
        hits = [found.region, found.region[found.large_region], additive.unmarked_region]
        regions.append(
            [*case, *map(counted, [*hits, additive.any_region & ~additive.unmarked_region])]
        )
    case = ["Model", "Target", "Added slope"]
    header = ["Oracle", "Selected", "Or an alternative", "A false pair", "Additive: any pair"]
    publish("evidence/error-rates.md", "pairs", table([*case, *header], pairs))
    header = ["Found", "Large ones kept", "Additive: a region", "Additive: only in the chance"]
    publish("evidence/error-rates.md", "regions", table([*case, *header], regions))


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


def gates_found() -> None:
    found = [
        [f"`{name}`", feature, gate, share]
        for name, gates in GATES.items()
        for (feature, gate, _), share in zip(gates, shares(gate_trial, name), strict=True)
    ]
    header = ["Simulation", "Feature", "Gate", "Found, within 0.1"]
    print(table(header, found))


def main() -> None:
    planted_rates()
    gates_found()
    header = ["Interval", "Coverage", "Intervals checked"]
    publish("evidence/error-rates.md", "coverage", table(header, coverage()))
