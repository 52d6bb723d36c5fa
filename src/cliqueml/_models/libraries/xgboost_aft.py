"""XGBoost's accelerated failure time objective, which its scikit-learn wrapper cannot train."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from cliqueml._messages import listing
from cliqueml._typing import Array

#: The chance that the error term lies above a value.
_TAILS: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: special.ndtr(-z),
    "logistic": lambda z: special.expit(-z),
    "extreme": lambda z: np.exp(-np.exp(np.minimum(z, 700))),
}


def fit(model: Any, X: Any, time: Array, event: Array, params: dict[str, Any]) -> None:
    import xgboost

    if others := set(params) - {"sample_weight"}:
        raise ValueError(
            f"survival:aft takes no {listing(sorted(others))}. Remove it from fit_params."
        )
    matrix = xgboost.DMatrix(
        X,
        label_lower_bound=time,
        label_upper_bound=np.where(event, time, np.inf),
        weight=params.get("sample_weight"),
        missing=model.missing,
        feature_types=model.feature_types,
        feature_weights=model.feature_weights,
        enable_categorical=model.enable_categorical,
        nthread=1,
    )
    model._Booster = xgboost.train(
        model.get_xgb_params(),
        matrix,
        model.get_num_boosting_rounds(),
        early_stopping_rounds=model.early_stopping_rounds,
        callbacks=model.callbacks,
    )


def curves_of(booster: Any, times: Array) -> Callable[[Array], Array]:
    """The logarithm of a row's time is that of its prediction, plus a scaled error term."""
    stored = json.loads(booster.save_config())["learner"]["objective"]["aft_loss_param"]
    scale = float(stored["aft_loss_distribution_scale"])
    return partial(_curves, stored["aft_loss_distribution"], scale, times)


def _curves(distribution: str, scale: float, times: Array, predicted: Array) -> Array:
    with np.errstate(divide="ignore"):
        return _TAILS[distribution](np.log(times / predicted.astype(np.float64)) / scale)
