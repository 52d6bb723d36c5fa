"""The target, sample weights and groups: checked, and in the form that losses use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cliqueml._data.inputs import as_pandas
from cliqueml._data.table import Table
from cliqueml._messages import listing, show
from cliqueml._typing import Array

Task = Literal["regression", "classification", "multilabel"]
TASKS = ("auto", "regression", "classification", "multilabel")
MAX_CLASSES = 1000
#: A preset reads whole numbers as classes up to this many distinct values.
_MOST_INFERRED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    """What the model should predict.

    `values` holds positions in `classes` for classification, and otherwise an
    ``(n, outputs)`` float matrix.
    """

    task: Task
    values: Array
    classes: Array | None = None

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1]) if self.classes is None else len(self.classes)

    def truth(self, rows: Array | slice) -> Array:
        """Give one row per observation: the outputs, or the class one-hot encoded."""
        if self.classes is None:
            return self.values[rows]
        return np.asarray(self.values[rows, None] == np.arange(len(self.classes)), np.float64)


def take_columns(table: Table, **arguments: Any) -> tuple[Table, dict[str, Any]]:
    """Resolve per-row arguments. One that names a column takes it out of the features."""
    taken: set[int] = set()
    found: dict[str, Any] = {}
    for argument, value in arguments.items():
        labels = _labels(value, table)
        if labels:
            columns = [table.position(label, argument) for label in labels]
            taken.update(columns)
            value = table.select(columns).to_pandas()
        found[argument] = None if value is None else as_pandas(value, table, argument)
    if len(taken) == len(table.names):
        raise ValueError(f"X has no feature columns besides {listing(table.names)}. Add some.")
    if taken:
        table = table.select([j for j in range(len(table.names)) if j not in taken])
    return table, found


def _labels(value: Any, table: Table) -> list[Any]:
    """Give the column labels that an argument names, or nothing if it holds values."""
    if isinstance(value, str | int | np.integer) or (isinstance(value, tuple) and table.has(value)):
        return [value]
    several = isinstance(value, list) and table.named and len(value) != table.n_rows
    if several and all(isinstance(item, str) and table.has(item) for item in value):
        return list(value)
    return []


def check_complete(values: pd.Series | pd.DataFrame, argument: str) -> None:
    """Refuse missing and infinite values, naming the first rows."""
    frame = pd.DataFrame(values)
    bad = frame.isna().to_numpy(copy=True)
    for j, (_, series) in enumerate(frame.items()):
        if series.dtype.kind == "f":
            bad[:, j] |= np.isinf(series.to_numpy(dtype=float, na_value=np.nan))
    rows = np.flatnonzero(bad.any(axis=1))
    if len(rows):
        raise ValueError(
            f"{argument} is missing or infinite in {len(rows):,} of {len(frame):,} rows "
            f"(positions {listing(rows)}). Drop those rows or fill them in."
        )


def labels_of(y: pd.Series | pd.DataFrame) -> Array:
    """Give the target as the plain array that estimators are fitted on."""
    if isinstance(y, pd.DataFrame):
        return np.column_stack([labels_of(column) for _, column in y.items()])
    if isinstance(y.dtype, pd.CategoricalDtype):
        y = y.astype(y.dtype.categories.dtype)
    held = pd.api.types.infer_dtype(y) if y.dtype.kind == "O" else ""
    if held in ("decimal", "interval", "period", "date"):  # Estimators take numbers and text alone.
        y = y.astype(float if held == "decimal" else str)
    return y.to_numpy(
        dtype=getattr(y.dtype, "numpy_dtype", None) if y.dtype.kind in "iufb" else object
    )


def infer_task(y: pd.Series | pd.DataFrame) -> Task:
    """Guess the task from the target, for models that cannot say."""
    labels = labels_of(y)
    if labels.ndim == 2:
        return "multilabel" if np.isin(labels, (0, 1)).all() else "regression"
    if labels.dtype.kind not in "iuf" or isinstance(y.dtype, pd.CategoricalDtype):
        return "classification"
    distinct = np.unique(labels)
    few = len(distinct) <= max(2, min(_MOST_INFERRED_CLASSES, len(labels) // 5))
    return "classification" if few and (distinct == np.round(distinct)).all() else "regression"


def make_target(y: pd.Series | pd.DataFrame, task: Task, classes: Array | None = None) -> Target:
    """Encode `y` for a task. `classes` fixes the classes; by default they come from `y`."""
    if pd.DataFrame(y).dtypes.map(lambda dtype: dtype.kind in "Mmc").any():
        raise TypeError("y holds dates, durations or complex numbers. Convert it to real numbers.")
    labels = labels_of(y)
    if task == "regression":
        try:
            return Target(task, labels.astype(np.float64).reshape(len(y), -1))
        except (TypeError, ValueError):
            raise ValueError(
                f"The task is regression, but y holds {listing(pd.unique(labels.ravel()), 3)}. "
                "Convert y to numbers, or use a classifier."
            ) from None
    if labels.ndim == 2 or task == "multilabel":
        if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
            raise ValueError(
                "A multi-label y needs two or more columns of 0 and 1; got shape "
                f"{labels.shape} with {listing(pd.unique(labels.ravel()))}. "
                "Explain each multi-class target on its own."
            )
        return Target("multilabel", labels.astype(np.float64))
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
    return Target(task, codes, classes)


def sorted_classes(labels: Array) -> Array:
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError(
            "The task is classification, but y is continuous, with values such as "
            f"{show(labels[labels != np.round(labels)][0])}. Use a regressor."
        )
    try:
        return np.unique(labels)
    except TypeError:
        raise TypeError("y mixes text and numbers. Convert every label to text.") from None


def class_positions(labels: Any, classes: Array) -> Array:
    """Find each label in `classes`, or -1. ``1``, ``1.0`` and ``True`` are the same label."""
    codes, distinct = pd.factorize(np.asarray(labels))
    lookup = {label: k for k, label in enumerate(classes.tolist())}
    return np.array([*(lookup.get(label, -1) for label in distinct.tolist()), -1])[codes]


def check_weights(weights: pd.Series | pd.DataFrame | None) -> Array | None:
    if weights is None:
        return None
    check_complete(weights, "sample_weight")
    values = labels_of(weights)
    if values.ndim != 1 or values.dtype.kind not in "iufb":
        raise TypeError("sample_weight must hold one number per row.")
    if (values < 0).any() or not values.any():
        raise ValueError(
            "sample_weight must be zero or more, and not all zero; got values from "
            f"{values.min()} to {values.max()}."
        )
    return values.astype(np.float64)


def check_groups(groups: pd.Series | pd.DataFrame | None) -> Array | None:
    if groups is None:
        return None
    check_complete(groups, "groups")
    if isinstance(groups, pd.DataFrame):
        return groups.groupby(list(groups.columns), observed=True).ngroup().to_numpy()
    return labels_of(groups)
