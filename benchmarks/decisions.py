"""Counterfactuals against an exhaustive search and against DiCE, and the time of reasons."""

from __future__ import annotations

import contextlib
import io
import signal
import time
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, product
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import cliqueml as cq
from benchmarks import cases
from benchmarks.measure import best_times, machine, publish, seconds, speed_up, table
from benchmarks.tables import model_data

SEED = 900
N_ROWS = 80
DICE_ROWS = 20
PATIENCE = 5
#: Each table's target, its unwanted class, and the features that may change.
TABLES = {
    "credit_data": ("Status", "bad", "Amount Time Income Assets Expenses Job"),
    "attrition": ("Attrition", "Yes", "MonthlyIncome OverTime StockOptionLevel JobLevel BusinessTravel DailyRate"),
    "wa_churn": ("churn", "Yes", "monthly_charges tenure contract payment_method tech_support total_charges"),
}  # fmt: skip


@dataclass(frozen=True)
class Case:
    """A model, its training rows, and the held-out rows that it gives the highest risk."""

    model: Any
    train: pd.DataFrame
    labels: pd.Series
    rows: pd.DataFrame
    free: list[str]

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        """DiCE passes categories as text."""
        kinds = {
            name: float if kind.kind in "if" else kind for name, kind in self.train.dtypes.items()
        }
        return self.model.predict_proba(rows[list(kinds)].astype(kinds))


@cache
def case_of(name: str) -> Case:
    target, unwanted, free = TABLES[name]
    X, y = model_data(name, target)
    X = X.dropna()  # DiCE takes no gaps.
    train, test, labels, _ = train_test_split(X, (y[X.index] == unwanted) * 1, random_state=SEED)
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(train, labels)
    risks = pd.Series(model.predict_proba(test)[:, 1], test.index)
    chosen = risks.nlargest(max(N_ROWS, (risks > 0.5).sum())).sample(N_ROWS, random_state=SEED)
    return Case(model, train, labels, test.loc[chosen.index], free.split())


def fewest_changes(case: Case, grids: dict[str, list[Any]], bound: float) -> np.ndarray:
    """Try every change of up to three features. Give each row's least number, or -1."""
    fewest = np.full(len(case.rows), -1)
    for size in range(4):
        for names in combinations(grids, size):
            left = np.flatnonzero(fewest < 0)
            values = list(product(*map(grids.get, names)))
            rows = case.rows.iloc[np.repeat(left, len(values))]
            for name, cells in zip(names, zip(*values, strict=True), strict=True):
                rows = rows.assign(**{name: list(cells) * len(left)})
            if len(left):
                risks = case.predict_proba(rows)[:, 1].reshape(len(left), -1)
                fewest[left[risks.min(axis=1) < bound]] = size
    return fewest


def against_exhaustive() -> str:
    lines = []
    for name, bound in product(TABLES, (0.1, 0.02)):
        case = case_of(name)
        explainer = cq.Explainer(case.model, case.train, n_grid=10)
        found = explainer.counterfactuals(case.rows, below=bound, vary=case.free)
        changed = [
            row | new for row, new in zip(case.rows.to_dict("records"), found.changes, strict=True)
        ]
        assert (found.found == (case.predict_proba(pd.DataFrame(changed))[:, 1] < bound)).all()
        assert all(set(new) <= set(case.free) for new in found.changes)
        grids = {one: list(explainer.curves(case.rows[:1], one).grid) for one in case.free}
        fewest = fewest_changes(case, grids, bound)
        can = fewest > 0
        needs = ", ".join(str((fewest == size).sum()) for size in (1, 2, 3, -1))
        matched = found.found & (found.n_changes <= fewest)
        shares = [f"{one[can].sum()} of {can.sum()}" for one in (found.found, matched)]
        lines.append([f"`{name}`", f"{bound:.0%}", needs, *shares])
    header = [
        "Table",
        "Risk below",
        "Rows that need 1, 2, 3, more changes",
        "Found",
        "With the fewest",
    ]
    return table(header, lines)


