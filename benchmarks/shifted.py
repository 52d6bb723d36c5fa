"""How often a model gets class weights: when it was trained plainly, and when it was not."""

from collections import defaultdict
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cliqueml as cq
from benchmarks.measure import publish, table
from benchmarks.tables import model_data

MODELS = {
    "Logistic": LogisticRegression(max_iter=300),
    "LightGBM": lightgbm.LGBMClassifier(verbose=-1),
    "Forest": RandomForestClassifier(30, min_samples_leaf=3, random_state=0),
    "SVC, labels only": SVC(),
}
TRAINING = ("As they are", "Balanced by weights", "Undersampled", "Oversampled")
TABLES = {
    "lending_club": "Class",
    "credit_data": "Status",
    "wa_churn": "churn",
    "mlc_churn": "churn",
    "attrition": "Attrition",
    "hpc_data": "class",
}
SEEDS = range(200, 205)
MOST_ROWS = 4000


def trained(model: Any, training: str, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    classes = [np.flatnonzero(y == k) for k in np.unique(y)]
    if training == "Undersampled":
        classes = [rng.choice(rows, min(map(len, classes)), replace=False) for rows in classes]
    if training == "Oversampled":
        most = max(map(len, classes))
        classes = [np.append(rows, rng.choice(rows, most - len(rows))) for rows in classes]
    model = clone(model).set_params(class_weight="balanced" if "weights" in training else None)
    rows = np.concatenate(classes)
    return make_pipeline(StandardScaler(), model).fit(X[rows], y[rows])


def main() -> None:
    found = defaultdict(list)
    for name, target in TABLES.items():
        X, y = model_data(name, target)
        X = X.select_dtypes("number").fillna(0).to_numpy(float)
        for seed in SEEDS:
            half = min(len(X), MOST_ROWS) // 2
            train, test, y_train, y_test = train_test_split(
                X, pd.factorize(y)[0], train_size=half, test_size=half, random_state=seed
            )
            for kind, model in MODELS.items():
                for training in TRAINING:
                    fitted = trained(model, training, train, y_train, seed)
                    exp = cq.explain_fitted(fitted, test, y_test, features=[0], n_grid=2)
                    found[training, kind].append("class_weight" in exp.settings)
    lines = [
        [training, *(f"{sum(found[training, k])} of {len(found[training, k])}" for k in MODELS)]
        for training in TRAINING
    ]
    publish("evidence/error-rates.md", "shifted", table(["Training rows", *MODELS], lines))
