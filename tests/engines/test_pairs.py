"""Pairs: every engine against the plain formula, and what users see of them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import ensemble, linear_model, svm

import cliqueml as cq
from cliqueml._cli import main
from tests import naive
from tests.samples import assert_close, encoded, mixed, needs, numbers, real_data


def framed(task, **options):
    X, y = numbers(task, **options)
    return pd.DataFrame(X, columns=list("abcd")), y


def softmax(raw):
    return special.softmax(raw if raw.shape[1] > 1 else np.hstack([0 * raw, raw]), axis=1)


def shares(raw):
    return np.clip(raw, 0, 1)


FOREST = {"n_estimators": 4, "min_samples_leaf": 2}
BOOSTED = {"max_iter": 6, "min_samples_leaf": 4}
#: The task, the model, its additive scores, and the link from those.
CASES = [
    (
        "multi-output",
        ensemble.RandomForestRegressor(**FOREST),
        lambda m, X: m.predict(X),
        np.asarray,
    ),
    ("binary", ensemble.RandomForestClassifier(**FOREST), lambda m, X: m.predict_proba(X), shares),
    (
        "multi-class",
        ensemble.ExtraTreesClassifier(**FOREST),
        lambda m, X: m.predict_proba(X),
        shares,
    ),
    (
        "binary",
        ensemble.HistGradientBoostingClassifier(**BOOSTED),
        lambda m, X: m.decision_function(X),
        softmax,
    ),
    (
        "multi-class",
        ensemble.HistGradientBoostingClassifier(**BOOSTED),
        lambda m, X: m.decision_function(X),
        softmax,
    ),
    (
        "positive",
        ensemble.HistGradientBoostingRegressor(loss="poisson", **BOOSTED),
        lambda m, X: np.log(m.predict(X)),
        np.exp,
    ),
]


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize(("task", "model", "scores", "link"), CASES)
def test_engines_equal_the_twin(task, model, scores, link, engine):
    model.set_params(random_state=0).fit(*framed(task, n=150, seed=1, gaps=True))
    X, y = framed(task, n=40, gaps=True)
    exp = cq.explain_fitted(model, X, y, pairs=6, n_grid=5, engine=engine).pairs
    assert exp.engine == engine
    truth = np.eye(y.max() + 1)[y] if exp.classes else y.reshape(40, -1)
    own = scores(model, X).reshape(40, -1)
    values = []
    effects = []
    for pair in exp.feature_names:
        D = naive.interaction(lambda rows: scores(model, rows), X, pair, n_grid=5)
        values.append(((link(own - D) - truth) ** 2).mean(1) - ((link(own) - truth) ** 2).mean(1))
        D = D - D.mean(axis=1, keepdims=True) * (link is softmax and task == "multi-class")
        effects.append(D[np.arange(40), y if task == "multi-class" else -(task == "binary")])
    assert sorted(exp.feature_names) == [(a, b) for a in "abcd" for b in "abcd" if a < b]
    assert_close(exp.values, np.transpose(values))
    assert_close(exp.effects, np.transpose(effects))


def agree(run, tolerance=1e-9):
    trees, predict = (run(engine=engine).pairs for engine in ("trees", "predict"))
    for what in ("values", "effects"):
        assert_close(trees.to_frame(what)[predict.feature_names], predict.to_frame(what), tolerance)


def test_engines_agree_on_levels_groups_long_grids_repeats_and_out_of_bag():
    X, y = mixed(90)
    X["town"] = [f"t{k % 70}" for k in range(90)]
    options = {"feature_groups": {"both": ["count", "flag"]}, "grid": "all"}
    options["pairs"] = [("town", "size"), ("both", "grade"), ("size", "both")]
    folds = cq.cross_fit(
        encoded(ensemble.RandomForestRegressor(3)),
        X[:90],
        y,
        cv=[(np.arange(80), np.arange(80, 90))],
        repeats=2,
    )
    agree(lambda engine: cq.explain(folds, X, y, engine=engine, **options))
    X, y = numbers("multi-class")
    bag = cq.cross_fit(ensemble.RandomForestClassifier(15), X, y, cv="oob")
    agree(lambda engine: cq.explain(bag, X, y, engine=engine, pairs=6, n_grid=4, loss="log_loss"))


@pytest.mark.parametrize("task", ["regression", "binary", "multi-class"])
@pytest.mark.parametrize(
    ("library", "name"), [("lightgbm", "LGBM"), ("xgboost", "XGB"), ("catboost", "CatBoost")]
)
def test_engines_agree_on_boosters(library, name, task):
    X, y = numbers(task, n=200, gaps=True)
    model = getattr(needs(library), name + ("Regressor" if task == "regression" else "Classifier"))
    quiet = {"verbose": -1} if library == "lightgbm" else {}
    folds = cq.cross_fit(model(n_estimators=4, **quiet), X, y, cv=2)
    agree(lambda engine: cq.explain(folds, X, y, engine=engine, pairs=6, n_grid=4), 1e-4)


def test_engines_agree_on_survival_offsets_and_a_class_that_a_fold_lacks():
    X, rate = numbers("positive", n=120)
    needs("sksurv")
    for preset in ("forest", "boosting"):
        y = np.c_[rate, np.arange(120) % 4 > 0]
        folds = cq.cross_fit(preset, X, y, task="survival", cv=2)
        agree(lambda engine: cq.explain(folds, X, y, engine=engine, pairs=[(0, 1)], n_grid=3), 1e-7)  # noqa: B023
    agree(
        lambda engine: cq.explain(
            "boosting",
            X,
            rate,
            offset=X[:, 3],
            loss="poisson",
            cv=2,
            pairs=[(0, 1)],
            n_grid=3,
            engine=engine,
        )
    )
    labels = np.where(np.arange(120) == 0, -1, rate > 1)
    lacking = cq.cross_fit(ensemble.GradientBoostingClassifier(n_estimators=5), X, labels, cv=2)
    agree(lambda engine: cq.explain(lacking, X, labels, engine=engine, pairs=[(0, 1)], n_grid=3))


@pytest.mark.parametrize(
    ("task", "model"),
    [
        ("binary", linear_model.LogisticRegression()),
        ("multi-class", linear_model.LogisticRegression()),
        ("binary", svm.LinearSVC()),
        ("binary", ensemble.GradientBoostingClassifier(max_depth=1, n_estimators=20)),
        ("positive", linear_model.PoissonRegressor()),
        ("regression", linear_model.Ridge()),
    ],
    ids=str,
)
def test_an_additive_model_gives_exactly_zero(task, model):
    exp = cq.explain(model, *numbers(task), pairs=3, n_grid=5, cv=2)
    assert exp.values.any()
    assert not exp.pairs.values.any()
    assert not exp.pairs.effects.any()
    assert not exp.pairs.significance().selected.any()


@pytest.mark.parametrize(
    ("name", "leaders"),
    [
        ("and_gate", {("v1", "v2")}),
        ("corners", {("v1", "v2")}),
        ("interaction", {("v1", "v3"), ("v2", "v3")}),
    ],
)
def test_the_paper_s_pairs_lead_and_are_selected(name, leaders):
    pairs = cq.explain("forest", *getattr(cq.datasets, name)(), pairs=3).pairs
    assert set(pairs.feature_names[: len(leaders)]) == leaders
    assert set(pairs.significance().query("selected").index) == leaders


def test_cement_and_age_are_among_the_leaders():
    exp = cq.explain("forest", pd.read_csv(real_data("concrete.csv")), "Strength", pairs=3)
    assert ("Cement", "Age") in exp.pairs.feature_names


@pytest.mark.parametrize(("sign", "direction"), [(1, "up"), (-1, "down")])
def test_screening_by_predict_finds_a_product_and_its_direction(sign, direction):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20))).add_prefix("x")

    def model(X):
        return X.x0 + X.x1 + sign * X.x17 * X.x5

    pairs = cq.explain_fitted(model, X, model(X), pairs=1).pairs
    assert pairs.summary().direction.to_dict() == {("x5", "x17"): direction}
    tests = pairs.significance()
    assert tests.q_value.iloc[0] == pytest.approx(190 * tests.p_value.iloc[0])


def test_pairs_are_saved_selected_and_drawn():
    exp = cq.explain("forest", *cq.datasets.interaction(150), pairs=4, repeats=2, cv=2)
    for again in (
        cq.load(exp[20:].save("a.clique")).pairs,
        cq.load(exp.pairs[20:].save("b.clique")),
        pickle.loads(pickle.dumps(exp)).pairs[20:],
    ):
        np.testing.assert_array_equal(again.stderr, exp.pairs.stderr[20:])
        pd.testing.assert_frame_equal(again.significance(), exp.pairs[20:].significance())
        pd.testing.assert_frame_equal(again.summary(), exp.pairs[20:].summary())
    assert len(exp.pairs.top(0).value.iloc[0]) == 2
    tiles = cq.plot.pairs(exp).images[0].get_array()
    assert sorted(set(tiles.compressed())) == sorted(exp.pairs.summary()["mean"])
    dots = cq.plot.pairs(exp, ("v3", "v1"))
    assert dots.get_xlabel() == "v3"
    assert sorted(dots.collections[0].get_array()) == sorted(
        exp.pairs.to_frame("effects")["v1", "v3"]
    )
    for plot in (cq.plot.ranking, cq.plot.beeswarm, cq.plot.heatmap, lambda e: cq.plot.row(e, 0)):
        assert plot(exp.pairs).has_data()
    assert cq.report(exp.pairs, "pairs.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": 0}, "pairs must be"),
        ({"pairs": ("x0", "x1")}, "a list such as"),
        ({"pairs": [("x0", "x9")]}, "'x9', which is not an explained"),
        ({"pairs": [("x0", "x0")]}, "share a column"),
        ({"pairs": 2, "grid": "conditional"}, "grid that all rows share"),
        ({"pairs": 2, "features": ["x0"]}, "needs two features"),
    ],
)
def test_bad_pairs_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cq.explain("linear", *numbers(), **options)


def test_a_region_from_saturation_says_so_and_a_gate_does_not():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.logistic(size=3000) < X @ [3, 1.5, 1] - 3
    sentences = cq.explain("linear", X, y).regions().sentence
    assert len(sentences)
    assert sentences.str.contains("no interaction").all()
    gate = cq.explain("forest", *cq.datasets.and_gate()).regions().sentence
    assert len(gate) == 2
    assert not gate.str.contains("no interaction").any()


def test_the_command_finds_pairs_when_cheap_and_says_when_not(capsys):
    line = ["explain", "--example", "and_gate", "--overwrite"]
    assert main(line) == 0
    assert "v1 and v2 work together: going from low to high in v1 adds" in capsys.readouterr().out
    assert main([*line, "--grid", "permutation"]) == 0
    assert "Pairs were skipped" in capsys.readouterr().out
    assert main([*line, "--pair", "v3,v1", "--json"]) == 0
    assert [one["pair"] for one in json.loads(capsys.readouterr().out)["pairs"]] == [["v1", "v3"]]
    assert main([*line, "--pairs", "0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["pairs"] is None
