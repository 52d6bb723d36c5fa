"""Checks of the target, the sample weights, the offset and the groups."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._messages import listing, show
from cliqueml._typing import Array

MAX_CLASSES = 1000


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


def _as_numbers(
    values: pd.Series | pd.DataFrame, argument: str, kinds: str, hint: str = ""
) -> Array:
    check_complete(values, argument)
    numbers = labels_of(values)
    if numbers.ndim != 1 or numbers.dtype.kind not in kinds:
        raise TypeError(f"{argument} must hold one number per row{hint}.")
    return numbers


def check_weights(weights: pd.Series | pd.DataFrame) -> Array:
    values = _as_numbers(weights, "sample_weight", "iufb")
    if (values < 0).any() or not values.any():
        raise ValueError(
            "sample_weight must be zero or more, and not all zero; got values from "
            f"{values.min()} to {values.max()}."
        )
    return values.astype(np.float64)


def check_offset(offset: pd.Series | pd.DataFrame, argument: str = "offset") -> Array:
    hint = ", such as the log of its exposure"
    return _as_numbers(offset, argument, "iuf", hint).astype(np.float64)


def check_groups(groups: pd.Series | pd.DataFrame) -> Array:
    check_complete(groups, "groups")
    if isinstance(groups, pd.DataFrame):
        return groups.groupby(list(groups.columns), observed=True).ngroup().to_numpy()
    return labels_of(groups)
