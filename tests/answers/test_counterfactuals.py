"""Every counterfactual meets its goal and its limits, by the model's own predict."""

import json
import pickle
from itertools import combinations, product

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import compose, ensemble, linear_model, model_selection, pipeline, preprocessing

import cliqueml as cq
from cliqueml._cli import main
from tests.samples import needs, numbers


def loans(seed=0, n=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.integers(100, 5000, n),
            "rate": rng.uniform(1, 9, n).round(2),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.integers(20, 200, n)),
            "home": pd.Categorical(rng.choice(["own", "rent", "parents"], n)),
            "years": rng.integers(1, 5, n),
            "late": rng.random(n) < 0.3,
        },
        index=1000 + np.arange(n),
    )
    risk = X.amount / 1500 + X.rate / 4 - X.income.fillna(50) / 60 + (X.home == "rent") + X.late
    return X, risk - 0.2 * X.years + 0.3 * rng.normal(size=n)


def applied(X, changes):
    rows = [row | change for row, change in zip(X.to_dict("records"), changes, strict=True)]
    return pd.DataFrame(rows, X.index).astype(X.dtypes)


def booster(X, y):
    kind = "LGBMRegressor" if y.dtype == float else "LGBMClassifier"
    return getattr(needs("lightgbm"), kind)(n_estimators=25, min_child_samples=5, verbose=-1).fit(
        X, y
    )


LIMITS = {
    "amount": "down",
    "rate": (2.5, 6),
    "income": "up",
    "home": ["own", "parents"],
    "late": None,
}


@pytest.mark.parametrize("seed", range(4))
def test_answers_meet_the_goal_and_the_limits(seed):
    X, risk = loans(seed)
    y = risk if seed % 2 else pd.Series(np.where(risk > 1.5, "bad", "good"))
    model = booster(X, y)
    goal = [{"to": "good"}, {"below": 0.5}, {"above": 0.9}, {"above": 3.5}][seed]
    rows = X[:60]
    explainer = cq.Explainer(model, X, engine="predict" if seed > 1 else "trees")
    found = explainer.counterfactuals(rows, vary=LIMITS, max_changes=2, **goal)
    new = applied(rows, found.changes)
    outputs = model.predict(new) if seed % 2 else model.predict_proba(new)[:, 1]
    meets = (
        model.predict(new) == "good"
        if seed == 0
        else outputs < 0.5
        if seed == 1
        else outputs > goal["above"]
    )
    assert found.index.equals(rows.index)
    np.testing.assert_array_equal(found.found, meets)
    np.testing.assert_allclose(found.prediction, outputs)
    assert found.n_changes.tolist() == [len(change) for change in found.changes]
    assert found.n_changes.max() == 2
    assert found.cost.isna().equals(~found.found)
    is_changed = (new != rows) & new.notna()
    assert new.amount.between(X.amount.min(), rows.amount).all()
    assert new.rate[is_changed.rate].between(2.5, 6).all()
    assert new.rate.equals(new.rate.round(2))
    assert (new.income > rows.income)[is_changed.income].all()
    assert not (new.income % 1).any()
    assert set(new.home[is_changed.home]) <= {"own", "parents"}
    assert not is_changed.years.any()


def test_the_fewest_changes_are_those_of_an_exhaustive_search():
    X, risk = loans()
    X = X.drop(columns=["home", "late", "income"])
    model = booster(X, risk)
    grid = {name: X[name].quantile([0, 0.3, 0.6, 1], interpolation="lower").tolist() for name in X}
    found = cq.Explainer(model, X, grid=grid).counterfactuals(X[:25], below=0.2)
    changes = [
        dict(zip(names, values, strict=True))
        for size in range(4)
        for names in combinations(grid, size)
        for values in product(*map(grid.get, names))
    ]
    for i in range(25):
        meets = model.predict(applied(X.iloc[[i] * len(changes)], changes)) < 0.2
        assert found.found.iloc[i] == meets.any()
        assert found.n_changes.iloc[i] == (len(changes[meets.argmax()]) if meets.any() else 0)


