"""The significance of a result's features, and the question that it answers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.summary.means import rounding_of
from cliqueml._data.table import evenly_spaced
from cliqueml._messages import listing
from cliqueml._note import Note, fill, option
from cliqueml._result.result import Result
from cliqueml._stats import score_test
from cliqueml._stats.association import associations
from cliqueml._stats.means import interval_p_value
from cliqueml._stats.significance import check_fdr, discoveries, mean_test

#: From this association on, a useless feature borrows enough to test as significant.
_CORRELATED = 0.3
_MOST_COMPARED = 200
_NEAR_COPY = 0.7
#: The level of the usual tests, and of the 95% intervals.
_LEVEL = 0.05


def is_conditional(result: Result) -> bool:
    return result.run.grid == "conditional"


def inflation(result: Result) -> float:
    """Rows that share fitted models are dependent, which about doubles the variance of their mean.

    A fitted model's rows share only the conditional model, whose error weighs by its own rows.
    """
    if result.run.cv is not None:
        return 2.0
    return 1 + is_conditional(result) * len(result.scored) / result.run.reference_rows


def significance(result: Result, fdr: float) -> pd.DataFrame:
    fdr = check_fdr(fdr)
    if not result.run.labelled:
        raise ValueError(
            "Without y, any change in the output counts, so there is nothing to test. "
            "Explain labelled rows. An anomaly detector has no target, so use reasons()."
        )
    design = result.scored_design
    mean, p_values = mean_test(result.scored_values, design, inflation(result))
    run = result.run
    if result.adjusted is not None:
        factors = np.asarray(run.pair_inflation or inflation(result))
        _, adjusted = mean_test(result.adjusted[result.scored], design, factors)
        # Terms that allow for time do not allow for the other features, so both tests must pass.
        p_values = np.maximum(p_values, adjusted) if is_conditional(result) else adjusted
    if run.pair_test == "score":
        p_values = np.minimum(score_test.CHANCES * p_values, 1)
    else:
        # The interval allows for a wild row, so it has the last word where it reaches zero.
        of_interval = interval_p_value(result.scored_values, design)
        is_overruled = (p_values <= _LEVEL) & (of_interval > _LEVEL)
        p_values = np.where(is_overruled, np.minimum(of_interval, 1), p_values)
    p_values = np.where(np.abs(mean) > rounding_of(result), p_values, np.maximum(p_values, 0.5))
    priors = np.asarray(run.pair_priors or 1.0)
    tests = discoveries(mean, p_values, result.names, fdr, run.pairs_tried or 0, priors)
    return _without_copies(result, tests) if result.are_pairs else tests


def _without_copies(pairs: Result, tests: pd.DataFrame) -> pd.DataFrame:
    """List a selected pair whose features are near-copies of a stronger one's as its alternative."""
    passed = list(tests.index[tests.selected])
    names = list(dict.fromkeys(name for pair in passed for name in pair))
    rows = pairs.scored[evenly_spaced(len(pairs.scored), 1000)]
    alike = associations([pairs.column(pairs.members[name][0], rows) for name in names])
    copies: dict[tuple[Hashable, Hashable], list[Hashable]] = {}
    for pair in passed:
        for stronger, listed in copies.items():
            between = alike[np.ix_(*([names.index(n) for n in one] for one in (pair, stronger)))]
            if max(np.diag(between).min(), np.diag(between[::-1]).min()) >= _NEAR_COPY:
                listed.append(pair)
                break
        else:
            copies[pair] = []
    alternatives: list[Any] = [tuple(copies.get(pair, ())) for pair in tests.index]
    return tests.assign(
        selected=[pair in copies for pair in tests.index], alternatives=alternatives
    )


def usual_tests(result: Result) -> pd.DataFrame | None:
    """Give the tests at 5%, where there can be any."""
    n_units = result.scored_design.n_units()
    return significance(result, _LEVEL) if result.run.labelled and n_units >= 2 else None


def question(result: Result) -> str:
    """Say what a selected feature does."""
    if result.are_pairs:
        return "does something that its two features do not do alone"
    if is_conditional(result):
        return "adds something beyond the other features"
    return "is relied on by the model"


def count_sentence(result: Result, tests: pd.DataFrame) -> str:
    """Say how many features are significant, and what that means."""
    n = tests.selected.sum()
    does = f"{'helps' if n == 1 else 'help'} the model"
    if is_conditional(result):
        does = f"{'adds' if n == 1 else 'add'} something to the others"
    return f"{n:,} of {len(tests):,} {'pairs' if result.are_pairs else 'features'} clearly {does}"


def doubtful(result: Result) -> list[Hashable]:
    """Name the features whose mean value may come from their conditional model's misfit."""
    checks = result.run.conditional or []
    return [check["feature"] for check in checks if not check["reliable"]]


def caution(result: Result, table: pd.DataFrame | None) -> Note | None:
    """Say why some selected features may add nothing of their own."""
    selected = [] if table is None else list(table.index[table.selected])
    if is_conditional(result):
        unsure = [name for name in selected if name in doubtful(result)]
        if not unsure:
            return None
        return Note(
            "doubtful_p_values",
            f"The p-values of {listing(unsure, 20)} may be too small: the other columns predict "
            "them in a way that the conditional model only approximates.",
            features=unsure,
        )
    borrowing = [] if result.are_pairs or not selected else _correlated(result, selected)
    if not borrowing:
        return None
    return Note(
        "borrowed_significance",
        f"Some of these correlate with other columns, which might do the same job: {listing(borrowing, 3)}.",
        fill("To test what each adds, pass {}.", option("grid", "conditional")),
        borrowing,
    )


def _correlated(result: Result, features: list[Hashable]) -> list[Hashable]:
    rows = result.scored[evenly_spaced(len(result.scored), 1000)]
    leading = [name for feature in features for name in result.columns[feature]]
    names = list(dict.fromkeys([*leading, *result.rule_names]))[:_MOST_COMPARED]
    strong = associations([result.column(name, rows) for name in names])
    strong = strong > max(_CORRELATED, 4 / np.sqrt(len(rows)))
    found = []
    for feature in features:
        inside = np.array([name in result.columns[feature] for name in names])
        if strong[np.ix_(inside, ~inside)].any():
            found.append(feature)
    return found
