"""Take a wrapped model apart, so that engines can serve each part as a model of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cliqueml._messages import Unsupported
from cliqueml._method.tasks import CLASSIFICATION, REGRESSION
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.libraries.scikit_learn_wrappers import combination_of
from cliqueml._models.reading.combination import Combination, Component
from cliqueml._models.steps import unwrap
from cliqueml._typing import Scale


def read_combination(predictor: Predictor, scale: Scale) -> Combination:
    if predictor.votes is not None:
        raise Unsupported("out of bag, only single trees can be left out row by row")
    if type(predictor) is not EstimatorPredictor:
        raise Unsupported("its outputs are not those of the wrapper's own predict")
    return combination_of(unwrap(predictor.model)[1], scale)


def part_predictor(part: Component, steps: Sequence[Any], whole: Predictor) -> Predictor:
    """Give the predictor of a part of `whole`, behind these steps."""
    model = part.behind(steps)
    if part.scale == "prediction":
        return EstimatorPredictor(model, REGRESSION, whole.n_outputs if part.is_whole else 1, None)
    classes = np.asarray(part.model.classes_)
    if classes.ndim != 1:
        raise Unsupported("a part predicts several labels")
    return EstimatorPredictor(model, CLASSIFICATION, len(classes), classes)