def test_a_change_goes_no_further_than_it_must():
    X = pd.DataFrame({"a": np.arange(1001), "b": np.arange(1001) % 2})
    (line,) = (
        cq.Explainer(lambda X: 1.0 * X.a, X)
        .counterfactuals({"a": 900, "b": 0}, below=520)
        .itertuples()
    )
    assert 515 <= line.changes["a"] < 520
    assert type(line.changes["a"]) is int
    assert line.cost == pytest.approx((900 - line.changes["a"]) / 1000, abs=0.02)
    assert line.sentence == (
        f"If a were {line.changes['a']} rather than 900, "
        f"the prediction would be {line.changes['a']} rather than 900."
    )


def test_changes_that_help_only_together_are_found():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 6))).add_prefix("v")
    explainer = cq.Explainer(lambda X: 1.0 * ((X.v1 > 0.8) & (X.v3 < 0.2) & (X.v5 > 0.7)), X)
    row = dict.fromkeys(X, 0.5)
    assert set(explainer.counterfactuals(row, above=0.5).changes[0]) == {"v1", "v3", "v5"}
    (line,) = explainer.counterfactuals(row, above=0.5, max_changes=2).itertuples()
    assert (line.found, line.changes, line.prediction) == (False, {}, 0)
    assert line.sentence.startswith("Nothing was found within 2 changes")


def test_a_group_moves_to_values_seen_together_and_a_lone_change_may_be_unlike_the_reference():
    rng = np.random.default_rng(0)
    size = rng.uniform(20, 200, 300).round()
    X = pd.DataFrame(
        {
            "size": size,
            "rooms": (size / 20 + rng.normal(0, 0.3, 300)).round(),
            "age": rng.random(300),
        }
    )

    def model(X):
        return X["size"] + X.age

    row = X[X["size"] < 50][:1]
    together = cq.Explainer(model, X, feature_groups={"space": ["size", "rooms"]})
    (line,) = together.counterfactuals(row, above=160).itertuples()
    assert line.n_changes == 1
    assert (X[["size", "rooms"]] == pd.Series(line.changes)).all(axis=1).any()
    assert "unlike" not in line.sentence
    alone = cq.Explainer(model, X, feature_groups={"size": ["size"]})  # So that it is not tied.
    assert (
        "unlike the reference: its size" in alone.counterfactuals(row, above=160).sentence.iloc[0]
    )
    assert "unlike" not in alone.counterfactuals(row, above=model(row).iloc[0] + 1).sentence.iloc[0]
    with pytest.raises(ValueError, match="Name its group, 'space'"):
        together.counterfactuals(row, above=160, vary=["rooms"])


def test_a_class_is_what_the_model_itself_chooses():
    X, y = numbers("binary")
    model = model_selection.FixedThresholdClassifier(
        linear_model.LogisticRegression(), threshold=0.9
    )
    explainer = pickle.loads(pickle.dumps(cq.Explainer(model.fit(X, y), X, scale="link")))
    found = explainer.counterfactuals(X[:20], to=1)
    assert found.found.all()
    assert (found.prediction >= 0.9).all()
    assert found.n_changes.any()


@pytest.mark.parametrize("grid", ["uniform", "conditional"])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_any_frame_and_grid_keeps_the_types(library, grid):
    X, risk = loans(n=150)
    X = X.drop(columns="income").astype({"home": str})
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["home"]), remainder=preprocessing.StandardScaler()
    )
    model = pipeline.make_pipeline(encoder, linear_model.Ridge()).fit(library(X), risk)
    found = cq.Explainer(model, library(X), grid=grid).counterfactuals(library(X[:15]), below=0)
    assert found.n_changes.max() > 1
    np.testing.assert_allclose(
        model.predict(library(applied(X[:15], found.changes))), found.prediction
    )
    assert (found.prediction < 0).all()


