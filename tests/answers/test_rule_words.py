"""A rule's text fits its column, and picks the rows that the rule picks."""

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from cliqueml._data.column import column_from_series
from cliqueml._stats.rules import Condition

DAYS = pd.date_range("2024-01-19", periods=3)
NOON = pd.Timestamp("2024-01-20 12:00")


@pytest.mark.parametrize(
    ("values", "test", "threshold", "text", "picked"),
    [
        ([0, 1, 1], ">", 0.5, "x is 1", [1, 2]),
        ([0.0, 1.0, np.nan], "≤", 0.5, "x is 0", [0]),
        ([0, 1, 2], "≤", 0.5, "x is 0", [0]),
        ([0, 1, 2], ">", 1.5, "x ≥ 2", [2]),
        ([1984, 1985, 1986], "≤", 1985.5, "x ≤ 1985", [0, 1]),
        ([-3, -2, -1], ">", -2.5, "x ≥ -2", [1, 2]),
        ([150, 200, 260], ">", 200.0, "x > 200", [2]),
        ([7, 7.75, 8], ">", 7.5, "x > 7.5", [1, 2]),
        ([7, 8, np.inf], ">", 7.5, "x > 7.5", [1, 2]),
        ([0.5, 1e12, 1e12 + 1], ">", 1e12 + 0.5, "x > 1,000,000,000,000.5", [2]),
        (DAYS, ">", NOON, "x is after 2024-01-20", [2]),
        (DAYS, "≤", NOON, "x is on or before 2024-01-20", [0, 1]),
        (DAYS + pd.Timedelta("1h"), ">", DAYS[1], "x is after 2024-01-20 00:00:00", [1, 2]),
        (pd.to_timedelta([2, 3, 4], "D"), ">", pd.Timedelta("3D"), "x > 3 days", [2]),
    ],
)
def test_a_threshold_is_worded_for_its_column(values, test, threshold, text, picked):
    column = column_from_series(pd.Series(values), "x")
    condition = Condition("x", test, threshold).worded(column)
    assert str(condition) == text
    assert np.flatnonzero(condition.mask(column)).tolist() == picked
    assert condition.threshold == threshold


def test_levels_that_read_as_part_of_the_rule_are_quoted():
    condition = Condition("x", "in", levels=("a", "b, c", "missing"), with_missing=True)
    assert str(condition) == "x is either a, 'b, c', 'missing' or missing"


@pytest.mark.parametrize("odd_row", [None, *range(4)])
def test_the_words_of_a_slice_hold_for_rows_that_the_search_did_not_see(odd_row):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "rooms": rng.integers(4, 10, 600) * 1.0})
    if odd_row is not None:
        X.loc[odd_row, "rooms"] = 7.75
    y = X.x + 3 * (X.rooms > 7.5) + 0.1 * rng.normal(size=600)
    first = cq.explain_fitted(lambda rows: rows.x, X, y, n_grid=3).errors().iloc[0]
    assert (first.rule == "rooms ≥ 8") == (odd_row is None)
    assert X.eval(first.rule.replace("≥", ">=")).sum() == first.n_inside
    assert (X.rooms > first.threshold).sum() == first.n_inside
