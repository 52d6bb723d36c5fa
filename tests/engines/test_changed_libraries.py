"""A library that lacks what a reader uses, as after an upgrade, leads to a fallback with a reason."""

import sys

import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cliqueml as cq
from cliqueml._engines.trees import engine as tree_engine
from tests import naive
from tests.samples import assert_close, needs, numbers

X, y = numbers("positive", n=60)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def hide(monkeypatch, kind, name):
    """Rename an attribute: the library itself still finds it, and cliqueml does not."""

    def get(self, wanted):
        if wanted == name and sys._getframe(1).f_globals["__name__"].startswith("cliqueml."):
            raise AttributeError(wanted, name=wanted, obj=self)
        return object.__getattribute__(self, wanted)

    monkeypatch.setattr(kind, "__getattribute__", get)


def assert_falls_back(model, engine, name):
    exp = cq.explain_fitted(model, X, y, n_grid=4, loss="squared_error")
    assert exp.engine == "predict"
    assert repr(name) in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, y, n_grid=4))
    with pytest.raises(ValueError, match=f"engine='{engine}' cannot run this model: .*{name}"):
        cq.explain_fitted(model, X, y, engine=engine)


def vote():
    return ensemble.VotingRegressor([("a", svm.SVR()), ("b", linear_model.Ridge())])


@pytest.mark.parametrize(
    ("engine", "model", "name"),
    [
        ("trees", ensemble.HistGradientBoostingRegressor(max_iter=3), "_predictors"),
        ("trees", ensemble.GradientBoostingRegressor(n_estimators=3), "_raw_predict_init"),
        ("linear", linear_model.PoissonRegressor(), "_base_loss"),
        ("kernel", svm.SVR(), "_gamma"),
        ("mlp", MLPRegressor(max_iter=5), "out_activation_"),
        ("neighbors", neighbors.KNeighborsRegressor(), "_fit_X"),
        ("composite", vote(), "_weights_not_none"),
    ],
)
def test_a_lost_attribute_of_a_model(engine, model, name, monkeypatch):
    model.fit(X, y)
    hide(monkeypatch, type(model), name)
    assert_falls_back(model, engine, name)


def test_a_lost_attribute_of_a_step(monkeypatch):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), linear_model.Ridge()).fit(X, y)
    hide(monkeypatch, OneHotEncoder, "_n_features_outs")
    assert_falls_back(model, "linear", "_n_features_outs")


def test_a_lost_attribute_of_a_part_leaves_the_other_parts_fast(monkeypatch):
    model = vote().fit(X, y)
    hide(monkeypatch, svm.SVR, "_gamma")
    exp = cq.explain_fitted(model, X, y, n_grid=4)
    assert exp.engine == "composite"
    assert_close(exp.values, naive.importance(model, X, y, n_grid=4))


def test_a_lost_method_of_catboost(monkeypatch):
    settings = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = needs("catboost").CatBoostRegressor(5, **settings).fit(X, y)
    hide(monkeypatch, type(model), "get_borders")
    assert_falls_back(model, "trees", "get_borders")


def test_a_lost_field_of_a_dump(monkeypatch):
    lightgbm = needs("lightgbm")
    model = lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=5, verbose=-1).fit(X, y)
    text = model.booster_.model_to_string().replace("max_feature_idx=3\n", "")
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda *_, **__: text)
    assert_falls_back(model, "trees", "max_feature_idx")


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda trees, _: trees.colum, AttributeError),
        (lambda trees, _: trees.column.maximum, AttributeError),
        (lambda *_: np.maxim, AttributeError),
        (lambda trees, _: trees.level_sets[7], KeyError),
    ],
)
def test_a_fault_in_our_own_code_surfaces(fault, error, monkeypatch):
    monkeypatch.setattr(tree_engine, "pack_nodes", fault)
    with pytest.raises(error):
        cq.explain_fitted(ensemble.RandomForestRegressor(2).fit(X, y), X, y)
