"""Many correlated features, with a neural network (Figures J1 and J2)."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cliqueml as cq
from reproduce import figures
from reproduce.claims import Claim, on_average
from reproduce.methods import explain, kernel_shap_values, lime_values
from reproduce.setting import Setting

FILES = ()
SUBJECT = "A network's values stay near zero where a feature is switched off, and nearer than SHAP's and LIME's"
SETUP = (
    "1,000 rows of 100 standard normal features, each pair equally correlated, and a fair coin z. "
    "y is 3(v1 + … + v5) + 3 where z = 1, and 3(v6 + … + v10) − 3 elsewhere, plus noise of 0.1. "
    "The network is scikit-learn's, with 512, 256, 128 and 64 units, standardised inputs and "
    "otherwise its defaults. 3 seeds; to save time, Kernel SHAP (1,000 samples, 20 background rows) "
    "and LIME run on 200 rows of one. The ratio is the mean absolute value of v1 to v10 where z "
    "switches them off, over that where it switches them on. It should be 0; at 1, z changes nothing."
)
WHY = (
    "**The leakage is large, because the network has barely learnt the switch.** The same "
    "ratio of the model's own slopes, from `predict` alone, shows that. "
    "CLIQUE follows the slopes: it is zero for the true function, and small for the same "
    "network without the 90 idle features. Correlation raises the network's R² but leaves much of the "
    "leak, and makes boosting leak too, as one feature can then stand in for another. So a good "
    "score does not rule leakage out. Squared error shrinks a ratio of slopes, which accounts for "
    "much of CLIQUE's lead over SHAP. In the last column the values keep their signs, so much of the "
    "leak cancels."
)
SMALL = 0.1
CORRELATIONS = (0, 0.25, 0.5)
SIGNAL = [f"v{j}" for j in range(1, 11)]
NETWORK, NARROW, BOOSTING, TRUTH = (
    "Network",
    "Network, given only v1–v10 and z",
    "Boosting",
    "True function",
)


def true_function(X: pd.DataFrame) -> pd.Series:
    first = 3 * X[SIGNAL[:5]].sum(axis=1) + 3
    second = 3 * X[SIGNAL[5:]].sum(axis=1) - 3
    return first.where(X.z == 1, second)


def simulate(
    correlation: float, seed: int, n_rows: int = 1000, n_features: int = 100
) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(seed)
    common = np.sqrt(correlation) * rng.normal(size=(n_rows, 1))
    own = np.sqrt(1 - correlation) * rng.normal(size=(n_rows, n_features))
    X = pd.DataFrame(common + own, columns=[f"v{j + 1}" for j in range(n_features)])
    X["z"] = rng.integers(2, size=n_rows)
    return X, true_function(X) + rng.normal(scale=0.1, size=n_rows)


def off_over_on(values: pd.DataFrame, z: pd.Series) -> float:
    """Give the mean of v1 to v10's `values` where z switches them off, over that elsewhere."""
    cells = values[SIGNAL].to_numpy()
    on = np.equal.outer(z.loc[values.index].to_numpy(), [1] * 5 + [0] * 5)
    return float(cells[~on].mean() / cells[on].mean())


def slopes(predict: Callable[..., Any], rows: pd.DataFrame) -> pd.DataFrame:
    """Give each prediction's rise over one unit of v1 to v10, without cliqueml."""
    rises = {}
    for name in SIGNAL:
        high = predict(rows.assign(**{name: rows[name] + 0.5}))
        low = predict(rows.assign(**{name: rows[name] - 0.5}))
        rises[name] = high - low
    return pd.DataFrame(rises, rows.index)


def _measures(exp: cq.Explanation, rises: pd.DataFrame, z: pd.Series) -> dict[str, float]:
    values = exp.to_frame()
    return {
        "R²": exp.settings["score"]["value"],
        "slopes": off_over_on(rises.abs(), z),
        "CLIQUE": off_over_on(values.abs(), z),
        "signed": off_over_on(values, z),
    }


