"""Resolve what a user passes to a result's methods and plots: features, rows and variables."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from cliqueml._data.inputs import as_pandas
from cliqueml._data.target import MAX_CLASSES
from cliqueml._messages import listing, show, suggestion
from cliqueml._note import option
from cliqueml._question.tasks import REGRESSION, SURVIVAL
from cliqueml._result.result import Result
from cliqueml._typing import Array

_HELD_OUT = "In the whole result, fold >= 0 marks the rows that were."


class RowError(IndexError, ValueError):
    """A row position is out of range."""


def as_labelled(result: Result, name: Any) -> Any:
    """Give the label of a name, or of each in a pair. Anything else stays as it is."""
    if result.are_pairs and isinstance(name, tuple | list):
        return tuple(result.labels.get(str(one), one) for one in name)
    return result.labels.get(str(name), name) if isinstance(name, str | Integral) else name


def find_feature(result: Result, feature: Any) -> int:
    """Find a feature by name or, when no name is an integer, by position."""
    names = list(result.columns)
    feature = as_labelled(result, feature)
    if result.are_pairs and isinstance(feature, tuple | list):
        feature = tuple(feature if tuple(feature) in names else feature[::-1])
    if pd.api.types.is_hashable(feature) and feature in result.columns:
        return names.index(feature)
    are_numbered = any(isinstance(name, Integral) for name in names)
    if isinstance(feature, Integral) and not are_numbered and 0 <= int(feature) < len(names):
        return int(feature)
    raise ValueError(f"{show(feature)} is not an explained feature. {suggestion(feature, names)}")


def find_row(result: Result, row: Any) -> int:
    """Check the position of a row that has values."""
    n = len(result.fold)
    if isinstance(row, bool) or not isinstance(row, Integral):
        raise TypeError(
            f"row must be a position; got {show(row)}. For a label, select it with loc[label] first."
        )
    if not -n <= int(row) < n:
        raise RowError(f"row must be a position from 0 to {n - 1:,}; got {row}.")
    if result.fold[int(row)] < 0:
        raise ValueError(f"Row {row} was never held out, so it has no values. {_HELD_OUT}")
    return int(row) % n


def why_no_values(result: Result) -> str | None:
    """Say so if no split held out any of these rows, such as the start of a time series."""
    if len(result.scored) or not len(result.fold):
        return None
    return f"The selected rows were never held out, so they have no values. {_HELD_OUT}"


def find_rows(result: Result, rows: Any) -> Array:
    """Give the positions that a mask, a slice or a list of positions selects."""
    if not isinstance(rows, slice):
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            rows = find_variable(result, rows, "mask").to_numpy(dtype=bool, na_value=False)
        given = rows
        rows = np.atleast_1d(rows)
        are_positions = rows.ndim == 1 and (rows.dtype.kind in "biu" or not rows.size)
        if isinstance(given, tuple) or not are_positions:
            raise TypeError(
                f"Select rows by mask, slice or positions; got {show(given)}. "
                "For labels, use loc. For one feature, use to_frame()[name]."
            )
        rows = rows if rows.size else rows.astype(np.intp)
    try:
        return np.atleast_1d(np.arange(len(result.fold))[rows])
    except IndexError as error:
        raise RowError(f"The explanation has {len(result.fold):,} rows: {error}.") from None


def positions_of(labels: Any, index: pd.Index) -> Array:
    """Give the positions of the rows that ``loc[labels]`` of pandas takes."""
    is_pair = isinstance(labels, tuple) and index.nlevels == 1 and index.inferred_type != "mixed"
    if callable(labels) or is_pair:
        raise TypeError(f"loc takes rows only, by labels, a slice or a mask; got {show(labels)}.")
    if isinstance(nw.from_native(labels, pass_through=True, allow_series=True), nw.Series):
        labels = labels if isinstance(labels, pd.Series) else np.asarray(labels)
    is_several = pd.api.types.is_list_like(labels) and not isinstance(labels, tuple)
    try:
        found = np.atleast_1d(pd.Series(np.arange(len(index)), index).loc[labels])
    except KeyError as error:
        if isinstance(labels, slice):
            raise KeyError(f"The ends of {show(labels)} do not mark a range: {error}") from None
        unknown = [one for one in labels if one not in index] if is_several else [labels]
    else:
        if found.size or is_several or isinstance(labels, slice):
            return found
        unknown = [labels]  # For a month without rows, pandas gives none and no error.
    raise KeyError(f"No row is labelled {listing(unknown)}. The labels are {listing(index, 3)}.")


def find_variable(result: Result, by: Any, argument: str) -> pd.Series:
    """Resolve a column of the data, the target, or one value per row. The index is by position."""
    if not pd.api.types.is_list_like(by):
        by = as_labelled(result, by)
    elif not result.table.has(by):
        found = as_pandas(by, result.table, argument)
        if isinstance(found, pd.DataFrame):
            raise ValueError(f"{argument} must hold one value per row; got shape {found.shape}.")
        return found
    target = result.target
    if not result.table.has(by) and target is not None:
        if result.task is SURVIVAL and by == "target":
            kinds = np.where(result.outcomes[:, 1], "event", "censored")
            return pd.Series(kinds, name="outcome", dtype="category")
        if isinstance(target, pd.DataFrame) and by in target.columns:
            return pd.Series(target[by]).reset_index(drop=True)
        if isinstance(target, pd.Series) and by in ("target", "class", target.name):
            named = pd.Series(target, name="target" if target.name is None else target.name)
            named = named.astype("category") if result.task.has_classes else named
            return named.reset_index(drop=True)
    return result.series(result.table.names[result.table.position(by, argument)])


def find_cohort(result: Result, by: Any) -> pd.Series:
    """Resolve a variable whose distinct values are classes or cohorts."""
    found = find_variable(result, by, "by")
    n = found.nunique()
    if n > MAX_CLASSES or (found.dtype.kind == "f" and n > max(20, len(found) // 4)):
        raise ValueError(
            f"by has {n:,} distinct values, too many for cohorts. Bin it first, as in "
            "by=pandas.qcut(column, 4), or use contrast."
        )
    return found


def in_unit(result: Result, unit: Any) -> Result:
    """Give the same result, to be worded with the target's unit."""
    if unit is None:
        return result
    if not isinstance(unit, str) or not unit.strip():
        raise ValueError(
            f"{option('unit')} must be text such as '$', 'MPa' or 'days'; got {show(unit)}."
        )
    if result.task not in (REGRESSION, SURVIVAL):
        raise ValueError(
            f"{option('unit')} is for a numeric target or a survival time, and the task is "
            f"{result.task.title}. Leave it out."
        )
    run = replace(result.run, unit=" ".join(unit.split()))
    return replace(result, run=run, pairs=result.pairs and in_unit(result.pairs, unit))
