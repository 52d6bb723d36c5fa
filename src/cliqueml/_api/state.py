"""What a pickled `Explainer` holds: plain values, with no engine and no rows of the reference.

Every later release must read each version. A grid is kept as a small table of its feature's
columns, in the library that the model takes.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.features import Feature
from cliqueml._data.inputs import as_table
from cliqueml._data.table import Table
from cliqueml._engines.shapley.method import Basis
from cliqueml._grids.grids import Grid
from cliqueml._grids.replacements import Replacement, grid_kind
from cliqueml._sweep.reference import Reference

VERSION = 2


@dataclass(frozen=True)
class ExplainerState:
    """All that an explainer is built from. `options` are the arguments of its constructor.

    `row` is one made-up row as the model takes it, and `spare_grids` cover the columns that no
    feature has. `sets` are the grids of tied columns. `order` and `named` are those of `Schema`.
    """

    model: Any
    options: dict[str, Any]
    row: Table
    order: list[Hashable]
    named: bool
    replacement: Replacement
    sets: Replacement | None
    spare_grids: list[Grid]
    reference: Reference
    #: What Shapley values compare with. Only its summary is saved.
    basis: Basis

    @property
    def all_grids(self) -> list[Grid]:
        return [*self.spare_grids, *self.replacement.grids]


def to_plain(state: ExplainerState) -> dict[str, Any]:
    of_grids = ("grids", "grid_digest", "kept")
    draws = {k: v for k, v in vars(state.replacement).items() if k not in of_grids}
    return {
        "version": VERSION,
        "model": state.model,
        "options": state.options,
        "row": state.row.native,
        "names": state.row.names,
        "order": state.order,
        "named": state.named,
        "grids": [_plain_grid(grid, state.row) for grid in state.replacement.grids],
        "sets": state.sets and [_plain_grid(grid, state.row) for grid in state.sets.grids],
        "spare_grids": [_plain_grid(grid, state.row) for grid in state.spare_grids],
        "draws": draws,
        "reference": state.reference.state(),
        "shapley": state.basis.summary,
    }


def from_plain(plain: dict[str, Any]) -> ExplainerState:
    if plain["version"] > VERSION:
        raise ValueError(
            f"This Explainer was saved in format version {plain['version']}, but this cliqueml "
            f"reads up to version {VERSION}. Upgrade cliqueml."
        )
    kind = grid_kind(plain["options"]["grid"])
    replacement = kind.replacement([_grid(*one) for one in plain["grids"]])
    vars(replacement).update(plain["draws"])
    return ExplainerState(
        model=plain["model"],
        options=plain["options"],
        row=type(as_table(plain["row"]))(plain["row"], plain["names"]),
        order=plain["order"],
        named=plain["named"],
        replacement=replacement,
        sets=Replacement([_grid(*one) for one in sets]) if (sets := plain.get("sets")) else None,
        spare_grids=[_grid(*one) for one in plain["spare_grids"]],
        reference=Reference.from_state(plain["reference"]),
        basis=Basis(None, np.empty(0, np.intp), plain.get("shapley")),
    )


def _plain_grid(grid: Grid, row: Table) -> tuple[Any, ...]:
    slots = np.arange(len(grid.weights))
    swaps = dict(enumerate(grid.swaps(slots).values()))
    values = row.select(grid.feature.columns).batch(np.zeros_like(slots), swaps)
    return (
        grid.feature.name,
        grid.feature.columns,
        values,
        grid.weights,
        grid.is_given,
        grid.quartiles,
    )


def _grid(name: Hashable, columns: tuple[int, ...], values: Any, weights: Any, *more: Any) -> Grid:
    """`more` are the grid's further fields, which version 1 may lack."""
    table = as_table(values)
    slots = np.arange(len(weights))
    own = range(len(columns))
    picked = tuple(table.gather(j, slots) for j in own)
    keys = tuple(map(table.column, own))
    return Grid(Feature(name, columns), picked, keys, weights, None, *more)
