"""Each row's reasons."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import numbers


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_reasons_are_the_largest_effects_that_push_that_way(direction, sign):
    X, y = numbers("binary")
    X = pd.DataFrame(X, [f"r{i}" for i in range(len(X))]).add_prefix("x")
    exp = cq.explain("linear", X, y, stability=True)
    found = exp.reasons(2, direction)
    effects = exp.to_frame("effects")
    expected = [
        (
            label,
            rank,
            name,
            X.loc[label, name],
            line[name],
            exp.firm[i, exp.feature_names.index(name)],
        )
        for i, (label, line) in enumerate(effects.iterrows())
        for rank, name in enumerate((sign * line).loc[lambda x: x > 0].nlargest(2).index, 1)
    ]
    assert list(found.drop(columns="sentence").itertuples(index=False, name=None)) == expected


def test_sentences_fit_the_column_and_state_the_effect():
    X = pd.DataFrame(
        {
            "income": [np.nan, 25_000, 10_000],
            "rate": np.float32([0.1, 0.25, 0.1]),
            "town": ["Aix", "Aix", "Bonn"],
            "since": pd.to_datetime(["2020-01-01", "2020-01-01", "2020-01-04"]),
        }
    )

    def model(X):
        return (
            X.income.fillna(40_000) / 1000 + 20 * X.rate + 3 * (X.town == "Bonn") + X.since.dt.day
        )

    exp = cq.explain_fitted(model, X, grid="all", feature_groups={"home": ["town", "since"]})
    end = ", compared with typical values."
    assert exp.reasons().sentence.tolist() == [
        "income is missing (typically 10,000), which raises the prediction by 15.",
        "rate is 0.25 (typically 0.1), which raises the prediction by 2.",
        f"home is (town Bonn, since 2020-01-04), which raises the prediction by 4{end}",
    ]
    assert exp[2].reasons(1, "down").sentence[0].startswith("income is 10,000, which lowers")
    assert exp.reasons().value[2] == ("Bonn", pd.Timestamp("2020-01-04"))


def test_log_odds_are_worded_as_odds():
    X, y = numbers("binary")
    model = linear_model.LogisticRegression().fit(X, y)
    for line in cq.explain_fitted(model, X, scale="link")[:5].reasons().itertuples():
        share = float(
            line.sentence.partition("raises the odds of class 1 by ")[2]
            .partition("%")[0]
            .replace(",", "")
        )
        assert share == pytest.approx(100 * np.expm1(line.effect), rel=5e-3)


def test_rows_without_values_or_pushes_have_no_reasons():
    X, y = numbers()
    exp = cq.explain("linear", X, y, cv=[(np.arange(30), np.arange(30, 40))])
    assert set(exp.reasons().row) <= set(range(30, 40))
    empty = cq.explain_fitted(lambda X: 0 * X[:, 0], X).reasons()
    assert list(empty) == ["row", "rank", "feature", "value", "effect", "sentence"]
    assert empty.empty
    with pytest.raises(ValueError, match="direction must be one of 'up', 'down'"):
        exp.reasons(direction="positive")


def test_the_command_writes_reasons_and_drops_stale_ones(tmp_path):
    arguments = [
        "explain",
        "--example",
        "and_gate",
        "--preset",
        "linear",
        "--pairs",
        "0",
        "--out",
        "o",
    ]
    assert main([*arguments, "--reasons", "2", "--scale", "link"]) == 0
    expected = cq.load("o/explanation.clique").reasons(2)
    pd.testing.assert_frame_equal(pd.read_csv("o/reasons.csv"), expected, check_dtype=False)
    assert main([*arguments, "--overwrite"]) == 0
    assert not (tmp_path / "o" / "reasons.csv").exists()


def test_a_sentence_names_what_the_row_is_compared_with():
    X = pd.DataFrame({"a": [9, 1, 2, 3], "b": [9, 2, 1, 3]})
    exp = cq.explain_fitted(lambda X: X.a * X.b, X, grid={"a": [0]}, pairs=[("a", "b")])
    assert exp.reasons().sentence[0] == (
        "a is 9, which raises the prediction by 81, compared with the values of its grid."
    )
    assert exp.pairs.reasons().sentence[0].endswith("compared with what the two would do apart.")


def test_long_integers_are_written_in_full():
    X = pd.DataFrame({"stamp": 2**60 + np.arange(5)})
    exp = cq.explain_fitted(lambda X: X.stamp - 2**60, X, task="regression", grid="all")
    assert (
        exp[4].reasons().sentence[0].startswith(f"stamp is {2**60 + 4:,} (typically {2**60 + 2:,})")
    )
    assert f"from {2**60 + 1:,} to {2**60 + 3:,} raises the prediction by 2." in str(exp)
