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
from cliqueml._api import explained
from cliqueml._machine import atomic
from cliqueml._messages import Unsupported, listing, show, suggestion
from cliqueml._method.reducers import FIT_MEASURES
from cliqueml._models.adapt import check_fitted
from cliqueml._models.columns import trained_names
from cliqueml._models.held_out import hold_out_all, with_other_rows
from cliqueml._result.explanation import Explanation
from cliqueml._run import diagnostics, limits
from cliqueml._run.options import Resources, check_resources, check_sweep
from cliqueml._run.plan import plan_fitted
from cliqueml._run.sweep import Engines, SweepResult, choose_engines
from cliqueml._stream import recipe
from cliqueml._stream.folder import SAMPLE, SUMMARY, Folder
from cliqueml._stream.source import Part, cut_parts, digest, first_row, read_rows, to_frame, within
from cliqueml._stream.task import Job, dataset_of, explain_part
from cliqueml._typing import Array, Features, GridLike, LossLike, Seed
from cliqueml._workers import Workers, choose_workers
from cliqueml._workers.progress import progress_bar
from cliqueml._workers.threads import Threads

SAMPLE_ROWS = 20_000


def explain_dataset(
    model: Any,
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    target: str | Sequence[str] | None = None,
    reference: Any = None,
    ids: str | Sequence[str] = (),
    task: str = "auto",
    classes: Any = None,
    loss: LossLike = "auto",
    grid: GridLike = "quantile",
    n_grid: int = 25,
    features: Features = None,
    engine: str = "auto",
    n_jobs: int | None = None,
    max_memory: int | str = "1GB",
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> Path:
    """Explain a trained model on Parquet data that need not fit in memory.

    An interrupted run goes on where it stopped when you call it again. A folder that holds the
    results of another model, source or settings is refused. The options from `task` on are
    those of `explain_fitted`.

    Parameters
    ----------
    model : fitted model
        Anything that `explain_fitted` takes. It receives pandas frames.
    source : str or path-like
        A Parquet file or folder. With `client`, every worker must see it, and `output`, at
        the same path.
    output : str or path-like
        The folder to write. ``pandas.read_parquet(output)`` gives ``row`` (the position in the
        source), the `ids`, and one column per feature. Once all parts are there, so are
        ``_summary.csv``, over all rows, and ``_sample.clique``, for `load`.
    target : column name(s), optional
    reference : array or frame, optional
        The rows that the grids come from. By default, the sample: 20,000 seeded rows from
        across the source.
    ids : column name(s), optional
        Columns to copy to the output. They are not features.

    Returns
    -------
    Path
        The output folder.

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
    options = check_sweep(loss, grid, n_grid, features, engine, max_memory)
    resources = check_resources(n_jobs, client, progress, random_state)
    check_fitted(model)
    root = Path(source).resolve()
    folder = Folder(Path(output).resolve())
    parts = cut_parts(root)
    folder.check_usable(root)
    n_rows = sum(part.n_rows for part in parts)
    columns, id_types = _columns(
        first_row(parts), model, target, [ids] if isinstance(ids, str) else list(ids)
    )
    readers = choose_workers(client, Threads(resources.n_threads))
    sampled, sample = _draw_sample(parts, n_rows, readers, resources)
    data = dataset_of(sample, columns, target)
    plan = plan_fitted(
        hold_out_all(model, data, task, classes), data, options, resources, reference
    )
    names = [str(one.feature.name) for one in plan.grids]
    if repeated := [name for name, n in Counter(["row", *id_types, *names]).items() if n > 1]:
        raise ValueError(
            f"The output would have two columns named {listing(repeated)}. Rename one with features={{new: [old]}}."
        )
    engines = choose_engines(plan, {})
    limits.check_exact_cost(engines.name, options, n_rows, plan.grids)
    files = list(dict.fromkeys(part.file for part in parts))
    digests = readers.map(digest, [(file,) for file in files])
    folder.claim(
        {
            "version of the format": 1,
            "source": [
                [file.relative_to(root).as_posix(), one]
                for file, one in zip(files, digests, strict=True)
            ],
            "number of parts": len(parts),
            "target": target,
            "choice of ids": list(id_types),
            "choice of features": [
                [name, one.feature.columns] for name, one in zip(names, plan.grids, strict=True)
            ],
            "setting": diagnostics.describe(plan, engines.fallback),
            "grid or reference": recipe.grid_digest(plan.replacement),
            **recipe.behaviour(plan),
            "set of trees": engines.per_fold[0].digest(),
        }
    )
    # Workers bring their own rows, so the sample stays here.
    one_row = with_other_rows(plan.held_out, dataset_of(sample.slice(0, 1), columns, target))
    quiet = replace(resources, client=None, progress=False)
    light = replace(plan, held_out=one_row, reference=one_row.table, resources=quiet)
    job = Job(light, engines, folder, columns, target, id_types)
    _run_missing(job, parts, sampled, plan.workers(), resources)
    contents = explained(data, plan, _add_up(folder, parts, names, engines))
    labels = pd.Index(sampled, name="row")
    truth = None if contents.target is None else contents.target.set_axis(labels)
    contents.settings["sampled_from"] = n_rows
    contents = replace(contents, data=contents.data.set_axis(labels), target=truth)
    Explanation(contents).save(folder.path / SAMPLE)
    return Path(output)


def _columns(
    table: pa.Table, model: Any, target: Any, ids: list[str]
) -> tuple[list[Any], dict[str, pa.DataType]]:
    """Give the columns that the run reads, and the types of the ID columns."""
    known = list(to_frame(table).columns)
    targets = [] if target is None else [target] if isinstance(target, str) else list(target)
    for argument, wanted, among in (("target", targets, known), ("ids", ids, table.column_names)):
        for name in wanted:
            if name not in among:
                raise ValueError(
                    f"{argument} names {show(name)}, which the source lacks. {suggestion(name, among)}"
                )
    needed = [*targets, *(trained_names(model) or [])]
    types = {name: table.schema.field(name).type for name in ids}
    plain = {
        name: kind.value_type if pa.types.is_dictionary(kind) else kind
        for name, kind in types.items()
    }
    return [name for name in known if name not in ids or name in needed], plain


def _draw_sample(
    parts: list[Part], n_rows: int, workers: Workers, resources: Resources
) -> tuple[Array, pa.Table]:
    rng = np.random.default_rng(resources.seeds("sample", 1)[0])
    sampled = np.sort(rng.choice(n_rows, min(n_rows, SAMPLE_ROWS), replace=False))
    tasks = [
        (part, rows) for part in parts if len(rows := within(sampled, part.first, part.n_rows))
    ]
    tables = []
    with progress_bar(resources.progress, "Sampling", len(tasks), "part") as advance:
        for table in workers.map(read_rows, tasks):
            tables.append(table.combine_chunks())
            advance(1)
    try:
        return sampled, pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The source's files disagree on a column's type ({error}).") from error


def _run_missing(
    job: Job, parts: list[Part], sampled: Array, workers: Workers, resources: Resources
) -> None:
    missing = [part for part in parts if not job.folder.is_finished(part)]
    if missing:
        (job.folder.path / SUMMARY).unlink(missing_ok=True)
    shared = workers.share(job)
    tasks = ((shared, part, within(sampled, part.first, part.n_rows)) for part in missing)
    with progress_bar(
        resources.progress, "Explaining", sum(p.n_rows for p in missing), "row"
    ) as advance:
        for n_rows in workers.map(explain_part, tasks):
            advance(n_rows)


def _add_up(folder: Folder, parts: list[Part], names: list[str], engines: Engines) -> SweepResult:
    """Write the summary of all rows, and collect the sampled ones."""
    try:
        totals = [folder.read_totals(part) for part in parts]
    except FileNotFoundError:
        raise ValueError(
            f"The workers' parts are not in {folder.path}. Use a folder that all machines share."
        ) from None
    moments, values, fit = (
        np.concatenate([one[key] for one in totals]) for key in ("moments", "values", "fit")
    )
    with atomic(folder.path / SUMMARY) as draft:
        summarise_blocks(moments, pd.Index(names, name="feature")).to_csv(draft, compression=None)
    answers = {"values": values, **dict(zip(FIT_MEASURES, fit.T.copy(), strict=True))}
    result = SweepResult(
        answers, np.zeros(len(fit), np.int64), None, engines.name, engines.fallback
    )
    for one in totals:
        for engine, reason in one.get("fallbacks", []):
            return replace(result, engine=str(engine), fallback=Unsupported(reason))
    return result
