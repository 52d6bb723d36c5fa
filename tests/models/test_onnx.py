"""ONNX models give the values of the naive twin, run on onnxruntime."""

import json
import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC, OneClassSVM

import cliqueml as cq
from cliqueml._cli import main
from tests import naive
from tests.samples import assert_close, is_older, needs

onnx, runtime, skl2onnx, tools = map(needs, ["onnx", "onnxruntime", "skl2onnx", "onnxmltools"])
lightgbm, xgboost = map(needs, ["lightgbm", "xgboost"])
make = onnx.helper
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)).round(1).astype(np.float32)
X[:, 2] = rng.integers(0, 5, len(X))
GAPS = np.where(rng.random(X.shape) < 0.1, np.nan, X)
NUMBER = X[:, 0] + X[:, 1] * (X[:, 2] % 2)
THREE = np.digitize(NUMBER, [-0.5, 0.5])
TWO = (NUMBER > 0).astype(int)
WORDS = np.array(["low", "mid", "high"])[THREE]
FRAME = pd.DataFrame(
    {
        "rain (mm)": GAPS[:, 0],
        "2nd.depth": X[:, 1],
        "visits": X[:, 2].astype(np.int64),
        "soil": np.array(["clay", "sand", "loam"])[(THREE + (X[:, 1] > 1)) % 3],
    }
)
FEW = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 5, "min_data_per_group": 2, "cat_smooth": 0}
NET = {"hidden_layer_sizes": (5,), "max_iter": 20, "random_state": 0}


def mixed(final):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = [(numbers, ["rain (mm)", "2nd.depth"]), (OneHotEncoder(), ["soil", "visits"])]
    return make_pipeline(make_column_transformer(*steps), final)


#: Name -> the model, its rows and target, and the engine that it gets.
CASES = {
    "forest": (RandomForestRegressor(**FEW), X, NUMBER, "trees"),
    "forest, two targets": (RandomForestRegressor(**FEW), X, np.c_[NUMBER, TWO], "trees"),
    "forest, two classes": (RandomForestClassifier(**FEW), X, TWO, "trees"),
    "forest, words": (RandomForestClassifier(**FEW), X, WORDS, "trees"),
    "boosting": (GradientBoostingClassifier(**FEW), X, TWO, "trees"),
    "lightgbm": (lightgbm.LGBMRegressor(**LIGHT), GAPS, NUMBER, "trees"),
    "lightgbm, counts": (lightgbm.LGBMRegressor(objective="poisson", **LIGHT), X, THREE, "trees"),
    "lightgbm, two classes": (lightgbm.LGBMClassifier(**LIGHT), GAPS, TWO, "trees"),
    "lightgbm, three classes": (lightgbm.LGBMClassifier(**LIGHT), GAPS, THREE, "trees"),
    "lightgbm, levels": (lightgbm.LGBMRegressor(**LIGHT), X, X[:, 2] % 2 * 3 + NUMBER, "trees"),
    "xgboost": (xgboost.XGBRegressor(**FEW), GAPS, NUMBER, "trees"),
    "xgboost, counts": (xgboost.XGBRegressor(objective="count:poisson", **FEW), X, THREE, "trees"),
    "xgboost, two classes": (xgboost.XGBClassifier(**FEW), GAPS, TWO, "trees"),
    "xgboost, three classes": (xgboost.XGBClassifier(**FEW), GAPS, THREE, "trees"),
    "mixed forest": (mixed(RandomForestRegressor(**FEW)), FRAME, NUMBER, "trees"),
    "mixed boosting": (mixed(GradientBoostingClassifier(**FEW)), FRAME, WORDS, "trees"),
    "mixed logistic": (mixed(LogisticRegression()), FRAME, TWO, "predict"),
    "rotated forest": (make_pipeline(PCA(), RandomForestRegressor(**FEW)), X, NUMBER, "predict"),
    "mlp": (MLPRegressor(**NET), X.astype(float), NUMBER, "predict"),
    "mlp, two targets": (MLPRegressor(**NET), X, np.c_[NUMBER, TWO], "predict"),
    "mlp, two classes": (MLPClassifier(**NET), X, TWO, "predict"),
    "mlp, words": (MLPClassifier(**NET), X, WORDS, "predict"),
}  # fmt: skip


