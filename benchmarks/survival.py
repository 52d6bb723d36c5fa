"""A survival forest: the tree engine against batched predict, and SurvSHAP(t)."""

from __future__ import annotations

import contextlib
import io

import numpy as np
import pandas as pd
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv
from survshap import PredictSurvSHAP, SurvivalModelExplainer

import cliqueml as cq
from benchmarks.cases import use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, speed_up, table

N_ROWS = 2000


def patients(seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 20))).add_prefix("x")
    life = np.ceil(rng.exponential(100 * np.exp(X.x0 - X.x1 * (X.x2 > 0))))
    leave = np.ceil(rng.uniform(0, 400, N_ROWS))
    return X, Surv.from_arrays(life <= leave, np.minimum(life, leave))


def main() -> None:
    use_kernels()
    model = RandomSurvivalForest(min_samples_leaf=15, random_state=0).fit(*patients(0))
    X, y = patients(1)
    (ours,) = best_times(lambda: cq.explain_fitted(model, X, y, engine="trees", n_jobs=1), rounds=3)
    few = {"features": ["x0"], "engine": "predict", "n_jobs": 1}
    predict = 20 * once(lambda: cq.explain_fitted(model, X, y, **few))
    times = np.array(cq.explain_fitted(model, X, y).settings["times"])
    explainer = SurvivalModelExplainer(model, X[:100], y[:100])
    rival = PredictSurvSHAP(calculation_method="sampling", B=5, random_state=0)
    with contextlib.redirect_stdout(io.StringIO()):
        shapley = N_ROWS * once(lambda: rival.fit(explainer, X[:1], timestamps=times))
    header = ["cliqueml", "Batched `predict`", "SurvSHAP(t), 5 orders on 100 background rows"]
    others = [f"~{seconds(time)} ({speed_up(time, ours)})" for time in (predict, shapley)]
    text = table(header, [[seconds(ours), *others]])
    publish("evidence/speed.md", "survival", f"{text}\n\n{machine('scikit-survival', 'survshap')}")
