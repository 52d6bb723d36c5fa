"""False rates and power of `significance` on conditional grids, beside hidimstat's CFICV."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from hidimstat import CFICV
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, speed_up, table
from benchmarks.tables import real_tables
from cliqueml._answers.summary.loss_words import rises
from cliqueml._models.fitting.presets import Preset

FIRST_SEED, SEEDS, ROWS = 1000, 100, 400
#: The presets, with fewer trees so that a hundred seeds finish in minutes.
MODELS = {
    "forest": Preset("forest", {"n_estimators": 20}),
    "boosting": Preset("boosting", {"max_iter": 25, "learning_rate": 0.2, "max_leaf_nodes": 8}),
    "linear": Preset("linear", {}),
}
KINDS = ("normal", "skewed", "categorical")
CORRELATIONS = (0, 0.5, 0.9)
TRUE, WEAK, USELESS = slice(0, 3), 2, slice(3, 8)
TWINS = {
    "a²": lambda a, b, c, e: a**2,
    "abs(a)": lambda a, b, c, e: np.abs(a),
    "a × b": lambda a, b, c, e: a * b,
    "a / c": lambda a, b, c, e: a / c,
    "max(a, b) × sin(2c), which no candidate holds": lambda a, b, c, e: (
        np.maximum(a, b) * np.sin(2 * c)
    ),
    "sign(a × b × (c - 2)) among 20 more columns": lambda a, b, c, e: np.sign(a * b * (c - 2)),
    "sign(a × b × (c - 2) × e) among 20 more columns": lambda a, b, c, e: np.sign(
        a * b * (c - 2) * e
    ),
}
#: Twins for real tables. The last two shapes were not used in tuning the warning.
SHAPES = (
    lambda a, b, c, d: np.maximum(a, b) * np.sin(2 * c),
    lambda a, b, c, d: np.sin(2 * (a + b)),
    lambda a, b, c, d: a * b * c,
    lambda a, b, c, d: np.abs(a - b) - np.abs(b - c),
    lambda a, b, c, d: np.where(c > 0, a, -b),
    lambda a, b, c, d: np.sign(a * b * c),
    lambda a, b, c, d: np.cos(2 * a) * b + 0.5 * (c + d),
    lambda a, b, c, d: np.maximum(a * b, c * d),
)
TWIN_SEEDS, REAL_SEEDS, REAL_ROWS = 25, 18, 600
TARGETS = {"regression": 0, "two classes": 2, "three classes": 3}


def correlated(seed: int, kind: str, correlation: float, classes: bool) -> tuple[Any, Any]:
    """Two strong features, a weak one and five useless ones, all equally correlated."""
    rng = np.random.default_rng([seed, KINDS.index(kind), int(10 * correlation), classes])
    shared = np.sqrt(correlation) * rng.normal(size=(ROWS, 1))
    z = shared + np.sqrt(1 - correlation) * rng.normal(size=(ROWS, 8))
    X = pd.DataFrame(np.exp(0.8 * z) if kind == "skewed" else z).add_prefix("x")
    if kind == "categorical":
        for j in (1, 3, 4, 5):
            z[:, j] = np.digitize(z[:, j], [-0.5, 0.5]) - 1
            X[f"x{j}"] = pd.Categorical(z[:, j].astype(int))
    y = z[:, 0] + np.tanh(2 * z[:, 1]) + 0.35 * z[:, 2] + rng.normal(size=ROWS)
    return X, (y > 0).astype(int) if classes else y


def ours(
    folds: cq.FoldModels, X: Any, y: Any, **options: Any
) -> tuple[pd.DataFrame, cq.Explanation]:
    exp = cq.explain(folds, X, y, n_jobs=1, **{"grid": "conditional"} | options)
    return exp.significance().loc[exp.feature_names], exp


def theirs(models: Any, cv: Any, X: Any, y: Any, classes: bool = False) -> np.ndarray:
    options = {"method": "predict_proba", "loss": log_loss} if classes else {}
    test = CFICV(list(models), cv, random_state=0, **options)
    test.fit_importance(X, y)
    return np.asarray(test.pvalues_)


def null_trial(seed: int, kind: str, correlation: float, classes: bool) -> list[list[float]]:
    """Give, for each model: the useless share flagged, the false share of the selected, and power."""
    warnings.simplefilter("ignore")
    X, y = correlated(seed, kind, correlation, classes)
    found = []
    for model in MODELS.values():
        tests, _ = ours(cq.cross_fit(model, X, y, n_jobs=1, random_state=seed), X, y)
        flagged = (tests.p_value < 0.05).to_numpy()
        false = tests.selected.iloc[USELESS].sum() / max(1, tests.selected.sum())
        found.append([flagged[USELESS].mean(), false, flagged[WEAK]])
    return found


def rival_trial(seed: int, correlation: float) -> list[list[float]]:
    """Give the useless share flagged and the power: ours, hidimstat's, and ours on the paper's grid."""
    warnings.simplefilter("ignore")
    X, y = correlated(seed, "normal", correlation, False)
    X = X.to_numpy()
    cv = KFold(5, shuffle=True, random_state=seed)
    found = []
    for model in MODELS.values():
        folds = cq.cross_fit(model, X, y, cv=cv, n_jobs=1, random_state=seed)
        conditional, plain = (
            cq.explain(folds, X, y, grid=grid, n_jobs=1)
            .significance()
            .sort_index()
            .p_value.to_numpy()
            for grid in ("conditional", "quantile")
        )
        p_values = (conditional, theirs(folds.models, cv, X, y), plain)
        found.append(
            [share for p in p_values for share in ((p[USELESS] < 0.05).mean(), p[WEAK] < 0.05)]
        )
    return found


def twin_trial(seed: int, form: str) -> list[list[bool]]:
    """The twin is a function of other columns plus noise, and y follows that function."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([seed, list(TWINS).index(form)])
    X = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd")).assign(
        c=rng.uniform(0.5, 3.5, ROWS)
    )
    if "more columns" in form:
        X = X.join(pd.DataFrame(rng.normal(size=(ROWS, 20))).add_prefix("x"))
    signal = TWINS[form](X.a, X.b, X.c, X.get("x0"))
    signal /= signal.std()
    X["twin"] = signal + 0.3 * rng.normal(size=ROWS)
    y = signal + 0.5 * X.d + 0.5 * rng.normal(size=ROWS)
    found = []
    for model in MODELS.values():
        tests, exp = ours(
            cq.cross_fit(model, X, y, n_jobs=1, random_state=seed), X, y, features=["twin"]
        )
        is_flagged = tests.p_value["twin"] < 0.05
        is_reliable = exp.settings["conditional"][-1]["reliable"]
        found.append([is_flagged and is_reliable, not is_reliable])
    return found


