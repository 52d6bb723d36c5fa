"""Effects, predictions and directions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import ensemble, linear_model, svm
from sklearn.model_selection import cross_val_predict

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._present.findings import findings
from tests import naive
from tests.samples import TASKS, assert_close, needs, numbers, real_data, rise


def forest(task):
    kind = "Regressor" if task in ("regression", "multi-output") else "Classifier"
    return getattr(ensemble, f"RandomForest{kind}")(8, min_samples_leaf=2, random_state=0)


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("task", [*TASKS, "multi-label"])
def test_effects_follow_the_chosen_output_with_and_without_labels(task, engine):
    X, y = numbers(task, gaps=True)
    model = forest(task).fit(*numbers(task, seed=1, gaps=True))
    for labels in (y, None):
        for output in (None, 0, 1)[: 2 if task == "regression" else 3]:
            exp = cq.explain_fitted(model, X, labels, output=output, engine=engine, n_grid=7)
            twin = naive.importance(model, X, labels, what="effects", follow=output, n_grid=7)
            assert_close(exp.effects, twin)


@pytest.mark.parametrize("task", ["binary", "multi-class"])
@pytest.mark.parametrize("model", [svm.SVC(), linear_model.RidgeClassifier()], ids=str)
def test_without_probabilities_effects_follow_the_decision_function(task, model):
    X, y = numbers(task)
    model.fit(*numbers(task, seed=1))
    exp = cq.explain_fitted(model, X, y, n_grid=5)
    assert exp.settings["scale"] == "margin"
    assert_close(exp.effects, naive.importance(model, X, y, what="effects", n_grid=5))
    assert_close(exp.values, naive.importance(model, X, y, loss="zero_one", n_grid=5))


def test_one_against_one_margins_are_not_taken_for_classes():
    X, y = numbers("multi-class")
    model = svm.SVC(decision_function_shape="ovo").fit(X, y)
    exp = cq.explain_fitted(model, X, y, n_grid=5)
    assert exp.settings["scale"] == "label"
    np.testing.assert_array_equal(exp.predictions, np.eye(3)[model.predict(X)])


def test_effects_are_shap_values_for_a_linear_model():
    shap = needs("shap")
    X, y = numbers()
    background = numbers(seed=1)[0]
    model = linear_model.Ridge().fit(X, y)
    exp = cq.explain_fitted(model, X, y, reference=background, grid="all")
    assert_close(exp.effects, shap.LinearExplainer(model, background).shap_values(X))


@pytest.mark.parametrize("task", TASKS)
def test_predictions_are_held_out(task):
    X, y = numbers(task)
    folds = cq.cross_fit(forest(task), X, y, cv=3)
    exp = cq.explain(folds, X, y)
    method = "predict" if exp.classes is None else "predict_proba"
    expected = cross_val_predict(forest(task), X, y, cv=folds.splits, method=method)
    assert exp.predictions.shape == expected.shape
    assert_close(exp.predictions, expected)
    assert exp.classes == {"binary": [0, 1], "multi-class": [0, 1, 2]}.get(task)


def test_repeats_average_effects_and_out_of_bag_engines_agree():
    X, y = numbers("multi-class")
    folds = cq.cross_fit(forest("multi-class"), X, y, cv=2, repeats=3)
    assert_close(cq.explain(folds, X, y).effects, naive.out_of_fold(folds, X, y, what="effects"))
    bag = cq.cross_fit(ensemble.RandomForestClassifier(60, oob_score=True), X, y, cv="oob")
    trees, predict = (cq.explain(bag, X, y, engine=name, n_grid=5) for name in ("trees", "predict"))
    assert_close(trees.effects, predict.effects)
    assert_close(trees.predictions, bag.models[0].oob_decision_function_)


def test_a_group_has_one_effect():
    X, y = numbers(n=30)
    model = forest("regression").fit(X, y)
    groups = {"pair": [0, 2], "one": [1]}
    exp = cq.explain_fitted(model, X, y, features=groups, grid="all")
    assert_close(
        exp.effects, naive.importance(model, X, y, features=groups, grid="all", what="effects")
    )


def test_a_feature_that_does_nothing_in_a_row_has_no_effect_there():
    X, y = cq.datasets.interaction()
    exp = cq.explain_fitted(lambda rows: rows.v1.where(rows.v3 > 0, rows.v2), X, y)
    effects = exp.to_frame("effects")
    assert not effects.v1[X.v3 < 0].any()
    assert effects.v1[X.v3 > 0].all()


def test_an_unknown_output_is_refused_before_any_fit():
    class Unfit(linear_model.LogisticRegression):
        def fit(self, X, y):
            raise AssertionError

    X, y = numbers("binary")
    with pytest.raises(ValueError, match=r"classes, 'no', 'yes'; got 'maybe'"):
        cq.explain(Unfit(), X, np.array(["no", "yes"])[y], output="maybe")


def test_outputs_go_by_name():
    X, y = numbers("multi-output")
    y = pd.DataFrame(y, columns=["a", "b"])
    named, numbered = (cq.explain("linear", X, y, output=output) for output in ("b", 1))
    assert_close(named.effects, numbered.effects)
    assert named.top(3).attrs == {
        "output": "b", "prediction": named.predictions[3, 1], "truth": y.b[3]
    }  # fmt: skip


SHAPES = {
    "line": ("up", lambda X: X.a + X.b),
    "curve": ("down", lambda X: -np.exp(2 * X.a) + X.b),
    "step in the tail": ("up", lambda X: (X.a > 0.85) * 1.0),
    "gated": ("up", lambda X: X.a * (X.b > 0.6)),
    "U": ("mixed", lambda X: X.a**2),
    "lopsided U": ("mixed", lambda X: (X.a - 0.25) ** 2),
    "wave": ("mixed", lambda X: np.sin(6 * X.a)),
    "turned round": ("mixed", lambda X: X.a * X.b),
    "unused": ("none", lambda X: X.b),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_a_direction_is_never_forced(shape, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(-1, 1, (400, 2)), columns=["a", "b"])
    direction, model = SHAPES[shape]
    exp = cq.explain_fitted(model, X, model(X), task="regression")
    assert exp.summary().direction["a"] == direction


def test_levels_dates_and_gaps_have_directions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": rng.choice(["Aix", "Bonn", "Cork"], 300),
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, 300), "D"),
            "depth": np.where(rng.random(300) < 0.3, np.nan, rng.random(300)),
        }
    )

    def model(X):
        return (X.town == "Bonn") - X.when.dt.day_of_year / 100 + X.depth.fillna(5)

    exp = cq.explain_fitted(model, X, model(X))
    assert exp.summary().direction.to_dict() == {"town": "Bonn", "when": "down", "depth": "missing"}


def test_classes_are_never_pooled():
    X, y = numbers("multi-class", n=400)
    exp = cq.explain("linear", X, y)
    assert exp.summary().direction["x2"] == "mixed"
    by_class = exp.summary(by="target").direction
    assert (by_class[0, "x2"], by_class[2, "x2"]) == ("down", "up")
    assert cq.explain("linear", X, y, output=0).summary().direction["x2"] == "down"


def test_the_stated_size_is_that_between_the_quartiles():
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 100, (800, 2)), columns=["a", "gate"])

    def model(X):
        return -3 * X.a * (X.gate > 50)

    exp = cq.explain_fitted(model, X, model(X).rename("price"))
    sentence = exp.regions("a").sentence[0]
    assert ". There, going from " in sentence
    size = float(sentence.partition("lowers the predicted price by ")[2])
    assert size == pytest.approx(3 * np.diff(X.a.quantile([0.25, 0.75]))[0], rel=0.02)


def test_concrete_goes_the_known_ways():
    exp = cq.explain("forest", pd.read_csv(real_data("concrete.csv")), "Strength")
    assert exp.summary().direction[["Cement", "Age", "Water"]].tolist() == ["up", "up", "down"]


def test_relative_is_the_mean_over_the_mean_loss():
    X, y = numbers()
    weights = np.arange(len(y)) % 3
    exp = cq.explain("linear", X, y, sample_weight=weights)
    summary = exp.summary()
    assert_close(summary.relative, summary["mean"] / np.average(exp.baseline_loss, weights=weights))


def test_top_can_show_what_hurt():
    X = pd.DataFrame({"helps": np.linspace(-1, 1, 41), "hurts": np.linspace(-1, 1, 41)})
    exp = cq.explain_fitted(lambda X: 0.2 * X.helps - 3 * X.hurts, X, X.helps)
    assert [exp.top(0, 1, by).index[0] for by in ("importance", "size", "effect")] == [
        "helps", "hurts", "hurts"
    ]  # fmt: skip
    assert exp.top(0).effect["hurts"] == exp.effects[0, 1]
    with pytest.raises(ValueError, match="by must be"):
        exp.top(0, by="value")


@pytest.mark.parametrize("task", TASKS)
def test_effects_survive_saving_and_selecting(task):
    X, y = numbers(task)
    exp = cq.explain("linear", pl.DataFrame(X), y)
    again = cq.load(exp[10:].save("a.clique"))
    np.testing.assert_array_equal(again.effects, exp.effects[10:], strict=True)
    np.testing.assert_array_equal(again.predictions, exp.predictions[10:], strict=True)
    np.testing.assert_array_equal(again.to_frame("effects").to_numpy(), again.effects)
    pd.testing.assert_frame_equal(again.summary(), exp[10:].summary())


def test_a_file_of_the_first_format_says_to_run_again():
    old = cq.load(Path(__file__).parents[1] / "result" / "version-1.clique")
    assert old.effects is old.predictions is None
    assert old.summary().direction.isna().all()
    assert cq.load(old.save("again.clique")).effects is None
    assert cq.report(old, "old.html").exists()
    assert cq.plot.row(old, int(old.fold.argmax())).patches
    name = old.feature_names[0]
    for ask in (
        lambda: old.to_frame("effects"),
        lambda: old.top(int(old.fold.argmax()), by="effect"),
        lambda: cq.plot.effects(old, name),
        lambda: cq.plot.beeswarm(old, what="effects"),
    ):
        with pytest.raises(ValueError, match="Run the explanation again"):
            ask()


def test_plots_draw_the_effects():
    X, y = cq.datasets.interaction()
    exp = cq.explain("forest", X, y)
    dots = cq.plot.effects(exp, "v1").collections[0].get_offsets()
    assert set(map(tuple, dots.tolist())) == set(zip(X.v1, exp.effects[:, 0], strict=True))
    importance, effects = cq.plot.row(exp, 5).figure.axes
    top = exp.top(5, by="size")
    assert [bar.get_width() for bar in importance.patches] == pytest.approx(
        rise(exp.baseline_loss[5], top.importance).tolist()
    )
    assert [bar.get_width() for bar in effects.patches] == top.effect.tolist()
    assert f"{exp.predictions[5]:.3g}" in importance.get_title("left")
    tiles = cq.plot.pixels(exp, row=5, what="effects").images[0].get_array()
    np.testing.assert_array_equal(tiles.compressed(), exp.effects[5])


@pytest.mark.parametrize(("inches", "n_panels"), [(4, 1), (6.4, 1), (10, 2)])
def test_a_row_shows_its_effects_in_the_room_that_it_is_given(inches, n_panels):
    exp = cq.explain("linear", *cq.datasets.interaction())
    figure = Figure((inches, 4))
    cq.plot.row(exp, 5, ax=figure.subplots())
    assert len(figure.axes) == n_panels
    written = [
        float(text.get_text().replace("\N{MINUS SIGN}", "-")) for text in figure.axes[-1].texts
    ]
    np.testing.assert_allclose(written, exp.top(5, by="size").effect, rtol=0.01)


def test_the_command_writes_effects_and_directions(capsys):
    X, y = cq.datasets.and_gate()
    X.rename(columns={"v3": "loss"}).assign(y=y).to_csv("data.csv", index=False)
    assert (
        main(["explain", "data.csv", "--target", "y", "--out", "out", "--output", "0", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    v1 = next(one for one in found["directions"] if one["feature"] == "v1")
    assert (v1["output"], v1["direction"]) == (0, "down")
    assert v1["change"] < -0.3
    exp = cq.load("out/explanation.clique")
    table = pd.read_csv("out/effects.csv")
    assert list(table) == ["row", "y", "prediction", "_loss", "v1", "v2", "loss"]
    assert_close(table.iloc[:, 2:], np.c_[exp.predictions[:, 0], exp.baseline_loss, exp.effects])


def test_a_sentence_tells_close_quartiles_apart_and_names_its_output():
    X = pd.DataFrame({"latitude": np.linspace(45.12, 45.13, 101)})
    y = pd.Series(1000 * X.latitude, name=2020.0)
    exp = cq.explain(linear_model.LinearRegression(), X, y)
    (sentence,) = filter(None, findings(exp._result).directions)
    assert "45.1225 to 45.1275 raises the prediction by 5" in sentence


@pytest.mark.parametrize(("filled", "direction"), [(-9, "present"), (9, "missing"), (0.5, "up")])
def test_being_missing_is_the_direction_where_it_outweighs_the_values(filled, direction):
    X = pd.DataFrame({"dose": np.linspace(0, 1, 100)})
    X.loc[::3, "dose"] = np.nan
    exp = cq.explain_fitted(lambda rows: rows.dose.fillna(filled), X, X.dose.fillna(filled))
    assert exp.summary().direction["dose"] == direction


def test_a_boolean_class_may_be_spelled_as_in_a_file():
    X, y = cq.datasets.and_gate()
    assert cq.explain("linear", X, y == 1, output="FALSE").settings["output"] is False
