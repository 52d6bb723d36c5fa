"""Stream Parquet data of any size through a fitted model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._api.assembly import explained
from cliqueml._api.explanation import Explanation
from cliqueml._messages import show
from cliqueml._models.calling.adapt import check_fitted, ready_to_predict
from cliqueml._note import option
from cliqueml._present.csv import write_csv
from cliqueml._question.options import parse_options
from cliqueml._result.result import Result
from cliqueml._stats.means import summarise_blocks, weigh_rows
from cliqueml._stream.folder import SAMPLE, SUMMARY, check_usable, claim
from cliqueml._stream.job import Job, plan_job
from cliqueml._stream.layout import layout_of
from cliqueml._stream.manifest import manifest_of
from cliqueml._stream.parts import sum_totals, write_missing
from cliqueml._stream.reader import first_row, join
from cliqueml._stream.sample import choose_sample, expected_by, read_sample
from cliqueml._stream.source import cut_parts
from cliqueml._stream.storage import Location, is_url, locate
from cliqueml._typing import Array, ClassWeight, FeatureGroups, Features, GridLike, LossLike, Seed


def explain_dataset(
    model: Any,
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    output: Any = None,
    target: str | Sequence[str] | None = None,
    reference: Any = None,
    ids: str | Sequence[str] = (),
    offset: str | None = None,
    task: str = "auto",
    classes: Any = None,
    loss: LossLike = "auto",
    grid: GridLike = "weighted",
    n_grid: int = 25,
    features: Features = None,
    feature_groups: FeatureGroups = None,
    shapley: bool | str = False,
    scale: str = "response",
    class_weight: ClassWeight = "auto",
    engine: str = "auto",
    n_jobs: int | None = None,
    max_memory: int | str = "1GB",
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> Any:
    """Explain a trained model on Parquet data that need not fit in memory.

    An interrupted run goes on where it stopped when you call it again. A folder that holds the
    results of another model, source or options is refused. The options from `task` on are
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
        effects in the same form, and ``_together`` both of them for any sets of tied columns.
        With `shapley`, ``_shapley`` holds those values, and then a column ``base_value``.
        Once all parts are there, so are ``_summary.csv``, over all rows, and ``_sample.clique``, for `load`.
    output : optional
        The class or output that the effects follow, as in `explain`.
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
    if reference is None and isinstance(grid, str) and grid == "conditional":
        raise ValueError(
            f"{option('grid', 'conditional')} needs reference in a stream: the rows to learn from."
        )
    if not isinstance(offset, str | None):
        raise TypeError(f"offset must name a column of the source; got {show(offset)}.")
    options = parse_options(locals())
    model = ready_to_predict(model)
    check_fitted(model)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"source must be a path or a URL; got {type(source).__name__}. Write the rows to "
            "Parquet, as sink_parquet does for a lazy polars frame, or use explain_fitted."
        )
    root = locate(source)
    results = locate(folder)
    ids = [ids] if isinstance(ids, str) else list(ids)

    # Plan the run, and claim the folder for it.
    parts = cut_parts(root, expected_by(model, target, reference, ids))
    earlier = check_usable(results, root)
    n_rows = sum(part.n_rows for part in parts)
    sampled = choose_sample(n_rows, options)
    head = first_row(parts)
    job, sample = plan_job(
        model,
        layout_of(head, model, target, ids, offset, reference),
        head,
        partial(read_sample, parts, sampled, options),
        n_rows=n_rows,
        reference=reference,
        options=options,
    )
    claim(results, manifest_of(job, parts, is_one_pass=sample is None), earlier)

    # Explain all rows. If planning did not read the sample, the parts keep its rows on the way.
    write_missing(job, head, results, parts, sampled if sample is None else sampled[:0])
    moments, kept = sum_totals(results, parts, options.n_threads)
    sample = sample or job.layout.dataset(join(kept))

    # Explain the sample as any other table, but balance the classes over the whole source.
    sweeper, held_out = job.on_sample(sample, sampled)
    sizes = [block[0, 0] for block in moments.values()]
    counts = np.bincount(list(moments), sizes, held_out.predictor.n_outputs)
    result = explained(sweeper, held_out, class_counts=counts, split=job.split_sample)
    result = replace(result, run=replace(result.run, sampled_from=n_rows))
    _write_summary(results, job, moments, result.run.class_weight)
    _write_sample(results, job, result, sampled)
    return os.fspath(folder) if is_url(folder) else Path(folder)


def _write_summary(
    folder: Location, job: Job, moments: dict[int, Array], class_weights: dict[Any, float] | None
) -> None:
    """Summarise all rows, from the moments of each class."""
    classes = np.array(list(moments))
    weights = weigh_rows(class_weights, classes, None) if class_weights else np.ones(len(classes))
    blocks = np.array(list(moments.values()))
    stop = blocks.shape[-1]
    for subfolder in reversed(job.sweepers):  # The last summary marks the run as finished.
        names = pd.Index(job.features(subfolder), name="feature")
        summary = summarise_blocks(blocks[..., stop - len(names) : stop], weights, names)
        with (folder / f"{subfolder}{SUMMARY}").writing() as draft, draft.open("wb") as file:
            write_csv(summary, file)
        stop -= len(names)


def _write_sample(folder: Location, job: Job, result: Result, positions: Array) -> None:
    """Save the sample, labelled by its positions in the source and without the blanked columns."""
    index = pd.Index(positions, name="row")
    shown = {name for columns in result.columns.values() for name in columns}
    data = result.data.drop(columns=list(job.layout.blanks.keys() - shown)).set_axis(index)
    target = None if result.target is None else result.target.set_axis(index)
    with (folder / SAMPLE).writing() as draft:
        Explanation(replace(result, data=data, target=target)).save(draft)
