"""The arrays that the kernels share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cliqueml._typing import Array

NAN_KEY = np.iinfo(np.int64).max


class Nodes(NamedTuple):
    """`column` counts among the columns that some node tests.

    The level set of a categorical node starts at ``levels[levels_at[node]]``: its length, the
    sides for NaN and for other codes, then one side per code (1 is right). At a numeric node,
    `levels_at` is -1, or -2 if NaN goes left. The non-zero values of a leaf
    are entries ``entry_at[node]`` to ``entry_at[node + 1]``. Leaves with equal `leaf_key` are
    equal: it is the value of a `scalar` leaf, the class of a pure one, and otherwise NaN.
    """

    roots: Array
    first_output: Array
    column: Array
    bound: Array
    left: Array
    right: Array
    levels_at: Array
    levels: Array
    scalar: bool
    leaf_key: Array
    entry_at: Array
    entry_output: Array
    entry_value: Array
    depth: int
    n_columns: int
    n_outputs: int


class Pass(NamedTuple):
    """One piece of each feature.

    `owner` gives the feature that each tested column belongs to, or -1. The piece of feature
    ``f`` is its slots ``first[f]`` to ``stop[f]``, and `full` is the set of them all. `test` holds
    each node's mask of slots that go left, or the first slot that goes right. With
    `one_run_each`, no set can have a gap.
    """

    owner: Array
    first: Array
    stop: Array
    full: Array
    is_interval: Array
    test: Array
    one_run_each: bool


class Lines(NamedTuple):
    """The lines of `Differences`."""

    start: Array
    weights: Array
    grid_slot: Array


class Tracked(NamedTuple):
    """Room for a `Trace` by lines. With no `shares` ``(rows,)``, it is left as it is.

    A line's changes go to ``at_kept[places[line]]``, of ``(places, scores, rows)``, unless that place
    is -1. Their sum by `shares` goes to `totals` ``(lines, scores)``.
    """

    shares: Array
    places: Array
    at_kept: Array
    totals: Array


class Batch(NamedTuple):
    """Rows to score. `divisor` ``(rows,)`` is what the sum of a row's leaves is divided by.

    `matrix` is ``(rows, columns)``. `votes` is ``(trees, rows)``, or empty if every tree scores every
    row. `picks` is ``(features, rows, M)`` sorted slots for the permutation grid, which then number a
    row's slots 0 to M - 1, or empty.
    """

    matrix: Array
    votes: Array
    picks: Array
    divisor: Array
    tracked: Tracked


class JumpBatch(NamedTuple):
    """A `Batch` in whole blocks for the jump kernel, and what it finds.

    The `moments` are those of ``curve(gain × raw scores)`` over the `Lines` of each feature.
    """

    bits: Array  # (rows, columns): their floats, as words. The last block may lack some rows.
    voters: Array  # (trees or 1, blocks): the mask of the rows that each tree scores
    picks: Array  # (features, rows, M) sorted slots where each row has its own, or empty
    scale: Array  # (rows,): what the sum of a row's leaves is multiplied by
    own: Array  # (scores, rows): the base of the raw scores, to which that is added
    steps: Array  # (lines, scores, rows) to fill as `Differences` has them, or empty
    visitors: Array  # (leaves, 2): how many rows reach each, and the first of them; or empty
    moments: Array  # (2, features, scores, rows), flattened
    start: Array
    weights: Array
    curve: int
    gain: float
    outputs: Array  # Room for one block's own (scores, ROWS), flattened. It stays zero for a line.
    tracked: Tracked


class Differences(NamedTuple):
    """The result of one walk.

    Feature ``f`` owns lines ``start[f]`` to ``start[f + 1]`` of `steps` ``(lines, scores, rows)``:
    one for each merged slot, and a spare one that ends every run. Summing its lines up to a slot,
    times `scale` ``(rows,)``, gives that slot's shift of the raw scores `own` ``(rows, scores)``.
    Each line has a weight, which is 0 for a spare one, and the grid slot at which it begins.
    """

    steps: Array
    start: Array
    weights: Array
    grid_slot: Array
    scale: Array
    own: Array


class Scored(NamedTuple):
    """A batch's raw scores `own` ``(rows, scores)``, and two ways to its changes. Take one, once.

    `sum_quadratics` gives ``(forms, features, rows)``, for the factors ``(forms, scores, rows)`` of
    the squared change and of the change in each score, after the link's curve. By then,
    `tracked` is filled in.
    """

    own: Array
    rarity: Array
    differences: Callable[[], Differences]
    sum_quadratics: Callable[[Array, Array], Array] | None
    tracked: Tracked


def tested_columns(column: Array, n_columns: int) -> tuple[Array, Array]:
    """Give the columns that some node tests, and each node's place among them, or -1 at a leaf."""
    is_tested = np.zeros(n_columns + 1, dtype=bool)
    is_tested[column] = True
    places = np.cumsum(is_tested, dtype=np.int32) - 1
    places[-1] = -1
    return np.flatnonzero(is_tested[:-1]), places[column]
