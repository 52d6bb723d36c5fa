"""Gather and check the caller's data for a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cliqueml._data import target as targets
from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._typing import Array


@dataclass(frozen=True)
class Problem:
    """The feature columns as the caller gave them, and what goes with each row."""

    table: Table
    y: pd.Series | pd.DataFrame | None
    weights: Array | None
    groups: Array | None
    y_is_column: bool


def gather(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Problem:
    table, found = targets.take_columns(
        as_table(X), y=y, sample_weight=sample_weight, groups=groups
    )
    if y is not None:
        targets.check_complete(found["y"], "y")
    return Problem(
        table,
        found["y"],
        targets.check_weights(found["sample_weight"]),
        targets.check_groups(found["groups"]),
        y_is_column=tuple(getattr(y, "shape", ()))[1:] == (1,),
    )


def require_y(problem: Problem) -> pd.Series | pd.DataFrame:
    if problem.y is None:
        raise ValueError(
            "y is None, but cross-validation needs a target. To explain unlabelled rows with a "
            "trained model, use explain_fitted."
        )
    return problem.y
