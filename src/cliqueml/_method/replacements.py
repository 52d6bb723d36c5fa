"""Which values stand in for each feature in a block of rows, and with which weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cliqueml._data.features import Feature
from cliqueml._data.table import Table
from cliqueml._messages import show
from cliqueml._method import grids
from cliqueml._method.grids import Grid
from cliqueml._method.representatives import distinct_rows
from cliqueml._typing import Array, GridLike


class Replacement:
    """Every row takes every slot of a feature's grid. Subclasses give each row slots of its own."""

    #: The number of slots that each row takes, where rows differ.
    per_row: int | None = None

    def __init__(self, grids: list[Grid], reference: Table, n_grid: int, seed: int) -> None:
        self.grids = grids

    def draw(self, rows: range) -> Array | None:
        """Give what `choose` needs to know of each of these rows, as ``(rows, ...)``."""
        return None

    def choose(self, f: int, draws: Any) -> tuple[Array, Array]:
        """Give the slots of feature `f`, as ``(1, M)`` or ``(rows, M)``, and weights ``(M,)``."""
        weights = self.grids[f].weights
        return np.arange(len(weights))[None], weights

    def identity(self, f: int) -> bytes:
        """Give what the replacement of feature `f` depends on, besides its grid and the seed."""
        return b""


class Permutation(Replacement):
    """CLIP: each row takes the values of M reference rows, from M permutations.

    All features use the same permutations, so the result does not depend on the column order.
    """

    per_row: int

    def __init__(self, grids: list[Grid], reference: Table, n_grid: int, seed: int) -> None:
        self.grids = grids
        self.per_row = n_grid
        self.seed = seed
        self.slot_of_row = [
            distinct_rows([reference.column(j) for j in grid.feature.columns])[1].astype(np.int32)
            for grid in grids
        ]

    def draw(self, rows: range) -> Array:
        return draw_permutations(rows, len(self.slot_of_row[0]), self.per_row, self.seed)

    def choose(self, f: int, draws: Any) -> tuple[Array, Array]:
        return self.slot_of_row[f][draws], np.full(self.per_row, 1 / self.per_row)

    def identity(self, f: int) -> bytes:
        return self.slot_of_row[f].tobytes()


def draw_permutations(rows: range, n_reference: int, n_grid: int, seed: int) -> Array:
    """Give ``(rows, n_grid)`` reference rows.

    Each round of `n_reference` rows has its own seed, so any range can be drawn on its own.
    """
    ordered = np.arange(n_reference, dtype=np.min_scalar_type(n_reference))
    rounds = []
    for start in range(rows.start - rows.start % n_reference, rows.stop, n_reference):
        rng = np.random.default_rng([seed, start])
        wanted = slice(max(0, rows.start - start), rows.stop - start)
        columns = [rng.permutation(ordered)[wanted].copy() for _ in range(n_grid)]
        rounds.append(np.column_stack(columns))
    return np.concatenate(rounds)


@dataclass(frozen=True)
class GridKind:
    """`has_extremes` marks a grid that gives the minimum and maximum a full weight."""

    build: Callable[[Table, Feature, int], Grid]
    replacement: type[Replacement] = Replacement
    fewest_values: int = 2
    has_extremes: bool = False


GRIDS = {
    "quantile": GridKind(grids.quantile_grid, has_extremes=True),
    "interpolated": GridKind(grids.interpolated_grid, has_extremes=True),
    "midpoint": GridKind(grids.midpoint_grid, fewest_values=1),
    "uniform": GridKind(grids.uniform_grid),
    "all": GridKind(grids.observed_grid),
    "permutation": GridKind(grids.observed_grid, Permutation, fewest_values=1),
}


def grid_kind(grid: GridLike) -> GridKind:
    """Features that a mapping leaves out take quantiles."""
    return GRIDS[grid] if isinstance(grid, str) else GridKind(grids.quantile_grid)


def build_replacement(
    reference: Table, features: Sequence[Feature], grid: GridLike, n_grid: int, seed: int
) -> Replacement:
    given = {} if isinstance(grid, str) else _resolve_mapping(grid, reference, features)
    kind = grid_kind(grid)
    built = [
        grids.given_grid(reference, feature, given[feature.name])
        if feature.name in given
        else kind.build(reference, feature, n_grid)
        for feature in features
    ]
    return kind.replacement(built, reference, n_grid, seed)


def _resolve_mapping(
    grid: Mapping[Any, Any], table: Table, features: Sequence[Feature]
) -> dict[Any, Any]:
    names = {feature.name for feature in features}
    given = {}
    for label, values in grid.items():
        name = label if label in names else table.names[table.position(label, "grid")]
        if name not in names:
            raise ValueError(
                f"grid gives values for {show(label)}, which is not among features. "
                "Add it there, or remove it from grid."
            )
        given[name] = values
    return given
