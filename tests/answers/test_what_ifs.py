"""Every what-if is what the model's own predict does."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, ensemble, linear_model, neighbors, neural_network, pipeline, svm
from sklearn import preprocessing as steps

import cliqueml as cq
from cliqueml._answers.regions.regions import region_sentence
from cliqueml._answers.regions.search import regions_of
from tests.samples import needs, numbers

WHAT_IF = re.compile(
    r"(?:going from (?P<start>\S+) to (?P<end>\S+)|being (?P<level>\S+) rather than (?P<other>\S+)) "
    r"(?P<verb>raises|lowers) [^;.]*? by (?P<size>[\d.,]*\d)(?P<points> point)?"
)


def table(seed, n=300):
    """Correlated columns of every kind, and a score with interactions."""
    rng = np.random.default_rng(seed)
    a, b, gate, noise = rng.normal(size=(4, n))
    X = pd.DataFrame({"a": a, "twin": (a + 0.5 * b).round(2), "gate": gate})
    X["count"] = rng.poisson(np.exp(0.5 * a))
    X["flag"] = (b > 1).astype(int)
    X["town"] = pd.Categorical(np.array(list("PQRS"))[np.digitize(a + noise, [-1, 0, 1])])
    by_town = rng.normal(size=4)[X.town.cat.codes]
    score = 3 * a * (gate > 0) - X.twin + 0.5 * X["count"] + 2 * X.flag + by_town * (2 + b)
    return X, score + 0.3 * rng.normal(size=n)


def moved(predict, X, name, start, end):
    def at(value):
        cells = pd.Series([value] * len(X), X.index)
        return predict(X.assign(**{name: cells.astype(X[name].dtype)}))

    return at(end) - at(start)


def assert_true(summary, predict, X, weights=None):
    for name, line in summary.iterrows():
        moves = moved(predict, X, name, line.from_value, line.to_value)
        assert line.change == pytest.approx(np.average(moves, weights=weights), rel=1e-6, abs=1e-9)


def encoded(model):
    encoder = compose.make_column_transformer(
        (steps.OneHotEncoder(sparse_output=False), ["town"]), remainder="passthrough"
    )
    return pipeline.make_pipeline(encoder, model)


def followed(model, column=1):
    if not hasattr(model, "predict_proba"):
        return model.predict
    return lambda X: model.predict_proba(X)[:, column]


BOOSTER = ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0)
MODELS = {
    "trees": BOOSTER,
    "trees of classes": ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
    "trees, averaged": ensemble.RandomForestClassifier(8, random_state=0),
    "linear": linear_model.Ridge(),
    "linear of classes": linear_model.LogisticRegression(),
    "kernel": svm.SVR(),
    "mlp": neural_network.MLPClassifier((8,), max_iter=20, random_state=0),
    "neighbors": neighbors.KNeighborsRegressor(),
    "composite": ensemble.VotingRegressor([("a", BOOSTER), ("b", linear_model.Ridge())]),
    "predict": linear_model.LogisticRegression(),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_every_engine_gives_the_change_for_any_rows_and_weights(name):
    X, y = table(0, 150)
    model = encoded(MODELS[name])
    y = y > 1 if hasattr(model, "predict_proba") else y
    model.fit(X, y)
    weights = np.arange(len(X)) % 4
    engine = re.split("[ ,]", name)[0]
    exp = cq.explain_fitted(model, X, y, sample_weight=weights, engine=engine)
    assert_true(exp.summary(), followed(model), X, weights)
    rows = (X.gate > 0).to_numpy()
    assert_true(exp[rows].summary(), followed(model), X[rows], weights[rows])
    pd.testing.assert_frame_equal(exp.summary(by=rows).loc[True], exp[rows].summary())
    plain = cq.explain_fitted(model, X, y, sample_weight=weights, engine="predict")
    found, expected = (
        [cq.plot.effects(one, "a", color=None).lines[0].get_ydata()] for one in (exp, plain)
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("loss", ["brier", "log_loss", "zero_one"])
def test_both_tree_kernels_follow_each_class(tree_kernel, loss):
    X, y = table(1, 130)
    y = np.digitize(y, [-1, 2])
    model = needs("lightgbm").LGBMClassifier(n_estimators=8, verbose=-1).fit(X, y)
    by_class = cq.explain_fitted(model, X, y, loss=loss).summary(by="target")
    for k in range(3):
        assert_true(by_class.loc[k], followed(model, k), X[y == k])
    exp = cq.explain_fitted(model, X, y, loss=loss, output=2, class_weight={0: 3})
    assert_true(exp.summary(), followed(model, 2), X, np.where(y == 0, 3, 1))


def test_each_row_takes_the_models_that_held_it_out():
    X, y = table(2, 90)
    folds = cq.cross_fit(encoded(BOOSTER), X, y, cv=2, repeats=2)

    def predict(rows):
        total = np.zeros(len(rows))
        for model, (_, test) in zip(folds.models, folds.splits, strict=True):
            total[test] += model.predict(rows.iloc[test]) / 2
        return total

    assert_true(cq.explain(folds, X, y).summary(), predict, X)


def check_sentence(text, predict, X, name):
    """Set the values as they are printed, and find the printed number."""
    found = WHAT_IF.search(text)
    if not found:
        return 0
    start, end = found["start"] or found["other"], found["end"] or found["level"]
    values = [one if name == "town" else float(one.replace(",", "")) for one in (start, end)]
    change = moved(predict, X, name, *values).mean() * (100 if found["points"] else 1)
    printed = found["size"].replace(",", "")
    unit = 10.0 ** -len(printed.partition(".")[2])
    size = float(printed) * (1 if found["verb"] == "raises" else -1)
    assert abs(size - change) <= 0.51 * unit + 1e-3 * abs(change), text
    return 1


@pytest.mark.parametrize("seed", range(4))
def test_every_printed_what_if_is_true(seed):
    X, y = table(seed, 500)
    kind = "LGBMClassifier" if seed % 2 else "LGBMRegressor"
    y = y > 1 if seed % 2 else y
    model = getattr(needs("lightgbm"), kind)(n_estimators=40, verbose=-1).fit(X, y)
    predict = followed(model)
    exp = cq.explain_fitted(model, X, y)
    page = html.unescape(cq.report(exp, "r.html", include_rows=False).read_text())
    lines = [*repr(exp).splitlines(), *re.findall(r"<(?:h3|p)>([^<]*)", page)]
    named = [(line, line.partition(":")[0]) for line in lines]
    assert sum(check_sentence(line, predict, X, name) for line, name in named if name in X) >= 4
    regions = regions_of(exp._result)
    texts = [region_sentence(exp._result, region) for region in regions]
    assert texts == exp.regions().sentence.tolist()
    checks = zip(texts, regions, strict=True)
    assert sum(check_sentence(text, predict, X[one.inside], one.feature) for text, one in checks)


@pytest.mark.parametrize("seed", range(3))
def test_a_monotone_feature_is_never_mixed_or_reversed(seed):
    X, y = table(seed)
    signs = {"a": 1, "twin": -1, "gate": 1, "count": -1, "flag": 1}
    model = ensemble.HistGradientBoostingClassifier(max_iter=30, monotonic_cst=signs)
    exp = cq.explain(model, X, y > 1, cv=2)
    for summary in (exp.summary(), exp[X.a > 0].summary(), exp[seed].summary()):
        for name, sign in signs.items():
            assert summary.direction[name] in ("none", "up" if sign > 0 else "down")
            assert summary.change[name] * sign >= 0
    assert exp.summary().direction["a"] == "up"


def test_a_cohort_has_its_own_direction():
    X, _ = table(0)
    exp = cq.explain_fitted(lambda X: X.a * np.where(X.gate > -0.5, 10, -1), X)
    assert exp.summary(by=X.gate > -0.5).direction[:, "a"].tolist() == ["down", "up"]


def test_a_step_beyond_the_quartiles_is_found():
    X = pd.DataFrame({"dose": np.arange(97.0), "other": np.arange(97) % 3})
    line = cq.explain_fitted(lambda X: 5.0 * (X.dose > 90), X).summary().loc["dose"]
    assert line["direction":].tolist() == ["up", 90, 92, pytest.approx(5)]


def test_noise_gets_no_direction():
    X, y = numbers(n=300)
    noise = np.random.default_rng(0).normal(size=(300, 20))
    summary = cq.explain("forest", np.hstack([X, noise]), y, cv=2).summary()
    useless = [f"x{X.shape[1] + j}" for j in range(20)]
    assert (summary.direction[useless] != "none").sum() <= 1


@pytest.mark.parametrize("grid", ["permutation", "conditional"])
def test_rows_with_grids_of_their_own_claim_no_what_if(grid):
    X, _ = table(0)
    exp = cq.explain_fitted(lambda X: 2 * X.gate, X, 2 * X.gate, grid=grid)
    assert exp.summary().change.isna().all()
    assert exp.summary().direction["gate"] == "up"
    said = "rows tends to raise" if grid == "conditional" else "is higher in rows with a higher"
    assert said in repr(exp)


def test_words_fit_the_column_and_survive_saving():
    n = 97
    days = pd.date_range("2020-01-01", periods=n, tz="Asia/Tokyo")
    X = pd.DataFrame(
        {"year": 1900 + np.arange(n) * 37 % n, "smokes": np.arange(n) % 9 // 8, "day": days}
    )
    exp = cq.explain_fitted(lambda X: X.year + 30 * X.smokes - X.day.dt.day_of_year, X)
    for one in (exp, cq.load(exp.save("a.clique"))):
        assert "year: going from 1924 to 1972 raises the prediction by 48." in repr(one)
        assert "smokes: being 1 rather than 0 raises the prediction by 30." in repr(one)
        assert "day: going from 2020-01-25 to 2020-03-13 lowers the prediction by 48." in repr(one)
        assert one.summary().to_value["day"] == days[72]


def test_a_long_grid_is_thinned_and_stays_true():
    X, y = table(3)
    model = encoded(BOOSTER).fit(X, y)
    exp = cq.load(cq.explain_fitted(model, X, y, grid="all").save("a.clique"))
    assert_true(exp.summary(), model.predict, X)
    assert 50 < len(cq.plot.effects(exp, "a", color=None).lines[0].get_xdata()) < 110


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_stream_gives_the_what_ifs_of_its_sample(class_weight, monkeypatch):
    monkeypatch.setattr("cliqueml._stream.sample.SAMPLE_ROWS", 100)
    X, y = table(0)
    model = encoded(linear_model.LogisticRegression()).fit(X, y > 2)
    X.assign(y=y > 2).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", class_weight=class_weight)
    exp = cq.load(folder / "_sample.clique")
    weights = class_weight and exp.target.map(exp.settings["class_weight"])
    assert_true(exp.summary(), followed(model), exp.data, weights)


def test_a_single_value_makes_no_monotone_feature_mixed():
    X = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) % 7, "c": [False, True] * 20})

    def model(X):
        return X.a - 5 * X.b + 20 * X.c

    against_zero = cq.explain_fitted(model, X, grid={"a": [0], "b": [0]})
    assert against_zero.summary().direction[["a", "b"]].tolist() == ["up", "down"]
    one_row = cq.explain_fitted(model, X, grid="permutation")[0]
    assert set(one_row.summary().direction) == {"none"}


def test_a_what_if_with_class_weights_says_so():
    X, score = table(0)
    X = X[["a", "gate"]]
    y = score > score.quantile(0.85)
    model = linear_model.LogisticRegression(class_weight="balanced").fit(X, y)
    exp = cq.explain_fitted(model, X, y)
    weights = y.map(exp.settings["class_weight"])
    assert_true(exp.summary(), lambda rows: model.predict_proba(rows)[:, 1], X, weights)
    assert re.search(r"a: going from .* points, with the class weights\.", repr(exp))
    assert "class weights" not in repr(cq.explain_fitted(model, X, y, class_weight=None))


def test_a_pair_gives_no_number_for_a_corner_without_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"garage": 1 * (rng.random(400) < 0.8)})
    X["heated"] = X.garage * (rng.random(400) < 0.2)
    exp = cq.explain_fitted(lambda X: 100.0 * X.garage * X.heated, X, pairs=1)
    assert exp.pairs.summary().direction.tolist() == ["mixed"]
    assert "heated: each changes what the other does to the prediction." in repr(exp.pairs)


def test_a_rule_on_times_with_a_zone_says_that_it_is_in_utc():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=300, freq="h", tz="America/New_York")
    X = pd.DataFrame({"time": times, "load": rng.random(300)})
    exp = cq.explain_fitted(lambda X: X.load * (X.time > times[150]), X)
    (rule,) = exp.regions("load").rule
    cut = pd.Timestamp(rule.removeprefix("time is after "))
    assert abs(cut - times[150]) <= pd.Timedelta(hours=3)


def test_a_contrast_prints_the_ratio_of_sizes():
    X, _ = table(0)
    exp = cq.explain_fitted(lambda X: X.a * np.where(X.flag, 5, 1), X.assign(a=np.sign(X.gate)))
    found = exp.contrast("a", by="flag")
    assert found.ratio == pytest.approx(25, rel=0.1)
    assert f"It matters {np.sqrt(found.ratio):.1f}× more for flag = 1" in repr(found)


def test_a_contrast_claims_no_ratio_that_it_lacks():
    X, _ = table(0)
    exp = cq.explain_fitted(lambda X: X.a * X.flag, X)
    assert repr(exp.contrast("a", by="flag")).endswith("on one side, and not at all on another.")
    assert repr(exp.contrast("twin", by="flag")).endswith("It does not matter on any side.")
    assert "do not clearly differ" in repr(exp.contrast("a", by=np.arange(len(X)) % 2))


def test_a_lone_row_s_level_is_not_named_when_the_grid_leaves_levels_out():
    X = pd.DataFrame({"town": [*np.repeat(list("ABCDEFGH"), 20), "Z"]})
    exp = cq.explain_fitted(lambda X: X.town.map(ord), X, n_grid=5)
    assert exp.summary().to_value["town"] in list("EFGH")


def test_the_headline_says_so_when_a_wild_miss_makes_the_leader_unclear():
    X, _ = table(0)
    X = X[["a", "gate"]].assign(a=X.a.mask(X.index == 0, 12.0))
    y = 3 * X.a.mask(X.index == 0, 0.0) + X.gate
    exp = cq.explain_fitted(lambda X: 3 * X.a + X.gate, X, y, grid="midpoint")
    assert exp.significance().selected.to_dict() == (exp.summary().ci_low > 0).to_dict()
    assert "Of those that clearly matter, the model relies mainly on gate." in repr(exp)
