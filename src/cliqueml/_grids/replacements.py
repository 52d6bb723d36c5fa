"""Which values stand in for each feature in a block of rows, and with which weights."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.features import Feature
from cliqueml._data.table import Table
from cliqueml._grids import grids, points
from cliqueml._grids.conditional.fitting import Mapper, check_learnable, fit_distributions
from cliqueml._grids.conditional.inputs import finite_floats
from cliqueml._grids.grids import Grid
from cliqueml._grids.kept import Kept
from cliqueml._grids.representatives import distinct_rows
from cliqueml._messages import show
from cliqueml._typing import Array, GridLike

_GOLDEN = (5**0.5 - 1) / 2
_DRAWN_ROWS = 10_000


class Replacement:
    """Every row takes every slot of a feature's grid. Subclasses give each row slots of its own."""

    #: The number of slots that each row takes, where rows differ.
    per_row: int | None = None

    def __init__(self, grids: list[Grid]) -> None:
        self.grids = grids

    def learn(self, reference: Table, n_grid: int, seed: int, run: Mapper) -> None:
        """Keep what `draw` needs to know of the reference."""

    def draw(self, table: Table, positions: Array, is_reference: bool) -> Array | None:
        """Give what `choose` needs to know of each row, as ``(rows, ...)``.

        `positions` are the rows' ascending places in their source, which may be streamed.
        """
        return None

    def choose(self, f: int, draws: Any) -> tuple[Array, Array]:
        """Give the slots of feature `f`, as ``(1, M)`` or ``(rows, M)``, and weights ``(M,)``."""
        weights = self.grids[f].weights
        return np.arange(len(weights))[None], weights

    def identity(self, f: int) -> bytes:
        """Give what the replacement of feature `f` depends on, besides its grid and the seed."""
        return b""

    @cached_property
    def kept(self) -> Kept:
        return Kept(self.grids)

    @cached_property
    def grid_digest(self) -> str:
        """A hash that leaves out the features' order and dtypes, which differ between models."""
        digest = hashlib.sha256()
        with np.errstate(over="ignore"):
            for grid in sorted(self.grids, key=lambda one: str(one.feature.name)):
                digest.update(grid.weights.astype(np.float32).tobytes())
                columns = [
                    repr(keys.keys.tolist()).encode()
                    if keys.kind == "level"
                    else keys.floats().astype(np.float32).tobytes()
                    for keys in grid.keys
                ]
                digest.update(b"".join(sorted(columns)))
        return digest.hexdigest()[:16]


class Permutation(Replacement):
    """CLIP: each row takes the values of M reference rows, from M permutations.

    All features use the same permutations, so the result does not depend on the column order.
    """

    per_row: int

    def learn(self, reference: Table, n_grid: int, seed: int, run: Mapper) -> None:
        self.per_row = n_grid
        self.seed = seed
        self.slot_of_row = [
            distinct_rows([reference.column(j) for j in grid.feature.columns])[1].astype(np.int32)
            for grid in self.grids
        ]

    def draw(self, table: Table, positions: Array, is_reference: bool) -> Array:
        return draw_permutations(positions, len(self.slot_of_row[0]), self.per_row, self.seed)

    def choose(self, f: int, draws: Any) -> tuple[Array, Array]:
        return self.slot_of_row[f][draws], np.full(self.per_row, 1 / self.per_row)

    def identity(self, f: int) -> bytes:
        return self.slot_of_row[f].tobytes()


