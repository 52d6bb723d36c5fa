import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.svm import LinearSVC

import cliqueml as cq
from tests.samples import TASKS, mixed, numbers


def only_note(*arguments, **options):
    with pytest.warns(cq.CliqueWarning) as caught:
        exp = cq.explain(*arguments, **options)
    assert tuple(str(warning.message) for warning in caught) == exp.notes
    assert caught[0].filename == __file__
    (note,) = exp.notes
    return note


@pytest.mark.parametrize(
    "data", [*(numbers(task, 200) for task in TASKS), mixed(200), cq.datasets.and_gate()]
)
def test_clean_data_gives_no_warning_of_any_kind(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cq.explain("forest", *data, cv=2).notes == ()


def test_duplicate_rows_ask_for_groups():
    X, y = numbers()
    rows = np.tile(np.arange(80), 3)
    assert "pass groups" in only_note(RandomForestRegressor(10), X[rows], y[rows])
    assert "pass groups" in only_note(RandomForestRegressor(60), X[rows], y[rows], cv="oob")
    assert cq.explain(Ridge(), X[rows], y[rows], groups=rows).notes == ()


def test_rows_that_agree_by_chance_are_not_duplicates():
    X = np.random.default_rng(0).integers(0, 2, (300, 3))
    assert cq.explain(LogisticRegression(), X, X[:, 0] & X[:, 1]).notes == ()


@pytest.mark.parametrize(
    ("model", "task"),
    [(Ridge(), "regression"), (LogisticRegression(), "binary"), (LinearSVC(), "binary")],
)
def test_a_model_without_skill_says_so(model, task):
    assert "no better than a baseline" in only_note(
        model, numbers(n=300, seed=1)[0], numbers(task, 300)[1]
    )


def test_the_score_is_the_cross_validated_one():
    X, y = numbers()
    score = cq.explain(Ridge(), X, y, cv=KFold(4)).settings["score"]
    assert score["value"] == pytest.approx(
        r2_score(y, cross_val_predict(Ridge(), X, y, cv=KFold(4)))
    )
    X, y = numbers("multi-class")
    score = cq.explain(LogisticRegression(), X, y, cv=KFold(4)).settings["score"]
    assert score["value"] == pytest.approx(
        np.mean(y == cross_val_predict(LogisticRegression(), X, y, cv=KFold(4)))
    )


def test_near_copies_are_named_until_they_are_grouped():
    X, y = numbers(n=200)
    X = pd.DataFrame(X, columns=list("abcd")).assign(twin=lambda f: 0.1 * f.d - 5 * f.a)
    note = only_note(Ridge(), X, y)
    assert all(word in note for word in ("'a'", "'twin'", "group"))
    assert cq.explain(Ridge(), X, y, features={"pair": ["a", "twin"], "b": "b"}).notes == ()


def test_an_extreme_grid_value_is_named_only_where_it_inflates():
    X = np.random.default_rng(0).lognormal(sigma=[1.3, 0.1], size=(400, 2))
    assert "'x0'. Use grid='midpoint'" in only_note(Ridge(), X, X.sum(axis=1))
    assert cq.explain(Ridge(), X, X.sum(axis=1), grid="midpoint").notes == ()
    assert cq.explain(RandomForestRegressor(10), X, np.minimum(X[:, 0], 2)).notes == ()


def test_a_preset_says_when_it_takes_ratings_as_classes():
    X, y = numbers("multi-class", 200)
    assert "regression" in only_note("linear", X, y + 3)
    assert cq.explain("linear", X, y + 3, task="regression").settings["task_inferred"] is False