@cache
def exported(name):
    model, rows, y, _ = CASES[name]
    model.fit(rows, y, **({"categorical_feature": [2]} if "levels" in name else {}))
    types = [("x", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    if name.startswith("lightgbm"):
        return tools.convert_lightgbm(model, initial_types=types, zipmap="two" in name)
    if name.startswith("xgboost"):
        return tools.convert_xgboost(model, initial_types=types)
    options = {"zipmap": False} if name == "mlp, words" else None
    return skl2onnx.to_onnx(model, rows[:1], options=options)


def session_of(source):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    given = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return runtime.InferenceSession(given, options)


class Twin:
    """Calls onnxruntime as its manual does."""

    def __init__(self, proto, classes=None):
        self.session = session_of(proto)
        if classes is not None:
            self.classes_ = classes
            self.predict_proba = lambda rows: pd.DataFrame(self.run(rows)[1]).to_numpy()

    def run(self, rows):
        names = [one.name for one in self.session.get_inputs()]
        parts = [rows] if len(names) == 1 else [rows[[name]].to_numpy() for name in rows]
        return self.session.run(None, dict(zip(names, parts, strict=True)))

    def predict(self, rows):
        return self.run(rows)[0]


def twin_of(name):
    return Twin(exported(name), getattr(CASES[name][0], "classes_", None))


@pytest.mark.parametrize("name", CASES)
def test_exported_models_give_the_values_of_onnxruntime(name):
    model, rows, y, engine = CASES[name]
    twin = twin_of(name)
    for loss in ["brier", "zero_one"] if hasattr(model, "classes_") else ["squared_error"]:
        exp = cq.explain_fitted(twin.session, rows, y, loss=loss, n_grid=5)
        assert exp.engine == engine
        assert_close(exp.values, naive.importance(twin, rows, y, loss=loss, n_grid=5), 2e-5)
    if name == "rotated forest":
        assert "MatMul before its trees may mix columns" in exp.settings["fallback"]


@pytest.mark.parametrize(
    "name",
    [
        "lightgbm, counts",
        "lightgbm, two classes",
        "xgboost, counts",
        "xgboost, three classes",
        "mixed logistic",
    ],
)
def test_raw_scores_are_those_of_the_native_model(name):
    proto = exported(name)
    model, rows, y, engine = CASES[name]
    options = {"scale": "link", "n_grid": 5, "pairs": 2}
    ours, native = (cq.explain_fitted(one, rows, y, **options) for one in (proto, model))
    assert ours.engine == engine
    assert_close(ours.effects, native.effects, 1e-4)
    assert list(ours.reasons(1).feature) == list(native.reasons(1).feature)
    if engine == "trees":
        pd.testing.assert_frame_equal(ours.pairs.summary(), native.pairs.summary(), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_chances_of_one_pass_the_check_though_float32_rounds_them(seed):
    rows = X + np.random.default_rng(seed).normal(size=X.shape).astype(np.float32)
    proto = skl2onnx.to_onnx(RandomForestClassifier(5, random_state=seed).fit(rows, TWO), rows)
    exp = cq.explain_fitted(proto, rows, TWO, n_grid=5, engine="trees")
    expected = naive.importance(Twin(proto, [0, 1]), rows, TWO, loss="brier", n_grid=5)
    assert_close(exp.values, expected, 1e-6)


def test_an_offset_is_added_to_the_raw_score():
    proto = exported("lightgbm, counts")
    models = (proto, CASES["lightgbm, counts"][0])
    ours, native = (
        cq.explain_fitted(one, X, THREE, offset=X[:, 1] / 4, loss="poisson") for one in models
    )
    assert_close(ours.values, native.values, 1e-4)


def test_margins_that_are_called_probabilities_count_as_labels():
    model = LinearSVC().fit(X, THREE)
    exp = cq.explain_fitted(skl2onnx.to_onnx(model, X), X, THREE, loss="zero_one", n_grid=5)
    assert_close(exp.values, naive.importance(model, X, THREE, loss="zero_one", n_grid=5))
    with pytest.raises(ValueError, match="probabilities"):
        cq.explain_fitted(skl2onnx.to_onnx(model, X), X, THREE, loss="brier")


def graph_of(node, shape=(None, 3), kind=onnx.TensorProto.FLOAT, version=3, stored=()):
    inputs = [make.make_tensor_value_info("x", kind, shape)]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    versions = [make.make_opsetid("", 17), make.make_opsetid("ai.onnx.ml", version)]
    graph = make.make_graph([node], "test", inputs, outputs, stored)
    return make.make_model(graph, opset_imports=versions, ir_version=10)


def two_trees(mode="LEQ", missing=0, classes=None, weights=(0.1, 0.2, 0.4, 0.3, 0.05), **more):
    """The thresholds are values of the rows, so that each mode gives other results."""
    prefix = "target" if classes is None else "class"
    leaves = {"treeids": [0, 0, 0, 1, 1], "nodeids": [1, 3, 4, 1, 2], "weights": weights}
    fields = {f"{prefix}_{key}": one for key, one in (leaves | {"ids": [0] * 5}).items()}
    fields |= {"n_targets": 1} if classes is None else {"classlabels_int64s": classes}
    split = f"BRANCH_{mode}"
    return make.make_node(
        "TreeEnsembleRegressor" if classes is None else "TreeEnsembleClassifier",
        ["x"],
        ["y"] if classes is None else ["label", "y"],
        domain="ai.onnx.ml",
        nodes_treeids=[0] * 5 + [1] * 3,
        nodes_nodeids=[0, 1, 2, 3, 4, 0, 1, 2],
        nodes_modes=[split, "LEAF", split, "LEAF", "LEAF", "BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_featureids=[2, 0, 0, 0, 0, 1, 0, 0],
        nodes_values=[2.0, 0, 0.1, 0, 0, 0.3, 0, 0],
        nodes_truenodeids=[1, 0, 3, 0, 0, 1, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0, 2, 0, 0],
        nodes_missing_value_tracks_true=[missing] * 8,
        **(fields | more),
    )


def assert_agrees(proto, engine="trees", rows=GAPS, y=NUMBER, classes=None, **options):
    exp = cq.explain_fitted(proto, rows, y, grid="all", **options)
    assert engine in (exp.engine, None), exp.settings["fallback"]
    options.pop("task", None)
    expected = naive.importance(Twin(proto, classes), rows, y, grid="all", **options)
    assert_close(exp.values, expected, 1e-5)
    return exp


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_each_branch_mode_routes_ties_and_gaps(mode, missing):
    assert_agrees(graph_of(two_trees(mode, missing)), rows=GAPS[:40], y=NUMBER[:40])


def test_doubles_meet_float32_thresholds_unrounded():
    proto = graph_of(two_trees("LT"), kind=onnx.TensorProto.DOUBLE)
    assert_agrees(proto, rows=GAPS[:40].astype(float).round(1), y=NUMBER[:40])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"aggregate_function": "AVERAGE", "base_values": [3.0]}, None),
        ({"aggregate_function": "MAX"}, "aggregate function 'MAX'"),
        ({"post_transform": "PROBIT"}, "post-transform 'PROBIT'"),
        ({"post_transform": "LOGISTIC", "base_values": [-1.0]}, "LOGISTIC of one target"),
    ],
)
def test_aggregates_and_transforms_are_read_or_named(fields, reason):
    proto = graph_of(two_trees(**fields))
    engine = "predict" if reason else "trees"
    exp = assert_agrees(proto, engine, GAPS[:40], NUMBER[:40])
    assert reason is None or reason in exp.settings["fallback"]


