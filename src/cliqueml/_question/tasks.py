"""The kinds of prediction: how each encodes its target, and how its models are scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from cliqueml._data.target import MAX_CLASSES, class_positions, labels_of, sorted_classes
from cliqueml._messages import listing
from cliqueml._question import survival
from cliqueml._typing import Array, Score

#: A preset reads whole numbers as classes up to this many distinct values.
_MOST_INFERRED_CLASSES = 10
Labels: TypeAlias = pd.Series | pd.DataFrame


@dataclass(frozen=True)
class Target:
    """`values` holds positions in `classes`, or without classes a ``(rows, outputs)`` matrix.

    For survival they are the times and events, and a run gives them its `horizon`.
    """

    task: Task
    values: Array
    classes: Array | None = None
    horizon: survival.Horizon | None = None

    @property
    def n_outputs(self) -> int:
        if self.horizon is not None:
            return len(self.horizon.times)
        return int(self.values.shape[1]) if self.classes is None else len(self.classes)

    def take(self, rows: Array | slice) -> Target:
        return replace(self, values=self.values[rows])

    def for_quantiles(self, levels: tuple[float, ...] | None) -> Target:
        """Repeat a single column for each of several quantiles."""
        if levels is None or self.values.shape[1:] != (1,):
            return self
        return replace(self, values=np.repeat(self.values, len(levels), axis=1))

    def strata(self) -> Array | None:
        """Number the classes or events as they appear, so that renaming them leaves folds the same."""
        if self.task is SURVIVAL:
            return pd.factorize(self.values[:, 1])[0]
        return None if self.classes is None else pd.factorize(self.values)[0]

    def truth(self) -> Array:
        """Give ``(rows, outputs)``: the values, or the class one-hot encoded."""
        if self.horizon is not None:
            return self.horizon.truth(self.values)
        if self.classes is None:
            return self.values
        return np.asarray(self.values[:, None] == np.arange(len(self.classes)), np.float64)


@dataclass(frozen=True)
class Errors:
    """Weighted means over rows. With `as_labels`, they judge labels and not probabilities."""

    squared: float
    accuracy: float
    as_labels: bool
    #: The outputs ``(rows, outputs)`` themselves.
    prediction: Array | None = None


@dataclass(frozen=True)
class Task:
    """A `categorical` task predicts probabilities or labels; `has_classes` means one for each row.

    `score` compares a model with a baseline that always predicts `constant_guess`.
    """

    name: str
    title: str
    default_loss: str
    constant_guess: str
    encode: Callable[[Array, Array | None], Target]
    score: Callable[[Target, Array, Errors], Score | None]
    categorical: bool = False
    has_classes: bool = False

    def __reduce__(self) -> str:
        """Pickle as the module's constant, so that there is one of each on a worker too."""
        return self.name.upper()


def _encode_numbers(labels: Array, classes: Array | None) -> Target:
    try:
        return Target(REGRESSION, labels.astype(np.float64).reshape(len(labels), -1))
    except (TypeError, ValueError):
        raise ValueError(
            f"The task is regression, but y holds {listing(pd.unique(labels.ravel()), 3)}. "
            "Convert y to numbers, or use a classifier."
        ) from None


def _encode_flags(labels: Array, classes: Array | None) -> Target:
    if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
        raise ValueError(
            "A multi-label y needs two or more columns of 0 and 1; got shape "
            f"{labels.shape} with {listing(pd.unique(labels.ravel()))}. "
            "Explain each multi-class target on its own."
        )
    return Target(MULTILABEL, labels.astype(np.float64))


def _encode_classes(labels: Array, classes: Array | None) -> Target:
    if labels.ndim == 2:
        return _encode_flags(labels, classes)
    classes = sorted_classes(labels) if classes is None else classes
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. Merge rare classes "
            "or, if y is a quantity, use a regressor."
        )
    codes = class_positions(labels, classes)
    if (codes < 0).any():
        raise ValueError(
            f"y holds {listing(pd.unique(labels[codes < 0]))}, but the model's classes are "
            f"{listing(classes)}. Give y the labels that the model was trained on."
        )
    return Target(CLASSIFICATION, codes, classes)


