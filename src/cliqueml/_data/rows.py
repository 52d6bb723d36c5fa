"""Gather and check the caller's data for a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.inputs import as_pandas, as_table
from cliqueml._data.table import Table
from cliqueml._data.target import check_complete, check_groups, check_offset, check_weights
from cliqueml._messages import listing
from cliqueml._typing import Array


@dataclass(frozen=True)
class Rows:
    """The feature columns as the caller gave them, and what goes with each row."""

    table: Table
    y: pd.Series | pd.DataFrame | None = None
    weights: Array | None = None
    groups: Array | None = None
    y_is_column: bool = False
    offset: Array | None = None
    y_is_survival: bool = False


def gather(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
) -> Rows:
    """An argument that names a column takes it out of the features."""
    table = as_table(X)
    found = {"y": y, "sample_weight": sample_weight, "groups": groups, "offset": offset}
    taken: set[int] = set()
    for argument, value in found.items():
        if columns := [table.position(label, argument) for label in _labels(value, table)]:
            taken.update(columns)
            value = table.select(columns).to_pandas()
        found[argument] = None if value is None else as_pandas(value, table, argument)
    if taken and len(taken) == len(table.names):
        raise ValueError(f"X has no feature columns besides {listing(table.names)}. Add some.")
    if taken:
        table = table.select([j for j in range(len(table.names)) if j not in taken])
    if y is not None:
        check_complete(found["y"], "y")
    return Rows(
        table=table,
        y=found["y"],
        weights=None if sample_weight is None else check_weights(found["sample_weight"]),
        groups=None if groups is None else check_groups(found["groups"]),
        y_is_column=tuple(getattr(y, "shape", ()))[1:] == (1,),
        offset=None if offset is None else check_offset(found["offset"]),
        y_is_survival=isinstance(y, np.ndarray) and bool(y.dtype.names),
    )


def _labels(value: Any, table: Table) -> list[Any]:
    """Give the column labels that an argument names, or nothing if it holds values."""
    if isinstance(value, str | int | np.integer) or (isinstance(value, tuple) and table.has(value)):
        return [value]
    several = isinstance(value, list) and table.named and len(value) != table.n_rows
    if several and all(isinstance(item, str) and table.has(item) for item in value):
        return list(value)
    return []