def trial(setting: Setting, seed: int, correlation: float) -> dict[str, Any]:
    X, y = simulate(correlation, seed, setting.size(1000, 40), setting.size(100, 11))
    layers = [setting.size(units, 4) for units in (512, 256, 128, 64)]
    network = make_pipeline(
        StandardScaler(), MLPRegressor(hidden_layer_sizes=layers, max_iter=setting.size(200, 2))
    )
    boosting = HistGradientBoostingRegressor(
        max_iter=setting.size(100, 2), min_samples_leaf=setting.size(20, 2)
    )
    models = {NETWORK: (network, X), NARROW: (network, X[[*SIGNAL, "z"]]), BOOSTING: (boosting, X)}
    found: dict[str, Any] = {"data": X[["v1", "v6", "z"]]}
    measures = {}
    for name, (model, columns) in models.items():
        compared = name == NETWORK and seed == 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            folds = cq.cross_fit(
                model,
                columns,
                y,
                cv=setting.size(5, 2),
                refit=compared,
                n_jobs=1,
                random_state=seed,
                progress=False,
            )
        exp = explain(folds, columns, y, seed, features=SIGNAL)
        rises = pd.concat(
            slopes(fitted.predict, columns.iloc[test])
            for fitted, (_, test) in zip(folds.models, folds.splits, strict=True)
        )
        measures[name] = _measures(exp, rises, X.z)
        if compared:
            rows = X[: setting.size(200, 4)]
            found["CLIQUE"] = exp.to_frame()
            found["SHAP"] = kernel_shap_values(
                folds.final_model.predict, X, rows, seed, setting.size(1000, 50)
            )
            found["LIME"] = lime_values(folds.final_model, X, rows, seed, setting.size(1000, 50))
    truth = cq.explain_fitted(true_function, X, y, features=SIGNAL, grid="quantile", progress=False)
    measures[TRUTH] = _measures(truth, slopes(true_function, X), X.z)
    found["measures"] = pd.DataFrame(measures).T
    return found


def run(setting: Setting) -> dict[float, list[dict[str, Any]]]:
    return {
        level: setting.over_seeds(3, trial, level) for level in CORRELATIONS[: setting.size(3, 1)]
    }


def _by_seed(runs: list[dict[str, Any]], model: str, measure: str) -> list[float]:
    return [r["measures"].loc[model, measure] for r in runs]


def _rival(runs: list[dict[str, Any]], method: str) -> float:
    return off_over_on(runs[0][method].abs(), runs[0]["data"].z)


def claims(results: dict[float, list[dict[str, Any]]]) -> Iterator[Claim]:
    for level, runs in results.items():
        score = np.mean(_by_seed(runs, NETWORK, "R²"))
        yield on_average(
            f"Correlation {level} (R² {score:.2f}): CLIQUE's ratio is under {SMALL}",
            "",
            _by_seed(runs, NETWORK, "CLIQUE"),
            lambda mean: mean < SMALL,
        )
    for level, runs in results.items():
        clique = _by_seed(runs, NETWORK, "CLIQUE")[0]
        shap, lime = _rival(runs, "SHAP"), _rival(runs, "LIME")
        yield Claim(
            f"Correlation {level}: it is below SHAP's and LIME's, on their seed",
            "",
            f"{clique:.2f}; SHAP {shap:.2f}, LIME {lime:.2f}",
            "yes" if clique < min(shap, lime) else "no",
        )


def remarks(results: dict[float, list[dict[str, Any]]]) -> Iterator[str]:
    if any(np.mean(_by_seed(runs, NETWORK, "CLIQUE")) >= SMALL for runs in results.values()):
        yield WHY + "\n"
    yield "| Model | Correlation | Held-out R² | Slopes | CLIQUE | CLIQUE, signed |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for model in (NETWORK, NARROW, BOOSTING, TRUTH):
        for level, runs in results.items():
            means = [
                np.mean(_by_seed(runs, model, measure))
                for measure in ("R²", "slopes", "CLIQUE", "signed")
            ]
            cells = " | ".join(f"{mean:z.2f}" for mean in means)
            yield f"| {model} | {level} | {cells} |"


def draw(results: dict[float, list[dict[str, Any]]]) -> Iterator[tuple[str, str, Any]]:
    for number, feature, on in (("J1", "v1", 1), ("J2", "v6", 0)):
        figure, axes = figures.panels(len(results), 3, 10, 2.1, sharex=True)
        for line, (level, runs) in zip(axes.reshape(-1, 3), results.items(), strict=True):
            data = runs[0]["data"].loc[runs[0]["SHAP"].index]
            for ax, method in zip(line, ("CLIQUE", "SHAP", "LIME"), strict=True):
                values = runs[0][method].loc[data.index, feature]
                figures.scatter_by_region(ax, data[feature], values, data.z == on, f"z = {on}")
                ax.set_title(f"{method}, correlation {level}")
            line[0].set_ylabel(f"Importance of {feature}")
        for ax in axes[-3:]:
            ax.set_xlabel(feature)
        figures.legend(figure, axes[0])
        yield number, f"The network: {feature} should matter only where z = {on}.", figure
