"""The run-time check catches an engine that is wrong, and leaves one that is right alone."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier

import cliqueml as cq
from cliqueml._engines.check import Sample
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.registry import ENGINES, EngineKind
from cliqueml._engines.trees import engine as tree_engine
from cliqueml._models.libraries import library_named
from tests import naive
from tests.samples import assert_close, needs, numbers

SEEDS = range(20)


def boosted(seed):
    X, y = make_friedman1(3400, 6, noise=1.0, random_state=seed)
    model = GradientBoostingRegressor(n_estimators=15, max_depth=5, random_state=0)
    return model.fit(X[:400], y[:400]), X[400:], y[400:]


def is_caught(model, X, y):
    try:
        cq.explain_fitted(model, X, y, engine="trees")
    except ValueError as error:
        return "engine='trees' cannot run this model" in str(error)
    return False


@pytest.mark.parametrize("damage", ["leaf", "split"])
def test_one_rarely_reached_node_is_caught(damage, monkeypatch):
    library = type(library_named("sklearn"))
    read_trees = library.read_trees
    caught = 0
    for seed in SEEDS:
        model, X, y = boosted(seed)
        t = seed % 15
        tree = model.estimators_[t, 0]
        reached = np.asarray(tree.decision_path(X).sum(axis=0)).ravel()
        fits = (tree.tree_.children_left < 0) == (damage == "leaf")
        node = np.where(fits & (reached > 0), reached, np.inf).argmin()
        assert reached[node] < 0.03 * len(X)

        def misread(self, model, t=t, node=node):
            ensemble = read_trees(self, model)
            trees = ensemble.trees
            at = trees.roots[t] + node
            if damage == "leaf":
                trees.values[at] += 0.1
            else:
                trees.left[at], trees.right[at] = trees.right[at], trees.left[at]
            return ensemble

        monkeypatch.setattr(library, "read_trees", read_trees)
        assert not is_caught(model, X, y)
        monkeypatch.setattr(library, "read_trees", misread)
        caught += is_caught(model, X, y)
    assert caught >= 19


def test_a_wrong_side_walk_is_caught(monkeypatch):
    """In one tree, a slot goes the wrong way at each node. The rows' own paths stay right."""
    plan_slots = tree_engine.plan_slots
    caught = 0
    for seed in SEEDS:

        def misplan(nodes, *arguments, t=seed % 14):
            plan = plan_slots(nodes, *arguments)
            plan.passes[0].test[nodes.roots[t] : nodes.roots[t + 1]] += 1
            return plan

        monkeypatch.setattr(tree_engine, "plan_slots", misplan)
        caught += is_caught(*boosted(seed))
    assert caught >= 19


@pytest.mark.parametrize("grid", ["weighted", "permutation", "all"])
def test_any_engine_is_checked_and_the_run_falls_back(grid, monkeypatch):
    class Careless(PredictEngine):
        def changes(self, *arguments):
            for changes in super().changes(*arguments):
                yield replace(changes, weights=changes.weights * 1.001)

    X, y = numbers("multi-class")
    right = cq.explain(RandomForestClassifier(5), X, y, grid=grid)
    monkeypatch.setitem(ENGINES, "trees", EngineKind(Careless))
    exp = cq.explain(RandomForestClassifier(5), X, y, grid=grid)
    assert exp.engine == "predict"
    assert any("disagreed with the model's predict" in note for note in exp.notes)
    assert_close(exp.values, right.values)


def test_curves_are_checked(monkeypatch):
    model, X, _ = boosted(0)
    right = cq.curves(model, X, 0).ice
    list_changes = tree_engine.totals.list_changes

    def shifted(walked, first, out):
        found = list_changes(walked, first, out)
        out[-1][:] += 0.01
        return found

    monkeypatch.setattr(tree_engine.totals, "list_changes", shifted)
    assert_close(cq.curves(model, X, 0).ice, right)


@pytest.mark.parametrize("loss", ["auto", "log_loss", "absolute_error"])
@pytest.mark.parametrize("task", ["binary", "multi-class"])
@pytest.mark.parametrize("labelled", [True, False])
def test_float32_rounding_is_no_mismatch(task, loss, labelled):
    X, y = numbers(task, 400)
    model = needs("xgboost").XGBClassifier(n_estimators=60, min_child_weight=0).fit(X, y)
    y = y if labelled else None
    exp = cq.explain_fitted(model, X, y, loss=loss, engine="trees")
    assert_close(exp.values, naive.importance(model, X, y, loss=loss), 1e-4)


@pytest.mark.parametrize("n_tasks", [1, 7, 60])
def test_the_sample_keeps_the_rarest_rows_with_their_own_answers(n_tasks):
    rng = np.random.default_rng(n_tasks)
    rarity = rng.random(2000)
    values = rng.normal(size=(2000, 3))
    sample = Sample(2000)
    for rows in np.array_split(rng.permutation(2000), n_tasks):
        sample.offer(rows, rarity[rows], {"values": values[rows]})
    assert sorted(sample.rows) == sorted(np.argsort(-rarity)[:200])
    np.testing.assert_array_equal(sample.answers["values"], values[sample.rows])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_leaf_that_is_not_finite_is_blamed_on_the_model(value):
    model, X, y = boosted(0)
    tree = model.estimators_[0, 0].tree_
    tree.value[tree.children_left < 0] = value
    with pytest.raises(ValueError, match="The model returned NaN or infinity"):
        cq.explain_fitted(model, X, y)
    with pytest.raises(ValueError, match="leaves hold NaN or infinity"):
        cq.explain_fitted(model, X, y, engine="trees")
