"""Fallbacks are declared and reported, and a new part needs only its line in a registry."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import LinearSVC

import cliqueml as cq
from cliqueml._api.planning import sweeper_for
from cliqueml._data.rows import gather
from cliqueml._engines.predict import PredictEngine
from cliqueml._engines.registry import ENGINES, EngineKind
from cliqueml._engines.trees import engine as tree_engine
from cliqueml._grids import grids
from cliqueml._grids.replacements import GRIDS, GridKind
from cliqueml._messages import Unsupported
from cliqueml._models.held_out import hold_out_all
from cliqueml._question.losses import LOSSES, Loss
from cliqueml._question.options import parse_options
from cliqueml._question.reducers import REDUCERS, Reducer
from tests import naive
from tests.samples import assert_close, numbers

X, y = numbers()
X = pd.DataFrame(X, columns=list("abcd"))
FOREST = RandomForestRegressor(5, random_state=0).fit(X, y)
both_engines = pytest.mark.parametrize("engine", ["trees", "predict"])


def fail_with(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.mark.parametrize("step", ["pack_nodes", "plan_slots", "jumper.score"])
def test_a_bug_in_an_engine_surfaces(step, monkeypatch):
    monkeypatch.setattr(f"{tree_engine.__name__}.{step}", fail_with(NameError("a bug")))
    with pytest.raises(NameError, match="a bug"):
        cq.explain_fitted(FOREST, X, y)


def test_an_engine_that_gives_up_part_way_is_not_reported(monkeypatch):
    monkeypatch.setattr(tree_engine.TreeEngine, "evaluate", fail_with(Unsupported("odd rows")))
    X.assign(y=y).to_parquet("rows.parquet")
    folder = cq.explain_dataset(FOREST, "rows.parquet", "out", target="y")
    for exp in (cq.explain_fitted(FOREST, X, y), cq.load(folder / "_sample.clique")):
        assert exp.engine == "predict"
        assert "odd rows" in exp.settings["fallback"]
        assert_close(exp.values, naive.importance(FOREST, X, y))
    with pytest.raises(ValueError, match="engine='trees' cannot run this model: odd rows"):
        cq.explain_fitted(FOREST, X, y, engine="trees")


def test_a_new_engine(monkeypatch):
    monkeypatch.setitem(ENGINES, "again", EngineKind(PredictEngine))
    exp = cq.explain_fitted(FOREST, X, y, engine="again")
    assert exp.engine == "again"
    assert_close(exp.values, naive.importance(FOREST, X, y))


@both_engines
def test_a_new_loss(engine, monkeypatch):
    monkeypatch.setitem(
        LOSSES, "fourth", Loss("fourth", "4th power", lambda a, b: (a - b)[:, 0] ** 4)
    )
    exp = cq.explain_fitted(FOREST, X, y, loss="fourth", engine=engine)
    assert_close(exp.values, naive.importance(FOREST, X, y, loss=lambda a, b: (a - b) ** 4))
    assert "rise in 4th power" in repr(exp)


@both_engines
def test_a_new_grid(engine, monkeypatch):
    zero = GridKind(lambda table, feature, n_grid: grids.given_grid(table, feature, [0.0]))
    monkeypatch.setitem(GRIDS, "zero", zero)
    exp = cq.explain_fitted(FOREST, X, y, grid="zero", engine=engine)
    assert_close(exp.values, naive.importance(FOREST, X, y, grid={name: [0.0] for name in X}))


@both_engines
def test_a_new_reduction_shares_the_pass(engine, monkeypatch):
    class Movement(Reducer):
        def add(self, changes, answer):
            shift = changes.outputs - self.baseline.prediction[changes.rows]
            changes.add_weighted(np.abs(shift[:, 0]), answer)

    monkeypatch.setitem(REDUCERS, "movement", Movement)
    options = parse_options({"engine": engine})
    held_out = hold_out_all(FOREST, gather(X, y), options)
    answers = sweeper_for(held_out, options).sweep(held_out, ["values", "movement"]).reduced
    assert_close(answers["values"], naive.importance(FOREST, X, y))
    assert_close(answers["movement"], naive.importance(FOREST, X, loss="absolute_error"))


def test_a_custom_loss_gets_labels_from_a_model_without_probabilities():
    rows, labels = numbers("multi-class")
    model = LinearSVC().fit(rows, labels)
    exp = cq.explain_fitted(model, rows, labels, loss=lambda a, b: 1 - (a * b).sum(axis=1))
    assert_close(exp.values, naive.importance(model, rows, labels, loss="zero_one"))
