"""Conditional grids, significance and feature groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import cliqueml as cq
from cliqueml._cli import main
from cliqueml._grids.replacements import Conditional
from tests import naive
from tests.samples import Recorder, assert_close, encoded, mixed, numbers


def echoes(n=500, seed=0):
    """`echo` correlates 0.9 with `real`, and adds nothing."""
    rng = np.random.default_rng(seed)
    real, other, noise, error = rng.normal(size=(4, n))
    X = pd.DataFrame({"real": real, "echo": 0.9 * real + 0.19**0.5 * noise, "other": other})
    return X, real + 0.5 * other + 0.5 * error


@pytest.fixture
def grids(monkeypatch):
    """Keep each row's replacement values in the last run, by column: ``(rows, M)``."""
    kept = {}
    draw = Conditional.draw

    def recording(self, table, *arguments):
        draws = draw(self, table, *arguments)
        for f, grid in enumerate(self.grids):
            slots, _ = self.choose(f, draws)
            for j, values in zip(grid.feature.columns, grid.values, strict=True):
                kept[table.names[j]] = [pd.Series(values).iloc[column] for column in slots.T]
        return draws

    monkeypatch.setattr(Conditional, "draw", recording)
    return kept


@pytest.mark.parametrize("engine", ["trees", "predict"])
def test_engines_equal_the_formula_on_each_row_s_own_grid(grids, engine):
    X, y = mixed(150)
    model = encoded(RandomForestRegressor(4, random_state=0)).fit(X, y)
    groups = {"both": ["size", "count"]}
    exp = cq.explain_fitted(
        model, X, y, grid="conditional", n_grid=4, engine=engine, feature_groups=groups
    )
    own = model.predict(X)
    for f, name in enumerate(exp.feature_names):
        outputs = []
        for m in range(4):
            changed = X
            for column in groups.get(name, [name]):
                changed = naive.replaced(changed, column, grids[column][m])
                assert changed[column].dropna().isin(X[column]).all()
            outputs.append(model.predict(changed))
        np.testing.assert_allclose(
            exp.values[:, f], np.mean((y - outputs) ** 2, 0) - (y - own) ** 2, atol=1e-9
        )
        np.testing.assert_allclose(exp.effects[:, f], own - np.mean(outputs, 0), atol=1e-9)


@pytest.mark.parametrize("with_reference", [False, True])
def test_the_grid_is_the_conditional_distribution(grids, with_reference):
    X, y = echoes(2000)
    reference = echoes(2000, 1)[0] if with_reference else None
    exp = cq.explain_fitted(lambda X: X.echo, X, y, grid="conditional", reference=reference)
    values = np.array(grids["echo"]).T
    assert np.abs(values.mean(axis=1) - 0.9 * X.real).mean() < 0.04
    assert values.std(axis=1).mean() == pytest.approx(0.19**0.5, rel=0.05)
    assert exp.settings["conditional"][1]["predictability"] == pytest.approx(0.81, abs=0.02)


def test_levels_gaps_and_spread_follow_the_other_columns(grids):
    rng = np.random.default_rng(0)
    a = rng.normal(size=3000)
    X = pd.DataFrame(
        {
            "a": a,
            "level": np.where(rng.logistic(size=3000) < 2 * a, "yes", "no"),
            "gappy": np.where(rng.logistic(size=3000) < a - 1, np.nan, rng.normal(size=3000)),
            "fan": np.exp(a / 2) * rng.normal(size=3000),
        }
    )
    cq.explain_fitted(lambda X: X.a, X, grid="conditional")
    yes = (np.array(grids["level"]) == "yes").mean(axis=0)
    assert np.abs(yes - stats.logistic.cdf(2 * a)).mean() < 0.04
    assert np.abs(np.isnan(grids["gappy"]).mean(axis=0) - stats.logistic.cdf(a - 1)).mean() < 0.04
    assert np.corrcoef(np.log(np.std(grids["fan"], axis=0)), a)[0, 1] > 0.9


def test_unrelated_features_keep_their_whole_spread_whatever_their_own_value(grids):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 30))).add_prefix("x")
    cq.explain_fitted(lambda X: X.x0, X, grid="conditional")
    leaks = [np.corrcoef(np.mean(grids[name], axis=0), X[name])[0, 1] for name in X]
    assert abs(np.mean(leaks)) < 0.05
    assert np.mean([np.std(grids[name], axis=0).mean() for name in X]) > 0.95


