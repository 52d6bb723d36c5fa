"""Explain one part of the source and write it. This runs on a thread or on a Dask worker."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._analysis.means import moments
from cliqueml._engines.base import Engine
from cliqueml._machine import atomic
from cliqueml._models.columns import match_columns
from cliqueml._run.members import target_for
from cliqueml._run.problem import Problem, gather
from cliqueml._run.sweep import Rows, donors_for, sweep_task
from cliqueml._stream.folder import Folder
from cliqueml._stream.source import Part, to_frame, within
from cliqueml._typing import Array


@dataclass(frozen=True)
class Job:
    """What all parts share. `columns` are the features and the target, in order."""

    engine: Engine
    folder: Folder
    columns: list[Any]
    target: Any
    ids: dict[str, pa.DataType]
    n_grid: int
    donor_seed: int


def problem_of(table: pa.Table, columns: list[Any], target: Any) -> Problem:
    return gather(to_frame(table)[columns], target)


def explain_part(job: Job, part: Part, sampled: Array) -> int:
    """Write the part, and beside it its moments and the values of its `sampled` rows."""
    totals: dict[str, list[Array]] = {"moments": [], "values": [], "fit": []}
    names = ["row", *job.ids, *(str(grid.feature.name) for grid in job.engine.question.grids)]
    with atomic(job.folder.values_file(part)) as draft, ExitStack() as stack:
        writer = None
        for first, table in part.batches():
            try:
                values, fit = _explain_batch(job, first, table)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"In the batch from row {first:,} of the source ({part.file.name}): {error} "
                    "Finished parts are kept; run again to go on."
                ) from error
            ids = [table[name].cast(kind) for name, kind in job.ids.items()]
            written = pa.table([np.arange(first, first + len(table)), *ids, *values.T], names)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(draft, written.schema, use_dictionary=False)
            )
            writer.write_table(written)
            kept = within(sampled, first, len(table)) - first
            for key, array in zip(
                totals, (moments(values)[None], values[kept], fit[kept]), strict=True
            ):
                totals[key].append(array)
        job.folder.write_totals(
            part, **{key: np.concatenate(parts) for key, parts in totals.items()}
        )
    return part.n_rows


def _explain_batch(job: Job, first: int, table: pa.Table) -> tuple[Array, Array]:
    question, n = job.engine.question, len(table)
    problem = problem_of(table, job.columns, job.target)
    data = Rows(
        match_columns(question.predictor.model, problem.table),
        target_for(problem, question.predictor),
        donors_for(range(first, first + n), question.grids, job.n_grid, job.donor_seed),
    )
    blocks = np.array_split(np.arange(n), -(-n // job.engine.rows_per_task(n, 1)))
    values, fit = zip(*(sweep_task(job.engine, data, rows) for rows in blocks), strict=True)
    return np.concatenate(values), np.concatenate(fit)