def ask_dice(dice: Any, case: Case, row: pd.DataFrame, method: str) -> float:
    """Give the number of changed features, or NaN if it found nothing valid in time."""
    options = {"random_seed": SEED} if method == "random" else {}
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(PATIENCE)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            found = dice.generate_counterfactuals(
                row, 1, desired_class=0, features_to_vary=case.free, **options
            )
        example = found.cf_examples_list[0]
        new = (
            example.final_cfs_df
            if example.final_cfs_df_sparse is None
            else example.final_cfs_df_sparse
        )
        new = new[:1][list(row)].astype(row.dtypes)
    except (KeyboardInterrupt, Exception):
        return np.nan
    finally:
        signal.alarm(0)
    is_valid = case.predict_proba(new)[0, 1] < 0.5
    return (new.to_numpy() != row.to_numpy()).sum() if is_valid else np.nan


def one_by_one(ask: Any, rows: pd.DataFrame) -> None:
    for i in range(len(rows)):
        ask(rows[i : i + 1])


def against_dice() -> str:
    import dice_ml

    lines = []
    for name in TABLES:
        case = case_of(name)
        rows = case.rows[case.model.predict(case.rows) == 1][:DICE_ROWS]
        ask = partial(cq.Explainer(case.model, case.train).counterfactuals, to=0, vary=case.free)
        found = ask(rows)
        calls = (partial(ask, rows), partial(one_by_one, ask, rows))
        together, alone = best_times(*calls, rounds=3)
        times = f"{seconds(together / len(rows))}; {seconds(alone / len(rows))} alone"
        mean = found.n_changes[found.found].mean()
        lines.append(
            [
                f"`{name}`",
                "cliqueml",
                f"{found.found.sum()} of {len(rows)}",
                f"{mean:.2f}",
                times,
                "",
            ]
        )
        as_text = dict.fromkeys(case.train.select_dtypes("category"), object)
        numbers = list(case.train.select_dtypes("number"))
        frame = case.train.astype(as_text).assign(label=case.labels)
        data = dice_ml.Data(dataframe=frame, continuous_features=numbers, outcome_name="label")
        for method in ("random", "genetic"):
            dice = dice_ml.Dice(data, dice_ml.Model(model=case, backend="sklearn"), method=method)
            start = time.perf_counter()
            sizes = [
                ask_dice(dice, case, rows[i : i + 1].astype(as_text), method)
                for i in range(len(rows))
            ]
            spent = time.perf_counter() - start
            counts = [f"{np.isfinite(sizes).sum()} of {len(rows)}", f"{np.nanmean(sizes):.2f}"]
            ratios = f"{speed_up(spent, together)}; {speed_up(spent, alone)}"
            lines.append(["", f"DiCE, {method}", *counts, seconds(spent / len(rows)), ratios])
    header = ["Table", "Tool", "Found", "Features changed", "Time for a row", "We are faster by"]
    return f"{table(header, lines)}\n\n{machine('dice-ml', 'lightgbm')}"


def speed() -> str:
    case = case_of("credit_data")
    friedman = cases.friedman("LightGBM")
    jobs = {
        "`credit_data`": (case.model, case.train.sample(100_000, replace=True, random_state=0)),
        "Friedman, 50 features": (friedman.model, np.random.default_rng(0).random((100_000, 50))),
    }
    lines = []
    for name, (model, rows) in jobs.items():
        explain = partial(cq.explain_fitted, model, rows, n_jobs=1)
        plain, linked, reasons = best_times(
            explain, partial(explain, scale="link"), explain().reasons, rounds=3
        )
        has_link = hasattr(model, "classes_")
        lines.append(
            [name, seconds(plain), f"{reasons / plain:.2f}×", f"{linked / plain:.2f}×" * has_link]
        )
    return table(["100,000 rows, LightGBM", "Explaining", "`reasons()`", '`scale="link"`'], lines)


def main() -> None:
    publish("evidence/error-rates.md", "exhaustive", against_exhaustive())
    publish("evidence/speed.md", "dice", against_dice())
    print(speed())
