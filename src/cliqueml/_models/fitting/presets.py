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
from cliqueml._question.options import Options
from cliqueml._question.tasks import ANOMALY, SURVIVAL, Target
from cliqueml._typing import Array

PRESETS = ("auto", "forest", "boosting", "linear", "mlp")
_MOST_TIMES = 100
#: "auto" takes a forest up to the first number of rows. Boosting grows trees for each output, so
#: with many of those it does up to the second.
_FOREST_ROWS = (1000, 20_000)
_MANY_OUTPUTS = 6
_RARE_CLASS = 20
#: A forest's tree draws at most this many rows, and has about this many leaves at most.
_TREE_ROWS = 100_000
_TREE_LEAVES = 10_000
#: Under this many rows for each column, boosting does better with smaller and more varied trees.
_ROWS_PER_COLUMN = 50
_MANY_COLUMNS = 25
#: From so many rows on, boosting can take larger steps, and so fewer.
_FEWER_STEPS: dict[int, dict[str, Any]] = {
    20_000: {"max_iter": 60, "learning_rate": 0.16},
    100_000: {"max_iter": 50, "learning_rate": 0.3, "early_stopping": False},
}


@dataclass(frozen=True)
class Preset:
    """A preset's name, and parameters for its model."""

    name: str
    params: Mapping[str, Any]


def chosen(preset: Preset, target: Target, table: Table, options: Options) -> Preset:
    """Settle "auto": a forest for a small table, or where only a forest can do the job, and else boosting."""
    if preset.name != "auto":
        return preset
    is_small = table.n_rows <= _FOREST_ROWS[target.n_outputs >= _MANY_OUTPUTS]
    forest, boosting = (
        set(preset.params) <= set(_model(name, not target.task.categorical, table).get_params())
        for name in ("forest", "boosting")
    )
    needs_forest = target.task in (SURVIVAL, ANOMALY) or _is_out_of_bag(options)
    suits_forest = is_small or table.library == "sparse" if forest == boosting else forest
    is_forest = needs_forest or (suits_forest and options.loss.name != "pinball")
    return Preset("forest" if is_forest else "boosting", preset.params)


def _is_out_of_bag(options: Options) -> bool:
    return isinstance(options.cv, str) and options.cv == "oob"


def make_preset(preset: Preset, target: Target, table: Table, options: Options) -> Pipeline:
    name, task, n_outputs, loss = preset.name, target.task, target.n_outputs, options.loss
    if task is SURVIVAL:
        model = _survival_model(name, table)
        n_outputs = 1
    elif task is ANOMALY:
        if name != "forest":
            raise ValueError(f"The {name!r} preset has no anomaly detector. Use 'forest'.")
        model = ensemble.IsolationForest(n_estimators=300)
    else:
        model = _trained_on(loss, _model(name, not task.categorical, table))
    if name == "boosting" and task.has_classes and np.bincount(target.values).min() < _RARE_CLASS:
        model.set_params(early_stopping=False)  # It would need that class in a split of its own.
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
    # Out of bag, one encoder sees all rows, so it must not learn from their target.
    is_ordered = for_trees and task is not ANOMALY and not _is_out_of_bag(options)
    order_by = ("classes" if task.has_classes else "values") if is_ordered else None
    encoder: Any = TableEncoder(for_trees, order_by)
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
        return model.set_params(
            criterion="poisson", min_samples_leaf=max(10, model.min_samples_leaf)
        )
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
        n_drawn = min(table.n_rows, _TREE_ROWS)
        return forest(
            max_features=min(1.0, (tried + 0.01) / p),
            max_samples=n_drawn / table.n_rows if n_drawn < table.n_rows else None,
            min_samples_leaf=-(-n_drawn // (2 * _TREE_LEAVES)),
        )
    if name == "boosting":
        shape: dict[str, Any] = {"min_samples_leaf": min(20, max(2, table.n_rows // 40))}
        if p >= _MANY_COLUMNS and table.n_rows < _ROWS_PER_COLUMN * p:
            shape |= {"max_leaf_nodes": 15, "max_features": 0.5}
        for fewest_rows, steps in _FEWER_STEPS.items():
            shape |= steps if table.n_rows >= fewest_rows else {}
        if regression:
            return ensemble.HistGradientBoostingRegressor(**shape)
        # The penalty keeps the leaves of a rare class finite.
        return ensemble.HistGradientBoostingClassifier(l2_regularization=1.0, **shape)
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
