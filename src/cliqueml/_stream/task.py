"""Explain one part of the source and write it. This runs on a thread or on a Dask worker."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cliqueml._analysis.means import moments
from cliqueml._data.dataset import Dataset, gather
from cliqueml._machine import atomic
from cliqueml._method.reducers import FIT_MEASURES
from cliqueml._models.held_out import with_other_rows
from cliqueml._run.plan import Plan
from cliqueml._run.sweep import Engines, SweepResult, sweep
from cliqueml._stream.folder import Folder
from cliqueml._stream.source import Part, to_frame, within
from cliqueml._typing import Array
from cliqueml._workers.threads import Threads


@dataclass(frozen=True)
class Job:
    """What all parts share. `columns` are the features and the target, in order."""

    plan: Plan
    engines: Engines
    folder: Folder
    columns: list[Any]
    target: Any
    ids: dict[str, pa.DataType]


def dataset_of(table: pa.Table, columns: list[Any], target: Any) -> Dataset:
    return gather(to_frame(table)[columns], target)


def explain_part(job: Job, part: Part, sampled: Array) -> int:
    """Write the part, and beside it its moments and the answers for its `sampled` rows."""
    totals: dict[str, list[Any]] = {"moments": [], "values": [], "fit": [], "fallbacks": []}
    names = ["row", *job.ids, *(str(grid.feature.name) for grid in job.plan.grids)]
    with atomic(job.folder.values_file(part)) as draft, ExitStack() as stack:
        writer = None
        for first, table in part.batches():
            try:
                result = _explain_batch(job, first, table)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"In the batch from row {first:,} of the source ({part.file.name}): {error} "
                    "Finished parts are kept; run again to go on."
                ) from error
            values = result.answers["values"]
            ids = [table[name].cast(kind) for name, kind in job.ids.items()]
            written = pa.table([np.arange(first, first + len(table)), *ids, *values.T], names)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(draft, written.schema, use_dictionary=False)
            )
            writer.write_table(written)
            kept = within(sampled, first, len(table)) - first
            totals["moments"].append(moments(values)[None])
            totals["values"].append(values[kept])
            totals["fit"].append(np.column_stack([result.answers[m][kept] for m in FIT_MEASURES]))
            if result.engine != job.engines.name:
                totals["fallbacks"].append(
                    [[result.engine, f"from row {first:,}, {result.fallback}"]]
                )
        job.folder.write_totals(part, **{k: np.concatenate(v) for k, v in totals.items() if v})
    return part.n_rows


def _explain_batch(job: Job, first: int, table: pa.Table) -> SweepResult:
    held_out = with_other_rows(job.plan.held_out, dataset_of(table, job.columns, job.target))
    plan = replace(job.plan, held_out=held_out, first_row=first)
    return sweep(plan, job.engines, Threads(1, limit=False))
