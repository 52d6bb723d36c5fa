"""Join a finished run to the caller's data, as an `Explanation`."""

from __future__ import annotations

import warnings

import pandas as pd

from cliqueml._messages import CliqueWarning
from cliqueml._result.contents import Contents
from cliqueml._result.explanation import Explanation
from cliqueml._run import job
from cliqueml._run.members import Panel
from cliqueml._run.problem import Problem


def assemble(problem: Problem, panel: Panel, outcome: job.Outcome) -> Explanation:
    """Also warns of each note, in the name of the entry point's caller."""
    # An array takes its column names from the model.
    table = problem.table if problem.table.named else panel.table
    if table.library == "sparse":  # Keep only what was explained, since it becomes dense.
        explained = {column for columns in outcome.columns.values() for column in columns}
        table = table.select([j for j, name in enumerate(table.names) if name in explained])
    data, tally = table.to_pandas(), outcome.tally
    for note in outcome.notes:
        warnings.warn(note, CliqueWarning, stacklevel=3)
    contents = Contents(
        values=tally.values,
        baseline_loss=tally.fit[:, 0].copy(),
        fold=tally.fold,
        stderr=tally.stderr,
        weights=None if problem.weights is None else problem.weights.copy(),
        groups=None if problem.groups is None else pd.factorize(problem.groups)[0],
        data=data,
        target=None if problem.y is None else problem.y.set_axis(data.index),
        columns=outcome.columns,
        library=problem.table.library,
        engine=outcome.engine,
        settings=outcome.settings
        | {"unused_columns": [n for n in table.names if not panel.table.has(n)]},
        notes=outcome.notes,
    )
    return Explanation(contents)