def test_an_echo_is_relied_on_but_adds_nothing():
    X, y = echoes()
    folds = cq.cross_fit(RandomForestRegressor(30, max_features=1, min_samples_leaf=5), X, y)
    with pytest.warns(cq.CliqueWarning, match="'echo'.*grid='conditional'"):
        assert cq.explain(folds, X, y).significance().selected["echo"]
    exp = cq.explain(folds, X, y, grid="conditional")
    assert exp.significance().selected.to_dict() == {"real": True, "other": True, "echo": False}
    assert exp.summary().direction["real"] == "up"
    again = cq.load(exp[50:].save("a.clique"))
    pd.testing.assert_frame_equal(again.summary(), exp[50:].summary())
    assert again.settings == exp.settings | {"selected_from": len(exp)}


def test_the_test_doubles_the_variance_and_counts_groups_once():
    X, y = numbers(n=60)
    exp = cq.explain("linear", X, y)
    tests = exp.significance().sort_index()
    p_values = stats.t.sf(stats.ttest_1samp(exp.values, 0).statistic / 2**0.5, 59)
    np.testing.assert_allclose(tests.p_value, p_values)
    np.testing.assert_allclose(tests.q_value, stats.false_discovery_control(p_values))
    model = Ridge().fit(*numbers(seed=1))
    rows = np.repeat(np.arange(60), 4)
    once = cq.explain_fitted(model, X, y).significance()
    copied = cq.explain_fitted(model, X[rows], y[rows], groups=rows, reference=X).significance()
    np.testing.assert_allclose(copied.p_value, once.p_value)
    with pytest.raises(ValueError, match="nothing to test"):
        cq.explain_fitted(model, X).significance()
    with pytest.raises(ValueError, match="between 0 and 1"):
        exp.significance(5)


@pytest.mark.parametrize(
    ("form", "reliable"),
    [
        (lambda X: X.a**2, True),
        (lambda X: X.a * X.b, True),
        (lambda X: np.maximum(X.a, X.b) * np.sin(2 * X.c), False),
        (lambda X: np.sign(X.a * X.b * X.c), False),
    ],
)
def test_a_twin_is_modelled_or_warned_about(form, reliable):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc"))
    X["twin"] = form(X) + 0.2 * rng.normal(size=600)
    y = form(X) + 0.3 * rng.normal(size=600)
    exp = cq.explain("linear", X, y, grid="conditional", features=["twin"])
    assert exp.settings["conditional"][0]["reliable"] is reliable
    if reliable:
        assert not exp.significance().selected["twin"]
    else:
        with pytest.warns(cq.CliqueWarning, match="'twin' may be too small"):
            exp.significance()


