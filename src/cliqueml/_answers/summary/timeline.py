"""A result's rows in time: each row's time, and means over times."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._messages import listing
from cliqueml._result.arguments import find_variable
from cliqueml._result.result import Result
from cliqueml._typing import Array


def _index_levels(result: Result) -> list[pd.Series]:
    index = result.data.index
    return [pd.Series(index.get_level_values(j)) for j in range(index.nlevels)]


def _holds_dates(series: pd.Series) -> bool:
    return column_from_series(series, series.name).kind == "date"


def dated(result: Result) -> list[pd.Series]:
    """Give the levels of the index that hold dates, or else the columns that do."""
    columns = (result.series(name) for name in result.table.names)
    in_index = list(filter(_holds_dates, _index_levels(result)))
    return in_index or list(filter(_holds_dates, columns))


def times_of(result: Result, time: Any) -> pd.Series:
    """Find each row's time."""
    levels = _index_levels(result)
    if time is not None:
        is_name = pd.api.types.is_hashable(time) and not result.table.has(time)
        named = [level for level in levels if is_name and level.name == time]
        return named[0] if named else find_variable(result, time, "time")
    found = dated(result)
    if len(found) > 1:
        raise ValueError(f"{listing(one.name for one in found)} hold dates. Pass one as time=.")
    return (found or levels)[0]


def means_over_time(
    result: Result, times: pd.Series, lines: Array, most: int
) -> tuple[Array, Array, str]:
    """Average ``(rows, lines)`` to at `most` so many points. Give their times, and what was done."""
    column = column_from_series(times, times.name)
    if column.kind == "level":
        raise TypeError(
            f"A timeline needs dates or numbers; got {listing(times.head(2))}. "
            "Pass time=, with a column's name or pandas.to_datetime(column)."
        )
    weights = result.sample_design.weights
    rows = np.flatnonzero(~column.missing & (weights > 0))
    if not len(rows):
        raise ValueError("The time is missing in every row. Pass another as time=.")
    distinct, rank = np.unique(column.keys[rows], return_inverse=True)
    step = -(-len(distinct) // most)
    point = rank // step
    # Where a point has predictions, its truth comes from the same rows.
    is_scored = result.fold[rows] >= 0
    weights = weights[rows] * (is_scored | (np.bincount(point, is_scored) == 0)[point])
    terms = np.where(weights[:, None] > 0, lines[rows], 0) * weights[:, None]
    sums = np.column_stack([np.bincount(point, term) for term in terms.T])
    starts = np.arange(0, len(distinct), step)
    x = distinct[(starts + np.minimum(starts + step, len(distinct)) - 1) // 2]
    x = x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x
    averaged = f"means over {step:,} times" if step > 1 else "means over the rows of each time"
    share = f"{len(rows):,} of {len(times):,} rows"
    remarks = [averaged if len(x) < len(rows) else "", share if len(rows) < len(times) else ""]
    return x, sums / np.bincount(point, weights)[:, None], "; ".join(filter(None, remarks))
