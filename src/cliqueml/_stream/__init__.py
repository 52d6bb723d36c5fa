"""Stream Parquet data of any size through a fitted model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cliqueml._messages import show
from cliqueml._method.options import parse_options
from cliqueml._models.calling.adapt import check_fitted, ready_to_predict
from cliqueml._models.held_out import check_offset_is_given
from cliqueml._run import limits
from cliqueml._stream.folder import Folder
from cliqueml._stream.steps import Stream
from cliqueml._stream.storage import is_url, locate
from cliqueml._typing import ClassWeight, FeatureGroups, Features, GridLike, LossLike, Seed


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
        raise ValueError("grid='conditional' needs reference in a stream: the rows to learn from.")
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
    results = Folder(locate(folder))
    ids = [ids] if isinstance(ids, str) else list(ids)
    stream = Stream(model, root, results, target, reference, ids, offset, options)
    held_out, data = stream.hold_out(options)
    check_offset_is_given(model, data)
    held_out, data = stream.without_ignored(held_out, data, options)
    plan = stream.plan(held_out, data, options)
    plan = plan.ready(held_out)
    limits.check_exact_cost(plan.engine, options, stream.n_rows, plan.grids)
    stream.claim(plan, held_out, data)
    stream.explain_missing(plan, held_out)
    stream.finish(plan, held_out, data)
    return os.fspath(folder) if is_url(folder) else Path(folder)
