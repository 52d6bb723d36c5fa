"""Ready-made models that work on any ordinary table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from cliqueml._data.table import Table
from cliqueml._messages import show, suggestion
from cliqueml._method.tasks import Task
from cliqueml._models.encoder import TableEncoder

PRESETS = ("forest", "boosting", "linear", "mlp")


@dataclass(frozen=True)
class Preset:
    """A preset's name, and parameters for its model."""

    name: str
    params: Mapping[str, Any]


def make_preset(preset: Preset, task: Task, n_outputs: int, table: Table) -> Pipeline:
    name = preset.name
    params = preset.params
    model = _model(name, not task.categorical, table)
    known = list(model.get_params())
    for key in params:
        if key not in known:
            raise ValueError(
                f"The {name!r} preset has no parameter {show(key)}. {suggestion(key, known)}"
            )
    model.set_params(**params)
    if task.categorical and not task.has_classes and name in ("boosting", "linear"):
        model = MultiOutputClassifier(model)
    elif not task.categorical and name == "boosting" and n_outputs > 1:
        model = MultiOutputRegressor(model)
    elif not task.categorical and name == "mlp":
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    encoder: Any = TableEncoder(for_trees=name in ("forest", "boosting"))
    if table.library == "sparse" and name != "boosting":  # Stay sparse where the model can.
        encoder = "passthrough" if name == "forest" else MaxAbsScaler()
    return Pipeline([("encode", encoder), ("model", model)])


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
