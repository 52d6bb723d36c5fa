"""Pairs: every engine against the plain formula, and what users see of them."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import ensemble, linear_model, svm

import cliqueml as cq
from cliqueml._answers.pairs.pairs import pair_findings
from cliqueml._cli import main
from cliqueml._stats.score_test import additive_basis, beyond_additive
from tests import naive
from tests.samples import assert_close, encoded, mixed, needs, numbers, real_data, rise, shown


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


def test_cement_and_age_work_together():
    exp = cq.explain("forest", pd.read_csv(real_data("concrete.csv")), "Strength", pairs=3)
    assert exp.pairs.significance().selected["Cement", "Age"]


@pytest.mark.parametrize(("sign", "direction"), [(1, "up"), (-1, "down")])
def test_screening_by_predict_finds_a_product_and_its_direction(sign, direction):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20))).add_prefix("x")

    def model(X):
        return X.x0 + X.x1 + sign * X.x17 * X.x5

    pairs = cq.explain_fitted(model, X, model(X), pairs=1).pairs
    assert pairs.summary().direction.to_dict() == {("x5", "x17"): direction}
    tests = pairs.significance()
    total = sum(1 / (i * j) for i in range(1, 21) for j in range(1, i))
    assert tests.q_value.iloc[0] == pytest.approx(3 * 4 * total * tests.p_value.iloc[0])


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
    assert sorted(set(tiles.compressed())) == pytest.approx(
        sorted(rise(exp.baseline_loss.mean(), exp.pairs.summary()["mean"]))
    )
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


def test_a_region_that_is_only_in_the_chance_says_so_and_agrees_with_the_pairs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.logistic(size=3000) < X @ [3, 1.5, 1] - 3
    exp = cq.explain("linear", X, y, pairs=1, cv=2, n_grid=8)
    sentences = exp.regions().sentence
    assert len(sentences)
    assert sentences.str.endswith("a chance hardly moves near 0% or 100%").all()
    assert "together in the log-odds of class True. The regions are in the chance" in shown(exp)

    y = rng.logistic(size=3000) < 3 * X[:, 0] * (X[:, 1] > 0)
    model = ensemble.HistGradientBoostingClassifier(max_iter=20, max_depth=2)
    assert "hardly moves" not in cq.explain(model, X, y, cv=2).regions("x0").sentence[0]


@pytest.mark.parametrize("scale", ["output", "log", "log-odds", "softmax score"])
def test_the_score_is_that_of_a_weighted_additive_fit(scale):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(600, 2)), rng.uniform(0.5, 1.5, 600)
    y = rng.binomial(2 if scale == "softmax score" else 1, special.expit(x[:, 0] * (1 + x[:, 1])))
    truth = np.eye(3)[y] if scale == "softmax score" else y[:, None] * 1.0
    if scale in ("output", "log"):
        model = linear_model.TweedieRegressor(power=1.0 * (scale == "log"), alpha=0, tol=1e-8)
        fitted = model.fit(x, y, weights).predict(x)[:, None]
    else:
        model = linear_model.LogisticRegression(C=1e6, tol=1e-8).fit(x, y, weights)
        fitted = model.predict_proba(x)[:, -truth.shape[1] :]
    direction = x.prod(axis=1)[:, None] * np.arange(1, truth.shape[1] + 1)
    basis = additive_basis(list(x.T), [])
    left = beyond_additive(direction[:, None], truth, basis, weights, scale)
    expected = (weights @ (direction * (truth - fitted))).sum() / (
        y.mean() if scale == "log" else 1
    )
    assert weights @ left.terms()[:, 0] == pytest.approx(expected, rel=0.01)


def four_columns(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    return X.assign(twin=X.b + 0.4 * rng.normal(size=n)), rng.normal(size=n)


def test_a_pair_needs_the_right_direction_but_not_the_right_size():
    X, noise = four_columns()
    y = X.a + 0.4 * X.a * X.b + noise
    for size, is_selected in [(0.05, True), (1.5, True), (-0.4, False)]:
        exp = cq.explain_fitted(lambda r, s=size: r.a + s * r.a * r.b, X, y, pairs=[("a", "b")])
        assert exp.pairs.significance().selected.item() == is_selected


def test_a_rough_direction_is_helped_by_the_product_of_ranks_if_it_has_its_sign(tmp_path):
    X, noise = four_columns()
    y = X.a + 0.4 * X.a * X.b + noise
    for size, is_selected in [(-0.2, False), (0.2, True)]:

        def model(rows, size=size):
            return rows.a + size * rows.a * rows.b + 3 * np.sin(9 * rows.a) * np.sin(9 * rows.b)

        pairs = cq.explain_fitted(model, X, y, pairs=[("a", "b")]).pairs
        assert pairs.significance().selected.item() == is_selected
    assert pairs.settings["pair_inflation"] == [1.5]
    pairs.save(tmp_path / "pairs.clique")
    again = cq.load(tmp_path / "pairs.clique")
    pd.testing.assert_frame_equal(again.significance(), pairs.significance())


def test_the_correction_favours_pairs_of_leading_features():
    X, noise = four_columns()

    def model(rows):
        return 3 * rows.a + 2 * rows.b + rows.c + 0.3 * rows.a * rows.b

    pairs = cq.explain_fitted(model, X, model(X) + noise, pairs=6, n_grid=5).pairs
    assert np.mean(pairs.settings["pair_priors"]) == pytest.approx(1)
    test = pairs.significance().iloc[0]
    share = (1 / 2) / (1 / 2 + 1 / 3 + 1 / 4 + 1 / 6 + 1 / 8 + 1 / 12)
    assert test.name == ("a", "b")
    assert test.q_value / test.p_value == pytest.approx(1 / share)


def test_a_real_pair_that_the_trees_overdo_is_kept_despite_its_value():
    X, noise = four_columns()
    model = ensemble.GradientBoostingRegressor(n_estimators=30, learning_rate=0.5, random_state=0)
    model.fit(X, 3 * X.a * X.c)
    pairs = cq.explain_fitted(model, X, 0.5 * X.a * X.c + noise, pairs=2, n_grid=8).pairs
    tests = pairs.significance()
    assert list(tests.index[tests.selected]) == [("a", "c")]
    assert len(tests) == 2
    assert tests["mean"].iloc[1] < -1


def test_a_subset_is_tested_on_its_own_rows():
    X, noise = four_columns(1200)
    y = X.a + X.a * X.b * (X.c > 0) + noise
    exp = cq.explain_fitted(lambda r: r.a + r.a * r.b / 2, X, y, pairs=[("a", "b")], n_grid=5)
    assert exp[X.c > 0].pairs.significance().selected.item()
    assert not exp[X.c <= 0].pairs.significance().selected.item()


@pytest.mark.parametrize(
    ("case", "test"), [("classes", "score"), ("offset", "score"), ("quantile", "loss")]
)
def test_each_kind_of_target_selects_the_true_pair_alone(case, test):
    X, noise = four_columns()
    X = X.drop(columns="twin")
    signal = X.c / 2 + (X.a > 0) * (X.b > 0) * 2.0 - (X.a > 0) - (X.b > 0)
    small = {"max_iter": 25, "max_depth": 3, "learning_rate": 0.3}
    model = ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.7, **small)
    y, options = signal + noise / 2, {"loss": "objective"}
    if case == "classes":
        model = ensemble.HistGradientBoostingClassifier(**small)
        y, options = np.digitize(y, [-1, 0]), {}
    if case == "offset":
        model = needs("lightgbm").LGBMRegressor(objective="poisson", n_estimators=40, verbose=-1)
        y, options = np.random.default_rng(1).poisson(np.exp(signal + noise + 1)), {"offset": noise}
    pairs = cq.explain(model, X, y, pairs=3, cv=2, n_grid=6, **options).pairs
    assert pairs.settings["pair_test"] == test
    assert list(pairs.significance().query("selected").index) == [("a", "b")]


def test_a_near_copy_of_a_pair_is_its_alternative():
    X, noise = four_columns()

    def model(rows):
        return rows.a * (2 * rows.b + rows.twin)

    exp = cq.explain_fitted(model, X, model(X) + noise / 2, pairs=2, n_grid=8)
    tests = exp.pairs.significance()
    assert (tests.q_value < 0.05).all()
    assert tests.query("selected").alternatives.to_dict() == {("a", "b"): (("a", "twin"),)}
    assert pair_findings(exp._result)[0].endswith("a × twin may tell the same story.")


def test_the_number_in_a_pair_s_sentence_is_a_difference_between_its_rows():
    X = four_columns()[0].round(2)
    exp = cq.explain_fitted(lambda rows: rows.a * rows.b, X, X.a * X.b, pairs=[("a", "b")])
    pattern = r"Where b is over (\S+), a being over (\S+) adds (\S+) more .* than elsewhere"
    b, a, size = map(float, re.search(pattern, pair_findings(exp._result)[0]).groups())
    means = pd.Series(exp.pairs.effects[:, 0]).groupby([X.a > a, X.b > b]).mean()
    assert means @ [1, -1, -1, 1] == pytest.approx(size, abs=0.005)


def test_without_a_clear_pair_the_findings_name_the_region_and_the_leading_pair():
    X, noise = four_columns(1000)

    def model(rows):
        return 3 * rows.a * (rows.c > 0) + rows.b

    exp = cq.explain_fitted(model, X, model(X) + noise, pairs=[("a", "b")], n_grid=8)
    assert pair_findings(exp._result)[0].endswith("though a region hints at a × c.")
    X["twin"] = X.b
    apart = {"b": ["b"]}  # So that the two are not tied.
    exp = cq.explain_fitted(
        lambda r: r.b * r.twin, X, X.b**2 + noise, pairs=[("b", "twin")], feature_groups=apart
    )
    assert pair_findings(exp._result)[1].startswith("The model leans on b × twin. The test")


def test_the_command_finds_pairs_when_cheap_and_says_when_not(capsys):
    line = ["explain", "--example", "and_gate", "--overwrite"]
    assert main(line) == 0
    assert "v1 and v2 work together. Where v2 is over -0.3" in capsys.readouterr().out
    line += ["--cv", "2", "--param", "n_estimators=10", "--no-stability"]
    assert main([*line, "--grid", "permutation"]) == 0
    assert "Pairs were skipped" in capsys.readouterr().out
    assert main([*line, "--pair", "v3,v1", "--json"]) == 0
    assert [one["pair"] for one in json.loads(capsys.readouterr().out)["pairs"]] == [["v1", "v3"]]
    assert main([*line, "--pairs", "0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["pairs"] is None
