"""Plain functions, whose task must be worked out from what they return."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.target import class_positions, labels_of, sorted_classes
from cliqueml._messages import listing
from cliqueml._models.calling.predictor import (
    PROBABILITY_SLACK,
    BadOutputError,
    Hints,
    Predictor,
    in_unit_range,
)
from cliqueml._models.libraries import library_of
from cliqueml._note import Note, fill, option
from cliqueml._question.tasks import CLASSIFICATION, MULTILABEL, REGRESSION, Task, infer_task
from cliqueml._typing import Array


class FunctionPredictor(Predictor):
    """A `function` from a batch to outputs, probabilities or labels, by default the model itself."""

    threads_by_default = False

    def __init__(
        self, model: Any, task: Task, n_outputs: int, function: Callable[[Any], Any] | None = None
    ) -> None:
        super().__init__(model, task, n_outputs, None)
        self.function = function or partial(self.by_label.call, model)
        #: Gives the labels, if it `chooses_labels`.
        self.choose = self.function

    def scores(self, batch: Any, rows: Array) -> Any:
        return self.function(batch)

    def labels(self, batch: Any) -> Any:
        return self.choose(batch)

    def margins(self, batch: Any) -> Any:
        return library_of(self.model).margins(self.model, batch)


def sums_to_one(sample: Array) -> bool:
    return in_unit_range(sample) and bool(np.allclose(sample.sum(1), 1, atol=PROBABILITY_SLACK))


def guess_task(sample: Array, y: pd.Series | pd.DataFrame | None, classes: Array | None) -> Task:
    """Guess the task from the outputs for some rows, and from the target."""
    if classes is not None or sample.dtype.kind not in "iuf":
        return MULTILABEL if isinstance(y, pd.DataFrame) else CLASSIFICATION
    several = sample.shape[1] > 1
    if y is None:
        return CLASSIFICATION if several and sums_to_one(sample) else REGRESSION
    if isinstance(y, pd.DataFrame):
        return infer_task(y) if in_unit_range(sample) else REGRESSION
    labels = labels_of(y)
    if labels.dtype.kind not in "iuf":
        return CLASSIFICATION
    if several:
        return CLASSIFICATION if (labels == np.round(labels)).all() else REGRESSION
    if not infer_task(y).categorical:
        return REGRESSION
    distinct = np.unique(labels)
    gives_shares = in_unit_range(sample) and (len(distinct) == 2 or np.isin(distinct, (0, 1)).all())
    gives_labels = sample.dtype.kind != "f" and np.isin(sample, distinct).all()
    return CLASSIFICATION if gives_shares or gives_labels else REGRESSION


def name_classes(predictor: Predictor, n_columns: int, hints: Hints) -> None:
    """Settle which class each of a classifier's columns stands for. A lone one is the second of two."""
    if predictor.task.has_classes:
        classes = _column_classes(max(2, n_columns), hints.y, hints.classes)
        predictor.classes = predictor.own_classes = classes
        predictor.n_outputs = len(classes)
        if hints.classes is None and isinstance(hints.y, pd.Series):
            predictor.caution = predictor.caution or _order_caution(classes, hints.y)


def with_own_classes(own: Array, classes: Array | None) -> Array:
    """Give the classes of a model that knows its `own`. The caller's may add to them."""
    if classes is not None and (class_positions(own, classes) < 0).any():
        raise ValueError(
            f"classes is {listing(classes)}, but the model has its own: {listing(own)}. Remove it."
        )
    return own if classes is None else classes


def _column_classes(n_classes: int, y: Any, classes: Array | None) -> Array:
    if classes is not None:
        if len(classes) != n_classes:
            raise ValueError(
                f"classes has {len(classes)} labels, but the model gives probabilities for "
                f"{n_classes}. List one label per class, in the model's order."
            )
        return classes
    numbered = np.arange(n_classes)
    if y is None:
        return numbered
    seen = sorted_classes(labels_of(y))
    if len(seen) == n_classes:
        return seen
    if (class_positions(seen, numbered) >= 0).all():
        return numbered
    raise ValueError(
        f"The model gives probabilities for {n_classes} classes, but y holds {listing(seen)}. "
        f"Pass {option('classes')} with every label, in the order of the model's columns."
    )