class Conditional(Replacement):
    """Each row takes M quantiles of the feature, given the row's other columns.

    The shares are evenly spaced from a start that differs from row to row, so that rare levels and
    tails get their due on average. A row's draws are that start, then each feature's parameters.
    """

    per_row: int

    def learn(self, reference: Table, n_grid: int, seed: int, run: Mapper) -> None:
        self.per_row = n_grid
        self.seed = seed
        self.fitted = fit_distributions(reference, self.grids, n_grid, seed, run)
        widths = [one.own.shape[1] for one in self.fitted.distributions]
        self.bounds = np.cumsum([1, *widths])

    def draw(self, table: Table, positions: Array, is_reference: bool) -> Array:
        fitted = self.fitted
        draws = np.empty((table.n_rows, self.bounds[-1]))
        draws[:, 0] = (positions + self.seed % 2**16) * _GOLDEN % 1
        new = np.setdiff1d(np.arange(table.n_rows), fitted.rows if is_reference else [])
        for start in range(0, len(new), _DRAWN_ROWS):
            rows = new[start : start + _DRAWN_ROWS]
            inputs = fitted.encoder(table.take(rows))
            draws[rows, 1:] = np.hstack([one.parameters(inputs) for one in fitted.distributions])
        if is_reference:
            draws[fitted.rows, 1:] = np.hstack([one.own for one in fitted.distributions])
        return draws

    def choose(self, f: int, draws: Any) -> tuple[Array, Array]:
        steps = np.arange(self.per_row)
        # The upper half mirrors the lower one, so that the start does not move the mean.
        start = np.where(2 * steps < self.per_row, draws[:, :1], 1 - draws[:, :1])
        slots = self._slots(f, draws, np.minimum((steps + start) / self.per_row, 1 - 1e-12))
        return slots, np.full(self.per_row, 1 / self.per_row)

    def _slots(self, f: int, draws: Array, shares: Array) -> Array:
        parameters = draws[:, self.bounds[f] : self.bounds[f + 1]]
        return self.fitted.distributions[f].slots(parameters, shares)

    def centres(self, draws: Array) -> Array:
        """Give the typical value ``(rows, features)`` of similar rows; NaN where there is no order."""
        found = np.full((len(draws), len(self.grids)), np.nan)
        shares = np.tile((np.arange(7) + 0.5) / 7, (len(draws), 1))
        for f, (keys, *others) in enumerate(grid.keys for grid in self.grids):
            if keys.kind != "level" and not others:
                values = finite_floats(keys)[self._slots(f, draws, shares)]
                found[:, f] = pd.DataFrame(values).mean(axis=1)
        return found

    def identity(self, f: int) -> bytes:
        own = self.fitted.distributions[f].own
        return f"{np.abs(own).mean():.6g} {own.std():.6g}".encode()


def draw_permutations(rows: Array, n_reference: int, n_grid: int, seed: int) -> Array:
    """Give ``(rows, n_grid)`` reference rows for the rows at some ascending positions.

    Each round of `n_reference` rows has its own seed, so any rows can be drawn on their own.
    """
    ordered = np.arange(n_reference, dtype=np.min_scalar_type(n_reference))
    rounds = []
    places = rows % n_reference
    starts, firsts = np.unique(rows - places, return_index=True)
    for start, wanted in zip(starts.tolist(), np.split(places, firsts[1:]), strict=True):
        rng = np.random.default_rng([seed, start])
        columns = [rng.permutation(ordered)[wanted] for _ in range(n_grid)]
        rounds.append(np.column_stack(columns))
    return np.concatenate(rounds)


@dataclass(frozen=True)
class GridKind:
    build: Callable[[Table, Feature, int], Grid]
    replacement: type[Replacement] = Replacement
    fewest_values: int = 2
    #: For a grid that picks values by rank, so that many columns are sorted at once.
    rule: points.PointRule | None = None


GRIDS = {
    "weighted": GridKind(grids.weighted_grid, rule=points.weighted),
    "quantile": GridKind(grids.quantile_grid, rule=points.quantiles),
    "interpolated": GridKind(grids.interpolated_grid),
    "midpoint": GridKind(grids.midpoint_grid, fewest_values=1, rule=points.midpoints),
    "uniform": GridKind(grids.uniform_grid),
    "all": GridKind(grids.observed_grid),
    "permutation": GridKind(grids.observed_grid, Permutation, fewest_values=1),
    "conditional": GridKind(grids.observed_grid, Conditional),
}


def grid_kind(grid: GridLike) -> GridKind:
    """Features that a mapping leaves out take the weighted grid."""
    return GRIDS[grid if isinstance(grid, str) else "weighted"]


def build_replacement(
    reference: Table,
    features: Sequence[Feature],
    grid: GridLike,
    n_grid: int,
    seed: int,
    run: Mapper = starmap,
) -> Replacement:
    given = {} if isinstance(grid, str) else _resolve_mapping(grid, reference, features)
    kind = grid_kind(grid)
    if kind.replacement is Conditional:
        check_learnable(reference)  # The grids of a table that is too wide are slow to build.
    ranked = grids.ranked_grids(reference, features, n_grid, kind.rule, run) if kind.rule else {}
    built = [
        grids.given_grid(reference, feature, given[feature.name])
        if feature.name in given
        else ranked.get(feature) or kind.build(reference, feature, n_grid)
        for feature in features
    ]
    replacement = kind.replacement(built)
    replacement.learn(reference, n_grid, seed, run)
    return replacement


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
