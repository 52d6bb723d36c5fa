"""The walk and its NumPy stand-in give the same bits, and the twin's values."""

import numpy as np
import pytest
from sklearn import ensemble

import cliqueml as cq
from cliqueml._engines import compiler
from cliqueml._engines.trees import engine, jumper
from tests import naive
from tests.samples import assert_close, numbers

OPTIONS = {
    "plain": {"pairs": 3},
    "listed changes": {"loss": "absolute_error"},
    "several passes": {"grid": "all", "features": {"a": [0, 1], "b": [2], "c": [3]}, "pairs": 1},
    "shared columns": {"features": {"a": [0, 1], "b": [1, 2]}},
    "out of bag": {"cv": "oob", "pairs": 2},
    "picks": {"grid": "permutation", "n_grid": 4},
}


def by_each_walk(monkeypatch, explain):
    monkeypatch.setattr(jumper, "_WALKED_LEVEL", 0)
    for forced in (True, False):
        monkeypatch.setattr(compiler, "FORCED", forced)
        yield explain()


def assert_same_bits(first, *others):
    for other in others:
        np.testing.assert_array_equal(other.values, first.values)
        np.testing.assert_array_equal(other.effects, first.effects)
        if first.pairs is not None:
            np.testing.assert_array_equal(other.pairs.values, first.pairs.values)


def forest(task):
    regresses = task in ("regression", "multi-output")
    kind = ensemble.RandomForestRegressor if regresses else ensemble.RandomForestClassifier
    return kind(12, min_samples_leaf=2, random_state=0)


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multi-class"])
def test_all_walks_give_the_same_bits(task, case, monkeypatch):
    X, y = numbers(task, 150, 0, True)
    options = {"cv": 2, "engine": "trees", "n_jobs": 1} | OPTIONS[case]
    assert_same_bits(*by_each_walk(monkeypatch, lambda: cq.explain(forest(task), X, y, **options)))


@pytest.mark.parametrize("categories", [None, [3]])
def test_all_walks_agree_on_boosted_classes_over_several_blocks(categories, monkeypatch):
    X, y = numbers("multi-class", 600, 1, True)
    X[:, 3] = np.where(np.arange(600) % 9, y + np.arange(600) % 3, np.nan)
    model = ensemble.HistGradientBoostingClassifier(max_iter=4, categorical_features=categories)
    model.fit(X, y)
    monkeypatch.setattr(engine, "_WALK_ROWS", 256)
    options = {"engine": "trees", "n_jobs": 1, "pairs": 3}
    assert_same_bits(*by_each_walk(monkeypatch, lambda: cq.explain_fitted(model, X, y, **options)))


@pytest.mark.parametrize("task", ["regression", "multi-class"])
def test_each_walk_equals_the_twin(task, monkeypatch):
    X, y = numbers(task, 70, 2, True)
    model = forest(task).fit(X, y)
    expected = naive.importance(model, X, y)
    for found in by_each_walk(monkeypatch, lambda: cq.explain_fitted(model, X, y, n_jobs=1)):
        assert found.engine == "trees"
        assert_close(found.values, expected)


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("task", ["regression", "multi-output", "binary", "multi-class"])
def test_jumps_agree_with_the_walk_on_forests(task, case, monkeypatch):
    X, y = numbers(task, 150, 0, True)
    options = {"cv": 2, "engine": "trees", "n_jobs": 1} | OPTIONS[case] | {"pairs": None}
    found = []
    for walked_level in (0, 1e6):
        monkeypatch.setattr(jumper, "_WALKED_LEVEL", walked_level)
        found.append(cq.explain(forest(task), X, y, **options))
    assert_close(found[1].values, found[0].values, 1e-12)
    assert_close(found[1].effects, found[0].effects, 1e-12)