def _order_caution(classes: Array, y: pd.Series) -> Note | None:
    """Speak up where `y` leaves doubt about the order that `_column_classes` chose."""
    seen = pd.unique(labels_of(y))
    order = classes.tolist()
    may_count_from_one = len(seen) < len(order) and order[0] == 0 and 0 not in seen
    categories: Any = y.cat.categories if isinstance(y.dtype, pd.CategoricalDtype) else []
    levels = [c for c in categories if c in order]
    if not may_count_from_one and levels == [c for c in order if c in levels]:
        return None
    return Note(
        "class_order",
        f"The model's columns were taken to be the classes {listing(order)}, in that order, which "
        "y does not confirm.",
        fill("Pass {} to be sure.", option("classes")),
    )


def named_classes(output: Any, y: Any) -> Array | None:
    """Use the column labels of a frame that a function returns, where they are those of `y`."""
    if not isinstance(output, pd.DataFrame) or isinstance(output.columns, pd.RangeIndex):
        return None
    names = list(output.columns)
    if isinstance(y, pd.DataFrame) and set(y.columns) == set(names) and list(y.columns) != names:
        raise ValueError(
            f"The function returns the columns {listing(names)}, but y has them in another "
            "order. Reorder y."
        )
    return (
        np.asarray(names)
        if isinstance(y, pd.Series) and len(names) > 1 and y.isin(names).all()
        else None
    )


def adapt_function(function: Callable[[Any], Any], output: Array, hints: Hints) -> Predictor:
    """Wrap a function, given its `output` for the sample."""
    _, y, stated, classes = hints
    task = stated or guess_task(output, y, classes)
    width = output.shape[1]
    predictor = FunctionPredictor(function, task, width)
    predictor.inferred = stated is None
    if not task.has_classes:
        predictor.chooses_labels = task.categorical and output.dtype.kind != "f"
    elif width == 1 and not _gives_shares(output, y, classes):
        predictor.chooses_labels = True
        classes = _seen_labels(output, y) if classes is None else classes
        predictor.classes = predictor.own_classes = classes
        predictor.n_outputs = len(classes)
    elif width > 1 and not sums_to_one(output):
        raise BadOutputError(
            f"The function returns {width} columns that are not probabilities (each row must "
            "sum to 1). Apply a softmax or, for several outputs, give y one column for each."
        )
    else:
        name_classes(predictor, width, hints)
    predictor.has_probabilities = not predictor.chooses_labels
    is_vote = width == 1 and output.dtype.kind in "biuf" and set(np.unique(output)) == {0, 1}
    predictor.may_give_labels = is_vote and (stated is None or stated.categorical)
    return predictor


def _seen_labels(output: Array, y: Any) -> Array:
    known = [output[:, 0]] if y is None else [labels_of(y), output[:, 0]]
    if len({part.dtype.kind in "biuf" for part in known}) > 1:
        raise BadOutputError(
            f"The function returns {listing(np.unique(output))}, but y holds "
            f"{listing(pd.unique(known[0]))}. Return the same labels, or probabilities as floats."
        )
    return sorted_classes(np.concatenate(known))


def _gives_shares(sample: Array, y: Any, classes: Array | None) -> bool:
    """Say whether one column of output is a probability rather than a label."""
    if sample.dtype.kind != "f":
        return False
    if (sample != np.round(sample)).any():
        if not in_unit_range(sample):
            raise BadOutputError(
                "y holds classes, but the function returns neither labels nor probabilities "
                f"(such as {listing(sample[:3, 0])}). Apply a sigmoid, or pass {option('task', 'regression')}."
            )
        return True
    known = classes if classes is not None or y is None else np.unique(labels_of(y))
    return in_unit_range(sample) and (known is None or len(known) <= 2)