@pytest.mark.parametrize(
    ("fields", "engine"),
    [
        ({}, "trees"),
        ({"post_transform": "LOGISTIC", "weights": [-1.0, 1, 2, 0.3, -0.6]}, "trees"),
        ({"post_transform": "LOGISTIC"}, "predict"),
        ({"weights": [-1.0, 1, 2, 0.3, -0.6]}, "predict"),
        ({"class_ids": [0, 1, 1, 0, 1], "weights": [-1.0, 1, -2, 0.3, -0.6]}, "predict"),
    ],
)
def test_two_classes_get_the_labels_of_onnxruntime(fields, engine):
    proto = graph_of(two_trees(classes=[0, 1], **fields))
    assert_agrees(proto, engine, GAPS[:40], TWO[:40], [0, 1], loss="zero_one")


@pytest.mark.parametrize("aggregate", [0, 1])
def test_opset_5_with_sets_and_shared_leaves(aggregate):
    def tensor(values, dtype=np.float32):
        return onnx.numpy_helper.from_array(np.array(values, dtype))

    node = make.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=2,
        aggregate_function=aggregate,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], np.uint8),
        nodes_featureids=[2, 0, 1],
        nodes_splits=tensor([0, 0.1, 0]),
        membership_values=tensor([1, 3, np.nan, 0, 1, 2, np.nan]),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[1, 1, 3],
        nodes_falseleafs=[1, 1, 1],
        nodes_missing_value_tracks_true=[1, 0, 0],
        leaf_targetids=[0, 1, 1, 0],
        leaf_weights=tensor([1, 2, 4, 8]),
    )
    # Release 1.23 runs this graph differently, and the check then hands it to `predict`.
    engine = None if is_older("onnxruntime", 1, 32) else "trees"
    assert_agrees(graph_of(node, version=5), engine, GAPS[:40], np.c_[NUMBER, TWO][:40])


