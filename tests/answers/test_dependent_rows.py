"""With no options, copies and neighbours in time stay in one fold, and count as one draw."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

import cliqueml as cq
from cliqueml._cli import main

FOREST = ExtraTreesRegressor(15)


def noisy(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 5)), columns=["true", "a", "b", "c", "d"])
    return X, (X.true + rng.normal(size=n)).to_numpy()


def drifting(seed, drift=0.3, n=400):
    rng = np.random.default_rng(seed)
    true, noise, steps, others = rng.normal(size=(4, n))
    X = pd.DataFrame({"true": true, "walk": others.cumsum()}, pd.date_range("2020", periods=n))
    return X, true + noise + drift * steps.cumsum()


def selected(exp):
    return exp.significance().query("selected").index.tolist()


def says(exp, words):
    return any(words in note for note in exp.notes)


@pytest.mark.parametrize(
    "rows", [np.tile(np.arange(300), 3), np.random.default_rng(0).integers(300, size=800)]
)
def test_a_table_with_copies_gives_what_its_distinct_rows_give(rows):
    X, y = noisy()
    once = cq.explain(FOREST, X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exp = cq.explain(FOREST, X.iloc[rows], y[rows])
    assert pd.Series(exp.fold).groupby(rows).nunique().max() == 1
    assert exp.settings["score"]["value"] == pytest.approx(once.settings["score"]["value"], abs=0.1)
    assert selected(exp) == selected(once) == ["true"]
    assert says(exp, f"Only {len(set(rows))} of the {len(rows)} rows are distinct")


def test_a_fitted_model_s_copies_do_not_narrow_the_intervals():
    X, y = noisy()
    model = Ridge().fit(*noisy(seed=1))
    rows = np.tile(np.arange(300), 3)
    once, thrice = (
        cq.explain_fitted(model, X.iloc[r], y[r], reference=X) for r in (rows[:300], rows)
    )
    pd.testing.assert_frame_equal(thrice.summary(), once.summary())


def test_a_search_is_tuned_with_the_copies_together():
    X, y = noisy()
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 30]})
    folds = cq.cross_fit(search, pd.concat([X] * 3), np.tile(y, 3))
    assert folds.best_params == {"n_neighbors": 30}


@pytest.mark.parametrize("n_columns", [3, 6, 9])
def test_rows_that_are_equal_by_chance_are_no_copies_unless_the_table_was_stored_twice(n_columns):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(600, n_columns))
    y = X[:, 0] + rng.integers(3, size=600)
    assert cq.explain(Ridge(), X, y).notes == ()
    assert says(cq.explain(Ridge(), np.tile(X, (2, 1)), np.tile(y, 2)), "600 of the 1,200")


def test_a_common_kind_of_row_is_no_copy():
    X, y = noisy()
    is_active = np.arange(300) >= 90
    assert cq.explain(Ridge(), X.mul(is_active, axis=0), y * is_active).notes == ()


@pytest.mark.parametrize("own", [{"cv": KFold(5)}, {"groups": np.arange(900) // 10}])
def test_the_caller_s_splitter_or_groups_win_over_copies(own):
    X, y = noisy()
    with pytest.warns(cq.CliqueWarning, match="have an exact duplicate"):
        exp = cq.explain(Ridge(), pd.concat([X] * 3), np.tile(y, 3), **own)
    assert pd.Series(exp.fold).groupby(np.arange(900) // 10).nunique().max() == 1


@pytest.mark.parametrize(
    "arrange",
    [
        lambda X: X,
        lambda X: X.reset_index(names="day"),
        lambda X: X.to_period("D"),
        lambda X: X.reset_index(names="day").astype({"day": str}),
        lambda X: X.assign(shop=1).set_index("shop", append=True).swaplevel(),
        lambda X: pl.from_pandas(X.reset_index(names="day")).cast({"day": pl.Date}),
    ],
)
def test_each_fold_is_one_stretch_of_time_in_any_order_of_rows(arrange):
    X, y = drifting(0)
    order = np.random.default_rng(0).permutation(400)
    exp = cq.explain("linear", arrange(X.iloc[order]), y[order], n_grid=3)
    np.testing.assert_array_equal(exp.fold, order // 80)
    assert says(exp, "the folds hold out stretches of time")


def test_a_target_that_does_not_persist_is_shuffled_as_without_dates():
    X, y = drifting(0, drift=0)
    exp = cq.explain(Ridge(), X, y)
    np.testing.assert_array_equal(exp.fold, cq.explain(Ridge(), X.reset_index(drop=True), y).fold)
    assert exp.notes == ()


def test_the_caller_s_splitter_or_groups_win_over_time():
    X, y = drifting(0)
    for own in ({"cv": KFold(5, shuffle=True)}, {"groups": np.arange(400) % 50}):
        with pytest.warns(cq.CliqueWarning, match="just before and after"):
            exp = cq.explain(Ridge(), X, y, **own)
        assert np.count_nonzero(np.diff(exp.fold)) > 200


def test_repeats_move_the_cuts_and_every_model_sees_every_class():
    X, y = drifting(0)
    tests = [test for _, test in cq.cross_fit(Ridge(), X, y, repeats=2).splits]
    assert not any(np.array_equal(a, b) for a in tests[:5] for b in tests[5:])
    early = np.arange(400) < 60
    assert all(early[train].any() for train, _ in cq.cross_fit("linear", X, early).splits)


def test_an_unrelated_walk_is_seldom_significant_beside_a_drifting_target():
    found = [selected(cq.explain(FOREST, *drifting(seed), n_grid=10)) for seed in range(12)]
    assert sum("walk" in one for one in found) <= 1
    assert sum("true" in one for one in found) >= 10


@pytest.mark.parametrize("drift", [0, 0.3])
def test_a_useless_trend_is_seldom_significant_when_each_model_looks_back(drift):
    found = []
    for seed in range(12):
        X, y = drifting(seed, drift, n=300)
        X = X.reset_index(drop=True).assign(day=np.arange(300))
        found.append(cq.CliqueSelector(Ridge(), cv=TimeSeriesSplit(5)).fit(X, y).support_)
    true, walk, day = np.sum(found, axis=0)
    assert true >= 11
    assert max(walk, day) <= 1


def test_a_true_trend_is_found_when_each_model_looks_back():
    X, y = drifting(0, drift=0)
    exp = cq.explain(
        Ridge(), X.assign(day=range(400)), y + np.arange(400) / 50, cv=TimeSeriesSplit()
    )
    assert sorted(selected(exp)) == ["day", "true"]


def test_the_tests_in_time_are_saved_and_hold_in_a_selection():
    exp = cq.explain(FOREST, *drifting(1))
    loaded = cq.load(exp.save("days.clique"))
    for rows in (slice(None), slice(200)):
        pd.testing.assert_frame_equal(loaded[rows].significance(), exp[rows].significance())
        pd.testing.assert_frame_equal(loaded[rows].summary(), exp[rows].summary())
    assert exp.summary().direction.to_dict() == {"true": "up", "walk": "none"}


def test_the_command_finds_the_dates_in_a_file(capsys):
    X, y = drifting(0)
    X.assign(y=y).to_csv("days.csv", index_label="day")
    assert main(["explain", "days.csv", "--target", "y", "--preset", "linear"]) == 0
    assert "The target persists along 'day'" in capsys.readouterr().out