def standard(values: Any) -> Any:
    return (values - values.mean()) / values.std()


def planted(seed: int, name: str, has_twins: bool) -> tuple[Any, Any, list[str], list[str]]:
    """Give real rows, a target made of three `true` columns and any twins' shapes, and `useless` ones."""
    rng = np.random.default_rng([seed, len(name)])
    X = real_tables()[name][0].sample(REAL_ROWS, random_state=seed, ignore_index=True)
    varied = [k for k in X.select_dtypes("number") if X[k].value_counts().max() < REAL_ROWS * 2 / 3]
    numbers = rng.permutation([k for k in varied if X[k].nunique() > 8]).tolist()
    true = numbers[:3]
    a, b, c = (standard(X[k].rank()) for k in true)
    y = a + np.tanh(2 * b) + 0.5 * c + 0.5 * a * c
    useless = [] if has_twins else rng.permutation(X.columns.drop(true))[:3].tolist()
    for k in rng.choice(len(SHAPES), 2 * has_twins, replace=False):
        signal = standard(
            SHAPES[k](*(standard(X[p].rank()) for p in rng.permutation(numbers[3:7])))
        )
        X[f"twin {k}"] = signal + rng.choice([0.3, 0.6]) * rng.normal(size=REAL_ROWS)
        useless.append(f"twin {k}")
        y = y + signal
    return X, standard(y) + 0.4 * rng.normal(size=REAL_ROWS), true, useless


