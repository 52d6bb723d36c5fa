"""Find the trees in a model, behind any column-wise steps, and have their library read them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from cliqueml._engines.base import model_may_refuse
from cliqueml._engines.trees.columnwise import check_step, trace
from cliqueml._messages import Unsupported
from cliqueml._method import links
from cliqueml._models.anatomy import is_search, name_of, package_of
from cliqueml._models.ensemble import Ensemble
from cliqueml._models.labels import NumberedClasses
from cliqueml._models.libraries import library_of
from cliqueml._models.predictor import Predictor
from cliqueml._typing import Array


@dataclass(frozen=True)
class TreeModel:
    """Trees behind column-wise steps. `sources` gives the column of X behind each tree column."""

    steps: list[Any]
    ensemble: Ensemble
    sources: Array

    def encode(self, batch: Any, columns: Array) -> Array:
        """Give these tree columns of a batch, as ``(rows, columns)`` numbers."""
        with model_may_refuse(ValueError, TypeError, KeyError):
            for step in self.steps:
                batch = step.transform(batch)
            matrix = self.ensemble.read_input(batch)
        return self.ensemble.dense_columns(matrix, columns)


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    steps: list[Any] = []
    while True:
        if {"predict", "predict_proba"} & set(getattr(model, "__dict__", ())):
            raise Unsupported(f"this {name_of(model)} has its predict replaced")
        if type(model) is Pipeline:
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model.steps[-1][1]
        elif type(model) is NumberedClasses:
            model = model.estimator
        elif is_search(model) and package_of(model) == "sklearn":
            model = getattr(model, "best_estimator_", model.estimator)
        else:
            return steps, model


def check(model: Any) -> None:
    """Refuse a model, fitted or not, that cannot be walked."""
    steps, final = _unwrap(model)
    library = library_of(final)
    if not library.defines(final) or name_of(final) not in library.tree_models:
        raise Unsupported(f"{name_of(final)} is not a known tree model")
    library.check_trees(final)
    for step in steps:
        check_step(step)


def read_model(predictor: Predictor, n_columns: int) -> TreeModel:
    check(predictor.model)
    steps, final = _unwrap(predictor.model)
    sources = np.arange(n_columns)
    for step in steps:
        sources = trace(step, sources)
    ensemble = library_of(final).read_trees(final)
    if len(sources) != ensemble.n_columns:
        raise Unsupported(f"the trees take {ensemble.n_columns} columns, not {len(sources)}")
    if ensemble.sources is not None:
        sources = sources[ensemble.sources]
    if predictor.own_classes is not None and len(predictor.own_classes) == 1:
        ensemble = replace(ensemble, link=links.CERTAIN)
    elif predictor.classes is not None and len(ensemble.base) == 1:
        ensemble = replace(ensemble, link=ensemble.link.with_first_class())
    return TreeModel(steps, ensemble, sources)
