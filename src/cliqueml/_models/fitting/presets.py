"""Ready-made models that work on any ordinary table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import get_tags

from cliqueml._data.table import Table
from cliqueml._messages import show, suggestion
from cliqueml._models.encoder import TableEncoder
from cliqueml._question.losses import DEVIANCES, LOSSES, Loss
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Task
from cliqueml._typing import Array

PRESETS = ("forest", "boosting", "linear", "mlp")
_MOST_TIMES = 100


@dataclass(frozen=True)
class Preset:
    """A preset's name, and parameters for its model."""

    name: str
    params: Mapping[str, Any]


def make_preset(preset: Preset, task: Task, n_outputs: int, table: Table, loss: Loss) -> Pipeline:
    name = preset.name
    if task is SURVIVAL:
        model = _survival_model(name, table)
        n_outputs = 1
    elif task is ANOMALY:
        if name != "forest":
            raise ValueError(f"The {name!r} preset has no anomaly detector. Use 'forest'.")
        model = ensemble.IsolationForest(n_estimators=300)
    else:
        model = _trained_on(loss, _model(name, not task.categorical, table))
    known = list(model.get_params())
    for key in preset.params:
        if key not in known:
            raise ValueError(
                f"The {name!r} preset has no parameter {show(key)}. {suggestion(key, known)}"
            )
    model.set_params(**preset.params)
    if task.categorical and not task.has_classes and name in ("boosting", "linear"):
        model = MultiOutputClassifier(model)
    elif not task.categorical and name == "mlp":
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    elif not task.categorical and n_outputs > 1 and not get_tags(model).target_tags.multi_output:
        model = MultiOutputRegressor(model)
    for_trees = name == "forest" or (name == "boosting" and task is not SURVIVAL)
    encoder: Any = TableEncoder(for_trees=for_trees)
    if table.library == "sparse" and name != "boosting" and task is not SURVIVAL:
        encoder = "passthrough" if name == "forest" else MaxAbsScaler()  # These stay sparse.
    return Pipeline([("encode", encoder), ("model", model)])


def _trained_on(loss: Loss, model: Any) -> Any:
    """Train on a deviance or a quantile where the loss is one, and the model can."""
    is_boosted = isinstance(model, ensemble.HistGradientBoostingRegressor)
    if loss.name == "pinball":
        quantile = LOSSES[loss.name].with_parameter(loss.parameter).parameter
        if is_boosted and isinstance(quantile, float):
            return model.set_params(loss="quantile", quantile=quantile)
        if isinstance(model, linear_model.Ridge) and isinstance(quantile, float):
            return linear_model.QuantileRegressor(quantile=quantile, alpha=0)
        raise ValueError(
            "Of the presets, only 'boosting' and 'linear' predict a quantile, and only one. "
            "Use one of those, or pass an estimator."
        )
    if loss.name not in DEVIANCES:
        return model
    power = DEVIANCES[loss.name] or LOSSES[loss.name].with_parameter(loss.parameter).parameter
    if isinstance(model, linear_model.Ridge):
        return linear_model.TweedieRegressor(power=power, link="log", alpha=1e-3, max_iter=1000)
    if is_boosted:
        return model.set_params(loss="gamma" if power >= 2 else "poisson")
    if isinstance(model, ensemble.RandomForestRegressor):
        return model.set_params(criterion="poisson", min_samples_leaf=10)
    return model


def scale_penalty(pipeline: Pipeline, preset: Preset, y: Array, weights: Array | None) -> None:
    """A deviance grows with the units of y, so a GLM's penalty and tolerance must too."""
    model = pipeline[-1]
    model = model.estimator if isinstance(model, MultiOutputRegressor) else model
    if not isinstance(model, linear_model.TweedieRegressor):
        return
    mean = float(np.average(y, axis=0, weights=weights).mean())
    if mean > 0:
        unit = mean ** (2 - model.power)
        scaled = [key for key in ("alpha", "tol") if key not in preset.params]
        model.set_params(**{key: getattr(model, key) * unit for key in scaled})


def _survival_model(name: str, table: Table) -> Any:
    if name == "mlp":
        raise ValueError(
            "The 'mlp' preset has no survival model. Use 'forest', 'boosting' or 'linear'."
        )
    try:
        from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
        from sksurv.linear_model import CoxPHSurvivalAnalysis
    except ImportError:
        raise ImportError(
            "The presets need scikit-survival for survival. Install cliqueml's survival extra."
        ) from None
    leaf = min(15, max(3, table.n_rows // 40))
    if name == "forest":
        tried = _model(name, False, table).max_features
        return RandomSurvivalForest(max_features=tried, min_samples_leaf=leaf)
    if name == "boosting":
        return GradientBoostingSurvivalAnalysis(min_samples_leaf=leaf, subsample=0.5)
    return CoxPHSurvivalAnalysis(alpha=1.0)


def coarse_times(time: Array) -> Array:
    """Round times to their percentiles, since a survival forest keeps a value per node and time."""
    if len(np.unique(time)) <= _MOST_TIMES:
        return time
    marks = np.unique(np.quantile(time, np.linspace(0, 1, _MOST_TIMES)))
    return np.asarray(marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, time)])


def _model(name: str, regression: bool, table: Table) -> Any:
    p = len(table.names)
    if name == "forest":
        # Trying too few columns per split makes trees split on noise, which CLIQUE then reports.
        tried = math.ceil(0.6 * p if regression else max(math.sqrt(p), p / 3))
        forest = ensemble.RandomForestRegressor if regression else ensemble.RandomForestClassifier
        return forest(max_features=min(1.0, (tried + 0.01) / p))
    if name == "boosting":
        leaf = min(20, max(2, table.n_rows // 40))
        if regression:
            return ensemble.HistGradientBoostingRegressor(min_samples_leaf=leaf)
        return ensemble.HistGradientBoostingClassifier(min_samples_leaf=leaf)
    if name == "linear":
        return (
            linear_model.Ridge() if regression else linear_model.LogisticRegression(max_iter=1000)
        )
    network = neural_network.MLPRegressor if regression else neural_network.MLPClassifier
    # A small table gives too few steps per epoch for Adam's defaults or for early stopping.
    small = table.n_rows < 2000
    return network(
        hidden_layer_sizes=(64, 32),
        alpha=0.1 if small else 1e-3,
        learning_rate_init=1e-2 if small else 1e-3,
        early_stopping=not small,
        tol=1e-3 if small else 1e-4,
        max_iter=2000,
    )
