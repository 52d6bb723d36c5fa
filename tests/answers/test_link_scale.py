"""Effects on the link scale, and of one class against another."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import ensemble, linear_model

import cliqueml as cq
from tests.samples import assert_close, needs, numbers


def effects_of(function, X, **options):
    """The effects of a plain function are checked against the twin elsewhere."""
    return cq.explain_fitted(function, X, task="regression", n_grid=5, **options).effects


def booster(task):
    X, y = numbers(task)
    return needs("lightgbm").LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y), X, y


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_a_booster_follows_its_raw_score_and_keeps_its_values(engine):
    model, X, y = booster("binary")
    plain = cq.explain_fitted(model, X, y, n_grid=5, engine=engine)
    linked = cq.explain_fitted(model, X, y, n_grid=5, engine=engine, scale="link")
    expected = effects_of(lambda rows: model.predict(rows, raw_score=True), X)
    assert linked.engine == engine
    assert_close(linked.effects, expected)
    assert_close(linked.values, plain.values)
    assert_close(linked.predictions, plain.predictions)
    assert "the log-odds of class 1 by" in repr(linked)
    for output, sign in [(0, -1), ((1, 0), 1), ((0, 1), -1)]:
        other = cq.explain_fitted(model, X, n_grid=5, engine=engine, scale="link", output=output)
        assert_close(other.effects, sign * expected)


@pytest.mark.parametrize("kind", ["booster", "forest", "linear"])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_pair_of_classes_follows_their_difference_or_log_ratio(kind, scale):
    model, X, y = booster("multi-class")
    others = {
        "forest": ensemble.RandomForestClassifier(5),
        "linear": linear_model.LogisticRegression(),
    }
    model = others[kind].fit(X, y) if kind in others else model

    def followed(rows):
        chances = model.predict_proba(rows)
        if scale == "link":
            chances = np.log(np.clip(chances, 1e-6, 1 - 1e-6) if kind == "forest" else chances)
        return chances[:, 2] - chances[:, 0]

    exp = cq.explain_fitted(model, X, y, n_grid=5, output=(2, 0), scale=scale)
    twin = cq.explain_fitted(followed, X, n_grid=5, task="regression")
    assert exp.engine != "predict"
    assert_close(exp.effects, twin.effects)
    again = cq.load(exp.save("a.clique"))
    assert again.top(0).attrs["output"] == (2, 0)
    assert_close(again[:40].summary().change.sort_index(), twin[:40].summary().change.sort_index())
    assert ("class 2 against 0" if scale == "link" else "2 less the chance of class 0") in repr(
        again
    )
    assert cq.report(again, "a.html").exists()


def test_link_effects_are_shap_values_for_an_additive_model_however_sure_it_is():
    X, y = numbers("binary")
    model = linear_model.LogisticRegression().fit(X, y)
    model.coef_ *= 100
    background = numbers(seed=1)[0]
    exp = cq.explain_fitted(model, X, y, reference=background, grid="all", scale="link")
    assert_close(exp.effects, needs("shap").LinearExplainer(model, background).shap_values(X))


def test_counts_follow_their_logarithm_and_plain_numbers_themselves():
    X, y = numbers()
    counts = linear_model.PoissonRegressor().fit(X, np.exp(y / 3))
    exp = cq.explain_fitted(counts, X, scale="link", grid="all")
    assert_close(exp.effects, (X - X.mean(axis=0)) * counts.coef_)
    ridge = linear_model.Ridge().fit(X, y)
    assert_close(*(cq.explain_fitted(ridge, X, scale=one).effects for one in ("link", "response")))


@pytest.mark.parametrize("n_logits", [1, 2, 3])
def test_a_network_follows_its_logits_in_pairs_too(n_logits):
    torch = needs("torch")
    X, y = numbers("multi-class" if n_logits == 3 else "binary")
    layer = torch.nn.Linear(X.shape[1], n_logits).double()
    slopes = layer.weight.detach().numpy()
    slope = slopes[1] - slopes[0] if n_logits == 2 else slopes[-1]
    exp = cq.explain_fitted(layer, X, y, scale="link", grid="all", output=int(y.max()), pairs=1)
    assert_close(exp.effects, (X - X.mean(axis=0)) * slope)
    assert not exp.pairs.effects.any()


def test_an_explainer_a_stream_and_folds_take_the_link_scale():
    X, y = numbers("binary")
    X = pd.DataFrame(X).add_prefix("x")
    model = linear_model.LogisticRegression().fit(X, y)
    expected = cq.explain_fitted(model, X, y, scale="link")
    explainer = pickle.loads(pickle.dumps(cq.Explainer(model, X, scale="link")))
    assert_close(explainer.effects(X), expected.effects)
    assert_close(explainer.explain(X, y).effects, expected.effects)
    assert explainer.curves(X, "x0").ice.max() <= 1
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", scale="link")
    sample = cq.load(folder / "_sample.clique")
    assert_close(sample.effects, expected.effects)
    assert_close(sample._result.link_predictions, special.logit(model.predict_proba(X)[:, 1]))
    with pytest.raises(ValueError, match="different scale"):
        cq.explain_dataset(model, "rows.parquet", "out", target="y")
    assert cq.explain(model, X, y, scale="link", stability=True).firm.any()


def test_a_label_that_looks_like_a_pair_wins():
    X, y = numbers("multi-class")
    exp = cq.explain("linear", X, np.array(["a", "b", "a,b"])[y], output="a,b")
    assert exp.settings["output"] == "a,b"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "logit"}, "scale must be one of 'response', 'link'"),
        ({"output": (1, 1)}, "less itself"),
        ({"output": (1, 7)}, "classes, 0, 1; got 7"),
    ],
)
def test_bad_scales_and_outputs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cq.explain("linear", *numbers("binary"), **options)


@pytest.mark.parametrize("task", ["binary", "multi-class"])
def test_the_pairs_of_features_follow_a_pair_of_classes(task):
    model, X, y = booster(task)
    first, second, both = (
        cq.explain_fitted(model, X, y, output=output, pairs=[(0, 1)]).pairs
        for output in (1, 0, (1, 0))
    )
    assert both.effects.any()
    assert_close(both.effects, first.effects - second.effects * (task != "binary"))


@pytest.mark.filterwarnings("ignore::cliqueml.CliqueWarning")
@pytest.mark.parametrize("task", ["counts", "classes"])
def test_a_bias_is_worded_on_the_response_scale(task):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["x", "w"])
    if task == "counts":
        model = linear_model.PoissonRegressor().fit(X, np.exp(X.x / 2))
        y = model.predict(X) + 5 * (X.w > 1)
    else:
        model = linear_model.LogisticRegression().fit(X, X.x > 1)
        y = (X.x > 1) | (X.w > 1)
    response, link = (
        cq.explain_fitted(model, X, y, scale=scale).errors().sentence[0]
        for scale in ("response", "link")
    )
    assert "is too low by" in link
    assert link == response


def test_the_truth_of_a_pair_of_targets_is_their_difference():
    X = pd.DataFrame({"x": np.arange(10.0)})
    Y = pd.DataFrame({"u": 5 * X.x, "v": 2 * X.x})
    model = linear_model.LinearRegression().fit(X, Y)
    attrs = cq.explain_fitted(model, X, Y, output=("u", "v")).top(4).attrs
    assert attrs["truth"] == 12 == pytest.approx(attrs["prediction"])


def test_chances_that_are_cut_off_get_a_note_and_lose_no_odds_whole():
    X = pd.DataFrame({"x": np.arange(20.0)})
    model = ensemble.RandomForestClassifier(2, bootstrap=False).fit(X, X.x > 9)
    with pytest.warns(cq.CliqueWarning, match="chance of 0 or 1, to within a millionth, in 20 of"):
        exp = cq.explain_fitted(model, X, scale="link")
    assert "by 99.9%" in exp.reasons(direction="down").sentence[0]


def test_a_softmax_score_comes_with_a_caution_and_a_pair_of_classes_needs_none():
    X, y = numbers("multi-class")
    model = linear_model.LogisticRegression().fit(X, y)
    with pytest.warns(cq.CliqueWarning, match="can rise while its chance falls"):
        cq.explain_fitted(model, X, n_grid=5, scale="link", output=0)
    paired = cq.explain_fitted(model, X, n_grid=5, scale="link", output=(0, 1))
    assert "softmax" not in " ".join(paired.notes)
