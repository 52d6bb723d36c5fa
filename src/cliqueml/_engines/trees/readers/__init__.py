"""Find the trees in a model, and read them with their library's reader."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from cliqueml._engines.trees import links
from cliqueml._engines.trees.columnwise import check_step, trace
from cliqueml._engines.trees.ensemble import Ensemble, UnwalkableError
from cliqueml._models.anatomy import is_search, library_of
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array

#: Library -> its reader, which has `check(model)` and `read(model)`.
_READERS = {
    "sklearn": "scikit_learn",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
    "catboost": "catboost",
}


@dataclass(frozen=True)
class TreeModel:
    """Trees behind column-wise steps. `sources` gives the column of X behind each tree column."""

    steps: list[Any]
    ensemble: Ensemble
    sources: Array

    def encode(self, batch: Any) -> Any:
        for step in self.steps:
            batch = step.transform(batch)
        return batch


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    steps: list[Any] = []
    while True:
        if {"predict", "predict_proba"} & set(getattr(model, "__dict__", ())):
            raise UnwalkableError(f"this {type(model).__name__} has its predict replaced")
        if type(model) is Pipeline:
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model.steps[-1][1]
        elif type(model) is NumberedClasses:
            model = model.estimator
        elif is_search(model) and library_of(model) == "sklearn":
            model = getattr(model, "best_estimator_", model.estimator)
        else:
            return steps, model


def find_reader(model: Any) -> Any:
    """Give the reader for a model, fitted or not, or say why there is none."""
    steps, final = _unwrap(model)
    if library_of(final) not in _READERS:
        name = getattr(final, "__name__", type(final).__name__)
        raise UnwalkableError(f"{name} is not a known tree model")
    reader = importlib.import_module(f"{__name__}.{_READERS[library_of(final)]}")
    reader.check(final)
    for step in steps:
        check_step(step)
    return reader


def read_model(predictor: Predictor, n_columns: int) -> TreeModel:
    reader = find_reader(predictor.model)
    steps, final = _unwrap(predictor.model)
    sources = np.arange(n_columns)
    for step in steps:
        sources = trace(step, sources)
    ensemble: Ensemble = reader.read(final)
    if len(sources) != ensemble.n_columns:
        raise UnwalkableError(f"the trees take {ensemble.n_columns} columns, not {len(sources)}")
    if predictor.own_classes is not None and len(predictor.own_classes) == 1:
        ensemble = replace(ensemble, link=links.certain)
    elif predictor.classes is not None and ensemble.link(ensemble.base[None]).shape[1] == 1:
        ensemble = replace(ensemble, link=partial(links.two_classes, ensemble.link))
    return TreeModel(
        steps, ensemble, sources if ensemble.sources is None else sources[ensemble.sources]
    )
