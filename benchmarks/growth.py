"""How the tree engine's time grows, and what whole jobs cost."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import cliqueml as cq
from benchmarks.cases import FRIEDMAN_MODELS, Case, friedman, use_kernels
from benchmarks.measure import DOCS, best_times, data_file, publish, seconds, speed_up, table

WIDTHS, LENGTHS = (50, 500), (4000, 12_000, 40_000)


def with_rows(case: Case, n_rows: int) -> Case:
    X, y = make_friedman1(n_rows, case.X.shape[1], noise=1.0, random_state=1)
    return replace(case, X=X, y=y)


def scaling() -> None:
    figure, (wide, long) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    rows = []
    for kind, colour in zip(FRIEDMAN_MODELS, ("#0072B2", "#E69F00", "#009E73"), strict=True):
        by_width = best_times(friedman(kind).explain, friedman(kind, WIDTHS[-1]).explain)
        longer = [with_rows(friedman(kind), n) for n in LENGTHS]
        *by_length, two = best_times(
            *(case.explain for case in longer), partial(longer[-1].explain, n_jobs=2), rounds=5
        )
        wide.plot(WIDTHS, by_width, "o-", color=colour, label=kind)
        long.plot(LENGTHS, by_length, "o-", color=colour)
        costs = (by_width[-1] / by_width[0], by_length[-1] / by_length[0])
        rows.append([kind, *(f"{cost:.2f}×" for cost in costs), speed_up(by_length[-1], two)])
    wide.set(xlabel="Features (4,000 rows)", ylabel="Seconds", xlim=0, ylim=0)
    long.set(xlabel="Rows (50 features)", xlim=0, ylim=0)
    wide.legend(frameon=False)
    figure.savefig(DOCS / "images" / "scaling.png", dpi=100)
    header = [
        "Friedman model",
        "Time, 500 features over 50 (lower is better)",
        "Time, 40,000 rows over 4,000 (lower is better)",
        "Speed, two threads over one, 40,000 rows (higher is better)",
    ]
    publish("evidence/speed.md", "scaling", table(header, rows))


def whole_jobs() -> None:
    path = data_file("concrete.csv")
    if path is None:
        print("Skipping whole jobs: concrete.csv is not in CLIQUEML_DATA.")
        return
    data, forest = pd.read_csv(path), RandomForestRegressor(max_features=5)
    job = partial(cq.explain, X=data, y="Strength", n_jobs=1)
    folds = cq.cross_fit(forest, data, "Strength")
    jobs = {
        "5 folds": partial(job, forest),
        '`cv="oob"`': partial(job, forest, cv="oob"),
        '5 folds, `grid="all"`': partial(job, forest, grid="all"),
        '5 folds, `engine="predict"`': partial(job, forest, engine="predict"),
        "Sweep alone": partial(job, folds),
        'Sweep alone, `grid="all"`': partial(job, folds, grid="all"),
    }
    times = best_times(*jobs.values(), rounds=2)
    rows = [
        [
            name,
            seconds(time),
            f"{time / times[4 * (k > 3)]:.2f}× {'the sweep' if k > 3 else '5 folds'}",
        ]
        for k, (name, time) in enumerate(zip(jobs, times, strict=True))
    ]
    print(
        table(["Concrete, 100-tree forest", "Time", "Ratio of times (lower is better)"], rows),
    )


def one_curve() -> None:
    case = friedman("LightGBM")
    curve, importances = best_times(
        partial(cq.curves, case.model, case.X, 0), partial(case.explain, n_jobs=None)
    )
    text = (
        f"One `curves` call on the LightGBM case takes {curve / importances:.2f}× the time of "
        "all 50 importances, with the default threads for both."
    )
    print(text)


def main() -> None:
    use_kernels()
    scaling()
    whole_jobs()
    one_curve()
