import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import model_selection as ms
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from tests import naive
from tests.samples import Spy, assert_close, numbered, numbers


@pytest.mark.parametrize(
    "cv",
    [
        4,
        ms.ShuffleSplit(6, test_size=0.5),
        ms.TimeSeriesSplit(3),
        ms.RepeatedKFold(n_splits=2, n_repeats=2),
    ],
)
def test_no_row_is_scored_by_a_model_that_trained_on_it(cv):
    exp = cq.explain(Spy(), *numbered(), cv=cv, features=[1], repeats=2)
    assert not any(trained & scored for trained, scored in Spy.scored)
    assert (
        set().union(*(scored for _, scored in Spy.scored))
        == set(np.flatnonzero(exp.fold >= 0))
        != set()
    )


def test_a_splitter_that_skips_and_repeats_rows_is_averaged():
    X, y = numbers()
    folds = cq.cross_fit(
        Ridge(), X, y, cv=ms.ShuffleSplit(4, test_size=0.4, random_state=0).split(X)
    )
    with pytest.warns(cq.CliqueWarning, match="never held out"):
        exp = cq.explain(folds, X, y, n_grid=5)
    assert_close(exp.values, naive.out_of_fold(folds, X, y, n_grid=5))
    assert (np.isnan(exp.baseline_loss) == (exp.fold == -1)).all()
    assert exp.summary().notna().all(axis=None)


@pytest.mark.parametrize(
    ("task", "model"), [("regression", Ridge()), ("binary", LogisticRegression())]
)
def test_groups_stay_in_one_fold(task, model):
    X, y = numbers(task)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        site=[f"s{k // 4}" for k in range(80)], y=y
    )
    exp = cq.explain(model, frame, "y", groups="site")
    assert exp.feature_names == list("abcd")
    assert (pd.Series(exp.fold).groupby(frame.site).nunique() == 1).all()
    assert len(set(exp.fold)) == 5


def test_folds_are_stratified_and_ignore_class_names():
    X, y = numbers("multi-class", 90)
    one, other = (
        cq.explain(LogisticRegression(), X, labels) for labels in (y, np.array(["z", "a", "m"])[y])
    )
    assert (pd.crosstab(one.fold, y) == 6).all(axis=None)
    np.testing.assert_array_equal(one.fold, other.fold)
    assert_close(one.values, other.values, 1e-6)


def test_weights_and_fit_params_are_sliced_with_the_rows_through_a_pipeline():
    X, y = numbered()
    model = make_pipeline(FunctionTransformer(), Spy())
    cq.explain(
        model,
        X,
        y,
        sample_weight=X[:, 0] + 1,
        groups=X[:, 0] // 2,
        fit_params={"spy__tag": list(-X[:, 0])},
    )
    assert len(Spy.fits) == 5
    for fit in Spy.fits:
        np.testing.assert_array_equal(fit["weights"], fit["rows"] + 1)
        np.testing.assert_array_equal(fit["tag"], -fit["rows"])
        np.testing.assert_array_equal(fit["y"], y[fit["rows"].astype(int)])


def test_weights_follow_metadata_routing_when_it_is_on():
    X, y = numbered()
    with sklearn.config_context(enable_metadata_routing=True):
        cq.explain(
            make_pipeline(Spy().set_fit_request(sample_weight=True)),
            X,
            y,
            sample_weight=X[:, 0] + 1,
            n_jobs=2,
        )
    assert [(fit["weights"] == fit["rows"] + 1).all() for fit in Spy.fits] == [True] * 5


def test_weights_change_the_summary_but_not_a_row_s_value():
    X, y = numbered()
    weights = np.arange(40.0)
    plain, weighted = (
        cq.explain(Spy(), X, y),
        cq.explain(cq.cross_fit(Spy(), X, y, sample_weight=weights), X, y),
    )
    np.testing.assert_array_equal(plain.values, weighted.values)
    assert weighted.summary().loc["x1", "mean"] == pytest.approx(
        np.average(plain.values[:, 1], weights=weights)
    )


