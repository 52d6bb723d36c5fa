"""Rows by label, and the columns behind each feature."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cliqueml as cq

X = pd.DataFrame({"a": np.arange(6.0), "b": [1.0, 0, 3, 2, 5, 4]})
NUMBERS = pd.Index([50, 3, 1, 0, 3, 12345])
DATES = pd.Timestamp("2020-03-01") + pd.to_timedelta([-30, 0, 14, 30, 61, 62], "D")
LEVELS = pd.MultiIndex.from_product([["x", "y", "z"], [1, 2]])


def explained(index, **options):
    return cq.explain_fitted(lambda X: X.a + X.b, X.set_axis(index), **options)


@pytest.mark.parametrize(
    ("index", "labels", "positions"),
    [
        (NUMBERS, 0, [3]),
        (NUMBERS, 3, [1, 4]),
        (NUMBERS, [1, 50], [2, 0]),
        (NUMBERS, [], []),
        (NUMBERS, slice(50, 1), [0, 1, 2]),
        (NUMBERS, NUMBERS > 10, [0, 5]),
        (NUMBERS, pl.Series(NUMBERS > 10), [0, 5]),
        (NUMBERS, pl.Series([1, 50]), [2, 0]),
        (list("uvwxyz"), pd.Series([True] + [False] * 5, list("zyxwvu")), [5]),
        (DATES, "2020-03", [1, 2, 3]),
        (DATES[::-1], "2020-03", [2, 3, 4]),
        (DATES, pd.Timestamp("2020-03-15"), [2]),
        (DATES, slice("2020-03-10", "2020-05-01"), [2, 3, 4]),
        (DATES, pd.date_range("2020-05-01", periods=2), [4, 5]),
        (LEVELS, "y", [2, 3]),
        (LEVELS, ("y", 2), [3]),
        (LEVELS, [("z", 1), ("x", 2)], [4, 1]),
        (LEVELS, (slice(None), 2), [1, 3, 5]),
    ],
)
def test_labels_pick_rows(index, labels, positions):
    exp = explained(index)
    found = exp.loc[labels]
    assert found.data.index.equals(exp.data.index[positions])
    np.testing.assert_array_equal(found.effects, exp.effects[positions])


@pytest.mark.parametrize(
    ("index", "labels", "named"),
    [
        (NUMBERS, 2, "2"),
        (NUMBERS, -1, "-1"),
        (NUMBERS, [1, 7, 50], "7"),
        (DATES, "2020-04", "'2020-04'"),
        (DATES, "soon", "'soon'"),
        (LEVELS, ("y", 3), r"\('y', 3\)"),
        (LEVELS, ["x", "w"], "'w'"),
        (LEVELS, [("x", 1), ("x", 9)], r"\('x', 9\)"),
    ],
)
def test_an_unknown_label_is_named(index, labels, named):
    with pytest.raises(KeyError, match=rf"No row is labelled {named}\."):
        explained(index).loc[labels]


def test_loc_takes_no_columns():
    with pytest.raises(TypeError, match="rows only"):
        explained(NUMBERS).loc[3, "a"]


@pytest.mark.parametrize("rows", [X.to_numpy(), pl.DataFrame(X.to_dict("list"))])
def test_rows_without_an_index_keep_their_first_positions(rows):
    exp = cq.explain_fitted(lambda X: np.asarray(X).sum(axis=1), rows)
    assert exp[3:].loc[4].predictions.tolist() == [9]


def test_top_stays_positional_and_shows_an_integer_label(tmp_path):
    exp = cq.load(explained(NUMBERS).save(tmp_path / "a.clique"))
    assert exp.top(0).value["a"] == 0
    assert "row labelled 50" in repr(exp.top(0))
    assert exp.loc[12345].top(0).attrs["label"] == 12345
    assert "labelled 12345" in cq.plot.row(exp, 5).get_title("left")
    plain = explained(X.index).top(-1)
    assert plain.columns.name is None
    assert "label" not in plain.attrs


def test_feature_columns_is_a_fresh_dict():
    exp = explained(NUMBERS, feature_groups={"both": ["a", "b"]})
    exp.feature_columns["both"].clear()
    assert exp.feature_columns == {"both": ["a", "b"]}
    assert explained(NUMBERS).feature_columns == {"a": ["a"], "b": ["b"]}
