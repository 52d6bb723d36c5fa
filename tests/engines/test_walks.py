"""The walk gives the values of the predict engine, of the naive twin and of the jump kernel."""

import numpy as np
import pytest
from sklearn import ensemble

import cliqueml as cq
from cliqueml._engines.trees import engine, jumper
from tests import naive
from tests.samples import assert_close, numbers

OPTIONS = {
    "plain": {"pairs": [(0, 1), (1, 2), (2, 3)]},
    "listed changes": {"loss": "absolute_error"},
    "several passes": {
        "grid": "all",
        "features": {"a": [0, 1], "b": [2], "c": [3]},
        "pairs": [("b", "c")],
    },
    "shared columns": {"features": {"a": [0, 1], "b": [1, 2]}},
    "out of bag": {"cv": "oob", "pairs": [(0, 1), (0, 2)]},
    "picks": {"grid": "permutation", "n_grid": 4},
}


pytestmark = pytest.mark.parametrize("tree_kernel", ["walk"], indirect=True)


def assert_agrees_with_predict(explain, *given, **options):
    walked, predicted = (explain(*given, engine=name, **options) for name in ("trees", "predict"))
    assert_close(walked.values, predicted.values)
    assert_close(walked.effects, predicted.effects)
    if "pairs" in options:
        assert_close(walked.pairs.values, predicted.pairs.values)


def forest(task):
    regresses = task in ("regression", "multi-output")
    kind = ensemble.RandomForestRegressor if regresses else ensemble.RandomForestClassifier
    return kind(12, min_samples_leaf=2, random_state=0)


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multi-class"])
def test_the_walk_agrees_with_predict(task, case, tree_kernel):
    X, y = numbers(task, 150, 0, True)
    assert_agrees_with_predict(cq.explain, forest(task), X, y, **{"cv": 2} | OPTIONS[case])


@pytest.mark.parametrize("categories", [None, [3]])
def test_it_agrees_on_boosted_classes_over_several_blocks(categories, tree_kernel, monkeypatch):
    X, y = numbers("multi-class", 600, 1, True)
    X[:, 3] = np.where(np.arange(600) % 9, y + np.arange(600) % 3, np.nan)
    model = ensemble.HistGradientBoostingClassifier(max_iter=4, categorical_features=categories)
    model.fit(X, y)
    monkeypatch.setattr(engine, "_WALK_ROWS", 256)
    assert_agrees_with_predict(cq.explain_fitted, model, X, y, pairs=[(0, 1), (1, 3)])


@pytest.mark.parametrize("task", ["regression", "multi-class"])
def test_the_walk_equals_the_twin(task, tree_kernel):
    X, y = numbers(task, 70, 2, True)
    model = forest(task).fit(X, y)
    found = cq.explain_fitted(model, X, y, n_jobs=1)
    assert tree_kernel == ["walk"]
    assert_close(found.values, naive.importance(model, X, y))


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multi-class"])
def test_jumps_agree_with_the_walk_on_forests(task, case, tree_kernel, monkeypatch):
    X, y = numbers(task, 150, 0, True)
    options = {"cv": 2, "engine": "trees", "n_jobs": 1} | OPTIONS[case] | {"pairs": None}
    found = []
    for walked_level in (0, 1e6):
        monkeypatch.setattr(jumper, "_WALKED_LEVEL", walked_level)
        found.append(cq.explain(forest(task), X, y, **options))
    assert_close(found[1].values, found[0].values, 1e-12)
    assert_close(found[1].effects, found[0].effects, 1e-12)