@pytest.mark.parametrize("size", [1, 7])
def test_a_fixed_batch_size(size):
    fixed, free = (graph_of(two_trees(), (n, 3)) for n in (size, None))
    exp = cq.explain_fitted(fixed, X[:20], NUMBER[:20], engine="predict", n_grid=5)
    assert_close(exp.values, naive.importance(Twin(free), X[:20], NUMBER[:20], n_grid=5), 1e-5)


def test_columns_are_matched_by_their_exported_names():
    proto = exported("mixed forest")
    expected = cq.explain_fitted(proto, FRAME, NUMBER).to_frame()
    other = FRAME.iloc[:, ::-1].assign(extra=1.0)
    for rows in (other.astype({"soil": "category", "visits": float}), pl.from_pandas(other)):
        assert_close(cq.explain_fitted(proto, rows, NUMBER).to_frame()[list(FRAME)], expected)
    with pytest.raises(ValueError, match="lacks: '_2nd_depth'"):
        cq.explain_fitted(proto, FRAME.assign(**{"2nd depth": 0.0}), NUMBER)


def test_a_gap_in_text_is_the_level_that_the_graph_has_for_it():
    rows = FRAME.assign(soil=FRAME.soil.where(THREE != 1))
    model = mixed(LogisticRegression()).fit(rows, TWO)
    exp = cq.explain_fitted(skl2onnx.to_onnx(model, FRAME), rows, TWO, loss="brier", n_grid=5)
    assert_close(exp.values, naive.importance(model, rows, TWO, loss="brier", n_grid=5), 1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"visits": GAPS[:, 2]}, "'visits' .* as whole numbers without gaps"),
        ({"visits": 0.5}, "'visits' .* as whole numbers"),
        ({"soil": 1.0}, "'soil' .* as text"),
        ({"2nd.depth": "deep"}, "'2nd.depth' .* as numbers"),
        ({"2nd.depth": pd.Categorical(THREE)}, "'2nd.depth' .category. as numbers"),
    ],
)
def test_a_column_that_does_not_fit_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        cq.explain_fitted(exported("mixed forest"), FRAME.assign(**change), NUMBER)


def test_an_explainer_of_a_session_pickles_without_its_file():
    onnx.save(exported("mixed boosting"), "model.onnx")
    session = session_of("model.onnx")
    explainer = cq.Explainer(session, FRAME, output="high")
    Path("model.onnx").unlink()
    copy = pickle.loads(pickle.dumps(explainer))
    assert copy.engine == "trees"
    assert copy._state.model.session.get_session_options().intra_op_num_threads == 1
    twin = twin_of("mixed boosting")
    assert_close(copy.effects(FRAME), naive.importance(twin, FRAME, what="effects", follow=0), 1e-5)
    found = copy.counterfactuals(FRAME[:10], above=0.4)
    changed = pd.DataFrame([FRAME.iloc[i].to_dict() | one for i, one in enumerate(found.changes)])
    assert found.n_changes.any()
    assert (twin.predict_proba(changed.astype(FRAME.dtypes))[found.found, 0] > 0.4).all()
    with pytest.raises(ValueError, match="cannot be read again"):
        cq.explain_fitted(session, FRAME)