def test_dates_and_offsets():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "n": np.arange(200) % 7})
    explainer = cq.Explainer(lambda X: 1.0 * X.day.dt.day_of_year, X)
    found = explainer.counterfactuals(X[-1:], below=100, vary={"day": ("2020-04-05", None)})
    assert found.changes.iloc[0] == {"day": pd.Timestamp("2020-04-05")}
    X, y = numbers()
    model = linear_model.PoissonRegressor().fit(X, np.exp(y / 3))
    found = cq.Explainer(model, X).counterfactuals(X[:5], above=12, offset=np.full(5, np.log(10)))
    new = applied(pd.DataFrame(X[:5]).add_prefix("x"), found.changes).to_numpy()
    np.testing.assert_allclose(10 * model.predict(new), found.prediction)
    assert (found.prediction[found.found] > 12).all()
    assert found.n_changes.any()


@pytest.fixture(scope="module")
def lender():
    X, risk = loans()
    return cq.Explainer(booster(X, risk > 1.5), X), X[:3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one goal.*got none"),
        ({"to": True, "below": 0.5}, "got to and below"),
        ({"to": "maybe"}, "to must be one of the classes False, True"),
        ({"below": "low"}, "below must be a number"),
        ({"above": -np.inf}, "above must be a number, and finite"),
        ({"below": 30}, "for a chance, from 0 to 1, such as 0.3 for 30%; got 30"),
        ({"to": True, "vary": ["amout"]}, "Did you mean 'amount'"),
        ({"to": True, "vary": []}, "vary is empty"),
        ({"to": True, "vary": {"home": ["rented"]}}, "no level 'rented'. Did you mean 'rent'"),
        ({"to": True, "vary": {"home": "up"}}, "has no order"),
        ({"to": True, "vary": {"rate": "lower"}}, "Give None, 'up', 'down'"),
        ({"to": True, "vary": {"rate": (20, 30)}}, "No value lies within it"),
        ({"to": True, "vary": {"rate": (6, 3)}}, "No value lies within it"),
        ({"to": True, "vary": {"years": [9]}}, "only values from about 1 to 4"),
        ({"to": True, "vary": {"years": [2.5]}}, "only whole numbers"),
        ({"to": True, "max_changes": 50}, "max_changes must be a whole number from 1 to 10"),
    ],
)
def test_a_bad_request_is_refused_by_name(lender, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lender[0].counterfactuals(lender[1], **options)


def test_an_impossible_goal_has_no_answer_and_a_huge_search_is_refused(lender):
    explainer, rows = lender
    assert not explainer.counterfactuals(rows, below=0).found.any()
    with pytest.raises(ValueError, match="the limit is 2,000,000,000"):
        explainer.counterfactuals(rows.iloc[np.zeros(600_000, int)], below=0.5)
    X, y = numbers("multi-class")
    several = cq.Explainer(ensemble.RandomForestClassifier(3).fit(X, y), X)
    with pytest.raises(ValueError, match="Pass output= to Explainer, or use to="):
        several.counterfactuals(X[0], below=0.5)


def test_the_command_gives_the_same_answers(capsys):
    X, risk = loans()
    X = X.drop(columns="late").reset_index(drop=True)
    model = booster(X, pd.Series(np.where(risk > 1.5, "bad", "good")))
    joblib.dump(model, "model.joblib")
    X.assign(risk=risk.to_numpy()).to_csv("all.csv", index=False)
    X[:12].to_csv("few.csv", index=False)
    files = ["few.csv", "--model-file", "model.joblib", "--trust-model", "--reference", "all.csv"]
    limits = ["--vary", "amount=down", "--vary", "rate=2.5:6", "--vary", "home=own,parents"]
    assert (
        main(["counterfactuals", *files, "--to", "good", *limits, "--json", "--out", "a.csv"]) == 0
    )
    vary = {name: LIMITS[name] for name in ("amount", "rate", "home")}
    expected = cq.Explainer(model, X).counterfactuals(X[:12], to="good", vary=vary)
    assert [
        one["changes"] for one in json.loads(capsys.readouterr().out)
    ] == expected.changes.tolist()
    assert pd.read_csv("a.csv").sentence.tolist() == expected.sentence.tolist()
    assert main(["counterfactuals", *files]) == 1
    assert "Give one goal: --to a class, or --below or --above" in capsys.readouterr().err


def test_the_command_reads_true_and_false_and_drops_no_limit(capsys):
    X = pd.DataFrame({"amount": np.arange(40.0), "insured": [False, True] * 20})
    joblib.dump(linear_model.LinearRegression().fit(X, 9 * X.insured), "model.joblib")
    X.to_csv("all.csv", index=False)
    files = ["all.csv", "--model-file", "model.joblib", "--trust-model", "--reference", "all.csv"]
    command = ["counterfactuals", *files, "--above", "5", "--vary"]
    assert main([*command, "insured=true", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["changes"] == {"insured": True}
    assert main([*command, "amount=down", "--vary", "amount=5:30"]) == 1
    assert "names a feature twice" in capsys.readouterr().err


def test_a_column_that_is_mostly_zero_moves_little_further_than_it_must():
    X = pd.DataFrame({"debt": np.r_[np.zeros(900), np.arange(100, 10_100, 100)]})
    found = cq.Explainer(lambda X: X.debt, X).counterfactuals({"debt": 0}, above=2500)
    assert 2500 < found.changes[0]["debt"] < 2800


@pytest.mark.parametrize("dtype", [str, "category"])
def test_levels_that_the_grid_leaves_out_are_tried(dtype):
    levels = [f"B{k:02}" for k in range(40)]
    X = pd.DataFrame({"branch": levels * 3}).astype(dtype)
    explainer = cq.Explainer(lambda X: X.branch.astype(str).str[1:].astype(float), X, n_grid=5)
    for k in (3, 17, 38):
        found = explainer.counterfactuals(X[:1], above=k + 0.5, vary="branch")
        assert found.prediction[0] > k
    best = cq.Explainer(lambda X: 1.0 * (X.branch == "B21"), X, n_grid=2)
    assert best.counterfactuals(X[:1], above=0.5).changes[0] == {"branch": "B21"}


@pytest.mark.parametrize("limit", [None, (1840, 4000), "down"])
def test_a_custom_grid_is_never_left(limit):
    X = pd.DataFrame({"amount": np.arange(100, 5100, 25)})
    model = linear_model.LinearRegression().fit(X, X.amount)
    explainer = cq.Explainer(
        model, X, grid={"amount": [*np.arange(250, 5001, 250) + 1e-12, 1800.5]}
    )
    for one in (explainer, pickle.loads(pickle.dumps(explainer))):
        found = one.counterfactuals({"amount": 3000}, below=1860, vary={"amount": limit})
        assert found.changes[0] == ({} if isinstance(limit, tuple) else {"amount": 1750})


def test_a_model_with_an_exposure_is_not_taken_to_have_none():
    sm = needs("statsmodels.api")
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"one": 1.0, "age": rng.uniform(0, 2, 100)})
    model = sm.GLM(rng.poisson(50 * np.exp(X.age)), X, sm.families.Poisson(), exposure=[50] * 100)
    explainer = cq.Explainer(model.fit(), X)
    row = {"one": 1.0, "age": 1.5}
    with pytest.raises(ValueError, match="Pass offset="):
        explainer.counterfactuals(row, below=100)
    assert explainer.counterfactuals(row, below=100, offset=np.log(50)).n_changes[0] == 1
    assert not explainer.explain(row, offset=np.log(50)).notes


def test_levels_that_are_numbers_are_written_as_codes():
    X = pd.DataFrame({"zip": pd.Categorical([10001, 94110] * 50)})
    explainer = cq.Explainer(lambda X: 2.0 * (X.zip == 94110), X)
    exp = explainer.explain(X)
    assert "being 94110 rather than 10001" in repr(exp)
    assert exp.reasons(1).sentence[0].startswith("zip is 94110 (typically 10001),")
    (sentence,) = explainer.counterfactuals(X[1:2], below=1).sentence
    assert sentence.startswith("If zip were 10001 rather than 94110,")
