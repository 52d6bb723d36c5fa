"""How often the printed intervals of a rise in error, and of two models' gap, hold the truth."""

import re

import numpy as np
import pandas as pd

import cliqueml as cq
from benchmarks.measure import publish, table
from cliqueml._answers.summary.loss_words import rises

SEED = 2700
SAMPLES = 1000
SAMPLE_ROWS = 500
ROWS = 200_000
SLOPES = pd.Series({"strong": 1.0, "middling": 0.3, "weak": 0.1})


def models(noise: np.ndarray, rng: np.random.Generator) -> list[cq.Explanation]:
    """Explain the true model, and one that leaves out the middling feature."""
    X = pd.DataFrame(rng.normal(size=(ROWS, len(SLOPES))), columns=SLOPES.index)
    return [
        cq.explain_fitted(lambda rows, b=slopes: rows @ b, X, X @ SLOPES + noise)
        for slopes in (SLOPES, SLOPES * [1, 0, 1])
    ]


def printed_interval(comparison: cq.Comparison) -> list[float]:
    sentence = str(comparison).replace("−", "-")
    ends = re.search(r"95% interval (\S+) to (\S+)\)", sentence)
    return [float(end) for end in ends.groups()]


def rates(noise: np.ndarray, rng: np.random.Generator) -> list[str]:
    better, worse = models(noise, rng)
    loss = better.baseline_loss.mean()
    true_rises = np.sqrt(loss + better.values.mean(axis=0)) - np.sqrt(loss)
    true_gap = np.sqrt(worse.baseline_loss.mean()) - np.sqrt(loss)
    holds = []
    for _ in range(SAMPLES):
        rows = rng.choice(ROWS, SAMPLE_ROWS, replace=False)
        _, lows, highs = rises(better._result, SLOPES.index, rows).T
        low, high = printed_interval(cq.compare(better[rows], worse[rows]))
        holds.append([*((lows <= true_rises) & (true_rises <= highs)), low <= true_gap <= high])
    return [f"{rate:.1%}" for rate in np.mean(holds, axis=0)]


def main() -> None:
    rng = np.random.default_rng(SEED)
    noises = {"Normal noise": rng.normal(size=ROWS), "t₅ noise": rng.standard_t(5, ROWS)}
    heading = [
        f"{SAMPLES:,} samples of {SAMPLE_ROWS} rows",
        *(f"A {name} feature's rise" for name in SLOPES.index),
        "Two models' gap",
    ]
    lines = [[name, *rates(noise, rng)] for name, noise in noises.items()]
    publish("evidence/error-rates.md", "sizes", table(heading, lines))
