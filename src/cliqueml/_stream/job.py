"""Plan the sweep of a stream once, and run it on any rows of the source."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cliqueml._api.planning import needed_columns, sweeper_for
from cliqueml._data.inputs import match_reference
from cliqueml._data.rows import Rows, gather
from cliqueml._messages import Unsupported, listing
from cliqueml._models.calling.columns import match_columns
from cliqueml._models.held_out import HeldOut, check_offset_is_given, hold_out_all, with_other_rows
from cliqueml._models.ignored import blanked, ignored_columns
from cliqueml._models.resolving.task import known_task
from cliqueml._note import option
from cliqueml._question.options import Options
from cliqueml._question.tasks import SURVIVAL
from cliqueml._stream.folder import EFFECTS, SHAPLEY, TOGETHER
from cliqueml._stream.layout import Layout
from cliqueml._stream.reader import to_frame
from cliqueml._stream.sample import needs_labels, target_names
from cliqueml._sweep import limits
from cliqueml._sweep.reference import Reference
from cliqueml._sweep.shapley import Split, Splitter, split
from cliqueml._sweep.sweeper import Answers, Sweeper
from cliqueml._typing import Array
from cliqueml._workers.threads import Threads

#: The rows on which a method for Shapley values is tried.
_TRIED_ROWS = 64


@dataclass(frozen=True)
class Job:
    """What all parts share. `held_out` has the sample if planning read it, and otherwise one row."""

    layout: Layout
    sweeper: Sweeper
    held_out: HeldOut
    of_sets: Sweeper | None
    splitter: Splitter | None = None

    @property
    def sweepers(self) -> dict[str, Sweeper]:
        """The sweeper of the features, and any of tied columns, by the folder that each fills."""
        return {"": self.sweeper} | ({TOGETHER: self.of_sets} if self.of_sets else {})

    def features(self, folder: str = "") -> list[str]:
        return [str(grid.feature.name) for grid in self.sweepers[folder].grids]

    @property
    def outputs(self) -> dict[str, list[str]]:
        """The columns of the parts, by their folder."""
        own = {
            f"{folder}{kind}": self.features(folder)
            for folder in self.sweepers
            for kind in ("", EFFECTS)
        }
        own |= {SHAPLEY: [*self.features(), "base_value"]} if self.splitter else {}
        return {folder: ["row", *self.layout.ids, *names] for folder, names in own.items()}

    def for_workers(self, head: pa.Table) -> "Job":
        """Keep one row in place of the sample and the reference, since workers read their own."""
        held_out = with_other_rows(self.held_out, self.layout.dataset(head))
        sweeper = replace(self.sweeper.quiet(), reference=Reference(held_out.table))
        of_sets = self.of_sets and replace(self.of_sets.quiet(), reference=sweeper.reference)
        splitter = self.splitter and replace(self.splitter, sweeper=sweeper)
        return Job(self.layout, sweeper, held_out, of_sets, splitter)

    def explain(self, table: pa.Table, positions: Array) -> tuple[dict[str, Array], Array]:
        """Give the matrix of each of the `outputs`, and the classes, for the rows at these positions.

        The classes are numbered. Without any, all rows are of class 0.
        """
        held_out = with_other_rows(self.held_out, self.layout.dataset(table), positions)
        alone = Threads(1, limit=False)
        found: dict[str, Array] = {}
        for folder, sweeper in self.sweepers.items():
            answers = sweeper.sweep(held_out, workers=alone)
            found |= {folder: answers.values, f"{folder}{EFFECTS}": answers.effects}
            if self.splitter and not folder:
                fields = self._split(answers, alone).fields
                found[SHAPLEY] = np.column_stack([fields["shapley"], fields["base_value"]])
        target = held_out.target
        if target is None or target.classes is None:
            return found, np.zeros(len(table), np.intp)
        return found, target.values

    def _split(self, answers: Answers, workers: Threads | None = None) -> Split:
        """All parts must have one kind of Shapley values, so a method that fails ends the run."""
        assert self.splitter is not None
        try:
            return self.splitter.split(answers, workers=workers)
        except Unsupported as reason:
            raise ValueError(
                f"The model's exact Shapley values failed, because {reason}. Stream to another "
                f"folder with {option('engine', 'predict')}, which samples them."
            ) from reason

    def split_sample(self, answers: Answers) -> Split | None:
        return self._split(answers) if self.splitter else None

    def on_sample(self, sample: Rows, positions: Array) -> tuple[Sweeper, HeldOut]:
        """Give the sweeper and the rows that explain the sample as the parts did."""
        sweeper = self.sweeper
        if self.held_out.table.n_rows == len(positions):
            return sweeper, replace(self.held_out, positions=positions)
        # One row showed too little to compare with the reference, so the checks run again.
        held_out = with_other_rows(self.held_out, sample, positions)
        checked = sweeper_for(held_out, sweeper.options, sweeper.reference.table)
        return replace(sweeper, reference=checked.reference), held_out


def plan_job(
    model: Any,
    layout: Layout,
    head: pa.Table,
    read_sample: Callable[[list[str] | None], pa.Table],
    *,
    n_rows: int,
    reference: Any,
    options: Options,
) -> tuple[Job, Rows | None]:
    """Plan on the sample, and give it too. With a reference, the source's `head` row will do.

    `read_sample` takes the columns to read, and costs a pass over them.
    """
    data = layout.dataset(head)
    # Survival takes its times and censoring weights from the sample.
    reads_sample = reference is None or known_task(model, data, options) is SURVIVAL
    if reads_sample:
        tried = data = layout.dataset(read_sample(None))
    else:
        # The first rows of a source may all be alike, and the reference's are not.
        rows = match_reference(reference, match_columns(model, data.table), data.table)
        tried = replace(data, table=rows)
        if data.y is not None and needs_labels(model, options):
            names = target_names(layout.target)
            labels = to_frame(read_sample(names))[names]
            tried = replace(tried, y=gather(np.zeros((len(labels), 1)), labels).y)
    held_out = hold_out_all(model, tried, options)
    check_offset_is_given(model, data)

    # Blank the columns that the model ignores, in the reference and in all that will be stored.
    donors = held_out.table
    if reads_sample and reference is not None:
        donors = match_reference(reference, donors, data.table)
    needed = needed_columns(data.table, donors, options)
    if ignored := ignored_columns(donors, needed, lambda rows: held_out.predictor):
        donors = blanked(donors, ignored)
        blanks = {str(donors.names[j]): donors.series(j).iloc[:1].copy() for j in ignored}
        layout = replace(layout, blanks=blanks)
        reference = None if reference is None else donors
        if reads_sample:
            own = [data.table.position(name, "source") for name in blanks]
            data = replace(data, table=blanked(data.table, own))
    if ignored or not reads_sample:
        held_out = with_other_rows(held_out, data)

    # Always compile, so that a resumed stream takes the same engine whatever the cache holds.
    sweeper = replace(sweeper_for(held_out, options, reference), n_rows=math.inf).ready(held_out)
    limits.check_exact_cost(sweeper.engine, options, n_rows, sweeper.grids)
    sets = sweeper.for_sets()
    splitter = None
    if options.shapley:
        few = held_out.take(np.arange(min(held_out.table.n_rows, _TRIED_ROWS)))
        found = split(sweeper.quiet().sweep(few), n_rows)
        splitter = found and replace(found.splitter, sweeper=sweeper)
    job = Job(layout, sweeper, held_out, sets and sets.ready(held_out), splitter)
    counts = Counter(job.outputs.get(SHAPLEY, job.outputs[""]))
    if repeated := [name for name, n in counts.items() if n > 1]:
        raise ValueError(
            f"The output would have two columns named {listing(repeated)}. Rename one with features={{new: [old]}}."
        )
    return job, data if reads_sample else None
