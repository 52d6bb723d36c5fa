"""Fit the conditional distribution of every feature, on one sample of the reference rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cliqueml._data.table import Table
from cliqueml._grids.conditional.distributions import Levels, Neighbours, Numbers
from cliqueml._grids.conditional.inputs import RAW, SCORES, Encoder, finite_floats
from cliqueml._grids.conditional.regression import Problem
from cliqueml._grids.conditional.terms import Screen
from cliqueml._grids.grids import Grid
from cliqueml._grids.representatives import distinct_rows
from cliqueml._note import option
from cliqueml._typing import Array

Distribution: TypeAlias = Levels | Numbers | Neighbours
Mapper: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]
_FEWEST_ROWS = 20
_MOST_COLUMNS = 2000
_MOST_ROWS = 20_000
_MOST_CELLS = 5_000_000
#: Up to this many distinct values, a number is treated as levels; and a level or group is at all.
_FEW_NUMBERS = 8
_FEW_LEVELS = 30


@dataclass(frozen=True)
class Fitted:
    """The `distributions` were fitted on these `rows` of the reference, in this order."""

    encoder: Encoder
    rows: Array
    distributions: list[Distribution]


def check_learnable(reference: Table) -> None:
    n_columns = len(reference.names)
    if reference.n_rows < _FEWEST_ROWS or n_columns > _MOST_COLUMNS:
        raise ValueError(
            f"{option('grid', 'conditional')} learns from at least {_FEWEST_ROWS} rows and at most "
            f"{_MOST_COLUMNS:,} columns; got {reference.n_rows:,} × {n_columns:,}. Pass more rows "
            "as reference, or use another grid."
        )


def fit_distributions(
    reference: Table, grids: Sequence[Grid], n_grid: int, seed: int, run: Mapper
) -> Fitted:
    most = min(_MOST_ROWS, _MOST_CELLS // len(reference.names))
    rows = np.random.default_rng(seed).permutation(reference.n_rows)[:most]
    sample = reference.take(rows)
    ((encoder, inputs, screens),) = run(_prepare, [(sample,)])
    tasks = []
    for grid in grids:
        slots = distinct_rows([reference.column(j) for j in grid.feature.columns])[1][rows]
        allowed = ~np.isin(encoder.owner, grid.feature.columns)
        tasks.append((Problem(inputs, screens, np.arange(len(rows)), allowed), grid, slots, n_grid))
    return Fitted(encoder, rows, list(run(_fit, tasks)))


def _prepare(sample: Table) -> tuple[Encoder, Array, list[Screen]]:
    encoder = Encoder(sample)
    inputs = encoder(sample).transpose(0, 2, 1).copy().transpose(0, 2, 1)  # Column by column.
    return encoder, inputs, [Screen(inputs, scale, encoder.zero(scale)) for scale in (RAW, SCORES)]


def _fit(problem: Problem, grid: Grid, slots: Array, n_grid: int) -> Distribution:
    keys, *others = grid.keys
    is_number = not others and keys.kind != "level"
    n_present = len(np.unique(slots[~keys.missing[slots]] if is_number else slots))
    if n_present <= (_FEW_NUMBERS if is_number else _FEW_LEVELS):
        return Levels(problem, slots)
    if is_number:
        return Numbers(
            problem, slots, finite_floats(keys)[~keys.missing], grid.weights[~keys.missing]
        )
    return Neighbours(problem, slots, problem.inputs[SCORES][:, ~problem.allowed], n_grid)