def test_curves_streams_and_clusters():
    distributed = needs("distributed")
    session = session_of(exported("mixed forest"))
    expected = naive.importance(twin_of("mixed forest"), FRAME, NUMBER)
    models = (session, twin_of("mixed forest").predict)
    ours, plain = (cq.curves(one, FRAME, "soil").to_frame() for one in models)
    pd.testing.assert_frame_equal(ours, plain, atol=1e-5)
    FRAME.assign(y=NUMBER).to_parquet("rows.parquet")
    local = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.Client(n_workers=1, **local) as client:
        exp = cq.explain_fitted(session, FRAME, NUMBER, client=client)
        assert_close(exp.values, expected, 1e-5)
        folder = cq.explain_dataset(session, "rows.parquet", "out", target="y", client=client)
    assert_close(cq.load(folder / "_sample.clique").values, expected, 1e-5)


def test_the_commands_take_a_file(capsys):
    onnx.save(exported("mixed forest"), "model.onnx")
    FRAME.assign(y=NUMBER).to_csv("rows.csv", index=False)
    given = ["rows.csv", "--target", "y", "--model-file", "model.onnx"]
    assert main(["explain", *given, "--out", "out"]) == 0
    expected = naive.importance(twin_of("mixed forest"), FRAME, NUMBER)
    assert_close(cq.load(next(Path("out").glob("*.clique"))).values, expected, 1e-5)
    capsys.readouterr()
    assert (
        main(["counterfactuals", *given, "--reference", "rows.csv", "--above", "0", "--json"]) == 0
    )
    unchanged = [not one["changes"] for one in json.loads(capsys.readouterr().out)]
    assert unchanged == list(twin_of("mixed forest").predict(FRAME)[:, 0] > 0)


def test_models_that_cannot_be_explained_are_named():
    copy = make.make_node("Identity", ["x"], ["y"])
    for shape, kind in [((None, 3, 8, 8), 1), ((None, None), onnx.TensorProto.INT64)]:
        with pytest.raises(ValueError, match="images and sequences"):
            cq.explain_fitted(graph_of(copy, shape, kind), X)
    with pytest.raises(ValueError, match="takes 3 columns, but X has 2"):
        cq.explain_fitted(exported("forest"), X[:, :2])
    with pytest.raises(TypeError, match="InferenceSession. For a trained model .* explain_fitted"):
        cq.explain(session_of(exported("forest")), X, NUMBER)


def test_files_that_cannot_be_loaded_are_named(capsys, monkeypatch):
    def error_for(content):
        Path("model.onnx").write_bytes(content)
        assert main(["explain", "rows.csv", "--target", "y", "--model-file", "model.onnx"]) != 0
        return " ".join(capsys.readouterr().err.split())

    FRAME.assign(y=NUMBER).to_csv("rows.csv", index=False)
    whole = exported("forest").SerializeToString()
    for content in (whole[:500], b"", b"not a model"):
        assert "damaged" in error_for(content)
    custom = graph_of(make.make_node("Mine", ["x"], ["y"], domain="ai.onnx.ml"))
    assert "operators that onnxruntime lacks" in error_for(custom.SerializeToString())
    weights = onnx.numpy_helper.from_array(np.ones((3, 1), np.float32), "w")
    linear = graph_of(make.make_node("MatMul", ["x", "w"], ["y"]), stored=[weights])
    onnx.save(linear, "split.onnx", save_as_external_data=True, size_threshold=0)
    assert "weights in other files" in error_for(Path("split.onnx").read_bytes())
    exp = cq.explain_fitted(session_of("split.onnx"), X)
    assert_close(exp.effects, naive.importance(lambda rows: rows.sum(1), X, what="effects"), 1e-5)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "Install cliqueml's onnx extra" in error_for(whole)


@pytest.mark.parametrize("task", ["anomaly", "auto"])
def test_an_exported_detector_is_not_explained_with_the_wrong_sign(task):
    graph = skl2onnx.to_onnx(OneClassSVM().fit(X), X[:1])
    with pytest.raises(ValueError, match="score falls for an unusual row"):
        cq.explain_fitted(graph, X, task=task)
