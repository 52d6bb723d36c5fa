"""CLIQUE, CLIP, SHAP and LIME for one model, each as a frame of rows by features."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.inspection import permutation_importance

import cliqueml as cq

METHODS = ("CLIQUE", "CLIP", "SHAP", "LIME")


def _classes(model: Any, rows: pd.DataFrame) -> np.ndarray:
    """Choose each row's class: the second of two, or else the predicted one."""
    shares = model.predict_proba(rows)
    return np.ones(len(rows), int) if shares.shape[1] == 2 else shares.argmax(axis=1)


def shap_values(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    values = shap.TreeExplainer(model).shap_values(rows, check_additivity=False)
    if values.ndim == 3:
        values = values[np.arange(len(rows)), :, _classes(model, rows)]
    return pd.DataFrame(values, rows.index, rows.columns)


def probability_shap_values(model: Any, X: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Explain a booster's probability rather than its log-odds, against 100 random rows."""
    explainer = shap.TreeExplainer(
        model, X.sample(100, random_state=seed), model_output="probability"
    )
    return pd.DataFrame(explainer.shap_values(X), X.index, X.columns)


def kernel_shap_values(
    predict: Callable[..., Any], X: pd.DataFrame, rows: pd.DataFrame, seed: int, samples: int
) -> pd.DataFrame:
    """Explain any regression, against 20 random rows, with no feature selected away."""
    explainer = shap.KernelExplainer(
        lambda batch: np.asarray(predict(pd.DataFrame(batch, columns=X.columns))),
        X.sample(20, random_state=seed).to_numpy(float),
    )
    np.random.seed(seed)  # noqa: NPY002 (KernelExplainer draws from the global generator.)
    values = explainer.shap_values(rows.to_numpy(float), nsamples=samples, l1_reg=0, silent=True)
    return pd.DataFrame(values, rows.index, rows.columns)


def lime_values(
    model: Any, X: pd.DataFrame, rows: pd.DataFrame, seed: int, samples: int = 1000
) -> pd.DataFrame:
    classifies = hasattr(model, "classes_")
    explainer = LimeTabularExplainer(
        X.to_numpy(float), "classification" if classifies else "regression", random_state=seed
    )
    predict = model.predict_proba if classifies else model.predict
    values = np.zeros(rows.shape)
    labels = _classes(model, rows) if classifies else np.ones(len(rows), int)
    for out, row, label in zip(values, rows.to_numpy(float), labels, strict=True):
        found = explainer.explain_instance(
            row,
            lambda batch: predict(pd.DataFrame(batch, columns=X.columns)),
            [label],
            num_features=X.shape[1],
            num_samples=samples,
        )
        for j, weight in found.as_map()[label]:
            out[j] = weight
    return pd.DataFrame(values, rows.index, rows.columns)


def explain(model: Any, X: pd.DataFrame, y: pd.Series, seed: int, **options: Any) -> cq.Explanation:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cq.CliqueWarning)
        papers = {"grid": "quantile", "class_weight": None} | options
        return cq.explain(model, X, y, n_jobs=1, random_state=seed, progress=False, **papers)


def compare(
    model: Any, X: pd.DataFrame, y: pd.Series, seed: int, shap_rows: int, lime_rows: int
) -> dict[str, Any]:
    """Run every method. SHAP and LIME explain the model fitted on all rows, as in the paper.

    Where they get fewer rows, these are the first three and a random sample.
    """
    folds = cq.cross_fit(model, X, y, refit=True, n_jobs=1, random_state=seed, progress=False)
    order = np.r_[:3, 3 + np.random.default_rng(seed).permutation(len(X) - 3)]
    exp = explain(folds, X, y, seed)
    found = {"folds": folds, "exp": exp, "CLIQUE": exp.to_frame()}
    found["CLIP"] = explain(folds, X, y, seed, grid="permutation").to_frame()
    if shap_rows:
        found["SHAP"] = shap_values(folds.final_model, X.iloc[order[:shap_rows]])
    if lime_rows:
        found["LIME"] = lime_values(folds.final_model, X, X.iloc[order[:lime_rows]], seed)
    return found


def overview(
    found: dict[str, Any], X: pd.DataFrame, y: pd.Series, features: list[str], repeats: int
) -> dict[str, Any]:
    """Give held-out permutation importance, and curves for some features."""
    folds = found["folds"]
    drops = [
        permutation_importance(
            model, X.iloc[test], y.iloc[test], n_repeats=repeats, random_state=0
        ).importances_mean
        for model, (_, test) in zip(folds.models, folds.splits, strict=True)
    ]
    curves = [cq.curves(folds, X, feature, grid="quantile") for feature in features]
    return {"permutation": pd.Series(np.mean(drops, axis=0), X.columns), "curves": curves}


def size_ratio(values: pd.Series, inside: pd.Series) -> float:
    inside = inside.loc[values.index]
    return float(values[inside].abs().mean() / values[~inside].abs().mean())
