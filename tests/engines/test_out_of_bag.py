import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import cliqueml as cq
from tests import naive
from tests.samples import assert_close, mixed, numbers, real_data


def only_trees_without(row, bag):
    """Copy a fitted bagged model, keeping the members that did not draw this row."""
    keep = [t for t, drawn in enumerate(bag.estimators_samples_) if row not in drawn]
    small = type(bag).__new__(type(bag))
    small.__dict__ = bag.__dict__ | {
        "estimators_": [bag.estimators_[t] for t in keep],
        "n_estimators": len(keep),
    }
    if hasattr(bag, "estimators_features_"):
        small.estimators_features_ = [bag.estimators_features_[t] for t in keep]
    return small


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize(
    ("task", "model", "loss"),
    [
        ("regression", ensemble.RandomForestRegressor(25, max_samples=0.8), "auto"),
        ("multi-class", ensemble.RandomForestClassifier(25), "zero_one"),
        ("multi-label", ensemble.RandomForestClassifier(25), "auto"),
        ("binary", ensemble.ExtraTreesClassifier(25, bootstrap=True), "log_loss"),
        ("multi-class", ensemble.BaggingClassifier(n_estimators=25, max_features=3), "auto"),
    ],
)
def test_each_row_is_scored_by_the_trees_that_never_saw_it(task, model, loss, engine):
    X, y = numbers(task, 50)
    folds = cq.cross_fit(model, X, y, cv="oob")
    (bag,) = folds.models
    exp = cq.explain(folds, X, y, engine=engine, loss=loss, n_grid=6)
    rows = range(0, 50, 5)
    expected = [
        naive.importance(
            only_trees_without(i, bag), X[[i]], y[[i]], reference=X, loss=loss, n_grid=6
        )[0]
        for i in rows
    ]
    assert_close(exp.values[rows], expected)


def test_the_baseline_is_the_library_s_out_of_bag_loss_with_weights():
    X, y = numbers()
    folds = cq.cross_fit(
        ensemble.RandomForestRegressor(40, oob_score=True),
        X,
        y,
        cv="oob",
        sample_weight=np.arange(80) % 3 + 1,
    )
    assert_close(cq.explain(folds, X, y).baseline_loss, (y - folds.models[0].oob_prediction_) ** 2)


def test_too_few_trees_give_notes_and_unscored_rows():
    X, y = numbers()
    exp = cq.explain(ensemble.RandomForestRegressor(3), X, y, cv="oob")
    assert 0 < np.isnan(exp.values).all(axis=1).sum() == (exp.fold < 0).sum()
    assert any("more trees" in note for note in exp.notes)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("forest", {"groups": np.arange(80) // 2}, "groups"),
        (ensemble.ExtraTreesRegressor(), {}, "bootstrap=True"),
        (Ridge(), {}, "random forest"),
        (make_pipeline(TargetEncoder(), ensemble.RandomForestRegressor()), {}, "own target"),
    ],
)
def test_what_would_leak_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        cq.explain(model, *numbers(), cv="oob", **options)


def test_the_forest_preset_runs_out_of_bag_on_a_mixed_frame():
    folds = cq.cross_fit("forest", *mixed(), cv="oob")
    trees, predict = (
        cq.explain(folds, *mixed(), engine=engine, n_grid=4) for engine in ("trees", "predict")
    )
    assert_close(trees.values, predict.values)


def test_out_of_bag_agrees_with_cross_validation_on_concrete():
    data = pd.read_csv(real_data("concrete.csv"))
    bag, folds = (cq.explain("forest", data, "Strength", cv=cv).values.ravel() for cv in ("oob", 5))
    assert np.corrcoef(bag, folds)[0, 1] > 0.95
