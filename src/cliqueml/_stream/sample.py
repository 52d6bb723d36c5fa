"""What a stream is planned on: the types that the model expects, and a seeded sample of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cliqueml._data.inputs import as_table
from cliqueml._models.calling.columns import is_among, trained_levels, trained_names
from cliqueml._models.libraries import estimator_type
from cliqueml._question.options import Options
from cliqueml._question.tasks import REGRESSION
from cliqueml._stream.partitions import Expected
from cliqueml._stream.reader import join, read_rows, within_run
from cliqueml._stream.source import Part, runs_of
from cliqueml._typing import Array
from cliqueml._workers import Workers, choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

SAMPLE_ROWS = 20_000


def target_names(target: str | Sequence[str] | None) -> list[str]:
    return [] if target is None else [target] if isinstance(target, str) else list(target)


def expected_by(model: Any, target: Any, reference: Any, ids: Sequence[str]) -> Expected:
    """Gather what the model and the reference say of the columns' types."""
    targets = target_names(target)

    def values(name: str) -> Sequence[Any]:
        if [name] == targets and hasattr(model, "classes_"):
            return list(np.asarray(model.classes_).tolist())
        if levels := trained_levels(model, name):
            return levels
        if reference is not None and (table := as_table(reference, "reference")).has(name):
            return list(table.series(table.position(name, "reference")).dropna()[:100])
        return []

    return Expected(values, lambda name: name in targets or may_take(model, name, ids))


def may_take(model: Any, column: Any, ids: Sequence[str]) -> bool:
    """Say whether a column of the source goes to the model. One without names gets all but the `ids`."""
    needed = trained_names(model)
    return column not in ids if needed is None else is_among(model, str(column), needed)


def readers(options: Options) -> Workers:
    """Give the workers for tasks that read files, and call no model."""
    return choose_workers(options.client, Threads(options.n_threads))


def choose_sample(n_rows: int, options: Options) -> Array:
    """Give the sorted positions of the sample's rows in the source."""
    rng = np.random.default_rng(options.seeds("sample", 1)[0])
    return np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))


def read_sample(
    parts: list[Part], rows: Array, options: Options, columns: list[str] | None
) -> pa.Table:
    """Read the rows at these sorted positions, in some columns or in all."""
    tasks = [(run, own, columns) for run in runs_of(parts) if len(own := within_run(rows, run))]
    tables = []
    with progress_bar(options.progress, "Sampling", len(tasks), "part") as advance:
        for table in readers(options).map(read_rows, tasks):
            tables.append(table)
            advance(1)
    return join(tables)


def needs_labels(model: Any, options: Options) -> bool:
    """Say whether the task or the classes must be worked out from the target's values."""
    kind = estimator_type(model)
    knows = kind is not None and (kind != "classifier" or hasattr(model, "classes_"))
    return not knows and options.task is not REGRESSION and options.classes is None
