"""Firm effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, model_selection

import cliqueml as cq
from cliqueml._cli import main
from tests import naive


def data(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, 2 * X[:, 0] + X[:, 1] * (X[:, 0] > 0) + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("repeats", [1, 2])
def test_firm_follows_its_definition(repeats):
    X, y = data()
    forest = ensemble.RandomForestRegressor(5, min_samples_leaf=3)
    folds = cq.cross_fit(forest, X, y, cv=4, repeats=repeats)
    exp = cq.explain(folds, X, y, stability=True, n_grid=5)
    effects = np.array(
        [naive.importance(one, X, y, what="effects", n_grid=5) for one in folds.models]
    )
    variance = effects.var(axis=0, ddof=1)
    bar = 2 * np.sqrt((variance + variance.mean(axis=0)) / 2)
    is_real = exp.significance().selected[exp.feature_names].to_numpy()
    np.testing.assert_array_equal(
        exp.firm, (effects.mean(axis=0) * np.sign(exp.effects) > bar) & is_real
    )
    assert exp.firm[:, 0].mean() > 0.5
    assert not exp.firm[:, 2].any()
    plain = cq.explain(folds, X, y, n_grid=5)
    np.testing.assert_allclose(exp.effects, plain.effects, atol=1e-12)
    assert plain.firm is None


def test_firm_survives_selecting_and_saving():
    exp = cq.explain("linear", *data(), stability=True, pairs=1)
    again = cq.load(exp[5:].save("a.clique"))
    np.testing.assert_array_equal(again.firm, exp.firm[5:], strict=True)
    assert again.top(0).firm["x0"] == exp.firm[5, 0]
    assert again.pairs.firm is exp.pairs.firm is None
    assert f"{exp.firm.mean():.0%} of the effects in single rows are firm" in repr(exp)


def test_rows_that_were_never_held_out_are_not_firm():
    splits = model_selection.TimeSeriesSplit(3)
    exp = cq.explain(linear_model.Ridge(), *data(), cv=splits, stability=True, grid="conditional")
    assert not exp.firm[exp.fold < 0].any()
    assert exp.firm[exp.fold >= 0, 0].mean() > 0.5


@pytest.mark.parametrize("cv", ["oob", model_selection.ShuffleSplit(1)], ids=["oob", "one split"])
def test_one_set_of_training_rows_is_refused(cv):
    with pytest.raises(ValueError, match="stability=True compares models"):
        cq.explain("forest", *data(), cv=cv, stability=True)


@pytest.mark.parametrize(("flags", "is_marked"), [([], True), (["--no-stability"], False)])
def test_the_command_marks_firm_effects_by_default(flags, is_marked):
    X, y = data()
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv("data.csv", index=False)
    assert main(["explain", "data.csv", "--target", "y", "--preset", "linear", *flags]) == 0
    assert ("rows are firm" in Path("cliqueml-results/report.html").read_text("utf-8")) == is_marked
    assert (cq.load("cliqueml-results/explanation.clique").firm is not None) == is_marked
