"""The tree engine against batched predict, TreeSHAP, woodelf and LIME, on one thread."""

from __future__ import annotations

import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shap
import xgboost
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import gmean
from woodelf.explainer import WoodelfExplainer

import cliqueml as cq
from benchmarks.cases import Case, cases_with_gaps, headline_cases, other_cases, use_kernels
from benchmarks.measure import best_times, machine, once, publish, seconds, speed_up, table

#: A rival that would run longer than about this many seconds is timed on a sample.
PATIENCE = 0.5
ROUNDS = 3
#: Prepared calls are short, so they get more rounds, and a smaller sample.
PREPARED_PATIENCE = 0.15
PREPARED_ROUNDS = 7
SINGLE_ROWS = 10
#: An interpreter with the newest SHAP libraries, which may need a newer Python than this one.
NEWEST_PYTHON = os.environ.get("CLIQUEML_NEWEST_PYTHON")


class Timed(NamedTuple):
    seconds: float
    is_scaled: bool


@dataclass(frozen=True)
class Rival:
    """``run(n)`` sets up and does the first `n` parts of the job. `work` is each part's size."""

    run: Callable[[int], Any]
    work: np.ndarray
    #: Whether `run` returns its own time, which leaves out the wait for another process.
    times_itself: bool = False

    def time(self, n: int) -> float:
        return self.run(n) if self.times_itself else once(partial(self.run, n))

    def affordable_parts(self, patience: float) -> int:
        """One slow call must not shrink the sample, so each is tried twice."""
        fixed = min(self.time(0), self.time(0))
        n = 1
        while n < len(self.work):
            spent = min(self.time(n), self.time(n)) - fixed
            if spent > patience / 8:
                return int(np.clip(n * patience / spent, 1, len(self.work)))
            n *= 4
        return len(self.work)

    def whole_job(self, n: int, setup: float, spent: float) -> Timed:
        """Scale up the time `spent` on `n` parts. The set-up is not scaled."""
        share = self.work[:n].sum() / self.work.sum()
        return Timed(setup + (spent - setup) / share, bool(share < 1))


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


@contextmanager
def served(name: str, case: Case, patience: float | None = None) -> Iterator[Rival]:
    """Run one of `peers.py` in the newest Python. A turn that outlasts `patience` takes forever."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.pickle")
        rows = Path(folder, "rows.npy")
        model.write_bytes(pickle.dumps(case.model))
        np.save(rows, case.X)
        script = Path(__file__).with_name("peers.py")
        command = [NEWEST_PYTHON or sys.executable, "-I", script, name, model, rows]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

            def run(n: int) -> float:
                print(n, file=process.stdin, flush=True)
                is_done = select.select([process.stdout], [], [], patience)[0]
                return float((is_done and process.stdout.readline()) or "inf")

            yield Rival(run, np.ones(len(case.X)), times_itself=True)
            process.kill()


def newest_versions() -> str:
    if not NEWEST_PYTHON:
        return "The newest XGBoost was not run."
    code = "import platform, xgboost; print(xgboost.__version__, platform.python_version())"
    library, python = subprocess.check_output([NEWEST_PYTHON, "-I", "-c", code], text=True).split()
    return f"The newest XGBoost is {library}, on Python {python}."


def woodelf(case: Case) -> Rival | None:
    """Most of its time goes into tables, so it runs whole. `shapley` also tries it on grown forests."""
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


BATCHED = "Batched `predict`"
NEWEST = "`pred_contribs`, newest XGBoost"
SHAP = ("TreeExplainer", "`pred_contribs`", NEWEST, "woodelf")
RIVALS = (BATCHED, *SHAP, "LIME")


def race(case: Case) -> tuple[float, float, dict[str, Timed]]:
    """Give our time, that of one predict, and each rival's. All take turns for the same rounds."""
    has_newest = NEWEST_PYTHON and hasattr(case.model, "get_booster")
    with served("pred_contribs", case) if has_newest else nullcontext() as newest:
        entered = {
            BATCHED: batched_predict(case),
            "TreeExplainer": tree_shap(case),
            "`pred_contribs`": pred_contribs(case),
            NEWEST: newest,
            "woodelf": woodelf(case),
            "LIME": lime(case),
        }
        rivals = {name: rival for name, rival in entered.items() if rival}
        parts = {name: rival.affordable_parts(PATIENCE) for name, rival in rivals.items()}
        timers = [partial(once, case.explain), partial(once, partial(case.predict, case.X))]
        for name, rival in rivals.items():
            timers += [partial(rival.time, 0), partial(rival.time, parts[name])]
        case.explain()  # Compiles the kernels, so that all of our rounds count.
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    ours, floor, *times = np.min(rounds, axis=0)
    theirs = {
        name: rivals[name].whole_job(parts[name], setup, spent)
        for name, setup, spent in zip(rivals, times[::2], times[1::2], strict=True)
    }
    return ours, floor, theirs


