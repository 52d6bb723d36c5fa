"""Find the trees in a model, behind any column-wise steps, and have their library read them."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cliqueml._engines.base import model_may_refuse
from cliqueml._engines.trees.columnwise import check_step, trace
from cliqueml._messages import OtherKind, Unsupported
from cliqueml._method import links
from cliqueml._models.anatomy import name_of
from cliqueml._models.ensemble import Ensemble
from cliqueml._models.libraries import library_of
from cliqueml._models.predictor import Predictor
from cliqueml._models.steps import transformed, unwrap, wrappers
from cliqueml._models.survival import SurvivalPredictor
from cliqueml._typing import Array, Scale


@dataclass(frozen=True)
class TreeModel:
    """Trees behind column-wise steps. `sources` gives the column of X behind each tree column."""

    steps: list[Any]
    ensemble: Ensemble
    sources: Array

    def encode(self, batch: Any, columns: Array) -> Array:
        """Give these tree columns of a batch, as ``(rows, columns)`` numbers."""
        with model_may_refuse(ValueError, TypeError, KeyError):
            matrix = self.ensemble.read_input(transformed(self.steps, batch))
        return self.ensemble.dense_columns(matrix, columns)


def check(model: Any) -> None:
    """Refuse a model, fitted or not, that cannot be walked."""
    for part in wrappers(model):
        if {"predict", "predict_proba"} & set(getattr(part, "__dict__", ())):
            raise Unsupported(f"this {name_of(part)} has its predict replaced")
        if inspect.ismethod(part):
            raise OtherKind(f"{name_of(part)} is not a known tree model")
    steps, final = unwrap(model)
    library = library_of(final)
    if not library.defines(final) or name_of(final) not in library.tree_models:
        raise OtherKind(f"{name_of(final)} is not a known tree model")
    library.check_trees(final)
    for step in steps:
        check_step(step)


def read_model(predictor: Predictor, n_columns: int, scale: Scale) -> TreeModel:
    check(predictor.model)
    steps, final = unwrap(predictor.model)
    sources = np.arange(n_columns)
    for step in steps:
        sources = trace(step, sources)
    library = library_of(final)
    if isinstance(predictor, SurvivalPredictor) and predictor.curves_of is None:
        ensemble = library.read_curves(final, predictor.horizon.times)
    else:
        ensemble = library.read_trees(final)
    if len(sources) != ensemble.n_columns:
        raise Unsupported(f"the trees take {ensemble.n_columns} columns, not {len(sources)}")
    if ensemble.sources is not None:
        sources = sources[ensemble.sources]
    return TreeModel(steps, replace(ensemble, link=_link(ensemble, predictor, scale)), sources)


def _link(ensemble: Ensemble, predictor: Predictor, scale: Scale) -> links.Link:
    """Give the link to the predictor's own outputs on this scale."""
    is_binary = predictor.classes is not None and len(ensemble.base) == 1
    if scale == "margin" and not ensemble.average:
        return links.TWO_MARGINS if is_binary else links.IDENTITY
    if scale in ("margin", "label") or ensemble.link is links.SIGN:
        raise Unsupported("its outputs are labels, as with a hinge objective")
    if isinstance(predictor, SurvivalPredictor) and predictor.curves_of is not None:
        return ensemble.link.followed_by(predictor.curves_of)
    if predictor.own_classes is not None and len(predictor.own_classes) == 1:
        return links.CERTAIN
    return ensemble.link.with_first_class() if is_binary else ensemble.link
