"""A wrapper as its fitted parts, and the function that combines their outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from cliqueml._messages import Unsupported
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.calling.predictor import Predictor
from cliqueml._question.tasks import CLASSIFICATION, REGRESSION
from cliqueml._typing import Array, Scale

Combine = Callable[[Sequence[Array]], Array]


class ColumnPicker(BaseEstimator):  # type: ignore[misc]
    """Turn a table into an array and take some columns, as bagging does for each member."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns

    def fit(self, X: Any, y: Any = None) -> "ColumnPicker":
        return self

    def transform(self, X: Any) -> Any:
        matrix = check_array(X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False)
        return matrix[:, self.columns]


@dataclass(frozen=True)
class Component:
    """A fitted model, and the scale on which its wrapper reads it.

    Its outputs are laid out as a `Predictor` does: ``(rows, classes)`` for probabilities, margins and
    one-hot labels, and ``(rows, 1)`` for predictions, unless it `is_whole` and gives every output.
    """

    model: Any
    scale: Scale
    columns: Array | None = None
    is_whole: bool = False

    def behind(self, steps: Sequence[Any]) -> Any:
        """Give a model that takes what the first of these steps takes."""
        picker = [] if self.columns is None else [ColumnPicker(self.columns)]
        chain = [*steps, *picker, self.model]
        named = [(f"step{k}", step) for k, step in enumerate(chain)]
        return Pipeline(named) if len(chain) > 1 else self.model

    def predictor(self, steps: Sequence[Any], whole: Predictor) -> Predictor:
        """Give the predictor of this part of `whole`, behind these steps."""
        model = self.behind(steps)
        if self.scale == "prediction":
            n_outputs = whole.n_outputs if self.is_whole else 1
            return EstimatorPredictor(model, REGRESSION, n_outputs, None)
        classes = np.asarray(self.model.classes_)
        if classes.ndim != 1:
            raise Unsupported("a part predicts several labels")
        return EstimatorPredictor(model, CLASSIFICATION, len(classes), classes)


@dataclass(frozen=True)
class Combination:
    """`combine` gives the wrapper's outputs, or NaN where only the wrapper itself can settle them.

    For labels it gives scores: the largest wins or, with several labels, each one above 0.5.
    `has_steps` says that it may jump, and so magnify its parts' rounding, by up to `gain` times. If
    there are `weights`, it is their weighted sum of the parts, followed by `then`.
    """

    parts: list[Component]
    combine: Combine
    has_steps: bool = False
    weights: Array | None = None
    then: Callable[[Array], Array] | None = None
    gain: float = np.inf

    @classmethod
    def mean(cls, parts: list[Component], weights: Any = None, then: Any = None) -> "Combination":
        shares = np.ones(len(parts)) if weights is None else np.asarray(weights, dtype=np.float64)
        combine = partial(_weighted_mean, shares, then)
        return cls(parts, combine, weights=shares / shares.sum(), then=then)


def _weighted_mean(weights: Array, then: Any, outputs: Sequence[Array]) -> Array:
    total = weights[0] * outputs[0]
    for weight, output in zip(weights[1:], outputs[1:], strict=True):
        total += weight * output
    total /= weights.sum()
    return np.asarray(total if then is None else then(total))
