"""How often the intervals of a gap between two groups hold the population's figure."""

import numpy as np
import pandas as pd
from scipy import special

import cliqueml as cq
from benchmarks.measure import publish, table
from cliqueml._answers.comparison import gap_words

SEED = 2900
SAMPLES = 500
ROWS = 200_000
GROUP_SIZE = 8


def model(X: pd.DataFrame) -> pd.Series:
    return special.expit(X.x0 - X.x1 + 0.5 * X.x0 * X.x2 + 0.5 * (X.x3 + X.x4) - 1.5)


def population(rng: np.random.Generator, case: str) -> tuple[cq.Explanation, np.ndarray]:
    """Give the explained rows, and which are in b. Only x0 and x1 are higher there."""
    is_b = rng.random(ROWS) < (0.1 if case == "uneven" else 0.5)
    groups = np.arange(ROWS) // GROUP_SIZE
    z = rng.normal(size=(ROWS, 5))
    if case == "groups":
        z = 0.6 * z + 0.8 * rng.normal(size=(ROWS, 5))[groups]
    z[:, :2] += 0.5 * is_b[:, None] * (case != "alike")
    X = pd.DataFrame(z).add_prefix("x")
    options = {
        "groups": {"groups": groups},
        "weights": {"sample_weight": rng.lognormal(0, 0.7, ROWS)},
    }
    return cq.explain_fitted(model, X, reference=X[:500], n_grid=10, **options.get(case, {})), is_b


def figures(exp: cq.Explanation, is_b: np.ndarray) -> tuple[pd.DataFrame, bool]:
    """Give the gap, the remainder and the parts, and whether any feature is named."""
    gap = cq.compare(exp[~is_b], exp[is_b], what="prediction")._gap
    lines = pd.concat([pd.DataFrame([gap.overall, gap.remainder]), gap.table.sort_index()])
    return lines, ", compared with" in str(gap_words.carriers(gap))


def rates(rng: np.random.Generator, case: str) -> list[str]:
    exp, is_b = population(rng, case)
    truth = figures(exp, is_b)[0].difference.to_numpy()
    holds = []
    named = []
    for _ in range(SAMPLES):
        groups = rng.choice(ROWS // GROUP_SIZE, 50, replace=False)
        rows = (GROUP_SIZE * groups[:, None] + np.arange(GROUP_SIZE)).ravel()
        lines, is_named = figures(exp[rows], is_b[rows])
        holds.append((lines.ci_low <= truth) & (truth <= lines.ci_high))
        named.append(is_named)
    gap, remainder, *parts = np.mean(holds, axis=0)
    return [f"{rate:.1%}" for rate in (gap, np.mean(parts), remainder, np.mean(named))]


def few_rows() -> None:
    """Compare the true model with one that lacks a term, and with one that errs wildly in three rows."""
    rng = np.random.default_rng([SEED, 1])
    X = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("abc"))
    X["c"] = X.c.mask(X.index < 3, 100)
    y = X.a + 0.5 * X.b + rng.normal(size=ROWS)
    true, lacking, wild = (
        cq.explain_fitted(lambda rows, b=slopes: rows @ b, X, y, reference=X[3:500], n_grid=3)
        for slopes in ([1, 0.5, 0], [1, 0, 0], [1, 0, 0.2])
    )
    lines = []
    for n in (100, 400, 2000):
        samples = [3 + rng.choice(ROWS - 3, n, replace=False) for _ in range(SAMPLES)]
        cells = []
        for other, added in ((lacking, 0), (wild, 3)):
            chosen = (np.append(rows, np.arange(added)) for rows in samples)
            gaps = (cq.compare(true[rows], other[rows])._gap for rows in chosen)
            said = [gap.rests_on_few_rows for gap in gaps if gap.is_clear]
            cells.append(f"{sum(said)} of {len(said)}")
        lines.append([f"{n:,}", *cells])
    header = ["Rows", "The gap is spread over all rows", "Three wild rows add to it"]
    publish("evidence/error-rates.md", "few-rows", table(header, lines))


def main() -> None:
    rng = np.random.default_rng(SEED)
    cases = {
        "even": "Two halves",
        "uneven": "A tenth against the rest",
        "weights": "Log-normal weights",
        "groups": "50 groups, with rows on both sides",
        "alike": "Two halves that are alike",
    }
    heading = [f"{SAMPLES} samples of 400 rows", "Gap", "Parts", "Remainder", "A feature is named"]
    lines = [[title, *rates(rng, case)] for case, title in cases.items()]
    publish("evidence/error-rates.md", "gaps", table(heading, lines))
    few_rows()
