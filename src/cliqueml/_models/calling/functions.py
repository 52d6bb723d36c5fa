"""Plain functions, whose task must be worked out from what they return."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.target import class_positions, labels_of, sorted_classes
from cliqueml._messages import listing
from cliqueml._models.calling.predictor import (
    PROBABILITY_SLACK,
    BadOutputError,
    Predictor,
    in_unit_range,
)
from cliqueml._models.libraries import library_of
from cliqueml._note import Note, fill, option
from cliqueml._question.tasks import CLASSIFICATION, MULTILABEL, REGRESSION, Task, infer_task
from cliqueml._typing import Array


class FunctionPredictor(Predictor):
    """A function from a batch to outputs or probabilities."""

    threads_by_default = False

    def scores(self, batch: Any, rows: Array) -> Any:
        return self.by_label.call(self.model, batch)

    def margins(self, batch: Any) -> Any:
        return library_of(self.model).margins(self.model, batch)


class _LabelFunctionPredictor(FunctionPredictor):
    has_probabilities = False
    chooses_labels = True

    def labels(self, batch: Any) -> Any:
        return self.by_label.call(self.model, batch)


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


def column_classes(n_classes: int, y: Any, classes: Array | None) -> Array:
    """Say which class each column of probabilities stands for."""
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


def order_caution(classes: Array | None, y: Any) -> Note | None:
    """Speak up where `y` leaves doubt about the order that `column_classes` chose."""
    if classes is None or not isinstance(y, pd.Series):
        return None
    seen = pd.unique(labels_of(y))
    order = classes.tolist()
    may_count_from_one = len(seen) < len(order) and order[0] == 0 and 0 not in seen
    levels = (
        [c for c in y.cat.categories if c in order]
        if isinstance(y.dtype, pd.CategoricalDtype)
        else []
    )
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


def adapt_function(
    function: Callable[[Any], Any],
    sample: Array,
    y: Any,
    stated: Task | None,
    classes: Array | None,
) -> Predictor:
    """Wrap a function, given its output `sample` for some rows."""
    predictor = _wrap(function, sample, y, stated or guess_task(sample, y, classes), classes)
    predictor.inferred = stated is None
    if classes is None and predictor.has_probabilities:
        predictor.caution = order_caution(predictor.classes, y)
    return predictor


def _wrap(function: Any, sample: Array, y: Any, task: Task, classes: Array | None) -> Predictor:
    width = sample.shape[1]
    if not task.has_classes:
        gives_labels = task.categorical and sample.dtype.kind != "f"
        kind = _LabelFunctionPredictor if gives_labels else FunctionPredictor
        return kind(function, task, width, None)
    if width == 1 and not _gives_shares(sample, y, classes):
        if classes is None:
            known = [sample[:, 0]] if y is None else [labels_of(y), sample[:, 0]]
            if len({part.dtype.kind in "biuf" for part in known}) > 1:
                raise BadOutputError(
                    f"The function returns {listing(np.unique(sample))}, but y holds "
                    f"{listing(pd.unique(known[0]))}. Return the same labels, or probabilities as floats."
                )
            classes = sorted_classes(np.concatenate(known))
        return _LabelFunctionPredictor(function, task, len(classes), classes)
    if width > 1 and not sums_to_one(sample):
        raise BadOutputError(
            f"The function returns {width} columns that are not probabilities (each row must "
            "sum to 1). Apply a softmax or, for several outputs, give y one column for each."
        )
    classes = column_classes(max(2, width), y, classes)
    return FunctionPredictor(function, task, len(classes), classes)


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
