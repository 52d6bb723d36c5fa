"""The CSV files of a run."""

import pandas as pd

from cliqueml._result.csv import csv_bytes
from cliqueml._result.explanation import Explanation


def importance_csv(explanation: Explanation) -> bytes:
    values = explanation.to_frame()
    return csv_bytes(_labelled(values))


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    """Give the row labels one column, named "row"."""
    name = _unused("row", table.columns)
    return table.set_axis(pd.Index(list(table.index), name=name, tupleize_cols=False))


def _unused(name: str, taken: pd.Index) -> str:
    while name in taken:
        name = f"_{name}"
    return name