def test_a_search_is_tuned_once_and_its_best_parameters_train_the_folds():
    X, y = numbered()
    search = ms.GridSearchCV(Spy(), {"slope": [1.0, 2.0, 3.0]}, cv=2)
    folds = cq.cross_fit(search, X, y, refit=True)
    assert folds.best_params == {"slope": 2.0}
    assert len(Spy.fits) == 3 * 2 + 5 + 1
    assert {model.slope for model in folds.models} == {2.0}
    assert folds.final_model.trained_ == set(range(40))
    assert not hasattr(search, "best_params_")
    assert cq.explain(folds, X, y).settings["best_params"] == {"slope": 2.0}
    assert len(Spy.fits) == 12


def test_a_search_keeps_groups_together_too():
    X, y = numbered()
    cq.cross_fit(ms.GridSearchCV(Spy(), {"slope": [1.0]}), X, y, groups=np.arange(40) % 10)
    assert [set(np.bincount(fit["rows"].astype(int) % 10)) <= {0, 4} for fit in Spy.fits] == [
        True
    ] * 10


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("loss", ["brier", "log_loss"])
@pytest.mark.parametrize("task", ["binary", "multi-class"])
def test_a_class_with_one_member_is_mapped_back(engine, loss, task):
    X, y = numbers(task)
    y = 2 * y
    y[7] = 1
    folds = cq.cross_fit(RandomForestClassifier(5), X, y)
    with pytest.warns(cq.CliqueWarning, match="Class 1 is absent"):
        exp = cq.explain(folds, X, y, engine=engine, loss=loss, n_grid=5)
    assert np.isfinite(exp.baseline_loss).all()
    assert_close(exp.values, naive.out_of_fold(folds, X, y, loss=loss, n_grid=5))
    own = cq.explain(
        cq.FoldModels.from_fitted(folds.models, folds.splits), X, y, loss=loss, n_grid=5
    )
    assert_close(own.values, exp.values)


def test_a_fold_that_trains_on_one_class_scores_zero():
    X, y = numbers("binary")
    y = (np.arange(80) == 3).astype(int)
    exp = cq.explain(RandomForestClassifier(5), X, y, engine="trees")
    assert (exp.values[exp.fold == exp.fold[3]] == 0).all()
    assert exp.baseline_loss[3] == 1


def test_a_fitted_warm_start_model_starts_afresh():
    X, y = numbers()
    model = RandomForestRegressor(5, warm_start=True, random_state=0)
    before = cq.explain(model, X, y).values
    trees = list(model.fit(X, y).estimators_)
    np.testing.assert_array_equal(cq.explain(model, X, y).values, before)
    assert model.estimators_ == trees


def test_repeats_give_the_mean_and_its_standard_error():
    X, y = numbers()
    folds = cq.cross_fit(RandomForestRegressor(4), X, y, cv=2, repeats=3)
    each = [
        cq.explain(
            cq.FoldModels.from_fitted(folds.models[k : k + 2], folds.splits[k : k + 2]), X, y
        )
        for k in (0, 2, 4)
    ]
    exp = cq.explain(RandomForestRegressor(4), X, y, cv=2, repeats=3)
    assert each[0].stderr is None
    assert_close(exp.values, np.mean([one.values for one in each], axis=0))
    assert_close(exp.stderr, np.std([one.values for one in each], axis=0, ddof=1) / np.sqrt(3))
    np.testing.assert_array_equal(exp.fold, each[0].fold)
    assert (each[0].fold != each[1].fold).any()


def test_fold_models_refuse_other_rows():
    X, y = numbers("binary")
    folds = cq.cross_fit(LogisticRegression(), X, y)
    for other in ((X[::-1], y[::-1]), (X[:-1], y[:-1]), (X, 1 - y)):
        with pytest.raises(ValueError, match="same rows in the same order"):
            cq.explain(folds, *other)
    with pytest.raises(ValueError, match="already fitted"):
        cq.explain(folds, X, y, cv=3)


def test_from_fitted_checks_its_arguments():
    X, y = numbers()
    model, splits = Ridge().fit(X, y), list(ms.KFold(2).split(X))
    for models, pairs, message in [
        ([model], splits, "1 models but 2 splits"),
        ([model, model], splits, "same object"),
        ([Ridge()], splits[:1], "not fitted"),
        ([model], [([0, 1], [1, 2])], "overlap"),
    ]:
        with pytest.raises(ValueError, match=message):
            cq.FoldModels.from_fitted(models, pairs)
