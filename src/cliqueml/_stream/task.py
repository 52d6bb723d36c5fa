"""Explain some parts of the source and write them. This runs on a thread or on a Dask worker."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cliqueml._analysis.means import moments
from cliqueml._data.dataset import Dataset, gather
from cliqueml._messages import show, suggestion
from cliqueml._models.held_out import HeldOut, with_other_rows
from cliqueml._run.sweeper import Answers, Sweeper
from cliqueml._stream.folder import EFFECTS, Folder
from cliqueml._stream.parts import pack, writing_part
from cliqueml._stream.reader import Reader, open_run, to_frame, within
from cliqueml._stream.sample import may_take, target_names
from cliqueml._stream.source import Part
from cliqueml._typing import Array
from cliqueml._workers.threads import Threads

#: What a part keeps of its sampled rows, besides their values, unless it is of version 1.
SAMPLED_ANSWERS = ("effects", "prediction", "changes", "link_prediction")


@dataclass(frozen=True)
class Layout:
    """What a run reads. `columns` are the model's, the target and the offset, in order.

    The model ignores those in `blanks`, so stored rows have that made-up value in their place.
    """

    columns: list[Any]
    target: Any
    ids: dict[str, pa.DataType]
    offset: str | None
    blanks: dict[str, pd.Series] = field(default_factory=dict)

    def to_store(self, table: pa.Table) -> pa.Table:
        """Leave out every column that the job does not need."""
        needed = {str(name) for name in self.columns if name not in self.blanks}
        return table.select([name for name in table.column_names if name in needed])

    def dataset(self, table: pa.Table) -> Dataset:
        """Pass the target's values, since beside two rows a list of two names would be values."""
        frame = to_frame(table)
        for name in self.blanks.keys() - set(frame.columns):
            frame[name] = self.blanks[name].array.repeat(len(frame))
        frame = frame[self.columns]
        names = target_names(self.target)
        features = frame.drop(columns=[name for name in names if name != self.offset])
        return gather(features, frame[names] if names else None, offset=self.offset)


def layout_of(
    table: pa.Table, model: Any, target: Any, ids: list[str], offset: str | None
) -> Layout:
    known = list(to_frame(table).columns)
    named = {"target": target_names(target), "offset": target_names(offset), "ids": ids}
    for argument, wanted in named.items():
        among = table.column_names if argument == "ids" else known
        for name in wanted:
            if name not in among:
                raise ValueError(
                    f"{argument} names {show(name)}, which the source lacks. {suggestion(name, among)}"
                )
    columns = [
        name
        for name in known
        if name in named["target"] or name == offset or may_take(model, name, ids)
    ]
    types = {}
    for name in ids:
        kind = table.schema.field(name).type
        types[name] = kind.value_type if pa.types.is_dictionary(kind) else kind
    return Layout(columns, target, types, offset)


@dataclass(frozen=True)
class Job:
    """What all parts share."""

    plan: Sweeper
    held_out: HeldOut
    folder: Folder
    layout: Layout
    has_what_ifs: bool


def feature_names(plan: Sweeper) -> list[str]:
    return [str(grid.feature.name) for grid in plan.grids]


def explain_run(job: Job, run: list[Part], sampled: Array) -> int:
    """Write each part of the run, and give the number of rows."""
    with open_run(run) as reader:
        for part in run:
            _explain_part(job, reader, part, sampled)
    return sum(part.n_rows for part in run)


def _explain_part(job: Job, reader: Reader, part: Part, sampled: Array) -> None:
    """Write the part, and beside it its moments and its `sampled` rows with their answers."""
    totals: dict[str, list[Any]] = defaultdict(list)
    rows = []
    names = ["row", *job.layout.ids, *feature_names(job.plan)]
    with writing_part(job.folder, part) as writer:
        for first, table in reader.batches(part):
            kept = within(sampled, first, len(table)) - first
            try:
                result = _explain_batch(job, first, table, kept)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"In the batch from row {first:,} of the source ({part.file.location.name}): "
                    f"{error} Finished parts are kept; run again to go on."
                ) from error
            values = result.values
            ids = [table[name].cast(kind) for name, kind in job.layout.ids.items()]
            labels = [np.arange(first, first + len(table)), *ids]
            writer.write(pa.table([*labels, *values.T], names))
            writer.write(pa.table([*labels, *result.effects.T], names), EFFECTS)
            rows.append(job.layout.to_store(table).take(kept))
            totals["moments"].append(moments(values)[None])
        writer.totals |= {name: np.concatenate(blocks) for name, blocks in totals.items()}
        writer.totals["rows"] = pack(pa.concat_tables(rows).combine_chunks())
        writer.totals["source_ranges"] = reader.ranges()


def _explain_batch(job: Job, first: int, table: pa.Table, sampled: Array) -> Answers:
    held_out = with_other_rows(job.held_out, job.layout.dataset(table), first)
    return job.plan.sweep(held_out, workers=Threads(1, limit=False))
