"""How often the note on shifted probabilities appears."""

import itertools

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import cliqueml as cq
from benchmarks.measure import publish, table

MODELS = {
    "Logistic": LogisticRegression(),
    "Boosting": HistGradientBoostingClassifier(max_iter=30, random_state=0),
    "Forest": RandomForestClassifier(30, random_state=0),
}
TRAINING = ("As they are", "Undersampled", "Oversampled")
#: Each run's seed, and the share of its rare class.
RUNS = list(zip(range(200, 216), itertools.cycle([0.05, 0.1, 0.2, 0.3])))


def has_note(model: str, training: str, seed: int, share: float) -> bool:
    X, y = make_classification(
        2000, 6, n_informative=4, weights=[1 - share], class_sep=0.7, random_state=seed
    )
    rng = np.random.default_rng(seed)
    common, rare = (np.flatnonzero(y[:1000] == k) for k in (0, 1))
    if training == "Undersampled":
        common = rng.choice(common, len(rare), replace=False)
    if training == "Oversampled":
        rare = rng.choice(rare, len(common))
    rows = np.concatenate([common, rare])
    fitted = MODELS[model].fit(X[rows], y[rows])
    exp = cq.explain_fitted(fitted, X[1000:], y[1000:], grid="midpoint", n_grid=2, engine="predict")
    return any("mean probability" in note for note in exp.notes)


def main() -> None:
    lines = [
        [
            training,
            *(
                f"{sum(has_note(model, training, *run) for run in RUNS)} of {len(RUNS)}"
                for model in MODELS
            ),
        ]
        for training in TRAINING
    ]
    publish("evidence/error-rates.md", "shifted", table(["Training rows", *MODELS], lines))
