import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import TASKS, mixed, needs, numbers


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


def has_note(explanation, words):
    return any(words in note for note in explanation.notes)


def test_a_skewed_feature_in_a_logistic_pipeline_is_named():
    rng = np.random.default_rng(2)
    X = np.column_stack([rng.lognormal(0, 1.1, 500), rng.normal(size=500)])
    y = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std() + X[:, 1] - 1 > rng.logistic(size=500)
    folds = cq.cross_fit(make_pipeline(StandardScaler(), LogisticRegression()), X, y, cv=2)
    default, exact = (cq.explain(folds, X, y, grid=grid) for grid in ("quantile", "all"))
    assert 1.4 < default.values[:, 0].mean() / exact.values[:, 0].mean() < 1.6
    assert has_note(default, "inflates the importance of 'x0'.")


@pytest.mark.parametrize("data", [mixed(200), numbers(n=200, gaps=True)])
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


@pytest.mark.parametrize(("correlation", "noted"), [(0.956, True), (-0.93, True), (0.85, False)])
def test_a_near_copy_that_reverses_a_direction_is_noted(correlation, noted):
    a, noise = np.random.default_rng(0).normal(size=(2, 300))
    X = pd.DataFrame({"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * noise})
    exp = cq.explain_fitted(lambda rows: 2 * rows.a - np.sign(correlation) * rows.b, X)
    assert has_note(exp, "one can reverse another's direction: 'a', 'b'") == noted
    assert exp.settings.get("collinear_sets") == ([["a", "b"]] if noted else None)


def daily():
    X, y = numbers(n=120)
    return pd.DataFrame(X).add_prefix("x").assign(day=pd.date_range("2024", periods=120)), y


@pytest.mark.parametrize(
    ("arrange", "options", "named"),
    [
        (lambda X: X, {}, "'day'"),
        (lambda X: X.assign(day=X.day[::-1].array), {}, "'day'"),
        (lambda X: X.set_index("day"), {}, "the index"),
        (lambda X: pl.from_pandas(X).cast({"day": pl.Date}), {}, "'day'"),
        (lambda X: X.set_index(["x3", "day"]), {}, None),
        (lambda X: X, {"cv": KFold(2, shuffle=True)}, "'day'"),
        (lambda X: X, {"cv": TimeSeriesSplit(2)}, None),
        (lambda X: X, {"groups": np.arange(120) // 20}, None),
        (lambda X: X.assign(day=X.day.sample(frac=1, random_state=0).array), {}, None),
        (lambda X: X.assign(day=X.day[0]), {}, None),
    ],
)
def test_sorted_dates_in_shuffled_folds_are_noted(arrange, options, named):
    X, y = daily()
    exp = cq.explain("linear", arrange(X), y, n_grid=3, **{"cv": 2} | options)
    notes = [note for note in exp.notes if "time order" in note]
    assert len(notes) == (named is not None)
    assert all(f"by {named}," in note and "TimeSeriesSplit" in note for note in notes)


def test_a_fitted_model_gets_no_note_on_time_order():
    assert not has_note(cq.explain_fitted(lambda rows: rows.x0, *daily()), "time order")


def test_the_command_has_its_own_remedy_for_time_order(capsys):
    X, y = daily()
    X.assign(y=y).to_csv("days.csv", index=False)
    for line in ("explain days.csv --target y --preset linear --cv 2 --out out", "show out"):
        assert main(line.split()) == 0
        text = " ".join(capsys.readouterr().out.split())
        assert "Pass --groups with each row's period" in text


def test_every_collinear_set_is_kept():
    base = np.random.default_rng(0).normal(size=(300, 40))
    exp = cq.explain(Ridge(), np.hstack([base, base]), base.sum(axis=1), cv=2)
    exp.save("result.clique")
    sets = cq.load("result.clique").settings["collinear_sets"]
    assert sorted(sets) == sorted([f"x{j}", f"x{j + 40}"] for j in range(40))
    assert has_note(exp, "(40 in all), see settings['collinear_sets']")


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_float32_outputs_far_from_zero_are_noted(engine):
    model = needs("xgboost").XGBRegressor(n_estimators=10)
    X, y = numbers(n=200)
    assert has_note(cq.explain(model, X, y + 1e6, cv=2, engine=engine), "float32")
    assert not has_note(cq.explain(model, X, y + 100, cv=2, engine=engine), "float32")
    assert has_note(cq.explain_fitted(model.fit(X, y + 1e6), X, engine=engine), "float32")
    assert has_note(cq.explain_fitted(model.get_booster(), X, y + 1e6, engine=engine), "float32")
    assert cq.explain(Ridge(), X, y + 1e6).notes == ()


def test_a_model_without_names_is_not_silently_given_another_order():
    X, y = numbers()
    model = Ridge().fit(X, y)
    frame = pd.DataFrame(X).add_prefix("x")
    train, new = frame[:40], frame[40:].iloc[:, ::-1]
    with pytest.warns(cq.CliqueWarning, match="in another order than reference"):
        cq.explain_fitted(model, new, reference=train)
    for one, rows in [(model, frame[40:]), (Ridge().fit(frame, y), new), (lambda X: X.x0, new)]:
        assert "another order" not in " ".join(cq.explain_fitted(one, rows, reference=train).notes)


@pytest.mark.parametrize("window", [None, 60])
def test_a_date_that_a_fold_must_extrapolate_is_named(window):
    a, noise = np.random.default_rng(0).normal(size=(2, 300))
    X = pd.DataFrame({"a": a, "day": pd.date_range("2020", periods=300)})
    exp = cq.explain("linear", X, a + noise, cv=TimeSeriesSplit(5, max_train_size=window))
    assert "only part of the range of 'day'," in " ".join(exp.notes)
    assert "part of the range" not in " ".join(cq.explain("linear", X, a + noise).notes)
