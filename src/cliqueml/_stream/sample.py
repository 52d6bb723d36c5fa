"""The rows that a stream is planned on: a seeded sample of the source, or else the reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cliqueml._data.dataset import Dataset, gather
from cliqueml._data.inputs import as_table, match_reference
from cliqueml._models.calling.columns import is_among, match_columns, trained_levels, trained_names
from cliqueml._models.held_out import HeldOut, hold_out_all, with_other_rows
from cliqueml._models.libraries import estimator_type
from cliqueml._run.options import Resources
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import join, read_rows, to_frame, within_run
from cliqueml._stream.source import Part, runs_of
from cliqueml._typing import Array, LossLike
from cliqueml._workers import Workers
from cliqueml._workers.progress import progress_bar

SAMPLE_ROWS = 20_000


def target_names(target: str | Sequence[str] | None) -> list[str]:
    return [] if target is None else [target] if isinstance(target, str) else list(target)


def expected_by(model: Any, target: Any, reference: Any, ids: Sequence[str]) -> Expected:
    """Gather what the model and the reference say of the columns' types."""
    needed = trained_names(model)
    targets = target_names(target)

    def values(name: str) -> Sequence[Any]:
        if [name] == targets and hasattr(model, "classes_"):
            return list(np.asarray(model.classes_).tolist())
        if levels := trained_levels(model, name):
            return levels
        if reference is not None and (table := as_table(reference, "reference")).has(name):
            return list(table.series(table.position(name, "reference")).dropna()[:100])
        return []

    def is_used(name: str) -> bool:
        if name in targets:
            return True
        return name not in ids if needed is None else is_among(model, name, needed)

    return Expected(values, is_used)


def choose_rows(n_rows: int, resources: Resources) -> Array:
    rng = np.random.default_rng(resources.seeds("sample", 1)[0])
    return np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))


def read_sample(
    parts: list[Part],
    sampled: Array,
    workers: Workers,
    resources: Resources,
    columns: list[str] | None = None,
) -> pa.Table:
    tasks = [
        (run, rows, columns) for run in runs_of(parts) if len(rows := within_run(sampled, run))
    ]
    tables = []
    with progress_bar(resources.progress, "Sampling", len(tasks), "part") as advance:
        for table in workers.map(read_rows, tasks):
            tables.append(table)
            advance(1)
    return join(tables)


def read_target(
    parts: list[Part], sampled: Array, workers: Workers, resources: Resources, target: Any
) -> pd.Series | pd.DataFrame | None:
    """Read the target alone, beside a stand-in for the features."""
    names = target_names(target)
    frame = to_frame(read_sample(parts, sampled, workers, resources, names))[names]
    return gather(np.zeros((len(frame), 1)), frame[target] if isinstance(target, str) else frame).y


def needs_labels(model: Any, task: str, classes: Any) -> bool:
    """Say whether the task or the classes must be worked out from the target's values."""
    kind = estimator_type(model)
    knows = kind is not None and (kind != "classifier" or hasattr(model, "classes_"))
    return not knows and task != "regression" and classes is None


def hold_out_on_reference(
    model: Any,
    head: Dataset,
    reference: Any,
    y: pd.Series | pd.DataFrame | None,
    task: str,
    classes: Any,
    loss: LossLike,
) -> HeldOut:
    """Try the model on the reference, since the first rows of a source may all be alike."""
    rows = match_reference(reference, match_columns(model, head.table), head.table)
    return with_other_rows(
        hold_out_all(model, replace(head, table=rows, y=y), task, classes, loss), head
    )
