"""Predict every row at every grid value of one feature."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.features import resolve_features
from cliqueml._engines.base import Block, Question
from cliqueml._engines.predict import PredictEngine
from cliqueml._messages import show
from cliqueml._method.grids import build_grids
from cliqueml._method.losses import resolve_loss
from cliqueml._run import limits
from cliqueml._run.members import Panel
from cliqueml._run.options import check_sweep
from cliqueml._run.problem import Problem
from cliqueml._run.sweep import running
from cliqueml._typing import Array


def trace_feature(
    panel: Panel, problem: Problem, feature: Any, grid: Any, n_grid: Any
) -> tuple[pd.Index, Array]:
    """Give the grid values, named by the feature, and the outputs ``(outputs, rows, values)``."""
    table, first = panel.table, panel.members[0].predictor
    options = check_sweep("auto", grid, n_grid, None, "predict", "1GB")
    if isinstance(grid, str) and grid == "permutation":
        raise ValueError("Curves need one grid for all rows. Use grid='quantile' or 'uniform'.")
    if not pd.api.types.is_hashable(feature):
        raise TypeError(f"feature must name one column; got {show(feature)}.")
    features = resolve_features(
        [feature], table, (problem.table if problem.table.named else table).names
    )
    if pd.api.types.is_list_like(grid) and not isinstance(grid, Mapping):
        grid = {features[0].name: grid}
    grids = build_grids(table, features, grid, options.n_grid)
    n_values, loss = (
        len(grids[0].weights),
        resolve_loss("auto", first.task, first.has_probabilities),
    )
    limits.check_curve_size(table.n_rows, n_values, first.n_outputs)
    total, count = np.zeros((table.n_rows, n_values, first.n_outputs)), np.zeros(table.n_rows)
    with running(panel.members):
        for member in panel.members:
            engine = PredictEngine(
                Question(member.predictor, grids, loss, options.task_bytes, member.where), table
            )
            step = max(1, engine.batch_rows // n_values)
            for start in range(0, len(member.rows), step):
                rows = member.rows[start : start + step]
                total[rows] += engine.outputs(Block(table.take(rows), rows, None, None), grids[0])
                count[rows] += 1
    total /= np.where(count > 0, count, np.nan)[:, None, None]
    slots = np.arange(n_values)
    shown = type(table)(table.batch(0 * slots, grids[0].swaps(slots)), table.names)
    values = pd.Index(shown.series(features[0].columns[0]), name=features[0].name)
    return values, total.transpose(2, 0, 1)
