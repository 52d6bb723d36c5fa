"""Gather and check the caller's data for a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._data.target import (
    check_complete,
    check_groups,
    check_offset,
    check_weights,
    take_columns,
)
from cliqueml._typing import Array


@dataclass(frozen=True)
class Dataset:
    """The feature columns as the caller gave them, and what goes with each row."""

    table: Table
    y: pd.Series | pd.DataFrame | None
    weights: Array | None
    groups: Array | None
    y_is_column: bool
    offset: Array | None = None
    y_is_survival: bool = False


def gather(
    X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
) -> Dataset:
    table, found = take_columns(
        as_table(X), y=y, sample_weight=sample_weight, groups=groups, offset=offset
    )
    if y is not None:
        check_complete(found["y"], "y")
    weights = check_weights(found["sample_weight"])
    y_is_column = tuple(getattr(y, "shape", ()))[1:] == (1,)
    return Dataset(
        table=table,
        y=found["y"],
        weights=weights,
        groups=check_groups(found["groups"]),
        y_is_column=y_is_column,
        offset=check_offset(found["offset"]),
        y_is_survival=isinstance(y, np.ndarray) and bool(y.dtype.names),
    )
