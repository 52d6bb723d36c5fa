import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.svm import LinearSVC

import cliqueml as cq
from tests.samples import TASKS, mixed, needs, numbers


def undated(n):
    """The target of `mixed` follows its dates, which would decide the folds."""
    X, y = mixed(n)
    return X.assign(when=X.when[::-1].array), y


def only_note(*arguments, **options):
    with pytest.warns(cq.CliqueWarning) as caught:
        exp = cq.explain(*arguments, **options)
    assert tuple(str(warning.message) for warning in caught) == exp.notes
    assert caught[0].filename == __file__
    (note,) = exp.notes
    return note


@pytest.mark.parametrize(
    "data", [*(numbers(task, 200) for task in TASKS), undated(200), cq.datasets.and_gate()]
)
def test_clean_data_gives_no_warning_of_any_kind(data):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cq.explain("forest", *data, cv=2).notes == ()


def test_copies_that_are_in_the_bag_are_named():
    X, y = numbers()
    rows = np.tile(np.arange(80), 3)
    assert "exact duplicate" in only_note(RandomForestRegressor(60), X[rows], y[rows], cv="oob")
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


def test_a_preset_says_when_it_takes_ratings_as_classes():
    X, y = numbers("multi-class", 200)
    assert "regression" in only_note("linear", X, y + 3)
    assert cq.explain("linear", X, y + 3, task="regression").settings["task_inferred"] is False


def has_note(explanation, words):
    return any(words in note for note in explanation.notes)


@pytest.mark.parametrize("data", [undated(200), numbers(n=200, gaps=True)])
def test_explained_rows_that_are_in_the_reference_are_noted(data):
    X, y = data
    model = cq.cross_fit("forest", X[:120], y[:120], cv=2, refit=True).final_model
    for rows, words in [(slice(120), "All of"), (slice(80, 160), "About 50% of")]:
        exp = cq.explain_fitted(model, X[rows], y[rows], reference=X[:120])
        assert has_note(exp, f"{words} the explained rows")
    assert cq.explain_fitted(model, X[120:], y[120:], reference=X[:120]).notes == ()


def test_rows_that_match_the_reference_by_chance_are_not_noted():
    X = np.random.default_rng(0).integers(0, 3, (400, 5))
    y = X.sum(axis=1)
    model = Ridge().fit(X[:200], y[:200])
    assert cq.explain_fitted(model, X[200:], y[200:], reference=X[:200]).notes == ()
    assert has_note(cq.explain_fitted(model, X[:200], y[:200], reference=X[:200]), "flatter")


@pytest.mark.parametrize(
    ("task", "disguise"),
    [
        ("regression", np.exp),
        ("binary", lambda y: np.where(y, "paid", "open")),
        ("multi-class", lambda y: (y + 1) % 3 + np.linspace(0, 0.5, len(y))),
    ],
)
def test_a_column_made_from_the_target_is_named_as_leakage(task, disguise):
    X, y = numbers(task, 200)
    exp = cq.explain(
        "forest", pd.DataFrame(X, columns=list("abcd")).assign(late=disguise(y)), y, cv=2
    )
    assert has_note(exp, "'late' alone predicts the target almost perfectly")


@pytest.mark.parametrize("flat", [False, True])
def test_counts_from_zero_are_pointed_to_regression(flat):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 3))
    if flat:
        y = (10 * X[:, 0] + rng.normal(size=400)).clip(0, 9).astype(int)
    else:
        y = rng.poisson(1 + 3 * X[:, 0]).clip(0, 8)
        y[:3] = 7, 8, 9
    exp = cq.explain("linear", X, y)
    assert has_note(exp, "10 whole numbers were taken as classes")
    assert all("task='regression'" in note for note in exp.notes if "classes" in note)


def test_digits_are_not_taken_for_counts():
    assert not has_note(cq.explain("linear", *cq.datasets.digits(), cv=2, n_grid=3), "regression")


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_float32_outputs_far_from_zero_are_noted(engine):
    model = needs("xgboost").XGBRegressor(n_estimators=10)
    X, y = numbers(n=200)
    assert has_note(cq.explain(model, X, y + 1e6, cv=2, engine=engine), "float32")
    assert not has_note(cq.explain(model, X, y + 100, cv=2, engine=engine), "float32")
    assert has_note(cq.explain_fitted(model.fit(X, y + 1e6), X, engine=engine), "float32")
    assert has_note(cq.explain_fitted(model.get_booster(), X, y + 1e6, engine=engine), "float32")
    assert cq.explain(Ridge(), X, y + 1e6).notes == ()


@pytest.mark.parametrize("window", [None, 60])
def test_a_date_that_a_fold_must_extrapolate_is_named(window):
    a, noise = np.random.default_rng(0).normal(size=(2, 300))
    X = pd.DataFrame({"a": a, "day": pd.date_range("2020", periods=300)})
    exp = cq.explain("linear", X, a + noise, cv=TimeSeriesSplit(5, max_train_size=window))
    assert "only part of the range of 'day'," in " ".join(exp.notes)
    assert "part of the range" not in " ".join(cq.explain("linear", X, a + noise).notes)
