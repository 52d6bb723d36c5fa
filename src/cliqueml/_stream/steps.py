"""The steps of a streamed run, in the order in which `explain_dataset` takes them."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.means import summarise_blocks, weigh_rows
from cliqueml._data.dataset import Dataset
from cliqueml._data.inputs import match_reference
from cliqueml._engines.prepared import Prepared
from cliqueml._explained import explained
from cliqueml._messages import Unsupported, listing
from cliqueml._method.reducers import FIT_MEASURES
from cliqueml._method.tasks import stated_task
from cliqueml._models.calling.columns import match_columns
from cliqueml._models.calling.survival import is_survival
from cliqueml._models.held_out import HeldOut, hold_out_all, with_other_rows
from cliqueml._models.ignored import blanked, ignored_columns
from cliqueml._note import Note
from cliqueml._result.csv import csv_bytes
from cliqueml._result.explanation import Explanation
from cliqueml._run.class_weights import given_weights, is_explicit
from cliqueml._run.options import Resources, SweepOptions
from cliqueml._run.plan import Plan, needed_columns, plan_fitted
from cliqueml._run.reference import Reference
from cliqueml._run.sweep import SweepResult
from cliqueml._stream import recipe
from cliqueml._stream.folder import SAMPLE, SUMMARY, VERSION, Folder
from cliqueml._stream.parts import class_moments, finished_in, read_totals, totals_name, unpack
from cliqueml._stream.reader import first_row, join, within_run
from cliqueml._stream.sample import Sample, expected_by, needs_labels, target_names
from cliqueml._stream.source import Part, cut_parts, runs_of
from cliqueml._stream.storage import Location
from cliqueml._stream.task import SAMPLED_ANSWERS, Job, explain_run, feature_names, layout_of
from cliqueml._typing import Array
from cliqueml._workers import choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

_NO_EFFECTS = Note(
    "no_effects",
    "This folder was begun by cliqueml 1.0.0, so it has no effects.",
    "Stream to a new folder to get them.",
)


class Stream:
    """A source that is cut into parts, and the folder for their results, which has a `version`."""

    def __init__(
        self,
        model: Any,
        source: Location,
        folder: Folder,
        target: Any,
        reference: Any,
        ids: list[str],
        offset: str | None,
        resources: Resources,
    ) -> None:
        self.model = model
        self.folder = folder
        self.reference = reference
        self.resources = resources
        self.parts = cut_parts(source, expected_by(model, target, reference, ids))
        folder.check_usable(source)
        earlier = folder.earlier_recipe() or {}
        self.version = earlier[VERSION] if earlier.get(VERSION) in (1, 2) else recipe.NEWEST_VERSION
        self.n_rows = sum(part.n_rows for part in self.parts)
        head = first_row(self.parts)
        self.layout = layout_of(head, model, target, ids, offset)
        self.readers = choose_workers(resources.client, Threads(resources.n_threads))
        self.sample = Sample(self.parts, self.readers, resources)
        self.one_row = self.layout.dataset(head)

    def hold_out(self, task: str, classes: Any, loss: Any) -> tuple[HeldOut, Dataset]:
        """Try the model on the sample or, to save that pass, on the reference and `one_row`."""
        model = self.model
        # Survival takes its times and censoring weights from the sample.
        if (
            self.reference is None
            or self.version == 1
            or is_survival(model, self.one_row, stated_task(task), loss)
        ):
            data = self.layout.dataset(self.sample.read())
            return hold_out_all(model, data, task, classes, loss), data
        head = self.one_row
        y = head.y
        if y is not None and needs_labels(model, task, classes):
            y = self.sample.read_target(target_names(self.layout.target))
        # The first rows of a source may all be alike, and the reference's are not.
        rows = match_reference(self.reference, match_columns(model, head.table), head.table)
        held_out = hold_out_all(model, replace(head, table=rows, y=y), task, classes, loss)
        return with_other_rows(held_out, head), head

    def without_ignored(
        self, held_out: HeldOut, data: Dataset, options: SweepOptions
    ) -> tuple[HeldOut, Dataset]:
        """Blank the columns that the model ignores, in the reference and in all that will be stored."""
        table = held_out.table
        if self.reference is not None:
            table = match_reference(self.reference, table, data.table)
        needed = needed_columns(data.table, table, options)
        ignored = ignored_columns(table, needed, lambda rows: held_out.predictor)
        if not ignored:
            return held_out, data
        table = blanked(table, ignored)
        blanks = {str(table.names[j]): table.series(j).iloc[:1].copy() for j in ignored}
        self.layout = replace(self.layout, blanks=blanks)
        self.reference = None if self.reference is None else table
        if data is self.one_row:
            return held_out, data
        own = blanked(data.table, [data.table.position(name, "source") for name in blanks])
        data = replace(data, table=own)
        return with_other_rows(held_out, data), data

    def plan(self, held_out: HeldOut, data: Dataset, options: SweepOptions) -> Plan:
        plan = plan_fitted(held_out, data, options, self.resources, self.reference)
        if self.version == 1:  # Its finished parts have no effects.
            if options.output is not None or self.layout.offset is not None:
                raise self.folder.refusal("output or offset")
            plan = replace(plan, answers=("values",))
        counts = Counter(["row", *self.layout.ids, *feature_names(plan)])
        if repeated := [name for name, n in counts.items() if n > 1]:
            raise ValueError(
                f"The output would have two columns named {listing(repeated)}. Rename one with features={{new: [old]}}."
            )
        # Always compile, so that a resumed stream takes the same engine whatever the cache holds.
        return replace(plan, n_rows=math.inf)

    def claim(self, plan: Plan, held_out: HeldOut, prepared: Prepared, data: Dataset) -> None:
        """Record what the results depend on, or refuse a folder that holds other results."""
        self.folder.claim(
            {
                VERSION: self.version,
                "source": recipe.source_identity(self.parts, self.readers, self.version),
                "number of parts": len(self.parts),
                "target": self.layout.target,
                "choice of ids": list(self.layout.ids),
                "output": None if self.version == 1 else plan.followed.column,
                "second output": plan.followed.against,
                "scale": plan.followed.link,
                "offset": self.layout.offset,
                **recipe.method(plan, held_out, prepared, on_reference=data is self.one_row),
            }
        )

    def explain_missing(self, plan: Plan, held_out: HeldOut, prepared: Prepared) -> None:
        # Workers bring their own rows, so the sample stays here.
        few = with_other_rows(held_out, self.one_row)
        quiet = replace(self.resources, client=None, progress=False)
        light = replace(plan, reference=Reference(few.table), resources=quiet)
        parts = self._missing()
        workers = plan.workers(held_out.predictor)
        if not parts:
            return
        (self.folder.location / SUMMARY).delete()
        job = workers.share(Job(light, few, prepared, self.folder, self.layout, self.version > 2))
        tasks = ((job, run, within_run(self.sample.rows, run)) for run in runs_of(parts, workers.n))
        total = sum(part.n_rows for part in parts)
        with progress_bar(self.resources.progress, "Explaining", total, "row") as advance:
            for n_rows in workers.map(explain_run, tasks):
                advance(n_rows)

    def _missing(self) -> list[Part]:
        present = set(self.folder.location.names(recursive=True))
        runs = runs_of([part for part in self.parts if totals_name(part) in present])
        checked = self.readers.map(finished_in, ((self.folder, run, self.version) for run in runs))
        finished = {number for numbers in checked for number in numbers}
        return [part for part in self.parts if part.number not in finished]

    def finish(self, plan: Plan, held_out: HeldOut, prepared: Prepared, data: Dataset) -> None:
        """Write the summary of all rows and the explanation of the sample, from the parts' totals."""
        names = pd.Index(feature_names(plan), name="feature")
        totals = self._read_totals()
        if data is self.one_row:  # The sample was not read before.
            data = self.layout.dataset(
                join([self.layout.to_store(unpack(one.pop("rows"))) for one in totals])
            )
            held_out = with_other_rows(held_out, data)
            plan = plan_fitted(held_out, data, plan.options, self.resources, self.reference)
        by_class = None
        of_classes = None
        if is_explicit(plan.options.class_weight):
            codes, blocks = of_classes = self._blocks_by_class(held_out, len(names))
            counts = np.bincount(codes, blocks[:, 0, 0], held_out.predictor.n_outputs)
            by_class = given_weights(plan.options.class_weight, held_out.target, None, counts)
        result = _sampled_result(totals, held_out, prepared)
        contents = explained(data, plan, result, np.ones(len(result.fold)), by_class)
        contents.settings["sampled_from"] = self.n_rows
        if self.version == 1:
            contents = replace(contents, notes=(*contents.notes, _NO_EFFECTS))
        index = pd.Index(self.sample.rows, name="row")
        truth = None if contents.target is None else contents.target.set_axis(index)
        shown = {name for columns in contents.columns.values() for name in columns}
        rows = contents.data.drop(columns=list(self.layout.blanks.keys() - shown)).set_axis(index)
        contents = replace(contents, data=rows, target=truth)
        blocks = _joined(totals, "moments")
        weights = np.ones(len(blocks))
        if by_class := contents.settings.get("class_weight"):
            codes, blocks = of_classes or self._blocks_by_class(held_out, len(names))
            weights = weigh_rows(by_class, codes, None)
        summary = summarise_blocks(blocks, weights, names)
        (self.folder.location / SUMMARY).write_bytes(csv_bytes(summary))
        with (self.folder.location / SAMPLE).writing() as draft:
            Explanation(contents).save(draft)

    def _blocks_by_class(self, held_out: HeldOut, n_features: int) -> tuple[Array, Array]:
        """Cut the values into blocks of one class. Give each block's class and moments."""
        (target,) = target_names(self.layout.target)
        classes = held_out.predictor.classes
        tasks = ((self.folder, run, target, classes, n_features) for run in runs_of(self.parts))
        found = [one for run in self.readers.map(class_moments, tasks) for one in run]
        return np.array([k for k, _ in found]), np.array([block for _, block in found])

    def _read_totals(self) -> list[dict[str, Array]]:
        unused = ("checksums", "source_ranges")
        tasks = ((self.folder, part, unused) for part in self.parts)
        try:
            return list(Threads(self.resources.n_threads).map(read_totals, tasks))
        except FileNotFoundError:
            raise ValueError(
                f"The workers' parts are not in {self.folder.location}. Use a folder that all "
                "machines share, or an object store."
            ) from None


def _joined(totals: list[dict[str, Array]], name: str) -> Array:
    return np.concatenate([one[name] for one in totals])


def _sampled_result(
    totals: list[dict[str, Array]], held_out: HeldOut, prepared: Prepared
) -> SweepResult:
    names = {"values", *SAMPLED_ANSWERS} & set(totals[0])
    answers = {name: _joined(totals, name) for name in names}
    if "changes" in names:
        answers["curves"] = _joined(totals, "curves").sum(axis=0)
    answers.update(zip(FIT_MEASURES, _joined(totals, "fit").T.copy(), strict=True))
    fold = np.zeros(len(answers["values"]), np.int64)
    result = SweepResult(
        held_out, [prepared], answers, fold, None, prepared.engine_name, prepared.fallback
    )
    for one in totals:
        for engine, reason in one.get("fallbacks", []):
            return replace(result, engine=str(engine), fallback=Unsupported(reason))
    return result
