"""Refuse at once a job that cannot finish."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from cliqueml._data.features import Feature
from cliqueml._data.table import Table, evenly_spaced
from cliqueml._engines.exact import FAMILIES
from cliqueml._engines.registry import first_engine
from cliqueml._grids.grids import Grid
from cliqueml._grids.pairs import IfCheap, fewest_cells, resolve_pairs
from cliqueml._grids.replacements import Permutation, grid_kind
from cliqueml._grids.representatives import distinct_rows
from cliqueml._machine import machine_memory
from cliqueml._note import option
from cliqueml._question.options import Options
from cliqueml._typing import Array

#: With grid="all", or for pairs, the most rows that are sent to a model's predict.
MOST_PREDICTIONS = 2_000_000_000
#: With more pairs, a task holds only a row or so, and each value takes several times as long.
_MANY_PAIRS = 500_000
_MOST_VALUES_OF_MANY_PAIRS = 250_000_000
#: The most predictions for which pairs count as cheap.
CHEAP_PREDICTIONS = 5_000_000
#: The most combinations of values for which a walked interaction is checked against predict.
MOST_CHECKED_CELLS = 5000
#: The engines whose work grows with every grid value.
_PAY_PER_VALUE = (*FAMILIES, "predict")


def check_result_size(options: Options, n_rows: int, n_features: int, repeats: int) -> None:
    """The result holds the values and a copy of the data; repeats need three more matrices."""
    if isinstance(options.pairs, Integral):
        _check_pair_count(n_rows, _at_most_all(int(options.pairs), n_features), n_outputs=1)
    n_draws = options.n_grid if grid_kind(options.grid).replacement is Permutation else 0
    memory = machine_memory()
    once = 16 * n_rows * n_features
    result = once if repeats == 1 else 40 * n_rows * n_features
    draws = 4 * n_rows * n_draws
    if result + draws <= memory / 2:
        return
    too_much = f"over half of this machine's memory ({memory / 1e9:,.1f} GB)"
    affordable = int((memory / 2 - result) // (4 * n_rows))
    if affordable >= 1:
        raise ValueError(
            f"{option('n_grid', n_draws)} needs {draws / 1e9:,.1f} GB, since this grid draws that many "
            f"values for each of {n_rows:,} rows. With the result, that is {too_much}. Lower "
            f"n_grid to {affordable:,} or less, or use {option('grid', 'weighted')}, which all rows share."
        )
    fewer_repeats = (
        f"Use {option('repeats', 1)}, explain" if once + draws <= memory / 2 else "Explain"
    )
    raise ValueError(
        f"{n_rows:,} rows × {n_features:,} features need {(result + draws) / 1e9:,.1f} GB for the "
        f"result, {too_much}. {fewer_repeats} fewer rows, choose columns with {option('features')}, or "
        "stream from Parquet with explain_dataset."
    )


def check_exact_cost(engine: str, options: Options, n_rows: int, grids: Sequence[Grid]) -> None:
    if engine in _PAY_PER_VALUE and options.grid_name == "all":
        _check_predictions(n_rows, sum(len(grid.weights) for grid in grids))


def check_distinct_values(
    model: Any, options: Options, n_rows: int, reference: Table, features: Sequence[Feature]
) -> None:
    """For grid="all", count distinct values in a sample, since building a large table's grids is slow."""
    if options.grid_name != "all" or first_engine(model, options.engine, {}) not in _PAY_PER_VALUE:
        return
    if n_rows * reference.n_rows * len(features) <= MOST_PREDICTIONS:
        return
    sample = reference.take(evenly_spaced(reference.n_rows, 2 * MOST_PREDICTIONS // n_rows + 2))
    n_values = 0
    for feature in features:
        n_values += len(distinct_rows([sample.column(j) for j in feature.columns])[0])
        _check_predictions(n_rows, n_values)


def _check_predictions(n_rows: int, n_values: int) -> None:
    if n_rows * n_values > MOST_PREDICTIONS:
        raise ValueError(
            f"{option('grid', 'all')} would try {n_values:,} or more distinct values in each of {n_rows:,} "
            f"rows; the limit for this model's predict is {MOST_PREDICTIONS:,} rows in all. "
            f"Use {option('grid', 'weighted')}, which comes close, or a tree model."
        )


def check_cost(
    model: Any,
    options: Options,
    grids: Sequence[Grid],
    n_rows: int,
    n_outputs: int,
    repeats: int = 1,
) -> None:
    """Check the predictions that these grids and any pairs would take. The model need not be fitted."""
    engine = first_engine(model, options.engine, {})
    check_exact_cost(engine, options, n_rows * repeats, grids)
    if isinstance(options.pairs, IfCheap | None):
        return
    wanted = resolve_pairs(options.pairs, grids)
    count = _at_most_all(wanted, len(grids)) if isinstance(wanted, int) else len(wanted)
    _check_pair_count(n_rows, count, n_outputs)
    if engine != "trees":
        check_pair_predictions(n_rows * repeats, grids, wanted)


def largest_pair(grids: Sequence[Grid]) -> int:
    """Give the most combinations of values that a pair of these grids has."""
    return math.prod(sorted(len(grid.weights) for grid in grids)[-2:])


def pairs_need_walk(options: Options, grids: Sequence[Grid], n_rows: int) -> bool:
    """Say whether predict would screen or skip pairs that a walk of the trees keeps.

    Those are walked in a job of any size, so that the answers do not depend on what is compiled.
    """
    count, is_search = _wanted_pairs(options, grids)
    is_screened = is_search and count < math.comb(len(grids), 2)
    return is_screened or count * largest_pair(grids) * n_rows > CHEAP_PREDICTIONS


def pairs_as_rows(options: Options, grids: Sequence[Grid], n_rows: int) -> float:
    """Give what pairs add to a tree model's job, as the rows whose sweep takes as many predictions.

    Pairs that are walked anyway add nothing. If they are too large to be checked by themselves, the
    sweep must use the trees too, for the sake of its check.
    """
    if options.pairs is None or len(grids) < 2:
        return 0
    if pairs_need_walk(options, grids, n_rows):
        return 0 if largest_pair(grids) <= MOST_CHECKED_CELLS else math.inf
    count = _at_most_all(_wanted_pairs(options, grids)[0], len(grids))
    return count * largest_pair(grids) * n_rows / sum(len(grid.weights) for grid in grids)


def _wanted_pairs(options: Options, grids: Sequence[Grid]) -> tuple[int, bool]:
    """Give the number of pairs, and whether they are to be searched for, as opposed to named."""
    asked = options.pairs.count if isinstance(options.pairs, IfCheap) else options.pairs
    wanted = asked if isinstance(asked, int) else resolve_pairs(asked, grids)
    return (wanted, True) if isinstance(wanted, int) else (len(wanted), False)


def check_pair_predictions(n_rows: int, grids: Sequence[Grid], pairs: int | Array) -> None:
    """Until the leading pairs are known, their number stands for those with the smallest grids."""
    sizes = np.array([len(grid.weights) for grid in grids], dtype=np.float64)
    if isinstance(pairs, int):
        n_cells = fewest_cells(sizes, _at_most_all(pairs, len(grids)))
    else:
        n_cells = sizes[pairs].prod(axis=1).sum()
    if n_rows * n_cells > MOST_PREDICTIONS:
        raise ValueError(
            f"These pairs would send at least {n_rows * n_cells:,.0f} rows to the model's predict; "
            f"the limit is {MOST_PREDICTIONS:,}. Lower pairs or n_grid, or use a tree model."
        )


def pairs_in_memory(n_rows: int, n_outputs: int) -> float:
    """Give the number of pairs that fit in half of the machine's memory."""
    return machine_memory() / 2 / (8 * n_rows * (4 + 3 * n_outputs))


def _at_most_all(n_pairs: int, n_features: int) -> int:
    return min(n_pairs, n_features * (n_features - 1) // 2)


def _check_pair_count(n_rows: int, n_pairs: int, n_outputs: int) -> None:
    in_memory = pairs_in_memory(n_rows, n_outputs)
    in_time = max(_MANY_PAIRS, _MOST_VALUES_OF_MANY_PAIRS // n_rows)
    if n_pairs <= min(in_memory, in_time):
        return
    cause = "need over half of this machine's memory" if in_memory < in_time else "take too long"
    raise ValueError(
        f"{n_pairs:,} pairs of {n_rows:,} rows would {cause}; the limit for these rows is "
        f"{int(min(in_memory, in_time)):,} pairs. Lower pairs, or explain fewer rows."
    )


def check_curve_size(n_rows: int, n_values: int, n_outputs: int) -> None:
    needed = 8 * n_rows * n_values * n_outputs
    memory = machine_memory()
    if needed > memory / 4:
        raise ValueError(
            f"Curves for {n_rows:,} rows × {n_values:,} grid values × {n_outputs:,} outputs need "
            f"{needed / 1e9:,.1f} GB. Use a sample of rows, or a smaller grid."
        )
