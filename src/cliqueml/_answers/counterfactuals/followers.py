"""When a tied column changes, others must follow, or the changed row could not exist.

For example, with ``total = first + second``, a larger ``second`` leaves ``first`` as it is and raises
``total``. How far is learnt from the points of the set's grid, so it needs no real rows.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cliqueml._answers.counterfactuals.choices import Choices, all_choices
from cliqueml._data.request_cells import as_cells
from cliqueml._data.requests import Schema
from cliqueml._data.table import Table
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement
from cliqueml._stats.ties import NEAR_COPY
from cliqueml._sweep.reference import Extent
from cliqueml._typing import Array

_NEAREST_POINTS = 4
#: A slope that only noise sets this far from a whole number is that of a sum, a product or a ratio.
_NEARLY_WHOLE = 0.05


@dataclass(frozen=True)
class Follower:
    """A column that follows a changed one, the mover, within its own `choices`.

    It moves by a `slope` times the mover's step, perhaps `in_logs`. Without one, as for a category,
    it takes a value that goes with the mover's among the set's `points`, which are a cell of each.
    """

    choices: Choices
    points: tuple[Array, Array]
    #: Whether the mover's values have an order.
    is_ordered: bool
    slope: float | None
    in_logs: bool

    def after(self, old: Array, new: Array, own: Array) -> tuple[Array, Array]:
        """Give its cells once the mover goes from `old` to `new`, and whether they are allowed."""
        if self.slope is None:
            cells = self._looked_up(new, own)
        else:
            old, new, x = (pd.to_numeric(one).astype(float) for one in (old, new, own))
            with np.errstate(all="ignore"):
                x = x * (new / old) ** self.slope if self.in_logs else x + self.slope * (new - old)
            cells = self.choices.rounded(np.where(np.isfinite(x), x, np.nan)).astype(object)
        stays = pd.isna(own) | (cells == own)
        is_allowed = stays | self.choices.allows(own, cells)
        return np.where(stays | ~is_allowed, own, cells), is_allowed

    def _looked_up(self, new: Array, own: Array) -> Array:
        """Keep the row's own value if a near point has it, and otherwise take the nearest's."""
        of_mover, of_follower = self.points
        codes, distinct = pd.factorize(new)
        is_near = distinct[:, None] == of_mover
        order = is_near
        if self.is_ordered:
            distances = np.abs(distinct[:, None] - of_mover)
            order = -distances.argsort(axis=1, kind="stable").argsort(axis=1)
            is_near = order > -_NEAREST_POINTS
        goes_with = (is_near[codes] & (own[:, None] == of_follower)).any(axis=1)
        nearest = np.where(is_near.any(axis=1), of_follower[order.argmax(axis=1)], None)
        return np.where(goes_with, own, nearest[codes])


def all_followers(
    choices: list[Choices],
    sets: Replacement | None,
    grids: list[Grid],
    schema: Schema,
    extents: Sequence[Extent],
) -> dict[int, list[Follower]]:
    """Give the followers of each tied column among the `choices`. One outside them has no limit."""
    varied = {one.columns[0]: one for one in choices if len(one.columns) == 1}
    found: dict[int, list[Follower]] = {}
    for grid in sets.grids if sets else []:
        members = grid.feature.columns
        if movers := varied.keys() & members:
            own = [f for f, one in enumerate(grids) if set(one.feature.columns) < set(members)]
            free = all_choices(grids, dict.fromkeys(own), schema, extents)
            limited = {one.columns[0]: one for one in free} | varied
            found |= {j: _followers_of(j, grid, schema.example, limited, varied) for j in movers}
    return found


def _followers_of(
    mover: int, grid: Grid, example: Table, choices: Mapping[int, Choices], varied: Collection[int]
) -> list[Follower]:
    """Give the columns of a set that must follow the `mover`. As many as can stay put do.

    The set's leader is the last to stay, and the columns that are not `varied` are the first.
    """
    columns = grid.feature.columns
    numbers = {
        j: one.floats() for j, one in zip(columns, grid.keys, strict=True) if one.kind == "number"
    }
    others = sorted(set(columns) - {mover}, key=lambda j: (j == columns[0], j in varied, j))
    with np.errstate(divide="ignore"):
        logs = {j: np.log(np.abs(x)) for j, x in numbers.items()}
    fits = [_slopes(mover, others, scale) if mover in numbers else {} for scale in (numbers, logs)]
    in_logs = bool(np.argmin([sum(left for _, left in fit.values()) for fit in fits]))
    cells = dict(zip(columns, map(as_cells, grid.as_series(example)), strict=True))
    is_ordered = grid.keys[columns.index(mover)].kind != "level"
    found = []
    for j in others:
        slope, left = fits[in_logs].get(j, (None, 1.0))
        if slope and round(slope) and abs(slope - round(slope)) < min(_NEARLY_WHOLE, left**0.5):
            slope = round(slope)
        known = np.argsort(-grid.weights, kind="stable")
        known = known[~pd.isna(cells[mover][known]) & ~pd.isna(cells[j][known])]
        if slope != 0 and len(known) and j in choices:
            points = (cells[mover][known], cells[j][known])
            slope = slope if left < 1 - NEAR_COPY**2 else None
            found.append(Follower(choices[j], points, is_ordered, slope, in_logs))
    return found


def _slopes(
    mover: int, others: list[int], numbers: dict[int, Array]
) -> dict[int, tuple[float, float]]:
    """Give each other number's slope on the mover, and the share of its variance that is left."""

    def regress(target: int, inputs: list[int]) -> tuple[float, float]:
        x = np.column_stack([numbers[j] for j in (target, *inputs)])
        x = x[np.isfinite(x).all(axis=1)]
        if len(x) < len(inputs) + 3:
            return 0.0, 1.0
        x -= x.mean(axis=0)
        slopes = np.linalg.lstsq(x[:, 1:], x[:, 0])[0]
        return float(slopes[0]), float(np.var(x[:, 0] - x[:, 1:] @ slopes) / (x[:, 0].var() or 1))

    staying: list[int] = []
    for j in filter(numbers.__contains__, others):
        if regress(mover, [*staying, j])[1] > 1 - NEAR_COPY**2:
            staying.append(j)
    return {
        j: (0.0, 0.0) if j in staying else regress(j, [mover, *staying])
        for j in others
        if j in numbers
    }
