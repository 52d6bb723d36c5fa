"""Both engines give what the plain formula gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree
from sklearn.linear_model import LogisticRegression, Ridge

import cliqueml as cq
from cliqueml._models.fitting.presets import Preset
from tests import naive
from tests.samples import TASKS, assert_close, donors_for, mixed, numbers

GRIDS = [
    "weighted",
    "quantile",
    "interpolated",
    "midpoint",
    "uniform",
    "all",
    "permutation",
    {0: [-1, 0, 0, 2.5]},
]
FEW_TREES = {"forest": {"n_estimators": 15}, "boosting": {"max_iter": 15}}


def cubed(truth, prediction):
    return (np.abs(truth - prediction) ** 3).reshape(len(truth), -1).sum(axis=1)


def losses(task):
    if task in ("regression", "multi-output"):
        return ["squared_error", "absolute_error", cubed]
    return ["brier", "log_loss", "zero_one", "absolute_error", cubed]


def tree_model(task, kind, leaf):
    suffix = "Regressor" if task in ("regression", "multi-output") else "Classifier"
    if kind == "DecisionTree":
        return getattr(tree, kind + suffix)(min_samples_leaf=leaf)
    return getattr(ensemble, kind + suffix)(n_estimators=4, min_samples_leaf=leaf)


@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("task", [*TASKS, "multi-label"])
@settings(max_examples=3)
@given(data=st.data())
def test_both_engines_equal_the_twin_for_any_number_of_jobs(task, grid, data):
    X, y = numbers(
        task,
        data.draw(st.integers(30, 110)),
        data.draw(st.integers(0, 999)),
        data.draw(st.booleans()),
    )
    kind = data.draw(st.sampled_from(["RandomForest", "ExtraTrees", "DecisionTree"]))
    options = {
        "loss": data.draw(st.sampled_from(losses(task))),
        "grid": grid,
        "n_grid": data.draw(st.sampled_from([7, 25, 2, 90])),
    }
    folds = cq.cross_fit(
        tree_model(task, kind, data.draw(st.sampled_from([3, 1]))), X, y, cv=2, n_jobs=1
    )
    donors = donors_for(len(X), options["n_grid"]) if grid == "permutation" else None
    expected = naive.out_of_fold(folds, X, y, donors=donors, **options)
    effects = naive.out_of_fold(folds, X, y, donors=donors, what="effects", **options)
    for engine in ("trees", "predict"):
        one = cq.explain(folds, X, y, engine=engine, n_jobs=1, **options)
        two = cq.explain(folds, X, y, engine=engine, n_jobs=2, **options)
        assert one.engine == engine
        assert_close(one.values, expected)
        assert_close(one.effects, effects)
        np.testing.assert_array_equal(one.values, two.values)
        np.testing.assert_array_equal(one.effects, two.effects)


@pytest.mark.parametrize("task", [*TASKS, "multi-label"])
def test_every_loss_equals_the_twin_with_and_without_labels(task):
    X, y = numbers(task, gaps=True)
    model = (
        tree_model(task, "RandomForest", 2)
        .set_params(random_state=0)
        .fit(*numbers(task, seed=1, gaps=True))
    )
    for loss in losses(task):
        for labels in (y, None):
            expected = naive.importance(model, X, labels, loss=loss, n_grid=9)
            for engine in ("trees", "predict"):
                assert_close(
                    cq.explain_fitted(model, X, labels, loss=loss, n_grid=9, engine=engine).values,
                    expected,
                )


@pytest.mark.parametrize(
    ("task", "model"), [("multi-output", Ridge()), ("multi-class", LogisticRegression())]
)
@pytest.mark.parametrize("max_memory", ["1GB", 40_000])
@pytest.mark.parametrize("engine", ["linear", "predict"])
def test_other_models_equal_the_twin_at_any_batch_size(task, model, max_memory, engine):
    X, y = numbers(task, n=30)
    folds = cq.cross_fit(model, X, y, cv=2)
    exp = cq.explain(folds, X, y, max_memory=max_memory, n_grid=8, engine=engine)
    assert exp.engine == engine
    assert_close(exp.values, naive.out_of_fold(folds, X, y, n_grid=8))


def test_the_tree_engine_is_identical_at_any_block_size():
    X, y = numbers("multi-class", n=700)
    model = ensemble.RandomForestClassifier(5, random_state=0).fit(*numbers("multi-class", seed=1))
    for loss in ("brier", "log_loss"):
        wide, narrow = (
            cq.explain_fitted(model, X, y, loss=loss, max_memory=size) for size in ("1GB", "200kB")
        )
        np.testing.assert_array_equal(wide.values, narrow.values)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    columns=st.lists(st.sampled_from(list(mixed()[0])), min_size=2, unique=True),
    grid=st.sampled_from(["weighted", "quantile", "midpoint", "all"]),
    preset=st.sampled_from(["forest", "linear", "boosting"]),
    n_grid=st.sampled_from([3, 25]),
)
def test_pandas_polars_and_arrow_equal_the_twin_in_any_column_order(
    seed, columns, grid, preset, n_grid
):
    X, y = mixed(40, seed)
    X, labels = X[columns], np.where(y > np.median(y), "high", "low")
    small = Preset(preset, FEW_TREES.get(preset, {}))
    model = cq.cross_fit(small, X, labels, cv=[(np.arange(30), np.arange(30, 40))]).models[0]
    options = {"grid": grid, "n_grid": n_grid}
    expected = pd.DataFrame(naive.importance(model, X, labels, **options), columns=columns)
    for frame in (X, X[columns[::-1]], pl.from_pandas(X), pl.from_pandas(X).to_arrow()):
        for engine in ("auto", "predict"):
            exp = cq.explain_fitted(model, frame, labels, engine=engine, **options)
            fast = "linear" if preset == "linear" else "trees"
            assert exp.engine == (fast if engine == "auto" else "predict")
            assert_close(exp.values, expected[exp.feature_names])


@settings(max_examples=6)
@given(
    names=st.permutations(["a", "b", "c"]),
    loss=st.sampled_from(["brier", "log_loss"]),
    order=st.permutations(range(4)),
)
def test_renaming_classes_or_moving_columns_changes_nothing_for_a_fitted_model(names, loss, order):
    X, y = numbers("multi-class")
    X = pd.DataFrame(X, columns=list("pqrs"))
    model = ensemble.RandomForestClassifier(5, random_state=0).fit(X.iloc[:40], y[:40])
    options = {"loss": loss, "grid": "permutation"}
    before = cq.explain_fitted(model, X, y, **options).to_frame()
    model.classes_ = np.array(names)
    after = cq.explain_fitted(model, X.iloc[:, order], np.array(names)[y], **options).to_frame()
    pd.testing.assert_frame_equal(after[list("pqrs")], before, check_exact=True)


@pytest.mark.parametrize("engine", ["trees", "predict"])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_a_feature_that_cannot_change_the_output_scores_exactly_zero(engine, loss):
    X, _ = cq.datasets.and_gate()
    y = 0.1 + 0.7 * (X.v2 > 0) * (1 + (X.v1 > 0) / 3)
    model = ensemble.RandomForestRegressor(
        20, max_depth=2, min_impurity_decrease=1e-9, random_state=0
    ).fit(X, y)
    values = cq.explain_fitted(model, X, y + 0.01, engine=engine, loss=loss).to_frame()
    assert (values.v3 == 0.0).all()
    assert (values.v1[X.v2 < -0.1] == 0.0).all()
    assert (values.v1[X.v2 > 0.1] != 0.0).all()