def cell(timed: Timed | None, ours: float) -> str:
    if timed is None:
        return "not run"
    time, is_scaled = timed
    return f"{'~' * is_scaled}{seconds(time)} ({speed_up(time, ours)})"


def one_shot(cases: list[Case]) -> None:
    """The first four cases give the summary."""
    newest = newest_versions()
    rows = []
    against_predict = []
    against_shap = []
    for case in cases:
        ours, floor, theirs = race(case)
        rows.append(
            [
                case.name,
                "{:,} × {}".format(*case.X.shape),
                seconds(ours),
                *(cell(theirs.get(name), ours) for name in RIVALS),
                seconds(floor),
                seconds(case.fit_seconds),
            ]
        )
        against_predict.append(theirs[BATCHED].seconds / ours)
        against_shap.append(min(theirs[name].seconds for name in SHAP if name in theirs) / ours)
    header = ["Case", "Rows × features", "cliqueml", *RIVALS, "One `predict`", "One fit"]
    summary = (
        f"Over the first four cases, cliqueml is **{gmean(against_predict[:4]):.0f}×** as fast as "
        f"batched `predict` (geometric mean), and at least **{min(against_shap[:4]):.0f}×** as "
        "fast as the fastest SHAP."
    )
    packages = machine("scikit-learn", "numba", "lightgbm", "shap", "woodelf-explainer")
    packages = f"{packages.removesuffix('.')}, xgboost {xgboost.__version__}. {newest}"
    publish("evidence/speed.md", "rivals", f"{table(header, rows)}\n\n{summary} {packages}")


def row_by_row(explain: Callable[[np.ndarray], object], X: np.ndarray) -> None:
    for k in range(SINGLE_ROWS):
        explain(X[k : k + 1])


def prepared_line(case: Case) -> list[str]:
    """Race two explainers that have already read the model, on all rows and on single ones."""
    effects = cq.Explainer(case.model, case.X, engine="trees").effects
    shap_values = partial(shap.TreeExplainer(case.model).shap_values, check_additivity=False)
    rival = Rival(lambda n: n and shap_values(case.X[:n]), np.ones(len(case.X)))
    n_rows = rival.affordable_parts(PREPARED_PATIENCE)
    whole_call, ours, floor, sample, our_rows, their_rows = best_times(
        case.explain,
        partial(effects, case.X),
        partial(case.predict, case.X),
        partial(rival.run, n_rows),
        partial(row_by_row, effects, case.X),
        partial(row_by_row, shap_values, case.X),
        rounds=PREPARED_ROUNDS,
    )
    return [
        case.name,
        seconds(whole_call),
        seconds(ours),
        seconds(floor),
        f"{ours / floor:.2f}×",
        cell(rival.whole_job(n_rows, 0, sample), ours),
        seconds(our_rows / SINGLE_ROWS),
        cell(Timed(their_rows / SINGLE_ROWS, is_scaled=False), our_rows / SINGLE_ROWS),
    ]


def prepared(cases: list[Case]) -> None:
    header = [
        "Case",
        "One-shot call",
        "`effects`",
        "One `predict`",
        "`effects` over one `predict` (lower is better)",
        "TreeExplainer (higher is better)",
        "One row: `effects`",
        "One row: TreeExplainer (higher is better)",
    ]
    print(table(header, map(prepared_line, cases)))


def main() -> None:
    use_kernels()
    others = list(other_cases())
    one_shot([*headline_cases(), *others])
    prepared([*headline_cases(), *cases_with_gaps(), *others])