def hidden_twin(n=400):
    """Only `real` adds something. `twin` follows three of the other columns, and no two of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 12))).add_prefix("x").rename(columns={"x3": "real"})
    signal = np.sign(X.x0 * X.x1 * X.x2)
    X["twin"] = signal + 0.3 * rng.normal(size=n)
    return X, signal + X.real + 0.5 * rng.normal(size=n)


def verdicts(exp):
    return {fit["feature"]: fit["reliable"] for fit in exp.settings["conditional"]}


def test_every_entry_point_doubts_a_three_way_twin_alone():
    X, y = hidden_twin()
    model = Ridge().fit(X, y)
    options = {"grid": "conditional", "features": ["real", "twin"], "n_grid": 5}
    explainer = cq.Explainer(model, X, **options)
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", reference=X, **options)
    for exp in (
        cq.explain_fitted(model, X, y, **options),
        explainer.explain(X, y),
        cq.load(next(folder.glob("*.clique"))),
    ):
        assert verdicts(exp) == {"real": True, "twin": False}
        assert any("model of 'twin' is only approximate" in note for note in exp.notes)
        with pytest.warns(cq.CliqueWarning, match="of 'twin' may be too small"):
            assert exp.significance().selected.all()
    for exp in (explainer.explain(X[:1], y[:1]), explainer.explain(X)):
        assert all(verdicts(exp).values())


def test_a_twin_of_levels_or_in_a_group_is_doubted():
    X, y = hidden_twin()
    X["band"] = pd.cut(X.twin, [-9, 0, 9], labels=["low", "high"])
    exp = cq.explain("linear", X.drop(columns="twin"), y > 0, grid="conditional", features=["band"])
    assert verdicts(exp) == {"band": False}
    exp = cq.explain("linear", X, y, grid="conditional", features={"both": ["twin", "band"]})
    assert verdicts(exp) == {"both": False}


def test_misfit_is_weighed_on_the_rows_that_count():
    """`twin` is made from other columns only in the first half; in the second it adds all it seems to."""
    X, y = hidden_twin(800)
    is_made = X.index < 400
    X["twin"] = np.where(is_made, X.twin, np.random.default_rng(1).permutation(X.twin))
    y = np.where(is_made, y, X.twin + X.real)
    model = Ridge().fit(X, y)
    for weights, reliable in ((is_made, False), (~is_made, True)):
        exp = cq.explain_fitted(
            model, X, y, grid="conditional", features=["twin"], sample_weight=1.0 * weights
        )
        assert verdicts(exp) == {"twin": reliable}


def test_a_model_that_needed_trees_is_doubted_only_on_rows_too_few_to_check():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=list("abc"))
    X["real"] = np.maximum(X.a, X.b) * np.sin(2 * X.c) + rng.normal(size=1200)
    y = X.real + 0.3 * rng.normal(size=1200)
    explainer = cq.Explainer(Ridge().fit(X, y), X[400:], grid="conditional", features=["real"])
    assert verdicts(explainer.explain(X[:400], y[:400])) == {"real": True}
    assert verdicts(explainer.explain(X[:100], y[:100])) == {"real": False}


def test_a_determined_feature_scores_zero_with_a_note():
    X, y = echoes(200)
    exp = cq.explain("linear", X.assign(total=X.real + X.other), y, grid="conditional")
    assert not exp.to_frame().total.any()
    assert any("'total'" in note and "feature_groups" in note for note in exp.notes)


def test_out_of_bag_threads_and_table_types_agree():
    X, y = numbers(n=120)
    folds = cq.cross_fit(RandomForestRegressor(40), X, y, cv="oob")
    exp = cq.explain(folds, X, y, grid="conditional", n_grid=5, n_jobs=1)
    assert_close(
        cq.explain(folds, X, y, grid="conditional", n_grid=5, n_jobs=2, engine="predict").values,
        exp.values,
    )
    model = Ridge().fit(X, y)
    dense = cq.explain_fitted(model, X, y, grid="conditional").values
    for other in (sparse.csr_array(X), pl.DataFrame(X)):
        assert_close(cq.explain_fitted(model, other, y, grid="conditional").values, dense)


def test_odd_columns_do_no_harm():
    X, _ = echoes(80)
    X = X.assign(
        same=1.0, empty=np.nan, label=[f"id {k}" for k in range(80)], rare=np.arange(80) == 3
    )
    X.loc[0, "other"] = np.inf
    model = Recorder(lambda X: X.real)
    exp = cq.explain_fitted(model, X, grid="conditional")
    assert exp.values[:, 0].any()
    assert all(batch.dtypes.equals(X.dtypes) for batch in model.batches)
    assert cq.explain_fitted(model, X[["real"]], grid="conditional").values.any()
    assert cq.explain_fitted(model, X[:1], grid="conditional", reference=X).values.any()


def test_a_stream_learns_from_its_reference():
    X, y = echoes(200)
    options = {"grid": "conditional", "reference": echoes(200, 1)[0]}
    model = Ridge().fit(X, y)
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(model, "rows.parquet", "out", target="y", **options)
    assert_close(pd.read_parquet(folder)[list(X)], cq.explain_fitted(model, X, y, **options).values)
    with pytest.raises(ValueError, match="needs reference"):
        cq.explain_dataset(model, "rows.parquet", "other", target="y", grid="conditional")


def test_correlated_columns_of_any_kind_are_grouped_and_named(capsys):
    X, y = echoes(300)
    band = pd.qcut(X.real, 6, labels=list("fedcba"))
    X = X.assign(
        cube=-(X.real**3), band=band, code=band.astype(str).str.upper(), id=X.index.astype(str)
    )
    exp = cq.explain("linear", X.drop(columns="echo"), y, feature_groups="correlated")
    assert exp.feature_names == ["real + cube + 2 more", "other", "id"]
    named = cq.explain("linear", X, y, feature_groups={"pair": ["real", "echo"]})
    assert named.feature_names == ["pair", "other", "cube", "band", "code", "id"]
    with pytest.raises(ValueError, match="feature_groups names 'rael'"):
        cq.explain("linear", X, y, feature_groups={"pair": ["rael"]})
    X[["real", "cube", "other"]].assign(y=y).to_csv("data.csv", index=False)
    line = "explain data.csv --target y --preset linear --feature-groups correlated"
    assert main([*line.split(), "--grid", "conditional"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("real + cube", "something to the others"))
