"""The table of `Explanation.summary`: each feature's importance with its direction."""

from typing import Any

import pandas as pd

from cliqueml._answers.directions.directions import direction_table
from cliqueml._answers.summary.means import summarise_rows
from cliqueml._result.arguments import find_cohort
from cliqueml._result.result import Result
from cliqueml._typing import Array


def summary_by(result: Result, by: Any = None) -> pd.DataFrame:
    """Summarise all scored rows, or each cohort of `by`."""
    if by is None or not len(result.scored):
        return _with_directions(result, result.scored)
    cohort = find_cohort(result, by)
    codes, levels = pd.factorize(cohort.iloc[result.scored], sort=True, use_na_sentinel=False)
    table = pd.concat(
        _with_directions(result, result.scored[codes == k]) for k in range(len(levels))
    )
    title = "cohort" if cohort.name is None else cohort.name
    outer = levels.repeat(len(result.names)).rename(title)
    return table.set_axis(pd.MultiIndex.from_arrays([outer, table.index]))


def _with_directions(result: Result, rows: Array) -> pd.DataFrame:
    return summarise_rows(result, rows).assign(**direction_table(result, rows))