def real_trial(seed: int, name: str) -> pd.DataFrame:
    """Give a line for each tested column. Two runs in three have twins."""
    warnings.simplefilter("ignore")
    target = list(TARGETS)[seed % 3]
    X, y, true, useless = planted(seed, name, has_twins=seed // 3 % 3 > 0)
    kind = LGBMClassifier if TARGETS[target] else LGBMRegressor
    model = kind(n_estimators=40, learning_rate=0.15, num_leaves=12, n_jobs=1, verbose=-1)
    y = pd.qcut(y, TARGETS[target], labels=False) if TARGETS[target] else y
    folds = cq.cross_fit(model, X, y, cv=3, n_jobs=1, random_state=seed)
    tests, exp = ours(folds, X, y, features=true + useless, n_grid=10)
    warned = [not fit["reliable"] for fit in exp.settings["conditional"]]
    return tests.assign(table=name, target=target, true=tests.index.isin(true), warned=warned)


def over_seeds(trial: Any, cases: list[tuple[Any, ...]], n_seeds: int = SEEDS) -> np.ndarray:
    """Give ``(seeds, ...)``. The seeds take the cases in turn."""
    seeds = range(FIRST_SEED, FIRST_SEED + n_seeds)
    return np.array(
        Parallel(-1)(delayed(trial)(s, *cases[s % len(cases)]) for s in seeds), dtype=float
    )


def shares(values: Any) -> list[str]:
    return [f"{value:.1%}" for value in np.ravel(values)]


def false_rates() -> None:
    lines = []
    for kind in KINDS:
        for classes in (False, True):
            found = over_seeds(null_trial, [(kind, r, classes) for r in CORRELATIONS])
            which = np.arange(FIRST_SEED, FIRST_SEED + SEEDS) % len(CORRELATIONS)
            by_correlation = [found[which == k, :, 0].mean() for k in range(len(CORRELATIONS))]
            figures = [
                *found[:, :, 0].mean(axis=0),
                *by_correlation,
                found[:, :, 1].mean(axis=0).max(),
            ]
            lines.append([kind, "classes" if classes else "regression", *shares(figures)])
    header = ["Features", "Target", *MODELS, *(f"r = {r}" for r in CORRELATIONS), "Highest FDR"]
    publish("evidence/error-rates.md", "false", table(header, lines))


def power() -> None:
    found = over_seeds(rival_trial, [(r,) for r in CORRELATIONS]).mean(axis=0)
    lines = [
        [name, *(f"{false:.1%}; {hit:.0%}" for false, hit in line.reshape(3, 2))]
        for name, line in zip(MODELS, found, strict=True)
    ]
    header = ["Flagged: useless; weak", "Conditional grid", "hidimstat", "The paper's grid"]
    publish("evidence/error-rates.md", "power", table(header, lines))


def twins() -> None:
    lines = []
    for form in TWINS:
        found = over_seeds(twin_trial, [(form,)], TWIN_SEEDS).mean(axis=0)
        lines.append([form, *(f"{share:.0%}" for share in [*found[:, 0], found[0, 1]])])
    publish("evidence/error-rates.md", "twins", table(["Twin of", *MODELS, "Warned"], lines))


def warned() -> None:
    def count(marks: pd.Series) -> str:
        return f"{marks.sum()} of {len(marks)} ({marks.mean():.0%})"

    seeds = range(FIRST_SEED, FIRST_SEED + REAL_SEEDS)
    runs = Parallel(-1)(delayed(real_trial)(s, name) for name in real_tables() for s in seeds)
    tests = pd.concat(runs)
    found = tests[tests.selected]
    parts = [*found.groupby("table", sort=False), *found.groupby("target"), ("All", found)]
    lines = [
        [name, count(one.warned[one.true]), count(one.warned[~one.true])] for name, one in parts
    ]
    publish(
        "evidence/error-rates.md",
        "warned",
        table(["Warned", "True findings", "False findings"], lines),
    )


def spoilt(seed: int, slope: float, n_empty: int = 0, typo: float = 1) -> cq.Explanation:
    """Explain 200 rows, of which `n_empty` have no features and one has its target times `typo`."""
    rng = np.random.default_rng([seed, n_empty])
    X = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("x")
    X["level"] = pd.Categorical(rng.choice(list("abc"), 200))
    y = 10 + slope * X.x0 + rng.normal(size=200)
    y[rng.integers(200)] *= typo
    X.iloc[rng.choice(200, n_empty, replace=False)] = np.nan
    return cq.explain("linear", X, y, n_grid=5, n_jobs=1)


def bad_rows() -> None:
    cases = {
        "None": (1, 0, 1),
        "A target times 3": (1, 0, 3),
        "A target times 10": (1, 0, 10),
        "A target times 10; slope 10": (10, 0, 10),
        **{f"Empty rows: {k}; slope 30": (30, k, 1) for k in (1, 2, 3, 4, 5, 10)},
    }
    lines = []
    for name, case in cases.items():
        found = []
        for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
            exp = spoilt(seed, *case)
            flagged = exp.significance().p_value < 0.05
            printed = rises(exp._result, flagged.index, exp._result.scored)[:, 1]
            holds_zero = (exp.summary().ci_low[flagged.index] <= 0) | (printed <= 0)
            found.append([flagged.drop("x0").mean(), flagged.x0, (flagged & holds_zero).any()])
        lines.append([name, *shares(np.mean(found, axis=0))])
    header = ["Bad rows", "Useless flagged", "True flagged", "Flagged, and an interval holds zero"]
    publish("evidence/error-rates.md", "bad-rows", table(header, lines))


def speed() -> None:
    use_kernels()
    rng = np.random.default_rng(0)
    X = np.sqrt(0.5) * (rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 50)))
    y = X[:, :5].sum(axis=1) + X[:, 0] * X[:, 1] + rng.normal(size=5000)
    model = LGBMRegressor(n_jobs=1, verbose=-1)
    plain, conditional = best_times(
        lambda: cq.explain(model, X, y, n_jobs=1).significance(),
        lambda: cq.explain(model, X, y, n_jobs=1, grid="conditional").significance(),
        rounds=2,
    )
    rival = once(lambda: CFICV(model, KFold(5), random_state=0).fit_importance(X, y))
    text = (
        f"A whole job with LightGBM on 5,000 × 50 takes {seconds(conditional)} on one thread: "
        f"{conditional / plain:.1f}× the default grid's time, and {speed_up(rival, conditional)} "
        f"faster than hidimstat. {machine('lightgbm', 'hidimstat')}"
    )
    publish("evidence/speed.md", "conditional", text)


def main() -> None:
    false_rates()
    power()
    twins()
    warned()
    bad_rows()
    speed()
