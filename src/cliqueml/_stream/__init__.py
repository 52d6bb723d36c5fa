"""Stream Parquet data of any size through a fitted model."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cliqueml._analysis.means import summarise_blocks
from cliqueml._data.dataset import gather
from cliqueml._engines.prepared import Prepared
from cliqueml._explained import explained
from cliqueml._messages import Unsupported, listing, show, suggestion
from cliqueml._method.reducers import FIT_MEASURES
from cliqueml._method.tasks import stated_task
from cliqueml._models.calling.adapt import check_fitted
from cliqueml._models.calling.columns import trained_names
from cliqueml._models.calling.survival import is_survival
from cliqueml._models.held_out import HeldOut, hold_out_all, with_other_rows
from cliqueml._note import Note
from cliqueml._result.csv import csv_bytes
from cliqueml._result.explanation import Explanation
from cliqueml._run import limits
from cliqueml._run.options import Resources, check_resources, check_sweep
from cliqueml._run.plan import plan_fitted
from cliqueml._run.reference import Reference
from cliqueml._run.sweep import SweepResult, prepare
from cliqueml._stream import recipe
from cliqueml._stream.folder import SAMPLE, SUMMARY, VERSION, Folder
from cliqueml._stream.parts import finished_in, read_totals, totals_name, unpack
from cliqueml._stream.reader import first_row, join, to_frame, within_run
from cliqueml._stream.sample import (
    expected_by,
    hold_out_on_reference,
    needs_labels,
    read_sample,
    target_names,
)
from cliqueml._stream.source import Part, cut_parts, runs_of
from cliqueml._stream.storage import is_url, locate
from cliqueml._stream.task import Job, dataset_of, explain_run
from cliqueml._typing import Array, FeatureGroups, Features, GridLike, LossLike, Seed
from cliqueml._workers import Workers, choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

SAMPLE_ROWS = 20_000
_NO_EFFECTS = Note(
    "no_effects",
    "This folder was begun by cliqueml 1.0.0, so it has no effects.",
    "Stream to a new folder to get them.",
)


def explain_dataset(
    model: Any,
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str] | None = None,
    *,
    output: Any = None,
    target: str | Sequence[str] | None = None,
    reference: Any = None,
    ids: str | Sequence[str] = (),
    offset: str | None = None,
    task: str = "auto",
    classes: Any = None,
    loss: LossLike = "auto",
    grid: GridLike = "quantile",
    n_grid: int = 25,
    features: Features = None,
    feature_groups: FeatureGroups = None,
    engine: str = "auto",
    n_jobs: int | None = None,
    max_memory: int | str = "1GB",
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> Any:
    """Explain a trained model on Parquet data that need not fit in memory.

    An interrupted run goes on where it stopped when you call it again. A folder that holds the
    results of another model, source or settings is refused. The options from `task` on are
    those of `explain_fitted`.

    Parameters
    ----------
    model : fitted model
        Anything that `explain_fitted` takes. It receives pandas frames.
    source : str or path-like
        A Parquet file or folder, or its URL in an object store, such as ``s3://bucket/rows``.
        With `client`, every worker must reach it, and `folder`, under the same name.
    folder : str or path-like
        The folder or URL to write. ``pandas.read_parquet(folder)`` gives ``row`` (the position in
        the source), the `ids`, and one column per feature. Its sub-folder ``_effects`` holds the
        effects in the same form. Once all parts are there, so are ``_summary.csv``, over all rows,
        and ``_sample.clique``, for `load`.
    output : optional
        With `folder`, the class or output that the effects follow, as in `explain`. Without it,
        this is the folder.
    target : column name(s), optional
    reference : array or frame, optional
        The rows that the grids come from. By default, the sample: 20,000 seeded rows from
        across the source, which take one more pass over it.
    ids : column name(s), optional
        Columns to copy to the output. They are not features.
    offset : column name, optional
        Added on the model's link scale, as in `explain`.

    Returns
    -------
    Path or str
        The output folder, or its URL as given.

    Examples
    --------
    >>> import cliqueml as cq
    >>> import pandas as pd
    >>> model = cq.cross_fit("forest", *cq.datasets.interaction(), refit=True).final_model
    >>> X, y = cq.datasets.interaction(1000, random_state=1)
    >>> X.assign(y=y).to_parquet("rows.parquet")
    >>> folder = cq.explain_dataset(model, "rows.parquet", "importance", target="y")
    >>> list(pd.read_parquet(folder))
    ['row', 'v1', 'v2', 'v3', 'v4']
    """
    if folder is None:
        if not isinstance(output, str | os.PathLike):
            raise TypeError("explain_dataset needs a folder to write to, as its third argument.")
        folder = output
        output = None
    if reference is None and isinstance(grid, str) and grid == "conditional":
        raise ValueError("grid='conditional' needs reference in a stream: the rows to learn from.")
    if not isinstance(offset, str | None):
        raise TypeError(f"offset must name a column of the source; got {show(offset)}.")
    options = check_sweep(loss, grid, n_grid, features, engine, max_memory, output, feature_groups)
    resources = check_resources(n_jobs, client, progress, random_state)
    check_fitted(model)
    root = locate(source)
    results = Folder(locate(folder))
    ids = [ids] if isinstance(ids, str) else list(ids)
    parts = cut_parts(root, expected_by(model, target, reference, ids))
    results.check_usable(root)
    version = 1 if (results.earlier_recipe() or {}).get(VERSION) == 1 else recipe.NEWEST_VERSION
    n_rows = sum(part.n_rows for part in parts)
    head = first_row(parts)
    columns, id_types = _columns(head, model, target, ids, offset)
    readers = choose_workers(client, Threads(resources.n_threads))
    rng = np.random.default_rng(resources.seeds("sample", 1)[0])
    sampled = np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))
    one_row = dataset_of(head, columns, target, offset)
    # Survival takes its times and censoring weights from the sample.
    if reference is None or version == 1 or is_survival(model, one_row, stated_task(task), loss):
        sample = read_sample(parts, sampled, readers, resources)
        data = dataset_of(sample, columns, target, offset)
        held_out = hold_out_all(model, data, task, classes, loss)
    else:
        sample = None
        data = one_row
        y = data.y
        if target is not None and needs_labels(model, task, classes):
            labels = read_sample(parts, sampled, readers, resources, target_names(target))
            y = _targets_of(labels, target)
        held_out = hold_out_on_reference(model, data, reference, y, task, classes, loss)
    plan = plan_fitted(held_out, data, options, resources, reference)
    if version == 1:  # Its finished parts have no effects.
        if output is not None or offset is not None:
            raise results.refusal("output or offset")
        plan = replace(plan, answers=("values",))
    names = [str(one.feature.name) for one in plan.grids]
    if repeated := [name for name, n in Counter(["row", *id_types, *names]).items() if n > 1]:
        raise ValueError(
            f"The output would have two columns named {listing(repeated)}. Rename one with features={{new: [old]}}."
        )
    plan = replace(plan, n_rows=n_rows)
    (prepared,) = prepare(plan, held_out)
    limits.check_exact_cost(prepared.engine_name, options, n_rows, plan.grids)
    results.claim(
        {
            VERSION: version,
            "source": recipe.source_identity(parts, readers, version),
            "number of parts": len(parts),
            "target": target,
            "choice of ids": list(id_types),
            "output": None if version == 1 else plan.followed.column,
            "offset": offset,
            **recipe.method(plan, held_out, prepared, on_reference=sample is None),
        }
    )
    # Workers bring their own rows, so the sample stays here.
    few = with_other_rows(held_out, one_row)
    quiet = replace(resources, client=None, progress=False)
    light = replace(plan, reference=Reference(few.table), resources=quiet)
    job = Job(light, few, prepared, results, columns, target, id_types, offset)
    missing = _missing(results, parts, readers, version)
    _run(job, missing, sampled, plan.workers(held_out.predictor), resources)
    totals = _read_all_totals(results, parts, resources)
    if sample is None:
        data = dataset_of(
            join([unpack(one.pop("rows")) for one in totals]), columns, target, offset
        )
        held_out = with_other_rows(held_out, data)
        plan = plan_fitted(held_out, data, options, resources, reference)
    contents = explained(data, plan, _sampled_result(totals, held_out, prepared))
    index = pd.Index(sampled, name="row")
    truth = None if contents.target is None else contents.target.set_axis(index)
    contents.settings["sampled_from"] = n_rows
    if version == 1:
        contents = replace(contents, notes=(*contents.notes, _NO_EFFECTS))
    contents = replace(contents, data=contents.data.set_axis(index), target=truth)
    moments = np.concatenate([one["moments"] for one in totals])
    summary = summarise_blocks(moments, pd.Index(names, name="feature"))
    (results.location / SUMMARY).write_bytes(csv_bytes(summary))
    with (results.location / SAMPLE).writing() as draft:
        Explanation(contents).save(draft)
    return os.fspath(folder) if is_url(folder) else Path(folder)


def _targets_of(table: pa.Table, target: Any) -> pd.Series | pd.DataFrame | None:
    """Read the target alone, beside a stand-in for the features."""
    frame = to_frame(table)[target_names(target)]
    return gather(np.zeros((len(frame), 1)), frame[target] if isinstance(target, str) else frame).y


def _columns(
    table: pa.Table, model: Any, target: Any, ids: list[str], offset: str | None
) -> tuple[list[Any], dict[str, pa.DataType]]:
    """Give the columns that the run reads, and the types of the ID columns."""
    known = list(to_frame(table).columns)
    targets = target_names(target)
    offsets = target_names(offset)
    named = [
        ("target", targets, known),
        ("offset", offsets, known),
        ("ids", ids, table.column_names),
    ]
    for argument, wanted, among in named:
        for name in wanted:
            if name not in among:
                raise ValueError(
                    f"{argument} names {show(name)}, which the source lacks. {suggestion(name, among)}"
                )
    needed = [*targets, *offsets, *(trained_names(model) or [])]
    types = {name: table.schema.field(name).type for name in ids}
    plain = {
        name: kind.value_type if pa.types.is_dictionary(kind) else kind
        for name, kind in types.items()
    }
    return [name for name in known if name not in ids or name in needed], plain


def _missing(folder: Folder, parts: list[Part], workers: Workers, version: int) -> list[Part]:
    present = set(folder.location.names(recursive=True))
    runs = runs_of([part for part in parts if totals_name(part) in present])
    checked = workers.map(finished_in, ((folder, run, version) for run in runs))
    finished = {number for numbers in checked for number in numbers}
    return [part for part in parts if part.number not in finished]


def _run(
    job: Job, parts: list[Part], sampled: Array, workers: Workers, resources: Resources
) -> None:
    if not parts:
        return
    (job.folder.location / SUMMARY).delete()
    shared = workers.share(job)
    tasks = ((shared, run, within_run(sampled, run)) for run in runs_of(parts, workers.n))
    total = sum(part.n_rows for part in parts)
    with progress_bar(resources.progress, "Explaining", total, "row") as advance:
        for n_rows in workers.map(explain_run, tasks):
            advance(n_rows)


def _read_all_totals(
    folder: Folder, parts: list[Part], resources: Resources
) -> list[dict[str, Array]]:
    threads = Threads(resources.n_threads)
    unused = ("checksums", "source_ranges")
    try:
        return list(threads.map(read_totals, ((folder, part, unused) for part in parts)))
    except FileNotFoundError:
        raise ValueError(
            f"The workers' parts are not in {folder.location}. Use a folder that all machines "
            "share, or an object store."
        ) from None


def _sampled_result(
    totals: list[dict[str, Array]], held_out: HeldOut, prepared: Prepared
) -> SweepResult:
    values, fit = (np.concatenate([one[key] for one in totals]) for key in ("values", "fit"))
    answers = {"values": values, **dict(zip(FIT_MEASURES, fit.T.copy(), strict=True))}
    for name in {"effects", "prediction"} & set(totals[0]):
        answers[name] = np.concatenate([one[name] for one in totals])
    fold = np.zeros(len(fit), np.int64)
    result = SweepResult(
        held_out, [prepared], answers, fold, None, prepared.engine_name, prepared.fallback
    )
    for one in totals:
        for engine, reason in one.get("fallbacks", []):
            return replace(result, engine=str(engine), fallback=Unsupported(reason))
    return result
