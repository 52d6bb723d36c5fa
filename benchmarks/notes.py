"""How often each note appears in ordinary runs: ``python -m benchmarks.notes``."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

import cliqueml as cq
from benchmarks.measure import data_file, publish, table

SEEDS = range(100, 110)
NOTES = {
    "Leakage": "leakage",
    "Training rows": "also in reference",
    "Numbers as classes": "taken as classes",
    "No skill": "no better than",
    "float32": "float32",
    "Beyond a fold's training rows": "part of the range",
}


def simulated(seed: int) -> Iterator[tuple[Any, Any]]:
    rng = np.random.default_rng(seed)
    for make in (cq.datasets.and_gate, cq.datasets.corners, cq.datasets.interaction):
        yield make(random_state=seed)
    yield datasets.make_friedman1(400, noise=1, random_state=seed)
    yield datasets.make_regression(400, 6, n_informative=3, noise=20, random_state=seed)
    for n_classes in (2, 5, 8):
        yield datasets.make_classification(
            400, 8, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=seed
        )
    levels = rng.integers(0, 3, (400, 5))
    yield levels, levels @ rng.uniform(1, 2, 5) + rng.normal(size=400)


def real() -> Iterator[tuple[Any, Any]]:
    for load in (datasets.load_iris, datasets.load_wine, datasets.load_diabetes):
        yield load(return_X_y=True)
    yield cq.datasets.digits()
    for name, target in (("concrete.csv", "Strength"), ("lichen.csv", "LobaOreg")):
        if path := data_file(name):
            frame = pd.read_csv(path)
            yield frame.drop(columns=target), frame[target]
    if path := data_file("mnist38.parquet"):
        frame = pd.read_parquet(path).sample(1000, random_state=0)
        yield frame.drop(columns="y"), frame.y.astype(str)


def runs(X: Any, y: Any, preset: str, seed: int) -> Iterator[str]:
    """Cross-validate on some rows, and explain the others in another loss. Give the notes."""
    X = pd.DataFrame(X).rename(columns=str)
    y = np.asarray(y)
    test = np.random.default_rng(seed).random(len(y)) < 0.3
    folds = cq.cross_fit(preset, X[~test], y[~test], cv=2, refit=True, random_state=seed)
    exp = cq.explain(folds, X[~test], y[~test])
    yield " ".join(exp.notes)
    loss = "log_loss" if exp.settings["classes"] else "absolute_error"
    exp = cq.explain_fitted(folds.final_model, X[test], y[test], reference=X[~test], loss=loss)
    yield " ".join(exp.notes)


def main() -> None:
    warnings.simplefilter("ignore")
    found = {
        "Simulated": [
            notes
            for seed in SEEDS
            for X, y in simulated(seed)
            for notes in runs(X, y, "linear", seed)
        ],
        "Real": [
            notes
            for X, y in real()
            for preset in ("forest", "linear")
            for notes in runs(X, y, preset, SEEDS[0])
        ],
    }
    header = ["Note", *(f"{kind}, {len(texts)} runs" for kind, texts in found.items())]
    lines = [
        [name, *(sum(words in text for text in texts) for texts in found.values())]
        for name, words in NOTES.items()
    ]
    publish("evidence/error-rates.md", "notes", table(header, lines))


if __name__ == "__main__":
    main()
