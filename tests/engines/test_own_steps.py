"""Trees keep their engine behind a step that we cannot read, and the answers stay the model's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cliqueml as cq
from tests import naive
from tests.samples import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::cliqueml.CliqueWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(1, 9, (150, 5)), columns=list("abcde"))
X["town"] = RNG.choice(["aix", "AIX", "bonn"], 150)
Y = X.a / X.b + np.log(X.c) + (X.town == "bonn") + X.d * (X.e > 5) / 4


def apart(X):
    return X.assign(c=np.log(X.c), big=X.c > 5, town=X.town.str.lower() == "aix").iloc[:, ::-1]


def with_ratio(X):
    return apart(X).assign(ratio=X.a / X.b)


def in_one_row(X):
    return apart(X).assign(d=X.d.where(X.e != RARE, X.a))


RARE = np.sort(X.e)[71]


def behind(function, model=None):
    model = RandomForestRegressor(4, random_state=0) if model is None else model
    return make_pipeline(FunctionTransformer(function), model)


@pytest.mark.usefixtures("tree_kernel")
@pytest.mark.parametrize("function", [apart, with_ratio])
@pytest.mark.parametrize("loss", ["auto", "zero_one"])
def test_the_tree_engine_runs_and_equals_the_twin(function, loss):
    y = Y if loss == "auto" else Y > 4
    model = behind(
        function, None if loss == "auto" else GradientBoostingClassifier(n_estimators=9)
    ).fit(X, y)
    exp = cq.explain_fitted(model, X, y, loss=loss, engine="trees")
    assert_close(exp.values, naive.importance(model, X, y, loss=loss))
    assert_close(exp.effects, naive.importance(model, X, y, what="effects"))


@pytest.mark.parametrize(
    "options", [{}, {"grid": "permutation"}, {"feature_groups": {"g": ["a", "c"]}}]
)
def test_what_ifs_groups_and_other_grids_equal_those_of_predict(options):
    model = behind(with_ratio).fit(X, Y)
    fast, plain = (
        cq.explain_fitted(model, X, Y, engine=one, **options) for one in ("trees", "predict")
    )
    assert_close(fast.values, plain.values)
    pd.testing.assert_frame_equal(fast.summary(), plain.summary())


@pytest.mark.parametrize(("function", "way"), [(apart, "trees"), (with_ratio, "predict")])
def test_pairs_and_shapley_values_use_the_trees_unless_columns_are_mixed(function, way):
    model = behind(function).fit(X, Y)
    options = {"pairs": [("a", "b"), ("d", "e")], "shapley": True}
    explainer = pickle.loads(pickle.dumps(cq.Explainer(model, X)))
    exp = cq.explain_fitted(model, X[:20], reference=X, **options)
    assert explainer.engine == "trees"
    assert_close(explainer.effects(X[:1]), exp.effects[:1])
    assert exp.settings["shapley"] == ("exact" if way == "trees" else "sampled")
    assert exp.pairs.engine == way
    plain = cq.explain_fitted(model, X[:20], reference=X, engine="predict", pairs=options["pairs"])
    assert_close(exp.pairs.effects, plain.pairs.effects)


def test_a_dependence_in_one_row_of_the_data_is_caught():
    model = behind(in_one_row).fit(X, Y)
    exp = cq.explain_fitted(model, X, Y)
    assert "in some rows only" in exp.settings["fallback"]
    assert_close(exp.values, naive.importance(model, X, Y))


def test_steps_that_mix_most_columns_or_rows_are_left_to_predict():
    numbers = X.drop(columns="town")
    model = make_pipeline(PCA(), RandomForestRegressor(3)).fit(numbers, Y)
    assert "mixes most of the columns" in cq.explain_fitted(model, numbers).settings["fallback"]
    with pytest.raises(ValueError, match="other rows"):
        cq.explain_fitted(behind(lambda X: X - X.mean()).fit(numbers, Y), numbers)
