"""Find the trees in a model, behind any column-wise steps, and have their library read them."""

from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._engines.columnwise import check_step, trace_steps
from cliqueml._engines.runs import link_to
from cliqueml._engines.trees.joined import UNKNOWN, TreeModel, join
from cliqueml._messages import OtherKind, Unsupported
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.calling.survival import SurvivalPredictor
from cliqueml._models.libraries import estimator_type, library_of
from cliqueml._models.libraries import scikit_learn_wrappers as wrappers
from cliqueml._models.libraries.scikit_learn import bags_single_trees, single_tree_votes
from cliqueml._models.nesting import check_unpatched, name_of, unwrap
from cliqueml._models.reading.combination import Component
from cliqueml._question.tasks import ANOMALY
from cliqueml._typing import Scale


def check(model: Any) -> None:
    """Refuse a model, fitted or not, that cannot be walked."""
    check_unpatched(model)
    steps, final = unwrap(model)
    if _is_wrapped(final):
        wrappers.check_wrapper(final)
        if wrappers.has_steps(final):
            raise Unsupported(f"this {name_of(final)} may have steps, which magnify rounding")
        for part in wrappers.declared_parts(final):
            check(part)
            if not is_traced(part):
                raise Unsupported("a step of one of its parts may mix columns")
    else:
        library = library_of(final)
        if not library.defines(final) or name_of(final) not in library.tree_models:
            raise OtherKind(f"{name_of(final)} is not a known tree model")
        library.check_trees(final)
    for step in steps if _is_wrapped(final) or has_counters(model) else ():
        check_step(step)


def is_traced(model: Any) -> bool:
    """Say whether each step in front of the trees is known to keep the columns apart."""
    try:
        for step in unwrap(model)[0]:
            check_step(step)
    except Unsupported:
        return False
    return True


def has_counters(model: Any) -> bool:
    final = unwrap(model)[1]
    return library_of(final).has_counters(final)


def _is_wrapped(final: Any) -> bool:
    """Bagged single trees are read as a forest is."""
    return wrappers.is_wrapper(final) and not bags_single_trees(final)


def read_model(predictor: Predictor, n_columns: int, scale: Scale) -> TreeModel:
    check(predictor.model)
    steps, final = unwrap(predictor.model)
    if estimator_type(final) == "outlier_detector" and predictor.task is not ANOMALY:
        raise Unsupported("its trees give an anomaly score, and not what its predict gives")
    if _is_wrapped(final):
        sources = trace_steps(steps, n_columns)
        combination = wrappers.read_combination(predictor, scale)
        ensemble = join(
            combination, [_read_part(p, predictor, len(sources)) for p in combination.parts]
        )
        return TreeModel(steps, ensemble, sources[ensemble.sources], bool(ensemble.link.slopes))
    library = library_of(final)
    if isinstance(predictor, SurvivalPredictor) and predictor.curves_of is None:
        ensemble = library.read_curves(final, predictor.horizon.times)
    else:
        ensemble = predictor.ensemble = predictor.ensemble or library.read_trees(final)
    n_inputs = ensemble.n_inputs or ensemble.n_columns
    is_known = is_traced(predictor.model)
    sources = trace_steps(steps, n_columns) if is_known else np.full(n_inputs, UNKNOWN)
    if len(sources) != n_inputs:
        raise Unsupported(f"the trees take {n_inputs} columns, not {len(sources)}")
    if ensemble.sources is not None:
        sources = sources[ensemble.sources]
    link = link_to(scale, predictor, ensemble.link, len(ensemble.base), ensemble.average)
    return TreeModel(
        steps, replace(ensemble, link=link), sources, mixed=frozenset() if is_known else None
    )


def _read_part(part: Component, whole: Predictor, n_columns: int) -> TreeModel:
    predictor = part.predictor([], whole)
    if part.scale != "label":
        return read_model(predictor, n_columns, part.scale)
    votes = single_tree_votes(unwrap(part.model)[1])
    model = read_model(predictor, n_columns, "probability")
    trees = replace(model.ensemble.trees, values=votes)
    return replace(model, ensemble=replace(model.ensemble, trees=trees))