def _encode_outcomes(labels: Array, classes: Array | None) -> Target:
    return Target(SURVIVAL, survival.check_outcomes(labels))


def _refuse_target(labels: Array, classes: Array | None) -> Target:
    raise ValueError(
        "The task is anomaly detection, which has no target, but y was given. Leave y out, and "
        "keep any column of labels out of the features."
    )


def _score_order(target: Target, weights: Array, errors: Errors) -> Score | None:
    assert target.horizon is not None
    assert errors.prediction is not None
    expected = survival.mean_survival(errors.prediction, target.horizon.times)
    value = survival.concordance(expected, target.values, weights)
    if value is None:
        return None
    return Score(metric="concordance", value=value, baseline=0.5, skill=2 * value - 1)


def _score_outputs(target: Target, weights: Array, errors: Errors) -> Score | None:
    mean = np.average(target.values, axis=0, weights=weights)
    spread = np.average(np.square(target.values - mean).mean(axis=1), weights=weights)
    if errors.as_labels:
        spread = np.minimum(mean, 1 - mean).mean()
    if (target.values == target.values[0]).all() or not spread:
        return None
    skill = float(1 - errors.squared / spread)
    metric = "skill" if target.task.categorical else "R²"
    return Score(metric=metric, value=skill, baseline=0.0, skill=skill)


def _score_classes(target: Target, weights: Array, errors: Errors) -> Score | None:
    shares = np.bincount(target.values, weights, target.n_outputs) / weights.sum()
    if np.count_nonzero(shares) < 2:
        return None
    commonest = float(shares.max())
    skill = float(1 - errors.squared / np.mean(shares * (1 - shares)))
    if errors.as_labels:
        skill = 1 - (1 - errors.accuracy) / (1 - commonest)
    return Score(metric="accuracy", value=errors.accuracy, baseline=commonest, skill=skill)


REGRESSION = Task(
    name="regression",
    title="regression",
    default_loss="squared_error",
    constant_guess="the mean",
    encode=_encode_numbers,
    score=_score_outputs,
)
CLASSIFICATION = Task(
    name="classification",
    title="classification",
    categorical=True,
    has_classes=True,
    default_loss="brier",
    constant_guess="the class shares",
    encode=_encode_classes,
    score=_score_classes,
)
MULTILABEL = Task(
    name="multilabel",
    title="multi-label classification",
    categorical=True,
    default_loss="brier",
    constant_guess="each label's share",
    encode=_encode_flags,
    score=_score_outputs,
)
SURVIVAL = Task(
    name="survival",
    title="survival",
    default_loss="integrated_brier",
    constant_guess="one curve for all rows",
    encode=_encode_outcomes,
    score=_score_order,
)
ANOMALY = Task(
    name="anomaly",
    title="anomaly detection",
    default_loss="squared_error",
    constant_guess="one score for all rows",
    encode=_refuse_target,
    score=_score_outputs,
)
TASKS = {task.name: task for task in (REGRESSION, CLASSIFICATION, MULTILABEL, SURVIVAL, ANOMALY)}


def infer_task(y: Labels) -> Task:
    """Guess the task from the target, for models that cannot say."""
    labels = labels_of(y)
    if labels.ndim == 2:
        return MULTILABEL if np.isin(labels, (0, 1)).all() else REGRESSION
    if labels.dtype.kind not in "iuf" or isinstance(y.dtype, pd.CategoricalDtype):
        return CLASSIFICATION
    distinct = np.unique(labels)
    few = len(distinct) <= max(2, min(_MOST_INFERRED_CLASSES, len(labels) // 5))
    return CLASSIFICATION if few and (distinct == np.round(distinct)).all() else REGRESSION


def make_target(y: Labels, task: Task, classes: Array | None = None) -> Target:
    """Encode `y` for a task. `classes` fixes the classes; by default they come from `y`."""
    dtypes = [y.dtype] if isinstance(y, pd.Series) else pd.DataFrame(y).dtypes
    if any(dtype.kind in "Mmc" for dtype in dtypes):
        raise TypeError("y holds dates, durations or complex numbers. Convert it to real numbers.")
    return task.encode(labels_of(y), classes)
