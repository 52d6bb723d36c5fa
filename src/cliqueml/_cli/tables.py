"""The CSV files of a run."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cliqueml._result.csv import csv_bytes
from cliqueml._result.explanation import Explanation
from cliqueml._typing import Array


def importance_csv(explanation: Explanation) -> bytes:
    values = explanation.to_frame()
    return csv_bytes(_labelled(values))


def effects_csv(explanation: Explanation) -> bytes:
    """Give the target, the prediction that the effects move and the loss, then the effects."""
    contents = explanation._contents
    table = explanation.to_frame("effects")
    leading: list[tuple[Hashable, Array]] = []
    if contents.target is not None:
        target = pd.DataFrame(contents.target)
        leading += [(name, column.to_numpy()) for name, column in target.items()]
    elif contents.settings["output"] is None:
        leading += [("class", np.array(contents.settings["outputs"])[contents.followed])]
    leading += [("prediction", contents.followed_prediction), ("loss", contents.baseline_loss)]
    for position, (name, column) in enumerate(leading):
        table.insert(position, _unused(str(name), table.columns), column)
    return csv_bytes(_labelled(table))


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    """Give the row labels one column, named "row"."""
    name = _unused("row", table.columns)
    return table.set_axis(pd.Index(list(table.index), name=name, tupleize_cols=False))


def _unused(name: str, taken: pd.Index) -> str:
    while name in taken:
        name = f"_{name}"
    return name
